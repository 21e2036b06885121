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
        columns: dict[DeviceField, list[Any]] = {}
        for part in ("attributes", "capacity"):
            for index, device in enumerate(devices):
                for name, value in (device.get(part) or {}).items():
                    if (field := field_of(part, driver, name)) not in columns:
                        columns[field] = [None] * len(devices)
                    columns[field][index] = _value(value)
        taints = tuple(tuple(map(ParsedTaint.from_manifest, each.get("taints") or ())) for each in devices)
        return cls(
            manifest["metadata"]["name"],
            (driver, node if pool["name"] == node else pool["name"]),
            pool.get("generation", 0),
            pool.get("resourceSliceCount", 1),
            node or None,
            _shared(tuple(each["name"] for each in devices)),
            _shared(tuple(columns)),
            # Version 2 has no back-references, which would make equal columns differ.
            tuple(_shared(marshal.dumps(each, 2)) for each in columns.values()),
            () if node else tuple(_reach(d if spec.get("perDeviceNodeSelection") else spec) for d in devices),
            taints if any(taints) else (),
            sum(1 << index for index, each in enumerate(devices) if any(map(each.get, _SHARING))),
        )

    @property
    def everything(self) -> int:
        return (1 << len(self.devices)) - 1

    def values(self, field: DeviceField) -> list[Any]:
        """Its value on each device, or nothing if none has it."""
        return marshal.loads(self.columns[self.fields.index(field)]) if field in self.fields else []


def bits(mask: int) -> Iterator[int]:
    """The masks of its single devices, in their order."""
    while mask:
        yield (lowest := mask & -mask)
        mask ^= lowest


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
