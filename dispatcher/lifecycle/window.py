"""How many gangs one member is asked to reserve at a time.

A burst sent all at once makes every phase of every hand-over wait for all the others, until they time out.
"""

from collections.abc import Iterable
from itertools import count, islice

from dispatcher.api.dispatch import Placement
from dispatcher.lifecycle.clock import Clock
from dispatcher.lifecycle.situation import Site
from dispatcher.planning.plan import GangMode

GANGS = 16
# A gang that waits for its operator or for new nodes puts no load on the member.
LONGEST_TURN = 5


class Window:
    """A first start waits for its turn before it reserves, and keeps it until its pods are bound."""

    def __init__(self) -> None:
        self.called: list[str] = []
        """The jobs that need another step. The shell empties it."""
        self._turn_ends: dict[str, float] = {}
        self._waiting: dict[str, int] = {}
        """Each with its number in the line."""
        self._numbers = count()

    def admits(self, owner: str, placements: Iterable[Placement], site: Site, clock: Clock) -> bool:
        first = next(
            (each for each in placements if each.attempt == 1 and each.mode is GangMode.RESERVE), None
        )
        if first and not (first.started_at or site.pods or site.busy):
            return self._enter(owner, clock)
        self._waiting.pop(owner, None)
        gang = site.gang_of(first) if first else []
        if owner in self._turn_ends and (first is None or (gang and all(pod.node for pod in gang))):
            del self._turn_ends[owner]
            self.called += self._give_turns(clock.now)
        return True

    def _enter(self, owner: str, clock: Clock) -> bool:
        if owner not in self._turn_ends and owner not in self._waiting:
            self._waiting[owner] = next(self._numbers)
        self.called += [each for each in self._give_turns(clock.now) if each != owner]
        if owner not in self._waiting:
            return True
        # It looks again when it is due at the latest, or a thousand would wake at each turn's end.
        ahead = self._waiting[owner] - next(iter(self._waiting.values()))
        return clock.reached(min(self._turn_ends.values()) + ahead // GANGS * LONGEST_TURN)

    def _give_turns(self, now: float) -> list[str]:
        self._turn_ends = {each: end for each, end in self._turn_ends.items() if end > now}
        lucky = list(islice(self._waiting, GANGS - len(self._turn_ends)))
        for each in lucky:
            del self._waiting[each]
            self._turn_ends[each] = now + LONGEST_TURN
        return lucky
