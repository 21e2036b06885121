"""A member's nodes: their room, the warnings about them, and their signs of life."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from dispatcher.api.base import epoch
from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import EVENT, LEASE, NODE
from dispatcher.kube.slim import SlimNode
from dispatcher.kube.supervision import Tasks
from dispatcher.lifecycle.observe.signals import HEALTHY, DisruptionSignal, NodeHealth, Signals, most_urgent
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.records import NodeRecord
from jobkinds.gang import Json
from jobkinds.metadata import dig

# No provider's notice is longer. An older Event is about a node that outlived it, or a namesake.
_NOTICE_SECONDS = 15 * 60


class _DecodedNode(NamedTuple):
    node: NodeRecord
    health: NodeHealth
    created: float


class _Notice(NamedTuple):
    """An Event that warns of the end of a node or a pod."""

    about_node: bool
    subject: str
    """A node's name or a pod's UID."""
    signal: DisruptionSignal
    at: float


class NodeCache:
    """Gives the planner each node, and jobs its health, with the warnings that Events bring."""

    def __init__(
        self,
        api: Api,
        cluster: Cluster,
        signals: Signals,
        on_node_change: Callable[[str | None, str | None], None],
        on_room: Callable[[], None],
    ) -> None:
        self.health: dict[str, NodeHealth] = {}
        self.pod_warnings: dict[str, DisruptionSignal] = {}
        self.heartbeats: dict[str, float] = {}
        self._api, self._cluster, self._signals = api, cluster, signals
        self._on_node_change, self._on_room = on_node_change, on_room
        self._nodes = Informer(api, NODE, self._decode_node, self._on_node, slim=SlimNode)
        self._notices: dict[str, _Notice] = {}
        # A shared watch would carry every Event on the member. These must be few: Events have no bookmarks,
        # so a quiet watch of them lists again after each of etcd's compactions.
        self.informers: list[Informer[Any]] = [self._nodes]
        self.informers += [
            Informer(api, EVENT, self._decode_event, self._on_notice, fields=each, shared=False)
            for each in signals.event_selectors
        ]
        self._lease_watchers: set[str] = set()
        self._tasks = Tasks()

    async def run(self) -> None:
        await asyncio.gather(self._tasks.run(), *(informer.run() for informer in self.informers))

    def watch_node_leases(self, owner: str, wanted: bool) -> None:
        """Nodes renew their Leases every few seconds, so we watch those only while a verdict needs them."""
        (self._lease_watchers.add if wanted else self._lease_watchers.discard)(owner)
        if self._lease_watchers and LEASE not in self._tasks:
            leases = Informer(self._api, LEASE, _renewal, self._on_renewal, namespace="kube-node-lease")
            self._tasks.start(LEASE, "the watch of leases", leases.run)
        elif LEASE in self._tasks and not self._lease_watchers:
            self._tasks.stop(LEASE)
            self.heartbeats = {}

    def expire_notices(self, now: float) -> None:
        for notice in [each for each in self._notices.values() if now - each.at > _NOTICE_SECONDS]:
            self._on_notice(notice, None)

    def _decode_node(self, node: Json) -> _DecodedNode:
        created = epoch(node["metadata"]["creationTimestamp"])
        return _DecodedNode(NodeRecord.from_manifest(node), self._signals.node_health(node), created)

    def _on_node(self, old: _DecodedNode | None, new: _DecodedNode | None) -> None:
        if new:
            self._update(new)
        elif old:
            self.health.pop(old.node.name, None)
            self._cluster.remove_node(old.node.name)
            self._on_node_change(old.node.name, None)
            self._on_room()

    def _update(self, decoded: _DecodedNode) -> None:
        node, health, notice = decoded.node, decoded.health, self._notices.get(decoded.node.name)
        if notice and notice.at >= decoded.created:
            health = replace(health, warning=most_urgent(health.warning, notice.signal))
        before, self.health[node.name] = self.health.get(node.name, HEALTHY), health
        if self._cluster.set_node(replace(node, reclaim_pending=True) if health.warning else node):
            self._on_room()
        if health != before:
            self._on_node_change(node.name, None)

    def _decode_event(self, event: Json) -> _Notice | None:
        signal, subject = self._signals.event_warning(event), event["involvedObject"]
        if signal is None:
            return None
        stamp = (
            dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
        )
        at = epoch(stamp or event["metadata"]["creationTimestamp"])
        if time.time() - at > _NOTICE_SECONDS:
            return None
        about_node = subject["kind"] == "Node"
        return _Notice(about_node, subject["name" if about_node else "uid"], signal, at)

    def _on_notice(self, old: _Notice | None, new: _Notice | None) -> None:
        if new and (known := self._notices.get(new.subject)) and known.at > new.at:
            return  # A list brings a subject's Events in no order of time.
        if new:
            self._notices[new.subject] = notice = new
        elif old and self._notices.get(old.subject) == old:
            notice = self._notices.pop(old.subject)
        else:
            return
        if not notice.about_node:
            notices = self._notices.items()
            self.pod_warnings = {uid: each.signal for uid, each in notices if not each.about_node}
            self._on_node_change(None, notice.subject)
        elif decoded := self._nodes.items.get(("", notice.subject)):
            self._update(decoded)

    def _on_renewal(self, old: tuple[str, str] | None, new: tuple[str, str] | None) -> None:
        # Only a change shows life: the time in a Lease is by another clock.
        if old and new:
            self.heartbeats[new[0]] = time.time()
            self._on_node_change(new[0], None)


def _renewal(lease: Json) -> tuple[str, str]:
    return lease["metadata"]["name"], lease["spec"].get("renewTime", "")
