"""Watching over an attempt: has it ended, must it leave, or has it started?"""

from collections import Counter
from typing import Any

from dispatcher.api.dispatch import Departure, Phase
from dispatcher.api.member import Contact
from dispatcher.lifecycle.observe.disruption import Attempt, Evidence
from dispatcher.lifecycle.observe.pods import DELETED, PodStage
from dispatcher.lifecycle.phases import starting
from dispatcher.lifecycle.phases.eviction import CLUSTER_LOST, PREEMPTED, is_declared_lost, is_lost, leave
from dispatcher.lifecycle.phases.reserving import REFUSED_SECONDS
from dispatcher.lifecycle.phases.status_builder import StatusBuilder
from jobkinds.kind import State

_LOG_SECONDS = 5


def supervise(step: StatusBuilder) -> None:
    placement, departure = step.status.placement, step.status.departure
    if placement is None or not placement.started_at:
        return
    site = step.site(placement)
    attempt = Attempt(placement, site, step.clock) if site.standing.connected else None
    if departure and departure.stopping_since:
        if attempt:
            _accept_last_word(step, attempt, departure)
    elif attempt is None:
        _settle_on(step, _order(step) or _silence(step))
    elif attempt.outcome.state is State.SUCCEEDED:
        _judge_success(step, attempt)
    elif evidence := attempt.breakage() or _loss_before_failure(step, attempt):
        leave(step, _failover(step, evidence, now=True))
    elif attempt.outcome.state is State.FAILED:
        _judge_failure(step, attempt)
    else:
        _record_progress(step, attempt)
        _settle_on(
            step, _order(step) or _false_start(step, attempt) or _warning(step, attempt) or _request(step)
        )


def _settle_on(step: StatusBuilder, wanted: Departure | None) -> None:
    """Keeps a departure that is under way, or calls it off when its cause has passed."""
    current, placement = step.status.departure, step.status.placement
    assert placement
    if wanted and (
        not current or (wanted.cause, wanted.to) != (current.cause, current.to) or wanted.stopping_since
    ):
        leave(step, wanted)
    elif current and not wanted:
        step.set(departure=None, next=None, phase=Phase.RUNNING if placement.running_at else Phase.STARTING)
        step.note("Stays", f"It stays on {placement.cluster} after all", cause=current.cause)


def _accept_last_word(step: StatusBuilder, attempt: Attempt, departure: Departure) -> None:
    """A job that finished just before we stopped it must not run again."""
    outcome = attempt.outcome
    doubtful = attempt.false_success() or (departure.leader_hit and not attempt.earned_success)
    if outcome.state is State.SUCCEEDED and not doubtful:
        step.finish(Phase.SUCCEEDED, "Succeeded", f"Succeeded on {attempt.placement.cluster}")
    elif outcome.expired and departure.cause == DELETED.cause:
        step.finish(Phase.FAILED, "DeadlineExceeded", outcome.message)


def _loss_before_failure(step: StatusBuilder, attempt: Attempt) -> Evidence | None:
    """Disruption outranks exit codes, even a loss that the job should have survived."""
    if attempt.outcome.state is not State.FAILED or attempt.outcome.expired:
        return None
    loss, recorded = attempt.latest_loss(), attempt.placement.last_loss
    if loss is None and recorded:
        loss = Evidence("PodLost", "it failed soon after losing a pod", recorded)
    recent = (attempt.placement.failing_since or step.now) - step.settings.verdict_seconds
    return loss if loss and loss.at >= recent else attempt.warning()


def _judge_success(step: StatusBuilder, attempt: Attempt) -> None:
    if evidence := attempt.false_success():
        leave(step, _failover(step, evidence, now=True))
    else:
        step.finish(Phase.SUCCEEDED, "Succeeded", f"Succeeded on {attempt.placement.cluster}")


def _judge_failure(step: StatusBuilder, attempt: Attempt) -> None:
    """Ranks often crash before a peer's loss shows, so the peers must be accounted for first."""
    since = attempt.placement.failing_since or step.now
    step.amend_placement(failing_since=since)
    pod, outcome = attempt.first_crash, attempt.outcome
    in_doubt = not outcome.expired and attempt.unaccounted_for(since)
    # Even with no pod in doubt, the pods' watch may be behind the job's.
    if not step.clock.reached(since + (step.settings.verdict_seconds if in_doubt else attempt.lag_seconds)):
        return
    if evidence := attempt.vanished_culprit():
        leave(step, _failover(step, evidence, now=True))
    elif pod is None or pod.crash is None:
        step.finish(
            Phase.FAILED, "DeadlineExceeded" if outcome.expired else "JobFailed", outcome.message or "Failed"
        )
    elif pod.uid in attempt.site.last_lines or step.clock.reached(since + _LOG_SECONDS):
        code, log = pod.crash.exit_code, attempt.site.last_lines.get(pod.uid) or None
        ending = f"exited with code {code} ({pod.crash.reason})" if code else f"failed ({pod.crash.reason})"
        message = f"Pod {pod.name} {ending} on {attempt.placement.cluster}"
        step.finish(Phase.FAILED, "JobFailed", message, pod=pod.name, exit_code=code, log=log)


