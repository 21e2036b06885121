"""Long work on the event loop, done so that decisions and the Lease never wait for much of it."""

import asyncio
from collections.abc import Iterable
from functools import lru_cache
from time import monotonic

_SHORTEST, _LONGEST = 0.001, 0.05


@lru_cache(maxsize=8)
def _turn(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


async def in_slices(steps: Iterable[object]) -> None:
    """Runs through the steps. A slice lasts as long as the rest of the loop just took, so neither starves.

    Callers take turns, or a hundred members that list at once would each add a slice to every wait.
    """
    async with _turn(asyncio.get_running_loop()):
        deadline = monotonic() + _SHORTEST
        for _ in steps:
            if (paused := monotonic()) > deadline:
                await asyncio.sleep(0)
                resumed = monotonic()
                deadline = resumed + min(max(resumed - paused, _SHORTEST), _LONGEST)
