"""A member's DeviceClasses, claim templates and claims, cut down to what planning and charging need."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import NamedTuple

from dispatcher import ownership
from dispatcher.planning.devices.slices import PoolKey
from dispatcher.planning.model.selectors import ANY_NODE, NodeRule
from jobkinds.claims import read_claim
from jobkinds.devices import DeviceClaim
from jobkinds.gang import InvalidJob, Json
from jobkinds.metadata import annotations_of, dig

# The scheduler makes such a claim for a pod's ordinary request, which is charged already.
_FOR_A_REQUEST = "resource.kubernetes.io/extended-resource-claim"


@dataclass(frozen=True, slots=True)
class DeviceClass:
    name: str
    selectors: tuple[str, ...]
    resource: str
    """What its devices are charged as if nothing maps them: its extended resource, or its quota's name."""

    @classmethod
    def from_manifest(cls, manifest: Json) -> DeviceClass:
        name, spec = manifest["metadata"]["name"], manifest.get("spec") or {}
        selectors = tuple(dig(each, "cel", "expression") or "" for each in spec.get("selectors") or ())
        return cls(name, selectors, spec.get("extendedResourceName") or quota_name(name))


def quota_name(device_class: str) -> str:
    """The entry by which a ResourceQuota counts a class's devices."""
    return f"{device_class}.deviceclass.resource.k8s.io/devices"


@dataclass(frozen=True, slots=True)
class MemberTemplate:
    """A ResourceClaimTemplate."""

    namespace: str
    name: str
    claim: DeviceClaim | str
    """What it asks for, or why that can't be read."""
    users: frozenset[str] | None
    """The jobs that we copied it for. None if it is the member's own, or a policy put it there."""

    @classmethod
    def from_manifest(cls, manifest: Json, hub: str) -> MemberTemplate:
        metadata = manifest["metadata"]
        copied = ownership.is_ours(manifest, hub) and not ownership.used_by_policy(manifest)
        users = ownership.jobs_using(manifest) if copied else None
        return cls(metadata["namespace"], metadata["name"], _read(manifest), users)


class AllocatedDevice(NamedTuple):
    pool: PoolKey
    name: str
    device_class: str


@dataclass(frozen=True, slots=True)
class MemberClaim:
    """A ResourceClaim."""

    namespace: str
    name: str
    classes: tuple[str, ...]
    """Of its requests, by which a pod's claims are told apart."""
    claim: DeviceClaim | str | None
    """What it asks for, or why that can't be read. None for one that was made for a single pod."""
    devices: tuple[AllocatedDevice, ...] | None
    """None until it is allocated. Admin access takes no device."""
    nodes: NodeRule
    pods: tuple[str, ...]
    """The UIDs of those that it is reserved for."""
    terminating: bool = False
    stands_for_request: bool = False

    @classmethod
    def from_manifest(cls, manifest: Json) -> MemberClaim | None:
        """None for a single pod's claim that has no devices yet, which bears on nothing."""
        metadata, status = manifest["metadata"], manifest.get("status") or {}
        allocation = status.get("allocation")
        of_a_pod = any(owner.get("kind") == "Pod" for owner in metadata.get("ownerReferences") or ())
        if of_a_pod and allocation is None:
            return None
        classes = _classes_by_request(manifest)
        devices = tuple(
            AllocatedDevice(
                (sys.intern(each["driver"]), sys.intern(each["pool"])),
                sys.intern(each["device"]),
                classes.get(each["request"], ""),
            )
            for each in dig(allocation or {}, "devices", "results") or ()
            if not each.get("adminAccess")
        )
        return cls(
            sys.intern(metadata["namespace"]),
            metadata["name"],
            tuple(classes.values()),
            None if of_a_pod else _read(manifest),
            None if allocation is None else devices,
            ANY_NODE if of_a_pod else NodeRule.from_manifest((allocation or {}).get("nodeSelector")),
            tuple(each["uid"] for each in status.get("reservedFor") or ()),
            not of_a_pod and bool(metadata.get("deletionTimestamp")),
            _FOR_A_REQUEST in annotations_of(manifest),
        )


def _classes_by_request(claim: Json) -> dict[str, str]:
    classes = {}
    for request in dig(claim, "spec", "devices", "requests") or ():
        for option in request.get("firstAvailable") or [request.get("exactly") or {}]:
            name = "/".join(filter(None, (request["name"], option.get("name"))))
            classes[name] = sys.intern(option.get("deviceClassName", ""))
    return classes


def _read(manifest: Json) -> DeviceClaim | str:
    try:
        return read_claim(manifest)
    except InvalidJob as error:
        return str(error)
