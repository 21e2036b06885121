"""Which members a placement may use, and which it prefers. Every policy dialect compiles to these."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.selectors import EVERYTHING, Labels, ParsedToleration, Selector
from queues.codes import Code

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "Gt": operator.gt,
    "Ge": operator.ge,
    "Eq": operator.eq,
    "Ne": operator.ne,
    "Lt": operator.lt,
    "Le": operator.le,
}


class Selectable(Protocol):
    """What these rules read of a member."""

    name: str
    labels: Labels

    def measure(self, name: str) -> float | None: ...


@dataclass(frozen=True, slots=True)
class PropertyRule:
    """A bound on one of a member's properties, in whole units such as cores and bytes."""

    name: str
    operator: str
    value: float

    def __post_init__(self) -> None:
        if self.operator not in _COMPARISONS:
            raise ValueError(f"the operator {self.operator!r} is not one of {', '.join(_COMPARISONS)}")

    def holds(self, value: float | None) -> bool:
        return value is not None and _COMPARISONS[self.operator](value, self.value)


@dataclass(frozen=True, slots=True)
class ClusterTerm:
    """Conditions on a member, which must all hold."""

    selector: Selector = EVERYTHING
    names: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    properties: tuple[PropertyRule, ...] = ()

    def matches(self, cluster: Selectable) -> bool:
        return self.mismatch(cluster) is None

    def mismatch(self, cluster: Selectable) -> Obstacle | None:
        if cluster.name in self.exclude:
            return _unwanted("it is excluded by name")
        if self.names is not None and cluster.name not in self.names:
            return _unwanted("it is not among the members named")
        if not self.selector.matches(cluster.labels):
            return _unwanted(f"its labels don't match {self.selector}")
        for rule in self.properties:
            if not rule.holds(value := cluster.measure(rule.name)):
                found = "unknown" if value is None else f"{value:g}"
                message = f"its {rule.name} is {found}, not {rule.operator} {rule.value:g}"
                return _unwanted(message, permanent=False)
        return None


def _unwanted(message: str, *, permanent: bool = True) -> Obstacle:
    return Obstacle(Code.CLUSTER_AFFINITY, message, "widen the choice of members", permanent=permanent)


@dataclass(frozen=True, slots=True)
class Preference:
    """A weight for the members that match. With `sort_by`, each gets a share of it by that property."""

    weight: int
    selector: Selector = EVERYTHING
    sort_by: str | None = None
    descending: bool = True


@dataclass(frozen=True, slots=True)
class ClusterGroup:
    """A named alternative set of members."""

    name: str
    term: ClusterTerm


@dataclass(frozen=True, slots=True)
class ClusterSpread:
    """Keeps the members chosen even across the values of a label."""

    key: str
    max_skew: int = 1
    strict: bool = True


@dataclass(frozen=True)
class ClusterRules:
    """The members that a placement may use, and its preferences among them."""

    names: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    selector: Selector = EVERYTHING
    required: tuple[ClusterTerm, ...] = ()
    """If there are any terms, a member must match one."""
    preferred: tuple[Preference, ...] = ()
    groups: tuple[ClusterGroup, ...] = ()
    """Alternatives: the first that can take everything wins."""
    tolerations: tuple[ParsedToleration, ...] = ()
    spread: tuple[ClusterSpread, ...] = ()

    @cached_property
    def common(self) -> ClusterTerm:
        """The term that a member must match, whichever alternative is taken."""
        return ClusterTerm(self.selector, self.names, self.exclude)
