"""When a member loses its share of a unit: failover, eviction and descheduling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dispatcher.policies.model.binding import EvictionTimer, TargetCluster
from dispatcher.policies.model.objects import STATEFUL_SET, Ref, dig, replicas_of, status_count
from dispatcher.policies.model.spec import Failover, PlacementSpec
from dispatcher.policies.placement.eligibility import taint_seconds
from dispatcher.policies.placement.scheduling import ScheduleResult, UnitScheduler
from dispatcher.policies.placement.unit import MemberState

SETBACK_SECONDS = 600
TAINTED = "Tainted"
UNSCHEDULABLE = "Unschedulable"


@dataclass(frozen=True, slots=True)
class PendingEviction:
    trouble: EvictionTimer
    failover: Failover


def pending_eviction(
    target: TargetCluster, member: MemberState, spec: PlacementSpec, divides: bool, now: float
) -> PendingEviction | None:
    """The trouble that would move it soonest. Its clock runs only while it lasts without a break."""

    def evictions() -> Iterator[tuple[str, float | None, Failover]]:
        gently = spec.cluster_failover or Failover(0)
        if member.silent_since is not None and spec.cluster_failover:
            yield "MemberLost", member.silent_since, spec.cluster_failover
        if (seconds := taint_seconds(member.cluster, spec)) is not None:
            yield TAINTED, None, replace(gently, toleration_seconds=seconds)
        if member.draining:
            yield "Draining", None, replace(gently, toleration_seconds=0)
        if member.cluster.unavailable or target.progress is None or target.waiting:
            return
        if spec.failover and target.progress.applied and not target.available:
            yield "Unhealthy", None, spec.failover
        refused = [since for since in member.unbound.values() if since is not None]
        if (
            refused
            and not divides
            and not target.progress.ready_replicas
            and spec.deschedule_seconds is not None
        ):
            yield UNSCHEDULABLE, min(refused), replace(gently, toleration_seconds=spec.deschedule_seconds)

    def dated(cause: str, since: float | None, failover: Failover) -> PendingEviction:
        if since is None:
            since = target.trouble.since if target.trouble and target.trouble.cause == cause else now
        trouble = EvictionTimer(
            cause=cause, since=round(since, 3), due=round(since + failover.toleration_seconds, 3)
        )
        return PendingEviction(trouble, failover)

    found = [] if spec.sticky else [dated(*each) for each in evictions()]
    return min(found, key=lambda pending: pending.trouble.due, default=None)


def evict(
    scheduler: UnitScheduler, due: dict[str, PendingEviction]
) -> tuple[ScheduleResult, dict[str, PendingEviction]]:
    """Nothing leaves a member unless another takes its place, or a taint drives it out."""
    forced = {name: pending for name, pending in due.items() if pending.trouble.cause == TAINTED}
    if due.keys() - forced.keys():
        choice = scheduler.choose(leaving=due)
        newcomers = (choice.shares or {}).keys() - scheduler.current.keys()
        if any(pending.trouble.cause == UNSCHEDULABLE for pending in due.values()):
            newcomers = {name for name in newcomers if scheduler.room(name) >= (scheduler.unit.replicas or 1)}
        if newcomers or (choice.shares and scheduler.divides):
            return choice, due
    choice = scheduler.choose(leaving=forced)
    if forced and choice.shares is None:
        choice = replace(
            choice, shares={n: count for n, count in scheduler.current.items() if n not in forced}
        )
    return choice, forced


def deschedule(scheduler: UnitScheduler, choice: ScheduleResult) -> tuple[ScheduleResult, list[str]]:
    """Moves replicas that stay unschedulable, as far as there is room, and says which members they left."""
    seconds = scheduler.spec.deschedule_seconds
    if seconds is None or not scheduler.divides or choice.shares != scheduler.current:
        return choice, []
    counts = {name: count or 0 for name, count in scheduler.current.items()}
    stuck = {name: _movable(scheduler.states[name], counts[name], scheduler.now - seconds) for name in counts}
    stuck = {name: count for name, count in stuck.items() if count}
    if not stuck:
        return choice, []
    # The planner may see room that the member's scheduler doesn't, so its word there counts for nothing.
    for name in stuck:
        scheduler.set_back(name)
    room, left = sum(scheduler.room(name) for tier in choice.tiers for name in tier), []
    for name, count in sorted(stuck.items()):
        if moved := min(count, room):
            counts[name], room = counts[name] - moved, room - moved
            left.append(name)
    return replace(choice, shares=scheduler.divide_by_room(choice.tiers, counts)), left


def _movable(member: MemberState, share: int, refused_before: float) -> int:
    """How far its count can drop without taking a pod that has a node."""
    live = member.report.live if member.report else None
    if live is None or member.cluster.unavailable or replicas_of(live) != share:
        return 0  # An autoscaler or an override has the last word on its count.
    stuck = {pod for pod, since in member.unbound.items() if since is not None and since <= refused_before}
    created = status_count(live, "replicas")
    unseen = status_count(live, "observedGeneration") < (dig(live, "metadata", "generation") or 0)
    if created > share or (unseen and Ref.of(live).group == "apps"):
        return 0  # It is still shrinking, or in mid-update. The pods that it will drop must not count twice.
    if Ref.of(live).group_kind != STATEFUL_SET:
        return min(len(stuck), max(0, created - status_count(live, "readyReplicas")))
    # A StatefulSet shrinks from its last ordinal, and makes no pod after one that is stuck.
    name, first, kept = live["metadata"]["name"], dig(live, "spec", "ordinals", "start") or 0, created
    while f"{name}-{first + kept - 1}" in stuck:
        kept -= 1
    return share - kept if kept < created else 0
