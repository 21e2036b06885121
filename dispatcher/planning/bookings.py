"""Room that is promised to a gang whose pods are not all there yet.

A booking stands in the cluster as ghosts: pods that are nominated to the planned nodes. Whatever of the gang
has really arrived takes a ghost's place, so nothing is counted twice and nothing is ever uncovered.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from dispatcher.planning.catalog import Catalog
from dispatcher.planning.demand import Demand
from dispatcher.planning.plan import Plan, RolePlan
from dispatcher.planning.quota import Charge
from dispatcher.planning.records import Pod
from dispatcher.planning.roles import admitted_spec
from jobkinds.resources import PODS, Resources

# A ghost counts as a pod on its node. This takes that back while a placeholder holds the slot for it.
_HELD = Resources({PODS: -1})

Seat = tuple[str, str, int]


@dataclass(frozen=True, slots=True)
class Booking:
    key: str
    demand: Demand | None
    plan: Plan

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

    def ghosts(self, seats: Iterable[tuple[Seat, bool]], catalog: Catalog) -> Iterator[tuple[Seat, Pod]]:
        models = {role.role: self._model(role, catalog) for role in self.plan.roles}
        for (role, node, index), held in seats:
            model = models[role]
            ghost = Pod(
                model.namespace,
                f"{self.key}/{role}/{node}/{index}",
                model.labels,
                _HELD if held else model.requests,
                nominated=node,
                priority=model.priority,
                ports=model.ports,
                anti_affinity=model.anti_affinity,
                placement=self.key,
            )
            yield (role, node, index), ghost

    def unborn(self, pods: Iterable[Pod], catalog: Catalog) -> Iterator[tuple[Charge, int]]:
        """The pods that the namespace's quota has not yet been charged for."""
        if self.demand is None:
            return
        born = Counter((pod.role or "").lower() for pod in pods if not pod.placeholder)
        gang = self.demand.gang_on(self.plan.cluster)
        podsets = {podset.role: podset for podset in gang.podsets}
        for role in self.plan.roles:
            if (missing := role.count - born[role.role.lower()]) > 0 and role.role in podsets:
                spec = admitted_spec(podsets[role.role], gang, self.demand.namespace, catalog)
                yield Charge.of(spec, role.requests), missing

    def _model(self, role: RolePlan, catalog: Catalog) -> Pod:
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
                named = (podset.template.get("spec") or {}).get("priorityClassName") or gang.priority_class
                return replace(
                    model,
                    namespace=self.demand.namespace,
                    labels=rules.labels,
                    priority=catalog.priority_class(named)[1].value,
                    ports=rules.ports,
                    anti_affinity=rules.anti_affinity,
                )
        return model


def _gaps(role: RolePlan, real: Counter[str], held: Counter[str]) -> Iterator[tuple[Seat, bool]]:
    planned: Counter[str] = Counter()
    for slot in role.slots:
        planned[slot.node] += slot.count
    # A pod that landed off the plan uses up a slot all the same.
    strays = (real - planned).total() + sum(count for node, count in held.items() if node not in planned)
    for node, count in reversed(planned.items()):
        for index in range(count - real[node]):
            if index >= held[node] and strays:
                strays -= 1
            else:
                yield (role.role, node, index), index < held[node]
