"""A secondary index for the controller's caches."""

from collections.abc import Collection, Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Index(dict[K, set[V]]):
    """The values that are filed under each key. A key with none is dropped."""

    def add(self, key: K, value: V) -> None:
        self.setdefault(key, set()).add(value)

    def discard(self, key: K, value: V) -> None:
        if values := self.get(key):
            values.discard(value)
            if not values:
                del self[key]

    def refile(self, value: V, before: Iterable[K], after: Collection[K]) -> None:
        for key in before:
            if key not in after:
                self.discard(key, value)
        for key in after:
            self.add(key, value)
