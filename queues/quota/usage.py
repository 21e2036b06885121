"""The books: which job is charged what, to which queue."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from jobkinds.resources import Resources
from queues.model import AdmittedWorkload, Assignment, Planner
from queues.quota.tree import JOBS, Queue, build_tree, missing_queue, size_class
from queues.spec import QueueSpec

ONE_JOB = Resources({JOBS: 1})

NodeLabels = dict[tuple[str, str], Mapping[str, str]]
"""By member and node."""


@dataclass(eq=False, slots=True)
class WorkloadInfo:
    workload: AdmittedWorkload
    queue: Queue
    charge: Resources
    confirmed: bool = True
    """False from the decision to start it until the caller reports that it holds."""
    labels: NodeLabels = field(default_factory=dict)
    """Of its nodes as they last were, since a node may be deleted before its job has left it."""

    @property
    def key(self) -> str:
        return self.workload.key

    @property
    def member(self) -> str | None:
        return self.workload.spot.member if self.workload.spot else None

    def touches(self, spot: Assignment) -> bool:
        return self.workload.spot is not None and self.workload.spot.overlaps(spot)


class QuotaUsage:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self.specs: dict[str, QueueSpec] = {}
        self.queues: dict[str, Queue] = {}
        self.admitted: dict[str, WorkloadInfo] = {}
        self.stopping: dict[str, WorkloadInfo] = {}
        """Those whose room others may count on."""
        self.by_queue: defaultdict[str, dict[str, WorkloadInfo]] = defaultdict(dict)
        self.by_member: defaultdict[str | None, dict[str, WorkloadInfo]] = defaultdict(dict)
        self.by_size: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self.priorities: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def set_queues(self, specs: Mapping[str, QueueSpec]) -> None:
        self.specs, self.queues = dict(specs), build_tree(specs)
        for info in self.admitted.values():
            info.queue = self.queue(info.workload.queue)
            info.charge = self._charge_of(info.workload, info.queue, info.labels)
            info.queue.add(info.charge)

    def queue(self, name: str) -> Queue:
        return self.queues.get(name) or missing_queue(name)

    def open(self, workload: AdmittedWorkload) -> WorkloadInfo:
        """Charge a job, in place of whatever it was charged before."""
        old, queue = self.admitted.get(workload.key), self.queue(workload.queue)
        labels = self._labels_of(workload, old.labels if old else {}) if queue.flavors else {}
        info = WorkloadInfo(workload, queue, self._charge_of(workload, queue, labels), labels=labels)
        self.close(workload.key)
        queue.add(info.charge)
        self.by_size[workload.queue, size_class(workload.usage)].update(workload.usage)
        self.priorities[workload.queue][workload.priority] += 1
        self.admitted[workload.key] = info
        self.by_queue[workload.queue][workload.key] = self.by_member[info.member][workload.key] = info
        if workload.leaving:
            self.stopping[workload.key] = info
        return info

    def close(self, key: str) -> WorkloadInfo | None:
        info = self.admitted.pop(key, None)
        if info:
            info.queue.add(info.charge, -1)
            self.by_size[info.workload.queue, size_class(info.workload.usage)].subtract(info.workload.usage)
            del self.by_queue[info.workload.queue][key], self.by_member[info.member][key]
            self.priorities[info.workload.queue][info.workload.priority] -= 1
            self.stopping.pop(key, None)
        return info

    def relabelled(self, members: Iterable[str]) -> list[WorkloadInfo]:
        """Those with a node whose labels are new: it was relabelled, or reported only after its job."""
        infos = (a for member in members for a in self.by_member.get(member, {}).values())
        return [a for a in infos if a.queue.flavors and self._labels_of(a.workload, a.labels) != a.labels]

    def add(self, info: WorkloadInfo, extra: Resources) -> None:
        """Until the job is next reported."""
        info.charge += extra
        info.queue.add(extra)

    def under(self, queue: Queue) -> Iterator[WorkloadInfo]:
        yield from self.by_queue.get(queue.name, {}).values()
        for child in queue.children:
            yield from self.under(child)

    def cost(self, queue: Queue, spot: Assignment, known: NodeLabels | None = None) -> Resources:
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

    def _charge_of(self, workload: AdmittedWorkload, queue: Queue, labels: NodeLabels) -> Resources:
        """Two attempts never run at once, so a job that is being moved pays for the larger."""
        charge = self.cost(queue, workload.spot, labels) if workload.spot else workload.usage
        if workload.replacement:
            charge |= self.cost(queue, workload.replacement, labels)
        return charge + ONE_JOB

    def _labels(self, member: str, node: str, known: NodeLabels) -> Mapping[str, str] | None:
        labels = self._planner.labels(member, node)
        return known.get((member, node)) if labels is None else labels

    def _labels_of(self, workload: AdmittedWorkload, known: NodeLabels) -> NodeLabels:
        nodes = ((s.member, node) for s in (workload.spot, workload.replacement) if s for node in s.nodes)
        return {node: labels for node in nodes if (labels := self._labels(*node, known)) is not None}


@contextmanager
def simulate_usage(
    gone: Iterable[WorkloadInfo] = (), added: Iterable[tuple[Queue, Resources]] = ()
) -> Iterator[None]:
    """Let the queues' usage be what it would be with some jobs gone and others started."""
    changes = [(info.queue, info.charge, -1) for info in gone]
    changes += [(queue, charge, 1) for queue, charge in added]
    for queue, charge, sign in changes:
        queue.add(charge, sign)
    try:
        yield
    finally:
        for queue, charge, sign in changes:
            queue.add(charge, -sign)
