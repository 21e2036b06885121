"""Filters members by what a job needs besides room: an operator, its name, configuration and volumes."""

from collections.abc import Mapping
from dataclasses import replace

from dispatcher.api import names
from dispatcher.planning.model.demand import COPIED_KINDS, Demand, Need
from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.podrules import ephemeral_volumes
from dispatcher.planning.plugins import Choice
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.objects import RECORDS, Namespace, StorageClass, VolumeClaim
from jobkinds import KINDS
from jobkinds.references import IN_EVERY_CLUSTER
from queues.codes import Code


def kinds_are_readable(choice: Choice, cluster: Cluster) -> Obstacle | None:
    """An obstacle if we can't watch the job's kind on the member, or a kind that the job refers to."""
    if (demand := choice.demand) is None or not cluster.unreadable:
        return None
    referred = {need.reference.kind for need in demand.needs}
    if not keeps_services(cluster):
        referred.discard("Service")  # Jobs ran there before Services travelled, and still may.
    specs = (podset.template.get("spec") or {} for podset in demand.gang.podsets)
    if "PersistentVolumeClaim" in referred or any(map(ephemeral_volumes, specs)):
        referred |= {"PersistentVolume", "StorageClass"}
    for kind in (_kind_name(demand), *sorted(referred)):
        if obstacle := cluster.unreadable.get(kind):
            return replace(obstacle, personal=kind in COPIED_KINDS)
    return None


def keeps_services(cluster: Cluster) -> bool:
    """False for a member that was joined without that right."""
    return "Service" not in cluster.unreadable or cluster.unreadable["Service"].code != Code.MISSING_RIGHT


def lacks_nothing(choice: Choice, cluster: Cluster) -> float:
    """Prefers the members that have or can take even what isn't known to be essential."""

    def lacks(need: Need) -> bool:
        if need.reference.kind == "StorageClass":
            return need.reference.name not in cluster.objects.all(StorageClass)
        return need.reference.kind == "Service" and bool(need.digest) and not keeps_services(cluster)

    return not (choice.demand and any(map(lacks, choice.demand.needs)))


def serves_kind(choice: Choice, cluster: Cluster) -> Obstacle | None:
    if not choice.demand or not choice.demand.kind or choice.demand.kind in cluster.kinds:
        return None
    api_version, _, kind = choice.demand.kind.rpartition("/")
    message = f"it doesn't serve {kind} ({api_version})"
    return Obstacle(Code.KIND_NOT_SERVED, message, f"install the operator for {kind} there", permanent=True)


def has_dependencies(choice: Choice, cluster: Cluster) -> Obstacle | None:
    """The first obstacle, preferring one that other jobs share, and then a permanent one."""
    if (demand := choice.demand) is None:
        return None
    found = [_namespace(demand, cluster), _name(demand, cluster)]
    for need in demand.needs:
        if need.reference.kind in COPIED_KINDS:
            found.append(_configuration(need, demand, cluster) or _role(need, demand.namespace, cluster))
        elif need.reference.kind == "PersistentVolumeClaim" and not need.reference.optional:
            found.append(_claim(need.reference.name, demand, cluster, choice.fleet))
        elif need.reference.kind in ("PriorityClass", "RuntimeClass"):
            found.append(_class(need.reference.kind, need.reference.name, cluster))
    return min(filter(None, found), key=lambda each: (each.personal, not each.permanent), default=None)


def _namespace(demand: Demand, cluster: Cluster) -> Obstacle | None:
    namespace = cluster.objects.all(Namespace).get(demand.namespace)
    if namespace and namespace.terminating:
        message = f"the namespace {demand.namespace} is being deleted"
        return Obstacle(Code.NAMESPACE_GOING, message, "wait until it is gone")
    return None


def _kind_name(demand: Demand) -> str:
    api_version, _, kind = demand.kind.rpartition("/")
    return KINDS.name_of(api_version, kind)


def _name(demand: Demand, cluster: Cluster) -> Obstacle | None:
    kind = _kind_name(demand)
    namesake = cluster.inventory.get((kind, demand.namespace, demand.name))
    if namesake is None:
        return _childs_name(demand, cluster)
    if namesake.ours and namesake.owner == demand.key:
        return None
    if namesake.ours:
        message = f"an earlier {kind} named {demand.name} is still there"
        return Obstacle(Code.NAME_TAKEN, message, "wait until it has been removed", personal=True)
    message = f"someone else's {kind} is already named {demand.namespace}/{demand.name}"
    remedy = "rename the job, or delete that one"
    return Obstacle(Code.NAME_TAKEN, message, remedy, permanent=True, personal=True)


