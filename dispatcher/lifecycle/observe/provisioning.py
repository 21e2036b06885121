"""A placement's ProvisioningRequest and its PodTemplates, as a member shows them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from dispatcher.api import names
from jobkinds.gang import Json, clipped

REQUEST_KIND, TEMPLATE_KIND = "ProvisioningRequest", "PodTemplate"
PROVISIONED, FAILED, EXPIRED, REVOKED = "Provisioned", "Failed", "BookingExpired", "CapacityRevoked"
# Newer autoscalers end a booking as soon as its pods are bound, which we may hear of first.
_CONSUMED = "CapacityBookingConsumed"


@dataclass(frozen=True, slots=True)
class ProvisioningObject:
    """One of ours of either kind. A PodTemplate has no conditions."""

    kind: str
    name: str
    uid: str
    owner: str
    serial: int
    conditions: Mapping[str, tuple[bool, str]] = field(default_factory=dict)
    """By type, whether it holds, and the autoscaler's words."""
    deleting: bool = False
    since: float = field(default=0, compare=False)
    """When this process first saw it."""

    @classmethod
    def from_manifest(cls, kind: str, manifest: Json, since: float) -> Self:
        meta, labels = manifest["metadata"], manifest["metadata"]["labels"]
        conditions = {
            each["type"]: (
                each["status"] == "True",
                clipped(str(each.get("message") or each.get("reason") or "")),
            )
            for each in (manifest.get("status") or {}).get("conditions") or ()
            if each.get("reason") != _CONSUMED
        }
        identity = meta["name"], meta["uid"], labels[names.OWNER], int(labels[names.PLACEMENT])
        return cls(kind, *identity, conditions, "deletionTimestamp" in meta, since)

    def holds(self, condition: str) -> bool:
        return condition in self.conditions and self.conditions[condition][0]

    def says(self, condition: str) -> str:
        """The condition's words, to follow a clause."""
        words = self.conditions.get(condition, (False, ""))[1].rstrip(".")
        return f" ({words})" if words else ""
