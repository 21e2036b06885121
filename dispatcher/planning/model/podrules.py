"""What a pod template asks of the scheduler, parsed once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from dispatcher.planning.model.selectors import (
    EVERYTHING,
    NODE_NAME,
    NOTHING,
    Labels,
    NodeRule,
    NodeTerm,
    ParsedToleration,
    Requirement,
    Selector,
)
from jobkinds.gang import Json
from jobkinds.metadata import dig
from jobkinds.pods import PREFERRED, REQUIRED, containers_of
from jobkinds.shapes import text

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
_ANY_ADDRESS = "0.0.0.0"


class Port(NamedTuple):
    number: int
    protocol: str
    address: str

    def clashes(self, other: Port) -> bool:
        same_address = self.address == other.address or _ANY_ADDRESS in (self.address, other.address)
        return self[:2] == other[:2] and same_address


def host_ports(spec: Json) -> tuple[Port, ...]:
    """The host ports of a pod's containers and sidecars. With hostNetwork, that is every container port."""
    sidecars = [each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"]
    return tuple(
        Port(int(number), port.get("protocol") or "TCP", port.get("hostIP") or _ANY_ADDRESS)
        for container in (*sidecars, *(spec.get("containers") or ()))
        for port in container.get("ports") or ()
        if (number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")))
    )


class EphemeralVolume(NamedTuple):
    """A generic ephemeral volume, for which each pod gets a claim of its own."""

    name: str
    storage_class: str | None
    """None asks for the member's default."""


def ephemeral_volumes(spec: Json) -> tuple[EphemeralVolume, ...]:
    return tuple(
        EphemeralVolume(
            each["name"], dig(each, "ephemeral", "volumeClaimTemplate", "spec", "storageClassName")
        )
        for each in spec.get("volumes") or ()
        if each.get("ephemeral")
    )


def _selector(rule: Json, labels: Labels) -> Selector:
    """The rule's label selector, with the pod's own values for its matchLabelKeys and mismatchLabelKeys."""
    return Selector.from_manifest(rule.get("labelSelector")) & Selector.all_of(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in rule.get(field) or ()
        if key in labels
    )


@dataclass(frozen=True, slots=True)
class PodTerm:
    """A pod affinity or anti-affinity term."""

    selector: Selector
    key: str
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None

    @classmethod
    def from_manifest(cls, term: Json, namespace: str, labels: Labels) -> PodTerm:
        """Raises ValueError for a name that isn't text, since PodIndex must be able to hash the term."""
        key, by_label = text(term["topologyKey"], "topologyKey"), term.get("namespaceSelector")
        named = tuple(text(each, "namespaces") for each in term.get("namespaces") or ())
        if by_label is None:
            return cls(_selector(term, labels), key, named or (namespace,))
        return cls(_selector(term, labels), key, named, Selector.from_manifest(by_label))

    def selects(self, namespace: str, namespace_labels: Labels, labels: Labels) -> bool:
        scope = self.namespace_selector
        in_scope = namespace in self.namespaces or (scope is not None and scope.matches(namespace_labels))
        return in_scope and self.selector.matches(labels)


@dataclass(frozen=True, slots=True)
class Spread:
    """A topology spread constraint."""

    selector: Selector
    key: str
    max_skew: int
    hard: bool
    min_domains: int
    honours_affinity: bool
    honours_taints: bool

    @classmethod
    def from_manifest(cls, constraint: Json, labels: Labels) -> Spread:
        selector = _selector(constraint, labels)
        return cls(
            NOTHING if selector == EVERYTHING else selector,  # The scheduler counts no pod for an empty one.
            constraint["topologyKey"],
            int(constraint.get("maxSkew") or 1),
            hard=constraint.get("whenUnsatisfiable") != "ScheduleAnyway",
            min_domains=int(constraint.get("minDomains") or 1),
            honours_affinity=constraint.get("nodeAffinityPolicy") != "Ignore",
            honours_taints=constraint.get("nodeTaintsPolicy") == "Honor",
        )

    @property
    def breaks_if_pinned(self) -> bool:
        """A pinned pod sees its own node as the only domain, which passes unless the rule says otherwise."""
        return self.hard and (self.min_domains > 1 or not self.honours_affinity)


@dataclass(frozen=True, slots=True)
class PodRules:
    """The scheduling rules of one pod template."""

    labels: Labels
    nodes: NodeRule
    preferred_nodes: tuple[tuple[int, NodeTerm], ...]
    tolerations: tuple[ParsedToleration, ...]
    ports: tuple[Port, ...]
    affinity: tuple[PodTerm, ...]
    anti_affinity: tuple[PodTerm, ...]
    preferred_pods: tuple[tuple[int, PodTerm], ...]
    """A negative weight is preferred anti-affinity."""
    spreads: tuple[Spread, ...]
    claims: tuple[str, ...]
    ephemeral_volumes: tuple[EphemeralVolume, ...]

    @classmethod
    def from_template(cls, template: Json, namespace: str) -> PodRules:
        """Raises ValueError, whatever is wrong with the rules."""
        try:
            labels = (template.get("metadata") or {}).get("labels") or {}
            return cls._parse(template.get("spec") or {}, namespace, labels)
        except KeyError as error:
            raise ValueError(f"a scheduling rule lacks its {error.args[0]}") from error
        except (TypeError, AttributeError) as error:
            raise ValueError(f"a scheduling rule has the wrong shape ({error})") from error

    @classmethod
    def _parse(cls, spec: Json, namespace: str, labels: Labels) -> PodRules:
        def term(manifest: Json) -> PodTerm:
            return PodTerm.from_manifest(manifest, namespace, labels)

        affinity = spec.get("affinity") or {}
        node, near, far = (affinity.get(f"{name}Affinity") or {} for name in ("node", "pod", "podAnti"))
        nodes = NodeRule.of(Selector.of(spec.get("nodeSelector")))
        nodes &= NodeRule.from_manifest(node.get(REQUIRED))
        if spec.get("nodeName"):
            nodes &= NodeRule((NodeTerm(fields=Selector.of({NODE_NAME: spec["nodeName"]})),))
        preferred = node.get(PREFERRED) or ()
        claims = (volume.get("persistentVolumeClaim") for volume in spec.get("volumes") or ())
        return cls(
            labels,
            nodes,
            tuple((int(each["weight"]), NodeTerm.from_manifest(each["preference"])) for each in preferred),
            tuple(map(ParsedToleration.from_manifest, spec.get("tolerations") or ())),
            host_ports(spec),
            tuple(map(term, near.get(REQUIRED) or ())),
            tuple(map(term, far.get(REQUIRED) or ())),
            tuple(
                (sign * int(each["weight"]), term(each["podAffinityTerm"]))
                for sign, rules in ((1, near), (-1, far))
                for each in rules.get(PREFERRED) or ()
            ),
            tuple(Spread.from_manifest(each, labels) for each in spec.get("topologySpreadConstraints") or ()),
            tuple(claim["claimName"] for claim in claims if claim),
            ephemeral_volumes(spec),
        )

    @property
    def about_pods(self) -> tuple[PodTerm | Spread, ...]:
        """Every rule that looks at other pods."""
        preferred = [term for _, term in self.preferred_pods]
        return *self.affinity, *self.anti_affinity, *preferred, *self.spreads


def sizes_of(spec: Json) -> list[object]:
    """The fields of a pod spec that decide its requests and limits."""
    containers = [(each.get("resources"), each.get("restartPolicy")) for each in containers_of(spec)]
    return [containers, len(spec.get("initContainers") or ()), spec.get("overhead"), spec.get("resources")]
