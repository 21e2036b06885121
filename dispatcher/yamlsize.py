"""Measures YAML before it is built, since a few lines of aliases or brackets can exhaust a loader."""

from dataclasses import dataclass
from typing import Any

import yaml

from jobkinds.gang import clipped
from jobkinds.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_FILE_VALUES, OBJECT

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep; flatten it"
_EXPANDS_PAST = "its aliases expand to more than {}; use fewer"

# The stream, a List, and its items.
_AROUND_AN_ITEM = 3


class BadDocument(ValueError):
    """YAML or JSON that can't be read. The message quotes no value, since the text may hold a Secret."""

    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(f"line {line}: {cause}" if line else cause)
        self.line, self.cause = line, cause


@dataclass(slots=True)
class _Extent:
    """The size of a node once its aliases are expanded."""

    anchor: str | None = None
    values: int = 1
    characters: int = 0
    height: int = 0


def load_yaml(data: bytes | str, most_values: int = OBJECT.values) -> Any:
    """`yaml.safe_load` within the limits. Raises ValueError or YAMLError."""
    if len(data) > MAX_FILE_BYTES:
        raise BadDocument(None, f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
    check_yaml(data, most_values, most_values)
    try:
        return yaml.load(data, yaml.CSafeLoader)
    except (ValueError, LookupError, AttributeError):  # As from `!!bool maybe`, or the 31st of February.
        cause = "it has a value that is not what its form or its tag says; quote it"
        raise BadDocument(None, cause) from None


def check_yaml(data: bytes | str, in_all: int = MAX_FILE_VALUES, in_each: int = OBJECT.values) -> None:
    """Counts keys and values, in all and in each object. Raises BadDocument or YAMLError.

    It reads events, because the C loader recurses without a limit as it builds nodes.
    """
    unclosed, anchors = [_Extent()], dict[str | None, _Extent]()
    values = before_object = aliased = 0
    for event in yaml.parse(data, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            node, values = _Extent(event.anchor, 1, len(event.value)), values + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(unclosed) == _AROUND_AN_ITEM and isinstance(event, yaml.MappingStartEvent):
                before_object = values
            unclosed.append(_Extent(event.anchor, height=1))
            if len(unclosed) - 1 > MAX_DEPTH:
                raise _error_at(event, TOO_DEEP)
            values += 1
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            node = unclosed.pop()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                name = clipped(str(event.anchor), 80)
                raise _error_at(event, f"the alias *{name} has no anchor before it, or is inside its own")
            node = anchors[event.anchor]
            values, aliased = values + node.values, aliased + node.characters
            if aliased > MAX_FILE_BYTES:
                raise _error_at(event, _EXPANDS_PAST.format(f"{MAX_FILE_BYTES // 2**20} MiB"))
            if values - before_object > in_each:
                raise _error_at(event, _EXPANDS_PAST.format(f"{in_each:,} keys and values"))
            if len(unclosed) - 1 + node.height > MAX_DEPTH:
                raise _error_at(event, TOO_DEEP)
        else:
            anchors.clear()  # They last for one document.
            before_object = values
            continue
        if values - before_object > in_each:
            raise _error_at(event, f"an object has more than {in_each:,} keys and values; make it smaller")
        if values > in_all:
            raise _error_at(event, f"it has more than {in_all:,} keys and values; split it")
        anchors[node.anchor] = node
        outer = unclosed[-1]
        outer.values += node.values
        outer.characters += node.characters
        outer.height = max(outer.height, node.height + 1)


def _error_at(event: yaml.Event, cause: str) -> BadDocument:
    return BadDocument(event.start_mark.line + 1 if event.start_mark else None, cause)
