"""Room that is promised to a gang whose pods are not all there yet.

A booking stands in the cluster as ghosts: pods that are nominated to the planned nodes. Whatever of the gang
has really arrived takes a ghost's place, so nothing is counted twice and nothing is ever uncovered.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Plan, RolePlan
from dispatcher.planning.snapshot.objects import ClusterObjects
from dispatcher.planning.snapshot.quota import Charge
from dispatcher.planning.snapshot.records import Pod, PodKey, job_of
from dispatcher.planning.snapshot.roles import admitted_spec, priority_class
from jobkinds.resources import PODS, Resources

# A ghost counts as a pod on its node. This takes that back while a placeholder holds the slot for it.
_HELD = Resources({PODS: -1})

Seat = tuple[str, str, int]


@dataclass(frozen=True)
class Booking:
    key: str
    demand: Demand | None
    plan: Plan

    @cached_property
    def nodes(self) -> frozenset[str]:
        return self.plan.nodes

    @cached_property
    def _shared(self) -> frozenset[tuple[str, str]]:
        return frozenset(
            (role.role, slot.node) for role in self.plan.roles for slot in role.slots if slot.shared
        )

    def gaps(self, pods: Iterable[Pod]) -> dict[Seat, bool]:
        """Each planned (role, node, index) that has no real pod, and whether a placeholder holds it."""
        real: dict[str, Counter[str]] = {role.role.lower(): Counter() for role in self.plan.roles}
        held: dict[str, Counter[str]] = {role: Counter() for role in real}
        for pod in pods:
            if pod.node and (role := (pod.role or "").lower()) in real:
                (held if pod.placeholder else real)[role][pod.node] += 1
        return {
            seat: is_held
            for role in self.plan.roles
            for seat, is_held in _gaps(role, real[role.role.lower()], held[role.role.lower()])
        }

    def ghosts(
        self, seats: Iterable[tuple[Seat, bool]], catalog: ClusterObjects
    ) -> Iterator[tuple[Seat, Pod]]:
        models = {role.role: self._model(role, catalog) for role in self.plan.roles}
        for (role, node, index), held in seats:
            model = models[role]
            # A shared placeholder takes one pod slot, however many pods it stands for.
            covered = Resources() if index and (role, node) in self._shared else _HELD
            ghost = Pod(
                model.namespace,
                f"{self.key}/{role}/{node}/{index}",
                model.labels,
                covered if held else model.requests,
                nominated=node,
                priority=model.priority,
                ports=model.ports,
                anti_affinity=model.anti_affinity,
                placement=self.key,
            )
            yield (role, node, index), ghost

    def unborn(self, pods: Iterable[Pod], catalog: ClusterObjects) -> Iterator[tuple[Charge, int]]:
        """The pods that the namespace's quota has not yet been charged for."""
        if self.demand is None:
            return
        born = Counter((pod.role or "").lower() for pod in pods if not pod.placeholder)
        gang = self.demand.gang_on(self.plan.cluster)
        podsets = {podset.role: podset for podset in gang.podsets}
        for role in self.plan.roles:
            if (missing := role.count - born[role.role.lower()]) > 0 and role.role in podsets:
                spec = admitted_spec(podsets[role.role], self.demand.namespace, catalog)
                yield Charge.of(spec, role.requests), missing

    def _model(self, role: RolePlan, catalog: ClusterObjects) -> Pod:
        model = Pod("", "", {}, role.requests)
        if self.demand is None:
            return model
        gang = self.demand.gang_on(self.plan.cluster)
        try:
            parsed = self.demand.pod_rules(self.plan.cluster)
        except ValueError:  # The job was edited after it was planned.
            return model
        for podset, rules in zip(gang.podsets, parsed, strict=True):
            if podset.role == role.role:
                return replace(
                    model,
                    namespace=self.demand.namespace,
                    labels=rules.labels,
                    priority=priority_class(podset, catalog)[1].value,
                    ports=rules.ports,
                    anti_affinity=rules.anti_affinity,
                )
        return model


def _gaps(role: RolePlan, real: Counter[str], held: Counter[str]) -> Iterator[tuple[Seat, bool]]:
    planned: Counter[str] = Counter()
    for slot in role.slots:
        planned[slot.node] += slot.count
        if slot.shared and held[slot.node]:
            held[slot.node] = slot.count
    # A pod that landed off the plan uses up a slot all the same.
    strays = (real - planned).total() + sum(count for node, count in held.items() if node not in planned)
    for node, count in reversed(planned.items()):
        for index in range(count - real[node]):
            if index >= held[node] and strays:
                strays -= 1
            else:
                yield (role.role, node, index), index < held[node]


