"""Ordered kinds of capacity, such as subscription, then spot, then virtual nodes."""

from dataclasses import dataclass

from dispatcher.planning.selectors import EVERYTHING, Requirement, Selector, Toleration
from jobkinds.gang import Json

_VIRTUAL = Selector.of({"type": "virtual-kubelet"})
_ORDINARY = Selector((Requirement("type", "NotIn", ("virtual-kubelet",)),))
_ON_VIRTUAL = Toleration("virtual-kubelet.io/provider", "Exists")
_UNITS = {"ecs": _ORDINARY, "elastic": _ORDINARY, "eci": _VIRTUAL, "acs": _VIRTUAL}


@dataclass(frozen=True, slots=True)
class Tier:
    """A node belongs to the first tier that selects it. A gang with tiers uses no other node."""

    name: str
    selector: Selector = EVERYTHING
    tolerations: tuple[Toleration, ...] = ()
    cap: int | None = None
    """The most pods of one gang."""


def tiers_from_resource_policy(manifest: Json) -> tuple[Selector, tuple[Tier, ...]]:
    """The pods that an ACK ResourcePolicy selects, and its units as tiers. Raises ValueError."""
    spec = manifest.get("spec") or {}
    if not isinstance(spec.get("selector") or {}, dict):
        raise ValueError("spec.selector must map label names to values")
    units = spec.get("units")
    if not units or not isinstance(units, list):
        raise ValueError("spec.units must list at least one unit, such as `resource: ecs`")
    return Selector.of(spec.get("selector")), tuple(_tier(index, unit) for index, unit in enumerate(units))


def _tier(index: int, unit: object) -> Tier:
    field = f"spec.units[{index}]"
    if not isinstance(unit, dict) or str(unit.get("resource")) not in _UNITS:
        raise ValueError(f"{field}.resource must be one of {', '.join(_UNITS)}")
    cap, labels, kind = unit.get("max"), unit.get("nodeSelector") or {}, _UNITS[unit["resource"]]
    if cap is not None and (type(cap) is not int or cap < 0):
        raise ValueError(f"{field}.max must be a whole number of pods")
    if not isinstance(labels, dict):
        raise ValueError(f"{field}.nodeSelector must map label names to values")
    tolerations = (_ON_VIRTUAL,) if kind is _VIRTUAL else ()
    return Tier(f"{unit['resource']}-{index + 1}", kind & Selector.of(labels), tolerations, cap)
