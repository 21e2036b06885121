"""Keeps each unit's binding true to its policy, and hands each member its part."""

import logging
import time
from collections.abc import Collection, Mapping

from dispatcher.api import names
from dispatcher.controllers.distribution.appliers import AppliersByMember
from dispatcher.controllers.distribution.binding_store import BindingStore
from dispatcher.controllers.distribution.revisions import Objects, Revisions
from dispatcher.controllers.distribution.sources import SourceCache
from dispatcher.kube.api import Api
from dispatcher.kube.errors import Forbidden
from dispatcher.kube.resource import NAMESPACE
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.policies.apply.work import Work, order_for
from dispatcher.policies.dialects import DIALECTS
from dispatcher.policies.model.binding import ResourceBinding, State, Target, new_binding
from dispatcher.policies.model.index import PolicyIndex
from dispatcher.policies.model.objects import Ref, dig
from dispatcher.policies.model.spec import PlacementSpec
from dispatcher.policies.model.unit import MemberState, PlacementUnit
from dispatcher.policies.overrides.copies import dependencies_of
from dispatcher.policies.placement.decide import advance, dissolve, freeze, next_look

log = logging.getLogger(__name__)

_WORKERS, _WORKERS_OF_A_NAMESPACE = 16, 8


class _NotYet(Exception):
    """A cache that the decision rests on is still filling. Its sync brings us back."""


