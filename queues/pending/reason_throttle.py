"""Tells waiting jobs why they wait, no more often than is useful: each telling is an API write."""

from collections.abc import Hashable

from queues import reasons
from queues.model import Delay, Obstacle
from queues.pending.queue import Line

FRONT = 8
"""How many jobs of a line are kept up to date with reasons that will pass. The rest keep their first."""


class Teller:
    def __init__(self) -> None:
        self._told: dict[str, Hashable] = {}

    def forget(self, key: str) -> None:
        self._told.pop(key, None)

    def tell(
        self, line: Line, first: tuple[Obstacle, ...], rest: tuple[Obstacle, ...], hopeless: bool
    ) -> list[Delay]:
        """For the jobs whose reason has changed in kind."""
        kind = reasons.kind_of(rest)
        lasting = (hopeless or line.hopeless) and kind != line.kind
        followers = [job.key for job in (line.jobs if lasting else line.jobs[:FRONT])]
        news = dict.fromkeys((*followers, *line.untold), (rest, kind))
        news[line.head.key] = first, reasons.kind_of(first)
        line.untold.clear()
        line.kind = kind
        delays = [Delay(key, why) for key, (why, kind) in news.items() if self._told.get(key) != kind]
        self._told.update({delay.key: news[delay.key][1] for delay in delays})
        return delays
