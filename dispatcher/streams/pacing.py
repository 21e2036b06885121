"""The rate at which all streams together open and pass data, on the loop that also dispatches."""

from math import inf

_BURST_SECONDS = 0.5
_LEAST_BYTES = 4096
"""What a small message counts as, since it costs the loop nearly as much as a large one."""
_OPENING_SECONDS = 1 / 32
"""What a new stream counts as, with its TLS handshakes."""
_BUSY_FACTOR = 16
"""Data counts this many times while jobs change fast, since they need the same loop and API servers."""
_BUSY_SECONDS = 10
"""And for this long after, since a burst has lulls, and its writes trail its changes."""


class StreamPacer:
    def __init__(self, bytes_per_second: float) -> None:
        self._rate, self._spent_until = bytes_per_second, -inf
        self._busy_until = -inf

    def delay(self, size: int | None, now: float, *, busy: bool = False) -> float:
        """Books a message of that size, or with None a new stream, and returns how long it must wait."""
        if busy:
            self._busy_until = now + _BUSY_SECONDS
        factor = _BUSY_FACTOR if now < self._busy_until else 1
        seconds = _OPENING_SECONDS if size is None else max(size * factor, _LEAST_BYTES) / self._rate
        self._spent_until = max(self._spent_until, now - _BURST_SECONDS) + seconds
        return max(0, self._spent_until - now)
