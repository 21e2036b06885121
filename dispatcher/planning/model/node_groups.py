"""A kind of node that a member could add, and whether such a node could match a pod's rules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from dispatcher.planning.model.podrules import HOSTNAME
from dispatcher.planning.model.selectors import (
    EVERYTHING,
    NodeRule,
    NodeTerm,
    ParsedTaint,
    Requirement,
    Selector,
)
from jobkinds.resources import Resources

NODES = "nodes"
"""The name under which a ceiling counts whole nodes, as in a NodePool's limits."""
UNKNOWN_VALUE = "?"
"""Stands for a label's value that no rule names. No real label can have it."""

# Kubelets and clouds set these, so a node may have them although its group's template doesn't say so.
_PROVIDED_DOMAINS = (
    ".kubernetes.io",
    ".k8s.io",
    ".k8s.aws",
    ".amazonaws.com",
    ".azure.com",
    ".google.com",
    ".gke.io",
    ".alibabacloud.com",
)


@dataclass(frozen=True, slots=True)
class ScalableGroup:
    """A NodePool, a group of Cluster Autoscaler's, or one that an admin has stated."""

    name: str
    labels: Selector | None = None
    """What holds of its nodes' labels. None if nothing is known of them."""
    taints: tuple[ParsedTaint, ...] = ()
    shape: Resources = field(default_factory=Resources)
    """The allocatable amounts of one node. Empty if they aren't known."""
    limits: Mapping[str, int] = field(default_factory=dict)
    registered: Resources = field(default_factory=Resources)
    """What its Node objects take of the limits."""
    launched: Resources = field(default_factory=Resources)
    """The same with the nodes that are on their way."""
    paused: str | None = None
    """Why it adds no node for now."""

    def may_match(self, rule: NodeRule) -> bool:
        return any(map(self._may_match, rule.terms))

    def values_of(self, key: str) -> Iterator[str]:
        return listed_values(key, [self.labels or EVERYTHING])

    def _may_match(self, term: NodeTerm) -> bool:
        if any(each.operator == "In" for each in term.fields.requirements):
            return False  # It names a node that exists.
        own = (self.labels or EVERYTHING).requirements
        for key in term.labels.keys:
            asked = [each for each in term.labels.requirements if each.key == key]
            stated = [each for each in own if each.key == key]
            values: Iterable[str | None] = _candidates([*asked, *stated])
            if self.labels is not None and key == HOSTNAME:
                values = [UNKNOWN_VALUE]
            elif self.labels is not None and not stated and not _is_provided(key):
                values = [None]
            if not any(all(each.holds(value) for each in chain(asked, stated)) for value in values):
                return False
        return True


def listed_values(key: str, selectors: Iterable[Selector]) -> Iterator[str]:
    """The values that these selectors allow the label by name."""
    every = (each for selector in selectors for each in selector.requirements)
    return (value for each in every if (each.key, each.operator) == (key, "In") for value in each.values)


def _candidates(requirements: Sequence[Requirement]) -> Iterator[str | None]:
    """If any value meets all the requirements, one of these does."""
    yield from (None, UNKNOWN_VALUE)
    excluded = sum(len(each.values) for each in requirements if each.operator == "NotIn")
    for each in requirements:
        if each.operator == "In":
            yield from each.values
        elif each.operator in ("Gt", "Lt"):
            bound, sign = int(each.values[0]), 1 if each.operator == "Gt" else -1
            yield from (str(bound + sign * step) for step in range(1, excluded + 2))


def _is_provided(key: str) -> bool:
    domain = f".{key.rpartition('/')[0]}"
    return domain.endswith(_PROVIDED_DOMAINS) or domain.startswith(".karpenter.")
