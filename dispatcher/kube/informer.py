"""A local copy of one kind of object, kept by listing and then watching.

Resource versions of one kind are compared as numbers. That lets the informer take a write's response ahead of
the watch while it remembers a version only for those few objects, and not for each of a million pods.
"""

import asyncio
import logging
import random
import sys
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, Generic, Self, TypedDict, TypeVar

from msgspec import Raw

from dispatcher.backoff import Backoff
from dispatcher.kube import calls
from dispatcher.kube.api import Api
from dispatcher.kube.decoding import decoder_for, describe, parse, read_event, read_page
from dispatcher.kube.errors import ApiError, Expired, Json, Unreachable
from dispatcher.kube.health import Health, Scope, current_health
from dispatcher.kube.resource import SECRET, Resource
from dispatcher.kube.slices import in_slices
from dispatcher.kube.supervision import supervise_all
from dispatcher.kube.watch import ListOptions, SharedWatches

T = TypeVar("T")
Key = tuple[str, str]

log = logging.getLogger(__name__)

_WATCH_BACKOFF, _HANDLER_BACKOFF = Backoff(0.1, 3), Backoff(0.1, 10)
_SHORT_PAGE = 2**16
_SYNC_SECONDS, _LOOK_SECONDS = 10, 0.1
_UNSERVED_SECONDS = 20


class _MetadataOnly(TypedDict):
    metadata: Json


