"""Answers for people: where a job stands, and how each queue is doing. Nothing here changes a decision."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from queues import reasons
from queues.admission import Admission
from queues.answers import Blocked, Offer
from queues.backfill.candidates import Contender, node_scope
from queues.fit import Room
from queues.model import Obstacle, Request
from queues.pending.queue import Line, Tier
from queues.quota.tree import JOBS, Queue, devices
from queues.quota.usage import Account

NAMED_AHEAD = 5
FORESEEN = 200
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
            len(line.jobs) for line in admission.lines.of(queue.name) if line.tier is not Tier.REPLACING
        )
        return own + sum(map(waiting, queue.children))

    def shown(queue: Queue, amounts: Mapping[str, int]) -> dict[str, int]:
        hidden = {JOBS} if "pods" in queue.limit or "pods" in queue.guaranteed else {JOBS, "pods"}
        return {name: amount for name, amount in amounts.items() if amount and name not in hidden}

    lenders = any(queue.guaranteed for queue in admission.ledger.queues.values())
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
        for name, queue in admission.ledger.queues.items()
    }


def place(admission: Admission, key: str, now: float, *, name_all: bool = False) -> Place | None:
    """Other namespaces' jobs are named in its reasons only with `name_all`."""
    line = admission.lines.line_of.get(key)
    if line is None:
        return None
    job, queue = admission.lines.jobs[key], admission.ledger.queue(line.queue)
    order = line.order(job)
    live = [
        o for o in admission.lines.of(queue.name) if o is line or not (o.hopeless or o.tier is Tier.REPLACING)
    ]
    counts = {other: other.before(order) for other in live}
    fronts = ([(o.order(j), j) for j in o.jobs[: min(count, FORESEEN)]] for o, count in counts.items())
    ahead = [other for _, other in islice(heapq.merge(*fronts), FORESEEN)]
    position = sum(counts.values()) + 1
    why, blocked = _diagnose(admission, line, job, queue, now, None if name_all else job.namespace)
    start = None
    if claim := admission.claims.by_key.get(key):
        start = claim.start(admission.ledger, now)
    elif why == (reasons.ITS_TURN,):
        start = now
    elif blocked and not blocked.permanent and position <= FORESEEN:
        start = _foresee(admission, job, queue, ahead, blocked, now)
    return Place(position, tuple(other.key for other in ahead[:NAMED_AHEAD]), start, why)


def _diagnose(
    admission: Admission, line: Line, job: Request, queue: Queue, now: float, reader: str | None
) -> tuple[tuple[Obstacle, ...], Blocked | None]:
    if barred := admission.barred(job, queue):
        return (barred,), None
    own = admission.claims.by_key.get(job.key)
    if own and own.preempting:
        return (reasons.awaiting_victims(own.blockers),), None
    backfill = admission.backfill
    claims = backfill.outlasted(job, backfill.binding(Contender(job, line.order(job), queue)), now)
    # A room of its own has no remembered refusals, so every number is of this moment.
    room = Room(admission.planner, admission.ledger)
    room.nodes.reset(sorted(admission.planner.members()))
    answer = room.offer(job, queue, claims)
    if isinstance(answer, Blocked):
        answer = room.unless_it_never_fits(job, answer)
    first = admission.first_in_strict_order(line, job, queue)
    strict = (reasons.in_strict_order(queue, first, reader),) if first else ()
    if isinstance(answer, Offer):
        return strict or (reasons.ITS_TURN,), None
    ahead = (
        admission.claims.by_scope.get(node_scope(job)) if answer.refusal and not answer.permanent else None
    )
    return (*reasons.explain(answer, None if ahead is own else ahead, reader), *strict), answer


def _foresee(
    admission: Admission, job: Request, queue: Queue, ahead: list[Request], blocked: Blocked, now: float
) -> float | None:
    """Play the jobs ahead against the estimates of those that run, counting only the resource that is short.

    Unknown if it depends on a job with no estimate, or on how other queues' waiting jobs will fare.
    """
    ledger = admission.ledger
    pool: list[Account]
    if blocked.excesses:
        level, resource = blocked.excesses[0].level, blocked.excesses[0].resource
        if resource in queue.flavors:
            return None
        pool, free = list(ledger.under(level)), level.limit[resource] - level.usage[resource]
        rivals = (name for name in admission.lines.by_queue if level in ledger.queue(name).path)
    else:
        resource = min(devices(job.requests), default="cpu")
        members = admission.room.nodes.possible_members(job)
        pool = [account for member in members for account in ledger.by_member.get(member, {}).values()]
        ahead = [other for other in ahead if other.hardware == job.hardware]
        free = 0
        rivals = (
            line.queue
            for line in admission.lines.all()
            if not line.hopeless and line.head.hardware == job.hardware
        )
    if any(name != queue.name for name in rivals):
        return None
    ending = [(end, a.charge[resource]) for a in pool if (end := a.tenant.ends(now)) is not None]
    heapq.heapify(ending)
    clock = now
    for other in [*ahead, job]:
        need = 1 if resource == JOBS else other.requests[resource]
        claim = admission.claims.by_key.get(other.key)
        if claim and claim.spot and not blocked.excesses:
            # It has gathered some of its room already.
            free += max(0, need - sum(account.charge[resource] for account in claim.accounts(ledger)))
        while free < need:
            if not ending:
                return None
            end, amount = heapq.heappop(ending)
            clock, free = max(clock, end), free + amount
        free -= need
        if other.expected_seconds is not None:
            heapq.heappush(ending, (clock + other.expected_seconds, need))
    return clock
