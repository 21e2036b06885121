"""Whether a job could start: within its queues' limits, on real nodes, and clear of others' claims."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from jobkinds.resources import Resources
from queues.answers import Blocked, Excess, Offer
from queues.backfill.reservations import Claim
from queues.model import Planner, Request, Spot
from queues.pending.fit_cache import Lookout
from queues.quota.spec import Flavor
from queues.quota.tree import Queue
from queues.quota.usage import ONE_JOB, Account, Ledger, supposing

T = TypeVar("T")


class Room:
    def __init__(self, planner: Planner, ledger: Ledger) -> None:
        self._planner, self._ledger = planner, ledger
        self.nodes = Lookout(planner)

    def excess(
        self,
        key: str,
        queue: Queue,
        charge: Resources,
        claims: Collection[Claim] = (),
        gone: Collection[Account] = (),
    ) -> Excess | None:
        """The limit that the job would pass, if it were charged this in place of what it holds."""
        held = self._ledger.accounts.get(key)
        found = []
        with supposing(gone if any(level.limit for level in queue.path) else ()):
            for level in queue.path:
                holds = held.charge if held and level in held.queue.path else Resources()
                for resource, limit in level.limit.items():
                    if charge[resource] > 0:
                        more = charge[resource] - holds[resource]
                        spare = limit - level.usage[resource] - more
                        rivals = claims if more > 0 else ()
                        found.append(self._short(Excess(level, resource, charge), spare, rivals, gone))
        return min(filter(None, found), key=lambda each: (not each.permanent, bool(each.claim)), default=None)

    def _short(
        self, excess: Excess, spare: int, claims: Collection[Claim], gone: Collection[Account]
    ) -> Excess | None:
        if spare < 0:
            return excess
        for claim in claims:
            if excess.level in claim.levels:
                spare -= claim.keeps(excess.level, excess.resource, self._ledger, gone)
                if spare < 0:
                    return replace(excess, claim=claim)
        return None

    def offer(
        self,
        job: Request,
        queue: Queue,
        claims: Collection[Claim] = (),
        gone: Collection[Account] = (),
        members: Collection[str] | None = None,
    ) -> Offer | Blocked:
        """What the job could have now, or with some jobs gone."""
        charge = job.requests + ONE_JOB
        if excess := self.excess(job.key, queue, charge, claims, gone):
            return Blocked((excess,))
        if job.shape is None:
            return Offer(None, charge)
        spent: list[Excess] = []
        while True:
            avoid = tuple(queue.flavors[excess.resource] for excess in spent)
            if gone or members is not None:
                spot = self._suppose(
                    job, avoid, claims, gone, self.nodes.members if members is None else members
                )
            else:
                spot = self.nodes.look(job, avoid, claims)
            if isinstance(spot, Blocked):
                return replace(spot, excesses=tuple(spent))
            charge = self._ledger.cost(queue, spot) + ONE_JOB
            excess = self.excess(job.key, queue, charge, claims, gone)
            if excess is None:
                return Offer(spot, charge)
            if excess.resource not in queue.flavors or queue.flavors[excess.resource] in avoid:
                return Blocked((excess,))
            spent.append(excess)

    def unless_it_never_fits(self, job: Request, blocked: Blocked) -> Blocked:
        """A job that no member could ever hold is told so, and not to wait for quota."""
        if job.shape is None or blocked.permanent or blocked.refusal is not None or blocked.claims:
            return blocked
        nodes = self.nodes.look(job, (), ())
        return nodes if isinstance(nodes, Blocked) and nodes.permanent else blocked

    def _suppose(
        self,
        job: Request,
        avoid: tuple[Flavor, ...],
        claims: Collection[Claim],
        gone: Collection[Account],
        members: Collection[str],
    ) -> Spot | Blocked:
        taken = [claim.spot for claim in claims if claim.spot]
        answer = self._planner.fit(job, members, gone=[a.tenant for a in gone], taken=taken, avoid=avoid)
        return answer if isinstance(answer, Spot) else Blocked(refusal=answer)


def shortest_prefix(
    accounts: Sequence[Account], works: Callable[[Sequence[Account]], T | None]
) -> tuple[Sequence[Account], T] | None:
    """The fewest leading jobs whose going is enough. It gallops, since a short prefix is usual and cheap."""
    low, high = -1, 0
    while (result := works(accounts[:high])) is None:
        if high >= len(accounts):
            return None
        low, high = high, min(len(accounts), max(1, high * 4))
    while high - low > 1:
        middle = (low + high) // 2
        if (better := works(accounts[:middle])) is None:
            low = middle
        else:
            high, result = middle, better
    return accounts[:high], result
