"""Who gets a claim, on what, and who may pass it."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jobkinds.resources import PODS, Resources
from queues.answers import Excess, Offer
from queues.backfill.reservations import Claim, Claims
from queues.fit import Room, shortest_prefix
from queues.model import Request
from queues.pending.queue import Order, Tier
from queues.quota.fairness import PATIENCE_SECONDS, goes_before
from queues.quota.tree import Queue, size_of
from queues.quota.usage import Account, Ledger

LEAST_GUESS = 600.0


class Contender(NamedTuple):
    job: Request
    order: Order
    queue: Queue


def _holder(claim: Claim) -> Contender:
    return Contender(claim.job, claim.order, claim.levels[0])


def node_scope(job: Request) -> Hashable:
    return "nodes", job.hardware


def quota_scope(excess: Excess) -> Hashable:
    return "quota", excess.level.name, excess.resource


def soonest_first(accounts: Iterable[Account], now: float) -> list[Account]:
    """Run times are heavy-tailed, so a job with no estimate is taken to need as long again as it has had."""

    def end(account: Account) -> float:
        known = account.tenant.ends(now)
        return now + max(now - account.tenant.started, LEAST_GUESS) if known is None else known

    return sorted(accounts, key=end)


class Backfill:
    def __init__(self, ledger: Ledger, room: Room, claims: Claims) -> None:
        self._ledger, self._room, self._claims = ledger, room, claims
        self.capacity = Resources()

    def binding(self, who: Contender) -> list[Claim]:
        """The claims that a job must not delay."""
        own = self._claims.by_key.get(who.job.key)

        def binds(claim: Claim) -> bool:
            if claim is own or claim.preempting:
                return claim is not own
            if claim.follows and claim.job.queue != who.job.queue:
                return False
            # The oldest claim gives way to none that merely waits, so claims can't block each other for ever.
            senior = own and (own.preempting or (own.since, own.order) < (claim.since, claim.order))
            return not senior and who.order[0] != Tier.REPLACING and not self._passes(who, claim)

        return list(filter(binds, self._claims.near(who.queue)))

    def displaces(self, who: Contender, claim: Claim) -> bool:
        holder = _holder(claim)
        return holder.job.key != who.job.key and self._passes(who, claim) and not self._outranks(holder, who)

    def _passes(self, who: Contender, claim: Claim) -> bool:
        # A job that was given its size's turn was put ahead of older ones on purpose.
        its_turn = claim.since - claim.job.created >= PATIENCE_SECONDS
        peers = (who.job.queue, who.order[:2]) == (claim.job.queue, claim.order[:2])
        if its_turn and peers and size_of(who.job.requests) != size_of(claim.job.requests):
            return False
        return self._outranks(who, _holder(claim))

    def outlasted(self, job: Request, claims: list[Claim], now: float) -> list[Claim]:
        """Of those claims, the ones that would be due before the job ends."""
        if job.expected_seconds is None:
            return claims
        end = now + job.expected_seconds
        return [claim for claim in claims if claim.preempting or end > claim.not_before(self._ledger, now)]

    def _outranks(self, who: Contender, holder: Contender) -> bool:
        job, rival = who.job, holder.job
        if job.queue == rival.queue:
            return who.order < holder.order
        lead = goes_before(job, who.queue, rival, holder.queue, self.capacity)
        if abs(lead) == 2:
            return lead > 0
        if job.recovering and job.created < rival.created:
            return True
        # A claim guards against smaller jobs. It doesn't let one pod jump its turn against an equal.
        equal = rival.requests[PODS] <= 1 and rival.requests.fits_in(job.requests)
        return (lead >= 0 and job.priority > rival.priority) or (lead > 0 and equal)

    def sparing(self, who: Contender, offer: Offer, now: float) -> Offer:
        """A job that may take claimed nodes still goes elsewhere if it can."""
        others = [claim for claim in self._claims.near(who.queue) if claim.job.key != who.job.key]
        claims = self.outlasted(who.job, others, now)
        if not any(claim.spot and offer.spot and claim.spot.overlaps(offer.spot) for claim in claims):
            return offer
        elsewhere = self._room.offer(who.job, who.queue, claims)
        return (
            elsewhere
            if isinstance(elsewhere, Offer) and elsewhere.spot and not elsewhere.spot.last_resort
            else offer
        )

    def on_nodes(self, who: Contender, others: list[Claim], now: float) -> Claim | None:
        """A claim on the nodes that will free soonest, unless other tenants' pods are what is in the way."""
        job, order, queue = who
        members = self._room.nodes.possible_members(job)
        found = self._clear(job, queue, others, self._on(members), members, now)
        if found is None:
            return None
        blockers, offer = found
        return Claim(job, order, node_scope(job), offer.charge, queue.path, offer.spot, blockers, now)

    def on_quota(self, who: Contender, excess: Excess, now: float) -> Claim | None:
        """A claim on a queue's quota, if the job would then fit. It keeps no nodes, which others can use."""
        job, order, queue = who
        if job.shape is not None and not self._could_fit(job, queue):
            return None
        level, resource = excess.level, excess.resource
        short = level.usage[resource] + excess.charge[resource] - level.limit[resource]
        blockers = set()
        for account in soonest_first(self._ledger.under(level), now):
            if short > 0 and resource in account.charge:
                blockers.add(account.key)
                short -= account.charge[resource]
        levels = queue.path[: queue.path.index(level) + 1]
        return Claim(job, order, quota_scope(excess), excess.charge, levels, None, blockers, now)

    def renewed(
        self, claim: Claim, changed: Collection[str], disturbed: Collection[str], now: float
    ) -> Claim | None:
        """The claim, moved to nodes that free sooner if there now are any. None if it no longer holds.

        It comes to wait for another job only if that is due before its own start, so its wait never grows.
        """
        assert claim.spot
        job, queue, home = claim.job, claim.levels[0], claim.spot.member
        if home not in self._room.nodes.members:
            return None
        sooner = [] if claim.preempting else self._due_before(claim, changed, now)
        if home not in changed and not sooner:
            return claim
        blockers = claim.accounts(self._ledger)
        candidates = soonest_first(dict.fromkeys([*blockers, *sooner, *self._ledger.stopping.values()]), now)
        members = sorted({home, *(account.member for account in sooner if account.member)})
        others = self.binding(_holder(claim))

        def fits(gone: list[Account]) -> bool:
            return isinstance(self._room.offer(job, queue, others, gone, members), Offer)

        # Usually nothing has changed, and one or two questions show that.
        better = blockers and fits(candidates[:-1])
        if not better and (home not in disturbed or self._stands(claim, others, blockers)):
            return replace(claim, blockers={account.key for account in blockers})
        found = self._clear(job, queue, others, candidates, members, now)
        if found is None:
            return None
        keys, offer = found
        return replace(claim, spot=offer.spot, charge=offer.charge, blockers=keys)

    def _stands(self, claim: Claim, others: list[Claim], blockers: list[Account]) -> bool:
        assert claim.spot
        offer = self._room.offer(claim.job, claim.levels[0], others, blockers, [claim.spot.member])
        return isinstance(offer, Offer) and offer.spot is not None and offer.spot.nodes == claim.spot.nodes

    def _due_before(self, claim: Claim, changed: Collection[str], now: float) -> list[Account]:
        due = claim.not_before(self._ledger, now)
        members = [member for member in self._room.nodes.possible_members(claim.job) if member in changed]
        return [a for a in self._on(members) if (end := a.tenant.ends(now)) is not None and end < due]

    def _on(self, members: Iterable[str]) -> list[Account]:
        return [account for member in members for account in self._ledger.by_member.get(member, {}).values()]

    def _could_fit(self, job: Request, queue: Queue) -> bool:
        under = list(self._ledger.under(queue.path[-1]))
        return any(
            isinstance(self._room.offer(job, queue, (), {*under, *self._on([member])}, [member]), Offer)
            for member in self._room.nodes.possible_members(job)
        )

    def _clear(
        self,
        job: Request,
        queue: Queue,
        others: list[Claim],
        candidates: list[Account],
        members: list[str],
        now: float,
    ) -> tuple[set[str], Offer] | None:
        def works(gone: Sequence[Account]) -> Offer | None:
            offer = self._room.offer(job, queue, others, gone, members)
            return offer if isinstance(offer, Offer) else None

        found = shortest_prefix(soonest_first(dict.fromkeys(candidates), now), works)
        if found is None:
            return None
        gone, offer = found
        assert offer.spot
        members = [offer.spot.member]
        in_the_way = [account for account in gone if account.touches(offer.spot)]
        # A job's pods may have left the nodes of its plan, so check before relying on those.
        if len(in_the_way) < len(gone) and (narrower := works(in_the_way)):
            gone, offer = in_the_way, narrower
        return {account.key for account in gone}, offer
