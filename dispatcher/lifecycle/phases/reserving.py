"""From the cycle's offer to room that is held."""

from collections import Counter

from dispatcher.api.dispatch import NodeShare, Phase, PlacedRole, Placement
from dispatcher.api.enums import Cause, HistoryEvent
from dispatcher.lifecycle.observe.pods import JobPod
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.lifecycle.phases.status_builder import StatusBuilder
from dispatcher.lifecycle.reservation.limiter import LONGEST_WAIT
from dispatcher.lifecycle.reservation.strategy import strategy_of

BARRED_SECONDS = 15
REFUSED_SECONDS = 60
# What a member's API server and scheduler get through, at the least, under their default rate limits.
_PODS_A_SECOND = 20
_EVICTION_SECONDS = 60


def accept_offer(builder: StatusBuilder, offer: Placement) -> None:
    status = builder.status
    if offer.serial != status.placements + 1 or offer.job_digest != builder.job.digest:
        return
    visited = tuple(sorted({*status.visited, offer.cluster}))
    builder.set(placements=offer.serial, visited=visited, obstacles=(), not_before=None)
    if status.placement:
        builder.set(next=offer.replace(attempt=status.attempt + 1))
        builder.record_event(
            HistoryEvent.RESERVING, f"Reserving a replacement on {offer.cluster}", cluster=offer.cluster
        )
    else:
        begin(builder, offer)


def begin(builder: StatusBuilder, placement: Placement) -> None:
    placement = placement.replace(attempt=builder.status.attempt)
    builder.set(phase=Phase.RESERVING, placement=placement, cluster=placement.cluster, next=None)


def reserve(builder: StatusBuilder) -> None:
    if builder.status.next and not _still_valid(builder, builder.status.next):
        builder.set(next=None)
    placement = builder.status.placement
    if placement is None or placement.started_at:
        return
    if not _still_valid(builder, placement):
        builder.set(placement=None)
    elif is_held(placement, member := builder.member_of(placement)) and _name_is_free(placement, member):
        builder.set(phase=Phase.STARTING)
        builder.amend_placement(started_at=builder.now, roles=_roles_as_bound(placement, member))
        how = strategy_of(placement.mode).verb
        builder.record_event(
            HistoryEvent.DISPATCHED, f"{how} room for {placement.pod_count} pods on {placement.cluster}"
        )


def is_held(placement: Placement, member: JobOnMember) -> bool:
    return member.health.connected and len(_bound(placement, member)) >= _wanted(placement)


def _wanted(placement: Placement) -> int:
    return len(strategy_of(placement.mode).placeholders(placement))


def scaled_timeout(placement: Placement, seconds: float) -> float:
    """A timeout, stretched for a big gang and for the other tenants' pods that must go first."""
    return seconds + placement.pod_count / _PODS_A_SECOND + (_EVICTION_SECONDS if placement.preempts else 0)


def _still_valid(builder: StatusBuilder, placement: Placement) -> bool:
    """False, with a note of why, when the reservation must be given up."""
    member, cluster = builder.member_of(placement), placement.cluster
    if builder.job.suspended or builder.job.problem or builder.job.digest != placement.job_digest:
        return False
    if builder.snapshot.scheduling.preemption:
        return False
    if member.health.draining or not member.health.answers:
        builder.record_event(
            HistoryEvent.RESERVATION_FAILED,
            f"{cluster} stopped taking work",
            cluster=cluster,
            cause=Cause.MEMBER_UNAVAILABLE,
        )
        return False
    if not member.health.connected:
        return True
    if failure := _failure(builder, placement, member):
        code, message, seconds = failure
        builder.record_event(
            HistoryEvent.RESERVATION_FAILED, f"On {cluster}, {message}", cluster=cluster, cause=code
        )
        builder.back_off_member(cluster, code, message, seconds, barred=True)
    return failure is None


def _failure(
    builder: StatusBuilder, placement: Placement, member: JobOnMember
) -> tuple[str, str, float] | None:
    if refusal := member.refusals.get(placement.serial):
        return Cause.REFUSED, refusal, REFUSED_SECONDS
    for pod in member.placeholders_of(placement):
        node_health = member.nodes.get(pod.node or "")
        if node_health and (signal := node_health.warning or node_health.down):
            return signal.cause, f"the reserved node {pod.node} is going away ({signal.detail})", 0
    if is_held(placement, member):
        return None
    seconds = member.health.autoscale_seconds if placement.autoscaled else builder.settings.reserve_seconds
    # The time runs from when the member was asked, which in a burst comes a while after the placement.
    made = (pod.since for pod in member.pods if pod.placeholder and pod.serial == placement.serial)
    asked_at = max(made, default=placement.placed_at + LONGEST_WAIT)
    if not builder.deadlines.reached(max(asked_at, member.health.since) + scaled_timeout(placement, seconds)):
        return None
    said = next(
        (f": {pod.pending_reason}" for pod in member.placeholders_of(placement) if pod.pending_reason), ""
    )
    counts = f"{len(_bound(placement, member))} of {_wanted(placement)}"
    return (
        Cause.RESERVATION_TIMEOUT,
        f"only {counts} placeholders were bound in {seconds:g} s{said}",
        BARRED_SECONDS,
    )


def _name_is_free(placement: Placement, member: JobOnMember) -> bool:
    """An attempt that was given up for lost may have come back with its member. It goes first."""
    others = (pod for pod in member.pods if pod.serial != placement.serial and not pod.placeholder)
    return member.copy is member.copy_of(placement) and not any(pod.alive for pod in others)


def _bound(placement: Placement, member: JobOnMember) -> list[JobPod]:
    return [pod for pod in member.placeholders_of(placement) if pod.node and pod.alive and not pod.leaving]


def _roles_as_bound(placement: Placement, member: JobOnMember) -> tuple[PlacedRole, ...]:
    if not placement.autoscaled:
        return placement.roles

    def shares(role: PlacedRole) -> tuple[NodeShare, ...]:
        nodes = Counter(pod.node for pod in _bound(placement, member) if pod.role == role.role and pod.node)
        return tuple(NodeShare(node=node, count=count) for node, count in sorted(nodes.items()))

    return tuple(role.replace(nodes=shares(role)) for role in placement.roles)
