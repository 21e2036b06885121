"""Chooses the running jobs to stop, so that a pending job fits its quota and one member's nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from queues.fitcheck.checker import FitChecker, shortest_prefix
from queues.fitcheck.results import Admissible
from queues.pending.fairness import within_guarantee
from queues.quota.tree import Queue, branches, devices
from queues.quota.usage import WorkloadInfo, simulate_usage
from queues.reservations import Candidate, Reservations

MEMBERS_COMPARED = 4
SINGLES_TRIED = 16


@dataclass(frozen=True, slots=True)
class PreemptionPlan:
    victims: Sequence[WorkloadInfo]
    result: Admissible
    leaving: Sequence[WorkloadInfo]
    """Jobs that were stopping anyway, and that the preemptor also waits for."""


def _is_borrower(info: WorkloadInfo, preemptor: Queue) -> bool:
    theirs = branches(preemptor, info.queue)[1]
    return not any(level.covers(info.charge, counted=True) for level in theirs)


class VictimSearch:
    """One search for the victims of one job: borrowers in other queues, or lower priorities in its own."""

    def __init__(self, candidate: Candidate, reserved: Reservations, checker: FitChecker) -> None:
        self._candidate, self._job, self._queue = candidate, candidate.job, candidate.queue
        self._reserved, self._checker, self._usage = reserved, checker, checker.usage
        self._preempting = [(each.levels[0], each.charge) for each in reserved if each.preempting]
        self._leaving = list(self._usage.stopping.values())
        self._limited = {level for level in self._queue.path if level.limit}

    def may_preempt_any(self) -> bool:
        """Whether the job has possible victims, or a change in other queues could give it some."""
        return within_guarantee(self._job, self._queue, self._queue.path) or self._outranks_some()

    def _outranks_some(self) -> bool:
        running, own = self._usage.priorities[self._queue.name].items(), self._job.priority
        return self._queue.spec.preempts and any(count and priority < own for priority, count in running)

    def _candidates(self) -> list[WorkloadInfo]:
        """The possible victims: borrowers before the queue's own jobs, then the lowest and youngest."""
        job, queue, usage = self._job, self._queue, self._usage
        own = usage.by_queue[queue.name].values() if self._outranks_some() else ()
        found = [info for info in own if info.workload.priority < job.priority]
        with simulate_usage(usage.stopping.values(), self._preempting):
            if within_guarantee(job, queue, queue.path):
                for other in usage.queues.values():
                    if other.usable and within_guarantee(job, queue, branches(queue, other)[0]):
                        infos = usage.by_queue.get(other.name, {}).values()
                        found += [info for info in infos if _is_borrower(info, queue)]
        stoppable = (a for a in found if a.confirmed and a.workload.plan and not a.workload.stopping)
        return sorted(stoppable, key=self._preference)

    def best(self) -> PreemptionPlan | None:
        """The preemption with the fewest victims, then the lowest, then the youngest."""
        candidates = self._candidates()
        possible = set(self._checker.cache.possible_members(self._job))
        # Victims for quota can be anywhere, so a member with no candidate on it may be the best.
        anywhere = sorted(possible) if self._limited and candidates else ()
        members = dict.fromkeys([*(a.member for a in (*self._leaving, *candidates)), *anywhere])
        found: list[PreemptionPlan] = []
        compared = 0
        for member in members:
            if member in possible and compared < MEMBERS_COMPARED:
                here = list(self._preemptions(member, candidates))
                found += here
                compared += bool(here)
        return min(found, key=self._cost, default=None)

    def _preemptions(self, member: str, candidates: list[WorkloadInfo]) -> Iterator[PreemptionPlan]:
        local = [a for a in candidates if a.member == member]
        for_quota = [a for a in candidates if a.member != member and self._shares_a_limit(a)]
        useful = sorted([*local, *for_quota], key=self._preference)
        if not self._fits(member, useful):
            return
        for victims in [[], *([info] for info in useful[:SINGLES_TRIED])]:
            if preemption := self._allowed(member, victims):
                yield preemption
                return
        for order in self._orders(local, useful):
            found = self._minimal(member, order) or self._minimal(member, self._while_borrowing(order))
            if found:
                yield found

    def _orders(self, local: list[WorkloadInfo], useful: list[WorkloadInfo]) -> Iterator[list[WorkloadInfo]]:
        yield useful
        yield sorted(useful, key=lambda info: -self._size(info))
        crowd = Counter(node for info in local for node in _nodes(info))
        emptiest = sorted(local, key=lambda a: min(((crowd[n], n) for n in _nodes(a)), default=(0, "")))
        yield list(dict.fromkeys([*emptiest, *useful]))

    def _minimal(self, member: str, order: list[WorkloadInfo]) -> PreemptionPlan | None:
        """Takes victims in this order until the job fits, then spares each one that isn't needed."""
        found = shortest_prefix(order, lambda gone: self._fits(member, gone))
        if found is None:
            return None
        victims, result = list(found[0]), found[1]
        in_the_way = [info for info in victims if info.touches(result.plan)]
        if len(in_the_way) < len(victims) and self._fits(member, in_the_way):
            victims = in_the_way
        for info in sorted(victims, key=self._preference, reverse=True):
            rest = [other for other in victims if other is not info]
            if self._fits(member, rest):
                victims = rest
        return self._allowed(member, victims)

    def _fits(self, member: str, victims: Sequence[WorkloadInfo]) -> Admissible | None:
        gone = [*self._leaving, *victims]
        return self._checker.fit_without(gone, self._candidate, self._reserved, [member])

    def _allowed(self, member: str, victims: list[WorkloadInfo]) -> PreemptionPlan | None:
        """The preemption, if each borrower still borrows in its turn and the job is within its guarantee."""
        result = self._fits(member, victims)
        if result is None or len(self._while_borrowing(sorted(victims, key=self._size))) < len(victims):
            return None
        with simulate_usage(self._usage.stopping.values(), self._preempting):
            for info in victims:
                mine = branches(self._queue, info.queue)[0]
                if info.queue is not self._queue and not any(level.covers(result.charge) for level in mine):
                    return None
        leaving = [a for a in self._leaving if a.member == member or self._shares_a_limit(a)]
        return PreemptionPlan(victims, result, leaving) if victims or leaving else None

    def _shares_a_limit(self, info: WorkloadInfo) -> bool:
        return not self._limited.isdisjoint(info.queue.path)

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
        wanted = self._job.requests
        return max((info.charge[name] / wanted[name] for name in devices(wanted) or wanted), default=0.0)

    def _preference(self, info: WorkloadInfo) -> tuple[bool, int, float, str]:
        return info.queue is self._queue, info.workload.priority, -info.workload.started, info.key

    def _cost(self, preemption: PreemptionPlan) -> tuple[int, list[tuple[bool, int, float, str]]]:
        return len(preemption.victims), sorted(map(self._preference, preemption.victims), reverse=True)


def _nodes(info: WorkloadInfo) -> list[str]:
    return list(info.workload.plan.by_node) if info.workload.plan else []
