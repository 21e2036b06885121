"""What a waiting job is told."""

from collections.abc import Collection, Hashable

from queues.answers import Blocked, Excess
from queues.claims import Claim
from queues.model import Obstacle, Request
from queues.tree import JOBS, Queue

BEHIND_CLAIM = "BehindClaim"
NO_MEMBERS = Obstacle("NoMembers", "the fleet has no member clusters", "add one with `dispatcher join`")
STOPPING = Obstacle("Preempted", "it was preempted, and queues again once its pods have stopped")
ITS_TURN = Obstacle("Pending", "there is room for it, and it starts in its turn")


def namespace_not_allowed(job: Request) -> Obstacle:
    return Obstacle(
        "NamespaceNotAllowed",
        f"queue {job.queue} is not open to namespace {job.namespace}",
        "use another queue, or add the namespace to the queue's spec.namespaces",
        permanent=True,
    )


def in_strict_order(queue: Queue, first: Request) -> Obstacle:
    return Obstacle(
        "StrictOrder",
        f"queue {queue.name} starts jobs strictly in order, and {first.name} is first",
        "wait, or give it a higher priority",
    )


def awaiting_victims(victims: Collection[str]) -> Obstacle:
    jobs = "1 job" if len(victims) == 1 else f"{len(victims)} jobs"
    return Obstacle(
        "Preempting",
        f"its room is being cleared, with {jobs} still to stop",
        numbers={"victims": len(victims)},
    )


def behind(claim: Claim) -> Obstacle:
    kept = f"room on {claim.spot.member}" if claim.spot else f"quota in queue {claim.levels[-1].name}"
    remedy = "wait, or set fleet-dispatcher.dev/expected-seconds so that it can pass if it is short enough"
    return Obstacle(
        BEHIND_CLAIM,
        f"{kept} is kept for {claim.job.name}, which is ahead",
        "" if claim.preempting else remedy,
    )


def over_limit(excess: Excess) -> Obstacle:
    level, resource = excess.level, excess.resource
    numbers = {
        "needed": excess.charge[resource],
        "used": level.usage[resource],
        "limit": level.limit[resource],
    }
    needed, used, limit = (level.show(resource, amount) for amount in numbers.values())
    if resource == JOBS:
        message = f"queue {level.name} allows {limit} running jobs, and has {used}"
        remedy = "wait for one to end, or raise the queue's spec.maxRunning"
    elif excess.permanent:
        message = f"it needs {needed} {resource}, more than the whole limit of queue {level.name}, {limit}"
        remedy = "ask for less, use another queue, or raise the queue's spec.limit"
    else:
        message = f"it needs {needed} {resource}, and queue {level.name} uses {used} of its limit of {limit}"
        remedy = "wait for the queue's jobs to end, or raise its spec.limit"
    if excess.claim:
        message += f", with the rest kept for {excess.claim.job.name}, which is ahead"
    code = "ExceedsLimit" if excess.permanent else "QuotaExhausted"
    return Obstacle(code, message, remedy, permanent=excess.permanent, numbers=numbers)


def explain(blocked: Blocked, ahead: Claim | None) -> tuple[Obstacle, ...]:
    """`ahead` is the claim that is first in line for the same hardware."""
    reasons = [over_limit(excess) for excess in blocked.excesses]
    if blocked.refusal is not None:
        members = [reason for each in blocked.refusal.values() for reason in each] or [NO_MEMBERS]
        # With some flavors ruled out by their limits, that the rest will never do is no news.
        reasons += [reason for reason in members if not (blocked.excesses and reason.permanent)]
    if claim := (blocked.claims[0] if blocked.claims else ahead):
        reasons.append(behind(claim))
    return tuple(reasons)


def kind_of(reasons: Collection[Obstacle]) -> Hashable:
    """What must change before a job is told again. Behind a claim, the members' details come and go."""
    kinds = frozenset((reason.code, reason.permanent) for reason in reasons)
    return BEHIND_CLAIM if (BEHIND_CLAIM, False) in kinds else kinds


def preempted(by: Request, victim_queue: Queue, victim_priority: int) -> str:
    if victim_queue.name == by.queue:
        return f"preempted by {by.name}, whose priority is higher ({by.priority} against {victim_priority})"
    return (
        f"preempted by {by.name}: queue {by.queue} takes back the guarantee that {victim_queue.name} borrowed"
    )
