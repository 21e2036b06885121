"""The books: which job is charged what, to which queue."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues.model import Planner, Spot, Tenant
from queues.spec import QueueSpec
from queues.tree import JOBS, Queue, build_tree, missing_queue, size_of

ONE_JOB = Resources({JOBS: 1})


@dataclass(eq=False, slots=True)
class Account:
    tenant: Tenant
    queue: Queue
    charge: Resources
    confirmed: bool = True
    """False from the decision to start it until the caller reports that it holds."""

    @property
    def key(self) -> str:
        return self.tenant.key

    @property
    def member(self) -> str | None:
        return self.tenant.spot.member if self.tenant.spot else None

    def touches(self, spot: Spot) -> bool:
        return self.tenant.spot is not None and self.tenant.spot.overlaps(spot)


class Ledger:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self.specs: dict[str, QueueSpec] = {}
        self.queues: dict[str, Queue] = {}
        self.accounts: dict[str, Account] = {}
        self.stopping: dict[str, Account] = {}
        self.by_queue: defaultdict[str, dict[str, Account]] = defaultdict(dict)
        self.by_member: defaultdict[str | None, dict[str, Account]] = defaultdict(dict)
        self.by_size: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self.priorities: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._unlabelled: set[str] = set()

    def set_queues(self, specs: Mapping[str, QueueSpec]) -> None:
        self.specs, self.queues = dict(specs), build_tree(specs)
        for account in self.accounts.values():
            account.queue = self.queue(account.tenant.queue)
            account.charge = self._charge_of(account.tenant, account.queue, account.charge)
            account.queue.add(account.charge)

    def queue(self, name: str) -> Queue:
        return self.queues.get(name) or missing_queue(name)

    def open(self, tenant: Tenant) -> Account:
        """Charge a job, in place of whatever it was charged before."""
        old = self.close(tenant.key)
        queue = self.queue(tenant.queue)
        account = Account(tenant, queue, self._charge_of(tenant, queue, old.charge if old else Resources()))
        queue.add(account.charge)
        self.by_size[tenant.queue, size_of(tenant.usage)].update(tenant.usage)
        self.priorities[tenant.queue][tenant.priority] += 1
        self.accounts[tenant.key] = account
        self.by_queue[tenant.queue][tenant.key] = self.by_member[account.member][tenant.key] = account
        if tenant.stopping:
            self.stopping[tenant.key] = account
        return account

    def close(self, key: str) -> Account | None:
        account = self.accounts.pop(key, None)
        if account:
            account.queue.add(account.charge, -1)
            self.by_size[account.tenant.queue, size_of(account.tenant.usage)].subtract(account.tenant.usage)
            del self.by_queue[account.tenant.queue][key], self.by_member[account.member][key]
            self.priorities[account.tenant.queue][account.tenant.priority] -= 1
            self.stopping.pop(key, None)
            self._unlabelled.discard(key)
        return account

    def relabel(self, members: set[str]) -> None:
        """Charge by flavor the jobs that were reported before their nodes were, as after a restart."""
        for key in [key for key in self._unlabelled if self.accounts[key].member in members]:
            self.open(self.accounts[key].tenant)

    def under(self, queue: Queue) -> Iterator[Account]:
        yield from self.by_queue.get(queue.name, {}).values()
        for child in queue.children:
            yield from self.under(child)

    def charge(self, queue: Queue, usage: Resources, spot: Spot | None) -> Resources:
        """What a job costs on these nodes. One that has grown or shrunk keeps its mix of flavors."""
        flavored: Counter[str] = Counter()
        if spot and queue.flavors:
            for node, amounts in spot.nodes.items():
                labels = self._planner.labels(spot.member, node) or {}
                flavored.update(
                    {f.name: amounts[f.resource] for f in queue.flavors.values() if f.is_on(labels)}
                )
            for name, amount in (+flavored).items():
                resource = queue.flavors[name].resource
                flavored[name] = -(-amount * usage[resource] // spot.requests[resource])
        return Resources({**dict(usage.items()), **flavored, JOBS: 1})

    def _charge_of(self, tenant: Tenant, queue: Queue, before: Resources) -> Resources:
        charge, spot = self.charge(queue, tenant.usage, tenant.spot), tenant.spot
        if spot and queue.flavors and any(self._planner.labels(spot.member, n) is None for n in spot.nodes):
            self._unlabelled.add(tenant.key)
            return charge | Resources({name: before[name] for name in queue.flavors})
        return charge


@contextmanager
def supposing(gone: Iterable[Account] = (), added: Iterable[tuple[Queue, Resources]] = ()) -> Iterator[None]:
    """Let the queues' usage be what it would be with some jobs gone and others started."""
    changes = [(account.queue, account.charge, -1) for account in gone]
    changes += [(queue, charge, 1) for queue, charge in added]
    for queue, charge, sign in changes:
        queue.add(charge, sign)
    try:
        yield
    finally:
        for queue, charge, sign in changes:
            queue.add(charge, -sign)
