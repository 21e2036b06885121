"""Turns the bytes of lists and watch events into dicts, pruned to a slim type where there is one."""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from dispatcher.kube.calls import parse
from dispatcher.kube.errors import Json

S = TypeVar("S")


class _Event(TypedDict, Generic[S]):
    type: str
    object: S


class _Page(TypedDict, Generic[S]):
    metadata: dict[str, Any]
    items: list[S]


class Decoder:
    """`event` and `page` also say whether they pruned. If not, each object still has to pass `prune`."""

    def __init__(self, slim: Any) -> None:
        self.prune: Callable[[Json], Json] = TypeAdapter(slim).validate_python
        self._event = TypeAdapter(_Event[slim]).validator.validate_json
        self._page = TypeAdapter(_Page[slim]).validator.validate_json

    def event(self, line: bytes) -> tuple[Json, bool]:
        try:
            return self._event(line), True
        except ValidationError:
            return parse(line), False

    def page(self, data: bytes) -> tuple[Json, bool]:
        try:
            return self._page(data), True
        except ValidationError:
            return parse(data), False


decoder_for = cache(Decoder)


def describe(error: Exception) -> str:
    """Why an object was undecodable, without its values, which may be secret."""
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['type']}" for e in error.errors()[:3])
    return type(error).__name__
