"""Finds devices for one pod's claims on one node, in the order in which kube-scheduler would try them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from dispatcher.planning.devices.slices import bits

_MOST_TRIES = 200

Constraint = tuple[int, int]
"""A claim's number among the pod's, and the number of one of its constraints."""


class DeviceCandidates(NamedTuple):
    """One option of a request, in terms of one node's devices."""

    mask: int
    pods_need: int | None
    """How many of them. None for all."""
    groups: tuple[tuple[Constraint, tuple[int, ...]], ...]
    """For each constraint that binds it, the devices that share each value of the attribute."""


Requests = tuple[tuple[DeviceCandidates, ...], ...]


@lru_cache(maxsize=2048)
def allocate(requests: Requests, free: int) -> int | None:
    """The devices that meet every request, or None if a bounded search finds none. Most nodes are alike."""
    left = _DeviceSearch(requests).rest(0, free, {})
    return None if left is None else free ^ left


class _DeviceSearch:
    def __init__(self, requests: Requests) -> None:
        self._requests, self._tries = requests, _MOST_TRIES + len(requests)

    def rest(self, position: int, free: int, chosen: Mapping[Constraint, int]) -> int | None:
        """The devices that stay free once the requests from this one on are met."""
        if position == len(self._requests):
            return free
        for option in self._requests[position]:
            count = option.pods_need or option.mask.bit_count()
            for mask, narrowed in self._narrowed(option.mask & free, count, option.groups, chosen):
                for taken in self._subsets(mask, count, position):
                    self._tries -= 1
                    if self._tries < 0:
                        return None
                    if (left := self.rest(position + 1, free ^ taken, narrowed)) is not None:
                        return left
        return None

    def _narrowed(
        self,
        mask: int,
        count: int,
        constraints: Sequence[tuple[Constraint, Sequence[int]]],
        chosen: Mapping[Constraint, int],
    ) -> Iterator[tuple[int, Mapping[Constraint, int]]]:
        """Each set of enough devices that agree in every constraint, with each other and earlier choices."""
        if not 0 < count <= mask.bit_count():
            return
        if not constraints:
            yield mask, chosen
            return
        (constraint, groups), *others = constraints
        for group in [chosen[constraint]] if constraint in chosen else groups:
            yield from self._narrowed(mask & group, count, others, {**chosen, constraint: group})

    def _subsets(self, mask: int, count: int, position: int) -> Iterator[int]:
        """The first devices, and then each choice that makes a difference to the later requests."""
        yield (first := _first(mask, count))
        cells = [mask]
        for option in (each for request in self._requests[position + 1 :] for each in request):
            for wanted in (option.mask, *(group for _, groups in option.groups for group in groups)):
                cells = [part for cell in cells for part in (cell & ~wanted, cell & wanted) if part]
        yield from (each for each in _spread_over(cells, count) if each != first)


def _first(mask: int, count: int) -> int:
    return sum(islice(bits(mask), count))


def _spread_over(cells: list[int], count: int) -> Iterator[int]:
    """Each way to take so many devices, where those of one cell are alike."""
    if not count:
        yield 0
        return
    cell, *others = cells
    elsewhere = sum(each.bit_count() for each in others)
    for here in range(min(count, cell.bit_count()), max(0, count - elsewhere) - 1, -1):
        yield from (_first(cell, here) | rest for rest in _spread_over(others, count - here))
