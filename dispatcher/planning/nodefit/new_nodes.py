"""How many nodes of which groups a gang's pods would take.

An autoscaler has the last word, so this errs towards asking it: it counts no DaemonSet, and of the rules
between pods only those that keep a role's pods on separate nodes.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dispatcher.planning.model.node_groups import NODES, ScalableGroup
from dispatcher.planning.model.podrules import HOSTNAME
from dispatcher.planning.nodefit.packing import pods_that_fit
from dispatcher.planning.snapshot.node_index import is_accelerator
from dispatcher.planning.snapshot.roles import Role
from jobkinds.resources import CPU, MEMORY, PODS, Resources

# Above the largest machines that clouds rent out. Shared GPUs go beyond, but a member's own nodes count too.
_LARGEST = {"nvidia.com/gpu": 16, "amd.com/gpu": 16, CPU: 2048_000, MEMORY: 32 * 2**40}
_USUAL_ACCELERATORS = 8
_USUAL = Resources({PODS: 110})
_UNBOUNDED = 2**62
_TAKEN_TO_FIT = (CPU, MEMORY, PODS, "ephemeral-storage")

Shapes = Callable[[ScalableGroup], Resources]
Headroom = Mapping[str, Mapping[str, int]]
"""By group, what is left under each of its limits."""


class Request(NamedTuple):
    """Pods of one role that need new nodes, and the groups whose nodes they could use."""

    role: Role
    pods: int
    groups: Sequence[ScalableGroup]


def largest_shapes(roles: Collection[Role], biggest: Resources) -> Shapes:
    """Where a group's nodes aren't known, they are as large as any. `biggest` is of the member's own."""
    asked = {name for role in roles for name in role.needs}
    largest = Resources({name: _LARGEST.get(name, _UNBOUNDED) for name in asked}) | biggest
    unstated = {name: largest[name] for name in _TAKEN_TO_FIT}
    return lambda group: Resources(unstated | dict(group.shape)) if group.shape else largest


def likely_shapes(roles: Collection[Role], biggest: Resources) -> Shapes:
    """As `largest_shapes`, but unknown nodes are like the member's own, and just large enough for a pod."""
    largest, usual = largest_shapes(roles, biggest), biggest | _USUAL
    for role in roles:
        usual |= role.needs | Resources({n: _USUAL_ACCELERATORS for n in role.needs if is_accelerator(n)})

    def shape(group: ScalableGroup) -> Resources:
        most = largest(group)
        return most if group.shape else Resources({name: min(usual[name], most[name]) for name in usual})

    return shape


@dataclass(slots=True)
class _Batch:
    """Like new nodes, each with this room left."""

    group: ScalableGroup
    room: Resources
    nodes: int


class NewNodes:
    """Fills new nodes with the largest pods first, taking from each group what its ceilings allow."""

    def __init__(self, shapes: Shapes, headroom: Headroom) -> None:
        self._shapes, self._headroom = shapes, headroom
        self._batches: list[_Batch] = []
        self._taken: defaultdict[str, Resources] = defaultdict(Resources)

    @property
    def count(self) -> int:
        return sum(batch.nodes for batch in self._batches)

    @property
    def taken(self) -> dict[str, dict[str, int]]:
        """By group, of the amounts that it limits."""
        limited = {
            group: {name: taken[name] for name in self._headroom[group] if taken[name]}
            for group, taken in sorted(self._taken.items())
        }
        return {group: amounts for group, amounts in limited.items() if amounts}

    def add(self, requests: Sequence[Request]) -> Request | None:
        """Returns the first pods that are left over, if any."""
        for request in sorted(requests, key=lambda each: each.role.level, reverse=True):
            role, pods = request.role, request.pods
            for batch in [each for each in self._batches if each.group in request.groups]:
                pods -= self._fill(batch, role, pods)
            # A group with no ceiling leaves the others' headroom to gangs that have no such choice.
            for group in sorted(request.groups, key=lambda each: bool(each.limits)):
                pods -= self._grow(group, role, pods)
            if pods:
                return request._replace(pods=pods)
        return None

    def _left(self, group: ScalableGroup, each: Resources) -> int:
        """How many times these amounts fit under the group's ceilings."""
        room, taken = self._headroom[group.name], self._taken[group.name]
        times = ((left - taken[name]) // each[name] for name, left in room.items() if each[name])
        return max(0, min(times, default=_UNBOUNDED))

    def _grow(self, group: ScalableGroup, role: Role, pods: int) -> int:
        shape = self._shapes(group)
        if not (pods and (per_node := _per_node(role, shape))):
            return 0
        # Nodes of a known shape count whole. Others take at least what their pods do.
        one = group.shape + Resources({NODES: 1})
        wanted = pods if group.shape else min(pods, self._left(group, role.needs))
        if not (nodes := min(-(-wanted // per_node), self._left(group, one))):
            return 0
        self._taken[group.name] += one * nodes
        self._batches.append(batch := _Batch(group, shape, nodes))
        return self._fill(batch, role, wanted)

    def _fill(self, batch: _Batch, role: Role, pods: int) -> int:
        group, per_node = batch.group, _per_node(role, batch.room)
        pods = min(pods, per_node * batch.nodes, _UNBOUNDED if group.shape else self._left(group, role.needs))
        if not pods:
            return 0
        full, rest = divmod(pods, per_node)
        for nodes, each in ((full, per_node), (int(rest > 0), rest)):
            if nodes:
                batch.nodes -= nodes
                self._batches.append(_Batch(group, batch.room - role.needs * each, nodes))
        if not group.shape:
            self._taken[group.name] += role.needs * pods
        return pods


def _per_node(role: Role, room: Resources) -> int:
    rules = role.rules
    alone = rules.ports or any(
        term.key == HOSTNAME and term.selector.matches(rules.labels) for term in rules.anti_affinity
    )
    return min(pods_that_fit(role.needs, room), 1 if alone else _UNBOUNDED)