class BindingReconciler:
    def __init__(
        self,
        api: Api,
        book: PolicyIndex,
        sources: SourceCache,
        ledger: BindingStore,
        stations: AppliersByMember,
    ) -> None:
        self.queue: WorkQueue[Ref] = WorkQueue(lambda source: source.namespace, _WORKERS_OF_A_NAMESPACE)
        self._api, self._book, self._sources, self._ledger, self._stations = (
            api,
            book,
            sources,
            ledger,
            stations,
        )
        self._revisions = Revisions(api)
        self._units: dict[str, dict[Ref, PlacementUnit]] = {}
        """By namespace and source."""
        self._uses: dict[Ref, set[Ref]] = {}
        """What each source depends on, whether the hub has it yet or not."""
        self._dependents: dict[Ref, set[Ref]] = {}

    async def run(self) -> None:
        await self.queue.run(self._reconcile, _WORKERS)

    def touch(self, source: Ref, after: float = 0) -> None:
        """Something that its copies are made from has changed."""
        self._units.get(source.namespace, {}).pop(source, None)
        if after:
            self.queue.add_after(source, after)
        else:
            self.queue.add(source)

    def forget_units(self, namespace: str | None) -> None:
        """Those that draw on the namespace, or on any."""
        for each in list(self._units) if namespace is None else ("", namespace):
            self._units.pop(each, None)

    def dependents(self, ref: Ref) -> Collection[Ref]:
        return self._dependents.get(ref, ())

    def _depend(self, source: Ref, used: list[Ref]) -> None:
        for ref in self._uses.pop(source, ()):
            self._dependents[ref].discard(source)
            if not self._dependents[ref]:
                del self._dependents[ref]
        for ref in used:
            self._uses.setdefault(source, set()).add(ref)
            self._dependents.setdefault(ref, set()).add(source)

    async def _reconcile(self, source: Ref) -> None:
        stored = self._ledger.bindings.get(source)
        try:
            unit = self._unit(source, stored)
        except _NotYet:
            return
        if stored is None and (unit is None or unit.policy.defect):
            self._assign(source, {})
            return
        if not self._stations.settled():
            self.queue.add_after(source, 0.1)
            return
        binding, now = stored or new_binding(source, source.group_kind in DIALECTS), time.time()
        sites = self._stations.sites(unit, binding)
        if stored and self._stations.awaited(stored):
            # After a restart, what the binding says of its members is old. Their reports bring us back.
            await self._hand_out(stored, unit, sites)
            return
        if unit:
            binding = advance(binding, unit, sites, now)
        else:
            binding = (freeze if self._exists(source) else dissolve)(binding, sites, now)
        if stored and await self._ended(stored, binding, unit):
            return
        await self._record(stored, binding, unit, sites)
        await self._hand_out(binding, unit, sites)
        if unit and (seconds := next_look(binding, unit, sites, now)) is not None:
            self.queue.add_after(source, seconds)

    def _exists(self, ref: Ref) -> bool:
        return (self._book.get(ref) if ref.group_kind in DIALECTS else self._sources.get(ref)) is not None

    def _unit(self, source: Ref, binding: ResourceBinding | None) -> PlacementUnit | None:
        known = (*binding.placed, *binding.spec.retired) if binding else ()
        if not self._sources.knows({ref.group_kind for ref in known}):
            raise _NotYet
        if unit := self._units.get(source.namespace, {}).get(source):
            return unit
        self._depend(source, [])
        if unit := self._bundle(source) if source.group_kind in DIALECTS else self._single(source, binding):
            self._units.setdefault(source.namespace, {})[source] = unit
        return unit

    def _bundle(self, source: Ref) -> PlacementUnit | None:
        if (policy := self._book.get(source)) is None:
            return None
        if (kinds := self._sources.kinds_of(policy)) is None or not self._sources.knows(kinds):
            raise _NotYet
        candidates = self._sources.all(source.namespace or None, kinds)
        return PlacementUnit(
            self._book, policy, [each for each in candidates if self._book.selects(policy, each)]
        )

    def _single(self, source: Ref, binding: ResourceBinding | None) -> PlacementUnit | None:
        obj = self._sources.get(source)
        policy = self._book.claim(obj, binding.spec.policy if binding else None) if obj else None
        if obj is None or policy is None:
            return None
        used = dependencies_of(obj) if policy.placement.dependencies else []
        self._depend(source, used)
        if not self._sources.knows({ref.group_kind for ref in used}):
            raise _NotYet
        return PlacementUnit(self._book, policy, [obj], list(filter(None, map(self._sources.get, used))))

    async def _ended(
        self, stored: ResourceBinding, binding: ResourceBinding, unit: PlacementUnit | None
    ) -> bool:
        """A binding that a person deletes is forgotten if nothing claims it, and otherwise made again.

        While somebody else's finalizer holds it, its name is taken, so it goes on serving.
        """
        source, held = stored.spec.source, set(stored.metadata.finalizers) - {names.FINALIZER}
        over = unit is None and not binding.status.targets
        if not over:
            deleted = stored.metadata.deletion_timestamp and not held and self._exists(source)
            if not deleted or await self._closing(source):
                return False
        elif source.group_kind in DIALECTS:
            await self._revisions.forget(source)
        self._assign(source, {})
        if held and stored.status.targets:
            await self._ledger.store(binding)  # What stays on the hub must claim nothing.
        await self._ledger.discard(stored)
        if unit:
            await self._ledger.store(
                binding.replace(metadata=new_binding(source, unit.spec.bundled).metadata)
            )
        return True

    async def _closing(self, source: Ref) -> bool:
        """Its namespace is being deleted, so the source will go in a moment as well."""
        namespace = await self._api.find(NAMESPACE, source.namespace) if source.namespace else None
        return bool(dig(namespace, "metadata", "deletionTimestamp"))

    async def _record(
        self,
        stored: ResourceBinding | None,
        binding: ResourceBinding,
        unit: PlacementUnit | None,
        sites: Mapping[str, MemberState],
    ) -> None:
        """Intent before action: nothing is sent to a member that isn't on the hub first."""
        if stored and (stored.spec, stored.status) == (binding.spec, binding.status):
            return
        try:
            if unit and not unit.policy.defect:
                await self._ledger.snapshot(unit.policy)
            for target in binding.status.targets if unit and unit.spec.rollout else ():
                if unit and target.revision and (objects := self._latest(unit, target, sites)) is not None:
                    await self._revisions.save(unit.source, target.revision, objects)
        except Forbidden:
            if not await self._closing(binding.spec.source):
                raise
        await self._ledger.store(binding)
        if binding.status.clusters != (stored.status.clusters if stored else ""):
            log.info("%s is placed on %s", binding.spec.source, binding.status.clusters or "no member")

    def _latest(
        self, unit: PlacementUnit, target: Target, sites: Mapping[str, MemberState]
    ) -> Objects | None:
        if target.state is not State.BOUND or unit.policy.defect:
            return None
        rendering = unit.render(sites[target.cluster].cluster, target)
        return rendering.objects if rendering.revision == target.revision else None

    async def _hand_out(
        self, binding: ResourceBinding, unit: PlacementUnit | None, sites: Mapping[str, MemberState]
    ) -> None:
        source, orders = binding.spec.source, {}
        for target in binding.status.targets:
            if target.revision is None:
                continue
            objects = None
            if unit and not self._book.hold(unit.policy) and target.cluster not in unit.spec.held_on:
                objects = self._latest(unit, target, sites)
                if objects is None and unit.spec.rollout and target.state is State.BOUND:
                    objects = await self._revisions.load(source, target.revision)
            spec = unit.spec if unit else PlacementSpec()
            orders[target.cluster] = order_for(binding, target, spec, objects, self._exists)
        self._assign(source, orders)
        if unit and unit.spec.rollout:
            await self._revisions.keep_only(
                source, {each.revision for each in binding.status.targets if each.revision}
            )

    def _assign(self, source: Ref, orders: Mapping[str, Work]) -> None:
        for name, applier in self._stations.appliers.items():
            applier.assign(source, orders.get(name))
