"""A queue of keys to reconcile. Bursts merge, and a key is with one worker at a time."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from dispatcher.kube.errors import ApiError, Conflict

K = TypeVar("K", bound=Hashable)

log = logging.getLogger(__name__)

_FIRST_RETRY, _LONGEST_RETRY = 0.05, 10.0


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._urgent: OrderedDict[K, None] = OrderedDict()
        self._ordinary: OrderedDict[K, None] = OrderedDict()
        self._waiting = asyncio.Semaphore(0)
        self._in_progress: set[K] = set()
        self._dirty: dict[K, bool] = {}
        """Keys added while in progress, and whether urgently."""
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._retry_seconds: dict[K, float] = {}

    def __len__(self) -> int:
        """Keys waiting for a worker."""
        return len(self._urgent) + len(self._ordinary)

    def add(self, key: K, urgent: bool = False) -> None:
        if key in self._in_progress:
            self._dirty[key] = urgent or self._dirty.get(key, False)
        elif key in self._ordinary:
            if urgent:
                self._urgent[key] = self._ordinary.pop(key)
        elif key not in self._urgent:
            (self._urgent if urgent else self._ordinary)[key] = None
            self._waiting.release()

    def add_after(self, key: K, seconds: float) -> None:
        """A key has one timer, the earliest. A handler that still needs a later one sets it again."""
        loop = asyncio.get_running_loop()
        when = loop.time() + seconds
        if timer := self._timers.get(key):
            if timer.when() <= when:
                return
            timer.cancel()
        self._timers[key] = loop.call_at(when, self._ring, key)

    async def run(self, handler: Callable[[K], Awaitable[object]], workers: int) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(self._work(handler))

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    async def _work(self, handler: Callable[[K], Awaitable[object]]) -> None:
        while True:
            await self._waiting.acquire()
            key, _ = (self._urgent or self._ordinary).popitem(last=False)
            self._in_progress.add(key)
            try:
                await handler(key)
                self._retry_seconds.pop(key, None)
            except Exception as error:
                self._retry(key, error)
            finally:
                self._in_progress.remove(key)
                if key in self._dirty:
                    self.add(key, self._dirty.pop(key))
            await asyncio.sleep(0)  # Handlers that never wait must not keep the loop from its sockets.

    def _retry(self, key: K, error: Exception) -> None:
        seconds = self._retry_seconds.get(key, _FIRST_RETRY)
        self._retry_seconds[key] = min(seconds * 2, _LONGEST_RETRY)
        self.add_after(key, seconds)
        level = logging.DEBUG if isinstance(error, Conflict) else logging.WARNING
        log.log(
            level, "Retrying %s in %.2f s: %s", key, seconds, error, exc_info=not isinstance(error, ApiError)
        )
