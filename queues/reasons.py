"""The reasons that a pending job is given, and how often they are renewed."""

from collections.abc import Collection, Hashable

from queues.codes import Code
from queues.fitcheck.results import Blocked, LimitExceeded, codes_of
from queues.model import AdmittedWorkload, Obstacle, Obstacles, PendingWorkload, Wait
from queues.pending.queue import EquivalenceClass
from queues.quota.tree import JOBS, Queue
from queues.reservations import BackfillReservation

NO_MEMBERS = Obstacle(Code.NO_MEMBERS, "the fleet has no member clusters", "add one with `dispatcher join`")
STOPPING = Obstacle(Code.PREEMPTED, "it was preempted, and queues again once its pods have stopped")
NOT_ADMITTED = Obstacle(Code.STOPPING, "because the job is being stopped")
POD_FAILED = Obstacle(Code.PLANNING_FAILED, "because the controller failed while planning them")
ITS_TURN = Obstacle(Code.PENDING, "there is room for it, and it starts in its turn")

FRONT = 8
"""How many jobs of a class are kept up to date with temporary reasons. The rest keep their first."""


def failed(error: Exception) -> Obstacle:
    """Names only the error's type. Its text stays in the log, since that may be about anybody's objects."""
    return Obstacle(
        Code.PLANNING_FAILED,
        f"the controller failed while planning it ({type(error).__name__})",
        "it is tried again shortly, and when it is edited; an admin finds the cause in the controller's log",
    )


def title(job: PendingWorkload, reader: str | None) -> str:
    """How a job is named to the namespace `reader`. None is a reader who may see every namespace."""
    return job.name if reader in (None, job.namespace) else f"a job of queue {job.queue}"


def namespace_not_allowed(job: PendingWorkload) -> Obstacle:
    message = f"queue {job.queue} is not open to namespace {job.namespace}"
    remedy = "use another queue, or add the namespace to the queue's spec.namespaces"
    return Obstacle(Code.NAMESPACE_NOT_ALLOWED, message, remedy, permanent=True)


def unbounded(job: PendingWorkload) -> Obstacle:
    message = f"it could grow past the limit of queue {job.queue}: {job.unbounded}"
    remedy = "change that, give it a fixed size, or use a queue with no limit"
    return Obstacle(Code.UNBOUNDED_GROWTH, message, remedy, permanent=True)


def in_strict_order(queue: Queue, first: PendingWorkload, reader: str | None) -> Obstacle:
    message = f"queue {queue.name} starts jobs strictly in order, and {title(first, reader)} is first"
    return Obstacle(Code.STRICT_ORDER, message, "wait, or give it a higher priority")


def awaiting_victims(victims: Collection[str]) -> Obstacle:
    jobs = "1 job" if len(victims) == 1 else f"{len(victims)} jobs"
    message = f"its room is being cleared, with {jobs} still to stop"
    return Obstacle(Code.PREEMPTING, message, numbers={"victims": len(victims)})


def behind(reservation: BackfillReservation, reader: str | None) -> Obstacle:
    plan = reservation.plan
    kept = f"room on {plan.cluster}" if plan else f"quota in queue {reservation.levels[-1].name}"
    message = f"{kept} is kept for {title(reservation.job, reader)}, which is ahead"
    remedy = "wait, or set fleet-dispatcher.dev/expected-seconds so that it can pass if it is short enough"
    return Obstacle(Code.BEHIND_CLAIM, message, "" if reservation.preempting else remedy)


def over_limit(excess: LimitExceeded, reader: str | None) -> Obstacle:
    level, resource, charge = excess.level, excess.resource, excess.charge
    numbers = {"needed": charge[resource], "used": level.usage[resource], "limit": level.limit[resource]}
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
    if excess.reservation:
        message += f", with the rest kept for {title(excess.reservation.job, reader)}, which is ahead"
    code = Code.EXCEEDS_LIMIT if excess.permanent else Code.QUOTA_EXHAUSTED
    return Obstacle(code, message, remedy, permanent=excess.permanent, numbers=numbers)


def pods_over_limit(excess: LimitExceeded) -> Obstacle:
    message = f"for {excess.resource} within the limit of queue {excess.level.name}"
    return Obstacle(Code.QUOTA_EXHAUSTED, message)


def pods_without_room(member: str) -> Obstacle:
    return Obstacle(Code.NO_ROOM, f"for room on {member}")


def explain(blocked: Blocked, ahead: BackfillReservation | None, reader: str | None) -> Obstacles:
    """A blocked job's obstacles. `ahead` is the first reservation for the same hardware."""
    reasons = [over_limit(excess, reader) for excess in blocked.excesses]
    if blocked.refusal is not None:
        members = [reason for each in blocked.refusal.values() for reason in each] or [NO_MEMBERS]
        # If a flavor was left out for its limit, a permanent refusal on the others would mislead.
        reasons += [reason for reason in members if not (blocked.excesses and reason.permanent)]
    if reservation := (blocked.reserved[0] if blocked.reserved else ahead):
        reasons.append(behind(reservation, reader))
    return tuple(reasons)


def kind_of(obstacles: Obstacles) -> Hashable:
    """What must change before a job gets a new reason. Behind a reservation, nothing else counts."""
    codes = codes_of([obstacles])
    return Code.BEHIND_CLAIM if (Code.BEHIND_CLAIM, False) in codes else codes


def preempted(by: PendingWorkload, victim: AdmittedWorkload) -> str:
    preemptor = title(by, victim.namespace)
    if victim.queue == by.queue:
        return f"preempted by {preemptor}, whose priority is higher ({by.priority} against {victim.priority})"
    return f"preempted by {preemptor}: queue {by.queue} takes back the guarantee that {victim.queue} borrowed"


class ReasonThrottle:
    """Limits how often pending jobs are given a new reason, since each one is an API write."""

    def __init__(self) -> None:
        self._reported: dict[str, Hashable] = {}

    def forget(self, key: str) -> None:
        self._reported.pop(key, None)

    def updates(
        self, group: EquivalenceClass, first: Obstacles, rest: Obstacles, inadmissible: bool
    ) -> list[Wait]:
        """A Wait for each job whose reason has changed in kind. `first` is the head's, `rest` the others'."""
        kind = kind_of(rest)
        lasting = (inadmissible or group.inadmissible) and kind != group.kind
        followers = [job.key for job in (group.jobs if lasting else group.jobs[:FRONT])]
        news = dict.fromkeys((*followers, *group.unreported), (rest, kind))
        news[group.head.key] = first, kind_of(first)
        group.unreported.clear()
        group.kind = kind
        waits = [Wait(key, why) for key, (why, kind) in news.items() if self._reported.get(key) != kind]
        self._reported.update({wait.key: news[wait.key][1] for wait in waits})
        return waits
