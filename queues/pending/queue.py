"""Pending jobs, in classes of jobs that are alike, so that work is done per class and not per job.

A class whose first job can't start is parked on the events that could help it, as in kube-scheduler's pool of
unschedulable pods, and costs nothing until one of them happens.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from queues.events import Event
from queues.model import PendingWorkload

Order = tuple[int, int, float, str]


class Precedence(IntEnum):
    REPLACING = 0
    """The job is admitted, and is being moved."""
    RECOVERING = 1
    ORDINARY = 2


@dataclass(eq=False, slots=True)
class EquivalenceClass:
    """Pending jobs with the same queue, namespace, priority and pods. Only the first is usually tried."""

    identity: Hashable
    queue: str
    precedence: Precedence
    rank: int
    """Minus the priority, or 0 in a queue that orders by age alone."""
    jobs: list[PendingWorkload] = field(default_factory=list)
    """Oldest first."""
    timed: list[PendingWorkload] = field(default_factory=list)
    """The jobs with an estimate, shortest first."""
    unreported: dict[str, None] = field(default_factory=dict)
    """Jobs that haven't been given a reason."""
    kind: Hashable = None
    """The kind of reason that the jobs were last given."""
    inadmissible: bool = False
    """The jobs can't start until someone changes them, their queue or the fleet."""
    events: tuple[Event, ...] = ()
    refusal: Hashable = None
    """The members' codes when the class was parked, if nothing else stood in its way."""
    tentative: bool = False
    """The class is active only for room that another may take first, so it keeps its events."""

    @property
    def head(self) -> PendingWorkload:
        return self.jobs[0]

    @property
    def replacing(self) -> bool:
        return self.precedence is Precedence.REPLACING

    def order(self, job: PendingWorkload | None = None) -> Order:
        """The place of a job, by default the first, within its queue."""
        job = job or self.jobs[0]
        return self.precedence, self.rank, job.created, job.key

    def before(self, order: Order) -> int:
        """How many of the class's jobs are ahead of that place."""
        return bisect_left(self.jobs, order, key=self.order)


def _age(job: PendingWorkload) -> tuple[float, str]:
    return job.created, job.key


def _length(job: PendingWorkload) -> tuple[float, float, str]:
    return job.expected_seconds or 0, job.created, job.key


class PendingQueue:
    """All equivalence classes. Each is active, and so due a turn, or parked on some events."""

    def __init__(self) -> None:
        self.jobs: dict[str, PendingWorkload] = {}
        self.class_of: dict[str, EquivalenceClass] = {}
        self.by_queue: dict[str, dict[Hashable, EquivalenceClass]] = {}
        self.active: dict[EquivalenceClass, None] = {}
        self.parked: dict[Event, dict[EquivalenceClass, None]] = {}
        self.order_changed = False
        """Set when a class becomes active or gains a job, which may change whose turn it is."""

    def add(self, job: PendingWorkload, precedence: Precedence, rank: int, *, alone: bool) -> None:
        alike = job.cache_key, job.requests, job.namespace, job.priority, job.may_preempt, precedence
        identity = job.key if alone else alike
        groups = self.by_queue.setdefault(job.queue, {})
        if (group := groups.get(identity)) is None:
            group = groups[identity] = EquivalenceClass(identity, job.queue, precedence, rank)
        self.jobs[job.key], self.class_of[job.key] = job, group
        insort(group.jobs, job, key=_age)
        if job.expected_seconds is not None:
            insort(group.timed, job, key=_length)
        group.unreported[job.key] = None
        self.activate(group)
        self.order_changed = True

    def reinsert(self, key: str, *, alone: bool) -> None:
        if group := self.class_of.get(key):
            job = self.jobs[key]
            self.remove(key)
            self.add(job, group.precedence, group.rank, alone=alone)

    def remove(self, key: str) -> None:
        job, group = self.jobs.pop(key), self.class_of.pop(key)
        place = bisect_left(group.jobs, _age(job), key=_age)
        del group.jobs[place]
        if job.expected_seconds is not None:
            del group.timed[bisect_left(group.timed, _length(job), key=_length)]
        group.unreported.pop(key, None)
        if not group.jobs:
            self.park(group, ())
            del self.by_queue[job.queue][group.identity]
            if not self.by_queue[job.queue]:
                del self.by_queue[job.queue]
        elif place == 0:
            self.activate(group)

    def of(self, queue: str) -> Iterable[EquivalenceClass]:
        return self.by_queue.get(queue, {}).values()

    def competing_with(self, group: EquivalenceClass) -> list[EquivalenceClass]:
        """This class, and the others in its queue whose jobs are new and could start."""
        return [g for g in self.of(group.queue) if g is group or not (g.inadmissible or g.replacing)]

    def all(self) -> Iterable[EquivalenceClass]:
        return (group for groups in self.by_queue.values() for group in groups.values())

    def park(self, group: EquivalenceClass, events: Iterable[Event], refusal: Hashable = None) -> None:
        self._forget_events(group)
        self.active.pop(group, None)
        group.events, group.refusal = tuple(dict.fromkeys(events)), refusal
        for event in group.events:
            self.parked.setdefault(event, {})[group] = None

    def activate(self, group: EquivalenceClass) -> None:
        self._forget_events(group)
        self.order_changed |= group not in self.active
        self.active[group] = None

    def requeue_on(self, event: Event) -> None:
        for group in list(self.parked.get(event, ())):
            self.activate(group)

    def requeue_tentatively(self, event: Event) -> None:
        """Activates the classes that wait for room on nodes, in a way that `undo_requeue` can take back."""
        for group in self.parked.get(event, ()):
            self.order_changed |= group not in self.active
            self.active[group], group.tentative = None, True

    def undo_requeue(self, event: Event, refusal: Hashable) -> None:
        """The room has gone again, so the classes that would be refused just as before need no turn."""
        for group in self.parked.get(event, ()):
            if group.tentative and group.refusal == refusal:
                del self.active[group]
                group.tentative, self.order_changed = False, True

    def activate_all(self) -> None:
        for group in self.all():
            self.activate(group)

    def _forget_events(self, group: EquivalenceClass) -> None:
        for event in group.events:
            del self.parked[event][group]
            if not self.parked[event]:
                del self.parked[event]
        group.events, group.tentative = (), False
