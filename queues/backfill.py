"""Who gets a claim, on what, and who may pass it."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

from jobkinds.resources import PODS, Resources
from queues.claims import Claim, Claims
from queues.fairness import goes_before
from queues.ledger import Account, Ledger
from queues.lines import Order, Tier
from queues.model import Request
from queues.room import Excess, Offer, Room, shortest_prefix
from queues.tree import Queue

LEAST_GUESS = 600.0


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

    def binding(self, job: Request, order: Order, queue: Queue) -> list[Claim]:
        """The claims that a job must not delay."""
        return [claim for claim in self._claims.near(queue) if not self.outranks(job, order, queue, claim)]

    def outlasted(self, job: Request, claims: list[Claim], now: float) -> list[Claim]:
        """Of those claims, the ones that would be due before the job ends."""
        if job.expected_seconds is None:
            return claims
        end = now + job.expected_seconds
        return [claim for claim in claims if claim.preempting or end > claim.not_before(self._ledger, now)]

    def outranks(self, job: Request, order: Order, queue: Queue, claim: Claim) -> bool:
        if claim.job.key == job.key:
            return True
        if claim.preempting:
            return False
        own = self._claims.by_key.get(job.key)
        if order[0] == Tier.REPLACING or (own and own.preempting):
            return True
        if claim.job.queue == job.queue:
            return order < claim.order
        lead = goes_before(job, queue, claim.job, claim.levels[0], self.capacity)
        if abs(lead) == 2:
            return lead > 0
        if (own and own.since < claim.since) or (job.recovering and job.created < claim.job.created):
            return True
        # A claim guards against smaller jobs. It doesn't let one pod jump its turn against an equal.
        level = claim.job.requests[PODS] <= 1 and claim.job.requests.fits_in(job.requests)
        return (lead >= 0 and job.priority > claim.job.priority) or (lead > 0 and level)

    def on_nodes(
        self, job: Request, order: Order, queue: Queue, others: list[Claim], now: float
    ) -> Claim | None:
        """A claim on the nodes that will free soonest, unless other tenants' pods are what is in the way."""
        members = self._room.possible_members(job)
        found = self._clear(job, queue, others, self._on(members), members, now)
        if found is None:
            return None
        blockers, offer = found
        return Claim(job, order, node_scope(job), offer.charge, queue.path, offer.spot, blockers, now)

    def on_quota(self, job: Request, order: Order, queue: Queue, excess: Excess, now: float) -> Claim | None:
        """A claim on a queue's quota, if the job would then fit. It keeps no nodes, which others can use."""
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

    def renewed(self, claim: Claim, changed: Collection[str], now: float) -> Claim | None:
        """The claim, moved to nodes that free sooner if there now are any. None if it no longer holds.

        It comes to wait for another job only if that is due before its own start, so its wait never grows.
        """
        assert claim.spot
        job, queue = claim.job, claim.levels[0]
        members = [m for m in self._room.members if m in changed or m == claim.spot.member]
        candidates = claim.accounts(self._ledger)
        if not claim.preempting:
            due = claim.not_before(self._ledger, now)
            early = (a for a in self._on(members) if (end := a.tenant.ends(now)) is not None and end < due)
            candidates += [account for account in early if account.key not in claim.blockers]
        found = self._clear(job, queue, self.binding(job, claim.order, queue), candidates, members, now)
        if found is None:
            return None
        blockers, offer = found
        return replace(claim, spot=offer.spot, charge=offer.charge, blockers=blockers)

    def _on(self, members: Iterable[str]) -> list[Account]:
        return [account for member in members for account in self._ledger.by_member.get(member, {}).values()]

    def _could_fit(self, job: Request, queue: Queue) -> bool:
        under = list(self._ledger.under(queue.path[-1]))
        return any(
            isinstance(self._room.offer(job, queue, (), {*under, *self._on([member])}, [member]), Offer)
            for member in self._room.possible_members(job)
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

        found = shortest_prefix(soonest_first(candidates, now), works)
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
