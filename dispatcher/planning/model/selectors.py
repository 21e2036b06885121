"""Label selectors, node selector terms, taints and tolerations, as hashable values."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from jobkinds import shapes
from jobkinds.gang import Json
from jobkinds.limits import MAX_COMBINED_TERMS, MAX_SELECTOR

Labels = Mapping[str, str]

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_CLAUSE = re.compile(
    rf"!\s*(?P<absent>{_KEY})"
    rf"|(?P<key>{_KEY})(?:\s*(?P<sign>==|=|!=|>|<)\s*(?P<value>{_NAME})?|\s+(?P<word>in|notin)\s*\((?P<set>[^()]*)\))?",
    re.ASCII,
)
_VALUE = re.compile(rf"(?:{_NAME})?", re.ASCII)
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*+\))")
_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}
_FEW_VALUES = 8


@dataclass(frozen=True, slots=True, order=True)
class Requirement:
    """One match expression of a selector."""

    key: str
    operator: str
    values: tuple[str, ...] = ()
    _lookup: Collection[str] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        # A list of thousands of host names is real, and is tried on every node.
        few = len(self.values) <= _FEW_VALUES
        object.__setattr__(self, "_lookup", self.values if few else frozenset(self.values))
        if self.operator in ("In", "NotIn"):
            problem = "" if self.values else "needs at least one value"
        elif self.operator in ("Exists", "DoesNotExist"):
            problem = "takes no values" if self.values else ""
        elif self.operator in ("Gt", "Lt"):
            whole = len(self.values) == 1 and _INTEGER.fullmatch(self.values[0])
            problem = "" if whole else "needs exactly one whole number"
        else:
            problem = "is not one of In, NotIn, Exists, DoesNotExist, Gt and Lt"
        if problem:
            raise ValueError(f"the operator {self.operator!r} on {self.key!r} {problem}")

    @classmethod
    def from_manifest(cls, expression: Json) -> Requirement:
        if not expression.get("key"):
            raise ValueError("a match expression needs a key")
        values = tuple(sorted(map(str, expression.get("values") or ())))
        key = shapes.text(expression["key"], "a match expression's key")
        return cls(key, expression.get("operator") or "", values)

    def to_manifest(self) -> Json:
        values = {"values": list(self.values)} if self.values else {}
        return {"key": self.key, "operator": self.operator, **values}

    def holds(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self._lookup
            case "NotIn":
                return value not in self._lookup
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == "Gt" else int(value) < bound

    def __str__(self) -> str:
        if not self.values:
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) > 1:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[self.operator]
        return f"{self.key}{sign}{self.values[0]}"


@dataclass(frozen=True, slots=True)
class Selector:
    """Requirements that must all hold. With none, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def all_of(cls, requirements: Iterable[Requirement]) -> Selector:
        return cls(tuple(sorted(set(requirements))))

    @classmethod
    def of(cls, labels: Labels | None) -> Selector:
        return cls.all_of(Requirement(key, "In", (str(value),)) for key, value in (labels or {}).items())

    @classmethod
    def from_manifest(cls, selector: Json | None) -> Selector:
        """Reads a LabelSelector. As in Kubernetes, an absent one selects nothing. Raises ValueError."""
        if selector is None:
            return NOTHING
        return cls.of(selector.get("matchLabels")) & _expressions(selector.get("matchExpressions"))

    @classmethod
    def parse(cls, text: str) -> Selector:
        """Reads kubectl's syntax. Raises ValueError."""
        if len(text) > MAX_SELECTOR:
            raise ValueError(f"a label selector may have at most {MAX_SELECTOR} characters")
        if not text.strip():
            return EVERYTHING
        return cls.all_of(_parse_clause(clause.strip()) for clause in _COMMA_OUTSIDE_BRACKETS.split(text))

    def to_manifest(self) -> Json:
        return {"matchExpressions": [each.to_manifest() for each in self.requirements]}

    def matches(self, labels: Labels) -> bool:
        return all(each.holds(labels.get(each.key)) for each in self.requirements)

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(each.key for each in self.requirements)

    @property
    def anchor(self) -> Requirement | None:
        """The requirement to look up in an index: every match has its label."""
        present = [each for each in self.requirements if each.operator in ("In", "Exists")]
        return min(present, key=lambda each: each.operator == "Exists", default=None)

    def __and__(self, other: Selector) -> Selector:
        return Selector.all_of(self.requirements + other.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


EVERYTHING = Selector()
NOTHING = Selector((Requirement("nothing", "DoesNotExist"), Requirement("nothing", "Exists")))


def _expressions(expressions: Iterable[Json] | None) -> Selector:
    return Selector.all_of(map(Requirement.from_manifest, expressions or ()))


def _parse_clause(clause: str) -> Requirement:
    match = _CLAUSE.fullmatch(clause)
    listed = (match["set"] or match["value"] or "") if match else ""
    values = sorted({each.strip() for each in listed.split(",")})
    if not match or not all(map(_VALUE.fullmatch, values)):
        raise ValueError(
            f"{clause[:80]!r} is not part of a label selector; "
            "write key=value, key!=value, key in (a,b), key notin (a,b), key or !key, with commas between"
        )
    if match["absent"]:
        return Requirement(match["absent"], "DoesNotExist")
    if operator := match["sign"] or match["word"]:
        return Requirement(match["key"], _OPERATORS[operator], tuple(values))
    return Requirement(match["key"], "Exists")


NODE_NAME = "metadata.name"


@dataclass(frozen=True, slots=True)
class NodeTerm:
    """A node selector term. One made with no requirements matches every node."""

    labels: Selector = EVERYTHING
    fields: Selector = EVERYTHING

    @classmethod
    def from_manifest(cls, term: Json) -> NodeTerm:
        """As in Kubernetes, an empty term in a manifest matches no node."""
        parsed = cls(_expressions(term.get("matchExpressions")), _expressions(term.get("matchFields")))
        return cls(NOTHING) if parsed == cls() else parsed

    def to_manifest(self) -> Json:
        parts = {"matchExpressions": self.labels.requirements, "matchFields": self.fields.requirements}
        return {name: [each.to_manifest() for each in part] for name, part in parts.items() if part}

    def matches(self, name: str, labels: Labels) -> bool:
        return self.labels.matches(labels) and all(each.holds(name) for each in self.fields.requirements)

    @property
    def keys(self) -> frozenset[str]:
        return self.labels.keys | self.fields.keys

    def __str__(self) -> str:
        return str(self.labels & self.fields)


@dataclass(frozen=True, slots=True)
class NodeRule:
    """Node selector terms, of which one must match."""

    terms: tuple[NodeTerm, ...] = (NodeTerm(),)

    @classmethod
    def of(cls, *selectors: Selector) -> NodeRule:
        return ANY_NODE if EVERYTHING in selectors else cls(tuple(map(NodeTerm, dict.fromkeys(selectors))))

    @classmethod
    def all_but(cls, nodes: Collection[str]) -> NodeRule:
        # Kubernetes takes only one name in each requirement.
        names = Selector.all_of(Requirement(NODE_NAME, "NotIn", (node,)) for node in nodes)
        return cls((NodeTerm(fields=names),)) if nodes else ANY_NODE

    @classmethod
    def from_manifest(cls, node_selector: Json | None) -> NodeRule:
        if node_selector is None:
            return ANY_NODE
        return cls(tuple(map(NodeTerm.from_manifest, node_selector.get("nodeSelectorTerms") or ())))

    def to_manifest(self) -> tuple[Json, ...]:
        """The nodeSelectorTerms, of which there are none when any node will do."""
        return () if self == ANY_NODE else tuple(term.to_manifest() for term in self.terms)

    def matches(self, name: str, labels: Labels) -> bool:
        return self is ANY_NODE or any(term.matches(name, labels) for term in self.terms)

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(key for term in self.terms for key in term.keys)

    def __and__(self, other: NodeRule) -> NodeRule:
        if self is ANY_NODE or other is ANY_NODE:
            return other if self is ANY_NODE else self
        if len(self.terms) * len(other.terms) > MAX_COMBINED_TERMS:
            raise ValueError(f"its node rules and its volumes' combine to over {MAX_COMBINED_TERMS:,} terms")
        pairs = (NodeTerm(a.labels & b.labels, a.fields & b.fields) for a in self.terms for b in other.terms)
        return NodeRule(tuple(dict.fromkeys(pairs)))

    def __str__(self) -> str:
        return " or ".join(map(str, self.terms))


ANY_NODE = NodeRule()


@dataclass(frozen=True, slots=True)
class ParsedTaint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"

    @classmethod
    def from_manifest(cls, taint: Json) -> ParsedTaint:
        parts = taint.get("key"), taint.get("value") or "", taint.get("effect") or "NoSchedule"
        return cls(*(shapes.text(part, "a taint's key, value or effect") for part in parts))

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


@dataclass(frozen=True, slots=True)
class ParsedToleration:
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    @classmethod
    def from_manifest(cls, toleration: Json) -> ParsedToleration:
        key, value, effect = (str(toleration.get(name) or "") for name in ("key", "value", "effect"))
        return cls(key, toleration.get("operator") or "Equal", value, effect)

    def to_manifest(self) -> Json:
        fields = {"key": self.key, "operator": self.operator, "value": self.value, "effect": self.effect}
        return {name: value for name, value in fields.items() if value}

    def tolerates(self, taint: ParsedTaint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or self.value == taint.value


def untolerated(
    taints: Iterable[ParsedTaint],
    tolerations: tuple[ParsedToleration, ...],
    effects: tuple[str, ...] = ("NoSchedule", "NoExecute"),
) -> ParsedTaint | None:
    """The first taint with one of these effects that nothing tolerates."""
    for taint in taints:
        if taint.effect in effects and not any(each.tolerates(taint) for each in tolerations):
            return taint
    return None
