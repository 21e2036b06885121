"""Background tasks that outlive their failures: each is logged, counted and restarted with back-off.

A task reports to `current_health()`. So does work on a single object, with `isolated`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context, copy_context
from typing import Any, TypeVar

from dispatcher.backoff import Backoff
from dispatcher.kube.health import Scope, current_health

T = TypeVar("T")
Run = Callable[[], Awaitable[object]]

_BACKOFF = Backoff(0.1, 30)
# A restarted task counts as failing until it has stayed up this long.
_PROBATION_SECONDS = 1.0
# One that stayed up this long starts its back-off anew.
_STEADY_SECONDS = 60.0


async def supervise(name: str, run: Run) -> None:
    """Runs a task until it returns or is cancelled, restarting it each time that it raises."""
    health, loop, key, failures = current_health(), asyncio.get_running_loop(), object(), 0
    probation: asyncio.TimerHandle | None = None
    try:
        while True:
            started = loop.time()
            try:
                await run()
                return
            except BaseException as error:
                if not is_failure(error):
                    raise
                if probation:
                    probation.cancel()
                health.fail(key, Scope.TASK, name, error)
            failures = 1 if loop.time() - started > _STEADY_SECONDS else failures + 1
            await asyncio.sleep(_BACKOFF.delay(failures))
            probation = loop.call_later(_PROBATION_SECONDS, health.recover, key)
    finally:
        health.recover(key)


async def supervise_all(tasks: Mapping[str, Run]) -> None:
    """Supervises each task on its own. The keys are their names, such as `the scheduler`."""
    async with asyncio.TaskGroup() as group:
        for name, run in tasks.items():
            group.create_task(supervise(name, run))


async def until_one_ends(*parts: Coroutine[Any, Any, T]) -> T:
    """The result or the error of the first to end, once the others have been cancelled."""
    tasks = [asyncio.create_task(part) for part in parts]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def is_failure(error: BaseException) -> bool:
    """True for an Exception, and for a CancelledError that reached a task that wasn't cancelled."""
    task = asyncio.current_task()
    stray = isinstance(error, asyncio.CancelledError) and task is not None and not task.cancelling()
    return stray or isinstance(error, Exception)


@contextmanager
def isolated(key: Hashable, subject: str) -> Iterator[None]:
    """Work on one of many objects. If it raises, that object is reported until the same key succeeds."""
    try:
        yield
    except Exception as error:
        current_health().fail(key, Scope.OBJECT, subject, error)
    else:
        current_health().recover(key)


class Tasks:
    """Supervised tasks that come and go. They run while `run` does, and in its context."""

    def __init__(self) -> None:
        self._wanted: dict[Hashable, tuple[str, Run]] = {}
        self._running: dict[Hashable, asyncio.Task[None]] = {}
        self._unfinished: set[asyncio.Task[None]] = set()
        self._context: Context | None = None

    def __contains__(self, key: Hashable) -> bool:
        return key in self._wanted

    def start(self, key: Hashable, name: str, run: Run) -> None:
        """Starts a task, in place of any with that key."""
        self.stop(key)
        self._wanted[key] = name, run
        self._spawn(key)

    def stop(self, key: Hashable) -> None:
        self._wanted.pop(key, None)
        if task := self._running.pop(key, None):
            task.cancel()

    async def run(self) -> None:
        """Runs the tasks until it is cancelled."""
        self._context = copy_context()
        try:
            for key in self._wanted:
                self._spawn(key)
            await asyncio.Future()
        finally:
            self._context = None
            while self._running:
                self._running.popitem()[1].cancel()
            await asyncio.gather(*self._unfinished, return_exceptions=True)

    def _spawn(self, key: Hashable) -> None:
        if self._context is not None:
            task = asyncio.create_task(supervise(*self._wanted[key]), context=self._context.copy())
            self._running[key] = task
            self._unfinished.add(task)
            task.add_done_callback(self._unfinished.discard)
