"""Queueing hints: the room that refused gangs wait for, so that other pod events don't requeue them."""

from typing import NamedTuple

from dispatcher.planning.model.selectors import NodeRule
from dispatcher.planning.snapshot.node_index import NodeInfo, WhatIf, accelerators
from dispatcher.planning.snapshot.records import PodRecord
from jobkinds.resources import Resources

# Beyond this many, checking them all costs more than it saves.
_MAX_CHECKED = 64


class QueueingHint(NamedTuple):
    """Room for one pod of a role."""

    needs: Resources
    nodes: NodeRule
    what_if: WhatIf


def frees_wanted_room(pod: PodRecord, info: NodeInfo | None, hints: set[QueueingHint]) -> bool:
    """Whether the pod's departure may help a refused gang: its node now holds one of that gang's pods."""
    if pod.placement or pod.resident or pod.anti_affinity or accelerators(pod.requests):
        return True  # It may matter beyond this node's free room.
    if len(hints) > _MAX_CHECKED:
        return True
    if info is None or (node := info.node) is None:
        return False
    rooms = {what_if: info.room(node, what_if) for what_if in {hint.what_if for hint in hints}}
    return any(
        all(amount <= rooms[what_if].get(name, 0) for name, amount in needs.items())
        and nodes.matches(node.name, node.labels)
        for needs, nodes, what_if in hints
    )
