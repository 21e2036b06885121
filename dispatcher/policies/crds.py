"""What a hub needs in order to serve placement policies."""

from dispatcher.api.base import HubObject
from dispatcher.api.crd import crd
from dispatcher.policies.admission import workload_policies
from dispatcher.policies.dialects import DIALECTS
from dispatcher.policies.model import binding
from dispatcher.policies.uniteddeployment.model import VERSIONS, UnitedDeployment
from jobkinds.gang import Json

RECORDS = (
    binding.ResourceBinding,
    binding.ClusterResourceBinding,
    binding.SchedulingPolicySnapshot,
    binding.ClusterSchedulingPolicySnapshot,
)


def manifests() -> list[Json]:
    policies = [_served(each.model, each.group, each.versions) for each in DIALECTS.values()]
    return [*(crd(model, categories=()) for model in RECORDS), *policies, united_crd(), *workload_policies()]


def united_crd() -> Json:
    definition = _served(UnitedDeployment, "apps.kruise.io", VERSIONS)
    for version in definition["spec"]["versions"]:
        fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        # The scale subresource can't read a count that is absent.
        fields["replicas"]["default"] = 1
        # People write `maxReplicas: null`, which server-side apply would refuse.
        for bound in ("replicas", "minReplicas", "maxReplicas"):
            fields["topology"]["properties"]["subsets"]["items"]["properties"][bound]["nullable"] = True
        version["subresources"]["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.labelSelector",
        }
    return definition


def _served(model: type[HubObject], group: str, versions: tuple[str, ...]) -> Json:
    definition = crd(model, categories=())
    spec = definition["spec"]
    definition["metadata"]["name"], spec["group"] = f"{model.plural}.{group}", group
    only = spec["versions"][0]
    spec["versions"] = [only | {"name": name, "storage": name == versions[0]} for name in versions]
    return definition
