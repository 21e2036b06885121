"""Jobs as the queues see them, the decisions made about them, and what is asked of the planner."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from jobkinds.resources import Resources
from queues.spec import ResourceFlavor


@dataclass(frozen=True, slots=True)
class PendingWorkload:
    """A job that wants room."""

    key: str
    queue: str
    namespace: str
    priority: int
    created: float
    requests: Resources
    """Of the whole gang, with its number of pods."""
    scheduling_key: Hashable | None
    """Equal for jobs that fit in the same places. None for one that needs quota and no nodes."""
    name: str = "another job"
    """As its own namespace is told of it."""
    contention_key: Hashable = None
    """Equal for jobs that compete for the same nodes."""
    expected_seconds: float | None = None
    recovering: bool = False
    may_preempt: bool = True
    demand: Any = field(default=None, compare=False)
    """The planner's own description."""
    namespace_free: PendingWorkload | None = field(default=None, compare=False)
    """The same pods, free of what is particular to their namespace. It fits wherever the job does."""
    not_shareable: bool = field(default=False, compare=False)
    """It was refused for a reason of its own, so it no longer stands for others of its shape."""
    unbounded: str | None = None
    """Why no limit could keep it from growing."""
    problem: Obstacle | None = None
    """Why it is set aside."""

    @property
    def cache_key(self) -> Hashable:
        return (self.scheduling_key, self.key) if self.not_shareable else self.scheduling_key


class UnassignedPods(NamedTuple):
    """Pods whose nodes aren't known yet."""

    requests: Resources
    may_use: Callable[[Mapping[str, str]], bool]
    """Whether they could land on a node that has these labels."""


@dataclass(frozen=True, slots=True, eq=False)
class Assignment:
    """Where a gang goes."""

    member: str
    requests: Resources
    nodes: Mapping[str, Resources]
    plan: Any = None
    """The planner's own description."""
    last_resort: bool = False
    """It needs new nodes, or other tenants' pods evicted."""
    unplaced: tuple[UnassignedPods, ...] = ()

    def overlaps(self, other: Assignment) -> bool:
        return self.member == other.member and not self.nodes.keys().isdisjoint(other.nodes)


@dataclass(frozen=True, slots=True)
class AdmittedWorkload:
    """A job that holds quota."""

    key: str
    queue: str
    namespace: str
    priority: int
    started: float
    usage: Resources
    spot: Assignment | None
    """None for work that another controller runs."""
    expected_seconds: float | None = None
    stopping: bool = False
    preempted_by: str | None = None
    replacement: Assignment | None = None
    """Where its next attempt goes."""
    out_of_reach: bool = False
    """Its member doesn't answer."""

    @property
    def leaving(self) -> bool:
        """Whether others may count on its room."""
        return self.stopping and (self.preempted_by is not None or not self.out_of_reach)

    def ends(self, now: float) -> float | None:
        """When it should be gone. A job that has outrun its estimate has none."""
        if self.stopping:
            return now if self.leaving else None
        if self.expected_seconds is None or self.started + self.expected_seconds < now:
            return None
        return self.started + self.expected_seconds


@dataclass(frozen=True, slots=True)
class FurtherPod:
    """One pod of a job that holds quota, waiting to be let through to the member's scheduler."""

    key: str
    member: str
    requests: Resources
    vacancy: Assignment | None
    """What the job is already charged for it. None if the job is growing."""
    booked: bool
    """The vacancy's room is booked for it too."""
    demand: Any = None
    """The planner's own description."""


@dataclass(frozen=True, slots=True)
class Obstacle:
    """One reason for a wait."""

    code: str
    message: str
    remedy: str = ""
    cluster: str | None = None
    permanent: bool = False
    """Waiting won't help: it would stand even if the member were empty."""
    numbers: Mapping[str, int] = field(default_factory=dict)
    personal: bool = False
    """It hangs on this job's own name, labels or configuration, so other jobs of its shape may pass."""


ObstaclesByMember = dict[str, tuple[Obstacle, ...]]
"""Why not, for each member."""


class Planner(Protocol):
    def members(self) -> Collection[str]: ...

    def capacity(self) -> Resources:
        """Of the whole fleet."""

    def labels(self, member: str, node: str) -> Mapping[str, str] | None:
        """None for a node that isn't known."""

    def fit(
        self,
        job: PendingWorkload,
        members: Collection[str],
        *,
        gone: Collection[AdmittedWorkload] = (),
        taken: Collection[Assignment] = (),
        avoid: Collection[ResourceFlavor] = (),
    ) -> Assignment | ObstaclesByMember:
        """Where the job would go if some tenants were gone and some spots taken. Changes nothing."""

    def fit_pod(
        self, pod: FurtherPod, *, taken: Collection[Assignment] = (), avoid: Collection[ResourceFlavor] = ()
    ) -> Assignment | None:
        """Where the pod could go without evicting any job of ours. Changes nothing."""

    def assume(self, job: PendingWorkload, spot: Assignment) -> None: ...


@dataclass(frozen=True, slots=True)
class Start:
    key: str
    spot: Assignment | None


@dataclass(frozen=True, slots=True)
class Delay:
    key: str
    reasons: tuple[Obstacle, ...]


@dataclass(frozen=True, slots=True)
class Preempt:
    key: str
    by: str
    message: str


@dataclass(frozen=True, slots=True)
class Failed:
    """The work for this job raised. If it waits, it is set aside until it is wanted afresh."""

    key: str
    error: Exception


Verdict = Start | Delay | Preempt | Failed
