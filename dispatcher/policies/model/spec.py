"""The one form of a policy, which every dialect compiles to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from dispatcher.planning.model.rules import ClusterRules, ClusterTerm
from dispatcher.planning.model.selectors import Selector
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.policies.model.objects import NAMESPACE, GroupKind, Ref
from jobkinds.gang import InvalidJob, Json, clipped

Labels = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class PolicyFinding:
    """Something that a policy's author should know."""

    field: str
    message: str
    defect: bool = False
    """The policy can't be carried out. Otherwise only this field has no effect."""

    @staticmethod
    def of(error: InvalidJob) -> "PolicyFinding":
        return PolicyFinding(error.field, f"{error.problem}; {error.remedy}", defect=True)

    def __str__(self) -> str:
        return clipped(f"{self.field}: {self.message}")


@dataclass(frozen=True, slots=True)
class ResourceSelector:
    """Which objects a policy is about."""

    group: str
    version: str
    kind: str
    namespace: str | None = None
    """None selects in any namespace, and the empty string only cluster-wide objects."""
    name: str | None = None
    labels: Selector | None = None
    contents: bool = False
    """Selects namespaces together with all that is in them."""
    within: "ResourceSelector | None" = None
    """Limits the selection to the namespaces that this other selector selects."""

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind

    @property
    def specificity(self) -> int:
        return 3 if self.name else 2 if self.labels else 1

    def selects(self, ref: Ref, labels: Labels, namespace_labels: Labels) -> bool:
        if ref.namespace and (scope := self if self.contents else self.within):
            if not scope.selects(Ref(*NAMESPACE, "", ref.namespace), namespace_labels, {}):
                return False
            if self.contents:
                return True
        if ref.group_kind != self.group_kind or self.namespace not in (None, ref.namespace):
            return False
        return ref.name == self.name if self.name else self.labels is None or self.labels.matches(labels)


class Division(StrEnum):
    DUPLICATED = "Duplicated"
    STATIC = "Static"
    DYNAMIC = "Dynamic"
    AGGREGATED = "Aggregated"
    WHOLE = "Whole"


class Purge(StrEnum):
    GRACEFULLY = "Gracefully"
    """The old copy goes once the new ones are available, or its grace period is over."""
    DIRECTLY = "Directly"
    """The old copy is gone before a new one is written."""
    NEVER = "Never"


class Takeover(StrEnum):
    """When an object that somebody else made on a member becomes ours."""

    ALWAYS = "Always"
    IF_SAME = "IfNoDiff"
    NEVER = "Never"


class Writing(StrEnum):
    ALWAYS = "Always"
    UNLESS_DRIFTED = "IfNotDrifted"
    NEVER = "ReportDiff"


class Removal(StrEnum):
    NOTHING = "Nothing"
    ALL_BUT_DATA = "AllButData"
    ALL = "All"


@dataclass(frozen=True, slots=True)
class Failover:
    """When a member loses its share, and what becomes of its copies."""

    toleration_seconds: float
    purge: Purge = Purge.GRACEFULLY
    grace_seconds: float = 600
    preserved: tuple[tuple[str, str], ...] = ()
    """A label for the new copy, and the JSONPath of its value in the old copy's status."""


@dataclass(frozen=True, slots=True)
class Group:
    """One alternative set of members. Its tiers fill in order."""

    name: str
    tiers: tuple[ClusterTerm, ...]


@dataclass(frozen=True, slots=True)
class SpreadRange:
    """How many values of a label the chosen members have among them."""

    label: str
    least: int
    most: int | None


@dataclass(frozen=True, slots=True)
class Rollout:
    """The limits of a rolling update, as counts or percentages of members."""

    max_unavailable: int | str
    max_surge: int | str
    settle_seconds: float
    """How long after it is applied an object counts as available, if its kind doesn't say."""