class Informer(Generic[T]):
    """Holds what `decode` makes of each object, unless that is None, and reports changes as (old, new).

    A `slim` TypedDict must keep the name, namespace, uid and resourceVersion, and whatever the resource's
    other informers select by. With `final`, a deleted object's last state is reported before its deletion.
    A stream silent for `stall_seconds` is replaced. Without `shared`, the informer has a watch of its own.
    With `on_demand`, it starts only when somebody first calls `wait_for_sync`. With `optional`, a
    kind that the cluster doesn't serve is no error: it has no objects, and is asked for again now and then.

    An object that `decode` refuses is reported to the cluster's health, and its last good version stays,
    unless `keep_last` is off. A change whose handler raises is told again, so handlers must be repeatable.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        decode: Callable[[Json], T | None],
        on_change: Callable[[T | None, T | None], None],
        *,
        namespace: str | None = None,
        labels: str | None = None,
        fields: str | None = None,
        slim: type | None = None,
        metadata_only: bool = False,
        final: bool = False,
        keep_last: bool = True,
        shared: bool = True,
        on_demand: bool = False,
        optional: bool = False,
        stall_seconds: float = 60,
        items: MutableMapping[Key, T] | None = None,
    ) -> None:
        self.resource, self.stall_seconds = resource, stall_seconds
        self.options = ListOptions(resource, namespace, labels, fields, metadata_only)
        self.items: MutableMapping[Key, T] = {} if items is None else items
        self.version = 0
        """Every change up to this version has been applied."""
        self.synced = asyncio.Event()
        self.error: ApiError | None = None
        self.on_error: Callable[[ApiError], None] | None = None
        self._api, self._decode, self._on_change = api, decode, on_change
        self._final, self._keep_last, self._shared, self._on_demand = final, keep_last, shared, on_demand
        self._optional = optional
        self._decoder = decoder_for(slim or _MetadataOnly) if slim or metadata_only else None
        self._uids: dict[Key, int] = {}
        self._ahead: dict[Key, int] = {}
        """Versions that `apply_write` applied and that the watch has yet to deliver."""
        self._must_list, self._listed, self._listed_version, self._token = True, set[Key](), 0, ""
        self._lines, self._failures, self._outdated = calls.LineBuffer(), 0, False
        self._opened_at_version, self._filters = 0, False
        """A shared stream may start earlier than this informer needs, and carry more than it selects."""
        self._interrupt: asyncio.Timeout | None = None
        self._health: Health | None = None
        """The health of the task that runs the informer, since `apply_write` is called from others."""
        self._skipped: set[Key] = set()
        self._unhandled: dict[Key, list[tuple[T | None, T | None]]] = {}
        self._retry_due, self._demanded = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        if self._on_demand:
            await self._demanded.wait()
        self._health, name = current_health(), f"the watch of {self.resource.plural}"
        try:
            await supervise_all({name: self._keep_watching, f"the retries of {name}": self._keep_retrying})
        finally:
            for key in (*self._skipped, *self._unhandled):
                self._health.recover((self, key))

    async def wait_for_sync(self) -> Self:
        """Returns once the first list is in. Raises ApiError if that fails or is slow."""
        self._demanded.set()
        deadline = monotonic() + _SYNC_SECONDS
        while not self.synced.is_set():
            if self.error is None and monotonic() > deadline:
                # The error is kept, so that the next caller doesn't hold a worker for as long.
                self.error = Unreachable(0, "Timeout", f"{self.resource.plural} are slow to list")
            if self.error:
                raise self.error
            with suppress(TimeoutError):
                await asyncio.wait_for(self.synced.wait(), _LOOK_SECONDS)
        return self

    def retry(self) -> None:
        """Tells again the changes whose handler raised."""
        for key in list(self._unhandled):
            self._tell_again(key)

    def wake(self) -> None:
        """Drops the current stream or pause, and connects again now."""
        self._failures = 0
        if self._interrupt and not self._interrupt.expired():
            self._interrupt.reschedule(0)

    def relist(self) -> None:
        """Has every object decoded again, since `decode` has changed its mind."""
        self._outdated = True
        self.wake()

    def apply_write(self, obj: Json) -> None:
        """Applies the response to a write or read, unless the informer already knows something later."""
        key, version = _key(obj), int(obj["metadata"]["resourceVersion"])
        listed = self._listed_version if key in self._listed else 0
        if version > max(self.version, self._ahead.get(key, 0), listed):
            self._ahead[key] = version
            self._store(key, obj, pruned=False)

    async def replace_status(self, obj: Json) -> None:
        self.apply_write(await self._api.replace(self.resource, obj, subresource="status"))

    def on_open(self, stream: ListOptions) -> None:
        self.error, self._lines, self._opened_at_version = None, calls.LineBuffer(), self.version
        self._filters = (stream.labels, stream.fields) != (self.options.labels, self.options.fields)

    def feed(self, chunk: bytes, others: Sequence["Informer[Any]"] = ()) -> None:
        """Applies the next bytes of a watch stream, here and in the other informers that share it."""
        for line in self._lines.feed(chunk):
            event = read_event(line)
            if (change := event.type) == "ERROR":
                raise ApiError.of_status(parse(bytes(event.object)))
            obj, pruned = self._read(event.object)
            for other in others:
                if other._filters and not other.options.matches(obj):
                    other._on_event(change, obj, pruned, selected=False)
                else:
                    other._on_event(change, *other._read(event.object), selected=True)
            self._on_event(change, obj, pruned, not self._filters or self.options.matches(obj))

    def feed_page(self, data: bytes) -> str:
        """Applies one page of a list, and returns the token for the next. The last page ends the list."""
        for _ in self._apply(data):
            pass
        return self._token

    async def absorb_page(self, data: bytes) -> str:
        """As `feed_page`, but a long page shares the loop with everything else."""
        if len(data) < _SHORT_PAGE:
            return self.feed_page(data)
        await in_slices(self._apply(data))
        return self._token

    def clear(self) -> None:
        """Reports every object as gone. For an informer that no longer runs."""
        for key in list(self._uids):
            self._remove(key)

    def _on_event(self, change: str, obj: Json, pruned: bool, selected: bool) -> None:
        """An object that isn't selected is treated as deleted, as a narrower watch would report it."""
        version = int(obj["metadata"]["resourceVersion"])
        if version > self.version:
            self.version = version
        if change == "BOOKMARK":
            self._drop_unselected()
        elif version > self._opened_at_version and (selected or self._uids or self._skipped):
            key, present = _key(obj), selected and change != "DELETED"
            echo = present and self._ahead.get(key) == version
            if self._ahead and (self._superseded(key, version) or echo):
                return
            if present or (selected and self._final):
                self._store(key, obj, pruned)
            if not present:
                self._remove(key)

    def _apply(self, data: bytes) -> Iterator[None]:
        """Yields after each object."""
        page = read_page(data)
        self._token = page.metadata.get("continue", "")
        self._listed_version = version = int(page.metadata["resourceVersion"])
        for obj, pruned in map(self._read, page.items or ()):
            key = _key(obj)
            self._listed.add(key)
            if not self._superseded(key, version):
                self._store(key, obj if self._decoder else calls.typed(self.resource, obj), pruned)
            yield
        if not self._token:
            for key in (self._uids.keys() | self._skipped) - self._listed:
                if not self._superseded(key, version):
                    self._remove(key)
            self.version, self._must_list, self._listed = version, False, set()
            self.synced.set()

    def _read(self, raw: Raw) -> tuple[Json, bool]:
        return self._decoder.read(raw) if self._decoder else (parse(bytes(raw)), True)

    async def _keep_watching(self) -> None:
        while True:
            try:
                async with asyncio.timeout(None) as self._interrupt:
                    await self._follow()
            except TimeoutError:
                pass
            except Exception as error:
                self._fail(Unreachable(0, "NotKubernetes", f"the watch crashed: {type(error).__name__}"))
                raise
            finally:
                self._interrupt = None

    async def _keep_retrying(self) -> None:
        while await self._retry_due.wait():
            failures = 0
            while self._unhandled:
                await asyncio.sleep(_HANDLER_BACKOFF.delay(failures := failures + 1))
                self.retry()
            self._retry_due.clear()

    async def _follow(self) -> None:
        """Lists if need be, watches until the stream ends, and pauses if it ended badly or at once."""
        started = monotonic()
        try:
            self._must_list, self._outdated = self._must_list or self._outdated, False
            if self._must_list:
                await self._list()
            await (self._api.watches if self._shared else SharedWatches(self._api.open)).follow(self)
        except Expired:
            self._must_list = True
        except ApiError as error:
            if self._optional and error.status == 404:
                self.error, self._must_list = None, True
                self.synced.set()
                # A kind that had objects is more likely missing from an API server that is starting.
                await asyncio.sleep(1 if self.items else _UNSERVED_SECONDS)
                return
            self._fail(error)
            await asyncio.sleep(min(error.retry_after or 0, 30))
        except (KeyError, TypeError, ValueError):
            self._fail(Unreachable(0, "NotKubernetes", f"malformed list or watch of {self.resource.plural}"))
        if self.error is None and monotonic() - started > 1:
            self._failures = 0
        else:
            self._failures += 1
            await asyncio.sleep(_WATCH_BACKOFF.delay(self._failures) * random.uniform(0.5, 1))

    def _fail(self, error: ApiError) -> None:
        if self.error is None or self.error.status != error.status:
            log.warning("Can't watch %s on %s: %s", self.resource.plural, self._api.server, error)
        # Silence and throttling leave our place in the stream valid. Anything else may not.
        self._must_list |= error.status not in (0, 429) or error.reason == "NotKubernetes"
        self.error = error
        if self.on_error:
            self.on_error(error)

    async def _list(self) -> None:
        self._listed, token = set(), ""
        self._ahead.clear()  # A list that starts now includes every write applied before.
        while token := await self.absorb_page(await self._api.send(self.options.page(token))):
            pass

    def _superseded(self, key: Key, version: int) -> bool:
        if self._ahead.get(key, 0) > version:
            return True
        self._ahead.pop(key, None)
        return False

    def _drop_unselected(self) -> None:
        """A written object that the watch has passed without delivering is outside the selection."""
        for key in [key for key, version in self._ahead.items() if version <= self.version]:
            del self._ahead[key]
            self._remove(key)

    def _store(self, key: Key, obj: Json, pruned: bool) -> None:
        uid = hash(obj["metadata"].get("uid"))
        if self._uids.get(key, uid) != uid:
            self._remove(key)
        old = self.items.get(key)
        try:
            new = self._decode(obj if pruned or not self._decoder else self._decoder.prune(obj))
            changed = old is None or old != new
            if changed and new is not None:
                self.items[key], self._uids[key] = new, uid
        except Exception as error:
            self._skip(key, obj["metadata"], error)
            return
        if self._skipped:
            self._unskip(key)
        if new is None:
            self._remove(key)
        elif changed:
            self._tell(key, old, new)

    def _remove(self, key: Key) -> None:
        self._unskip(key)
        if self._uids.pop(key, None) is not None:
            self._tell(key, self.items.pop(key), None)

    def _skip(self, key: Key, metadata: Json, error: Exception) -> None:
        if not self._keep_last and key in self._uids:
            self._remove(key)
        self._skipped.add(key)
        named = {field: metadata.get(field) for field in ("namespace", "name", "uid", "resourceVersion")}
        why = describe(error, secret=self.resource == SECRET)
        self._reporting.skip((self, key), self._title(key), why, calls.typed(self.resource, named))

    def _unskip(self, key: Key) -> None:
        if key in self._skipped:
            self._skipped.remove(key)
            self._reporting.recover((self, key))

    def _tell(self, key: Key, old: T | None, new: T | None) -> None:
        if self._unhandled and key in self._unhandled:
            self._tell_again(key)
        if self._unhandled and (missed := self._unhandled.get(key)):
            # A version that the handler won't take is passed over. A deletion never is.
            before = old if old is None else missed.pop()[0]
            missed += [(before, new)] if before is not None or new is not None else []
            self._tell_again(key)
        elif not self._handled(key, old, new):
            self._unhandled[key] = [(old, new)]
            self._retry_due.set()

    def _tell_again(self, key: Key) -> None:
        missed = self._unhandled[key]
        while missed and self._handled(key, *missed[0]):
            del missed[0]
        if not missed:
            del self._unhandled[key]
            self._reporting.recover((self, key))

    def _handled(self, key: Key, old: T | None, new: T | None) -> bool:
        try:
            self._on_change(old, new)
        except Exception as error:
            self._reporting.fail((self, key), Scope.OBJECT, self._title(key), error)
            return False
        return True

    @property
    def _reporting(self) -> Health:
        return self._health or current_health()

    def _title(self, key: Key) -> str:
        return f"{self.resource.kind} {'/'.join(filter(None, key))}"


def strip_managed_fields(obj: Json) -> Json:
    """A `decode` for informers that keep whole objects."""
    obj["metadata"].pop("managedFields", None)
    return obj


def namespace_of(key: Key) -> str:
    return key[0]


def _key(obj: Json) -> Key:
    metadata = obj["metadata"]
    return sys.intern(metadata.get("namespace", "")), metadata["name"]
