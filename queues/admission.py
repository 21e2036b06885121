"""The queues' one stateful object: events go in, and a cycle turns them into verdicts."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from jobkinds.resources import Resources
from queues import reasons
from queues.backfill import Backfill, node_scope, quota_scope
from queues.claims import Claim, Claims
from queues.fairness import turns, within_guarantee
from queues.ledger import Ledger
from queues.lines import Line, Lines, Tier
from queues.model import Delay, Planner, Preempt, Reason, Request, Start, Tenant, Verdict
from queues.room import Blocked, Offer, Room
from queues.spec import QueueSpec
from queues.tree import Queue
from queues.victims import Hunt

RETRY_SECONDS_A_JOB = 0.001
LONGEST_RETRY_SECONDS = 5.0
"""A search for victims or for a claim is dearer the more jobs run, so one that failed rests for longer."""
FRONT = 8
"""How many jobs of a line are kept up to date with its passing reasons. Each telling is an API write."""

RETRY = "retry"
EDIT = "edit"


class Admission:
    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.ledger = Ledger(planner)
        self.lines = Lines()
        self.claims = Claims()
        self.room = Room(planner, self.ledger)
        self.backfill = Backfill(self.ledger, self.room, self.claims)
        self._changed: set[str] = set()
        self._told: dict[str, Hashable] = {}
        self._verdicts: list[Verdict] = []
        self._retry_due, self._retried = False, float("-inf")
        self._reorder = False

    # Events

    def set_queues(self, specs: Iterable[QueueSpec]) -> None:
        by_name = {spec.name: spec for spec in specs}
        if by_name == self.ledger.specs:
            return
        unranked = {name for name, spec in self.ledger.specs.items() if not spec.by_priority}
        self.ledger.set_queues(by_name)
        reranked = unranked ^ {name for name, spec in by_name.items() if not spec.by_priority}
        for name in reranked:
            self._refile(*(job.key for line in self.lines.of(name) for job in line.jobs))
        for claim in list(self.claims.by_key.values()):
            self.claims.drop(claim)
            if claim.preempting or (claim.spot and claim.job.queue not in reranked):
                self.claims.add(replace(claim, levels=self.ledger.queue(claim.job.queue).path))
        self.room.reset(self.room.members)
        self.lines.wake_all()

    def want(self, job: Request) -> None:
        old = self.lines.jobs.get(job.key)
        if old == job:
            # Only the planner's own description can differ, so the job keeps its claim.
            if old.demand != job.demand:
                self.lines.remove(job.key)
                if old.apart:
                    self.room.forget(old.likeness)
                self._file(job)
            return
        told = self._told.get(job.key)
        self.unwant(job.key)
        self._file(job)
        if told:
            self._told[job.key] = told

    def unwant(self, key: str) -> None:
        if job := self.lines.jobs.get(key):
            self.lines.remove(key)
            self._told.pop(key, None)
            self._drop(self.claims.by_key.get(key))
            self._announce(("order", job.queue))

    def hold(self, tenant: Tenant) -> None:
        old = self.ledger.accounts.get(tenant.key)
        new = self.ledger.open(tenant)
        if old and (old.queue.name != new.queue.name or not old.charge.fits_in(new.charge)):
            self._quota_freed(old.queue)
        if not old or not old.confirmed or (old.charge, old.tenant.stopping) != (new.charge, tenant.stopping):
            self._retry_due = True
        if not old or old.tenant.preempted_by != tenant.preempted_by:
            self._refile(tenant.key)

    def release(self, key: str) -> None:
        if account := self.ledger.close(key):
            self._quota_freed(account.queue)
            self._refile(key)
            if account.member:
                self.room_changed(account.member)

    def room_changed(self, member: str) -> None:
        self._changed.add(member)
        self._retry_due = True

    def reconsider(self, key: str) -> None:
        if line := self.lines.line_of.get(key):
            self.room.forget(line.head.likeness)
            self.lines.wake(line)

    def grant(self, key: str, extra: Resources) -> bool:
        """Let a running job grow, and charge it, unless that passes a limit or takes claimed quota."""
        account = self.ledger.accounts.get(key)
        if account is None or account.tenant.stopping:
            return False
        grown = replace(account.tenant, usage=account.tenant.usage + extra)
        charge = self.ledger.charge(account.queue, grown.usage, grown.spot)
        if self.room.excess(key, account.queue, charge, list(self.claims.near(account.queue))):
            return False
        self.hold(grown)
        return True

    @property
    def pending(self) -> bool:
        return bool(self.lines.awake or self._changed)

    @property
    def wake_at(self) -> float | None:
        if not self._retry_due or RETRY not in self.lines.sleepers:
            return None
        work = len(self.ledger.accounts) * len(self.lines.sleepers[RETRY])
        return self._retried + min(work * RETRY_SECONDS_A_JOB, LONGEST_RETRY_SECONDS)

    # The cycle

    def cycle(self, now: float, budget: int) -> list[Verdict]:
        """Serve up to `budget` turns."""
        self._take_in_changes(now)
        self._restore_claims(now)
        while self.lines.awake and budget > 0:
            self._reorder = False
            for line in turns(self.lines.awake, self.ledger, self.backfill.capacity):
                self._serve(line, now)
                budget -= 1
                if self._reorder or budget <= 0:
                    break
        verdicts, self._verdicts = self._verdicts, []
        return verdicts

    def _serve(self, line: Line, now: float) -> None:
        """Start one of the line's jobs, or else fight for its first one and put the line to sleep."""
        job, queue = line.head, self.ledger.queue(line.queue)
        if barred := self.barred(job, queue):
            self._drop(self.claims.by_key.get(job.key))
            return self._park(line, (barred,), [EDIT], hopeless=True)
        if first := self.first_in_strict_order(line, job, queue):
            return self._park(line, (reasons.in_strict_order(queue, first),), [("order", queue.name)])
        claims = self.backfill.binding(job, line.order(), queue)
        blocked = self.room.offer(job, queue, self.backfill.outlasted(job, claims, now))
        if isinstance(blocked, Offer):
            return self._start(job, blocked, now)
        if blocked.personal and not job.apart:
            self.lines.remove(job.key)
            return self._file(replace(job, apart=True))
        if self._pass_by_time(line, queue, claims, blocked, now):
            return None
        if blocked.excesses and not blocked.permanent and blocked.refusal is None and job.shape is not None:
            blocked = self._unless_it_never_fits(line, blocked)
        return self._contend(line, queue, claims, blocked, now)

    def barred(self, job: Request, queue: Queue) -> Reason | None:
        if held := self.ledger.accounts.get(job.key):
            return reasons.STOPPING if held.tenant.preempted_by else None
        if not queue.usable:
            return queue.problem
        if queue.spec.namespaces is not None and job.namespace not in queue.spec.namespaces:
            return reasons.namespace_not_allowed(job)
        return None

    def first_in_strict_order(self, line: Line, job: Request, queue: Queue) -> Request | None:
        own = self.claims.by_key.get(job.key)
        if not queue.spec.strict_order or line.tier is Tier.REPLACING or (own and own.preempting):
            return None
        live = (other for other in self.lines.of(queue.name) if other is line or not other.hopeless)
        first = min((other for other in live if other.tier is not Tier.REPLACING), key=Line.order).head
        return None if first.key == job.key else first

    def _pass_by_time(
        self, line: Line, queue: Queue, claims: list[Claim], blocked: Blocked, now: float
    ) -> bool:
        """Start the line's shortest job, if it will be gone before the claims in its way are due."""
        claimed = blocked.claims or any(excess.claim for excess in blocked.excesses)
        if not claimed or not line.timed or line.timed[0] is line.head or queue.spec.strict_order:
            return False
        job = line.timed[0]
        offer = self.room.offer(job, queue, self.backfill.outlasted(job, claims, now))
        if isinstance(offer, Offer):
            self._start(job, offer, now)
        return isinstance(offer, Offer)

    def _unless_it_never_fits(self, line: Line, blocked: Blocked) -> Blocked:
        """A job that no member could ever hold is told so, and not to wait for quota."""
        if line.reasons and not line.hopeless and line.head.key not in self.claims.by_key:
            return blocked
        nodes = self.room.nodes_for(line.head)
        return nodes if isinstance(nodes, Blocked) and nodes.permanent else blocked

    def _contend(self, line: Line, queue: Queue, claims: list[Claim], blocked: Blocked, now: float) -> None:
        job = line.head
        events: list[Hashable] = [("quota", excess.level.name) for excess in blocked.excesses]
        events += [claim.scope for claim in (*blocked.claims, *(e.claim for e in blocked.excesses)) if claim]
        if blocked.refusal is not None or blocked.claims:
            events.append(("room", job.likeness))
        own = self.claims.by_key.get(job.key)
        if blocked.permanent or line.tier is Tier.REPLACING:
            self._drop(own)
            return self._park(line, reasons.explain(blocked, None), events, hopeless=blocked.permanent)
        if own and own.preempting:
            return self._park(line, (reasons.awaiting_victims(own.blockers),), [*events, own.scope])
        if job.may_preempt and job.shape is not None and self._preempt(line, queue, claims, events, now):
            return None
        self._claim(line, queue, claims, blocked, events, now)
        ahead = self.claims.by_scope.get(node_scope(job)) if blocked.refusal else None
        told = reasons.explain(blocked, ahead if ahead and ahead.job.key != job.key else None)
        return self._park(line, told, events, followers=reasons.explain(blocked, ahead))

    def _preempt(
        self, line: Line, queue: Queue, claims: list[Claim], events: list[Hashable], now: float
    ) -> bool:
        job = line.head
        if any(level.guaranteed for level in queue.path):
            events += [("quota", level.name) for level in queue.path if level.guaranteed]
        entitled = within_guarantee(job, queue, queue.path)
        hunt = Hunt(job, queue, claims, self.ledger, self.room)
        candidates = hunt.candidates()
        if entitled or candidates or self._has_lower(job, queue):
            events.append(RETRY)
        eviction = hunt.best(candidates) if candidates else None
        if eviction is None or not (eviction.victims or eviction.leaving):
            return False
        for account in eviction.victims:
            message = reasons.preempted(job, account.queue, account.tenant.priority)
            self._verdicts.append(Preempt(account.key, job.key, message))
            self.hold(replace(account.tenant, stopping=True, preempted_by=job.key))
        self._promise(job, eviction.offer, {a.key for a in (*eviction.victims, *eviction.leaving)}, now)
        return True

    def _has_lower(self, job: Request, queue: Queue) -> bool:
        accounts = self.ledger.by_queue.get(queue.name, {}).values()
        return queue.spec.preempts and any(account.tenant.priority < job.priority for account in accounts)

    def _promise(self, job: Request, offer: Offer, victims: set[str], now: float) -> None:
        """Keep the victims' room for the job alone. It leaves its line, whose next job may preempt too."""
        self._drop(self.claims.by_key.get(job.key))
        order, path = self.lines.line_of[job.key].order(job), self.ledger.queue(job.queue).path
        scope = "victims", job.key
        self.claims.add(
            Claim(job, order, scope, offer.charge, path, offer.spot, victims, now, preempting=True)
        )
        self._refile(job.key)
        if offer.spot:
            self._changed.add(offer.spot.member)

    def _claim(
        self,
        line: Line,
        queue: Queue,
        claims: list[Claim],
        blocked: Blocked,
        events: list[Hashable],
        now: float,
    ) -> None:
        """Make the job first in line for what it lacks, unless another is."""
        job, own = line.head, self.claims.by_key.get(line.head.key)
        excess = next((excess for excess in blocked.excesses if not excess.permanent), None)
        scope = quota_scope(excess) if excess else node_scope(job)
        events.append(scope)
        holder = self.claims.by_scope.get(scope)
        if holder and (holder is own or not self.backfill.outranks(job, line.order(), queue, holder)):
            return
        if excess:
            claim = self.backfill.on_quota(job, line.order(), queue, excess, now)
        else:
            claim = self.backfill.on_nodes(job, line.order(), queue, claims, now)
        if claim is None:
            events.append(RETRY)
        for old in (own, holder) if claim else ():
            self._drop(old)
        if claim:
            self.claims.add(claim)

    def _start(self, job: Request, offer: Offer, now: float) -> None:
        if offer.spot:
            self.planner.book(job, offer.spot)
        usage = offer.spot.requests if offer.spot else job.requests
        self.unwant(job.key)
        self.hold(Tenant(job.key, job.queue, job.priority, now, usage, offer.spot, job.expected_seconds))
        account = self.ledger.accounts[job.key]
        account.confirmed = False
        for claim in self.claims.near(account.queue):
            if claim.spot and account.touches(claim.spot):
                self._changed.add(claim.spot.member)
            short = not self.backfill.outlasted(job, [claim], now)
            if short and (
                account.touches(claim.spot) if claim.spot else claim.levels[-1] in account.queue.path
            ):
                claim.blockers.add(job.key)
        self._verdicts.append(Start(job.key, offer.spot))

    def _park(
        self,
        line: Line,
        why: tuple[Reason, ...],
        events: list[Hashable],
        *,
        followers: tuple[Reason, ...] = (),
        hopeless: bool = False,
    ) -> None:
        followers = followers or why
        kind = reasons.kind_of(followers)
        lasting = line.reasons and (hopeless or line.hopeless) and kind != reasons.kind_of(line.reasons)
        self._tell(line.head.key, why, reasons.kind_of(why))
        for key in (*(job.key for job in (line.jobs if lasting else line.jobs[:FRONT])), *line.untold):
            if key != line.head.key:
                self._tell(key, followers, kind)
        line.untold.clear()
        line.reasons = followers
        self.lines.sleep(line, events or [EDIT])
        if hopeless != line.hopeless:
            line.hopeless = hopeless
            self._announce(("order", line.queue))

    def _tell(self, key: str, why: tuple[Reason, ...], kind: Hashable) -> None:
        if self._told.get(key) != kind:
            self._told[key] = kind
            self._verdicts.append(Delay(key, why))

    def _take_in_changes(self, now: float) -> None:
        members = sorted(self.planner.members())
        if members != self.room.members:
            self._changed.update(members, self.room.members)
            self.room.reset(members)
            self.lines.wake_all()
        if self.wake_at is not None and now >= self.wake_at:
            self._retry_due, self._retried = False, now
            self.lines.announce(RETRY)
        if not self._changed:
            return
        changed, self._changed = self._changed, set()
        self.backfill.capacity = self.planner.capacity()
        self.ledger.relabel(changed)
        present = [member for member in members if member in changed]
        for shape in self.room.changed(present, lambda shape: ("room", shape) in self.lines.sleepers):
            self.lines.announce(("room", shape))
        for claim in list(self.claims.on_nodes.values()):
            self._renew(claim, changed, now)

    def _renew(self, claim: Claim, changed: set[str], now: float) -> None:
        assert claim.spot
        if claim.preempting and claim.spot.member not in changed and claim.spot.member in self.room.members:
            return
        renewed = self.backfill.renewed(claim, changed, now)
        if renewed is None or renewed.spot is None:
            self._drop(claim)
            self._refile(claim.job.key)
        elif (renewed.spot.member, renewed.spot.nodes) != (claim.spot.member, claim.spot.nodes):
            self._drop(claim)
            self.claims.add(renewed)
        else:
            claim.blockers = renewed.blockers

    def _restore_claims(self, now: float) -> None:
        """Victims name the job that they stop for, so its claim outlives a restart."""
        victims: dict[str, list[str]] = {}
        for account in self.ledger.stopping.values():
            if (key := account.tenant.preempted_by) in self.lines.jobs and key not in self.claims.by_key:
                victims.setdefault(key, []).append(account.key)
        for key, keys in victims.items():
            job, line = self.lines.jobs[key], self.lines.line_of[key]
            if line in self.lines.awake and key not in self.ledger.accounts:
                queue = self.ledger.queue(job.queue)
                promised = [claim for claim in self.claims.on_nodes.values() if claim.preempting]
                offer = self.room.offer(job, queue, promised, [self.ledger.accounts[k] for k in keys])
                if isinstance(offer, Offer) and not self.barred(job, queue):
                    self._promise(job, offer, set(keys), now)

    # Bookkeeping

    def _file(self, job: Request) -> None:
        holds, claim = job.key in self.ledger.accounts, self.claims.by_key.get(job.key)
        tier = Tier.REPLACING if holds else Tier.RECOVERING if job.recovering else Tier.ORDINARY
        rank = -job.priority if self.ledger.queue(job.queue).spec.by_priority else 0
        self.lines.add(job, tier, rank, alone=holds or bool(claim and claim.preempting))
        self._reorder = True

    def _refile(self, *keys: str) -> None:
        jobs = [self.lines.jobs[key] for key in keys if key in self.lines.jobs]
        for job in jobs:
            self.lines.remove(job.key)
        for job in jobs:
            self._file(job)

    def _drop(self, claim: Claim | None) -> None:
        if claim:
            self.claims.drop(claim)
            self._announce(claim.scope)

    def _quota_freed(self, queue: Queue) -> None:
        self._retry_due = True
        for level in queue.path:
            self._announce(("quota", level.name))

    def _announce(self, event: Hashable) -> None:
        self._reorder |= event in self.lines.sleepers
        self.lines.announce(event)
