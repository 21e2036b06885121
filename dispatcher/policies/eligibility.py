"""What keeps a member from taking a unit, and a selector from selecting, whatever the policy says."""

from collections.abc import Callable, Iterator

from dispatcher.planning.catalog import Namespace
from dispatcher.planning.cluster import Cluster
from dispatcher.planning.plan import Obstacle
from dispatcher.policies.copies import JOB_KINDS, distributable
from dispatcher.policies.spec import Finding, PlacementSpec, Policy, Purge, ResourceSelector
from dispatcher.policies.unit import Unit


def without_rights(member: str) -> Obstacle:
    remedy = f"run `dispatcher join {member} --distribute` with its kubeconfig"
    return Obstacle("NoDistributionRights", "it was joined without the rights to distribute", remedy, member)


def lacking(unit: Unit, cluster: Cluster, distributes: bool, serves: bool = True) -> Obstacle | None:
    """`serves` says whether the member knows the kind of an object that is placed by itself."""
    namespace = unit.source.namespace
    if not distributes:
        return without_rights(cluster.name)
    if unit.spec.needs_namespace and namespace not in cluster.catalog.all(Namespace):
        remedy = "place the namespace there with a ClusterResourcePlacement"
        return Obstacle("NoNamespace", f"it has no namespace {namespace}", remedy, cluster.name)
    if not serves:
        message = f"it doesn't serve {unit.source.api_version} {unit.source.kind}"
        return Obstacle("KindNotServed", message, "install or distribute its CRD", cluster.name)
    return None


def selector_findings(
    policy: Policy, namespaced: Callable[[ResourceSelector], bool | str | None]
) -> Iterator[Finding]:
    """`namespaced` gives the scope of a selector's kind on the hub, if known, or why it can't be read."""
    if not isinstance(spec := policy.spec, PlacementSpec):
        return
    for index, selector in enumerate(policy.selectors or ()):
        path, kind = f"spec.resourceSelectors[{index}]", selector.kind
        if selector.group_kind in JOB_KINDS:
            if spec.failover and spec.failover.purge is Purge.NEVER:
                message = (
                    f"Never has no effect on a {kind}: its old attempt always ends before the next starts"
                )
                yield Finding("spec.failover.application.purgeMode", message)
            if spec.spans and any(span.least > 1 for span in spec.spans):
                yield Finding(
                    "spec.placement.spreadConstraints", f"has no effect on a {kind}, which runs on one member"
                )
        elif not distributable(selector.group_kind):
            yield Finding(path, f"selects nothing: a {kind} is never distributed")
        elif isinstance(scope := namespaced(selector), str):
            yield Finding(path, f"selects nothing: {scope}")
        elif policy.ref.namespace and scope is False:
            yield Finding(path, f"selects nothing: a {kind} is cluster-wide, and a {policy.ref.kind} is not")
        elif scope and selector.namespace == "":
            yield Finding(path, f"selects nothing: a {kind} is namespaced; select its Namespace instead")