@dataclass(slots=True)
class Placement:
    """What one placement of ours has on a member."""

    pods: dict[PodKey, Pod] = field(default_factory=dict)
    booking: Booking | None = None
    ghosts: dict[Seat, tuple[bool, Pod]] = field(default_factory=dict)


class Ledger:
    """Our placements on one member. Events only mark a placement; `settle` then seats and unseats ghosts."""

    def __init__(
        self,
        catalog: ClusterObjects,
        seat: Callable[[PodKey, Pod], None],
        unseat: Callable[[PodKey, Pod], None],
    ) -> None:
        self._catalog, self._seat, self._unseat = catalog, seat, unseat
        self.jobs: dict[str, dict[str, Placement]] = {}
        self.pods: dict[PodKey, Pod] = {}
        self.priorities: Counter[int] = Counter()
        """Of those pods."""
        self._unsettled: dict[str, None] = {}

    def of(self, key: str) -> dict[str, Placement]:
        """A job's placements, or the one with this key."""
        if key in self.jobs:
            return self.jobs[key]
        return {name: each for name, each in self.jobs.get(job_of(key), {}).items() if name == key}

    def track(self, key: PodKey, pod: Pod | None) -> None:
        """The pod of this name is now this one of ours, or none."""
        old = self.pods.pop(key, None)
        if old and old.placement:
            del self._placement(old.placement).pods[key]
            self.priorities[old.priority] -= 1
        if pod and pod.placement:
            self.pods[key] = self._placement(pod.placement).pods[key] = pod
            self.priorities[pod.priority] += 1
        for each in (old, pod):
            if each and each.placement:
                self._mark(each.placement)

    def book(self, booking: Booking) -> None:
        self.unbook(booking.key)
        self._placement(booking.key).booking = booking
        self._mark(booking.key)

    def unbook(self, key: str) -> int:
        """Returns how many of the booked pods were not bound."""
        placement = self.of(key).get(key)
        if placement is None or placement.booking is None:
            return 0
        planned = sum(role.count for role in placement.booking.plan.roles)
        placement.booking = None
        self._mark(key)
        return max(0, planned - sum(1 for pod in placement.pods.values() if pod.node and not pod.placeholder))

    def covers(self, pod: Pod) -> bool:
        """Whether it is a placeholder whose room stays booked once it has gone."""
        placements = self.of(pod.placement or "").values() if pod.placeholder else ()
        return any(each.booking and pod.node in each.booking.nodes for each in placements)

    def unborn(self, namespace: str) -> Iterator[tuple[Charge, int]]:
        for placements in self.jobs.values():
            for each in placements.values():
                if each.booking and each.booking.demand and each.booking.demand.namespace == namespace:
                    yield from each.booking.unborn(each.pods.values(), self._catalog)

    def settle(self) -> None:
        for key in list(self._unsettled):
            self._settle(key)

    def _placement(self, key: str) -> Placement:
        placements = self.jobs.setdefault(job_of(key), {})
        if key not in placements:
            placements[key] = Placement()
        return placements[key]

    def _mark(self, key: str) -> None:
        if self._placement(key).booking:
            self._unsettled[key] = None
        else:
            self._settle(key)

    def _settle(self, key: str) -> None:
        self._unsettled.pop(key, None)
        placement = self._placement(key)
        booking, ghosts = placement.booking, placement.ghosts
        gaps = booking.gaps(placement.pods.values()) if booking else {}
        for seat in [seat for seat, (held, _) in ghosts.items() if gaps.get(seat) != held]:
            ghost = ghosts.pop(seat)[1]
            self._unseat(ghost.key, ghost)
        if booking:
            for seat, ghost in booking.ghosts(
                [gap for gap in gaps.items() if gap[0] not in ghosts], self._catalog
            ):
                ghosts[seat] = gaps[seat], ghost
                self._seat(ghost.key, ghost)
        elif not placement.pods:
            del self.jobs[job_of(key)][key]
            if not self.jobs[job_of(key)]:
                del self.jobs[job_of(key)]
