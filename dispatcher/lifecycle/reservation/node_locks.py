"""Keeps the gangs that share a node out of each other's way.

From its nomination until its placeholder has gone, a pod counts twice on its node. If the scheduler tries a
neighbour's pod there meanwhile, it finds the node full, clears that pod's nomination and backs off. So on
each node gangs either count twice or are being scheduled, in the order that they asked.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from dispatcher.lifecycle.actions import Action, CreatePlaceholder, DeletePod, Nominate, Release
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.observe.snapshot import JobOnMember

# The wait only spares a retry, so a neighbour that is stuck doesn't hold a gang up for long.
LONGEST_WAIT = 3
_STALE_SECONDS = 10


class _Use(Enum):
    SCHEDULING = auto()
    DOUBLING = auto()


class _Claim(NamedTuple):
    use: _Use
    nodes: frozenset[str]
    since: float


class NodeLocks:
    def __init__(self, requeue: Callable[[str], None]) -> None:
        self._requeue = requeue
        self._claims: dict[str, _Claim] = {}
        self._lines: dict[str, list[str]] = {}
        """By node, the jobs that have a claim on it, oldest first."""
        self._waiting: set[str] = set()

    def admitted(
        self, owner: str, actions: list[Action], member: JobOnMember, deadlines: Deadlines
    ) -> list[Action]:
        """Those of the job's actions that may go now."""
        if member.busy:
            return actions
        use, nodes = _use_of(actions, member)
        claim = self._claims.get(owner)
        if claim and not (nodes and use is claim.use and nodes <= claim.nodes):
            self._give_up(owner)
        if not nodes:
            return actions
        claim = self._claims.get(owner) or self._make(owner, _Claim(use, nodes, deadlines.now))
        rest: list[Action] = [
            action for action in actions if not isinstance(action, CreatePlaceholder | Nominate | Release)
        ]
        if (
            len(rest) == len(actions)
            or self._is_first(owner)
            or deadlines.reached(claim.since + LONGEST_WAIT)
        ):
            self._waiting.discard(owner)
            return actions
        self._waiting.add(owner)
        return rest

    def _is_first(self, owner: str) -> bool:
        claim = self._claims[owner]
        lines = (self._lines[node] for node in claim.nodes)
        ahead = (self._claims[other] for line in lines for other in line[: line.index(owner)])
        return all(each.use is claim.use or each.since + _STALE_SECONDS < claim.since for each in ahead)

    def _make(self, owner: str, claim: _Claim) -> _Claim:
        self._claims[owner] = claim
        for node in claim.nodes:
            self._lines.setdefault(node, []).append(owner)
        return claim

    def _give_up(self, owner: str) -> None:
        self._waiting.discard(owner)
        neighbours: set[str] = set()
        for node in self._claims.pop(owner).nodes:
            self._lines[node].remove(owner)
            neighbours.update(self._lines[node])
            if not self._lines[node]:
                del self._lines[node]
        for neighbour in sorted(filter(self._is_first, neighbours & self._waiting)):
            self._requeue(neighbour)


def _use_of(actions: list[Action], member: JobOnMember) -> tuple[_Use, frozenset[str]]:
    if nominating := _nodes(action.node for action in actions if isinstance(action, Nominate)):
        return _Use.DOUBLING, nominating
    vacating = _nodes(
        action.pod.node for action in actions if isinstance(action, DeletePod) and action.pod.placeholder
    )
    if doubled := vacating & _nodes(pod.target for pod in member.pods if pod.alive and not pod.node):
        return _Use.DOUBLING, doubled
    sent = _nodes(action.node for action in actions if isinstance(action, CreatePlaceholder | Release))
    return _Use.SCHEDULING, sent | member.being_scheduled


def _nodes(names: Iterable[str | None]) -> frozenset[str]:
    return frozenset(filter(None, names))
