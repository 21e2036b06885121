"""A queue of keys to reconcile. Bursts merge, and a key is with one worker at a time."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextvars import Context
from typing import Generic, NamedTuple, TypeVar

from dispatcher.kube.errors import ApiError, Conflict

K = TypeVar("K", bound=Hashable)

log = logging.getLogger(__name__)

_FIRST_RETRY, _LONGEST_RETRY = 0.05, 10.0
_URGENT, _ORDINARY, _SPARE = range(3)


class _Timer(NamedTuple):
    when: float
    """uvloop's handle doesn't know it if it is already due."""
    handle: asyncio.Handle


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._lanes: list[OrderedDict[K, None]] = [OrderedDict() for _ in (_URGENT, _ORDINARY, _SPARE)]
        self._lane_of: dict[K, int] = {}
        self._waiting = asyncio.Semaphore(0)
        self._in_progress: set[K] = set()
        self._dirty: dict[K, int] = {}
        """Keys added while in progress, with their lane."""
        self._timers: dict[K, _Timer] = {}
        self._retry_seconds: dict[K, float] = {}

    def __len__(self) -> int:
        """Keys waiting for a worker."""
        return len(self._lane_of)

    @property
    def idle(self) -> bool:
        return not (self._lane_of or self._in_progress)

    def add(self, key: K, urgent: bool = False) -> None:
        self._put(key, _URGENT if urgent else _ORDINARY)

    def revisit(self, key: K) -> None:
        """For keys that come by the thousand. They go only while nothing else waits."""
        self._put(key, _SPARE)

    def add_after(self, key: K, seconds: float) -> None:
        """A key has one timer, the earliest. A handler that still needs a later one sets it again."""
        loop = asyncio.get_running_loop()
        when = loop.time() + seconds
        if timer := self._timers.get(key):
            if timer.when <= when:
                return
            timer.handle.cancel()
        # The caller's context would keep the job that it names alive for as long.
        self._timers[key] = _Timer(when, loop.call_at(when, self._ring, key, context=Context()))

    def forget(self, key: K) -> None:
        """Cancels the timer of a key whose object has gone."""
        if timer := self._timers.pop(key, None):
            timer.handle.cancel()

    async def run(self, handler: Callable[[K], Awaitable[object]], workers: int) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(self._work(handler))

    def _put(self, key: K, lane: int) -> None:
        if key in self._in_progress:
            self._dirty[key] = min(lane, self._dirty.get(key, lane))
            return
        if key not in self._lane_of:
            self._waiting.release()
        elif lane < self._lane_of[key]:
            del self._lanes[self._lane_of[key]][key]
        else:
            return
        self._lanes[lane][key], self._lane_of[key] = None, lane

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    async def _work(self, handler: Callable[[K], Awaitable[object]]) -> None:
        while True:
            await self._waiting.acquire()
            key, _ = next(filter(None, self._lanes)).popitem(last=False)
            del self._lane_of[key]
            self._in_progress.add(key)
            try:
                await handler(key)
                self._retry_seconds.pop(key, None)
            except Exception as error:
                self._retry(key, error)
            finally:
                self._in_progress.remove(key)
                if key in self._dirty:
                    self._put(key, self._dirty.pop(key))
            await asyncio.sleep(0)  # Handlers that never wait must not keep the loop from its sockets.

    def _retry(self, key: K, error: Exception) -> None:
        seconds = self._retry_seconds.get(key, _FIRST_RETRY)
        self._retry_seconds[key] = min(seconds * 2, _LONGEST_RETRY)
        self.add_after(key, seconds)
        level = logging.DEBUG if isinstance(error, Conflict) else logging.WARNING
        log.log(
            level, "Retrying %s in %.2f s: %s", key, seconds, error, exc_info=not isinstance(error, ApiError)
        )
