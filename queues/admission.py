"""The queues as a whole: events go in, and a cycle turns them into verdicts."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from queues import reasons
from queues.backfill.manager import RETRY, ReservationManager
from queues.backfill.policy import Candidate, node_scope
from queues.failures import FailureLog
from queues.fitcheck.checker import FitChecker
from queues.fitcheck.results import Admissible, Blocked
from queues.growth import Granted, Growth
from queues.model import (
    AdmittedWorkload,
    Failed,
    FurtherPod,
    Obstacle,
    PendingWorkload,
    Planner,
    Preempt,
    Start,
    Verdict,
)
from queues.pending.fairness import fair_order
from queues.pending.queue import EquivalenceClass, PendingQueue, Precedence
from queues.quota.tree import Queue
from queues.quota.usage import QuotaUsage
from queues.reason_throttle import ReasonThrottle
from queues.reservations import BackfillReservation
from queues.spec import QueueSpec

RETRY_SECONDS_A_JOB = 0.001
LONGEST_RETRY_SECONDS = 5.0
"""A search for victims or for a claim is dearer the more jobs run, so one that failed rests for longer."""


class Admission:
    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.usage = QuotaUsage(planner)
        self.waiting = PendingQueue()
        self.checker = FitChecker(planner, self.usage)
        self._failures = FailureLog()
        self._manager = ReservationManager(self.usage, self.waiting, self.checker, self._failures)
        self._growth = Growth(planner, self.usage, self.checker)
        self.reservations, self.backfill = self._manager.reservations, self._manager.backfill
        self._throttle = ReasonThrottle()
        self._changed: set[str] = set()
        self._disturbed: set[str] = set()
        self._decisions: list[Verdict] = []
        self._retry_due, self._retried = False, 0.0

    def set_queues(self, specs: Iterable[QueueSpec]) -> None:
        old, new = self.usage.specs, {spec.name: spec for spec in specs}
        if new == old:
            return
        self.usage.set_queues(new)
        reranked = _by_age_alone(old.values()) ^ _by_age_alone(new.values())
        self._manager.requeued(reranked)
        self._reinsert(*(job for name in reranked for group in self.waiting.of(name) for job in group.jobs))
        self.checker.cache.reset(self.checker.cache.members)
        self.waiting.activate_all()

    def want(self, job: PendingWorkload) -> None:
        old = self.waiting.jobs.get(job.key)
        if old and old.not_shareable and old.demand != job.demand:
            self.checker.cache.forget(old)
        if old != job:
            self._leave(job.key)
            self._reinsert(job)
        elif old and old.demand != job.demand:
            # Only the planner's own description differs, so the job keeps its claim.
            self._reinsert(job)

    def unwant(self, key: str) -> None:
        self._leave(key)
        self._throttle.forget(key)

    def hold(self, workload: AdmittedWorkload) -> None:
        old = self.usage.admitted.get(workload.key)
        new = self.usage.open(workload)
        if old and (old.queue.name != new.queue.name or not old.charge.fits_in(new.charge)):
            self._quota_freed(old.queue)
        if (
            not old
            or not old.confirmed
            or (old.charge, old.workload.leaving) != (new.charge, workload.leaving)
        ):
            self._retry_due = True
        if not workload.leaving and (not old or old.workload.leaving):
            self._manager.stays(workload.key)
        if workload.key in self.waiting.jobs and (
            not old or old.workload.preempted_by != workload.preempted_by
        ):
            self._reinsert(self.waiting.jobs[workload.key])

    def release(self, key: str) -> None:
        if info := self.usage.close(key):
            self._quota_freed(info.queue)
            if info.member:
                self._changed.add(info.member)
            if key in self.waiting.jobs:
                self._reinsert(self.waiting.jobs[key])

    def room_changed(self, member: str) -> None:
        self._disturbed.add(member)
        self._retry_due = True

    def reconsider(self, key: str) -> None:
        if group := self.waiting.class_of.get(key):
            self.checker.cache.forget(group.head)
            self.waiting.activate(group)

    def grant(self, pod: FurtherPod) -> Granted | Obstacle:
        """Let a pod of a job start, and charge it, if it has room and passes no limit or claim."""
        info = self.usage.admitted.get(pod.key)
        if info is None or info.workload.stopping:
            return reasons.NOT_ADMITTED
        before = info.charge
        answer = self._growth.grant(info, pod, list(self.reservations.relevant_to(info.queue)))
        if not before.fits_in(info.charge):
            self._quota_freed(info.queue)
        return answer

    @property
    def pending(self) -> bool:
        return bool(self.waiting.active or self._changed or self._disturbed)

    @property
    def wake_at(self) -> float | None:
        if not self._retry_due or RETRY not in self.waiting.parked:
            return None
        work = len(self.usage.admitted) * len(self.waiting.parked[RETRY])
        return self._retried + min(work * RETRY_SECONDS_A_JOB, LONGEST_RETRY_SECONDS)

    def cycle(self, now: float, budget: int, enough: Callable[[], bool] = lambda: False) -> list[Verdict]:
        """Wake the lines that events could help, and serve them in fair order, up to `budget` times."""
        self._take_in_changes(now)
        self._manager.restore(now)
        self._set_failures_aside()
        while self.waiting.active and budget > 0:
            self.waiting.order_changed = False
            for group in fair_order(self.waiting.active, self.usage, self.backfill.capacity, now):
                with self._failures.of(group.head.key):
                    self._serve(group, now)
                self._set_failures_aside()
                budget = 0 if enough() else budget - 1
                if self.waiting.order_changed or budget <= 0:
                    break
        decisions, self._decisions = self._decisions, []
        return decisions

    def inadmissible_reason(self, job: PendingWorkload, queue: Queue) -> Obstacle | None:
        if job.problem:
            return job.problem
        if held := self.usage.admitted.get(job.key):
            return reasons.STOPPING if held.workload.preempted_by else None
        if not queue.usable:
            return queue.problem
        if queue.spec.namespaces is not None and job.namespace not in queue.spec.namespaces:
            return reasons.namespace_not_allowed(job)
        if job.unbounded and any(level.spec.limit for level in queue.path):
            return reasons.unbounded(job)
        return None

    def first_in_strict_order(
        self, group: EquivalenceClass, job: PendingWorkload, queue: Queue
    ) -> PendingWorkload | None:
        """The job that this one must wait for."""
        own = self.reservations.by_key.get(job.key)
        if (
            not queue.spec.strict_order
            or group.precedence is Precedence.REPLACING
            or (own and own.preempting)
        ):
            return None
        live = (other for other in self.waiting.of(queue.name) if other is group or not other.inadmissible)
        first = min(
            (other for other in live if other.precedence is not Precedence.REPLACING),
            key=EquivalenceClass.order,
        ).head
        return None if first.key == job.key else first

    def _serve(self, group: EquivalenceClass, now: float) -> None:
        """Start one of the line's jobs, or else fight for its first one and put the line to sleep."""
        job, queue = group.head, self.usage.queue(group.queue)
        if inadmissible_reason := self.inadmissible_reason(job, queue):
            return self._park_inadmissible(group, (inadmissible_reason,), [])
        if first := self.first_in_strict_order(group, job, queue):
            self._park(
                group, (reasons.in_strict_order(queue, first, job.namespace),), [("order", queue.name)]
            )
            return self._manager.drop(job.key)
        candidate = Candidate(job, group.order(), queue)
        reserved = self.backfill.binding(candidate)
        answer = self.checker.check(job, queue, self.backfill.due_before_end(job, reserved, now))
        if isinstance(answer, Admissible):
            return self._start(job, self.backfill.avoiding_reservations(candidate, answer, now), now)
        if answer.job_specific and not job.not_shareable:
            return self._reinsert(replace(job, not_shareable=True))
        if (
            answer.reservations_in_way
            and group.timed
            and group.timed[0] is not job
            and not queue.spec.strict_order
        ):
            shortest = group.timed[0]
            result = self.checker.check(
                shortest, queue, self.backfill.due_before_end(shortest, reserved, now)
            )
            if isinstance(result, Admissible):
                return self._start(shortest, result, now)
        if group.kind is None or group.inadmissible or job.key in self.reservations.by_key:
            answer = self.checker.unless_it_never_fits(job, answer)
        return self._preempt_or_reserve(group, candidate, reserved, answer, now)

    def _preempt_or_reserve(
        self,
        group: EquivalenceClass,
        candidate: Candidate,
        reserved: list[BackfillReservation],
        blocked: Blocked,
        now: float,
    ) -> None:
        job, events, reader = candidate.job, blocked.events(), candidate.job.namespace
        if blocked.permanent:
            return self._park_inadmissible(group, reasons.explain(blocked, None, reader), events)
        if group.precedence is Precedence.REPLACING:
            return self._park(group, reasons.explain(blocked, None, reader), events)
        own = self.reservations.by_key.get(job.key)
        if own and own.preempting:
            if leaving := own.blockers & self.usage.stopping.keys():
                return self._park(group, (reasons.awaiting_victims(leaving),), [*events, own.scope, RETRY])
            # Its victims have gone, and it is blocked all the same.
            return self._manager.drop(job.key)
        victims = self._manager.preempt(candidate, reserved, events, now)
        if victims is not None:
            for victim in victims:
                message = reasons.preempted(job, victim.workload)
                self._decisions.append(Preempt(victim.key, job.key, message))
                self.hold(replace(victim.workload, stopping=True, preempted_by=job.key))
            return self._disturbed.update(victim.member for victim in victims if victim.member)
        self._manager.reserve(candidate, reserved, blocked, events, now)
        if self.waiting.class_of[job.key] is not group:
            return None
        ahead = self.reservations.by_scope.get(node_scope(job)) if blocked.refusal else None
        rest = reasons.explain(blocked, ahead, reader)
        first = reasons.explain(blocked, None, reader) if ahead and ahead.job.key == job.key else rest
        tentative, refusal = group.tentative, blocked.plain_refusal
        self._park(group, first, events, rest=rest, refusal=refusal)
        return self.waiting.undo_requeue(blocked.event, refusal) if tentative and refusal else None

    def _start(self, job: PendingWorkload, result: Admissible, now: float) -> None:
        if result.spot:
            self.planner.assume(job, result.spot)
        usage = result.spot.requests if result.spot else job.requests
        workload = AdmittedWorkload(
            job.key, job.queue, job.namespace, job.priority, now, usage, result.spot, job.expected_seconds
        )
        if (old := self.usage.admitted.get(job.key)) and old.workload.spot:
            workload = replace(old.workload, replacement=result.spot, stopping=False)
        self.unwant(job.key)
        self.hold(workload)
        self._decisions.append(Start(job.key, result.spot))
        info = self.usage.admitted[job.key]
        info.confirmed = False
        if self._manager.started(info, result.spot, now) and result.spot:
            self._disturbed.add(result.spot.member)

    def _set_failures_aside(self) -> None:
        for key, error in self._failures.take().items():
            self._decisions.append(Failed(key, error))
            if job := self.waiting.jobs.get(key):
                self.want(set_aside(job, error))

    def _park_inadmissible(
        self, group: EquivalenceClass, why: tuple[Obstacle, ...], events: list[Hashable]
    ) -> None:
        self._park(group, why, events, inadmissible=True)
        for key in [key for key in self.reservations.by_key if self.waiting.class_of[key] is group]:
            self._manager.drop(key)

    def _park(
        self,
        group: EquivalenceClass,
        first: tuple[Obstacle, ...],
        events: list[Hashable],
        *,
        rest: tuple[Obstacle, ...] = (),
        inadmissible: bool = False,
        refusal: Hashable = None,
    ) -> None:
        self._decisions += self._throttle.updates(group, first, rest or first, inadmissible)
        self.waiting.park(group, events, refusal)
        if inadmissible != group.inadmissible:
            group.inadmissible = inadmissible
            self.waiting.requeue_on(("order", group.queue))

    def _take_in_changes(self, now: float) -> None:
        members = sorted(self.planner.members())
        if members != self.checker.cache.members:
            self._disturbed.update(members, self.checker.cache.members)
            self.checker.cache.reset(members)
            self.waiting.activate_all()
        if self.wake_at is not None and now >= self.wake_at:
            self._retry_due, self._retried = False, now
            self.waiting.requeue_on(RETRY)
        self._manager.tick(now)
        if changed := self._changed | self._disturbed:
            disturbed, self._disturbed, self._changed = self._disturbed, set(), set()
            if disturbed and (capacity := self.planner.capacity()) != self.backfill.capacity:
                self.backfill.capacity = capacity
            for info in self.usage.relabelled(disturbed):
                self.hold(info.workload)
                self.usage.admitted[info.key].confirmed = info.confirmed
            for event in self.checker.cache.changed(changed, self.waiting.parked):
                self.waiting.requeue_tentatively(event)
            self._manager.renew(changed, disturbed, now)

    def _leave(self, key: str) -> None:
        if job := self.waiting.jobs.get(key):
            self.waiting.remove(key)
            self._manager.drop(key)
            self.waiting.requeue_on(("order", job.queue))

    def _reinsert(self, *jobs: PendingWorkload) -> None:
        for job in jobs:
            if job.key in self.waiting.jobs:
                self.waiting.remove(job.key)
        for job in jobs:
            holds, reservation = job.key in self.usage.admitted, self.reservations.by_key.get(job.key)
            precedence = (
                Precedence.REPLACING
                if holds
                else Precedence.RECOVERING
                if job.recovering
                else Precedence.ORDINARY
            )
            rank = -job.priority if self.usage.queue(job.queue).spec.by_priority else 0
            self.waiting.add(job, precedence, rank, alone=holds or bool(reservation and reservation.alone))

    def _quota_freed(self, queue: Queue) -> None:
        self._retry_due = True
        for level in queue.path:
            self.waiting.requeue_on(("quota", level.name))


def set_aside(job: PendingWorkload, error: Exception) -> PendingWorkload:
    """It waits in a line of its own, and in nobody's way, until it is wanted afresh."""
    return replace(job, not_shareable=True, problem=reasons.failed(error))


def _by_age_alone(specs: Iterable[QueueSpec]) -> set[str]:
    return {spec.name for spec in specs if not spec.by_priority}
