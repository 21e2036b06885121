"""Caches of kinds that a cluster may or may not serve."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import CRD, Resource
from dispatcher.kube.supervision import Tasks
from dispatcher.kube.workqueue import WorkQueue
from jobkinds.gang import Json

_LOOK_SECONDS = 0.02


class OptionalInformers:
    """Runs a cache for each kind while its CRD exists. Of a kind's versions, the first that is served wins.

    It reads the CRDs and not discovery, which can lack a kind while an API server starts. Taking that for
    the truth would make every running copy seem deleted.
    """

    def __init__(
        self,
        api: Api,
        resources: Iterable[Resource],
        cache_for: Callable[[Resource], Informer[Any]],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.informers: dict[Resource, Informer[Any]] = {}
        self._api, self._informer_for, self._on_change = api, cache_for, on_change
        self._versions: dict[str, list[Resource]] = {}
        for resource in resources:
            self._versions.setdefault(f"{resource.plural}.{resource.group}", []).append(resource)
        self.definitions = Informer(api, CRD, self._decode, self._defined, metadata_only=True)
        self._unsettled = set(self._versions)
        self._settled = asyncio.Event()
        self._queue: WorkQueue[str] = WorkQueue()
        self._tasks = Tasks()

    @property
    def all_informers(self) -> list[Informer[Any]]:
        return [self.definitions, *self.informers.values()]

    @property
    def settled(self) -> bool:
        return self._settled.is_set()

    @property
    def errors(self) -> dict[Resource, ApiError]:
        """Why each kind that may be served can't be watched."""
        errors = {resource: cache.error for resource, cache in self.informers.items() if cache.error}
        if self.definitions.error:
            errors |= {self._versions[name][0]: self.definitions.error for name in self._unsettled}
        return errors

    def apply_write(self, resource: Resource, written: Json) -> None:
        """The kind's cache may have been stopped while the write was under way."""
        if cache := self.informers.get(resource):
            cache.apply_write(written)

    async def synced(self) -> None:
        await self._settled.wait()
        for cache in self.all_informers:
            await cache.synced.wait()

    async def tried(self) -> None:
        """As `synced`, but it doesn't wait for a kind that the cluster refuses or fails to list."""
        await self._settled.wait()
        while not all(
            cache.synced.is_set() or (cache.error and cache.error.status) for cache in self.all_informers
        ):
            await asyncio.sleep(_LOOK_SECONDS)

    async def run(self) -> None:
        for name in self._versions:
            self._queue.add(name)
        following = self._queue.run(self._follow, workers=len(self._versions))
        await asyncio.gather(self.definitions.run(), self._tasks.run(), following)

    def _decode(self, crd: Json) -> tuple[str, str] | None:
        name = crd["metadata"]["name"]
        return (name, crd["metadata"]["resourceVersion"]) if name in self._versions else None

    def _defined(self, old: tuple[str, str] | None, new: tuple[str, str] | None) -> None:
        if either := new or old:
            self._queue.add(either[0])

    async def _follow(self, name: str) -> None:
        wanted = await self._served_version(name)
        for resource in self._versions[name]:
            if resource is wanted and resource not in self.informers:
                cache = self.informers[resource] = self._informer_for(resource)
                self._tasks.start(resource, f"the watch of {resource.plural}", partial(self._watch, cache))
            elif resource is not wanted and resource in self.informers:
                self._tasks.stop(resource)
                cache = self.informers.pop(resource)
                cache.clear()
                cache.synced.set()  # Nobody should wait for it any longer.
                self._on_change()
        self._unsettled.discard(name)
        if not self._unsettled:
            self._settled.set()

    async def _watch(self, cache: Informer[Any]) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(cache.run())
            await cache.synced.wait()
            self._on_change()

    async def _served_version(self, name: str) -> Resource | None:
        versions = self._versions[name]
        if "." not in versions[0].group:
            return versions[0]
        await self.definitions.synced.wait()
        defined = ("", name) in self.definitions.items
        for crd in await self._api.list(CRD, fields=f"metadata.name={name}") if defined else ():
            conditions = crd.get("status", {}).get("conditions") or ()
            if any((each["type"], each["status"]) == ("Established", "True") for each in conditions):
                served = {version["name"] for version in crd["spec"]["versions"] if version["served"]}
                return next((each for each in versions if each.version in served), None)
        return None