@dataclass(frozen=True, slots=True)
class PlacementSpec:
    """A placement policy of any dialect: where its objects go, and how they are written and moved."""

    bundled: bool = False
    """All that the policy selects is placed as one. Otherwise each object is, and one policy claims it."""
    priority: int = 0
    preempts: bool = False
    dependencies: bool = False

    rules: ClusterRules = field(default_factory=ClusterRules)
    groups: tuple[Group, ...] = ()
    count: int | None = None
    """How many members. None is all that pass."""
    spans: tuple[SpreadRange, ...] = ()
    sticky: bool = False
    """A chosen member stays chosen when its labels change."""
    needs_namespace: bool = False
    """A member that lacks the namespace is passed over. Otherwise it is created there."""
    division: Division = Division.DUPLICATED
    weights: tuple[tuple[ClusterTerm, int], ...] = ()

    held: str | None = None
    """Why nothing may be written to any member."""
    held_on: tuple[str, ...] = ()
    needs_overrides: tuple[str, ...] = ()
    rollout: Rollout | None = None
    takeover: Takeover = Takeover.NEVER
    takeover_annotation: str | None = None
    """The annotation by which an object says `overwrite` or `abort` for itself."""
    shares_ownership: bool = True
    """An object that has an owner on the member may be taken over too."""
    writing: Writing = Writing.ALWAYS
    on_policy_deletion: Removal = Removal.NOTHING
    on_source_deletion: Removal = Removal.ALL

    failover: Failover | None = None
    """For copies that stay unhealthy."""
    cluster_failover: Failover | None = None
    """For members that stay silent."""
    taint_seconds: tuple[float | None, ...] = ()
    """How long each of the rules' tolerations lasts. None is for good."""
    deschedule_seconds: float | None = None

    def ignored_for_job(self, kind: str) -> Iterator[PolicyFinding]:
        """The fields of the policy that have no effect on a job."""
        ignored = {}
        if self.failover and self.failover.purge is not Purge.DIRECTLY:
            ignored["failover.application.purgeMode"] = "is always purged Directly"
        if any(each.least > 1 for each in self.spans):
            ignored["placement.spreadConstraints"] = "runs on one member"
        if self.on_source_deletion is Removal.NOTHING:
            ignored["preserveResourcesOnDeletion"] = "ends when it is deleted"
        if self.takeover is Takeover.ALWAYS and not self.bundled:
            ignored["conflictResolution"] = "replaces nobody's job"
        for path, why in ignored.items():
            yield PolicyFinding(f"spec.{path}", f"has no effect on a {kind}, which {why}")


class OverrideError(ValueError):
    """An override failed. The message names paths and never values, which may be secret."""

    def __init__(self, message: str) -> None:
        super().__init__(clipped(message))


Overrider = Callable[[Json, Cluster], None]
"""Changes an object in place for one member. Raises OverrideError."""


@dataclass(frozen=True, slots=True)
class OverrideRule:
    terms: tuple[ClusterTerm, ...]
    """The rule applies to a member that any of these matches."""
    steps: tuple[Overrider, ...] = ()
    withholds: bool = False
    """The member doesn't get the object at all."""


@dataclass(frozen=True, slots=True)
class OverrideSpec:
    rules: tuple[OverrideRule, ...] = ()
    placement: tuple[str, str] | None = None
    """The namespace and name of the one placement that it applies under."""


@dataclass(frozen=True, slots=True)
class Policy:
    """A compiled placement or override policy, with what is wrong with it."""

    ref: Ref
    selectors: tuple[ResourceSelector, ...] | None
    """None selects everything in the policy's scope."""
    spec: PlacementSpec | OverrideSpec
    findings: tuple[PolicyFinding, ...] = ()
    uid: str = ""
    generation: int = 0
    written: Json = field(default_factory=dict)
    """The part that chooses members, in the author's words, for its snapshot."""
    history_limit: int = 10

    @property
    def defect(self) -> str | None:
        found = next((each for each in self.findings if each.defect), None)
        return f"{self.ref} is not valid: {found}" if found else None

    @property
    def placement(self) -> PlacementSpec:
        assert isinstance(self.spec, PlacementSpec)
        return self.spec

    @property
    def selects_contents(self) -> bool:
        """Whether the policy places whole namespaces."""
        return isinstance(self.spec, PlacementSpec) and any(each.contents for each in self.selectors or ())

    def specificity(self, ref: Ref, labels: Labels, namespace_labels: Labels) -> int | None:
        """How closely the policy names the object. None if it doesn't select it."""
        if self.ref.namespace not in ("", ref.namespace):
            return None
        if self.selectors is None:
            return 0
        matching = (each for each in self.selectors if each.selects(ref, labels, namespace_labels))
        return max((0 if each.contents else each.specificity for each in matching), default=None)
