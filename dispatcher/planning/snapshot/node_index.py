"""Finds nodes with room without looking at every node.

A view sorts a member's nodes into pools that look alike to a gang: equal in their taints and in the labels
that the gang mentions. A pool keeps its nodes in buckets of about equal room, tightest first. An event only
marks its node, and a view catches up when it is next used.
"""

from __future__ import annotations

import re
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from dispatcher.planning.model.podrules import HOSTNAME, Port
from dispatcher.planning.model.selectors import NODE_NAME
from dispatcher.planning.snapshot.records import Node, Pod, PodKey
from jobkinds.resources import CPU, MEMORY, PODS

Room = Mapping[str, int]
Level = tuple[int, int, int]

_ACCELERATOR = re.compile(r"/(v?gpu|mig-|tpu|npu|neuron|gaudi|ascend|i915)", re.IGNORECASE)
_MOST_VIEWS = 12


@lru_cache(maxsize=1024)
def is_accelerator(resource: str) -> bool:
    return bool(_ACCELERATOR.search(resource))


def accelerators(room: Room) -> int:
    return sum(amount for name, amount in room.items() if amount > 0 and is_accelerator(name))


def _step(amount: int) -> int:
    """Two steps for each doubling."""
    bits = amount.bit_length()
    return 2 * bits + (amount >> bits - 2 & 1) if amount > 1 else amount


def level(room: Room) -> Level:
    return accelerators(room), _step(room.get(CPU, 0)), _step(room.get(MEMORY, 0))


@dataclass(frozen=True, slots=True)
class Outlook:
    """Which pods are thought away."""

    empty: bool = False
    below: int | None = None
    """Other tenants' pods under this priority."""


NOW, EMPTY = Outlook(), Outlook(empty=True)


class Host:
    """A node's name and what takes room there. Its pods may be seen before the node is."""

    __slots__ = ("name", "node", "pods", "ports", "tenants", "used")

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Node | None = None
        self.pods: dict[PodKey, Pod] = {}
        self.used: dict[str, int] = {}
        self.ports: tuple[Port, ...] = ()
        self.tenants = 0

    def add(self, key: PodKey, pod: Pod) -> None:
        self.pods[key] = pod
        self._count(pod, 1)

    def remove(self, key: PodKey) -> None:
        self._count(self.pods.pop(key), -1)

    def _count(self, pod: Pod, sign: int) -> None:
        used = self.used
        for name, amount in pod.requests.items():
            used[name] = used.get(name, 0) + sign * amount
        used[PODS] = used.get(PODS, 0) + sign
        self.tenants += 0 if pod.resident else sign
        if pod.ports:
            self.ports = tuple(port for each in self.pods.values() for port in each.ports)

    def room(self, node: Node, outlook: Outlook) -> Room:
        used = self.used
        if gone := self._thought_away(outlook):
            used = dict(used)
            used[PODS] -= len(gone)
            for pod in gone:
                for name, amount in pod.requests.items():
                    used[name] -= amount
        return {name: max(0, amount - used.get(name, 0)) for name, amount in node.allocatable.items()}

    def _thought_away(self, outlook: Outlook) -> list[Pod]:
        if outlook.empty:
            return [pod for pod in self.pods.values() if not pod.resident]
        if outlook.below is None:
            return []
        lower = [pod for pod in self.pods.values() if pod.priority < outlook.below and not pod.resident]
        # The scheduler picks its own victims, so it must not be let loose where it could pick one of ours.
        return [] if any(pod.placement for pod in lower) else lower


