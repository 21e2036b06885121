"""The bindings on the hub, and which of them has a claim on each object."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from dispatcher.api import names
from dispatcher.api.base import HubObject
from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, NotFound
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import Resource
from dispatcher.kube.supervision import supervise_all
from dispatcher.policies.apply.work import first_claim
from dispatcher.policies.model.binding import (
    ClusterResourceBinding,
    ResourceBinding,
    SchedulingPolicySnapshot,
    snapshot_name,
    snapshot_of,
)
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import Policy

Listener = Callable[[ResourceBinding | None, ResourceBinding | None], None]


def _resource(model: type[HubObject]) -> Resource:
    return Resource(names.GROUP, names.VERSION, model.plural, model.__name__, model.namespaced)


class BindingStore:
    def __init__(self, api: Api, on_change: Listener) -> None:
        self.bindings: dict[Ref, ResourceBinding] = {}
        """By source."""
        self._api, self._on_change = api, on_change
        self._informers: dict[type[ResourceBinding], Informer[ResourceBinding]] = {
            model: Informer(api, _resource(model), model.model_validate, self._changed)
            for model in (ResourceBinding, ClusterResourceBinding)
        }
        self._claims: dict[Ref, set[Ref]] = {}
        self._by_policy: dict[Ref, set[Ref]] = {}
        self._snapshots: dict[Ref, tuple[str, str]] = {}

    async def run(self) -> None:
        await supervise_all(
            {f"the {model.plural}": informer.run for model, informer in self._informers.items()}
        )

    async def synced(self) -> None:
        for informer in self._informers.values():
            await informer.synced.wait()

    def claimants(self, ref: Ref) -> set[Ref]:
        return self._claims.get(ref, set())

    def of_policy(self, policy: Ref) -> list[ResourceBinding]:
        return [self.bindings[source] for source in sorted(self._by_policy.get(policy, ()))]

    def placed(self) -> Iterator[Ref]:
        yield from self._claims
        yield from (ref for binding in self.bindings.values() for ref in binding.spec.retired)

    def first_claim(self, ref: Ref, cluster: str) -> ResourceBinding | None:
        """The binding whose version of an object a member gets. None if none wants it there."""
        return first_claim(map(self.bindings.__getitem__, self.claimants(ref)), ref, cluster)

    async def save(self, binding: ResourceBinding) -> None:
        """Raises Conflict unless it was decided on the latest version."""
        informer, metadata = self._informers[type(binding)], binding.metadata
        # The API server adds no finalizer to an object that is being deleted.
        if names.FINALIZER not in metadata.finalizers and not metadata.deletion_timestamp:
            metadata = metadata.replace(finalizers=(*metadata.finalizers, names.FINALIZER))
        body = binding.replace(metadata=metadata).to_json()
        write = self._api.replace if binding.metadata.resource_version else self._api.create
        informer.apply_write(await write(informer.resource, body))

    async def discard(self, binding: ResourceBinding) -> None:
        """Somebody else's finalizer may keep it on the hub for longer."""
        resource, metadata = self._informers[type(binding)].resource, binding.metadata
        with suppress(NotFound):
            if not metadata.deletion_timestamp:
                await self._api.delete(resource, metadata.name, metadata.namespace, uid=metadata.uid)
            fresh = (await self._api.get(resource, metadata.name, metadata.namespace))["metadata"]
            if fresh["uid"] == metadata.uid and names.FINALIZER in fresh.get("finalizers", ()):
                others = [each for each in fresh["finalizers"] if each != names.FINALIZER]
                patch = {"metadata": {"finalizers": others, "resourceVersion": fresh["resourceVersion"]}}
                await self._api.patch(resource, metadata.name, metadata.namespace, patch)

    async def snapshot(self, policy: Policy) -> None:
        """Records the policy's present way of choosing members, and drops the oldest beyond its limit."""
        if self._snapshots.get(policy.ref) == (current := (policy.uid, snapshot_name(policy))):
            return
        snapshot = snapshot_of(policy)
        resource, namespace = _resource(type(snapshot)), snapshot.metadata.namespace
        with suppress(AlreadyExists):
            await self._api.create(resource, snapshot.to_json())
        listed = map(SchedulingPolicySnapshot.model_validate, await self._api.list(resource, namespace))
        older = [each for each in listed if each.spec.policy == policy.ref and each.name != snapshot.name]
        for each in sorted(older, key=lambda each: -each.spec.generation)[policy.history_limit - 1 :]:
            await self._api.delete(resource, each.name, namespace, uid=each.metadata.uid)
        self._snapshots[policy.ref] = current

    def _changed(self, old: ResourceBinding | None, new: ResourceBinding | None) -> None:
        if old:
            self.bindings.pop(old.spec.source, None)
            for index, key in self._entries(old):
                index.setdefault(key, set()).discard(old.spec.source)
                if not index[key]:
                    del index[key]
        if new:
            self.bindings[new.spec.source] = new
            for index, key in self._entries(new):
                index.setdefault(key, set()).add(new.spec.source)
        if old and old.spec.policy and old.spec.policy not in self._by_policy:
            self._snapshots.pop(old.spec.policy, None)
        self._on_change(old, new)

    def _entries(self, binding: ResourceBinding) -> Iterator[tuple[dict[Ref, set[Ref]], Ref]]:
        yield from ((self._claims, ref) for ref in set(binding.placed))
        if binding.spec.policy:
            yield self._by_policy, binding.spec.policy
