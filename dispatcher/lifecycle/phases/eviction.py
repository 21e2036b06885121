"""Ending an attempt: when to stop it, when it is gone, and what comes after."""

from collections.abc import Mapping

from dispatcher.api.dispatch import Departure, DispatchStatus, Phase, Placement
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.observe.member_health import MemberHealth
from dispatcher.lifecycle.observe.pods import JobPod
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.lifecycle.phases.reserving import begin, is_held
from dispatcher.lifecycle.phases.status_builder import StatusBuilder

CLUSTER_LOST = "ClusterLost"
PREEMPTED = "QueuePreempted"

# A spot notice can be as short as 30 s, and most of that is for the checkpoint.
_REPLACEMENT_SECONDS = 5
_AVOID_SECONDS = 600
_STEADY_SECONDS = 600
_FREE_FAILOVERS = 2
_LONGEST_BACKOFF = 300
_NEVER_CREATED = ("Edited", "Refused")


def leave(step: StatusBuilder, departure: Departure) -> None:
    """Records why the attempt must end."""
    earlier = step.status.departure
    final = departure.failover and step.status.failovers >= step.job.options.max_failovers
    if earlier and earlier.failover and departure.failover and not earlier.patient:
        # The loss that a warning foretold is the same disruption.
        departure = earlier.replace(stopping_since=departure.stopping_since, leader_hit=departure.leader_hit)
    else:
        event = "Disrupted" if departure.failover else "Leaving"
        step.note(event, departure.message[:1].upper() + departure.message[1:], cause=departure.cause)
    step.set(departure=departure.replace(final=final, stopping_since=None))
    if final or departure.by or departure.to:
        step.set(next=None)
    if departure.failover and step.status.cluster:
        step.set(phase=Phase.RECOVERING)
        if not any(each.cluster == step.status.cluster and each.barred for each in step.status.setbacks):
            step.shun(step.status.cluster, departure.cause, departure.message, _AVOID_SECONDS)
    if departure.stopping_since:
        _begin_stopping(step)


def give_way(step: StatusBuilder) -> None:
    """A job that is preempted while it stops for another cause gets no replacement, and queues again."""
    departure, preemption = step.status.departure, step.seen.ruling.preemption
    if preemption and departure and departure.stopping_since and not departure.by:
        step.note("Leaving", preemption.message[:1].upper() + preemption.message[1:], cause=PREEMPTED)
        step.set(departure=departure.replace(by=preemption.by), next=None, recovering=False)


def depart(step: StatusBuilder) -> None:
    placement, departure = step.status.placement, step.status.departure
    if placement is None or departure is None:
        return
    if not departure.stopping_since:
        if not _may_stop(step, departure):
            return
        _begin_stopping(step)
    if is_lost(step, placement) or _is_gone(placement, step.site(placement)):
        _end_attempt(step)


def is_declared_lost(step: StatusBuilder, placement: Placement) -> bool:
    standing = step.site(placement).standing
    if standing.removed:
        return step.job.confirmed_lost == f"{placement.attempt}/{placement.cluster}"
    return standing.declared_lost


def is_lost(step: StatusBuilder, placement: Placement) -> bool:
    """Whether the job may treat a member that doesn't answer as if nothing ran there."""
    standing = step.site(placement).standing
    return is_declared_lost(step, placement) or _is_overdue(placement, standing, step.clock)


def is_written_off(placement: Placement, standing: MemberHealth, clock: Deadlines) -> bool:
    """The same, for a job that has ended or was deleted."""
    return standing.declared_lost or _is_overdue(placement, standing, clock)


def awaits_removed_member(status: DispatchStatus, sites: Mapping[str, JobOnMember], clock: Deadlines) -> bool:
    """Whether a deleted job's pods may still run where a MemberCluster was deleted, and may be applied again.

    The wait ends by itself even under `Wait`, since nothing is left on which to confirm the loss.
    """
    if (placement := status.placement) is None or status.phase.finished:
        return False
    standing = sites[placement.cluster].standing
    return standing.removed and not clock.reached(standing.since + placement.loss_seconds)


def _is_overdue(placement: Placement, standing: MemberHealth, clock: Deadlines) -> bool:
    if standing.lost_since is None or placement.waits_for_member:
        return False
    return clock.reached(max(standing.since + placement.loss_seconds, standing.hold_until))


def is_stranded(pod: JobPod, site: JobOnMember) -> bool:
    """No kubelet will ever finish its deletion."""
    return pod.node is not None and site.health_under(pod).lost


def _may_stop(step: StatusBuilder, departure: Departure) -> bool:
    placement, replacement = step.status.placement, step.status.next
    # A job that has just failed by itself must not get another attempt out of a move.
    if placement and placement.failing_since and not departure.failover:
        return False
    if replacement and is_held(replacement, step.site(replacement)):
        return True
    if departure.patient:
        return False
    return bool(step.status.obstacles) or step.clock.reached(departure.at + _REPLACEMENT_SECONDS)


def _begin_stopping(step: StatusBuilder) -> None:
    status = step.status
    assert status.departure and status.placement
    departure, ran_since = status.departure, status.placement.running_at
    step.set(phase=Phase.RECOVERING, departure=departure.replace(stopping_since=step.now))
    if ran_since and departure.cause != "Suspended":
        step.set(disrupted_at=step.now if departure.patient and not departure.failover else departure.at)
    step.set(recovering=departure.by is None and departure.cause != "Suspended")
    site = step.site(status.placement)
    if step.job.carry and departure.failover and (copy := site.copy_of(status.placement)):
        step.set(carried_labels=step.job.carry(copy.status))
    if departure.failover and not departure.final:
        streak = 1 if ran_since and step.now - ran_since > _STEADY_SECONDS else status.streak + 1
        step.set(failovers=status.failovers + 1, streak=streak)
        if streak > _FREE_FAILOVERS and not status.next:
            step.set(not_before=step.now + min(2 ** min(streak - _FREE_FAILOVERS - 1, 16), _LONGEST_BACKOFF))


def _is_gone(placement: Placement, site: JobOnMember) -> bool:
    if not site.standing.connected or site.busy or site.copy_of(placement):
        return False
    return not any(pod.alive and not is_stranded(pod, site) for pod in site.gang_of(placement))


def _end_attempt(step: StatusBuilder) -> None:
    status = step.status
    assert status.departure
    departure, attempt = status.departure, status.attempt
    step.set(placement=None, departure=None)
    if departure.final:
        limit = f"max-failovers ({step.job.options.max_failovers})"
        step.finish(Phase.FAILED, "TooManyFailovers", f"Gave up at {limit}: {departure.message}")
        return
    if departure.cause not in _NEVER_CREATED:
        step.note("Stopped", f"Attempt {attempt} is over", cause=departure.cause)
        step.set(attempt=attempt + 1)
    if status.next:
        begin(step, status.next)