def _record_progress(step: StatusBuilder, attempt: Attempt) -> None:
    placement = attempt.placement
    newest = max((pod.created for pod in attempt.pods), default=0)
    if not placement.running_at and starting.has_started(step, attempt):
        lost = step.status.disrupted_at and round(step.now - step.status.disrupted_at, 3)
        step.set(phase=Phase.RUNNING, data_cluster=placement.cluster, disrupted_at=None, recovering=False)
        step.amend_placement(running_at=step.now, newest_pod=newest)
        step.note("Running", f"Running on {placement.cluster}", lost_seconds=lost)
    elif placement.running_at and attempt.first_crash and not placement.sequential:
        step.amend_placement(newest_pod=max(newest, placement.newest_pod or 0))
    if not attempt.leader_done and any(pod.stage is PodStage.SUCCEEDED for pod in attempt.pods):
        step.amend_placement(winding_down=True)
    # Stored times lose their last digits.
    if (loss := attempt.latest_loss()) and loss.at > (placement.last_loss or 0) + 0.001:
        step.amend_placement(last_loss=loss.at)
        step.note("PodLost", f"It {loss.message}, which is replaced in place", cause=loss.cause)
    # Gated pods count too, so that this is stored before they are let through.
    alive = Counter(pod.role for pod in attempt.pods if pod.alive)
    grown = {role.role: alive[role.role] for role in placement.roles if alive[role.role] > role.count}
    step.amend_placement(failing_since=None, grown=grown)


def _order(step: StatusBuilder) -> Departure | None:
    if step.job.suspended:
        return _stop(step, "Suspended", "its owner suspended it")
    if preemption := step.seen.ruling.preemption:
        return _stop(step, PREEMPTED, preemption.message, by=preemption.by)
    return None


def _false_start(step: StatusBuilder, attempt: Attempt) -> Departure | None:
    placement, site = attempt.placement, attempt.site
    if site.copy_of(placement) is None and not site.busy:
        if placement.running_at or attempt.pods:
            return _stop(step, "CopyDeleted", "its copy was deleted on the member", failover=True)
        if step.job.digest != placement.job_digest:
            return _stop(step, "Edited", "it was edited before it was created")
        if refusal := site.refusals.get(placement.serial):
            step.shun(placement.cluster, "Refused", refusal, REFUSED_SECONDS, barred=True)
            return _stop(step, "Refused", refusal)
    if sizes := starting.outgrown(attempt):
        step.set(
            observed_requests=step.status.observed_requests | sizes, observed_digest=placement.job_digest
        )
        return _stop(
            step, "Outgrown", f"its {' and '.join(sizes)} pods are larger than the room held for them"
        )
    if node := starting.crowded(attempt):
        return _stop(step, "Crowded", f"other pods took its pod slots on {node}")
    if not attempt.leader_done and (stall := starting.stall(step, attempt)):
        return _stop(step, *stall, failover=True)
    return None


def _warning(step: StatusBuilder, attempt: Attempt) -> Departure | None:
    # With no failover left, its best chance is to finish before the node goes.
    if step.status.failovers < step.job.options.max_failovers and (evidence := attempt.warning()):
        return _failover(step, evidence, now=False)
    return None


def _request(step: StatusBuilder) -> Departure | None:
    placement, move = step.status.placement, step.job.move
    assert placement
    if move and move[0] == placement.attempt and move[1] != placement.cluster:
        return Departure(
            cause="Moved", message="a person asked for a move", at=step.now, patient=True, to=move[1]
        )
    if step.site(placement).standing.draining:
        return Departure(
            cause="Drained", message=f"{placement.cluster} is being drained", at=step.now, patient=True
        )
    return None


def _silence(step: StatusBuilder) -> Departure | None:
    placement = step.status.placement
    assert placement
    standing = step.site(placement).standing
    if standing.contact is Contact.CONNECTING:
        return step.status.departure
    if not is_lost(step, placement):
        return None
    if is_declared_lost(step, placement):
        if standing.removed:
            return _stop(step, "MemberLeft", f"{placement.cluster} left the fleet")
        return _stop(
            step, CLUSTER_LOST, f"a person confirmed that {placement.cluster} is lost", failover=True
        )
    # The attempt may well be healthy, so it is given up only for room elsewhere.
    message = f"{placement.cluster} has been silent for over {step.job.options.cluster_loss_seconds} s"
    return Departure(cause=CLUSTER_LOST, message=message, at=step.now, failover=True, patient=True)


def _failover(step: StatusBuilder, evidence: Evidence, *, now: bool) -> Departure:
    return Departure(
        cause=evidence.cause,
        message=evidence.message,
        at=evidence.at,
        failover=True,
        leader_hit=evidence.leader_hit,
        stopping_since=step.now if now else None,
    )


def _stop(step: StatusBuilder, cause: str, message: str, **details: Any) -> Departure:
    return Departure(cause=cause, message=message, at=step.now, stopping_since=step.now, **details)
