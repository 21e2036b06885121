"""The hub objects that record a policy's decisions. Only the controller writes them."""

import re
from enum import StrEnum

from dispatcher.api.base import AGE, Column, HubObject, Metadata, Model, Time
from dispatcher.policies.model.objects import Ref, built_in, digest
from dispatcher.policies.model.spec import Policy, Purge, Removal
from jobkinds.gang import Json

_PLAIN_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


class TargetState(StrEnum):
    SCHEDULED = "Scheduled"
    """Chosen, with nothing written there yet."""
    BOUND = "Bound"
    UNSCHEDULED = "Unscheduled"
    """No longer chosen. Its copies wait for their turn to go."""
    REMOVING = "Removing"


class NoteReason(StrEnum):
    """The reason of an ObjectNote, unless that is the reason of an API error."""

    MISSING = "Missing"
    WAITING = "Waiting"
    TERMINATING = "Terminating"
    DRIFTED = "Drifted"
    CONFLICT = "Conflict"
    NOT_TAKEN_OVER = "NotTakenOver"
    IN_USE = "InUse"
    FAILED = "Failed"
    NOT_AVAILABLE = "NotAvailable"
    MEMBER_UNAVAILABLE = "MemberUnavailable"


class EvictionCause(StrEnum):
    MEMBER_LOST = "MemberLost"
    TAINTED = "Tainted"
    DRAINING = "Draining"
    UNHEALTHY = "Unhealthy"
    UNSCHEDULABLE = "Unschedulable"


class ObjectNote(Model):
    """Something about one object on one member."""

    resource: Ref
    reason: str
    message: str


class Progress(Model):
    """What was last seen of a revision on a member."""

    revision: str
    applied: bool = False
    available: bool = False
    settling: bool = False
    """It will count as available once its waiting period is over."""
    ready_replicas: int | None = None
    failures: tuple[ObjectNote, ...] = ()
    """What is not applied, or else what is not available."""
    drift: tuple[ObjectNote, ...] = ()
    """Differences that the policy says to leave."""


class EvictionTimer(Model):
    """Why a member may lose its share."""

    cause: str
    since: Time
    due: Time
    """From then on it does, if another member can take it."""


class EvictionTask(Model):
    cause: str
    purge: Purge
    until: Time
    """When a graceful one stops waiting for its successors."""


class TargetCluster(Model):
    cluster: str
    state: TargetState = TargetState.SCHEDULED
    replicas: int | None = None
    revision: str | None = None
    """A digest of what this member is to have."""
    bound_at: Time | None = None
    overrides: tuple[Ref, ...] = ()
    labels: dict[str, str] = {}
    """State preserved from the copy that this one succeeds."""
    waiting: str | None = None
    """Why it doesn't have the latest revision."""
    override_failed: bool = False
    progress: Progress | None = None
    trouble: EvictionTimer | None = None
    eviction: EvictionTask | None = None

    @property
    def chosen(self) -> bool:
        return self.state in (TargetState.SCHEDULED, TargetState.BOUND)

    @property
    def available(self) -> bool:
        return self.progress is not None and self.progress.available


class BindingSetback(Model):
    """A member that just failed these objects, and gets no more of them for a while."""

    cluster: str
    cause: str
    until: Time


class PassedOver(Model):
    cluster: str
    reason: str
    message: str


class BindingSpec(Model):
    source: Ref
    """The object that is placed, or the policy that places several as one."""
    policy: Ref | None = None
    """Absent when no policy selects it any more. Its copies then stay as they are."""
    resources: tuple[Ref, ...] = ()
    dependencies: tuple[Ref, ...] = ()
    retired: tuple[Ref, ...] = ()
    """No longer placed, and perhaps still on a member."""
    on_policy_deletion: Removal = Removal.NOTHING
    on_source_deletion: Removal = Removal.ALL


class BindingStatus(Model):
    policy_snapshot: str | None = None
    """The version of the policy that chose these members."""
    policy_generation: int = 0
    group: str | None = None
    weights_digest: str | None = None
    """Static weights are applied again only when this changes."""
    targets: tuple[TargetCluster, ...] = ()
    shortfall: str | None = None
    """Why the policy's wish is not met."""
    passed_over: tuple[PassedOver, ...] = ()
    setbacks: tuple[BindingSetback, ...] = ()
    clusters: str = ""
    available: bool = False
    message: str = ""


