"""Informers that run only some of the time: while they are needed, or while their kind is served."""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar

from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import CRD, Resource
from dispatcher.kube.supervision import Tasks
from dispatcher.kube.workqueue import WorkQueue
from jobkinds.gang import Json

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_LOOK_SECONDS = 0.02


class InformerSet(dict[K, Informer[T]]):
    """The informers that are running, by a key of the caller's. They run while `run` does."""

    def __init__(self, on_synced: Callable[[], None] = lambda: None) -> None:
        self._tasks, self._on_synced = Tasks(), on_synced

    async def run(self) -> None:
        await self._tasks.run()

    def start(self, key: K, informer: Informer[T]) -> Informer[T]:
        """Returns the informer that has the key, which is an earlier one if that still runs."""
        if key not in self:
            self[key] = informer
            self._tasks.start(key, f"the watch of {informer.resource.plural}", partial(self._run, informer))
        return self[key]

    def stop(self, key: K) -> Informer[T]:
        self._tasks.stop(key)
        return self.pop(key)

    async def _run(self, informer: Informer[T]) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(informer.run())
            await informer.synced.wait()
            self._on_synced()


class OptionalInformers:
    """Runs an informer for each kind while its CRD exists, in the first of its versions that is served.

    It reads the CRDs and not discovery, which can lack a kind while an API server starts. Taking that for
    the truth would make every running copy seem deleted.
    """

    def __init__(
        self,
        api: Api,
        resources: Iterable[Resource],
        informer_for: Callable[[Resource], Informer[Any]],
        on_change: Callable[[], None] = lambda: None,
        on_served: Callable[[Resource, Json], None] = lambda resource, crd: None,
    ) -> None:
        """`on_served` gets a served kind's CRD before its informer starts, and whenever that changes."""
        self._on_served = on_served
        self.informers = InformerSet[Resource, Any](on_change)
        self._api, self._informer_for, self._on_change = api, informer_for, on_change
        self._versions = _by_definition(resources)
        self.definitions = Informer(api, CRD, _name_and_version, self._on_definition, metadata_only=True)
        self._unsettled = set(self._versions)
        self._settled = asyncio.Event()
        self._queue: WorkQueue[str] = WorkQueue()

    @property
    def all_informers(self) -> list[Informer[Any]]:
        return [self.definitions, *self.informers.values()]

    @property
    def settled(self) -> bool:
        return self._settled.is_set()

    @property
    def errors(self) -> dict[Resource, ApiError]:
        """Why each kind that may be served can't be watched."""
        errors = {resource: informer.error for resource, informer in self.informers.items() if informer.error}
        if self.definitions.error:
            errors |= {self._versions[name][0]: self.definitions.error for name in self._unsettled}
        return errors

    def set_resources(self, resources: Iterable[Resource]) -> None:
        """Those that are no longer wanted stop at once, and their objects are reported as gone."""
        before, self._versions = self._versions, _by_definition(resources)
        for resource in [each for each in self.informers if each not in self._versions.get(_name(each), ())]:
            self._stop(resource)
        added = {name for name, versions in self._versions.items() if versions != before.get(name)}
        self._unsettled = (self._unsettled & self._versions.keys()) | added
        if added:
            self._settled.clear()
        elif not self._unsettled:
            self._settled.set()
        for name in added:
            self._queue.add(name)

    def refresh(self, resource: Resource) -> None:
        """Reads the kind's CRD again, and has its objects decoded again."""
        if informer := self.informers.get(resource):
            informer.relist()
            self._queue.add(_name(resource))

    def knows(self, resource: Resource) -> bool:
        """Whether an object of the kind that isn't here is really not on the cluster."""
        informer, name = self.informers.get(resource), _name(resource)
        settled = resource in self._versions.get(name, ()) and name not in self._unsettled
        return settled and (informer is None or informer.synced.is_set())

    def apply_write(self, resource: Resource, written: Json) -> None:
        """The kind's informer may have been stopped while the write was under way."""
        if informer := self.informers.get(resource):
            informer.apply_write(written)

    async def synced(self) -> None:
        await self._settled.wait()
        for informer in self.all_informers:
            await informer.synced.wait()

    async def tried(self) -> None:
        """As `synced`, but it doesn't wait for a kind that the cluster refuses or fails to list."""
        await self._settled.wait()
        await until_tried(lambda: self.all_informers)

    async def run(self) -> None:
        for name in self._versions:
            self._queue.add(name)
        following = self._queue.run(self._follow, workers=len(self._versions))
        await asyncio.gather(self.definitions.run(), self.informers.run(), following)

    def _on_definition(self, old: tuple[str, str] | None, new: tuple[str, str] | None) -> None:
        if (either := new or old) and either[0] in self._versions:
            self._queue.add(either[0])

    async def _follow(self, name: str) -> None:
        versions = self._versions.get(name)
        wanted = await self._served_version(name, versions) if versions else None
        if not versions or versions != self._versions.get(name):
            return
        for resource in versions:
            if resource is wanted and resource not in self.informers:
                self.informers.start(resource, self._informer_for(resource))
            elif resource is not wanted and resource in self.informers:
                self._stop(resource)
        self._unsettled.discard(name)
        if not self._unsettled:
            self._settled.set()

    def _stop(self, resource: Resource) -> None:
        informer = self.informers.stop(resource)
        informer.clear()
        informer.synced.set()  # Nobody should wait for it any longer.
        self._on_change()

    async def _served_version(self, name: str, versions: list[Resource]) -> Resource | None:
        if "." not in versions[0].group:
            return versions[0]
        await self.definitions.synced.wait()
        defined = ("", name) in self.definitions.items
        for crd in await self._api.list(CRD, fields=f"metadata.name={name}") if defined else ():
            conditions = crd.get("status", {}).get("conditions") or ()
            if any((each["type"], each["status"]) == ("Established", "True") for each in conditions):
                served = {version["name"] for version in crd["spec"]["versions"] if version["served"]}
                if resource := next((each for each in versions if each.version in served), None):
                    self._on_served(resource, crd)
                return resource
        return None


def _name(resource: Resource) -> str:
    return f"{resource.plural}.{resource.group}"


def _by_definition(resources: Iterable[Resource]) -> dict[str, list[Resource]]:
    versions: dict[str, list[Resource]] = {}
    for resource in resources:
        versions.setdefault(_name(resource), []).append(resource)
    return versions


def _name_and_version(crd: Json) -> tuple[str, str]:
    return crd["metadata"]["name"], crd["metadata"]["resourceVersion"]


async def until_tried(informers: Callable[[], Iterable[Informer[Any]]]) -> None:
    """Waits until the cluster has listed each informer's kind, or has refused to."""
    while not all(each.synced.is_set() or (each.error and each.error.status) for each in informers()):
        await asyncio.sleep(_LOOK_SECONDS)
