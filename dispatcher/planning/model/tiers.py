"""Ordered kinds of capacity, such as subscription, then spot, then virtual nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.planning.model.selectors import (
    ANY_NODE,
    EVERYTHING,
    NodeRule,
    ParsedToleration,
    Requirement,
    Selector,
)
from jobkinds import limits
from jobkinds.gang import Json
from jobkinds.shapes import check_count

_VIRTUAL = Selector.of({"type": "virtual-kubelet"})
_ORDINARY = Selector((Requirement("type", "NotIn", ("virtual-kubelet",)),))
_ON_VIRTUAL = ParsedToleration("virtual-kubelet.io/provider", "Exists")
_UNITS = {"ecs": _ORDINARY, "elastic": _ORDINARY, "eci": _VIRTUAL, "acs": _VIRTUAL}


@dataclass(frozen=True, slots=True)
class CapacityTier:
    """A node belongs to the first tier that selects it. A gang with tiers uses no other node."""

    name: str
    selector: Selector = EVERYTHING
    tolerations: tuple[ParsedToleration, ...] = ()
    cap: int | None = None
    """The most pods of one gang that may use the tier."""


def any_of(tiers: Sequence[CapacityTier]) -> tuple[NodeRule, tuple[ParsedToleration, ...]]:
    """The rule and the tolerations that open all these tiers to a pod."""
    nodes = NodeRule.of(*(tier.selector for tier in tiers)) if tiers else ANY_NODE
    return nodes, tuple(each for tier in tiers for each in tier.tolerations)


def tiers_from_resource_policy(manifest: Json) -> tuple[Selector, tuple[CapacityTier, ...]]:
    """The pods that an ACK ResourcePolicy selects, and its units as tiers. Raises ValueError."""
    spec = manifest.get("spec") or {}
    if not isinstance(spec, dict):
        raise ValueError("spec must be a mapping, with a selector and units")
    limits.check_size(spec, limits.POLICY, "spec")
    units = spec.get("units")
    if not units or not isinstance(units, list):
        raise ValueError("spec.units must list at least one unit, such as `resource: ecs`")
    check_count(len(units), limits.MAX_TIERS, "spec.units")
    pods = _selector(spec.get("selector"), "spec.selector")
    tiers = tuple(_tier(index, unit) for index, unit in enumerate(units))
    characters = sum(len(str(tier.selector)) for tier in tiers)
    check_count(characters, limits.MAX_TIERS_TEXT, "spec.units", "characters of labels")
    return pods, tiers


def _selector(labels: object, field: str) -> Selector:
    labels = labels or {}
    scalar = str, int, float
    if not isinstance(labels, dict) or not all(isinstance(each, scalar) for each in labels.values()):
        raise ValueError(f"{field} must map label names to values")
    check_count(len(labels), limits.MAX_NODE_RULES, field)
    return Selector.of(labels)


def _tier(index: int, unit: object) -> CapacityTier:
    field = f"spec.units[{index}]"
    if not isinstance(unit, dict) or str(unit.get("resource")) not in _UNITS:
        raise ValueError(f"{field}.resource must be one of {', '.join(_UNITS)}")
    cap, kind = unit.get("max"), _UNITS[unit["resource"]]
    if cap is not None and (type(cap) is not int or cap < 0):
        raise ValueError(f"{field}.max must be a whole number of pods")
    nodes = _selector(unit.get("nodeSelector"), f"{field}.nodeSelector")
    tolerations = (_ON_VIRTUAL,) if kind is _VIRTUAL else ()
    return CapacityTier(f"{unit['resource']}-{index + 1}", kind & nodes, tolerations, cap)
