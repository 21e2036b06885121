"""The bindings on the hub, and which of them has a claim on each object."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from dispatcher.api import names
from dispatcher.controllers.index import Index
from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, NotFound
from dispatcher.kube.informer import Informer
from dispatcher.kube.scheme import resource_of
from dispatcher.kube.supervision import supervise_all
from dispatcher.policies.apply.work import first_claim
from dispatcher.policies.model.binding import ClusterResourceBinding, ResourceBinding, snapshot_of
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import Policy

Listener = Callable[[ResourceBinding | None, ResourceBinding | None], None]


class BindingStore:
    """Caches, indexes and writes the ResourceBindings, and the snapshots of their policies."""

    def __init__(self, api: Api, on_change: Listener) -> None:
        self.bindings: dict[Ref, ResourceBinding] = {}
        """By source."""
        self._api, self._on_change = api, on_change
        self._informers: dict[type[ResourceBinding], Informer[ResourceBinding]] = {
            model: Informer(api, resource_of(model), model.model_validate, self._on_binding)
            for model in (ResourceBinding, ClusterResourceBinding)
        }
        self._by_object, self._by_policy = Index[Ref, Ref](), Index[Ref, Ref]()
        """The sources that place each object, and that each policy places."""
        self._snapshots: dict[Ref, tuple[str, str]] = {}

    async def run(self) -> None:
        await supervise_all({f"the {model.plural}": each.run for model, each in self._informers.items()})

    async def synced(self) -> None:
        for informer in self._informers.values():
            await informer.synced.wait()

    def of_policy(self, policy: Ref) -> list[ResourceBinding]:
        return [self.bindings[source] for source in sorted(self._by_policy.get(policy, ()))]

    def placed(self) -> Iterator[Ref]:
        yield from self._by_object
        yield from (ref for binding in self.bindings.values() for ref in binding.spec.retired)

    def places(self, ref: Ref) -> bool:
        return ref in self._by_object

    def first_claim(self, ref: Ref, cluster: str) -> ResourceBinding | None:
        """The binding whose version of an object a member gets. None if none wants it there."""
        return first_claim(map(self.bindings.__getitem__, self._by_object.get(ref, ())), ref, cluster)

    async def save(self, binding: ResourceBinding) -> None:
        """Raises Conflict unless the binding was decided on its latest version."""
        informer, metadata = self._informers[type(binding)], binding.metadata
        # The API server adds no finalizer to an object that is being deleted.
        if names.FINALIZER not in metadata.finalizers and not metadata.deletion_timestamp:
            metadata = metadata.replace(finalizers=(*metadata.finalizers, names.FINALIZER))
        body = binding.replace(metadata=metadata).to_json()
        write = self._api.replace if binding.metadata.resource_version else self._api.create
        informer.apply_write(await write(informer.resource, body))

    async def discard(self, binding: ResourceBinding) -> None:
        """Deletes the binding and removes our finalizer. Somebody else's may keep it on the hub."""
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
        snapshot = snapshot_of(policy)
        if self._snapshots.get(policy.ref) == (current := (policy.uid, snapshot.name)):
            return
        resource, namespace = resource_of(type(snapshot)), snapshot.metadata.namespace
        with suppress(AlreadyExists):
            await self._api.create(resource, snapshot.to_json())
        listed = map(snapshot.model_validate, await self._api.list(resource, namespace))
        older = [each for each in listed if each.spec.policy == policy.ref and each.name != snapshot.name]
        for each in sorted(older, key=lambda each: -each.spec.generation)[policy.history_limit - 1 :]:
            await self._api.delete(resource, each.name, namespace, uid=each.metadata.uid)
        self._snapshots[policy.ref] = current

    def _on_binding(self, old: ResourceBinding | None, new: ResourceBinding | None) -> None:
        if old:
            self.bindings.pop(old.spec.source, None)
            self._by_object.refile(old.spec.source, old.placed, ())
            self._by_policy.refile(old.spec.source, filter(None, [old.spec.policy]), ())
        if new:
            self.bindings[new.spec.source] = new
            self._by_object.refile(new.spec.source, (), new.placed)
            self._by_policy.refile(new.spec.source, (), [new.spec.policy] if new.spec.policy else [])
        if old and old.spec.policy and old.spec.policy not in self._by_policy:
            self._snapshots.pop(old.spec.policy, None)
        self._on_change(old, new)
