"""What the gangs that a member refused are waiting for, so that other events there wake none of them."""

from typing import NamedTuple

from dispatcher.planning.model.selectors import NodeRule
from dispatcher.planning.snapshot.node_index import NodeInfo, WhatIf, accelerators
from dispatcher.planning.snapshot.records import PodRecord
from jobkinds.resources import Resources

# Beyond this many, checking them all costs more than it saves.
_MOST_CHECKED = 64


class QueueingHint(NamedTuple):
    """Room for one pod of a role."""

    needs: Resources
    nodes: NodeRule
    what_if: WhatIf


def frees_wanted_room(pod: PodRecord, info: NodeInfo | None, hints: set[QueueingHint]) -> bool:
    """Whether it matters that the pod has left this host. No gang gains by a node that holds none of it."""
    if pod.placement or pod.resident or pod.anti_affinity or accelerators(pod.requests):
        return True  # It may matter beyond this node's free room.
    if len(hints) > _MOST_CHECKED:
        return True
    if info is None or (node := info.node) is None:
        return False
    rooms = {what_if: info.room(node, what_if) for what_if in {hint.what_if for hint in hints}}
    return any(
        all(amount <= rooms[what_if].get(name, 0) for name, amount in needs.items())
        and nodes.matches(node.name, node.labels)
        for needs, nodes, what_if in hints
    )