def _childs_name(demand: Demand, cluster: Cluster) -> Obstacle | None:
    """Trainer would take over a JobSet that has its job's name, and KubeRay a Job."""
    kind = KINDS.get(*demand.kind.rsplit("/", 1)) if demand.kind else None
    if not (kind and (kind.namesake_kind, demand.namespace, demand.name) in cluster.inventory):
        return None
    message = f"a {kind.namesake_kind} named {demand.name} is there, and its operator needs that name"
    return Obstacle(Code.NAME_TAKEN, message, "wait until it has gone, or rename the job", personal=True)


def _configuration(need: Need, demand: Demand, cluster: Cluster) -> Obstacle | None:
    reference = need.reference
    there = cluster.inventory.get((reference.kind, demand.namespace, reference.name))
    subject = f"the {reference.kind} {demand.namespace}/{reference.name}"
    if reference.pull_secret or (reference.kind, reference.name) in IN_EVERY_CLUSTER:
        return None  # The member's own wins, and a pod starts without its pull secret.
    if there is None and need.digest is None and not reference.optional:
        message = f"{subject} is neither here nor on the hub"
        return Obstacle(Code.MISSING_DEPENDENCY, message, "create it on the hub", permanent=True)
    if (
        there is None
        or there.ours
        or need.digest in (None, there.digest)
        or reference.kind == "ServiceAccount"
    ):
        return None
    if there.digest is None:
        message = f"{subject} is being compared with the hub's"
        return Obstacle(Code.DEPENDENCY_UNREAD, message, "wait", personal=True)
    message = f"{subject} differs from the hub's"
    remedy = "make the two equal, delete one, or rename the hub's"
    return Obstacle(Code.DEPENDENCY_CONFLICT, message, remedy, permanent=True, personal=True)


def _role(need: Need, namespace: str, cluster: Cluster) -> Obstacle | None:
    """An account that we copy has only the rights that travel with it. The member answers for its own."""
    if not need.roles:
        return None

    def is_members_own(kind: str, name: str) -> bool:
        there = cluster.inventory.get((kind, namespace, name))
        return there is not None and not (there.ours or there.distributed)

    account = cluster.inventory.get(("ServiceAccount", namespace, need.reference.name))
    if account and account.stands_alone:
        return None
    portable = [each for each in need.roles if each.can_travel]
    role, own = (portable or need.roles)[0], "create the account and its rights on this member"
    if not portable:
        why = f"its binding {role.binding} to the {role.kind} {role.name} doesn't travel"
        remedy = f"{own}; or bind it by name to a Role on the hub, and join with --copy-roles"
    elif not cluster.copies_roles:
        why = f"its Role {role.name} isn't copied here"
        remedy = f"have an admin repeat `dispatcher join` with --copy-roles, or {own}"
    elif all(
        is_members_own("Role", r.name) and not is_members_own("RoleBinding", r.binding) for r in portable
    ):
        why = f"the member has its own Role {role.name}, which we never bind"
        remedy = f"rename the hub's Role, or {own}"
    else:
        return None
    message = f"the ServiceAccount {namespace}/{need.reference.name} couldn't create pods: {why}"
    return Obstacle(Code.MISSING_ROLE, message, remedy, permanent=True, personal=True)


def _claim(name: str, demand: Demand, cluster: Cluster, fleet: Mapping[str, Cluster]) -> Obstacle | None:
    claim = cluster.objects.all(VolumeClaim, demand.namespace).get(name)
    if claim is None or claim.terminating:
        state = "is lost or being deleted" if claim else "doesn't exist here"
        message = f"the claim {demand.namespace}/{name} {state}"
        return Obstacle(Code.MISSING_CLAIM, message, "create it on this member", permanent=True)
    if demand.data_cluster in (None, cluster.name):
        return None
    # If the first member is gone or unread, only this member's claim can be checked for the label.
    origin = fleet.get(demand.data_cluster or "")
    original = origin.objects.all(VolumeClaim, demand.namespace).get(name) if origin else None
    if claim.shared and (original is None or original.shared):
        return None
    message = f"the job's data is in the claim {name} on {demand.data_cluster}"
    remedy = f"if both claims are the same storage, label each {names.SHARED}=true"
    return Obstacle(Code.DATA_ELSEWHERE, message, remedy, permanent=True)


def _class(kind: str, name: str, cluster: Cluster) -> Obstacle | None:
    if name in cluster.objects.all(RECORDS[kind]):
        return None
    code = Code.MISSING_PRIORITY_CLASS if kind == "PriorityClass" else Code.MISSING_RUNTIME_CLASS
    return Obstacle(code, f"it has no {kind} {name}", "create it on this member", permanent=True)
