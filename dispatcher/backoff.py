"""Exponential back-off, for everything that is tried again."""

from typing import NamedTuple

# Far past any longest delay, and it keeps the power small.
_MOST_DOUBLINGS = 32


class Backoff(NamedTuple):
    first_seconds: float
    longest_seconds: float

    def delay(self, failures: int) -> float:
        """The seconds to wait after this many failures in a row. Each failure doubles the wait."""
        return min(self.first_seconds * 2.0 ** min(failures - 1, _MOST_DOUBLINGS), self.longest_seconds)
