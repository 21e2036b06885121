"""What the gangs that a member refused are waiting for, so that other events there wake none of them."""

from typing import NamedTuple

from dispatcher.planning.model.selectors import NodeRule
from dispatcher.planning.snapshot.node_index import Host, Outlook, accelerators
from dispatcher.planning.snapshot.records import Pod
from jobkinds.resources import Resources

# Beyond this many, checking them all costs more than it saves.
_MOST_CHECKED = 64


class Want(NamedTuple):
    """Room for one pod of a role."""

    needs: Resources
    nodes: NodeRule
    outlook: Outlook


def is_missed(pod: Pod, host: Host | None, wants: set[Want]) -> bool:
    """Whether it matters that the pod has left this host. No gang gains by a node that holds none of it."""
    if pod.placement or pod.resident or pod.anti_affinity or accelerators(pod.requests):
        return True  # It may matter beyond this node's free room.
    if len(wants) > _MOST_CHECKED:
        return True
    if host is None or (node := host.node) is None:
        return False
    rooms = {outlook: host.room(node, outlook) for outlook in {want.outlook for want in wants}}
    return any(
        all(amount <= rooms[outlook].get(name, 0) for name, amount in needs.items())
        and nodes.matches(node.name, node.labels)
        for needs, nodes, outlook in wants
    )
