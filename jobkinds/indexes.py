"""A set of completion indexes, in the form that a Job's status has: `1,3-5`."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_END = 2**31


@dataclass(frozen=True, slots=True)
class Indexes:
    """It keeps spans, since one can cover two billion indexes."""

    spans: tuple[tuple[int, int], ...] = ()
    """Each span's first index and the one after its last, in order. No two touch."""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.findall(r"(\d{1,10})(?:-(\d{1,10}))?", text, re.ASCII)
        return cls._merged((int(first), int(last or first) + 1) for first, last in found)

    @classmethod
    def of(cls, indexes: Iterable[int]) -> Self:
        return cls._merged((index, index + 1) for index in indexes)

    @classmethod
    def _merged(cls, spans: Iterable[tuple[int, int]]) -> Self:
        merged: list[tuple[int, int]] = []
        for start, stop in sorted((start, min(stop, _END)) for start, stop in spans):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(stop, merged[-1][1])
            elif start < stop:
                merged.append((start, stop))
        return cls(tuple(merged))

    def below(self, end: int) -> "Indexes":
        return self._merged((start, min(stop, end)) for start, stop in self.spans)

    def __str__(self) -> str:
        """As the Job controller writes it, which lists two neighbours one by one."""
        separators = {2: ","}
        return ",".join(
            str(start) if stop == start + 1 else f"{start}{separators.get(stop - start, '-')}{stop - 1}"
            for start, stop in self.spans
        )

    def __len__(self) -> int:
        return sum(stop - start for start, stop in self.spans)

    def __contains__(self, index: int) -> bool:
        place = bisect_right(self.spans, (index, _END))
        return place > 0 and index < self.spans[place - 1][1]

    def __or__(self, other: "Indexes") -> "Indexes":
        return self._merged((*self.spans, *other.spans))

    def __invert__(self) -> "Indexes":
        edges = [0, *(edge for span in self.spans for edge in span), _END]
        return self._merged(zip(edges[::2], edges[1::2], strict=True))

    def __sub__(self, other: "Indexes") -> "Indexes":
        return ~(~self | other) if other.spans else self

    def __and__(self, other: "Indexes") -> "Indexes":
        return self - ~other
