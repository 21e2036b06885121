"""Whether a job could start: within its queues' limits, on real nodes, and clear of others' claims."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from jobkinds.resources import Resources
from queues.fitcheck.cache import FitCache
from queues.fitcheck.results import Admissible, Blocked, LimitExceeded
from queues.model import Assignment, PendingWorkload, Planner
from queues.quota.tree import Queue
from queues.quota.usage import ONE_JOB, QuotaUsage, WorkloadInfo, simulate_usage
from queues.reservations import BackfillReservation
from queues.spec import ResourceFlavor

T = TypeVar("T")


class FitChecker:
    def __init__(self, planner: Planner, usage: QuotaUsage) -> None:
        self._planner, self._usage = planner, usage
        self.cache = FitCache(planner)

    def excess(
        self,
        key: str,
        queue: Queue,
        charge: Resources,
        reserved: Collection[BackfillReservation] = (),
        gone: Collection[WorkloadInfo] = (),
    ) -> LimitExceeded | None:
        """The limit that the job would pass, if it were charged this in place of what it holds."""
        held = self._usage.admitted.get(key)
        found = []
        with simulate_usage(gone if any(level.limit for level in queue.path) else ()):
            for level in queue.path:
                holds = held.charge if held and level in held.queue.path else Resources()
                for resource, limit in level.limit.items():
                    if charge[resource] > 0:
                        more = charge[resource] - holds[resource]
                        spare = limit - level.usage[resource] - more
                        rivals = reserved if more > 0 else ()
                        found.append(
                            self._with_reservations(
                                LimitExceeded(level, resource, charge), spare, rivals, gone
                            )
                        )
        return min(
            filter(None, found), key=lambda each: (not each.permanent, bool(each.reservation)), default=None
        )

    def _with_reservations(
        self,
        excess: LimitExceeded,
        spare: int,
        reserved: Collection[BackfillReservation],
        gone: Collection[WorkloadInfo],
    ) -> LimitExceeded | None:
        if spare < 0:
            return excess
        for reservation in reserved:
            if excess.level in reservation.levels:
                spare -= reservation.keeps(excess.level, excess.resource, self._usage, gone)
                if spare < 0:
                    return replace(excess, reservation=reservation)
        return None

    def check(
        self,
        job: PendingWorkload,
        queue: Queue,
        reserved: Collection[BackfillReservation] = (),
        gone: Collection[WorkloadInfo] = (),
        members: Collection[str] | None = None,
    ) -> Admissible | Blocked:
        """What the job could have now, or with some jobs gone."""
        charge = job.requests + ONE_JOB
        if excess := self.excess(job.key, queue, charge, reserved, gone):
            return Blocked((excess,))
        if job.scheduling_key is None:
            return Admissible(None, charge)
        spent: list[LimitExceeded] = []
        while True:
            avoid = tuple(queue.flavors[excess.resource] for excess in spent)
            if gone or members is not None:
                spot = self._fit_without(
                    job, avoid, reserved, gone, self.cache.members if members is None else members
                )
            else:
                spot = self.cache.find(job, avoid, reserved)
            if isinstance(spot, Blocked):
                return replace(spot, excesses=tuple(spent))
            charge = self._usage.cost(queue, spot) + ONE_JOB
            excess = self.excess(job.key, queue, charge, reserved, gone)
            if excess is None:
                return Admissible(spot, charge)
            if excess.resource not in queue.flavors or queue.flavors[excess.resource] in avoid:
                return Blocked((excess,))
            spent.append(excess)

    def unless_it_never_fits(self, job: PendingWorkload, blocked: Blocked) -> Blocked:
        """A job that no member could ever hold is told so, and not to wait for quota."""
        if job.scheduling_key is None or blocked.permanent or blocked.refusal is not None or blocked.reserved:
            return blocked
        nodes = self.cache.find(job, (), ())
        return nodes if isinstance(nodes, Blocked) and nodes.permanent else blocked

    def _fit_without(
        self,
        job: PendingWorkload,
        avoid: tuple[ResourceFlavor, ...],
        reserved: Collection[BackfillReservation],
        gone: Collection[WorkloadInfo],
        members: Collection[str],
    ) -> Assignment | Blocked:
        taken = [reservation.spot for reservation in reserved if reservation.spot]
        answer = self._planner.fit(job, members, gone=[a.workload for a in gone], taken=taken, avoid=avoid)
        return answer if isinstance(answer, Assignment) else Blocked(refusal=answer)


def shortest_prefix(
    infos: Sequence[WorkloadInfo], works: Callable[[Sequence[WorkloadInfo]], T | None]
) -> tuple[Sequence[WorkloadInfo], T] | None:
    """The fewest leading jobs whose going is enough. It gallops, since a short prefix is usual and cheap."""
    low, high = -1, 0
    while (result := works(infos[:high])) is None:
        if high >= len(infos):
            return None
        low, high = high, min(len(infos), max(1, high * 4))
    while high - low > 1:
        middle = (low + high) // 2
        if (better := works(infos[:middle])) is None:
            low = middle
        else:
            high, result = middle, better
    return infos[:high], result
