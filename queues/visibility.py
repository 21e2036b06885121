"""Answers for people: where a job stands, and how each queue is doing. Nothing here changes a decision."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from queues import reasons
from queues.admission import Admission
from queues.backfill.policy import Candidate, node_scope
from queues.fitcheck.checker import FitChecker
from queues.fitcheck.results import Admissible, Blocked
from queues.model import Obstacle, PendingWorkload
from queues.pending.queue import EquivalenceClass, Precedence
from queues.quota.tree import JOBS, Queue, devices
from queues.quota.usage import WorkloadInfo

NAMED_AHEAD = 5
MAX_ESTIMATED_POSITION = 200
"""No start is estimated for a job with more than this many ahead of it."""


@dataclass(frozen=True, slots=True)
class Place:
    position: int
    """In its own queue, from 1. Jobs that can never start aren't counted."""
    ahead: tuple[str, ...]
    estimated_start: float | None
    reasons: tuple[Obstacle, ...]


@dataclass(frozen=True, slots=True)
class QueueReport:
    """Amounts and counts include the queues below."""

    name: str
    parent: str | None
    guaranteed: Mapping[str, int]
    limit: Mapping[str, int]
    usage: Mapping[str, int]
    borrowed: Mapping[str, int]
    running: int
    waiting: int
    problem: Obstacle | None
    resources: Mapping[str, str]
    """The resource that each flavor counts, for showing its amounts."""


def report(admission: Admission) -> dict[str, QueueReport]:
    def waiting(queue: Queue) -> int:
        own = sum(
            len(group.jobs)
            for group in admission.waiting.of(queue.name)
            if group.precedence is not Precedence.REPLACING
        )
        return own + sum(map(waiting, queue.children))

    def shown(queue: Queue, amounts: Mapping[str, int]) -> dict[str, int]:
        hidden = {JOBS} if "pods" in queue.limit or "pods" in queue.guaranteed else {JOBS, "pods"}
        return {name: amount for name, amount in amounts.items() if amount and name not in hidden}

    lenders = any(queue.guaranteed for queue in admission.usage.queues.values())
    return {
        name: QueueReport(
            name=name,
            parent=queue.spec.parent,
            guaranteed=queue.guaranteed,
            limit=queue.spec.limit,
            usage=shown(queue, queue.usage),
            borrowed=shown(queue, queue.borrowed()) if lenders else {},
            running=queue.usage[JOBS],
            waiting=waiting(queue),
            problem=queue.problem,
            resources={flavor.name: flavor.resource for flavor in queue.flavors.values()},
        )
        for name, queue in admission.usage.queues.items()
    }


def place(admission: Admission, key: str, now: float, *, name_all: bool = False) -> Place | None:
    """Other namespaces' jobs are named in its reasons only with `name_all`."""
    group = admission.waiting.class_of.get(key)
    if group is None:
        return None
    job, queue = admission.waiting.jobs[key], admission.usage.queue(group.queue)
    order = group.order(job)
    live = [
        o
        for o in admission.waiting.of(queue.name)
        if o is group or not (o.inadmissible or o.precedence is Precedence.REPLACING)
    ]
    counts = {other: other.before(order) for other in live}
    fronts = (
        [(o.order(j), j) for j in o.jobs[: min(count, MAX_ESTIMATED_POSITION)]] for o, count in counts.items()
    )
    ahead = [other for _, other in islice(heapq.merge(*fronts), MAX_ESTIMATED_POSITION)]
    position = sum(counts.values()) + 1
    why, blocked = _diagnose(admission, group, job, queue, now, None if name_all else job.namespace)
    start = None
    if reservation := admission.reservations.by_key.get(key):
        start = reservation.start(admission.usage, now)
    elif why == (reasons.ITS_TURN,):
        start = now
    elif blocked and not blocked.permanent and position <= MAX_ESTIMATED_POSITION:
        start = _estimate_start(admission, job, queue, ahead, blocked, now)
    return Place(position, tuple(other.key for other in ahead[:NAMED_AHEAD]), start, why)


def _diagnose(
    admission: Admission,
    group: EquivalenceClass,
    job: PendingWorkload,
    queue: Queue,
    now: float,
    reader: str | None,
) -> tuple[tuple[Obstacle, ...], Blocked | None]:
    if inadmissible_reason := admission.inadmissible_reason(job, queue):
        return (inadmissible_reason,), None
    own = admission.reservations.by_key.get(job.key)
    if own and own.preempting:
        return (reasons.awaiting_victims(own.blockers),), None
    backfill = admission.backfill
    reserved = backfill.due_before_end(job, backfill.binding(Candidate(job, group.order(job), queue)), now)
    # A room of its own has no remembered refusals, so every number is of this moment.
    checker = FitChecker(admission.planner, admission.usage)
    checker.cache.reset(sorted(admission.planner.members()))
    answer = checker.check(job, queue, reserved)
    if isinstance(answer, Blocked):
        answer = checker.unless_it_never_fits(job, answer)
    first = admission.first_in_strict_order(group, job, queue)
    strict = (reasons.in_strict_order(queue, first, reader),) if first else ()
    if isinstance(answer, Admissible):
        return strict or (reasons.ITS_TURN,), None
    ahead = (
        admission.reservations.by_scope.get(node_scope(job))
        if answer.refusal and not answer.permanent
        else None
    )
    return (*reasons.explain(answer, None if ahead is own else ahead, reader), *strict), answer


def _estimate_start(
    admission: Admission,
    job: PendingWorkload,
    queue: Queue,
    ahead: list[PendingWorkload],
    blocked: Blocked,
    now: float,
) -> float | None:
    """Play the jobs ahead against the estimates of those that run, counting only the resource that is short.

    Unknown if it depends on a job with no estimate, or on how other queues' waiting jobs will fare.
    """
    usage = admission.usage
    pool: list[WorkloadInfo]
    if blocked.excesses:
        level, resource = blocked.excesses[0].level, blocked.excesses[0].resource
        if resource in queue.flavors:
            return None
        pool, free = list(usage.under(level)), level.limit[resource] - level.usage[resource]
        rivals = (name for name in admission.waiting.by_queue if level in usage.queue(name).path)
    else:
        resource = min(devices(job.requests), default="cpu")
        members = admission.checker.cache.possible_members(job)
        pool = [info for member in members for info in usage.by_member.get(member, {}).values()]
        ahead = [other for other in ahead if other.contention_key == job.contention_key]
        free = 0
        rivals = (
            group.queue
            for group in admission.waiting.all()
            if not group.inadmissible and group.head.contention_key == job.contention_key
        )
    if any(name != queue.name for name in rivals):
        return None
    ending = [(end, a.charge[resource]) for a in pool if (end := a.workload.ends(now)) is not None]
    heapq.heapify(ending)
    clock = now
    for other in [*ahead, job]:
        need = 1 if resource == JOBS else other.requests[resource]
        reservation = admission.reservations.by_key.get(other.key)
        if reservation and reservation.spot and not blocked.excesses:
            # It has gathered some of its room already.
            free += max(0, need - sum(info.charge[resource] for info in reservation.blocking(usage)))
        while free < need:
            if not ending:
                return None
            end, amount = heapq.heappop(ending)
            clock, free = max(clock, end), free + amount
        free -= need
        if other.expected_seconds is not None:
            heapq.heappush(ending, (clock + other.expected_seconds, need))
    return clock
