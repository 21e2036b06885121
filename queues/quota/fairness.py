"""Whose turn it is: at each level of the tree, guarantees first, then the least weighted dominant share."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from jobkinds.resources import Resources
from queues.model import Request
from queues.pending.queue import Line, Tier
from queues.quota.tree import Queue, branches, dominant_share, size_of
from queues.quota.usage import Ledger

PATIENCE_SECONDS = 600.0

Stream = tuple[Iterator[Line], Callable[[Line], Any]]


def within_guarantee(job: Request, queue: Queue, levels: Iterable[Queue]) -> bool:
    """Whether a guarantee at one of these levels could cover the job, on nodes of the right flavor."""
    for level in levels:
        if not level.guaranteed:
            continue
        flavors = [
            f for f in queue.flavors.values() if f.name in level.guaranteed and f.resource in job.requests
        ]
        charges = [job.requests + Resources({f.name: job.requests[f.resource]}) for f in flavors]
        if any(level.covers(charge) for charge in charges or [job.requests]):
            return True
    return False


def turns(lines: Collection[Line], ledger: Ledger, capacity: Resources, now: float) -> Iterator[Line]:
    """The lines in the order to serve them, for as long as each stays awake and has jobs.

    The order is worked out as it goes, so it follows the shares as jobs start.
    """
    replacing: list[Line] = []
    own: defaultdict[str, list[Line]] = defaultdict(list)
    for line in lines:
        (replacing if line.tier is Tier.REPLACING else own[line.queue]).append(line)
    below: defaultdict[str | None, dict[str, Queue]] = defaultdict(dict)
    for name in own:
        path = ledger.queue(name).path
        for child, parent in zip(path, [*(queue.name for queue in path[1:]), None], strict=True):
            below[parent][child.name] = child

    def branch(queue: Queue) -> Stream:
        mine = _in_order(own[queue.name], lines, lambda line: _turn(line, queue, ledger, capacity, now))
        if queue.name in below:
            # A parent's own jobs are guaranteed nothing against its children, and share as the parent does.
            sibling: Stream = mine, lambda line: (True, *_standing(queue, line)[1:])
            mine = _merge([sibling, *map(branch, below[queue.name].values())])
        return mine, lambda line: _standing(queue, line)

    def _standing(level: Queue, line: Line) -> tuple[Any, ...]:
        queue = ledger.queue(line.queue)
        entitled = within_guarantee(line.head, queue, queue.path[: len(queue.path) - len(level.path) + 1])
        return not entitled, -level.spec.priority, level.share(capacity), -level.spec.weight, line.order()

    yield from _in_order(replacing, lines, Line.order)
    yield from _merge(map(branch, below[None].values()))


def goes_before(job: Request, queue: Queue, rival: Request, rivals: Queue, capacity: Resources) -> int:
    """Between jobs of two queues: 2 if a guarantee or the queue's priority puts the job first, 1 if its
    share does, 0 if nothing tells them apart, and the negatives if the rival is first."""
    mine, theirs = branches(queue, rivals)
    top, their_top = (mine or [queue])[-1], (theirs or [rivals])[-1]
    right = within_guarantee(job, queue, mine), top.spec.priority
    their_right = within_guarantee(rival, rivals, theirs), their_top.spec.priority
    if right != their_right:
        return 2 if right > their_right else -2
    share, their_share = top.share(capacity), their_top.share(capacity)
    return (share < their_share) - (share > their_share)


def _turn(line: Line, queue: Queue, ledger: Ledger, capacity: Resources, now: float) -> tuple[Any, ...]:
    """Within a queue: by priority and then age, until a backlog builds up.

    Among jobs that have waited long, the size of job that holds least goes first. Otherwise days of jobs of
    one size would shut out both the small ones, which cost little, and the gangs, which need a claim.
    """
    if now - line.head.created < PATIENCE_SECONDS or queue.spec.strict_order or not queue.spec.by_priority:
        return line.tier, line.rank, math.inf, line.order()
    held = ledger.by_size[queue.name, size_of(line.head.requests)]
    return line.tier, line.rank, dominant_share(held, capacity), line.order()


def _in_order(lines: list[Line], awake: Collection[Line], key: Callable[[Line], Any]) -> Iterator[Line]:
    heap = [(key(line), line) for line in lines]
    heapq.heapify(heap)
    while heap:
        line = heapq.heappop(heap)[1]
        yield line
        if line in awake:
            heapq.heappush(heap, (key(line), line))


def _merge(streams: Iterable[Stream]) -> Iterator[Line]:
    heap: list[tuple[Any, Line, Stream]] = []

    def advance(stream: Stream) -> None:
        lines, standing = stream
        if line := next(lines, None):
            heapq.heappush(heap, (standing(line), line, stream))

    for stream in streams:
        advance(stream)
    while heap:
        _, line, stream = heapq.heappop(heap)
        yield line
        advance(stream)
