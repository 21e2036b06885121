"""The time of one step, and when the next is due."""


class Deadlines:
    """Remembers the nearest deadline that it was asked about, so that the shell knows when to ask again."""

    def __init__(self, now: float, wake_at: float | None = None) -> None:
        self.now, self.wake_at = now, wake_at

    def wake_in(self, seconds: float) -> None:
        self.reached(self.now + seconds)

    def reached(self, deadline: float) -> bool:
        if self.now >= deadline:
            return True
        self.wake_at = deadline if self.wake_at is None else min(self.wake_at, deadline)
        return False
