"""Turns the bytes of lists and watch events into dicts, pruned to a slim type where there is one.

An object stays as bytes until it is wanted, so a long list can be worked through a little at a time.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
from pydantic import ValidationError

from dispatcher.kube.calls import parse
from dispatcher.kube.errors import Json
from dispatcher.kube.nesting import truncated

T = TypeVar("T")


class WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class ListPage(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None


def _reader(shape: type[T]) -> Callable[[bytes], T]:
    decode = msgspec.json.Decoder(shape).decode

    def read(data: bytes) -> T:
        try:
            return decode(data)
        except RecursionError:
            return decode(truncated(data))

    return read


read_event, read_page = _reader(WatchEvent), _reader(ListPage)


class SlimDecoder:
    """Decodes only the fields that a TypedDict names."""

    def __init__(self, slim: Any) -> None:
        self._slim = slim
        self._decode = msgspec.json.Decoder(slim).decode

    def read(self, raw: msgspec.Raw) -> tuple[Json, bool]:
        """The object, and whether it was pruned. If not, it still has to pass `prune`."""
        try:
            return self._decode(raw), True
        except (msgspec.ValidationError, RecursionError):
            return parse(bytes(raw)), False

    def prune(self, obj: Json) -> Json:
        pruned: Json = msgspec.convert(obj, self._slim)
        return pruned


decoder_for = cache(SlimDecoder)


def describe(error: Exception, *, secret: bool) -> str:
    """Why an object can't be decoded. For a Secret, it leaves out any text that could quote a value."""
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['type']}" for e in error.errors()[:3])
    if secret and not isinstance(error, msgspec.ValidationError):
        return type(error).__name__
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
