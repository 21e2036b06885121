"""When a member loses its share of a unit: failover, eviction and descheduling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dispatcher.policies.model.binding import EvictionCause, EvictionTimer, TargetCluster
from dispatcher.policies.model.objects import STATEFUL_SET, Ref, replicas_of, status_count
from dispatcher.policies.model.spec import Failover
from dispatcher.policies.placement.eligibility import taint_seconds
from dispatcher.policies.placement.scheduling import ScheduleResult, UnitScheduler
from dispatcher.policies.placement.unit import MemberState
from jobkinds.metadata import dig

SETBACK_SECONDS = 600


@dataclass(frozen=True, slots=True)
class PendingEviction:
    """Why and when a member is to lose its share, and how its copies then go."""

    timer: EvictionTimer
    failover: Failover


def pending_evictions(scheduler: UnitScheduler) -> dict[str, PendingEviction]:
    """For each chosen member, the eviction that is due soonest. A sticky placement has none."""
    chosen = () if scheduler.spec.sticky else (each for each in scheduler.status.targets if each.chosen)
    return {each.cluster: found for each in chosen if (found := _soonest_eviction(scheduler, each))}


def _soonest_eviction(scheduler: UnitScheduler, target: TargetCluster) -> PendingEviction | None:
    """A timer runs only while its cause lasts without a break."""
    spec, member, now = scheduler.spec, scheduler.states[target.cluster], scheduler.now
    of_cluster, health = spec.cluster_failover or Failover(0), member.health

    def timed(cause: EvictionCause, since: float, due: float, failover: Failover) -> PendingEviction:
        return PendingEviction(EvictionTimer(cause=cause, since=round(since, 3), due=round(due, 3)), failover)

    def after(seconds: float, cause: EvictionCause, failover: Failover = of_cluster) -> PendingEviction:
        since = target.trouble.since if target.trouble and target.trouble.cause == cause else now
        return timed(cause, since, since + seconds, failover)

    def candidates() -> Iterator[PendingEviction]:
        lost_at = health.lost_at(spec.cluster_failover.toleration_seconds if spec.cluster_failover else None)
        if lost_at is not None:
            yield timed(EvictionCause.MEMBER_LOST, min(health.since, lost_at), lost_at, of_cluster)
        if (seconds := taint_seconds(member.cluster, spec)) is not None:
            yield after(seconds, EvictionCause.TAINTED)
        if health.draining:
            yield after(0, EvictionCause.DRAINING)
        if member.cluster.unavailable or target.progress is None or target.waiting:
            return
        if spec.failover and target.progress.applied and not target.available:
            yield after(spec.failover.toleration_seconds, EvictionCause.UNHEALTHY, spec.failover)
        since = min((each for each in member.unbound.values() if each is not None), default=None)
        moves_whole = not (scheduler.divides or target.progress.ready_replicas)
        if since is not None and moves_whole and spec.deschedule_seconds is not None:
            yield timed(EvictionCause.UNSCHEDULABLE, since, since + spec.deschedule_seconds, of_cluster)

    return min(candidates(), key=lambda each: each.timer.due, default=None)


def evict(
    scheduler: UnitScheduler, due: dict[str, PendingEviction]
) -> tuple[ScheduleResult, dict[str, PendingEviction]]:
    """Schedules without the members that are due, if others can take their place or a taint forces it."""
    forced = {name: pending for name, pending in due.items() if pending.timer.cause == EvictionCause.TAINTED}
    if due.keys() - forced.keys():
        scheduled = scheduler.choose(leaving=due)
        newcomers = (scheduled.shares or {}).keys() - scheduler.current.keys()
        if any(pending.timer.cause == EvictionCause.UNSCHEDULABLE for pending in due.values()):
            newcomers = {name for name in newcomers if scheduler.room(name) >= (scheduler.unit.replicas or 1)}
        if newcomers or (scheduled.shares and scheduler.divides):
            return scheduled, due
    scheduled = scheduler.choose(leaving=forced)
    if forced and scheduled.shares is None:
        staying = {name: count for name, count in scheduler.current.items() if name not in forced}
        scheduled = replace(scheduled, shares=staying)
    return scheduled, forced


def deschedule(scheduler: UnitScheduler, scheduled: ScheduleResult) -> tuple[ScheduleResult, list[str]]:
    """Moves replicas that stay unschedulable, as far as there is room, and says which members they left."""
    seconds = scheduler.spec.deschedule_seconds
    if seconds is None or not scheduler.divides or scheduled.shares != scheduler.current:
        return scheduled, []
    counts = {name: count or 0 for name, count in scheduler.current.items()}
    stuck = {name: _movable(scheduler.states[name], counts[name], scheduler.now - seconds) for name in counts}
    stuck = {name: count for name, count in stuck.items() if count}
    if not stuck:
        return scheduled, []
    # The planner may see room that the member's scheduler doesn't, so that room doesn't count.
    for name in stuck:
        scheduler.set_back(name)
    room, left = sum(scheduler.room(name) for tier in scheduled.tiers for name in tier), []
    for name, count in sorted(stuck.items()):
        if moved := min(count, room):
            counts[name], room = counts[name] - moved, room - moved
            left.append(name)
    return replace(scheduled, shares=scheduler.divide_by_room(scheduled.tiers, counts)), left


def _movable(member: MemberState, share: int, refused_before: float) -> int:
    """How far the member's replicas can drop without taking a pod that has a node."""
    live = member.live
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
