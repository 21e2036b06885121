"""Passing the room from the placeholders to the job's pods, without letting a rival in.

Each phase covers the whole gang, and is read from the pods themselves, so that it survives a restart:

1. wait until every gated pod exists;
2. nominate each for its node, which makes the scheduler count it there;
3. delete the placeholders, and see them gone: a pod released beside its placeholder loses its nomination;
4. lift the gates, pinning each pod to its node.

Pods that follow, as Spark's executors do, go through the same phases as they appear.
"""

from collections import Counter

from dispatcher.api.dispatch import NodeShare, PlacedRole, Placement
from dispatcher.lifecycle.actions import Action, DeletePod, Nominate, Release
from dispatcher.lifecycle.observe.pods import JobPod, PodStage
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.planning.model.waves import releasable

Seat = tuple[JobPod, NodeShare | None]


def hand_over(placement: Placement, member: JobOnMember) -> list[Action]:
    by_role = {
        role.role: [pod for pod in member.pods_of(placement) if pod.role == role.role]
        for role in placement.roles
    }
    if any(len(by_role[role.role]) < role.count for role in placement.roles if not role.follows):
        return []
    seats = {role.role: _assign(role, by_role[role.role]) for role in placement.roles}
    if nominations := _nominate(seats):
        # Beside its placeholder a nominated pod counts twice, which would fail a peer's turn on that node.
        in_use = member.being_scheduled
        return [each for each in nominations if each.node not in in_use]
    return _delete_placeholders(placement, member, seats) or _release(placement, member, seats)


def _assign(role: PlacedRole, pods: list[JobPod]) -> list[Seat]:
    """Pods keep the node that they have. The others take the remaining ones, in order of name."""
    shares = {share.node: share for share in role.nodes}
    free = Counter({share.node: share.count for share in role.nodes})
    free.subtract(node for pod in pods if (node := pod.node or pod.target) in shares)
    remaining = free.elements()
    ordered = sorted(pods, key=lambda pod: (pod.created, len(pod.name), pod.name))
    return [(pod, shares.get(pod.node or pod.target or next(remaining, ""))) for pod in ordered]


def _gated(seats: list[Seat]) -> list[Seat]:
    return [(pod, share) for pod, share in seats if pod.stage is PodStage.GATED and not pod.leaving]


def _nominate(seats: dict[str, list[Seat]]) -> list[Nominate]:
    gated = (seat for of_role in seats.values() for seat in _gated(of_role))
    return [
        Nominate(pod, share.node) for pod, share in gated if share and not share.virtual and not pod.target
    ]


def _replaced_placeholders(
    placement: Placement, member: JobOnMember, seats: dict[str, list[Seat]]
) -> list[JobPod]:
    """The placeholders whose room a pod has claimed."""
    unclaimed = Counter(
        {(role.role, share.node): share.count for role in placement.roles for share in role.nodes}
    )
    unclaimed.subtract((role, share.node) for role, of_role in seats.items() for _, share in of_role if share)
    taken = []
    for pod in sorted(member.placeholders_of(placement), key=lambda pod: (pod.leaving, pod.name)):
        unclaimed[pod.role, pod.node or ""] -= 1
        if unclaimed[pod.role, pod.node or ""] < 0:
            taken.append(pod)
    return taken


def _delete_placeholders(
    placement: Placement, member: JobOnMember, seats: dict[str, list[Seat]]
) -> list[Action]:
    return [DeletePod(pod, force=True) for pod in _replaced_placeholders(placement, member, seats)]


def _release(placement: Placement, member: JobOnMember, seats: dict[str, list[Seat]]) -> list[Action]:
    unbound = [role.stage for role in placement.roles if any(not pod.node for pod, _ in seats[role.role])]
    return [
        Release(pod, share.node if share else None)
        for role in placement.roles
        if unbound and role.stage <= min(unbound)
        for pod, share in _next_wave(role, seats[role.role])
    ]


def _next_wave(role: PlacedRole, seats: list[Seat]) -> list[Seat]:
    """Under strict spread, a virtual node gets a pod only once the other zones have provided theirs."""
    gated = _gated(seats)
    waiting = [(pod, share) for pod, share in gated if share and share.virtual and share.zone]
    if role.strict_skew is None or not waiting:
        return gated
    ordinary = [seat for seat in gated if seat not in waiting]
    released = [(pod, share) for pod, share in seats if share and (pod, share) not in waiting]
    zones = {share.zone: 0 for share in role.nodes if share.zone}
    assigned = zones | Counter(share.zone for _, share in released if share.zone)
    created = zones | Counter(
        share.zone
        for pod, share in released
        if share.zone and (pod.stage is PodStage.RUNNING or pod.finished)
    )
    wave = releasable([share.zone or "" for _, share in waiting], assigned, created, role.strict_skew)
    return [*ordinary, *(waiting[index] for index in wave)]


def release_unpinned(placement: Placement, member: JobOnMember) -> list[Action]:
    """Releases the pods that have no reserved node, such as replacements. Their queue may refuse each."""
    actions: list[Action] = [DeletePod(pod, force=True) for pod in member.placeholders_of(placement)]
    gated = [pod for pod in member.pods_of(placement) if pod.stage is PodStage.GATED and not pod.leaving]
    gated.sort(key=lambda pod: (pod.created, pod.name))
    return actions + [
        Release(pod, None) for role in placement.roles for pod in gated if pod.role == role.role
    ]
