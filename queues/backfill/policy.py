"""Who gets a claim, on what, and who may pass it."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jobkinds.resources import PODS, Resources
from queues.fitcheck.checker import FitChecker, shortest_prefix
from queues.fitcheck.results import Admissible, LimitExceeded
from queues.model import PendingWorkload
from queues.pending.fairness import PATIENCE_SECONDS, goes_before
from queues.pending.queue import Order, Precedence
from queues.quota.tree import Queue, size_class
from queues.quota.usage import QuotaUsage, WorkloadInfo
from queues.reservations import BackfillReservation, ReservationIndex

MIN_GUESS_SECONDS = 600.0


class Candidate(NamedTuple):
    job: PendingWorkload
    order: Order
    queue: Queue


def _holder(reservation: BackfillReservation) -> Candidate:
    return Candidate(reservation.job, reservation.order, reservation.levels[0])


def node_scope(job: PendingWorkload) -> Hashable:
    return "nodes", job.contention_key


def quota_scope(excess: LimitExceeded) -> Hashable:
    return "quota", excess.level.name, excess.resource


def soonest_first(infos: Iterable[WorkloadInfo], now: float) -> list[WorkloadInfo]:
    """Run times are heavy-tailed, so a job with no estimate is taken to need as long again as it has had."""

    def end(info: WorkloadInfo) -> float:
        known = info.workload.ends(now)
        return now + max(now - info.workload.started, MIN_GUESS_SECONDS) if known is None else known

    return sorted(infos, key=end)


class BackfillPolicy:
    def __init__(self, usage: QuotaUsage, checker: FitChecker, reserved: ReservationIndex) -> None:
        self._usage, self._checker, self._reservations = usage, checker, reserved
        self.capacity = Resources()

    def binding(self, candidate: Candidate) -> list[BackfillReservation]:
        """The claims that a job must not delay."""
        own = self._reservations.by_key.get(candidate.job.key)

        def binds(reservation: BackfillReservation) -> bool:
            if reservation is own or reservation.preempting:
                return reservation is not own
            if reservation.secondary and reservation.job.queue != candidate.job.queue:
                return False
            # The oldest claim gives way to none that merely waits, so claims can't block each other for ever.
            senior = own and (
                own.preempting or (own.since, own.order) < (reservation.since, reservation.order)
            )
            return (
                not senior
                and candidate.order[0] != Precedence.REPLACING
                and not self._passes(candidate, reservation)
            )

        return list(filter(binds, self._reservations.relevant_to(candidate.queue)))

    def displaces(self, candidate: Candidate, reservation: BackfillReservation) -> bool:
        holder = _holder(reservation)
        return (
            holder.job.key != candidate.job.key
            and self._passes(candidate, reservation)
            and not self._outranks(holder, candidate)
        )

    def _passes(self, candidate: Candidate, reservation: BackfillReservation) -> bool:
        # A job that was given its size's turn was put ahead of older ones on purpose.
        its_turn = reservation.since - reservation.job.created >= PATIENCE_SECONDS
        peers = (candidate.job.queue, candidate.order[:2]) == (reservation.job.queue, reservation.order[:2])
        if its_turn and peers and size_class(candidate.job.requests) != size_class(reservation.job.requests):
            return False
        return self._outranks(candidate, _holder(reservation))

    def due_before_end(
        self, job: PendingWorkload, reserved: list[BackfillReservation], now: float
    ) -> list[BackfillReservation]:
        """Of those claims, the ones that would be due before the job ends."""
        if job.expected_seconds is None:
            return reserved
        end = now + job.expected_seconds
        return [
            reservation
            for reservation in reserved
            if reservation.preempting or end > reservation.not_before(self._usage, now)
        ]

    def _outranks(self, candidate: Candidate, holder: Candidate) -> bool:
        job, rival = candidate.job, holder.job
        if job.queue == rival.queue:
            return candidate.order < holder.order
        lead = goes_before(job, candidate.queue, rival, holder.queue, self.capacity)
        if abs(lead) == 2:
            return lead > 0
        if job.recovering and job.created < rival.created:
            return True
        # A claim guards against smaller jobs. It doesn't let one pod jump its turn against an equal.
        equal = rival.requests[PODS] <= 1 and rival.requests.fits_in(job.requests)
        return (lead >= 0 and job.priority > rival.priority) or (lead > 0 and equal)

    def avoiding_reservations(self, candidate: Candidate, result: Admissible, now: float) -> Admissible:
        """A job that may take claimed nodes still goes elsewhere if it can."""
        others = [
            reservation
            for reservation in self._reservations.relevant_to(candidate.queue)
            if reservation.job.key != candidate.job.key
        ]
        reserved = self.due_before_end(candidate.job, others, now)
        if not any(
            reservation.spot and result.spot and reservation.spot.overlaps(result.spot)
            for reservation in reserved
        ):
            return result
        elsewhere = self._checker.check(candidate.job, candidate.queue, reserved)
        return (
            elsewhere
            if isinstance(elsewhere, Admissible) and elsewhere.spot and not elsewhere.spot.last_resort
            else result
        )

    def on_nodes(
        self, candidate: Candidate, others: list[BackfillReservation], now: float
    ) -> BackfillReservation | None:
        """A claim on the nodes that will free soonest, unless other tenants' pods are what is in the way."""
        job, order, queue = candidate
        members = self._checker.cache.possible_members(job)
        found = self._find_blockers(job, queue, others, self._on(members), members, now)
        if found is None:
            return None
        blockers, result = found
        return BackfillReservation(
            job, order, node_scope(job), result.charge, queue.path, result.spot, blockers, now
        )

    def on_quota(self, candidate: Candidate, excess: LimitExceeded, now: float) -> BackfillReservation | None:
        """A claim on a queue's quota, if the job would then fit. It keeps no nodes, which others can use."""
        job, order, queue = candidate
        if job.scheduling_key is not None and not self._could_fit(job, queue):
            return None
        level, resource = excess.level, excess.resource
        short = level.usage[resource] + excess.charge[resource] - level.limit[resource]
        blockers = set()
        for info in soonest_first(self._usage.under(level), now):
            if short > 0 and resource in info.charge:
                blockers.add(info.key)
                short -= info.charge[resource]
        levels = queue.path[: queue.path.index(level) + 1]
        return BackfillReservation(
            job, order, quota_scope(excess), excess.charge, levels, None, blockers, now
        )

    def renewed(
        self,
        reservation: BackfillReservation,
        changed: Collection[str],
        disturbed: Collection[str],
        now: float,
    ) -> BackfillReservation | None:
        """The claim, moved to nodes that free sooner if there now are any. None if it no longer holds.

        It comes to wait for another job only if that is due before its own start, so its wait never grows.
        """
        assert reservation.spot
        job, queue, home = reservation.job, reservation.levels[0], reservation.spot.member
        if home not in self._checker.cache.members:
            return None
        sooner = [] if reservation.preempting else self._due_before(reservation, changed, now)
        if home not in changed and not sooner:
            return reservation
        blockers = reservation.blocking(self._usage)
        candidates = soonest_first(dict.fromkeys([*blockers, *sooner, *self._usage.stopping.values()]), now)
        members = sorted({home, *(info.member for info in sooner if info.member)})
        others = self.binding(_holder(reservation))

        def fits(gone: list[WorkloadInfo]) -> bool:
            return isinstance(self._checker.check(job, queue, others, gone, members), Admissible)

        # Usually nothing has changed, and one or two questions show that.
        better = blockers and fits(candidates[:-1])
        if not better and (home not in disturbed or self._still_fits(reservation, others, blockers)):
            return replace(reservation, blockers={info.key for info in blockers})
        found = self._find_blockers(job, queue, others, candidates, members, now)
        if found is None:
            return None
        keys, result = found
        return replace(reservation, spot=result.spot, charge=result.charge, blockers=keys)

    def _still_fits(
        self,
        reservation: BackfillReservation,
        others: list[BackfillReservation],
        blockers: list[WorkloadInfo],
    ) -> bool:
        assert reservation.spot
        result = self._checker.check(
            reservation.job, reservation.levels[0], others, blockers, [reservation.spot.member]
        )
        return (
            isinstance(result, Admissible)
            and result.spot is not None
            and result.spot.nodes == reservation.spot.nodes
        )

    def _due_before(
        self, reservation: BackfillReservation, changed: Collection[str], now: float
    ) -> list[WorkloadInfo]:
        due = reservation.not_before(self._usage, now)
        members = [
            member for member in self._checker.cache.possible_members(reservation.job) if member in changed
        ]
        return [a for a in self._on(members) if (end := a.workload.ends(now)) is not None and end < due]

    def _on(self, members: Iterable[str]) -> list[WorkloadInfo]:
        return [info for member in members for info in self._usage.by_member.get(member, {}).values()]

    def _could_fit(self, job: PendingWorkload, queue: Queue) -> bool:
        under = list(self._usage.under(queue.path[-1]))
        return any(
            isinstance(
                self._checker.check(job, queue, (), {*under, *self._on([member])}, [member]), Admissible
            )
            for member in self._checker.cache.possible_members(job)
        )

    def _find_blockers(
        self,
        job: PendingWorkload,
        queue: Queue,
        others: list[BackfillReservation],
        candidates: list[WorkloadInfo],
        members: list[str],
        now: float,
    ) -> tuple[set[str], Admissible] | None:
        def works(gone: Sequence[WorkloadInfo]) -> Admissible | None:
            result = self._checker.check(job, queue, others, gone, members)
            return result if isinstance(result, Admissible) else None

        found = shortest_prefix(soonest_first(dict.fromkeys(candidates), now), works)
        if found is None:
            return None
        gone, result = found
        assert result.spot
        members = [result.spot.member]
        in_the_way = [info for info in gone if info.touches(result.spot)]
        # A job's pods may have left the nodes of its plan, so check before relying on those.
        if len(in_the_way) < len(gone) and (narrower := works(in_the_way)):
            gone, result = in_the_way, narrower
        return {info.key for info in gone}, result
