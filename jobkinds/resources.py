"""Amounts of CPU, memory and devices."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, Mapping

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"


class Resources(Mapping[str, int]):
    """Immutable amounts by resource name: millicores for CPU, whole units for the rest. Absent means zero."""

    __slots__ = ("_amounts",)

    def __init__(self, amounts: Mapping[str, int] | None = None) -> None:
        self._amounts = {name: amount for name, amount in (amounts or {}).items() if amount}

    def __getitem__(self, name: str) -> int:
        return self._amounts.get(name, 0)

    def __contains__(self, name: object) -> bool:
        return name in self._amounts

    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    def __len__(self) -> int:
        return len(self._amounts)

    def __hash__(self) -> int:
        return hash(frozenset(self._amounts.items()))

    def __repr__(self) -> str:
        return f"Resources({self._amounts})"

    def items(self) -> ItemsView[str, int]:
        return self._amounts.items()

    def __add__(self, other: Resources) -> Resources:
        return Resources({name: self[name] + other[name] for name in (*self, *other)})

    def __sub__(self, other: Resources) -> Resources:
        return Resources({name: self[name] - other[name] for name in (*self, *other)})

    def __mul__(self, count: int) -> Resources:
        return Resources({name: amount * count for name, amount in self.items()})

    def __or__(self, other: Resources) -> Resources:
        """The larger amount of each resource."""
        return Resources({name: max(self[name], other[name]) for name in (*self, *other)})

    def fits_in(self, room: Resources) -> bool:
        return all(amount <= room[name] for name, amount in self.items())
