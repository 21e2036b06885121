"""Sorts the fleet's nodes for a new kind of gang ahead of its turn, a member at a time.

The first gang to choose nodes by some set of labels has every node sorted by them. For 100,000 nodes that
takes seconds, and a cycle can't be interrupted.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from dispatcher.planning.model.demand import Demand
from dispatcher.planning.nodefit.pools import label_keys
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.node_index import EMPTY, NOW
from dispatcher.planning.snapshot.objects import ClusterObjects
from dispatcher.planning.snapshot.roles import ObstacleError, roles_on

# A member keeps only a few sortings, so any more would push the first ones out before they are used.
_AT_ONCE = 5
_MOST_REMEMBERED = 10_000


class IndexWarmer:
    def __init__(self, clusters: Mapping[str, Cluster]) -> None:
        self._clusters = clusters
        self._seen: set[str | frozenset[str]] = set()
        # The members' totals are read from the sorting by no label.
        self._due: list[frozenset[str]] = [frozenset()]

    def add(self, demand: Demand) -> None:
        if demand.fit_key in self._seen:
            return
        if len(self._seen) > _MOST_REMEMBERED:
            self._seen.clear()
        self._seen.add(demand.fit_key)
        with suppress(ObstacleError, ValueError):
            keys = label_keys(demand, roles_on("", ClusterObjects(), demand))
            if keys not in self._seen and len(self._due) < _AT_ONCE:
                self._seen.add(keys)
                self._due.append(keys)

    def steps(self) -> Iterator[None]:
        """Yields after each member. Jobs and members may come and go in between."""
        while self._due:
            for cluster in list(self._clusters.values()):
                # The job that needs this sorting meets the error again in its turn, and alone.
                with suppress(Exception):
                    for outlook in (NOW, EMPTY):
                        cluster.pool_index(self._due[0], outlook)
                yield
            del self._due[0]
