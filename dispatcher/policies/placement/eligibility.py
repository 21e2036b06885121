"""What keeps a member from taking a unit, and a selector from selecting, whatever the policy says."""

from collections.abc import Callable, Iterator

from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.objects import Namespace
from dispatcher.policies.apply.work import ApplyResult
from dispatcher.policies.model.binding import NoteReason, ResourceBinding
from dispatcher.policies.model.spec import PlacementSpec, Policy, PolicyFinding, ResourceSelector
from dispatcher.policies.overrides.copies import distributable
from dispatcher.policies.placement.unit import PlacementUnit
from jobkinds import KINDS
from queues.codes import Code


def without_rights(member: str) -> Obstacle:
    remedy = f"run `dispatcher join {member} --distribute` with its kubeconfig"
    message = "it was joined without the rights to distribute"
    return Obstacle(Code.NO_DISTRIBUTION_RIGHTS, message, remedy, member)


def result_without_rights(binding: ResourceBinding, member: str) -> ApplyResult:
    """Stands in for a member that holds copies, and no longer allows distribution."""
    obstacle, result = without_rights(member), ApplyResult(lingering={*binding.known})
    result.fail(binding.spec.source, NoteReason.MEMBER_UNAVAILABLE, f"{obstacle.message}; {obstacle.remedy}")
    return result


def obstacle_for(
    unit: PlacementUnit, cluster: Cluster, distributes: bool, serves: bool = True
) -> Obstacle | None:
    """Why the member can't take the unit. `serves` says whether it has the kind of a lone object."""
    namespace = unit.source.namespace
    if not distributes:
        return without_rights(cluster.name)
    if unit.spec.needs_namespace and namespace not in cluster.objects.all(Namespace):
        remedy = "place the namespace there with a ClusterResourcePlacement"
        return Obstacle(Code.NO_NAMESPACE, f"it has no namespace {namespace}", remedy, cluster.name)
    if taint_seconds(cluster, unit.spec):
        message = "its NoExecute taint is tolerated only for a while"
        return Obstacle(Code.CLUSTER_TAINT, message, "", cluster.name)
    if not serves:
        message = f"it doesn't serve {unit.source.api_version} {unit.source.kind}"
        return Obstacle(Code.KIND_NOT_SERVED, message, "install or distribute its CRD", cluster.name)
    return None


def taint_seconds(cluster: Cluster, spec: PlacementSpec) -> float | None:
    """How long the member's NoExecute taints are tolerated. None is for good."""
    tolerations = list(zip(spec.rules.tolerations, spec.taint_seconds, strict=False))
    limits: list[float] = []
    for taint in cluster.taints:
        lasting = [seconds for toleration, seconds in tolerations if toleration.tolerates(taint)]
        if taint.effect == "NoExecute" and None not in lasting:
            limits.append(max(filter(None, lasting), default=0))
    return min(limits, default=None)


def selector_findings(
    policy: Policy, namespaced: Callable[[ResourceSelector], bool | str | None]
) -> Iterator[PolicyFinding]:
    """`namespaced` gives the scope of a selector's kind on the hub, if known, or why it can't be read."""
    if not isinstance(spec := policy.spec, PlacementSpec):
        return
    for index, selector in enumerate(policy.selectors or ()):
        kind, why = selector.kind, None
        if KINDS.find(*selector.group_kind):
            yield from spec.ignored_for_job(kind)
        elif not distributable(selector.group_kind):
            why = f"a {kind} is never distributed"
        elif isinstance(scope := namespaced(selector), str):
            why = scope
        elif policy.ref.namespace and scope is False:
            why = f"a {kind} is cluster-wide, and a {policy.ref.kind} is not"
        elif scope and selector.namespace == "":
            why = f"a {kind} is namespaced; select its Namespace instead"
        if why:
            yield PolicyFinding(f"spec.resourceSelectors[{index}]", f"selects nothing: {why}")
