"""Reading manifests that no schema has checked, since a hub's CRDs may have none.

A shape is a table of what a manifest should hold: a dict for an object's known fields, a list of one shape
for a list, or a function that checks one value. After `conform`, code can read those fields without guards.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import MAX_NAME

Check: TypeAlias = Callable[[Any, str], Any]
Shape: TypeAlias = "Check | Required | dict[str, Shape] | list[Shape]"
T = TypeVar("T")

_VARIABLE = re.compile(r"\$\{?[A-Za-z_]\w{0,63}\}?|\$\(\w{1,64}\)|\{\{[^{}]{0,64}\}\}", re.ASCII)
_DESCRIPTIONS = {dict: "a mapping", list: "a list", str: "text", bool: "a boolean", type(None): "nothing"}


@dataclass(frozen=True, slots=True)
class Required:
    shape: Shape


def conform(value: Any, shape: Shape, path: str = "") -> Any:
    """A deep copy without null fields, as the API server would store it. Raises InvalidJob.

    The value must have passed `check_size`.
    """
    if callable(shape):
        return shape(value, path)
    if isinstance(shape, Required):
        return conform(value, shape.shape, path)
    if isinstance(shape, list):
        items = _expect(list, value, path, "begin each item with '- '")
        return [conform(item, shape[0], f"{path}[{index}]") for index, item in enumerate(items)]
    return _conform_fields(value, shape, path)


def _conform_fields(value: Any, shape: dict[str, Shape], path: str) -> Json:
    prefix = f"{path}." if path else ""
    fields = {
        name: conform(item, shape.get(name, _anything), f"{prefix}{name}")
        for name, item in _fields(value, path).items()
    }
    for name, field in shape.items():
        if isinstance(field, Required) and fields.get(name, "") == "":
            raise InvalidJob(prefix + name, "is missing", "add it, or check its spelling and indentation")
    return fields


def dig(expected: type[T], value: Any, *path: str) -> T:
    """The value at a path, or the type's empty value when it is absent or of another type."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if type(value) is expected else expected()


def optional_int(value: Any, *path: str) -> int | None:
    """As `dig`, for a number whose absence doesn't mean zero."""
    found = dig(dict, value, *path[:-1]).get(path[-1])
    return found if type(found) is int else None


def invalid(path: str, value: object, problem: str, remedy: str) -> InvalidJob:
    """The error for a bad value. If the value holds an unexpanded variable, it says that instead."""
    if isinstance(value, str) and (variable := _VARIABLE.search(value)):
        remedy = "put its value there first, with envsubst or your template tool"
        return InvalidJob(path, f"{variable[0]} was never expanded", remedy)
    return InvalidJob(path, problem, remedy)


def shown(value: str) -> str:
    return repr(value) if len(value) <= 80 else f"{value[:80]!r}..."


def text(value: Any, path: str) -> str:
    return _expect(str, value, path, "put the value in quotes")


def short_text(value: Any, path: str) -> str:
    """A name, a key or a label's value, which plans and messages repeat."""
    if len(text(value, path)) > MAX_NAME:
        raise InvalidJob(path, f"is longer than {MAX_NAME} characters", "shorten it")
    return str(value)


def at_most(most: int, shape: Shape) -> Check:
    """Limits the entries of a list or mapping, each of which adds to the work of planning."""

    def check(value: Any, path: str) -> Any:
        if isinstance(value, list | dict):
            check_count(len(value), most, path)
        return conform(value, shape, path)

    return check


def check_count(count: int, most: int, path: str, what: str = "entries") -> None:
    if count > most:
        raise InvalidJob(path, f"has {count:,} {what}, and may have at most {most:,}", "use fewer")


def flag(value: Any, path: str) -> bool:
    return _expect(bool, value, path, "write true or false, without quotes")


def whole(least: int = 0, most: int = 2**63 - 1) -> Check:
    def check(value: Any, path: str) -> int:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        number = _expect(int, value, path, "write digits only, without quotes")
        if not least <= number <= most:
            bound = f"at least {least}" if number < least else f"at most {most}"
            raise InvalidJob(path, "is out of range", f"make it {bound}")
        return number

    return check


def one_of(*choices: str) -> Check:
    """Checks for one of the choices, or for empty text, which to Kubernetes means the default."""

    def check(value: Any, path: str) -> Any:
        if text(value, path) not in ("", *choices):
            raise invalid(path, value, f"{shown(value)} is unknown", f"use one of {', '.join(choices)}")
        return value

    return check


def map_of(shape: Shape) -> Check:
    def check(value: Any, path: str) -> Json:
        fields = _fields(value, path)
        if max(map(len, fields), default=0) > MAX_NAME:
            raise InvalidJob(path, f"has a key that is longer than {MAX_NAME} characters", "shorten it")
        return {key: conform(item, shape, f"{path}[{key}]") for key, item in fields.items()}

    return check


text_map = map_of(text)


def _fields(value: Any, path: str) -> Json:
    mapping = _expect(dict, value, path, "write 'key: value' lines under it, and check their indentation")
    return {str(key): item for key, item in mapping.items() if item is not None}


def _expect(expected: type[T], value: Any, path: str, remedy: str) -> T:
    if type(value) is expected:
        return value
    # The value itself stays out of the message: it may be a password in an environment variable.
    wanted, found = _DESCRIPTIONS.get(expected, "a whole number"), _DESCRIPTIONS.get(type(value), "a number")
    variable = value if isinstance(value, str) and _VARIABLE.fullmatch(value) else None
    raise invalid(path, variable, f"must be {wanted}, not {found}", remedy)


def _anything(value: Any, path: str) -> Any:
    if isinstance(value, dict):
        return {key: _anything(item, path) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_anything(item, path) for item in value]
    return value
