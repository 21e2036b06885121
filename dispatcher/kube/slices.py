"""Long work on the event loop, done so that decisions and the Lease never wait for much of it."""

import asyncio
from collections.abc import Iterable
from functools import lru_cache
from time import monotonic

_SHORTEST, _LONGEST = 0.001, 0.05
# A decision passes from task to task, so one short turn of the loop doesn't show that it is idle.
_IDLE_TURNS, _IDLE_TURN_SECONDS = 4, 0.0002


@lru_cache(maxsize=8)
def _turn(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


async def in_slices(steps: Iterable[object]) -> None:
    """Runs through the steps while the loop is idle. If it never is, they get half of its time.

    Callers take turns, or a hundred members that list at once would each add a slice to every wait.
    """
    async with _turn(asyncio.get_running_loop()):
        deadline = await _give_way()
        for _ in steps:
            if monotonic() > deadline:
                deadline = await _give_way()


async def _give_way() -> float:
    """Yields to the loop until it is idle, and returns when the next slice must end."""
    paused = now = monotonic()
    idle_turns = 0
    while idle_turns < _IDLE_TURNS:
        await asyncio.sleep(0)
        before, now = now, monotonic()
        if now - paused > _LONGEST:
            return now + _LONGEST
        idle_turns = idle_turns + 1 if now - before < _IDLE_TURN_SECONDS else 0
    return now + _SHORTEST
