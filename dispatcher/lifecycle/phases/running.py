"""The Starting and Running phases: whether the attempt has ended, must leave, or has made progress."""

from collections import Counter
from typing import Any

from dispatcher.api.dispatch import Departure, Phase
from dispatcher.api.enums import Cause, HistoryEvent
from dispatcher.api.member import Contact
from dispatcher.lifecycle.observe.disruption import Attempt, failover
from dispatcher.lifecycle.observe.pods import PodStage
from dispatcher.lifecycle.phases import starting
from dispatcher.lifecycle.phases.eviction import is_declared_lost, is_lost, record_departure
from dispatcher.lifecycle.phases.status_builder import StatusBuilder
from jobkinds.kind import State

_LOG_SECONDS = 5


def check_attempt(builder: StatusBuilder) -> None:
    placement, departure = builder.status.placement, builder.status.departure
    if placement is None or not placement.started_at:
        return
    member = builder.member_of(placement)
    attempt = Attempt(placement, member, builder.deadlines) if member.health.connected else None
    if departure and departure.stopping_since:
        if attempt:
            _finish_if_completed(builder, attempt, departure)
    elif attempt is None:
        _update_departure(builder, _suspend_or_preempt(builder) or _member_loss(builder))
    elif loss := _fatal_loss(builder, attempt):
        _fail_over_now(builder, loss)
    elif attempt.outcome.state is State.SUCCEEDED:
        builder.finish(Phase.SUCCEEDED, Cause.SUCCEEDED, f"Succeeded on {placement.cluster}")
    elif attempt.outcome.state is State.FAILED:
        _judge_failure(builder, attempt)
    else:
        _record_progress(builder, attempt)
        wanted = _suspend_or_preempt(builder) or _start_failure(builder, attempt)
        _update_departure(builder, wanted or _advance_notice(builder, attempt) or _requested_move(builder))


def _update_departure(builder: StatusBuilder, wanted: Departure | None) -> None:
    """Records a new departure, keeps one that is under way, or calls it off when its cause has passed."""
    current, placement = builder.status.departure, builder.placement
    if wanted:
        if not current or (wanted.cause, wanted.to) != (current.cause, current.to) or wanted.stopping_since:
            record_departure(builder, wanted)
    elif current:
        builder.set(
            departure=None, next=None, phase=Phase.RUNNING if placement.running_at else Phase.STARTING
        )
        message = f"It stays on {placement.cluster} after all"
        builder.record_event(HistoryEvent.STAYS, message, cause=current.cause)


def _finish_if_completed(builder: StatusBuilder, attempt: Attempt, departure: Departure) -> None:
    """A job that finished just before we stopped it must not run again."""
    outcome = attempt.outcome
    doubtful = attempt.false_success() or (departure.leader_hit and not attempt.really_succeeded)
    if outcome.state is State.SUCCEEDED and not doubtful:
        builder.finish(Phase.SUCCEEDED, Cause.SUCCEEDED, f"Succeeded on {attempt.placement.cluster}")
    elif outcome.expired and departure.cause == Cause.POD_DELETED:
        builder.finish(Phase.FAILED, Cause.DEADLINE_EXCEEDED, outcome.message)


def _fatal_loss(builder: StatusBuilder, attempt: Attempt) -> Departure | None:
    if attempt.outcome.state is State.SUCCEEDED:
        return attempt.false_success()
    return attempt.fatal_loss() or _loss_before_failure(builder, attempt)


def _loss_before_failure(builder: StatusBuilder, attempt: Attempt) -> Departure | None:
    """A job that fails soon after losing a pod is moved, even if it should have survived that loss."""
    if attempt.outcome.state is not State.FAILED or attempt.outcome.expired:
        return None
    loss, recorded = attempt.latest_loss(), attempt.placement.last_loss
    if loss is None and recorded:
        loss = failover(Cause.POD_LOST, "it failed soon after losing a pod", recorded)
    recent = (attempt.placement.failing_since or builder.now) - builder.settings.verdict_seconds
    return loss if loss and loss.at >= recent else attempt.warning()


def _judge_failure(builder: StatusBuilder, attempt: Attempt) -> None:
    """Ranks often crash before a peer's loss shows, so the peers must be accounted for first."""
    since = attempt.placement.failing_since or builder.now
    builder.set_on_placement(failing_since=since)
    pod, outcome = attempt.first_crash, attempt.outcome
    in_doubt = not outcome.expired and attempt.unaccounted_for(since)
    # Even with no pod in doubt, the pods' watch may be behind the job's.
    if not builder.reached(since + (builder.settings.verdict_seconds if in_doubt else attempt.lag_seconds)):
        return
    if loss := attempt.unseen_failed_pod():
        _fail_over_now(builder, loss)
    elif pod is None or pod.crash is None:
        cause = Cause.DEADLINE_EXCEEDED if outcome.expired else Cause.JOB_FAILED
        builder.finish(Phase.FAILED, cause, outcome.message or "Failed")
    elif attempt.member.has_read_log(pod) or builder.reached(since + _LOG_SECONDS):
        code, log = pod.crash.exit_code, attempt.member.last_lines.get(pod.uid, (None, ""))[1] or None
        ending = f"exited with code {code} ({pod.crash.reason})" if code else f"failed ({pod.crash.reason})"
        message = f"Pod {pod.name} {ending} on {attempt.placement.cluster}"
        builder.finish(Phase.FAILED, Cause.JOB_FAILED, message, pod=pod.name, exit_code=code, log=log)


