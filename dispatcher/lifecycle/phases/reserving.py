"""From the cycle's offer to room that is held."""

from collections import Counter

from dispatcher.api.dispatch import NodeShare, Phase, PlacedRole, Placement
from dispatcher.api.enums import GangMode
from dispatcher.lifecycle.observe.pods import JobPod
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.lifecycle.phases.status_builder import StatusBuilder
from dispatcher.lifecycle.reservation.limiter import LONGEST_WAIT

BARRED_SECONDS = 15
REFUSED_SECONDS = 60
# What a member's API server and scheduler get through, at the least, under their default rate limits.
_PODS_A_SECOND = 20
_EVICTION_SECONDS = 60


def accept_offer(step: StatusBuilder, offer: Placement) -> None:
    status = step.status
    if offer.serial != status.placements + 1 or offer.job_digest != step.job.digest:
        return
    visited = tuple(sorted({*status.visited, offer.cluster}))
    step.set(placements=offer.serial, visited=visited, obstacles=(), not_before=None)
    if status.placement:
        step.set(next=offer.replace(attempt=status.attempt + 1))
        step.note("Reserving", f"Reserving a replacement on {offer.cluster}", cluster=offer.cluster)
    else:
        begin(step, offer)


def begin(step: StatusBuilder, placement: Placement) -> None:
    placement = placement.replace(attempt=step.status.attempt)
    step.set(phase=Phase.RESERVING, placement=placement, cluster=placement.cluster, next=None)


def reserve(step: StatusBuilder) -> None:
    if step.status.next and not _tenable(step, step.status.next):
        step.set(next=None)
    placement = step.status.placement
    if placement is None or placement.started_at:
        return
    if not _tenable(step, placement):
        step.set(placement=None)
    elif is_held(placement, site := step.site(placement)) and _name_is_free(placement, site):
        step.set(phase=Phase.STARTING)
        step.amend_placement(started_at=step.now, roles=_where_they_landed(placement, site))
        how = "Reserved" if placement.mode is GangMode.RESERVE else "Booked"
        step.note("Dispatched", f"{how} room for {size_of(placement)} pods on {placement.cluster}")


def is_held(placement: Placement, site: JobOnMember) -> bool:
    return site.standing.connected and len(_bound(placement, site)) >= len(placeholder_spots(placement))


def placeholder_spots(placement: Placement) -> list[tuple[PlacedRole, str | None, int]]:
    """Each placeholder's role, node and pods. The node is open where the member has yet to add it."""
    if placement.mode is GangMode.CHECK:
        return []
    if placement.autoscaled:
        return [(role, None, 1) for role in placement.roles for _ in range(role.count)]
    shares = ((role, share) for role in placement.roles for share in role.nodes if not share.virtual)
    return [
        (role, share.node, pods)
        for role, share in shares
        for pods in ([share.count] if share.shared else [1] * share.count)
    ]


def size_of(placement: Placement) -> int:
    return sum(role.count for role in placement.roles)


def allowance(placement: Placement, seconds: float) -> float:
    """A timeout, stretched for a big gang and for the other tenants' pods that must go first."""
    return seconds + size_of(placement) / _PODS_A_SECOND + (_EVICTION_SECONDS if placement.preempts else 0)


def _tenable(step: StatusBuilder, placement: Placement) -> bool:
    """False, with a note of why, when the reservation must be given up."""
    site, cluster = step.site(placement), placement.cluster
    if step.job.suspended or step.job.problem or step.job.digest != placement.job_digest:
        return False
    if step.seen.ruling.preemption:
        return False
    if site.standing.draining or not site.standing.answers:
        step.note(
            "ReservationFailed", f"{cluster} stopped taking work", cluster=cluster, cause="MemberUnavailable"
        )
        return False
    if not site.standing.connected:
        return True
    if failure := _failure(step, placement, site):
        code, message, seconds = failure
        step.note("ReservationFailed", f"On {cluster}, {message}", cluster=cluster, cause=code)
        step.shun(cluster, code, message, seconds, barred=True)
    return failure is None


def _failure(step: StatusBuilder, placement: Placement, site: JobOnMember) -> tuple[str, str, float] | None:
    if refusal := site.refusals.get(placement.serial):
        return "Refused", refusal, REFUSED_SECONDS
    for pod in site.placeholders_of(placement):
        health = site.nodes.get(pod.node or "")
        if health and (sign := health.warning or health.down):
            return sign.cause, f"the reserved node {pod.node} is going away ({sign.detail})", 0
    if is_held(placement, site):
        return None
    seconds = site.standing.autoscale_seconds if placement.autoscaled else step.settings.reserve_seconds
    # The time runs from when the member was asked, which in a burst comes a while after the placement.
    made = (pod.since for pod in site.pods if pod.placeholder and pod.serial == placement.serial)
    asked_at = max(made, default=placement.placed_at + LONGEST_WAIT)
    if not step.clock.reached(max(asked_at, site.standing.since) + allowance(placement, seconds)):
        return None
    said = next((f": {pod.hindrance}" for pod in site.placeholders_of(placement) if pod.hindrance), "")
    counts = f"{len(_bound(placement, site))} of {len(placeholder_spots(placement))}"
    return (
        "ReservationTimeout",
        f"only {counts} placeholders were bound in {seconds:g} s{said}",
        BARRED_SECONDS,
    )


def _name_is_free(placement: Placement, site: JobOnMember) -> bool:
    """An attempt that was given up for lost may have come back with its member. It goes first."""
    others = (pod for pod in site.pods if pod.serial != placement.serial and not pod.placeholder)
    return site.copy is site.copy_of(placement) and not any(pod.alive for pod in others)


def _bound(placement: Placement, site: JobOnMember) -> list[JobPod]:
    return [pod for pod in site.placeholders_of(placement) if pod.node and pod.alive and not pod.leaving]


def _where_they_landed(placement: Placement, site: JobOnMember) -> tuple[PlacedRole, ...]:
    if not placement.autoscaled:
        return placement.roles

    def shares(role: PlacedRole) -> tuple[NodeShare, ...]:
        nodes = Counter(pod.node for pod in _bound(placement, site) if pod.role == role.role and pod.node)
        return tuple(NodeShare(node=node, count=count) for node, count in sorted(nodes.items()))

    return tuple(role.replace(nodes=shares(role)) for role in placement.roles)
