"""A mapping whose finished entries leave the working set: they are kept packed, and unpacked when read."""

import zlib
from collections.abc import Callable, Iterator, MutableMapping
from functools import lru_cache
from itertools import chain
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")

# One job's step reads its entry several times.
_RECENT = 128
# A value that goes on two shelves is then held once.
_compress = lru_cache(1)(zlib.compress)


class CompressedStore(MutableMapping[K, T]):
    """`pack` gives None for a value that is still live. To scan, use `live`: the rest is slow to read."""

    def __init__(self, pack: Callable[[T], bytes | None], unpack: Callable[[bytes], T]) -> None:
        self.live: dict[K, T] = {}
        self._packed: dict[K, bytes] = {}
        self._pack = pack
        self._unpack = lru_cache(_RECENT)(lambda data: unpack(zlib.decompress(data)))

    def __getitem__(self, key: K) -> T:
        return self.live[key] if key in self.live else self._unpack(self._packed[key])

    def __setitem__(self, key: K, value: T) -> None:
        if (data := self._pack(value)) is None:
            self.live[key] = value
            self._packed.pop(key, None)
        else:
            self._packed[key] = _compress(data)
            self.live.pop(key, None)

    def __delitem__(self, key: K) -> None:
        if self.live.pop(key, None) is None:
            del self._packed[key]

    def __contains__(self, key: object) -> bool:
        return key in self.live or key in self._packed

    def __iter__(self) -> Iterator[K]:
        return chain(self.live, self._packed)

    def __len__(self) -> int:
        return len(self.live) + len(self._packed)