def _record_progress(builder: StatusBuilder, attempt: Attempt) -> None:
    placement = attempt.placement
    newest = max((pod.created for pod in attempt.pods), default=0)
    if not placement.running_at and starting.has_started(builder, attempt):
        lost = builder.status.disrupted_at and round(builder.now - builder.status.disrupted_at, 3)
        builder.set(phase=Phase.RUNNING, data_cluster=placement.cluster, disrupted_at=None, recovering=False)
        builder.set_on_placement(running_at=builder.now, newest_pod=newest)
        builder.record_event(HistoryEvent.RUNNING, f"Running on {placement.cluster}", lost_seconds=lost)
    elif placement.running_at and attempt.first_crash and not placement.sequential:
        builder.set_on_placement(newest_pod=max(newest, placement.newest_pod or 0))
    if not attempt.leader_done and any(pod.stage is PodStage.SUCCEEDED for pod in attempt.pods):
        builder.set_on_placement(winding_down=True)
    # Stored times lose their last digits.
    if (loss := attempt.latest_loss()) and loss.at > (placement.last_loss or 0) + 0.001:
        builder.set_on_placement(last_loss=loss.at)
        message = f"It {loss.message}, which is replaced in place"
        builder.record_event(HistoryEvent.POD_LOST, message, cause=loss.cause)
    # Gated pods count too, so that this is stored before they are let through.
    alive = Counter(pod.role for pod in attempt.pods if pod.alive)
    grown = {role.role: alive[role.role] for role in placement.roles if alive[role.role] > role.count}
    builder.set_on_placement(failing_since=None, grown=grown)


def _suspend_or_preempt(builder: StatusBuilder) -> Departure | None:
    if builder.job.suspended:
        return _stop(builder, Cause.SUSPENDED, "its owner suspended it")
    if preemption := builder.snapshot.scheduling.preemption:
        return _stop(builder, Cause.QUEUE_PREEMPTED, preemption.message, by=preemption.by)
    return None


def _start_failure(builder: StatusBuilder, attempt: Attempt) -> Departure | None:
    placement, member = attempt.placement, attempt.member
    if member.copy_of(placement) is None and not member.busy:
        if placement.running_at or attempt.pods:
            return _stop(builder, Cause.COPY_DELETED, "its copy was deleted on the member", failover=True)
        if builder.job.digest != placement.job_digest:
            return _stop(builder, Cause.EDITED, "it was edited before it was created")
        if refusal := member.refusals.get(placement.serial):
            builder.bar_refusing_member(placement.cluster, refusal)
            return _stop(builder, Cause.REFUSED, refusal.message)
    if sizes := starting.outgrown(attempt):
        builder.set(observed_requests=builder.status.observed_requests | sizes)
        builder.set(observed_digest=placement.job_digest)
        message = f"its {' and '.join(sizes)} pods are larger than the room held for them"
        return _stop(builder, Cause.OUTGROWN, message)
    if node := starting.crowded(attempt):
        return _stop(builder, Cause.CROWDED, f"other pods took its pod slots on {node}")
    if not attempt.leader_done and (timeout := starting.start_timeout(builder, attempt)):
        return _stop(builder, *timeout, failover=True)
    return None


def _advance_notice(builder: StatusBuilder, attempt: Attempt) -> Departure | None:
    # With no failover left, its best chance is to finish before the node goes.
    return attempt.warning() if builder.status.failovers < builder.job.options.max_failovers else None


def _requested_move(builder: StatusBuilder) -> Departure | None:
    placement, move, now = builder.placement, builder.job.move, builder.now
    if move and move[0] == placement.attempt and move[1] != placement.cluster:
        return Departure(
            cause=Cause.MOVED, message="a person asked for a move", at=now, patient=True, to=move[1]
        )
    if builder.member_of(placement).health.draining:
        return Departure(
            cause=Cause.DRAINED, message=f"{placement.cluster} is being drained", at=now, patient=True
        )
    return None


def _member_loss(builder: StatusBuilder) -> Departure | None:
    placement, health = builder.placement, builder.member_of(builder.placement).health
    if health.contact is Contact.CONNECTING:
        return builder.status.departure
    if not is_lost(builder, placement):
        return None
    if is_declared_lost(builder, placement):
        if health.removed:
            return _stop(builder, Cause.MEMBER_LEFT, f"{placement.cluster} left the fleet")
        message = f"a person confirmed that {placement.cluster} is lost"
        return _stop(builder, Cause.CLUSTER_LOST, message, failover=True)
    # The attempt may well be healthy, so it is given up only for room elsewhere.
    message = f"{placement.cluster} has been silent for over {builder.job.options.cluster_loss_seconds} s"
    return Departure(cause=Cause.CLUSTER_LOST, message=message, at=builder.now, failover=True, patient=True)


def _fail_over_now(builder: StatusBuilder, departure: Departure) -> None:
    record_departure(builder, departure.replace(stopping_since=builder.now))


def _stop(builder: StatusBuilder, cause: Cause, message: str, **details: Any) -> Departure:
    return Departure(cause=cause, message=message, at=builder.now, stopping_since=builder.now, **details)
