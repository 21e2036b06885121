"""Caches that run only while something needs them."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, Generic, TypeVar

from dispatcher.api.base import epoch
from dispatcher.kube.api import Api
from dispatcher.kube.errors import Unreachable
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import POD
from dispatcher.kube.slim import SlimPod
from dispatcher.kube.supervision import Tasks
from dispatcher.planning.model.selectors import Selector
from dispatcher.policies.model.objects import condition_of
from jobkinds.gang import Json
from jobkinds.metadata import dig, labels_of

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_SYNC_SECONDS = 10
_LOOK_SECONDS = 0.1


class Watches(Generic[K, T]):
    def __init__(self, tasks: Tasks, on_synced: Callable[[], None] = lambda: None) -> None:
        self.caches: dict[K, Informer[T]] = {}
        self._tasks, self._on_synced = tasks, on_synced

    def start(self, key: K, cache: Informer[T]) -> Informer[T]:
        self.caches[key] = cache
        self._tasks.start((self, key), _title(cache), partial(self._run, cache))
        return cache

    def stop(self, key: K) -> None:
        del self.caches[key]
        self._tasks.stop((self, key))

    async def _run(self, cache: Informer[T]) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(cache.run())
            await cache.synced.wait()
            self._on_synced()


async def wait_for_sync(cache: Informer[T], tasks: Tasks | None = None) -> Informer[T]:
    """The cache once it is full, started first if `tasks` are given. Raises ApiError otherwise."""
    if tasks is not None and cache not in tasks:
        tasks.start(cache, _title(cache), cache.run)
    deadline = monotonic() + _SYNC_SECONDS
    while not cache.synced.is_set():
        if cache.error is None and monotonic() > deadline:
            # It is kept, so that the next caller doesn't hold a worker for as long.
            cache.error = Unreachable(0, "Timeout", f"{cache.resource.plural} are slow to list")
        if cache.error:
            raise cache.error
        with suppress(TimeoutError):
            await asyncio.wait_for(cache.synced.wait(), _LOOK_SECONDS)
    return cache


def _title(cache: Informer[Any]) -> str:
    return f"distribution's watch of {cache.resource.plural}"


def strip_managed_fields(manifest: Json) -> Json:
    manifest["metadata"].pop("managedFields", None)
    return manifest


@dataclass(frozen=True, slots=True)
class _UnboundPod:
    namespace: str
    name: str
    labels: dict[str, str]
    refused_since: float | None


class UnboundPods:
    """A cluster's pods that have no node."""

    def __init__(self, api: Api, on_change: Callable[[str], None]) -> None:
        self.cache = Informer(api, POD, _unbound, self._changed, fields="spec.nodeName=", slim=SlimPod)
        self._by_namespace: dict[str, dict[str, _UnboundPod]] = {}
        self._on_change = on_change

    def of(self, workload: Json) -> dict[str, float | None]:
        """The workload's, by name, with since when the scheduler has refused each."""
        pods = self._by_namespace.get(workload["metadata"].get("namespace", ""), {})
        try:
            selector = Selector.from_manifest(dig(workload, "spec", "selector") if pods else None)
        except (ValueError, TypeError, AttributeError, KeyError):
            return {}  # A custom resource's `selector` can be anything.
        return {
            pod.name: pod.refused_since
            for pod in pods.values()
            if selector.keys and selector.matches(pod.labels)
        }

    def _changed(self, old: _UnboundPod | None, new: _UnboundPod | None) -> None:
        if new:
            self._by_namespace.setdefault(new.namespace, {})[new.name] = new
        elif old:
            self._by_namespace.setdefault(old.namespace, {}).pop(old.name, None)
            if not self._by_namespace[old.namespace]:
                del self._by_namespace[old.namespace]
        # Every new pod passes through here. Only one that the scheduler refuses is news.
        for pod in (old, new):
            if pod and pod.refused_since is not None:
                self._on_change(pod.namespace)


def _unbound(pod: Json) -> _UnboundPod | None:
    metadata, scheduled = pod["metadata"], condition_of(pod, "PodScheduled") or {}
    if metadata.get("deletionTimestamp") or dig(pod, "status", "phase") != "Pending":
        return None
    since = scheduled.get("lastTransitionTime") if scheduled.get("reason") == "Unschedulable" else None
    return _UnboundPod(
        metadata["namespace"], metadata["name"], labels_of(pod), epoch(since) if since else None
    )
