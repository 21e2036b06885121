"""Claims: room and quota kept for a blocked job, while the jobs in its way finish."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues.model import Request, Spot
from queues.pending.queue import Order
from queues.quota.tree import Queue
from queues.quota.usage import Account, Ledger


@dataclass(eq=False, slots=True)
class Claim:
    job: Request
    order: Order
    scope: Hashable
    """What it is first in line for. A scope has one claim, or claims would defeat the queues' weights."""
    charge: Resources
    levels: tuple[Queue, ...]
    """The queues in which quota is kept."""
    spot: Spot | None
    """None while it waits only for quota."""
    blockers: set[str]
    """The jobs that must end first."""
    since: float
    preempting: bool = False
    follows: bool = False
    """It is not first in line, and binds only its own queue's jobs."""
    alone: bool = False
    """Its job has left its line, so that the next one there can have a claim too."""

    def accounts(self, ledger: Ledger) -> list[Account]:
        return [ledger.accounts[key] for key in sorted(self.blockers) if key in ledger.accounts]

    def start(self, ledger: Ledger, now: float) -> float | None:
        """When it should start, if every job in its way has an estimate."""
        ends = [account.tenant.ends(now) for account in self.accounts(ledger)]
        return None if None in ends else self.not_before(ledger, now)

    def not_before(self, ledger: Ledger, now: float) -> float:
        return max((account.tenant.ends(now) or now for account in self.accounts(ledger)), default=now)

    def keeps(self, level: Queue, resource: str, ledger: Ledger, gone: Collection[Account]) -> int:
        """How much of a queue's unused quota it needs, on top of what the jobs in its way will give back."""
        returning = (
            a.charge[resource] for a in self.accounts(ledger) if level in a.queue.path and a not in gone
        )
        return max(0, self.charge[resource] - sum(returning))


class Claims:
    def __init__(self) -> None:
        self.by_key: dict[str, Claim] = {}
        self.by_scope: dict[Hashable, Claim] = {}
        self.on_nodes: dict[str, Claim] = {}
        self._by_level: dict[str, dict[str, Claim]] = {}

    def add(self, claim: Claim) -> None:
        key = claim.job.key
        self.by_key[key] = self.by_scope[claim.scope] = claim
        if claim.spot:
            self.on_nodes[key] = claim
        for level in claim.levels:
            self._by_level.setdefault(level.name, {})[key] = claim

    def drop(self, claim: Claim) -> None:
        key = claim.job.key
        del self.by_key[key], self.by_scope[claim.scope]
        self.on_nodes.pop(key, None)
        for level in claim.levels:
            del self._by_level[level.name][key]

    def near(self, queue: Queue) -> Iterator[Claim]:
        """Those that could be in the way of a job in this queue."""
        found = dict(self.on_nodes)
        for level in queue.path:
            if level.limit:
                found |= self._by_level.get(level.name, {})
        return iter(found.values())