class Pool:
    """Nodes that look alike. `sample` stands for them all in the labels of the view."""

    __slots__ = ("buckets", "capacity", "free", "levels", "sample", "size", "whole")

    def __init__(self, sample: Node) -> None:
        self.sample = sample
        self.buckets: dict[Level, dict[Host, Room]] = {}
        self.levels: list[Level] = []
        self.free: Counter[str] = Counter()
        self.capacity: Counter[str] = Counter()
        self.size = self.whole = 0

    def add(self, host: Host, entry: Entry) -> None:
        if entry.level not in self.buckets:
            self.buckets[entry.level] = {}
            insort(self.levels, entry.level)
        self.buckets[entry.level][host] = entry.room
        self._count(entry, 1)

    def remove(self, host: Host, entry: Entry) -> None:
        bucket = self.buckets[entry.level]
        del bucket[host]
        if not bucket:
            del self.buckets[entry.level]
            del self.levels[bisect_left(self.levels, entry.level)]
        self._count(entry, -1)

    def _count(self, entry: Entry, sign: int) -> None:
        self.size += sign
        self.whole += sign * entry.whole
        for name, amount in entry.node.allocatable.items():
            self.capacity[name] += sign * amount
            self.free[name] += sign * entry.room[name]

    def hosts(self, least: Level) -> Iterator[tuple[Host, Room]]:
        """Tightest first, every node that might have this much room."""
        _, cpu, memory = least
        for index in range(bisect_left(self.levels, least), len(self.levels)):
            each = self.levels[index]
            if each[1] >= cpu and each[2] >= memory:
                yield from self.buckets[each].items()

    def most(self, resource: str) -> int:
        """The most that any one node has free."""
        if is_accelerator(resource) and self.free[resource] == accelerators(self.free):
            return self.levels[-1][0]
        levels = self.levels
        if axis := {CPU: 1, MEMORY: 2}.get(resource):
            top = max(each[axis] for each in levels)
            levels = [each for each in levels if each[axis] == top]
        return max(room.get(resource, 0) for each in levels for room in self.buckets[each].values())


@dataclass(slots=True)
class Entry:
    node: Node
    likeness: tuple[object, ...]
    room: Room
    level: Level
    whole: bool


class View:
    def __init__(self, keys: frozenset[str], outlook: Outlook) -> None:
        self.keys, self.outlook = sorted(keys), outlook
        self.pools: dict[tuple[object, ...], Pool] = {}
        self.entries: dict[Host, Entry] = {}
        self.stale: dict[Host, None] = {}

    def catch_up(self) -> None:
        for host in self.stale:
            old, new = self.entries.get(host), self._entry(host)
            if old == new:
                continue
            if old:
                self.pools[old.likeness].remove(host, self.entries.pop(host))
            if new:
                if new.likeness not in self.pools:
                    self.pools[new.likeness] = Pool(new.node)
                self.pools[new.likeness].add(host, new)
                self.entries[host] = new
            if old and not self.pools[old.likeness].size:
                del self.pools[old.likeness]
        self.stale = {}

    def _entry(self, host: Host) -> Entry | None:
        if (node := host.node) is None:
            return None
        room, old = host.room(node, self.outlook), self.entries.get(host)
        installed, at = accelerators(node.allocatable), level(room)
        likeness = old.likeness if old and old.node is node else self._likeness(node, installed)
        whole = at[0] == installed if installed else self.outlook.empty or not host.tenants
        return Entry(node, likeness, room, at, whole)

    def _likeness(self, node: Node, installed: int) -> tuple[object, ...]:
        state = node.ready, node.unschedulable, node.doomed, node.virtual, installed, HOSTNAME in node.labels
        return node.taints, *state, *(domain_of(node, key) for key in self.keys)


def domain_of(node: Node, key: str) -> str | None:
    return node.name if key == NODE_NAME else node.labels.get(key)


class NodeIndex:
    def __init__(self) -> None:
        self.hosts: dict[str, Host] = {}
        self._changed: dict[Host, None] = {}
        self._views: dict[tuple[frozenset[str], Outlook], View] = {}

    def touch(self, name: str) -> Host:
        """The host of this name, which the caller is about to change."""
        host = self.hosts.get(name)
        if host is None:
            host = self.hosts[name] = Host(name)
        self._changed[host] = None
        return host

    def prune(self, host: Host) -> None:
        if host.node is None and not host.pods:
            del self.hosts[host.name]

    def view(self, keys: frozenset[str], outlook: Outlook) -> View:
        if self._changed:
            for key, each in list(self._views.items()):
                each.stale |= self._changed
                if len(each.stale) > 2 * len(self.hosts):
                    del self._views[key]  # Unused for so long that it mostly remembers nodes that are gone.
            self._changed.clear()
        view = self._views.pop((keys, outlook), None)
        if view is None:
            view = View(keys, outlook)
            view.stale = dict.fromkeys(self.hosts.values())
            if len(self._views) >= _MOST_VIEWS:
                del self._views[next(iter(self._views))]
        self._views[keys, outlook] = view
        view.catch_up()
        return view
