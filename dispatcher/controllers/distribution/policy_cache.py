"""Keeps the PolicyBook in step with the hub."""

from collections.abc import Callable
from typing import NamedTuple

from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer
from dispatcher.kube.optional import OptionalInformers
from dispatcher.kube.resource import NAMESPACE, Resource
from dispatcher.kube.supervision import supervise_all
from dispatcher.policies.dialects import DIALECTS, compile_policy
from dispatcher.policies.model.index import PolicyIndex
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import Labels, Policy
from jobkinds.gang import Json
from jobkinds.metadata import labels_of

Listener = Callable[[str | None], None]
"""Told the namespace whose objects may now be placed differently, or None for all."""


class CachedPolicy(NamedTuple):
    policy: Policy
    status: Json
    version: str


class PolicyCache:
    def __init__(self, api: Api, on_change: Listener) -> None:
        self.index = PolicyIndex()
        self.entries: dict[Ref, CachedPolicy] = {}
        self.listeners = [on_change]
        resources = [
            Resource(each.group, version, each.model.plural, each.kind, each.model.namespaced)
            for each in DIALECTS.values()
            for version in each.versions
        ]
        self._policies = OptionalInformers(
            api, resources, lambda resource: Informer(api, resource, _entry, self._on_policy)
        )
        self._namespaces = Informer(api, NAMESPACE, _labelled, self._on_namespace, metadata_only=True)

    async def run(self) -> None:
        await supervise_all(
            {"the policies": self._policies.run, "the namespaces' labels": self._namespaces.run}
        )

    async def synced(self) -> None:
        await self._policies.synced()
        await self._namespaces.synced.wait()

    def _on_policy(self, old: CachedPolicy | None, new: CachedPolicy | None) -> None:
        if new:
            self.index.put(new.policy)
            self.entries[new.policy.ref] = new
        elif old and self.entries.pop(old.policy.ref, None):
            self.index.remove(old.policy.ref)
        if (either := new or old) and not (old and new and old.policy == new.policy):
            self._tell(either.policy.ref.namespace or None)

    def _on_namespace(self, old: tuple[str, Labels] | None, new: tuple[str, Labels] | None) -> None:
        if new:
            self.index.namespaces[new[0]] = new[1]
            if self.entries:
                self._tell(new[0])
        elif old:
            self.index.namespaces.pop(old[0], None)

    def _tell(self, namespace: str | None) -> None:
        for listener in self.listeners:
            listener(namespace)


def _entry(manifest: Json) -> CachedPolicy:
    return CachedPolicy(
        compile_policy(manifest), manifest.get("status") or {}, manifest["metadata"]["resourceVersion"]
    )


def _labelled(manifest: Json) -> tuple[str, Labels]:
    return manifest["metadata"]["name"], labels_of(manifest)
