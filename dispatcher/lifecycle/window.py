"""How many gangs one member is asked to reserve at a time.

A burst sent all at once makes every phase of every hand-over wait for all the others, until they time out.
"""

from dispatcher.lifecycle.clock import Clock

_GANGS = 24
# A gang that waits for its operator or for new nodes puts no load on the member.
_LONGEST_TURN = 5


class Window:
    def __init__(self) -> None:
        self._turn_ends: dict[str, float] = {}
        self._waiting: dict[str, None] = {}

    def enter(self, owner: str, clock: Clock) -> bool:
        self._turn_ends = {each: end for each, end in self._turn_ends.items() if end > clock.now}
        if owner in self._turn_ends or len(self._turn_ends) < _GANGS:
            self._turn_ends.setdefault(owner, clock.now + _LONGEST_TURN)
            self._waiting.pop(owner, None)
            return True
        self._waiting[owner] = None
        return clock.reached(min(self._turn_ends.values()))

    def leave(self, owner: str) -> str | None:
        """The job whose turn it is now, if this one had a turn."""
        self._waiting.pop(owner, None)
        if self._turn_ends.pop(owner, None) is None or not self._waiting:
            return None
        del self._waiting[following := next(iter(self._waiting))]
        return following
