"""ResourceSlices, held compactly: a fleet has a million devices, which differ in little but their UUIDs.

A slice's attributes are kept by column, each packed into bytes, and equal columns are held once. A set of
its devices is a bit mask.
"""

from __future__ import annotations

import marshal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from dispatcher.planning.devices.cel_library import quantity, semver
from dispatcher.planning.model.selectors import (
    ANY_NODE,
    NODE_NAME,
    NodeRule,
    NodeTerm,
    ParsedTaint,
    Selector,
)
from jobkinds.gang import Json

_T = TypeVar("_T")
_SHARING = ("consumesCounters", "allowMultipleAllocations")

PoolKey = tuple[str, str]
"""A driver, and the name of one of its pools."""


class DeviceField(NamedTuple):
    part: str
    """`attributes` or `capacity`."""
    domain: str
    name: str


@lru_cache(maxsize=1 << 12)
def _shared(value: _T) -> _T:
    return value


@lru_cache(maxsize=1 << 12)
def field_of(part: str, driver: str, name: str) -> DeviceField:
    domain, _, name = name.rpartition("/")
    return DeviceField(part, domain or driver, name)


@dataclass(frozen=True, slots=True)
class DeviceSlice:
    name: str
    pool: PoolKey
    generation: int
    pool_size: int
    node: str | None
    """None when its devices are attached over a network."""
    devices: tuple[str, ...]
    fields: tuple[DeviceField, ...]
    columns: tuple[bytes, ...]
    """For each field, its value on each device, or None."""
    reach: tuple[NodeRule, ...] = ()
    """Without a `node`, the nodes that can use each device."""
    taints: tuple[tuple[ParsedTaint, ...], ...] = ()
    """Of each device, if any has one."""
    uncountable: int = 0
    """The devices that overlap others or serve several claims, so that being unallocated proves nothing."""

    @classmethod
    def from_manifest(cls, manifest: Json) -> DeviceSlice:
        spec = manifest["spec"]
        driver, pool, node = sys.intern(spec["driver"]), spec["pool"], spec.get("nodeName")
        devices = spec.get("devices") or ()
        fields, columns = [], []
        for part in ("attributes", "capacity"):
            maps = [each.get(part) or {} for each in devices]
            for name in dict.fromkeys(chain(*maps)):
                fields.append(field_of(part, driver, name))
                # Version 2 has no back-references, which would make equal columns differ.
                columns.append(_column(marshal.dumps([each.get(name) for each in maps], 2)))
        stated = {key for each in devices for key in each}
        taints = (tuple(map(ParsedTaint.from_manifest, each.get("taints") or ())) for each in devices)
        uncountable = (1 << n for n, each in enumerate(devices) if any(map(each.get, _SHARING)))
        return cls(
            manifest["metadata"]["name"],
            (driver, node if pool["name"] == node else pool["name"]),
            pool.get("generation", 0),
            pool.get("resourceSliceCount", 1),
            node or None,
            _shared(tuple(each["name"] for each in devices)),
            _shared(tuple(fields)),
            tuple(columns),
            () if node else tuple(_reach(d if spec.get("perDeviceNodeSelection") else spec) for d in devices),
            tuple(taints) if "taints" in stated else (),
            0 if stated.isdisjoint(_SHARING) else sum(uncountable),
        )

    @property
    def everything(self) -> int:
        return (1 << len(self.devices)) - 1

    def values(self, field: DeviceField) -> Iterator[tuple[int, Any]]:
        """Each device that has the field, with its value. Its name may be written in two ways."""
        for each, column in zip(self.fields, self.columns, strict=True):
            if each == field:
                yield from ((n, value) for n, value in enumerate(marshal.loads(column)) if value is not None)


def bits(mask: int) -> Iterator[int]:
    """The masks of its single devices, in their order."""
    while mask:
        yield (lowest := mask & -mask)
        mask ^= lowest


@lru_cache(maxsize=1 << 10)
def _column(typed: bytes) -> bytes:
    return marshal.dumps([_value(each) if each else None for each in marshal.loads(typed)], 2)


def _value(typed: Json) -> Any:
    if "version" in typed:
        return semver(typed["version"])
    if "value" in typed:
        return quantity(str(typed["value"]))
    return next(iter(typed.values()), None)


def _reach(holder: Json) -> NodeRule:
    if node := holder.get("nodeName"):
        return NodeRule((NodeTerm(fields=Selector.of({NODE_NAME: node})),))
    return ANY_NODE if holder.get("allNodes") else NodeRule.from_manifest(holder.get("nodeSelector") or {})
