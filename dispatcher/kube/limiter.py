"""How many calls go to one API server at a time, and how fast. Those that must wait take turns by tenant."""

import asyncio
from collections.abc import Hashable
from contextvars import Context, ContextVar
from math import inf
from time import monotonic

from dispatcher.sharing import FairSlots

current_tenant: ContextVar[Hashable] = ContextVar("tenant", default=None)
"""Whom the running task calls for, such as a job's namespace. None means the controller itself."""

_SLACK_SECONDS = 0.001

Permit = asyncio.Future[None]


class Limiter:
    """Gives out permits for calls, within a limit on concurrency and one on rate."""

    def __init__(self, calls_at_once: int, rate: float | None) -> None:
        self.rate = rate
        """Calls a second, in bursts of up to a second's worth."""
        self._slots = FairSlots[Permit](calls_at_once)
        self._spent_until = -inf
        self._timer: asyncio.TimerHandle | None = None

    def request(self) -> Permit:
        """Returns a permit to await. The caller must release it, whatever happens."""
        permit: Permit = asyncio.get_running_loop().create_future()
        self._slots.request(permit, current_tenant.get())
        self._grant()
        return permit

    def release(self, permit: Permit) -> None:
        self._slots.release(permit)
        self._grant()

    def _grant(self) -> None:
        while self._slots.waiting and not self._timer:
            now = monotonic()
            interval = 1 / self.rate if self.rate else 0
            due = max(self._spent_until + interval, now - 1 + min(interval, 1))
            if due > now + _SLACK_SECONDS:
                # A second at most, since the rate can be raised.
                pause = min(due - now, 1)
                self._timer = asyncio.get_running_loop().call_later(pause, self._resume, context=Context())
            elif (permit := self._slots.grant()) is None:
                return
            elif not permit.cancelled():
                self._spent_until = due
                permit.set_result(None)

    def _resume(self) -> None:
        self._timer = None
        self._grant()
