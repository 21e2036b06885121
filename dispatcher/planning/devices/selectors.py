"""Evaluates CEL device selectors, once for all the devices that are equal in what a selector reads."""

import marshal
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from dispatcher.planning.devices.cel_library import FUNCTIONS
from dispatcher.planning.devices.cel_syntax import EVERY, OURS, SelectorSource, Unjudgeable, read_selector
from dispatcher.planning.devices.slices import DeviceField, DeviceSlice
from jobkinds.gang import Json, clipped

_STEPS_OF_A_CALL = 100
_LONGEST_QUOTED = 120


@dataclass(frozen=True, slots=True, eq=False)
class _CompiledSelector:
    source: SelectorSource
    program: Any


class SliceView(NamedTuple):
    """What one selector can see of a slice. Most of a fleet's slices look the same to it."""

    driver: str
    size: int
    fields: tuple[DeviceField, ...]
    columns: tuple[bytes, ...]

    def rows(self) -> Iterable[bytes]:
        """What it sees of each device."""
        rows = zip(*map(marshal.loads, self.columns), strict=True) if self.columns else [()] * self.size
        return (marshal.dumps(row, 2) for row in rows)


def view_of(expression: str, devices: DeviceSlice) -> SliceView:
    """Raises Unjudgeable."""
    positions, fields = _fields_read(expression, devices.fields)
    return SliceView(
        devices.pool[0], len(devices.devices), fields, tuple(devices.columns[n] for n in positions)
    )


def steps_of(expression: str) -> int:
    """A bound on the work of one evaluation. Raises Unjudgeable."""
    return _compiled(expression).source.steps + _STEPS_OF_A_CALL


def selected(expression: str, view: SliceView, among: int) -> int:
    """Those of these devices that the selector matches. Raises Unjudgeable if it fails on one of them.

    Such a failure makes a member's scheduler give up the whole allocation.
    """
    matches, failures = _verdicts(expression, view)
    for device, why in failures:
        if device & among:
            raise _refusal(expression, why)
    return matches & among


def _refusal(expression: str, why: str) -> Unjudgeable:
    quoted = clipped(" ".join(expression.split()), _LONGEST_QUOTED)
    return Unjudgeable(f"the selector `{quoted}` can't be judged: {why}")


def _compiled(expression: str) -> _CompiledSelector:
    if isinstance(compiled := _compile(expression), str):
        raise _refusal(expression, compiled)
    return compiled


@lru_cache(maxsize=1024)
def _compile(expression: str) -> _CompiledSelector | str:
    import cel  # It takes a third of a second and 30 MB, which a fleet without devices is spared.

    try:
        source = read_selector(expression)
        return _CompiledSelector(source, cel.compile(source.text))
    except Unjudgeable as error:
        return str(error)
    except ValueError:
        return "it isn't valid CEL"


@lru_cache(maxsize=4096)
def _fields_read(
    expression: str, fields: tuple[DeviceField, ...]
) -> tuple[tuple[int, ...], tuple[DeviceField, ...]]:
    source = _compiled(expression).source
    read = tuple(n for n, each in enumerate(fields) if source.reads_all or each.name in source.words)
    return read, tuple(fields[n] for n in read)


@lru_cache(maxsize=4096)
def _verdicts(expression: str, view: SliceView) -> tuple[int, tuple[tuple[int, str], ...]]:
    verdicts = [_verdict(expression, view.driver, view.fields, row) for row in view.rows()]
    matches = sum(1 << n for n, each in enumerate(verdicts) if each is True)
    return matches, tuple((1 << n, each) for n, each in enumerate(verdicts) if isinstance(each, str))


@lru_cache(maxsize=8192)
def _verdict(expression: str, driver: str, fields: tuple[DeviceField, ...], row: bytes) -> bool | str:
    """Whether it matches the device, or why it fails."""
    import cel

    compiled = _compiled(expression)
    words = compiled.source.words
    device: Json = {"driver": driver, "allowMultipleAllocations": False, "attributes": {}, "capacity": {}}
    for (part, domain, name), value in zip(fields, marshal.loads(row), strict=True):
        if value is not None:
            device[part].setdefault(domain, {})[name] = value
    for part in {"attributes", "capacity"} & words:
        device[part + EVERY] = {domain: {} for domain in (*words, driver)} | device[part]
    functions = {OURS + name: FUNCTIONS[name] for name in ("optionalField", *(words & FUNCTIONS.keys()))}
    try:
        result = compiled.program.execute(cel.Context(variables={"device": device}, functions=functions))
    except KeyError as error:
        return f"a device of {driver} has no {clipped(str(error), 60)}"
    except Exception as error:
        return f"it fails on a device of {driver} ({clipped(str(error).partition('. ')[0], _LONGEST_QUOTED)})"
    return result if isinstance(result, bool) else "its result is neither true nor false"
