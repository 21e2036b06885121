"""The claims by which a placeholder holds devices. It can name only a template of its own namespace."""

import json
from collections.abc import Iterable

from dispatcher.api import names
from dispatcher.lifecycle.digests import digest
from jobkinds.devices import CHANNEL_CLASS, DeviceClaim
from jobkinds.gang import Json
from jobkinds.inputs import CLAIM_TEMPLATE


def hold_templates(claims: Iterable[DeviceClaim]) -> list[Json]:
    """A template for each claim that can be held, which jobs with equal claims share.

    It has no configuration, so no driver sets a device up for the job. A ComputeDomain's channel can't be
    prepared without one, and a shared claim can be allocated only to a pod of its own namespace.
    """
    return [
        {
            "apiVersion": f"{CLAIM_TEMPLATE.group}/{CLAIM_TEMPLATE.version}",
            "kind": CLAIM_TEMPLATE.kind,
            "metadata": {"name": f"hold-{digest(claim.devices)}", "namespace": names.SYSTEM_NAMESPACE},
            "spec": {"spec": {"devices": json.loads(claim.devices)}},
        }
        for claim in claims
        if claim.devices and not claim.shared and CHANNEL_CLASS not in claim.spec.classes
    ]


def held_claims(claims: Iterable[DeviceClaim], pods: int) -> Json:
    """The part of a placeholder's spec that claims the devices of so many pods. No container gets them."""
    templates = [each["metadata"]["name"] for each in hold_templates(claims)] * pods
    entries = [{"name": f"hold-{n}", "resourceClaimTemplateName": name} for n, name in enumerate(templates)]
    return {"resourceClaims": entries} if entries else {}