class ResourceBinding(HubObject):
    """Where a policy has put some objects, and how they are doing there."""

    plural = "resourcebindings"
    short_names = ("rb",)
    namespaced = True
    status_subresource = False
    columns = (
        Column(name="Policy", json_path=".spec.policy.name"),
        Column(name="Clusters", json_path=".status.clusters"),
        Column(name="Available", json_path=".status.available", type="boolean"),
        AGE,
        Column(name="Message", json_path=".status.message"),
    )

    kind: str = "ResourceBinding"
    spec: BindingSpec
    status: BindingStatus = BindingStatus()

    @property
    def placed(self) -> tuple[Ref, ...]:
        return *self.spec.resources, *self.spec.dependencies

    @property
    def known(self) -> tuple[Ref, ...]:
        """Every object that a member may hold for this binding."""
        return *self.placed, *self.spec.retired

    def target(self, cluster: str) -> TargetCluster | None:
        return next((each for each in self.status.targets if each.cluster == cluster), None)


class ClusterResourceBinding(ResourceBinding):
    """Where a policy has put cluster-wide objects, or whole namespaces."""

    plural = "clusterresourcebindings"
    short_names = ("crb",)
    namespaced = False

    kind: str = "ClusterResourceBinding"


class SnapshotSpec(Model):
    policy: Ref
    generation: int
    """The policy's generation when it first chose members in this way."""
    placement: Json = {}


class SchedulingPolicySnapshot(HubObject):
    """One version of the way in which a policy chooses members."""

    plural = "schedulingpolicysnapshots"
    namespaced = True
    status_subresource = False
    columns = (
        Column(name="Policy", json_path=".spec.policy.name"),
        Column(name="Generation", json_path=".spec.generation", type="integer"),
        AGE,
    )

    kind: str = "SchedulingPolicySnapshot"
    spec: SnapshotSpec


class ClusterSchedulingPolicySnapshot(SchedulingPolicySnapshot):
    """One version of the way in which a cluster-wide policy chooses members."""

    plural = "clusterschedulingpolicysnapshots"
    namespaced = False

    kind: str = "ClusterSchedulingPolicySnapshot"


def new_binding(source: Ref, bundled: bool) -> ResourceBinding:
    model = ResourceBinding if source.namespace else ClusterResourceBinding
    # Two API groups can have a kind of the same name.
    name = _name(source, "" if bundled or built_in(source.group) else digest(source.group)[:6])
    metadata = Metadata(name=name, namespace=source.namespace or None)
    return model(metadata=metadata, spec=BindingSpec(source=source))


def snapshot_name(policy: Policy) -> str:
    return _name(policy.ref, digest([policy.ref.group, policy.written])[:8])


def snapshot_of(policy: Policy) -> SchedulingPolicySnapshot:
    ref, namespace = policy.ref, policy.ref.namespace or None
    model = SchedulingPolicySnapshot if namespace else ClusterSchedulingPolicySnapshot
    owner = {"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": policy.uid}
    metadata = Metadata(name=snapshot_name(policy), namespace=namespace, owner_references=(owner,))
    spec = SnapshotSpec(policy=ref, generation=policy.generation, placement=policy.written)
    return model(metadata=metadata, spec=spec)


def _name(ref: Ref, suffix: str) -> str:
    name = f"{ref.kind.lower()}-{ref.name}"
    if len(name) > 200 or not _PLAIN_NAME.fullmatch(name):
        name = f"{re.sub('[^a-z0-9]', '-', name.lower())[:200]}-{digest(name)[:8]}"
    return f"{name}-{suffix}" if suffix else name


def blocking_reason(target: TargetCluster) -> str | None:
    """What keeps the member from having its latest copies available, if anything does."""
    if target.waiting:
        return target.waiting
    if (progress := target.progress) and progress.failures:
        first = progress.failures[0]
        about_member = first.reason == NoteReason.MEMBER_UNAVAILABLE
        return first.message if about_member else f"{first.resource} {first.message}"
    if target.state is TargetState.REMOVING:
        return "its copies are being removed"
    if progress and progress.settling:
        return "waiting out the period for objects that can't say whether they are available"
    return None if progress else "its copies are being applied"
