"""Two usual ways to queue, to measure the dispatcher against. They know no quota, priority or estimate."""

from bisect import insort
from collections.abc import Iterable
from typing import Protocol

from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.plan import Plan
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.simulator.fleet import GPU, SimulatedFleet
from queues.model import Admit, AdmittedWorkload, Decision, PendingWorkload, Wait


class QueuePolicy(Protocol):
    """The part of the Scheduler that a replay drives."""

    def want(self, job: PendingWorkload) -> None: ...
    def hold(self, job: AdmittedWorkload) -> None: ...
    def release(self, key: str) -> None: ...
    def room_changed(self, cluster: str) -> None: ...
    def cycle(self, now: float) -> list[Decision]: ...
    @property
    def pending(self) -> bool: ...
    @property
    def wake_at(self) -> float | None: ...


def _age(job: PendingWorkload) -> tuple[float, str]:
    return job.created, job.key


class _Baseline:
    """What both baselines share: they place jobs with the real planner."""

    pending = False
    wake_at = None

    def __init__(self, fleet: SimulatedFleet, clusters: dict[str, Cluster]) -> None:
        self._clusters, self._empty = clusters, fleet.clusters()
        self._homes: dict[str, list[str]] = {}
        self._decisions: list[Decision] = []

    def hold(self, job: AdmittedWorkload) -> None:
        """A baseline needs only the plans that are assumed on the Clusters."""

    def room_changed(self, cluster: str) -> None:
        """Every cycle looks afresh."""

    def _can_ever_run(self, job: PendingWorkload) -> bool:
        """A job that no member could hold is turned away, so that it blocks nobody."""
        demand = job.demand
        if not self._homes.get(demand.scheduling_key):
            fits = (name for name, empty in self._empty.items() if isinstance(plan(demand, [empty], 0), Plan))
            self._homes[demand.scheduling_key] = list(fits)
        homes = self._homes[demand.scheduling_key]
        if not homes and not isinstance(answer := plan(demand, self._empty.values(), 0), Plan):
            self._decisions.append(Wait(demand.key, answer.obstacles))
        return bool(homes)

    def _place(self, job: PendingWorkload, clusters: Iterable[Cluster], now: float) -> bool:
        answer = plan(job.demand, clusters, now)
        if isinstance(answer, Plan):
            self._clusters[answer.cluster].assume(job.demand.placement, job.demand, answer)
            self._decisions.append(Admit(job.key, answer))
        return isinstance(answer, Plan)


class StrictFifo(_Baseline):
    """The oldest job starts where the planner finds nodes for it. Until then, nothing else does."""

    def __init__(self, fleet: SimulatedFleet, clusters: dict[str, Cluster]) -> None:
        super().__init__(fleet, clusters)
        self._waiting: list[PendingWorkload] = []

    def want(self, job: PendingWorkload) -> None:
        if self._can_ever_run(job):
            insort(self._waiting, job, key=_age)

    def release(self, key: str) -> None:
        """The replay has already forgotten the job's plan."""

    def cycle(self, now: float) -> list[Decision]:
        while self._waiting and self._place(self._waiting[0], self._clusters.values(), now):
            del self._waiting[0]
        decisions, self._decisions = self._decisions, []
        return decisions


class SkipAhead(_Baseline):
    """Each job, oldest first, is sent to the fullest member whose free GPUs add up to enough.

    It counts against that member's total from then on, and starts there once the nodes can hold its pods.
    """

    def __init__(self, fleet: SimulatedFleet, clusters: dict[str, Cluster]) -> None:
        super().__init__(fleet, clusters)
        self._waiting: dict[str, list[PendingWorkload]] = {}
        self._sent: dict[str, list[PendingWorkload]] = {name: [] for name in clusters}
        self._used = dict.fromkeys(clusters, 0)
        self._charges: dict[str, tuple[str, int]] = {}

    def want(self, job: PendingWorkload) -> None:
        if self._can_ever_run(job):
            insort(self._waiting.setdefault(job.demand.scheduling_key, []), job, key=_age)

    def release(self, key: str) -> None:
        member, gpus = self._charges.pop(key)
        self._used[member] -= gpus

    def cycle(self, now: float) -> list[Decision]:
        groups = [group for group in self._waiting.values() if group]
        while groups:
            group = min(groups, key=lambda group: _age(group[0]))
            if self._send(group[0]):
                del group[0]
                if group:
                    continue
            groups = [other for other in groups if other is not group]
        for member, sent in self._sent.items():
            sent[:] = [job for job in sent if not self._place(job, [self._clusters[member]], now)]
        decisions, self._decisions = self._decisions, []
        return decisions

    def _send(self, job: PendingWorkload) -> bool:
        gpus: int = job.demand.gang.requests[GPU]
        homes = self._homes[job.demand.scheduling_key]
        free = {name: self._clusters[name].capacity[GPU] - self._used[name] for name in homes}
        member = min((name for name in free if free[name] >= gpus), key=free.__getitem__, default=None)
        if member:
            self._used[member] += gpus
            self._charges[job.key] = member, gpus
            self._sent[member].append(job)
        return member is not None
