"""What a blocked job can do about it: preempt, or else claim what it lacks. And the upkeep of claims."""

import math
from collections.abc import Hashable
from dataclasses import replace

from queues.answers import Blocked, Offer
from queues.backfill.candidates import Backfill, Contender, node_scope, quota_scope
from queues.backfill.reservations import Claim, Claims
from queues.failures import Failures
from queues.fit import Room
from queues.model import Spot
from queues.pending.queue import Lines
from queues.preemption import Hunt
from queues.quota.fairness import PATIENCE_SECONDS
from queues.quota.tree import SEVERAL_NODES, size_of
from queues.quota.usage import Account, Ledger

RETRY = "retry"
"""The event for lines whose search for victims, or for room to claim, may go better after any change."""
FOLLOWERS = 8
"""How many more gangs than the first may have a claim on the same hardware."""

_RIPE = "ripe"


class Contest:
    def __init__(self, ledger: Ledger, lines: Lines, room: Room, failures: Failures) -> None:
        self._ledger, self._lines, self._room, self._failures = ledger, lines, room, failures
        self.claims = Claims()
        self.backfill = Backfill(ledger, room, self.claims)
        self._displaced: set[str] = set()
        self._ripens_at = math.inf

    def preempt(
        self, who: Contender, claims: list[Claim], events: list[Hashable], now: float
    ) -> list[Account] | None:
        """The victims, whose room is now promised to the job. Adds the events that could change a no."""
        if not who.job.may_preempt or who.job.shape is None:
            return None
        hunt = Hunt(who.job, who.queue, claims, self._ledger, self._room)
        events += [("quota", level.name) for level in who.queue.path if level.guaranteed]
        if not hunt.has_a_right():
            return None
        events.append(RETRY)
        eviction = hunt.best()
        if eviction is None:
            return None
        self._promise(who, eviction.offer, {a.key for a in (*eviction.victims, *eviction.leaving)}, now)
        return list(eviction.victims)

    def claim(
        self, who: Contender, claims: list[Claim], blocked: Blocked, events: list[Hashable], now: float
    ) -> None:
        """Make the job first in line for what it lacks, unless another is. Adds the events to wait for."""
        excess = next((excess for excess in blocked.excesses if not excess.permanent), None)
        scope = quota_scope(excess) if excess else node_scope(who.job)
        events.append(scope)
        holder, own = self.claims.by_scope.get(scope), self.claims.by_key.get(who.job.key)
        if holder and (who.job.key in self._displaced or not self.backfill.displaces(who, holder)):
            if not excess and holder.job.queue == who.job.queue:
                self._line_up(who, own, claims, events, now)
            return
        if own and own.spot and not excess and not holder:
            self._replace(own, replace(own, scope=scope, follows=False))
            return
        claim = (
            self.backfill.on_quota(who, excess, now) if excess else self.backfill.on_nodes(who, claims, now)
        )
        self.drop(who.job.key)
        if claim is None:
            events.append(RETRY)
            return
        if holder:
            # Rights needn't be transitive across queues, so without this three jobs could go round for ever.
            self._displaced.add(holder.job.key)
            self.drop(holder.job.key)
        self.claims.add(claim)
        if not excess:
            self._line_up(who, claim, claims, events, now)

    def _line_up(
        self, who: Contender, own: Claim | None, claims: list[Claim], events: list[Hashable], now: float
    ) -> None:
        """Gangs that have waited long gather nodes side by side, against their own queue's jobs alone.

        With one claim at a time, each gang of a burst would start gathering only when the last had started.
        """
        job = who.job
        if size_of(job.requests) < SEVERAL_NODES or who.queue.spec.strict_order:
            return
        if now < job.created + PATIENCE_SECONDS:
            events.append(_RIPE)
            self._ripens_at = min(self._ripens_at, job.created + PATIENCE_SECONDS)
            return
        if own is None:
            scopes = [(node_scope(job), place) for place in range(FOLLOWERS)]
            scope = next((scope for scope in scopes if scope not in self.claims.by_scope), None)
            own = self.backfill.on_nodes(who, claims, now) if scope else None
            if own is None:
                events += scopes
                return
            own.scope, own.follows = scope, True
            self.claims.add(own)
        if not own.alone:
            own.alone = True
            self._lines.refile(job.key, alone=True)

    def tick(self, now: float) -> None:
        """A claim matters only while jobs are being started, so this needs no alarm of its own."""
        if now >= self._ripens_at:
            self._ripens_at = math.inf
            self._lines.announce(_RIPE)

    def drop(self, key: str) -> None:
        if claim := self.claims.by_key.get(key):
            self.claims.drop(claim)
            self._lines.announce(claim.scope)
            if claim.alone:
                self._lines.refile(key, alone=False)

    def stays(self, key: str) -> None:
        """A job that was leaving isn't after all, so those that counted on its room must look again."""
        for claim in [each for each in self.claims.by_key.values() if each.preempting]:
            if key in claim.blockers:
                self.drop(claim.job.key)

    def _replace(self, old: Claim, new: Claim) -> None:
        self.claims.drop(old)
        self.claims.add(new)
        self._lines.announce(old.scope)

    def started(self, account: Account, spot: Spot | None, now: float) -> bool:
        """Note a job that passed claims. Returns whether it may have spoilt one."""
        intrudes = False
        for claim in self.claims.near(account.queue):
            on_its_nodes = spot and claim.spot and spot.overlaps(claim.spot)
            near = on_its_nodes if claim.spot else claim.levels[-1] in account.queue.path
            end = account.tenant.ends(now)
            if near and end is not None and end <= claim.not_before(self._ledger, now):
                claim.blockers.add(account.key)
            elif near and claim.spot:
                intrudes = True
        return intrudes

    def renew(self, changed: set[str], disturbed: set[str], now: float) -> None:
        """Move each claim on nodes to better ones, or drop it if its own are lost.

        `disturbed` has the members on which more has happened than that jobs of ours have ended.
        """
        self._displaced.clear()
        for claim in list(self.claims.on_nodes.values()):
            renewed = None
            with self._failures.of(claim.job.key):
                renewed = self.backfill.renewed(claim, changed, disturbed, now)
            assert claim.spot
            if renewed is None or renewed.spot is None:
                self.drop(claim.job.key)
            elif (renewed.spot.member, renewed.spot.nodes) == (claim.spot.member, claim.spot.nodes):
                claim.blockers = renewed.blockers
            else:
                self._replace(claim, renewed)

    def requeued(self, reranked: set[str]) -> None:
        """The tree was rebuilt. Claims on quota are made again, under its limits."""
        for claim in list(self.claims.by_key.values()):
            self.claims.drop(claim)
            queue = self._ledger.queue(claim.job.queue)
            if claim.preempting or (claim.spot and queue.name not in reranked):
                self.claims.add(replace(claim, levels=queue.path))

    def restore(self, now: float) -> None:
        """Victims name the job that they stop for, so its claim outlives a restart."""
        stopping = list(self._ledger.stopping.values())
        for key in dict.fromkeys(account.tenant.preempted_by or "" for account in stopping):
            line = self._lines.line_of.get(key)
            if line not in self._lines.awake or key in self.claims.by_key or key in self._ledger.accounts:
                continue
            job = self._lines.jobs[key]
            who = Contender(job, line.order(job), self._ledger.queue(job.queue))
            promised = [claim for claim in self.claims.on_nodes.values() if claim.preempting]
            if line.hopeless or job.problem or not who.queue.usable:
                continue
            with self._failures.of(key):
                offer = self._room.offer(job, who.queue, promised, stopping)
                if isinstance(offer, Offer) and offer.spot:
                    self._promise(who, offer, {a.key for a in stopping if a.tenant.preempted_by == key}, now)

    def _promise(self, who: Contender, offer: Offer, victims: set[str], now: float) -> None:
        """Keep the victims' room for the job alone. It leaves its line, whose next job may preempt too."""
        job, scope = who.job, ("victims", who.job.key)
        self.drop(job.key)
        claim = Claim(job, who.order, scope, offer.charge, who.queue.path, offer.spot, victims, now)
        self.claims.add(replace(claim, preempting=True, alone=True))
        self._lines.refile(job.key, alone=True)
