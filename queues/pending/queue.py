"""Waiting jobs, in lines of jobs that are alike, so that work is done by the line and not by the job.

A line whose first job can't start sleeps on the events that could help it, and costs nothing until one
of them happens.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from queues.model import Request

Order = tuple[int, int, float, str]


class Tier(IntEnum):
    REPLACING = 0
    """It holds room, and is being moved."""
    RECOVERING = 1
    ORDINARY = 2


@dataclass(eq=False, slots=True)
class Line:
    identity: Hashable
    queue: str
    tier: Tier
    rank: int
    """Minus the priority by which its queue orders it."""
    jobs: list[Request] = field(default_factory=list)
    """Oldest first."""
    timed: list[Request] = field(default_factory=list)
    """Those with an estimate, shortest first."""
    untold: dict[str, None] = field(default_factory=dict)
    """Jobs that haven't been given a reason."""
    kind: Hashable = None
    """Of the reason that its jobs were last given."""
    hopeless: bool = False
    """Its jobs can't start until someone changes them, their queue or the fleet."""
    events: tuple[Hashable, ...] = ()
    refusal: Hashable = None
    """How the members had refused it when it went to sleep, if nothing else stood in its way."""
    roused: bool = False
    """It is awake only for room that another line may take first, and so still waits for its events."""

    @property
    def head(self) -> Request:
        return self.jobs[0]

    def order(self, job: Request | None = None) -> Order:
        """The place of a job, by default the first, within its queue."""
        job = job or self.jobs[0]
        return self.tier, self.rank, job.created, job.key

    def before(self, order: Order) -> int:
        """How many of its jobs are ahead of that place."""
        return bisect_left(self.jobs, order, key=self.order)


def _age(job: Request) -> tuple[float, str]:
    return job.created, job.key


def _length(job: Request) -> tuple[float, float, str]:
    return job.expected_seconds or 0, job.created, job.key


class Lines:
    def __init__(self) -> None:
        self.jobs: dict[str, Request] = {}
        self.line_of: dict[str, Line] = {}
        self.by_queue: dict[str, dict[Hashable, Line]] = {}
        self.awake: dict[Line, None] = {}
        self.sleepers: dict[Hashable, dict[Line, None]] = {}
        self.stirred = False
        """Set when a line wakes or gains a job, which may change whose turn it is."""

    def add(self, job: Request, tier: Tier, rank: int, *, alone: bool) -> None:
        alike = job.likeness, job.requests, job.namespace, job.priority, job.may_preempt, tier
        identity = job.key if alone else alike
        lines = self.by_queue.setdefault(job.queue, {})
        line = lines.get(identity) or lines.setdefault(identity, Line(identity, job.queue, tier, rank))
        self.jobs[job.key], self.line_of[job.key] = job, line
        insort(line.jobs, job, key=_age)
        if job.expected_seconds is not None:
            insort(line.timed, job, key=_length)
        line.untold[job.key] = None
        self.wake(line)
        self.stirred = True

    def refile(self, key: str, *, alone: bool) -> None:
        if line := self.line_of.get(key):
            job = self.jobs[key]
            self.remove(key)
            self.add(job, line.tier, line.rank, alone=alone)

    def remove(self, key: str) -> None:
        job, line = self.jobs.pop(key), self.line_of.pop(key)
        place = bisect_left(line.jobs, _age(job), key=_age)
        del line.jobs[place]
        if job.expected_seconds is not None:
            del line.timed[bisect_left(line.timed, _length(job), key=_length)]
        line.untold.pop(key, None)
        if not line.jobs:
            self.sleep(line, ())
            del self.by_queue[job.queue][line.identity]
            if not self.by_queue[job.queue]:
                del self.by_queue[job.queue]
        elif place == 0:
            self.wake(line)

    def of(self, queue: str) -> Iterable[Line]:
        return self.by_queue.get(queue, {}).values()

    def all(self) -> Iterable[Line]:
        return (line for lines in self.by_queue.values() for line in lines.values())

    def sleep(self, line: Line, events: Iterable[Hashable], refusal: Hashable = None) -> None:
        self._forget_events(line)
        self.awake.pop(line, None)
        line.events, line.refusal = tuple(dict.fromkeys(events)), refusal
        for event in line.events:
            self.sleepers.setdefault(event, {})[line] = None

    def wake(self, line: Line) -> None:
        self._forget_events(line)
        self.stirred |= line not in self.awake
        self.awake[line] = None

    def announce(self, event: Hashable) -> None:
        for line in list(self.sleepers.get(event, ())):
            self.wake(line)

    def rouse(self, event: Hashable) -> None:
        """Announces room on nodes, in a way that `lull` can take back."""
        for line in self.sleepers.get(event, ()):
            self.stirred |= line not in self.awake
            self.awake[line], line.roused = None, True

    def lull(self, event: Hashable, refusal: Hashable) -> None:
        """The room has gone again, so the lines that would be refused just as before need no turn."""
        for line in self.sleepers.get(event, ()):
            if line.roused and line.refusal == refusal:
                del self.awake[line]
                line.roused, self.stirred = False, True

    def wake_all(self) -> None:
        for line in self.all():
            self.wake(line)

    def _forget_events(self, line: Line) -> None:
        for event in line.events:
            del self.sleepers[event][line]
            if not self.sleepers[event]:
                del self.sleepers[event]
        line.events, line.roused = (), False
