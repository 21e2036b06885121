"""Claims: room and quota kept for a blocked job, while the jobs in its way finish."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues.model import Assignment, PendingWorkload
from queues.pending.queue import Order
from queues.quota.tree import Queue
from queues.quota.usage import QuotaUsage, WorkloadInfo


@dataclass(eq=False, slots=True)
class BackfillReservation:
    job: PendingWorkload
    order: Order
    scope: Hashable
    """What it is first in line for. A scope has one claim, or claims would defeat the queues' weights."""
    charge: Resources
    levels: tuple[Queue, ...]
    """The queues in which quota is kept."""
    spot: Assignment | None
    """None while it waits only for quota."""
    blockers: set[str]
    """The jobs that must end first."""
    since: float
    preempting: bool = False
    secondary: bool = False
    """It is not first in line, and binds only its own queue's jobs."""
    alone: bool = False
    """Its job has left its line, so that the next one there can have a claim too."""

    def blocking(self, usage: QuotaUsage) -> list[WorkloadInfo]:
        return [usage.admitted[key] for key in sorted(self.blockers) if key in usage.admitted]

    def start(self, usage: QuotaUsage, now: float) -> float | None:
        """When it should start, if every job in its way has an estimate."""
        ends = [info.workload.ends(now) for info in self.blocking(usage)]
        return None if None in ends else self.not_before(usage, now)

    def not_before(self, usage: QuotaUsage, now: float) -> float:
        return max((info.workload.ends(now) or now for info in self.blocking(usage)), default=now)

    def keeps(self, level: Queue, resource: str, usage: QuotaUsage, gone: Collection[WorkloadInfo]) -> int:
        """How much of a queue's unused quota it needs, on top of what the jobs in its way will give back."""
        returning = (
            a.charge[resource] for a in self.blocking(usage) if level in a.queue.path and a not in gone
        )
        return max(0, self.charge[resource] - sum(returning))


class ReservationIndex:
    def __init__(self) -> None:
        self.by_key: dict[str, BackfillReservation] = {}
        self.by_scope: dict[Hashable, BackfillReservation] = {}
        self.on_nodes: dict[str, BackfillReservation] = {}
        self._by_level: dict[str, dict[str, BackfillReservation]] = {}

    def add(self, reservation: BackfillReservation) -> None:
        key = reservation.job.key
        self.by_key[key] = self.by_scope[reservation.scope] = reservation
        if reservation.spot:
            self.on_nodes[key] = reservation
        for level in reservation.levels:
            self._by_level.setdefault(level.name, {})[key] = reservation

    def drop(self, reservation: BackfillReservation) -> None:
        key = reservation.job.key
        del self.by_key[key], self.by_scope[reservation.scope]
        self.on_nodes.pop(key, None)
        for level in reservation.levels:
            del self._by_level[level.name][key]

    def relevant_to(self, queue: Queue) -> Iterator[BackfillReservation]:
        """Those that could be in the way of a job in this queue."""
        found = dict(self.on_nodes)
        for level in queue.path:
            if level.limit:
                found |= self._by_level.get(level.name, {})
        return iter(found.values())
