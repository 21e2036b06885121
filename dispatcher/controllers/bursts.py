"""Detects bursts of job changes, during which Events and mirrored statuses wait."""

from collections import deque

_CHANGES, _WITHIN_SECONDS = 20, 2
# A longer burst is the usual load, and nothing waits for its end.
LONGEST_SECONDS = 30


class BurstDetector:
    """A burst is many stored steps in a short time."""

    def __init__(self) -> None:
        self._changes: deque[tuple[float, str]] = deque(maxlen=_CHANGES)
        self._began = 0.0

    def note_change(self, namespace: str, now: float) -> None:
        if not self._is_fast(now):
            self._began = now
        self._changes.append((now, namespace))

    def is_on(self, namespace: str, now: float) -> bool:
        """A namespace that has no part in the latest changes isn't kept waiting for them."""
        lately = self._is_fast(now) and now - self._began < LONGEST_SECONDS
        return lately and any(each == namespace for _, each in self._changes)

    def _is_fast(self, now: float) -> bool:
        return len(self._changes) == _CHANGES and now - self._changes[0][0] < _WITHIN_SECONDS
