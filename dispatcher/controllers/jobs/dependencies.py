"""What a job needs around it on a member: its namespace, its configuration, a class for its placeholders."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from dispatcher.api import names
from dispatcher.api.dispatch import Placement
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.cache import MemberCache
from dispatcher.controllers.members.config_cache import Name
from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, Invalid
from dispatcher.kube.resource import NAMESPACE, PRIORITY_CLASS, ROLE, ROLE_BINDING, Resource
from dispatcher.kube.scheme import SUPPLIES
from dispatcher.lifecycle import dependencies
from jobkinds.gang import Json

TWIN_PREFIX = "fleet-dispatcher-placeholder-"
# The highest value that a class which isn't the system's may have.
_HIGHEST_PRIORITY = 1_000_000_000
_OUTLIVES_DELETION = ("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences")


class DependencySyncer:
    def __init__(self, hub: HubCache, api: Api, view: MemberCache, owner: str, copy_roles: bool) -> None:
        self._hub, self._api, self._view, self._owner, self._copy_roles = hub, api, view, owner, copy_roles

    async def namespace(self, name: str) -> None:
        """It gets the hub's Pod Security level. It outlives the job, since others may use it too."""
        labels = self._hub.namespace_labels(name)
        security = {
            key: value for key, value in labels.items() if key.startswith("pod-security.kubernetes.io/")
        }
        await self._ensure(NAMESPACE, name, security)

    async def priority_class(self, template: Json, placement: Placement) -> str | None:
        """A twin that never preempts, or others would be evicted for a reservation that then fails."""
        classes, name = self._view.rules[PRIORITY_CLASS].items, template["spec"].get("priorityClassName")
        default = next((each for each in classes.values() if each.get("globalDefault")), None)
        real = classes.get(("", name)) if name else default
        if placement.preempts:
            return str(name) if name else None
        value = min(real["value"], _HIGHEST_PRIORITY) if real else 0
        twin = f"{TWIN_PREFIX}{value}".replace("--", "-minus-")
        await self._ensure(PRIORITY_CLASS, twin, {}, value=value, preemptionPolicy="Never")
        return twin

    async def supply(self, wanted: Iterable[Name], attempt: int) -> None:
        await asyncio.gather(*(self._supply_one(name, attempt) for name in wanted))

    async def drop(self) -> None:
        for kind, namespace, name in sorted(self._view.config.used_by.get(self._owner, ())):
            existing = await self._api.find(SUPPLIES[kind], name, namespace)
            if existing is None or not dependencies.is_ours(existing, self._hub.identity):
                continue
            if kept := dependencies.without_user(existing, self._owner):
                self._view.config.apply_write(await self._api.replace(SUPPLIES[kind], kept))
            else:
                await self._delete(existing)
        self._view.config.used_by.pop(self._owner, None)

    async def _supply_one(self, name: Name, attempt: int) -> None:
        kind, namespace, object_name = name
        if self._view.config.is_members_own(name):
            return
        source = await self._hub.api.find(SUPPLIES[kind], object_name, namespace)
        if (
            source
            and dependencies.travels(source)
            and await self._copy(source, attempt)
            and kind == "ServiceAccount"
        ):
            await self._copy_roles_of(object_name, namespace, attempt)

    async def _copy_roles_of(self, account: str, namespace: str, attempt: int) -> None:
        bindings = await self._hub.api.list(ROLE_BINDING, namespace) if self._copy_roles else []
        for binding in dependencies.bindings_for(account, namespace, bindings):
            # A member's own Role of that name may grant anything, so it is never bound.
            role = await self._hub.api.find(ROLE, binding["roleRef"]["name"], namespace)
            if role and await self._copy(role, attempt):
                await self._copy(binding, attempt)

    async def _copy(self, source: Json, attempt: int) -> bool:
        """False if the member has its own."""
        resource, meta = SUPPLIES[source["kind"]], source["metadata"]
        existing = await self._api.find(resource, meta["name"], meta["namespace"])
        if existing and not dependencies.is_ours(existing, self._hub.identity):
            return False
        wanted = dependencies.supplied(source, existing, self._hub.identity, self._owner, attempt)
        if existing is None:
            existing = await self._api.create(resource, wanted)
        elif wanted["metadata"] != existing["metadata"]:
            existing = await self._replace(resource, existing, wanted)
        self._view.config.apply_write(existing)
        return True

    async def _replace(self, resource: Resource, existing: Json, wanted: Json) -> Json:
        try:
            return await self._api.replace(resource, wanted)
        except Invalid:
            # A Secret's type and a binding's role can't be changed.
            await self._delete(existing)
            meta = {key: value for key, value in wanted["metadata"].items() if key in _OUTLIVES_DELETION}
            return await self._api.create(resource, wanted | {"metadata": meta})

    async def _delete(self, existing: Json) -> None:
        meta = existing["metadata"]
        where = SUPPLIES[existing["kind"]], meta["name"], meta["namespace"]
        await self._api.delete(*where, uid=meta["uid"], resource_version=meta["resourceVersion"])

    async def _ensure(self, resource: Resource, name: str, labels: dict[str, str], **fields: object) -> None:
        cache = self._view.rules[resource]
        if ("", name) not in cache.items:
            meta = {"name": name, "labels": labels | {names.HUB: self._hub.identity}}
            with suppress(AlreadyExists):
                body = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": meta, **fields}
                cache.apply_write(await self._api.create(resource, body))
