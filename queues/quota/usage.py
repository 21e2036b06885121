"""The books: which job is charged what, to which queue."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from jobkinds.resources import Resources
from queues.model import Planner, Spot, Tenant
from queues.quota.spec import QueueSpec
from queues.quota.tree import JOBS, Queue, build_tree, missing_queue, size_of

ONE_JOB = Resources({JOBS: 1})

NodeLabels = dict[tuple[str, str], Mapping[str, str]]
"""By member and node."""


@dataclass(eq=False, slots=True)
class Account:
    tenant: Tenant
    queue: Queue
    charge: Resources
    confirmed: bool = True
    """False from the decision to start it until the caller reports that it holds."""
    labels: NodeLabels = field(default_factory=dict)
    """Of its nodes as they last were, since a node may be deleted before its job has left it."""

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
        """Those whose room others may count on."""
        self.by_queue: defaultdict[str, dict[str, Account]] = defaultdict(dict)
        self.by_member: defaultdict[str | None, dict[str, Account]] = defaultdict(dict)
        self.by_size: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self.priorities: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def set_queues(self, specs: Mapping[str, QueueSpec]) -> None:
        self.specs, self.queues = dict(specs), build_tree(specs)
        for account in self.accounts.values():
            account.queue = self.queue(account.tenant.queue)
            account.charge = self._charge_of(account.tenant, account.queue, account.labels)
            account.queue.add(account.charge)

    def queue(self, name: str) -> Queue:
        return self.queues.get(name) or missing_queue(name)

    def open(self, tenant: Tenant) -> Account:
        """Charge a job, in place of whatever it was charged before."""
        old, queue = self.accounts.get(tenant.key), self.queue(tenant.queue)
        labels = self._labels_of(tenant, old.labels if old else {}) if queue.flavors else {}
        account = Account(tenant, queue, self._charge_of(tenant, queue, labels), labels=labels)
        self.close(tenant.key)
        queue.add(account.charge)
        self.by_size[tenant.queue, size_of(tenant.usage)].update(tenant.usage)
        self.priorities[tenant.queue][tenant.priority] += 1
        self.accounts[tenant.key] = account
        self.by_queue[tenant.queue][tenant.key] = self.by_member[account.member][tenant.key] = account
        if tenant.leaving:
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
        return account

    def relabelled(self, members: Iterable[str]) -> list[Account]:
        """Those with a node whose labels are new: it was relabelled, or reported only after its job."""
        accounts = (a for member in members for a in self.by_member.get(member, {}).values())
        return [a for a in accounts if a.queue.flavors and self._labels_of(a.tenant, a.labels) != a.labels]

    def add(self, account: Account, extra: Resources) -> None:
        """Until the job is next reported."""
        account.charge += extra
        account.queue.add(extra)

    def under(self, queue: Queue) -> Iterator[Account]:
        yield from self.by_queue.get(queue.name, {}).values()
        for child in queue.children:
            yield from self.under(child)

    def cost(self, queue: Queue, spot: Spot, known: NodeLabels | None = None) -> Resources:
        """Of these pods. One whose node isn't known counts against each limited flavor that it may be on."""
        if not queue.flavors:
            return spot.requests
        flavored: Counter[str] = Counter()
        for node, amounts in spot.nodes.items():
            labels = self._labels(spot.member, node, known or {})
            if labels is None:
                on = [f for f in queue.limited_flavors if all(q.limit.get(f.name, 1) for q in queue.path)]
            else:
                on = [f for f in queue.flavors.values() if f.is_on(labels)]
            flavored.update({f.name: amounts[f.resource] for f in on})
        for amounts, may_use in spot.unplaced:
            flavored.update(
                {f.name: amounts[f.resource] for f in queue.limited_flavors if may_use(f.node_labels)}
            )
        return Resources({**dict(spot.requests.items()), **flavored})

    def _charge_of(self, tenant: Tenant, queue: Queue, labels: NodeLabels) -> Resources:
        """Two attempts never run at once, so a job that is being moved pays for the larger."""
        charge = self.cost(queue, tenant.spot, labels) if tenant.spot else tenant.usage
        if tenant.replacement:
            charge |= self.cost(queue, tenant.replacement, labels)
        return charge + ONE_JOB

    def _labels(self, member: str, node: str, known: NodeLabels) -> Mapping[str, str] | None:
        labels = self._planner.labels(member, node)
        return known.get((member, node)) if labels is None else labels

    def _labels_of(self, tenant: Tenant, known: NodeLabels) -> NodeLabels:
        nodes = ((s.member, node) for s in (tenant.spot, tenant.replacement) if s for node in s.nodes)
        return {node: labels for node in nodes if (labels := self._labels(*node, known)) is not None}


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
