"""The appliers of all members, and the state of each member that a binding's step needs."""

import time
from collections.abc import Callable
from functools import partial

from dispatcher.controllers.distribution.applier import Applier
from dispatcher.controllers.distribution.binding_store import BindingStore
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.kube.supervision import Tasks
from dispatcher.policies.apply.work import basis_of
from dispatcher.policies.model.binding import ResourceBinding
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.placement.eligibility import obstacle_for, result_without_rights
from dispatcher.policies.placement.unit import MemberState, PlacementUnit

# A decision waits this long for a member's first lists, rather than pass it over and move things later.
_SETTLE_SECONDS = 3


class AppliersByMember:
    """Runs an Applier for each member that allows distribution, and collects their results."""

    def __init__(
        self,
        hub: HubCache,
        fleet: MemberManager,
        store: BindingStore,
        on_result: Callable[[Ref], None],
        on_kinds: Callable[[], None],
    ) -> None:
        self.appliers: dict[str, Applier] = {}
        self._applier_for = partial(Applier, hub, store=store, on_result=on_result, on_kinds=on_kinds)
        self._fleet, self._tasks = fleet, Tasks()
        self._needed, self._started = False, 0.0

    async def run(self) -> None:
        await self._tasks.run()

    def settled(self) -> bool:
        """Whether the members have listed their CRDs.

        The first call starts the appliers, so that members cost nothing while the hub has no policies.
        """
        if not self._needed:
            self._needed = True
            for name in self._fleet.members:
                self.follow(name)
        listed = all(each.informers.definitions.synced.is_set() for each in self.appliers.values())
        return listed or time.monotonic() > self._started + _SETTLE_SECONDS

    def follow(self, name: str) -> None:
        """Starts, replaces or stops a member's applier, after a change of that member."""
        member, applier = self._fleet.members.get(name), self.appliers.get(name)
        cache = member.cache if member and member.record.spec.distribute and self._needed else None
        if applier and applier.member is cache:
            applier.touch_all()
            return
        self._tasks.stop(name)
        self.appliers.pop(name, None)
        if member and cache:
            applier = self.appliers[name] = self._applier_for(cache)
            self._tasks.start(name, f"distribution to {name}", partial(applier.run, member.task_health))
            self._started = time.monotonic()

    def awaited(self, binding: ResourceBinding) -> bool:
        """Whether a member that answers has no result for the binding yet."""
        written = (self.appliers.get(each.cluster) for each in binding.status.targets if each.revision)
        return any(applier and applier.owes_result(binding.spec.source) for applier in written)

    def members(
        self, unit: PlacementUnit | None, binding: ResourceBinding | None = None
    ) -> dict[str, MemberState]:
        return {name: self._state_of(member, unit, binding) for name, member in self._fleet.members.items()}

    def _state_of(
        self, member: MemberConnection, unit: PlacementUnit | None, binding: ResourceBinding | None
    ) -> MemberState:
        applier, distributes = self.appliers.get(member.name), member.record.spec.distribute
        result, target = None, binding.target(member.name) if binding else None
        if binding and target and applier:
            result = applier.result(binding.spec.source, basis_of(binding, target))
        elif binding and target and not distributes:
            result = result_without_rights(binding, member.name)
        serves = applier.informers.may_serve(unit.source) if applier and unit and unit.main else True
        live = result.live if result and target and target.replicas else None
        return MemberState(
            member.cluster,
            obstacle=obstacle_for(unit, member.cluster, distributes, serves) if unit else None,
            health=member.health,
            result=result,
            unbound=applier.informers.unbound.of(live) if applier and live else {},
        )
