"""The hub's objects of whatever kinds policies select."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from time import monotonic

from dispatcher.controllers.distribution.discovery import find_kind, is_defined, namespaced_kinds
from dispatcher.controllers.distribution.watches import Tasks, Watches, filled
from dispatcher.kube.api import Api
from dispatcher.kube.cache import Cache
from dispatcher.kube.errors import ApiError, Invalid
from dispatcher.kube.resource import CRD, Resource
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.policies.copies import DEPENDENCY_KINDS, distributable, portable
from dispatcher.policies.objects import GroupKind, Ref, built_in
from dispatcher.policies.spec import PlacementSpec, Policy, ResourceSelector
from jobkinds.gang import Json

_RETRY_SECONDS = 5
_DISCOVERY_LAG_SECONDS = 1


class Sources:
    def __init__(
        self,
        api: Api,
        wanted: Callable[[], tuple[list[Policy], list[Ref]]],
        on_change: Callable[[Json | None, Json | None], None],
        on_kinds: Callable[[], None],
    ) -> None:
        """`wanted` gives the policies, and the objects that have been placed."""
        self._api, self._wanted, self._on_change, self._on_kinds = api, wanted, on_change, on_kinds
        self._tasks = Tasks()
        self._watches = Watches[GroupKind, Json](self._tasks, on_kinds)
        self._definitions = Cache(
            api, CRD, _version, lambda *_: self._definitions_changed(), metadata_only=True
        )
        self._queue: WorkQueue[None] = WorkQueue()
        self._absent: set[GroupKind] = set()
        """Kinds of which the hub surely has no objects."""
        self._contents: dict[GroupKind, Resource] | None = None
        """Every kind that a namespace can hold, once a policy has asked for that."""
        self._contents_listed = self._unsettled_until = 0.0

    async def run(self) -> None:
        await self._tasks.run(self._queue.run(self._follow, workers=1))

    def refresh(self) -> None:
        self._queue.add(None)

    def get(self, ref: Ref) -> Json | None:
        cache = self._watches.caches.get(ref.group_kind)
        return cache.items.get((ref.namespace, ref.name)) if cache else None

    def all(self, namespace: str | None = None, kinds: Iterable[GroupKind] | None = None) -> Iterator[Json]:
        for kind in self._watches.caches if kinds is None else kinds:
            if cache := self._watches.caches.get(kind):
                yield from (obj for key, obj in cache.items.items() if namespace in (None, key[0]))

    def kinds_of(self, policy: Policy) -> set[GroupKind] | None:
        """None until the hub has said what a namespace can hold."""
        if not _takes_contents(policy):
            return set(_named_kinds(policy))
        # What is watched stays in, so that a gap in discovery takes no object out of a namespace.
        watched = (kind for kind, cache in self._watches.caches.items() if cache.items)
        return None if self._contents is None else {*_named_kinds(policy), *self._contents, *watched}

    def knows(self, kinds: Iterable[GroupKind]) -> bool:
        """Whether an object of these kinds that isn't here is really not on the hub."""
        caches = self._watches.caches
        return all(caches[kind].synced.is_set() if kind in caches else kind in self._absent for kind in kinds)

    def scope_of(self, selector: ResourceSelector) -> bool | str | None:
        """Whether its kind is namespaced, or why it can't be read. None while that is being found out."""
        if selector.group_kind in self._absent:
            return (
                f"the hub doesn't serve {selector.kind} in "
                + f"{selector.group}/{selector.version}".lstrip("/")
            )
        kinds = [selector.group_kind, *((self._contents or ()) if selector.contents else ())]
        for cache in filter(None, map(self._watches.caches.get, kinds)):
            if cache.error and not cache.synced.is_set():
                return f"the controller can't list {cache.resource.plural} on the hub ({cache.error.reason})"
        own = self._watches.caches.get(selector.group_kind)
        return own.resource.namespaced if own else None

    def _definitions_changed(self) -> None:
        self._unsettled_until = monotonic() + _DISCOVERY_LAG_SECONDS
        self.refresh()

    async def _follow(self, _: None) -> None:
        policies, refs = self._wanted()
        placed = {ref.group_kind: ref.version for ref in refs}
        wanted = placed | {kind: version for each in policies for kind, version in _named_kinds(each).items()}
        if not wanted and not self._watches.caches:
            return
        definitions = [name for _, name in (await filled(self._definitions, self._tasks)).items]
        if (lag := self._unsettled_until - monotonic()) > 0:
            self._queue.add_after(None, lag)
        before = set(self._absent), self._contents
        if not any(map(_takes_contents, policies)):
            self._contents = None
        elif self._contents is None or self._contents_listed < self._unsettled_until:
            await self._list_contents(definitions)
        contents = self._contents or {}
        for kind, cache in list(self._watches.caches.items()):
            undefined = not built_in(kind[0]) and f"{cache.resource.plural}.{kind[0]}" not in definitions
            if (kind not in wanted and kind not in contents) or (undefined and not cache.items):
                self._watches.stop(kind)
        self._absent &= wanted.keys()
        for kind in (wanted.keys() | contents.keys()) - self._watches.caches.keys():
            resource = await self._resolve(kind, wanted[kind]) if kind in wanted else None
            if resource := resource or contents.get(kind):
                self._absent.discard(kind)
                cache = self._watches.start(kind, Cache(self._api, resource, portable, self._on_change))
                cache.on_error = partial(self._failed, cache)
            else:
                await self._explain(kind, definitions, placed=kind in placed)
        if before != (self._absent, self._contents):
            self._on_kinds()

    async def _list_contents(self, definitions: list[str]) -> None:
        self._contents_listed = monotonic()
        found = await namespaced_kinds(self._api, {name.partition(".")[2] for name in definitions})
        self._contents = {(r.group, r.kind): r for r in found if distributable((r.group, r.kind))}

    async def _resolve(self, kind: GroupKind, version: str) -> Resource | None:
        try:
            return await find_kind(self._api, f"{kind[0]}/{version}".lstrip("/"), kind[1])
        except Invalid:
            return None

    async def _explain(self, kind: GroupKind, definitions: list[str], placed: bool) -> None:
        """Taking a gap in discovery for the truth would delete the copies of all objects of that kind."""
        in_group = [name for name in definitions if name.partition(".")[2] == kind[0]]
        exists = await is_defined(self._api, in_group, kind[1]) if in_group else built_in(kind[0]) and placed
        if exists and placed:
            self._absent.discard(kind)
        else:
            self._absent.add(kind)
        if exists:
            self._queue.add_after(None, _RETRY_SECONDS)

    def _failed(self, cache: Cache[Json], _: ApiError) -> None:
        if not cache.synced.is_set():
            self._on_kinds()


def _version(definition: Json) -> str:
    return str(definition["metadata"]["resourceVersion"])


def _takes_contents(policy: Policy) -> bool:
    return isinstance(policy.spec, PlacementSpec) and any(each.contents for each in policy.selectors or ())


def _named_kinds(policy: Policy) -> dict[GroupKind, str]:
    """With the version to watch."""
    if not isinstance(policy.spec, PlacementSpec):
        return {}
    kinds = {
        each.group_kind: each.version for each in policy.selectors or () if distributable(each.group_kind)
    }
    return kinds | {("", kind): "v1" for kind in DEPENDENCY_KINDS if kinds and policy.spec.dependencies}
