"""What a declared kind needs on a hub, and which declarations a cluster may be asked to give rights for."""

import time
from collections.abc import Iterable, Sequence

from dispatcher.api import names
from dispatcher.api.base import timestamp
from dispatcher.api.crd import schemaless_crd
from dispatcher.declarations import candidates, kinds_in, name_of
from dispatcher.errors import DispatcherError
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.resource import ADMISSION_BINDING, ADMISSION_POLICY, API_SERVICE, CRD, SERVICE_ACCOUNT
from dispatcher.setup.admission import declared_pods_policy
from dispatcher.setup.builders import READ, grant, rule
from jobkinds.declared import DeclaredJobKind
from jobkinds.declared.declaration import InvalidDeclaration
from jobkinds.declared.definition import check_definition
from jobkinds.gang import Json

OBJECT_PREFIX = "fleet-dispatcher-"
CONTROLLER = {"kind": SERVICE_ACCOUNT.kind, "name": "fleet-dispatcher", "namespace": names.SYSTEM_NAMESPACE}


def object_name(kind: DeclaredJobKind) -> str:
    """Of its admission policy and its role, and of their bindings."""
    return OBJECT_PREFIX + kind.declaration.resource_name


def stand_in_crd(kind: DeclaredJobKind) -> Json:
    crd = schemaless_crd(kind.api_version, kind.kind, kind.plural)
    crd["spec"]["names"]["shortNames"] = list(kind.short_names)
    return crd


def pods_policy(kind: DeclaredJobKind) -> list[Json]:
    return declared_pods_policy(object_name(kind), kind)


def controller_rules(kind: DeclaredJobKind) -> list[Json]:
    # It deletes jobs for their time to live, and for retention.
    return [
        rule(f"{READ} patch delete", kind.plural, kind.group),
        rule("update", f"{kind.plural}/status", kind.group),
    ]


def controller_grant(kind: DeclaredJobKind) -> list[Json]:
    """For the chart's ServiceAccount. It reads the policy to learn that the kind may be served."""
    policies = f"{ADMISSION_POLICY.plural} {ADMISSION_BINDING.plural}"
    look = rule("get", policies, ADMISSION_POLICY.group) | {"resourceNames": [object_name(kind)]}
    return grant(object_name(kind), CONTROLLER, [*controller_rules(kind), look])


def grantable(api: BlockingApi, declarations: Iterable[Json]) -> tuple[list[DeclaredJobKind], dict[str, str]]:
    """The kinds that are jobs on this cluster or absent from it, and by name why each other spec isn't.

    A spoilt declaration keeps the rights of its last good spec, which its jobs still need.
    """
    kinds, refused = [], {}
    for manifest, options, error in candidates(declarations):
        for kind in options:
            try:
                check_on_cluster(api, kind)
            except InvalidDeclaration as problem:
                error = error or problem
            else:
                kinds.append(kind)
                break
        if error:
            refused[name_of(manifest)] = str(error)
    return kinds, refused


def check_given(
    api: BlockingApi, stored: Iterable[Json], given: Sequence[Json]
) -> tuple[list[DeclaredJobKind], dict[str, str]]:
    """As `grantable`, were these applied to the hub too. Raises DispatcherError if one of them is refused."""
    kinds_in(given)
    merged = {name_of(each): each for each in stored}
    for each in given:
        newest = {
            "metadata": {"name": name_of(each), "creationTimestamp": timestamp(time.time())},
            "status": {},
        }
        merged[name_of(each)] = each | newest | merged.get(name_of(each), {}) | {"spec": each["spec"]}
    kinds, refused = grantable(api, merged.values())
    if bad := [f"DeclaredKind {name}: {refused[name]}" for name in map(name_of, given) if name in refused]:
        raise DispatcherError("\n".join(bad))
    return kinds, refused


def check_on_cluster(api: BlockingApi, kind: DeclaredJobKind) -> None:
    """Raises InvalidDeclaration if the cluster has something else under the kind's names."""
    if crd := api.find(CRD, kind.declaration.resource_name):
        check_definition(kind.declaration, crd)
        return
    # A right holds for every version of a group, whoever serves it.
    for served in api.list(API_SERVICE):
        if served["spec"].get("group") == kind.group and served["spec"].get("service"):
            raise InvalidDeclaration("spec.group", "is an aggregated API's", "declare only custom resources")
    for each in api.discover(kind.api_version):
        if each.kind == kind.kind and each.plural != kind.plural:
            raise InvalidDeclaration("spec.plural", f"the cluster calls them {each.plural}", "use that")
