"""Limits how often pending jobs are given a new reason, since each one is an API write."""

from collections.abc import Hashable

from queues import reasons
from queues.model import Obstacles, Wait
from queues.pending.queue import EquivalenceClass

FRONT = 8
"""How many jobs of a class are kept up to date with temporary reasons. The rest keep their first."""


class ReasonThrottle:
    def __init__(self) -> None:
        self._reported: dict[str, Hashable] = {}

    def forget(self, key: str) -> None:
        self._reported.pop(key, None)

    def updates(
        self, group: EquivalenceClass, first: Obstacles, rest: Obstacles, inadmissible: bool
    ) -> list[Wait]:
        """A Wait for each job whose reason has changed in kind. `first` is the head's, `rest` the others'."""
        kind = reasons.kind_of(rest)
        lasting = (inadmissible or group.inadmissible) and kind != group.kind
        followers = [job.key for job in (group.jobs if lasting else group.jobs[:FRONT])]
        news = dict.fromkeys((*followers, *group.unreported), (rest, kind))
        news[group.head.key] = first, reasons.kind_of(first)
        group.unreported.clear()
        group.kind = kind
        waits = [Wait(key, why) for key, (why, kind) in news.items() if self._reported.get(key) != kind]
        self._reported.update({wait.key: news[wait.key][1] for wait in waits})
        return waits
