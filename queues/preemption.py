"""Which running jobs to stop, so that a job with a better right fits on real nodes of one member."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues.fitcheck.checker import FitChecker, shortest_prefix
from queues.fitcheck.results import Admissible
from queues.model import PendingWorkload
from queues.pending.fairness import within_guarantee
from queues.quota.tree import Queue, branches, devices
from queues.quota.usage import QuotaUsage, WorkloadInfo, simulate_usage
from queues.reservations import BackfillReservation

MEMBERS_COMPARED = 4
SINGLES_TRIED = 16


@dataclass(frozen=True, slots=True)
class Preemption:
    victims: Sequence[WorkloadInfo]
    result: Admissible
    leaving: Sequence[WorkloadInfo]
    """Jobs that were stopping anyway, and that it also waits for."""


def _is_borrower(info: WorkloadInfo, claimant: Queue) -> bool:
    theirs = branches(claimant, info.queue)[1]
    return not any(level.covers(info.charge, counted=True) for level in theirs)


class VictimSearch:
    """One search for victims."""

    def __init__(
        self,
        job: PendingWorkload,
        queue: Queue,
        reserved: list[BackfillReservation],
        usage: QuotaUsage,
        checker: FitChecker,
    ) -> None:
        self._job, self._queue, self._reservations, self._usage, self._checker = (
            job,
            queue,
            reserved,
            usage,
            checker,
        )
        self._preempting = [
            (reservation.levels[0], reservation.charge) for reservation in reserved if reservation.preempting
        ]
        self._leaving = list(usage.stopping.values())
        self._limited = {level for level in queue.path if level.limit}

    def has_a_right(self) -> bool:
        """Whether there is, or a change elsewhere could bring, anyone whom it may stop."""
        return within_guarantee(self._job, self._queue, self._queue.path) or self._outranks_some()

    def _outranks_some(self) -> bool:
        running = self._usage.priorities[self._queue.name].items()
        return self._queue.spec.preempts and any(
            count and each < self._job.priority for each, count in running
        )

    def _candidates(self) -> list[WorkloadInfo]:
        """Whom the job may stop: borrowers before its own queue's jobs, then the lowest and youngest."""
        job, queue, usage = self._job, self._queue, self._usage
        own = usage.by_queue[queue.name].values() if self._outranks_some() else ()
        found = [info for info in own if info.workload.priority < job.priority]
        with simulate_usage(usage.stopping.values(), self._preempting):
            if within_guarantee(job, queue, queue.path):
                for other in usage.queues.values():
                    if other.usable and within_guarantee(job, queue, branches(queue, other)[0]):
                        infos = usage.by_queue.get(other.name, {}).values()
                        found += [info for info in infos if _is_borrower(info, queue)]
        stoppable = (a for a in found if a.confirmed and a.workload.spot and not a.workload.stopping)
        return sorted(stoppable, key=self._preference)

    def best(self) -> Preemption | None:
        """The fewest victims, then the lowest, then the youngest."""
        candidates = self._candidates()
        possible = set(self._checker.cache.possible_members(self._job))
        # Victims for quota can be anywhere, so a member with no candidate on it may be the best.
        anywhere = sorted(possible) if self._limited and candidates else ()
        members = dict.fromkeys([*(a.member for a in (*self._leaving, *candidates)), *anywhere])
        found: list[Preemption] = []
        compared = 0
        for member in members:
            if member in possible and compared < MEMBERS_COMPARED:
                here = list(self._preemptions(member, candidates))
                found += here
                compared += bool(here)
        return min(found, key=self._cost, default=None)

    def _preemptions(self, member: str, candidates: list[WorkloadInfo]) -> Iterator[Preemption]:
        local = [a for a in candidates if a.member == member]
        for_quota = [
            a for a in candidates if a.member != member and not self._limited.isdisjoint(a.queue.path)
        ]
        useful = sorted([*local, *for_quota], key=self._preference)
        if not self._fits(member, useful):
            return
        for victims in [[], *([info] for info in useful[:SINGLES_TRIED])]:
            if preemption := self._allowed(member, victims):
                yield preemption
                return
        for order in self._orders(local, useful):
            if preemption := self._from(member, order) or self._from(member, self._while_borrowing(order)):
                yield preemption

    def _orders(self, local: list[WorkloadInfo], useful: list[WorkloadInfo]) -> Iterator[list[WorkloadInfo]]:
        yield useful
        yield sorted(useful, key=lambda info: -self._size(info))
        crowd = Counter(node for info in local for node in _nodes(info))
        emptiest = sorted(
            local, key=lambda a: min(((crowd[node], node) for node in _nodes(a)), default=(0, ""))
        )
        yield list(dict.fromkeys([*emptiest, *useful]))

    def _from(self, member: str, order: list[WorkloadInfo]) -> Preemption | None:
        """Take jobs in order until it fits, then spare each one that it can do without."""
        found = shortest_prefix(order, lambda gone: self._fits(member, gone))
        if found is None:
            return None
        victims, result = list(found[0]), found[1]
        in_the_way = [info for info in victims if result.spot and info.touches(result.spot)]
        if len(in_the_way) < len(victims) and self._fits(member, in_the_way):
            victims = in_the_way
        for info in sorted(victims, key=self._preference, reverse=True):
            rest = [other for other in victims if other is not info]
            if self._fits(member, rest):
                victims = rest
        return self._allowed(member, victims)

    def _fits(self, member: str, victims: Sequence[WorkloadInfo]) -> Admissible | None:
        result = self._checker.check(
            self._job, self._queue, self._reservations, [*self._leaving, *victims], [member]
        )
        return result if isinstance(result, Admissible) else None

    def _allowed(self, member: str, victims: list[WorkloadInfo]) -> Preemption | None:
        """Each borrower must still be one in its turn, and the job within its guarantee where it lands."""
        result = self._fits(member, victims)
        if result is None or len(self._while_borrowing(sorted(victims, key=self._size))) < len(victims):
            return None
        with simulate_usage(self._usage.stopping.values(), self._preempting):
            for info in victims:
                mine = branches(self._queue, info.queue)[0]
                if info.queue is not self._queue and not any(level.covers(result.charge) for level in mine):
                    return None
        leaving = [
            a for a in self._leaving if a.member == member or not self._limited.isdisjoint(a.queue.path)
        ]
        return Preemption(victims, result, leaving) if victims or leaving else None

    def _while_borrowing(self, order: list[WorkloadInfo]) -> list[WorkloadInfo]:
        taken = []
        with ExitStack() as stack:
            stack.enter_context(simulate_usage(self._usage.stopping.values()))
            for info in order:
                if _is_borrower(info, self._queue):
                    taken.append(info)
                    stack.enter_context(simulate_usage([info]))
        return taken

    def _size(self, info: WorkloadInfo) -> float:
        return _fraction(info.charge, self._job.requests)

    def _preference(self, info: WorkloadInfo) -> tuple[bool, int, float, str]:
        return info.queue is self._queue, info.workload.priority, -info.workload.started, info.key

    def _cost(self, preemption: Preemption) -> tuple[int, list[tuple[bool, int, float, str]]]:
        return len(preemption.victims), sorted(map(self._preference, preemption.victims), reverse=True)


def _nodes(info: WorkloadInfo) -> list[str]:
    return list(info.workload.spot.nodes) if info.workload.spot else []


def _fraction(charge: Resources, wanted: Resources) -> float:
    return max((charge[name] / wanted[name] for name in devices(wanted) or wanted), default=0.0)
