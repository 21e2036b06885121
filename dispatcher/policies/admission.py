"""Admission objects that keep the hub's own controllers from running what is distributed.

A binding names its objects exactly, but comes a moment after them. So the policies themselves guard too,
as far as a child shows what they select: by its owner's kind and name, and not by its owner's labels.
"""

from collections.abc import Iterator

from dispatcher.api import names
from dispatcher.policies.dialects import DIALECTS
from dispatcher.policies.dialects.fleet import FLEET
from dispatcher.policies.model.binding import ClusterResourceBinding, ResourceBinding
from dispatcher.policies.model.objects import Ref
from jobkinds.gang import Json

# A StatefulSet that can't record its revision goes no further, so it makes no claims either.
_CHILDREN = {"": ["pods", "pods/binding"], "apps": ["replicasets", "controllerrevisions"], "batch": ["jobs"]}
_WORKLOADS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
_OWNERS = (
    "request.?subResource.orValue('') == 'binding' ? [{'kind': 'Pod', 'name': string(request.name)}] : "
    "object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))"
    ".map(o, {'kind': string(o.kind), 'name': string(o.name)})"
)
_NAMES_OWNER = "s.kind == o.kind && (has(s.name) && s.name != '' ? s.name == o.name : !has(s.labelSelector))"
_IN_NAMESPACE = "s.?namespace.orValue('') in ['', request.namespace]"
_WHOLE_NAMESPACE = (
    "s.kind == 'Namespace' && s.?name.orValue('') == request.namespace && "
    "s.?selectionScope.orValue('NamespaceWithResources') == 'NamespaceWithResources'"
)


def distributed_workloads(binding: ResourceBinding | None) -> set[Ref]:
    """The binding's workloads, once a member has them. The hub must run no pods for these."""
    if binding is None or not any(each.progress and each.progress.applied for each in binding.status.targets):
        return set()
    return {ref for ref in binding.spec.resources if ref.group == "apps" and ref.kind in _WORKLOADS}


def workload_policies() -> Iterator[Json]:
    by_name = f"{_NAMES_OWNER} && {_IN_NAMESPACE}"
    for model in (ResourceBinding, ClusterResourceBinding):
        yield from _policy_and_binding(names.API_VERSION, model.__name__, "resources", by_name)
    for (group, kind), dialect in DIALECTS.items():
        if dialect.model.places:
            selects = _WHOLE_NAMESPACE if group == FLEET and not dialect.model.namespaced else by_name
            api_version = f"{group}/{dialect.versions[0]}"
            yield from _policy_and_binding(api_version, kind, "resourceSelectors", selects)


def _policy_and_binding(api_version: str, kind: str, field: str, selects: str) -> Iterator[Json]:
    group = api_version.partition("/")[0]
    metadata = {"name": f"fleet-dispatcher-{kind.lower()}.{group}"}
    rules = [
        {"apiGroups": [owner], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources}
        for owner, resources in _CHILDREN.items()
    ]
    ordinary = f"!request.namespace.startsWith('kube-') && request.namespace != '{names.SYSTEM_NAMESPACE}'"
    selected = f"params.spec.?{field}.orValue([]).exists(s, {selects})"
    message = f"'its workload runs on members, not on this hub: see {kind} ' + string(params.metadata.name)"
    yield {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicy",
        "metadata": dict(metadata),
        "spec": {
            # A fault here must never stop the hub's own pods. The controller removes what slips through.
            "failurePolicy": "Ignore",
            "paramKind": {"apiVersion": api_version, "kind": kind},
            "matchConstraints": {"resourceRules": rules},
            "matchConditions": [{"name": "ordinary-namespace", "expression": ordinary}],
            "variables": [{"name": "owners", "expression": _OWNERS}],
            "validations": [
                {"expression": f"!variables.owners.exists(o, {selected})", "messageExpression": message}
            ],
        },
    }
    yield {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": dict(metadata),
        "spec": {
            "policyName": metadata["name"],
            "paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"},
            "validationActions": ["Deny"],
        },
    }
