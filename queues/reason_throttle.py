"""Tells waiting jobs why they wait, no more often than is useful: each telling is an API write."""

from collections.abc import Hashable

from queues import reasons
from queues.model import Delay, Obstacle
from queues.pending.queue import EquivalenceClass

FRONT = 8
"""How many jobs of a line are kept up to date with reasons that will pass. The rest keep their first."""


class ReasonThrottle:
    def __init__(self) -> None:
        self._reported: dict[str, Hashable] = {}

    def forget(self, key: str) -> None:
        self._reported.pop(key, None)

    def updates(
        self,
        group: EquivalenceClass,
        first: tuple[Obstacle, ...],
        rest: tuple[Obstacle, ...],
        inadmissible: bool,
    ) -> list[Delay]:
        """For the jobs whose reason has changed in kind."""
        kind = reasons.kind_of(rest)
        lasting = (inadmissible or group.inadmissible) and kind != group.kind
        followers = [job.key for job in (group.jobs if lasting else group.jobs[:FRONT])]
        news = dict.fromkeys((*followers, *group.unreported), (rest, kind))
        news[group.head.key] = first, reasons.kind_of(first)
        group.unreported.clear()
        group.kind = kind
        delays = [Delay(key, why) for key, (why, kind) in news.items() if self._reported.get(key) != kind]
        self._reported.update({delay.key: news[delay.key][1] for delay in delays})
        return delays
