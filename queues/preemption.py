"""Which running jobs to stop, so that a job with a better right fits on real nodes of one member."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues.answers import Offer
from queues.backfill.reservations import Claim
from queues.fit import Room, shortest_prefix
from queues.model import Request
from queues.quota.fairness import within_guarantee
from queues.quota.tree import Queue, branches, devices
from queues.quota.usage import Account, Ledger, supposing

MEMBERS_COMPARED = 4
SINGLES_TRIED = 16


@dataclass(frozen=True, slots=True)
class Eviction:
    victims: Sequence[Account]
    offer: Offer
    leaving: Sequence[Account]
    """Jobs that were stopping anyway, and that it also waits for."""


def _is_borrower(account: Account, claimant: Queue) -> bool:
    theirs = branches(claimant, account.queue)[1]
    return not any(level.covers(account.charge, counted=True) for level in theirs)


class Hunt:
    """One search for victims."""

    def __init__(self, job: Request, queue: Queue, claims: list[Claim], ledger: Ledger, room: Room) -> None:
        self._job, self._queue, self._claims, self._ledger, self._room = job, queue, claims, ledger, room
        self._promised = [(claim.levels[0], claim.charge) for claim in claims if claim.preempting]
        self._leaving = list(ledger.stopping.values())
        self._limited = {level for level in queue.path if level.limit}

    def has_a_right(self) -> bool:
        """Whether there is, or a change elsewhere could bring, anyone whom it may stop."""
        return within_guarantee(self._job, self._queue, self._queue.path) or self._outranks_some()

    def _outranks_some(self) -> bool:
        running = self._ledger.priorities[self._queue.name].items()
        return self._queue.spec.preempts and any(
            count and each < self._job.priority for each, count in running
        )

    def _candidates(self) -> list[Account]:
        """Whom the job may stop: borrowers before its own queue's jobs, then the lowest and youngest."""
        job, queue, ledger = self._job, self._queue, self._ledger
        own = ledger.by_queue[queue.name].values() if self._outranks_some() else ()
        found = [account for account in own if account.tenant.priority < job.priority]
        with supposing(ledger.stopping.values(), self._promised):
            if within_guarantee(job, queue, queue.path):
                for other in ledger.queues.values():
                    if other.usable and within_guarantee(job, queue, branches(queue, other)[0]):
                        accounts = ledger.by_queue.get(other.name, {}).values()
                        found += [account for account in accounts if _is_borrower(account, queue)]
        stoppable = (a for a in found if a.confirmed and a.tenant.spot and not a.tenant.stopping)
        return sorted(stoppable, key=self._preference)

    def best(self) -> Eviction | None:
        """The fewest victims, then the lowest, then the youngest."""
        candidates = self._candidates()
        possible = set(self._room.nodes.possible_members(self._job))
        # Victims for quota can be anywhere, so a member with no candidate on it may be the best.
        anywhere = sorted(possible) if self._limited and candidates else ()
        members = dict.fromkeys([*(a.member for a in (*self._leaving, *candidates)), *anywhere])
        found: list[Eviction] = []
        compared = 0
        for member in members:
            if member in possible and compared < MEMBERS_COMPARED:
                here = list(self._evictions(member, candidates))
                found += here
                compared += bool(here)
        return min(found, key=self._cost, default=None)

    def _evictions(self, member: str, candidates: list[Account]) -> Iterator[Eviction]:
        local = [a for a in candidates if a.member == member]
        for_quota = [
            a for a in candidates if a.member != member and not self._limited.isdisjoint(a.queue.path)
        ]
        useful = sorted([*local, *for_quota], key=self._preference)
        if not self._fits(member, useful):
            return
        for victims in [[], *([account] for account in useful[:SINGLES_TRIED])]:
            if eviction := self._allowed(member, victims):
                yield eviction
                return
        for order in self._orders(local, useful):
            if eviction := self._from(member, order) or self._from(member, self._while_borrowing(order)):
                yield eviction

    def _orders(self, local: list[Account], useful: list[Account]) -> Iterator[list[Account]]:
        yield useful
        yield sorted(useful, key=lambda account: -self._size(account))
        crowd = Counter(node for account in local for node in _nodes(account))
        emptiest = sorted(
            local, key=lambda a: min(((crowd[node], node) for node in _nodes(a)), default=(0, ""))
        )
        yield list(dict.fromkeys([*emptiest, *useful]))

    def _from(self, member: str, order: list[Account]) -> Eviction | None:
        """Take jobs in order until it fits, then spare each one that it can do without."""
        found = shortest_prefix(order, lambda gone: self._fits(member, gone))
        if found is None:
            return None
        victims, offer = list(found[0]), found[1]
        in_the_way = [account for account in victims if offer.spot and account.touches(offer.spot)]
        if len(in_the_way) < len(victims) and self._fits(member, in_the_way):
            victims = in_the_way
        for account in sorted(victims, key=self._preference, reverse=True):
            rest = [other for other in victims if other is not account]
            if self._fits(member, rest):
                victims = rest
        return self._allowed(member, victims)

    def _fits(self, member: str, victims: Sequence[Account]) -> Offer | None:
        offer = self._room.offer(self._job, self._queue, self._claims, [*self._leaving, *victims], [member])
        return offer if isinstance(offer, Offer) else None

    def _allowed(self, member: str, victims: list[Account]) -> Eviction | None:
        """Each borrower must still be one in its turn, and the job within its guarantee where it lands."""
        offer = self._fits(member, victims)
        if offer is None or len(self._while_borrowing(sorted(victims, key=self._size))) < len(victims):
            return None
        with supposing(self._ledger.stopping.values(), self._promised):
            for account in victims:
                mine = branches(self._queue, account.queue)[0]
                if account.queue is not self._queue and not any(level.covers(offer.charge) for level in mine):
                    return None
        leaving = [
            a for a in self._leaving if a.member == member or not self._limited.isdisjoint(a.queue.path)
        ]
        return Eviction(victims, offer, leaving) if victims or leaving else None

    def _while_borrowing(self, order: list[Account]) -> list[Account]:
        taken = []
        with ExitStack() as stack:
            stack.enter_context(supposing(self._ledger.stopping.values()))
            for account in order:
                if _is_borrower(account, self._queue):
                    taken.append(account)
                    stack.enter_context(supposing([account]))
        return taken

    def _size(self, account: Account) -> float:
        return _fraction(account.charge, self._job.requests)

    def _preference(self, account: Account) -> tuple[bool, int, float, str]:
        return account.queue is self._queue, account.tenant.priority, -account.tenant.started, account.key

    def _cost(self, eviction: Eviction) -> tuple[int, list[tuple[bool, int, float, str]]]:
        return len(eviction.victims), sorted(map(self._preference, eviction.victims), reverse=True)


def _nodes(account: Account) -> list[str]:
    return list(account.tenant.spot.nodes) if account.tenant.spot else []


def _fraction(charge: Resources, wanted: Resources) -> float:
    return max((charge[name] / wanted[name] for name in devices(wanted) or wanted), default=0.0)
