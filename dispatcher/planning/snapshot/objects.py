"""A member's objects, other than nodes and pods, that bear on where a pod can run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from dispatcher.api import names
from dispatcher.planning.devices.inventory import DeviceInventory
from dispatcher.planning.model.podrules import ZONE
from dispatcher.planning.model.selectors import ANY_NODE, NodeRule, ParsedToleration, Requirement, Selector
from dispatcher.planning.snapshot.quota import LimitRange, Quota
from jobkinds.gang import Json
from jobkinds.metadata import annotations_of, dig, labels_of
from jobkinds.quantity import parse_resources
from jobkinds.resources import Resources

_T = TypeVar("_T")
_DEFAULT_CLASS = tuple(f"storageclass.{each}kubernetes.io/is-default-class" for each in ("", "beta."))


@dataclass(frozen=True, slots=True)
class VolumeClaim:
    """A PersistentVolumeClaim."""

    volume: str | None
    storage_class: str | None
    shared: bool
    single_pod: bool
    terminating: bool
    pending: bool
    """The claim is not bound yet, even if it names a volume."""

    @classmethod
    def from_manifest(cls, manifest: Json) -> VolumeClaim:
        metadata, spec = manifest["metadata"], manifest.get("spec") or {}
        phase = (manifest.get("status") or {}).get("phase")
        return cls(
            spec.get("volumeName") or None,
            spec.get("storageClassName") or None,
            shared=labels_of(manifest).get(names.SHARED) == "true",
            single_pod="ReadWriteOncePod" in (spec.get("accessModes") or ()),
            terminating=bool(metadata.get("deletionTimestamp")) or phase == "Lost",
            pending=phase == "Pending",
        )


@dataclass(frozen=True, slots=True)
class Volume:
    nodes: NodeRule
    storage_class: str
    available: bool
    """No claim has it."""

    @classmethod
    def from_manifest(cls, manifest: Json) -> Volume:
        nodes = NodeRule.from_manifest(dig(manifest, "spec", "nodeAffinity", "required"))
        if zones := labels_of(manifest).get(ZONE):
            # A volume's zone label binds only the nodes that have one. It joins several zones with "__".
            in_zone = Selector((Requirement(ZONE, "In", tuple(sorted(zones.split("__")))),))
            nodes &= NodeRule.of(in_zone, Selector((Requirement(ZONE, "DoesNotExist"),)))
        return cls(
            nodes, dig(manifest, "spec", "storageClassName") or "", not dig(manifest, "spec", "claimRef")
        )


@dataclass(frozen=True, slots=True)
class StorageClass:
    waits_for_pod: bool
    nodes: NodeRule
    provisions: bool
    default: bool

    @classmethod
    def from_manifest(cls, manifest: Json) -> StorageClass:
        terms = (term.get("matchLabelExpressions") or () for term in manifest.get("allowedTopologies") or ())
        allowed = [
            Selector.all_of(Requirement.from_manifest({**each, "operator": "In"}) for each in term)
            for term in terms
        ]
        waits = manifest.get("volumeBindingMode") == "WaitForFirstConsumer"
        return cls(
            waits,
            NodeRule.of(*allowed) if allowed else ANY_NODE,
            provisions=manifest.get("provisioner") != "kubernetes.io/no-provisioner",
            default=any(annotations_of(manifest).get(key) == "true" for key in _DEFAULT_CLASS),
        )


@dataclass(frozen=True, slots=True)
class PriorityClass:
    value: int = 0
    preempts: bool = True
    default: bool = False

    @classmethod
    def from_manifest(cls, manifest: Json) -> PriorityClass:
        preempts = manifest.get("preemptionPolicy") != "Never"
        return cls(manifest.get("value") or 0, preempts, bool(manifest.get("globalDefault")))


@dataclass(frozen=True, slots=True)
class RuntimeClass:
    overhead: Resources
    nodes: NodeRule
    tolerations: tuple[ParsedToleration, ...]

    @classmethod
    def from_manifest(cls, manifest: Json) -> RuntimeClass:
        scheduling = manifest.get("scheduling") or {}
        return cls(
            parse_resources((manifest.get("overhead") or {}).get("podFixed")),
            NodeRule.of(Selector.of(scheduling.get("nodeSelector"))),
            tuple(map(ParsedToleration.from_manifest, scheduling.get("tolerations") or ())),
        )


@dataclass(frozen=True, slots=True)
class Namespace:
    labels: Mapping[str, str]
    terminating: bool

    @classmethod
    def from_manifest(cls, manifest: Json) -> Namespace:
        metadata = manifest["metadata"]
        return cls(metadata.get("labels") or {}, bool(metadata.get("deletionTimestamp")))


RECORDS: Mapping[str, Any] = {
    "LimitRange": LimitRange,
    "Namespace": Namespace,
    "PersistentVolume": Volume,
    "PersistentVolumeClaim": VolumeClaim,
    "PriorityClass": PriorityClass,
    "ResourceQuota": Quota,
    "RuntimeClass": RuntimeClass,
    "StorageClass": StorageClass,
}


class ClusterObjects:
    """Records by type, namespace and name. A cluster-wide object's namespace is empty."""

    def __init__(self) -> None:
        self._records: dict[tuple[object, str], dict[str, Any]] = {}
        self.devices = DeviceInventory()

    def all(self, record: Callable[..., _T], namespace: str = "") -> Mapping[str, _T]:
        return self._records.get((record, namespace), {})

    def put(self, manifest: Json) -> tuple[object, object]:
        """Returns the old record, if any, and the new one."""
        record, metadata = RECORDS[manifest["kind"]], manifest["metadata"]
        new = record.from_manifest(manifest)
        by_name = self._records.setdefault((record, metadata.get("namespace") or ""), {})
        old, by_name[metadata["name"]] = by_name.get(metadata["name"]), new
        return old, new

    def drop(self, kind: str, namespace: str | None, name: str) -> bool:
        place = RECORDS[kind], namespace or ""
        dropped = self._records.get(place, {}).pop(name, None)
        if not self._records.get(place, True):
            del self._records[place]
        return dropped is not None

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        known = self.all(Namespace).get(name)
        return {"kubernetes.io/metadata.name": name, **(known.labels if known else {})}

    def default_storage_class(self) -> str:
        """Empty if there is none."""
        return min((name for name, each in self.all(StorageClass).items() if each.default), default="")

    def priority_class(self, name: str | None) -> tuple[str | None, PriorityClass]:
        """The class that a pod gets: the one it names, or else the member's lowest default."""
        classes = self.all(PriorityClass)
        defaults = (each for each in classes if classes[each].default)
        name = name or min(defaults, key=lambda each: classes[each].value, default=None)
        return name, classes.get(name or "", PriorityClass())
