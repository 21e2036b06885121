"""What a member must be told, given the Dispatch as it is stored. Intent always comes before action."""

from collections.abc import Iterable, Mapping

from dispatcher.api.dispatch import DispatchStatus, Placement
from dispatcher.api.enums import GangMode
from dispatcher.lifecycle.actions import (
    Action,
    CreateCopy,
    CreatePlaceholder,
    DeleteCopy,
    DeletePod,
    DropSupplies,
    ReadLastLines,
    Release,
)
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.observe.disruption import Attempt
from dispatcher.lifecycle.observe.pods import JobPod
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.lifecycle.phases.eviction import is_stranded
from dispatcher.lifecycle.phases.reserving import placeholder_spots
from dispatcher.lifecycle.reservation.handover import hand_over

# How long past its grace period a pod on an unready node gets before we stop waiting for its kubelet.
_OVERDUE_SECONDS = 30


def actions_for(
    owner: str, status: DispatchStatus | None, cluster: str, site: JobOnMember, clock: Deadlines
) -> list[Action]:
    """`status` is None when nothing of the job is wanted any more."""
    if site.busy or not site.standing.connected:
        return []
    stopping = status and status.departure and status.departure.stopping_since
    current = _here(status.placement, cluster) if status and not stopping else None
    replacement = _here(status.next, cluster) if status else None
    wanted = [each for each in (current, replacement) if each]
    actions = _sweep(site, {placement.serial for placement in wanted}, clock)
    if current and status and status.phase.finished:
        survivors = (pod for pod in site.pods if pod.serial == current.serial and _holds_room(pod))
        return actions + _remove(survivors, site, clock)
    for placement in wanted:
        actions += _run(placement, site, clock) if placement.started_at else _hold(owner, placement, site)
    if site.supplied and not (actions or wanted or site.copy or any(pod.alive for pod in site.pods)):
        return [DropSupplies()]
    return actions


def early_create(
    stored: DispatchStatus, new: DispatchStatus, sites: Mapping[str, JobOnMember]
) -> CreateCopy | None:
    """The one write that needn't wait for the new status to be stored.

    Its placement already is, and a gated copy runs nothing until a stored status has it released.
    """
    before, after = stored.placement, new.placement
    if not (before and after and before.serial == after.serial and after.mode is GangMode.RESERVE):
        return None
    site = sites.get(after.cluster)
    begins = after.started_at and not (before.started_at or new.departure)
    return CreateCopy(after) if begins and site and not (site.busy or site.copy) else None


def _here(placement: Placement | None, cluster: str) -> Placement | None:
    return placement if placement and placement.cluster == cluster else None


def _holds_room(pod: JobPod) -> bool:
    return pod.alive or pod.placeholder


def _sweep(site: JobOnMember, wanted: set[int], clock: Deadlines) -> list[Action]:
    """The copy goes first, or its operator would replace the pods. The garbage collector is too slow."""
    stale = [pod for pod in site.pods if pod.serial not in wanted]
    if site.copy and site.copy.serial not in wanted and not site.copy.deleting:
        return [DeleteCopy(site.copy), *_remove((pod for pod in stale if pod.placeholder), site, clock)]
    return _remove(stale, site, clock)


def _remove(pods: Iterable[JobPod], site: JobOnMember, clock: Deadlines) -> list[Action]:
    """A job's pods get their grace period, unless no kubelet is there to end it."""

    def abandoned(pod: JobPod) -> bool:
        if (
            pod.grace_ends
            and site.health_under(pod).down
            and clock.reached(pod.grace_ends + _OVERDUE_SECONDS)
        ):
            return True
        return is_stranded(pod, site)

    deletions = (DeletePod(pod, force=pod.placeholder or abandoned(pod)) for pod in pods if not pod.gone)
    return [each for each in deletions if each.force or not each.pod.leaving]


def _hold(owner: str, placement: Placement, site: JobOnMember) -> list[Action]:
    # One that was preempted or expired isn't made again: the reservation has failed.
    made = {pod.name for pod in site.pods if pod.placeholder}
    spots = (
        (f"{owner}-{placement.serial}-{index}", *spot)
        for index, spot in enumerate(placeholder_spots(placement))
    )
    if placement.serial in site.refusals:
        return []
    return [CreatePlaceholder(placement, *spot) for spot in spots if spot[0] not in made]


def _run(placement: Placement, site: JobOnMember, clock: Deadlines) -> list[Action]:
    attempt = Attempt(placement, site, clock)
    if site.copy_of(placement) is None:
        fresh = not (site.copy or placement.running_at or attempt.pods or placement.serial in site.refusals)
        return [CreateCopy(placement)] if fresh else []
    if placement.failing_since:
        crashed = attempt.first_crash
        return [ReadLastLines(crashed)] if crashed and crashed.uid not in site.last_lines else []
    actions = hand_over(placement, site)
    if attempt.in_doubt:
        actions = [action for action in actions if not isinstance(action, Release)]
    # The operator replaces a pod on a dead node only once it is gone, which could take minutes.
    stranded = (pod for pod in attempt.pods if pod.alive and is_stranded(pod, site) and attempt.is_lost(pod))
    return actions + [DeletePod(pod, force=True) for pod in stranded]
