"""The queues as a whole: events go in, and a cycle turns them into verdicts."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from queues import reasons
from queues.answers import Blocked, Offer
from queues.backfill.candidates import Contender, node_scope
from queues.backfill.manager import RETRY, Contest
from queues.backfill.reservations import Claim
from queues.failures import Failures
from queues.fit import Room
from queues.model import Failed, FurtherPod, Obstacle, Planner, Preempt, Request, Start, Tenant, Verdict
from queues.pending.queue import Line, Lines, Tier
from queues.pending.reason_throttle import Teller
from queues.quota.fairness import turns
from queues.quota.growth import Granted, Growth
from queues.quota.spec import QueueSpec
from queues.quota.tree import Queue
from queues.quota.usage import Ledger

RETRY_SECONDS_A_JOB = 0.001
LONGEST_RETRY_SECONDS = 5.0
"""A search for victims or for a claim is dearer the more jobs run, so one that failed rests for longer."""


class Admission:
    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.ledger = Ledger(planner)
        self.lines = Lines()
        self.room = Room(planner, self.ledger)
        self._failures = Failures()
        self._contest = Contest(self.ledger, self.lines, self.room, self._failures)
        self._growth = Growth(planner, self.ledger, self.room)
        self.claims, self.backfill = self._contest.claims, self._contest.backfill
        self._teller = Teller()
        self._changed: set[str] = set()
        self._disturbed: set[str] = set()
        self._verdicts: list[Verdict] = []
        self._retry_due, self._retried = False, 0.0

    def set_queues(self, specs: Iterable[QueueSpec]) -> None:
        old, new = self.ledger.specs, {spec.name: spec for spec in specs}
        if new == old:
            return
        self.ledger.set_queues(new)
        reranked = _by_age_alone(old.values()) ^ _by_age_alone(new.values())
        self._contest.requeued(reranked)
        self._refile(*(job for name in reranked for line in self.lines.of(name) for job in line.jobs))
        self.room.nodes.reset(self.room.nodes.members)
        self.lines.wake_all()

    def want(self, job: Request) -> None:
        old = self.lines.jobs.get(job.key)
        if old and old.apart and old.demand != job.demand:
            self.room.nodes.forget(old)
        if old != job:
            self._leave(job.key)
            self._refile(job)
        elif old and old.demand != job.demand:
            # Only the planner's own description differs, so the job keeps its claim.
            self._refile(job)

    def unwant(self, key: str) -> None:
        self._leave(key)
        self._teller.forget(key)

    def hold(self, tenant: Tenant) -> None:
        old = self.ledger.accounts.get(tenant.key)
        new = self.ledger.open(tenant)
        if old and (old.queue.name != new.queue.name or not old.charge.fits_in(new.charge)):
            self._quota_freed(old.queue)
        if not old or not old.confirmed or (old.charge, old.tenant.leaving) != (new.charge, tenant.leaving):
            self._retry_due = True
        if not tenant.leaving and (not old or old.tenant.leaving):
            self._contest.stays(tenant.key)
        if tenant.key in self.lines.jobs and (not old or old.tenant.preempted_by != tenant.preempted_by):
            self._refile(self.lines.jobs[tenant.key])

    def release(self, key: str) -> None:
        if account := self.ledger.close(key):
            self._quota_freed(account.queue)
            if account.member:
                self._changed.add(account.member)
            if key in self.lines.jobs:
                self._refile(self.lines.jobs[key])

    def room_changed(self, member: str) -> None:
        self._disturbed.add(member)
        self._retry_due = True

    def reconsider(self, key: str) -> None:
        if line := self.lines.line_of.get(key):
            self.room.nodes.forget(line.head)
            self.lines.wake(line)

    def grant(self, pod: FurtherPod) -> Granted | Obstacle:
        """Let a pod of a job start, and charge it, if it has room and passes no limit or claim."""
        account = self.ledger.accounts.get(pod.key)
        if account is None or account.tenant.stopping:
            return reasons.NOT_HOLDING
        before = account.charge
        answer = self._growth.grant(account, pod, list(self.claims.near(account.queue)))
        if not before.fits_in(account.charge):
            self._quota_freed(account.queue)
        return answer

    @property
    def pending(self) -> bool:
        return bool(self.lines.awake or self._changed or self._disturbed)

    @property
    def wake_at(self) -> float | None:
        if not self._retry_due or RETRY not in self.lines.sleepers:
            return None
        work = len(self.ledger.accounts) * len(self.lines.sleepers[RETRY])
        return self._retried + min(work * RETRY_SECONDS_A_JOB, LONGEST_RETRY_SECONDS)

    def cycle(self, now: float, budget: int, enough: Callable[[], bool] = lambda: False) -> list[Verdict]:
        """Wake the lines that events could help, and serve them in fair order, up to `budget` times."""
        self._take_in_changes(now)
        self._contest.restore(now)
        self._set_failures_aside()
        while self.lines.awake and budget > 0:
            self.lines.stirred = False
            for line in turns(self.lines.awake, self.ledger, self.backfill.capacity, now):
                with self._failures.of(line.head.key):
                    self._serve(line, now)
                self._set_failures_aside()
                budget = 0 if enough() else budget - 1
                if self.lines.stirred or budget <= 0:
                    break
        verdicts, self._verdicts = self._verdicts, []
        return verdicts

    def barred(self, job: Request, queue: Queue) -> Obstacle | None:
        if job.problem:
            return job.problem
        if held := self.ledger.accounts.get(job.key):
            return reasons.STOPPING if held.tenant.preempted_by else None
        if not queue.usable:
            return queue.problem
        if queue.spec.namespaces is not None and job.namespace not in queue.spec.namespaces:
            return reasons.namespace_not_allowed(job)
        if job.unbounded and any(level.spec.limit for level in queue.path):
            return reasons.unbounded(job)
        return None

    def first_in_strict_order(self, line: Line, job: Request, queue: Queue) -> Request | None:
        """The job that this one must wait for."""
        own = self.claims.by_key.get(job.key)
        if not queue.spec.strict_order or line.tier is Tier.REPLACING or (own and own.preempting):
            return None
        live = (other for other in self.lines.of(queue.name) if other is line or not other.hopeless)
        first = min((other for other in live if other.tier is not Tier.REPLACING), key=Line.order).head
        return None if first.key == job.key else first

    def _serve(self, line: Line, now: float) -> None:
        """Start one of the line's jobs, or else fight for its first one and put the line to sleep."""
        job, queue = line.head, self.ledger.queue(line.queue)
        if barred := self.barred(job, queue):
            return self._give_up(line, (barred,), [])
        if first := self.first_in_strict_order(line, job, queue):
            self._park(line, (reasons.in_strict_order(queue, first, job.namespace),), [("order", queue.name)])
            return self._contest.drop(job.key)
        who = Contender(job, line.order(), queue)
        claims = self.backfill.binding(who)
        answer = self.room.offer(job, queue, self.backfill.outlasted(job, claims, now))
        if isinstance(answer, Offer):
            return self._start(job, self.backfill.sparing(who, answer, now), now)
        if answer.personal and not job.apart:
            return self._refile(replace(job, apart=True))
        if answer.claimed and line.timed and line.timed[0] is not job and not queue.spec.strict_order:
            shortest = line.timed[0]
            offer = self.room.offer(shortest, queue, self.backfill.outlasted(shortest, claims, now))
            if isinstance(offer, Offer):
                return self._start(shortest, offer, now)
        if line.kind is None or line.hopeless or job.key in self.claims.by_key:
            answer = self.room.unless_it_never_fits(job, answer)
        return self._contend(line, who, claims, answer, now)

    def _contend(self, line: Line, who: Contender, claims: list[Claim], blocked: Blocked, now: float) -> None:
        job, events, reader = who.job, blocked.events(), who.job.namespace
        if blocked.permanent:
            return self._give_up(line, reasons.explain(blocked, None, reader), events)
        if line.tier is Tier.REPLACING:
            return self._park(line, reasons.explain(blocked, None, reader), events)
        own = self.claims.by_key.get(job.key)
        if own and own.preempting:
            if leaving := own.blockers & self.ledger.stopping.keys():
                return self._park(line, (reasons.awaiting_victims(leaving),), [*events, own.scope, RETRY])
            # Its victims have gone, and it is blocked all the same.
            return self._contest.drop(job.key)
        victims = self._contest.preempt(who, claims, events, now)
        if victims is not None:
            for victim in victims:
                message = reasons.preempted(job, victim.tenant)
                self._verdicts.append(Preempt(victim.key, job.key, message))
                self.hold(replace(victim.tenant, stopping=True, preempted_by=job.key))
            return self._disturbed.update(victim.member for victim in victims if victim.member)
        self._contest.claim(who, claims, blocked, events, now)
        if self.lines.line_of[job.key] is not line:
            return None
        ahead = self.claims.by_scope.get(node_scope(job)) if blocked.refusal else None
        rest = reasons.explain(blocked, ahead, reader)
        first = reasons.explain(blocked, None, reader) if ahead and ahead.job.key == job.key else rest
        roused, refusal = line.roused, blocked.plain_refusal
        self._park(line, first, events, rest=rest, refusal=refusal)
        return self.lines.lull(blocked.event, refusal) if roused and refusal else None

    def _start(self, job: Request, offer: Offer, now: float) -> None:
        if offer.spot:
            self.planner.assume(job, offer.spot)
        usage = offer.spot.requests if offer.spot else job.requests
        tenant = Tenant(
            job.key, job.queue, job.namespace, job.priority, now, usage, offer.spot, job.expected_seconds
        )
        if (old := self.ledger.accounts.get(job.key)) and old.tenant.spot:
            tenant = replace(old.tenant, replacement=offer.spot, stopping=False)
        self.unwant(job.key)
        self.hold(tenant)
        self._verdicts.append(Start(job.key, offer.spot))
        account = self.ledger.accounts[job.key]
        account.confirmed = False
        if self._contest.started(account, offer.spot, now) and offer.spot:
            self._disturbed.add(offer.spot.member)

    def _set_failures_aside(self) -> None:
        for key, error in self._failures.take().items():
            self._verdicts.append(Failed(key, error))
            if job := self.lines.jobs.get(key):
                self.want(set_aside(job, error))

    def _give_up(self, line: Line, why: tuple[Obstacle, ...], events: list[Hashable]) -> None:
        self._park(line, why, events, hopeless=True)
        for key in [key for key in self.claims.by_key if self.lines.line_of[key] is line]:
            self._contest.drop(key)

    def _park(
        self,
        line: Line,
        first: tuple[Obstacle, ...],
        events: list[Hashable],
        *,
        rest: tuple[Obstacle, ...] = (),
        hopeless: bool = False,
        refusal: Hashable = None,
    ) -> None:
        self._verdicts += self._teller.tell(line, first, rest or first, hopeless)
        self.lines.sleep(line, events, refusal)
        if hopeless != line.hopeless:
            line.hopeless = hopeless
            self.lines.announce(("order", line.queue))

    def _take_in_changes(self, now: float) -> None:
        members = sorted(self.planner.members())
        if members != self.room.nodes.members:
            self._disturbed.update(members, self.room.nodes.members)
            self.room.nodes.reset(members)
            self.lines.wake_all()
        if self.wake_at is not None and now >= self.wake_at:
            self._retry_due, self._retried = False, now
            self.lines.announce(RETRY)
        self._contest.tick(now)
        if changed := self._changed | self._disturbed:
            disturbed, self._disturbed, self._changed = self._disturbed, set(), set()
            if disturbed and (capacity := self.planner.capacity()) != self.backfill.capacity:
                self.backfill.capacity = capacity
            for account in self.ledger.relabelled(disturbed):
                self.hold(account.tenant)
                self.ledger.accounts[account.key].confirmed = account.confirmed
            for event in self.room.nodes.changed(changed, self.lines.sleepers):
                self.lines.rouse(event)
            self._contest.renew(changed, disturbed, now)

    def _leave(self, key: str) -> None:
        if job := self.lines.jobs.get(key):
            self.lines.remove(key)
            self._contest.drop(key)
            self.lines.announce(("order", job.queue))

    def _refile(self, *jobs: Request) -> None:
        for job in jobs:
            if job.key in self.lines.jobs:
                self.lines.remove(job.key)
        for job in jobs:
            holds, claim = job.key in self.ledger.accounts, self.claims.by_key.get(job.key)
            tier = Tier.REPLACING if holds else Tier.RECOVERING if job.recovering else Tier.ORDINARY
            rank = -job.priority if self.ledger.queue(job.queue).spec.by_priority else 0
            self.lines.add(job, tier, rank, alone=holds or bool(claim and claim.alone))

    def _quota_freed(self, queue: Queue) -> None:
        self._retry_due = True
        for level in queue.path:
            self.lines.announce(("quota", level.name))


def set_aside(job: Request, error: Exception) -> Request:
    """It waits in a line of its own, and in nobody's way, until it is wanted afresh."""
    return replace(job, apart=True, problem=reasons.failed(error))


def _by_age_alone(specs: Iterable[QueueSpec]) -> set[str]:
    return {spec.name for spec in specs if not spec.by_priority}
