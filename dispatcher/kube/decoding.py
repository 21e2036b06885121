"""Turns the bytes of lists and watch events into dicts, pruned to a slim type where there is one.

An object stays as bytes until it is wanted, so a long list can be worked through a little at a time.
"""

from functools import cache
from typing import Any

import msgspec
from pydantic import ValidationError

from dispatcher.kube.calls import parse
from dispatcher.kube.errors import Json


class Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Page(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None


read_event = msgspec.json.Decoder(Event).decode
read_page = msgspec.json.Decoder(Page).decode


class Decoder:
    def __init__(self, slim: Any) -> None:
        self._slim = slim
        self._decode = msgspec.json.Decoder(slim).decode

    def read(self, raw: msgspec.Raw) -> tuple[Json, bool]:
        """The object, and whether it was pruned. If not, it still has to pass `prune`."""
        try:
            return self._decode(raw), True
        except msgspec.ValidationError:
            return parse(bytes(raw)), False

    def prune(self, obj: Json) -> Json:
        pruned: Json = msgspec.convert(obj, self._slim)
        return pruned


decoder_for = cache(Decoder)


def describe(error: Exception) -> str:
    """Why an object was undecodable, without its values, which may be secret."""
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['type']}" for e in error.errors()[:3])
    return str(error) if isinstance(error, msgspec.ValidationError) else type(error).__name__
