"""One member as the planner sees it, kept up to date one event at a time."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Obstacle, Plan
from dispatcher.planning.model.selectors import Labels, Selector, Taint
from dispatcher.planning.snapshot.assumed import Booking, Ledger
from dispatcher.planning.snapshot.hints import Want, is_missed
from dispatcher.planning.snapshot.node_index import NOW, Host, NodeIndex, Outlook, View
from dispatcher.planning.snapshot.objects import ClusterObjects
from dispatcher.planning.snapshot.pod_index import Anchor, PodIndex, anchors_in, anchors_of
from dispatcher.planning.snapshot.quota import Charge, Quota
from dispatcher.planning.snapshot.records import Node, Pod, PodKey
from jobkinds.gang import Json
from jobkinds.resources import CPU, PODS, Resources

NODE_COUNT = "kubernetes-fleet.io/node-count"
_DECIMAL = re.compile(r"\d+(\.\d+)?", re.ASCII)
RESOURCE_PROPERTY = "resources.kubernetes-fleet.io/"


@dataclass(frozen=True, slots=True)
class Presence:
    """An object that exists on a member."""

    ours: bool
    digest: str | None = None
    """Of its content. None until that has been read."""
    owner: str | None = None


@dataclass(frozen=True, slots=True)
class NodeUse:
    node: Node
    used: Resources
    reserved: Resources
    """By placeholders and bookings, and for nominated pods."""


@dataclass(frozen=True, slots=True)
class Totals:
    capacity: Resources
    free: Resources
    whole_nodes: int


@dataclass(eq=False)
class Cluster:
    """Each method that takes an event returns whether the change could help a gang that waits."""

    name: str
    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    unavailable: Obstacle | None = None
    autoscaling: bool = False
    kinds: set[str] = field(default_factory=set)
    """`apiVersion/Kind` of each kind of job that it can run."""
    unreadable: dict[str, Obstacle] = field(default_factory=dict)
    """By the name of each kind that we can't watch there, what a job that depends on it is told."""
    disrupted_at: float | None = None
    inventory: dict[tuple[str, str, str], Presence] = field(default_factory=dict)
    """By kind, namespace and name."""

    def __post_init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.catalog = ClusterObjects()
        self.memo: dict[Hashable, Any] = {}
        """Answers that hold until anything changes."""
        self.empty_memo: dict[Hashable, Any] = {}
        """Answers about the member when empty, which outlast the pods that come and go."""
        self._index = NodeIndex()
        self._census = PodIndex()
        self._ledger = Ledger(self.catalog, self._seat, self._unseat)
        self._refunds: list[Pod] = []
        self._awaited: set[Anchor] = set()
        self._wants: set[Want] = set()

    def set_node(self, node: Node) -> bool:
        old = self.nodes.get(node.name)
        if old == node:
            return False
        self.nodes[node.name] = self._index.touch(node.name).node = node
        self._changed(layout=True)
        return self._helps(node.usable or old is None or old.labels != node.labels)

    def remove_node(self, name: str) -> bool:
        if self.nodes.pop(name, None) is None:
            return False
        host = self._index.touch(name)
        host.node = None
        self._index.prune(host)
        self._changed(layout=True)
        return self._helps(bool(self._awaited))  # An empty domain may have held a spread back.

    def set_pod(self, pod: Pod) -> bool:
        key = pod.namespace, pod.name
        old = self._census.pods.get(key)
        if old == pod:
            return False
        if old:
            self._unseat(key, old)
        # A booking covers our own pods until they are bound.
        seated = not pod.finished and bool(pod.node or (pod.nominated and not pod.placement))
        if seated:
            self._seat(key, pod)
        if pod.placement or key in self._ledger.pods:
            self._ledger.track(key, None if pod.finished else pod)
            self._changed()
        left = old is not None and not (seated and _as_heavy(pod, old)) and self._misses(old)
        return self._helps(left or (seated and self._awaits(pod)))

    def remove_pod(self, pod: Pod) -> bool:
        key = pod.key
        seated, tracked = self._census.pods.get(key), self._ledger.pods.get(key)
        if (old := seated or tracked) is None or old.uid != pod.uid:
            return False  # It took no room, or a namesake has already taken its place.
        if seated:
            self._unseat(key, seated)
        if tracked:
            self._ledger.track(key, None)
            self._changed()
        return self._helps(seated is not None and not self._ledger.covers(seated) and self._misses(seated))

    def note(self, manifest: Json) -> bool:
        """Takes an object of one of the kinds in `catalog.RECORDS`."""
        old, new = self.catalog.put(manifest)
        if old == new:
            return False
        if isinstance(old, Quota) and isinstance(new, Quota) and old == replace(new, used=old.used):
            self._changed()
            return self._helps(any(new.used.get(name, 0) < amount for name, amount in old.used.items()))
        self._changed(layout=True)
        return self._helps(True)

    def forget(self, kind: str, namespace: str | None, name: str) -> bool:
        self._changed(layout=True)
        return self._helps(self.catalog.drop(kind, namespace, name))

    def book(self, key: str, demand: Demand | None, plan: Plan) -> None:
        """Keeps the plan's room for this placement, in place of any earlier booking. It may overbook."""
        self._ledger.book(Booking(key, demand, plan))
        self._changed()

    def unbook(self, key: str) -> bool:
        self._changed()
        return self._ledger.unbook(key) > 0

    @contextmanager
    def without(self, keys: Iterable[str]) -> Iterator[None]:
        """What if these placements or jobs of ours had ended? Nothing else may change them meanwhile."""
        placements = {name: each for key in keys for name, each in self._ledger.of(key).items()}
        pods = [pod for each in placements.values() for pod in each.pods.values()]
        bookings = [each.booking for each in placements.values() if each.booking]
        awaited, wants, refunds = set(self._awaited), set(self._wants), len(self._refunds)
        for booking in bookings:
            self.unbook(booking.key)
        for pod in pods:
            self.remove_pod(pod)
        self._refunds += pods
        try:
            yield
        finally:
            del self._refunds[refunds:]
            for pod in pods:
                self.set_pod(pod)
            for booking in bookings:
                self.book(booking.key, booking.demand, booking.plan)
            self._awaited |= awaited
            self._wants |= wants

    @property
    def capacity(self) -> Resources:
        """Of the nodes that can take pods now. Virtual nodes, which claim to be boundless, are left out."""
        return self._totals().capacity

    @property
    def free(self) -> Resources:
        return self._totals().free

    @property
    def free_whole_nodes(self) -> int:
        """Nodes with all their accelerators free or, if they have none, with only resident pods."""
        return self._totals().whole_nodes

    def usage(self) -> list[NodeUse]:
        self._ledger.settle()
        uses = []
        for name, node in sorted(self.nodes.items()):
            host = self._index.hosts[name]
            running = [pod for pod in host.pods.values() if pod.node and not pod.placeholder]
            used = sum((pod.requests for pod in running), Resources({PODS: len(running)}))
            uses.append(NodeUse(node, used, Resources(host.used) - used))
        return uses

    def spare_pod_slots(self, node: str) -> int:
        """After all that is booked there, so it can be negative."""
        self._ledger.settle()
        if node not in self.nodes:
            return 0
        return self.nodes[node].allocatable[PODS] - self._index.hosts[node].used.get(PODS, 0)

    def nodes_of(self, key: str) -> set[str]:
        """Where a placement or job of ours has pods or booked room."""
        placements = self._ledger.of(key).values()
        nodes = {pod.node for each in placements for pod in each.pods.values() if pod.node}
        return nodes.union(*(each.booking.nodes for each in placements if each.booking))

    def measure(self, name: str) -> float | None:
        """A property that a placement can select or sort members by. A label with a number is one too."""
        if name == NODE_COUNT:
            return len(self.nodes)
        if not name.startswith(RESOURCE_PROPERTY):
            return _number(self.labels.get(name, ""))
        which, _, resource = name.removeprefix(RESOURCE_PROPERTY).partition("-")
        amounts = {"total": self.capacity, "allocatable": self.capacity, "available": self.free}.get(which)
        return None if amounts is None else amounts[resource] / (1000 if resource == CPU else 1)

    # What the fit reads.

    def view(self, keys: frozenset[str], outlook: Outlook) -> View:
        self._ledger.settle()
        return self._index.view(keys, outlook)

    @property
    def census(self) -> PodIndex:
        self._ledger.settle()
        return self._census

    def host(self, name: str) -> Host:
        return self._index.hosts[name]

    def has(self, job: str) -> bool:
        return job in self._ledger.jobs

    def has_ours_below(self, priority: int) -> bool:
        return any(count and each < priority for each, count in self._ledger.priorities.items())

    def await_pods(self, selector: Selector) -> None:
        """A gang was refused that the arrival of such a pod could help."""
        self._awaited.update(anchors_of(selector))

    def await_room(self, want: Want) -> None:
        """A gang was refused that such room could help."""
        self._wants.add(want)

    def pending_charges(self, namespace: str) -> list[tuple[Charge, int]]:
        """What a quota's status doesn't show: booked pods that don't exist yet, less those thought away."""
        charges = [(pod.charge, -1) for pod in self._refunds if pod.charge and pod.namespace == namespace]
        return [*charges, *self._ledger.unborn(namespace)]

    def _totals(self) -> Totals:
        if Totals not in self.memo:
            pools = self.view(frozenset(), NOW).pools.values()
            real = [pool for pool in pools if pool.sample.usable and not pool.sample.virtual]
            capacity = sum((Resources(pool.capacity) for pool in real), Resources())
            free = sum((Resources(pool.free) for pool in real), Resources())
            self.memo[Totals] = Totals(capacity, free, sum(pool.whole for pool in real))
        totals: Totals = self.memo[Totals]
        return totals

    def _changed(self, *, layout: bool = False) -> None:
        self.memo.clear()
        if layout:
            self.empty_memo.clear()

    def _awaits(self, pod: Pod) -> bool:
        return bool(self._awaited) and not self._awaited.isdisjoint(anchors_in(pod.labels))

    def _misses(self, pod: Pod) -> bool:
        return self._awaits(pod) or is_missed(pod, self._index.hosts.get(pod.seat or ""), self._wants)

    def _helps(self, helps: bool) -> bool:
        if helps and (self._awaited or self._wants):
            # Every waiting gang is planned again, and says again what it waits for.
            self._awaited.clear()
            self._wants.clear()
            self.memo.clear()
        return helps

    def _seat(self, key: PodKey, pod: Pod) -> None:
        self._index.touch(pod.seat or "").add(key, pod)
        self._census.add(key, pod)
        self._changed(layout=pod.resident)

    def _unseat(self, key: PodKey, pod: Pod) -> None:
        host = self._index.touch(pod.seat or "")
        host.remove(key)
        self._index.prune(host)
        self._census.remove(key)
        self._changed(layout=pod.resident)


def _number(text: str) -> float | None:
    return float(text) if _DECIMAL.fullmatch(text) else None


def _as_heavy(new: Pod, old: Pod) -> bool:
    """The new record is in every gang's way as much as the old one was."""
    same = new.seat == old.seat and new.labels == old.labels and new.uid == old.uid
    return same and old.requests.fits_in(new.requests)
