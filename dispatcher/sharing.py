"""A number of slots, shared out so that one group's flood keeps no other group waiting."""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class FairSlots(Generic[T]):
    """The next slot goes to the group that holds the fewest, and groups that hold as many take turns.

    A group alone may take every slot. So one that comes later gets its equal share at once, beyond the size,
    and doesn't depend on how long the first keeps its own.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self.holders: dict[T, Hashable] = {}
        """The items that hold a slot, each with its group."""
        self.waiting: dict[T, Hashable] = {}
        self._held: Counter[Hashable] = Counter()
        self._lines: OrderedDict[Hashable, OrderedDict[T, None]] = OrderedDict()

    def request(self, item: T, group: Hashable) -> None:
        if item not in self.holders and item not in self.waiting:
            self.waiting[item] = group
            self._lines.setdefault(group, OrderedDict())[item] = None

    def release(self, item: T) -> None:
        """Gives up the item's slot, or its place in line."""
        if item in self.holders:
            self._held[group := self.holders.pop(item)] -= 1
            if not self._held[group]:
                del self._held[group]
        elif item in self.waiting:
            del self._lines[group := self.waiting.pop(item)][item]
            if not self._lines[group]:
                del self._lines[group]

    def grant(self) -> T | None:
        """Gives a slot to the next item that may have one, and returns that item."""
        if not self._lines:
            return None
        group = self._neediest()
        if len(self.holders) >= self._size and self._held[group] >= self._size // self._groups():
            return None
        self._lines.move_to_end(group)
        self.release(item := next(iter(self._lines[group])))
        self.holders[item] = group
        self._held[group] += 1
        return item

    def _neediest(self) -> Hashable:
        for group in self._lines:
            if group not in self._held:
                return group
        return min(self._lines, key=self._held.__getitem__)

    def _groups(self) -> int:
        return len(self._lines) + sum(group not in self._lines for group in self._held)
