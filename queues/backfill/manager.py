"""What a blocked job can do about it: preempt, or else claim what it lacks. And the upkeep of claims."""

import math
from collections.abc import Hashable
from dataclasses import replace

from queues.backfill.policy import BackfillPolicy, Candidate, node_scope, quota_scope
from queues.failures import FailureLog
from queues.fitcheck.checker import FitChecker
from queues.fitcheck.results import Admissible, Blocked
from queues.model import Assignment
from queues.pending.fairness import PATIENCE_SECONDS
from queues.pending.queue import PendingQueue
from queues.preemption import VictimSearch
from queues.quota.tree import SEVERAL_NODES, size_class
from queues.quota.usage import QuotaUsage, WorkloadInfo
from queues.reservations import BackfillReservation, ReservationIndex

RETRY = "retry"
"""The event for lines whose search for victims, or for room to claim, may go better after any change."""
MAX_SECONDARY = 8
"""How many more gangs than the first may have a claim on the same hardware."""

_AGED = "ripe"


class ReservationManager:
    def __init__(
        self, usage: QuotaUsage, waiting: PendingQueue, checker: FitChecker, failures: FailureLog
    ) -> None:
        self._usage, self._waiting, self._checker, self._failures = usage, waiting, checker, failures
        self.reservations = ReservationIndex()
        self.backfill = BackfillPolicy(usage, checker, self.reservations)
        self._displaced: set[str] = set()
        self._aged_at = math.inf

    def preempt(
        self, candidate: Candidate, reserved: list[BackfillReservation], events: list[Hashable], now: float
    ) -> list[WorkloadInfo] | None:
        """The victims, whose room is now promised to the job. Adds the events that could change a no."""
        if not candidate.job.may_preempt or candidate.job.scheduling_key is None:
            return None
        search = VictimSearch(candidate.job, candidate.queue, reserved, self._usage, self._checker)
        events += [("quota", level.name) for level in candidate.queue.path if level.guaranteed]
        if not search.has_a_right():
            return None
        events.append(RETRY)
        preemption = search.best()
        if preemption is None:
            return None
        self._reserve_victims_room(
            candidate, preemption.result, {a.key for a in (*preemption.victims, *preemption.leaving)}, now
        )
        return list(preemption.victims)

    def reserve(
        self,
        candidate: Candidate,
        reserved: list[BackfillReservation],
        blocked: Blocked,
        events: list[Hashable],
        now: float,
    ) -> None:
        """Make the job first in line for what it lacks, unless another is. Adds the events to wait for."""
        excess = next((excess for excess in blocked.excesses if not excess.permanent), None)
        scope = quota_scope(excess) if excess else node_scope(candidate.job)
        events.append(scope)
        holder, own = self.reservations.by_scope.get(scope), self.reservations.by_key.get(candidate.job.key)
        if holder and (
            candidate.job.key in self._displaced or not self.backfill.displaces(candidate, holder)
        ):
            if not excess and holder.job.queue == candidate.job.queue:
                self._reserve_secondary(candidate, own, reserved, events, now)
            return
        if own and own.spot and not excess and not holder:
            self._replace(own, replace(own, scope=scope, secondary=False))
            return
        reservation = (
            self.backfill.on_quota(candidate, excess, now)
            if excess
            else self.backfill.on_nodes(candidate, reserved, now)
        )
        self.drop(candidate.job.key)
        if reservation is None:
            events.append(RETRY)
            return
        if holder:
            # Rights needn't be transitive across queues, so without this three jobs could go round for ever.
            self._displaced.add(holder.job.key)
            self.drop(holder.job.key)
        self.reservations.add(reservation)
        if not excess:
            self._reserve_secondary(candidate, reservation, reserved, events, now)

    def _reserve_secondary(
        self,
        candidate: Candidate,
        own: BackfillReservation | None,
        reserved: list[BackfillReservation],
        events: list[Hashable],
        now: float,
    ) -> None:
        """Gangs that have waited long gather nodes side by side, against their own queue's jobs alone.

        With one claim at a time, each gang of a burst would start gathering only when the last had started.
        """
        job = candidate.job
        if size_class(job.requests) < SEVERAL_NODES or candidate.queue.spec.strict_order:
            return
        if now < job.created + PATIENCE_SECONDS:
            events.append(_AGED)
            self._aged_at = min(self._aged_at, job.created + PATIENCE_SECONDS)
            return
        if own is None:
            scopes = [(node_scope(job), place) for place in range(MAX_SECONDARY)]
            scope = next((scope for scope in scopes if scope not in self.reservations.by_scope), None)
            own = self.backfill.on_nodes(candidate, reserved, now) if scope else None
            if own is None:
                events += scopes
                return
            own.scope, own.secondary = scope, True
            self.reservations.add(own)
        if not own.alone:
            own.alone = True
            self._waiting.reinsert(job.key, alone=True)

    def tick(self, now: float) -> None:
        """A claim matters only while jobs are being started, so this needs no alarm of its own."""
        if now >= self._aged_at:
            self._aged_at = math.inf
            self._waiting.requeue_on(_AGED)

    def drop(self, key: str) -> None:
        if reservation := self.reservations.by_key.get(key):
            self.reservations.drop(reservation)
            self._waiting.requeue_on(reservation.scope)
            if reservation.alone:
                self._waiting.reinsert(key, alone=False)

    def stays(self, key: str) -> None:
        """A job that was leaving isn't after all, so those that counted on its room must look again."""
        for reservation in [each for each in self.reservations.by_key.values() if each.preempting]:
            if key in reservation.blockers:
                self.drop(reservation.job.key)

    def _replace(self, old: BackfillReservation, new: BackfillReservation) -> None:
        self.reservations.drop(old)
        self.reservations.add(new)
        self._waiting.requeue_on(old.scope)

    def started(self, info: WorkloadInfo, spot: Assignment | None, now: float) -> bool:
        """Note a job that passed claims. Returns whether it may have spoilt one."""
        intrudes = False
        for reservation in self.reservations.relevant_to(info.queue):
            on_its_nodes = spot and reservation.spot and spot.overlaps(reservation.spot)
            relevant_to = on_its_nodes if reservation.spot else reservation.levels[-1] in info.queue.path
            end = info.workload.ends(now)
            if relevant_to and end is not None and end <= reservation.not_before(self._usage, now):
                reservation.blockers.add(info.key)
            elif relevant_to and reservation.spot:
                intrudes = True
        return intrudes

    def renew(self, changed: set[str], disturbed: set[str], now: float) -> None:
        """Move each claim on nodes to better ones, or drop it if its own are lost.

        `disturbed` has the members on which more has happened than that jobs of ours have ended.
        """
        self._displaced.clear()
        for reservation in list(self.reservations.on_nodes.values()):
            renewed = None
            with self._failures.of(reservation.job.key):
                renewed = self.backfill.renewed(reservation, changed, disturbed, now)
            assert reservation.spot
            if renewed is None or renewed.spot is None:
                self.drop(reservation.job.key)
            elif (renewed.spot.member, renewed.spot.nodes) == (
                reservation.spot.member,
                reservation.spot.nodes,
            ):
                reservation.blockers = renewed.blockers
            else:
                self._replace(reservation, renewed)

    def requeued(self, reranked: set[str]) -> None:
        """The tree was rebuilt. Claims on quota are made again, under its limits."""
        for reservation in list(self.reservations.by_key.values()):
            self.reservations.drop(reservation)
            queue = self._usage.queue(reservation.job.queue)
            if reservation.preempting or (reservation.spot and queue.name not in reranked):
                self.reservations.add(replace(reservation, levels=queue.path))

    def restore(self, now: float) -> None:
        """Victims name the job that they stop for, so its claim outlives a restart."""
        stopping = list(self._usage.stopping.values())
        for key in dict.fromkeys(info.workload.preempted_by or "" for info in stopping):
            group = self._waiting.class_of.get(key)
            if (
                group not in self._waiting.active
                or key in self.reservations.by_key
                or key in self._usage.admitted
            ):
                continue
            job = self._waiting.jobs[key]
            candidate = Candidate(job, group.order(job), self._usage.queue(job.queue))
            promised = [
                reservation for reservation in self.reservations.on_nodes.values() if reservation.preempting
            ]
            if group.inadmissible or job.problem or not candidate.queue.usable:
                continue
            with self._failures.of(key):
                result = self._checker.check(job, candidate.queue, promised, stopping)
                if isinstance(result, Admissible) and result.spot:
                    self._reserve_victims_room(
                        candidate, result, {a.key for a in stopping if a.workload.preempted_by == key}, now
                    )

    def _reserve_victims_room(
        self, candidate: Candidate, result: Admissible, victims: set[str], now: float
    ) -> None:
        """Keep the victims' room for the job alone. It leaves its line, whose next job may preempt too."""
        job, scope = candidate.job, ("victims", candidate.job.key)
        self.drop(job.key)
        reservation = BackfillReservation(
            job, candidate.order, scope, result.charge, candidate.queue.path, result.spot, victims, now
        )
        self.reservations.add(replace(reservation, preempting=True, alone=True))
        self._waiting.reinsert(job.key, alone=True)
