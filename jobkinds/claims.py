"""Reads the resource claims of any kind's pods, with the templates and ComputeDomains that they name."""

import json
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from jobkinds import limits
from jobkinds.devices import CHANNEL_CLASS, DeviceClaim
from jobkinds.gang import Gang, InvalidJob, Json
from jobkinds.inputs import (
    CLAIM_TEMPLATE,
    COMPUTE_DOMAIN,
    SHARED_CLAIM,
    InputRef,
    Inputs,
    InputType,
    Lookup,
    as_input,
)
from jobkinds.podshape import TOLERATIONS, Fields
from jobkinds.shapes import Required, at_most, conform, dig, flag, one_of, short_text, text, whole

_FIELD = "the pods' resourceClaims"
_CHANNEL = {"requests": [{"name": "channel", "exactly": {"deviceClassName": CHANNEL_CLASS}}]}
_OPTION: Fields = {
    "deviceClassName": Required(short_text),
    "selectors": at_most(limits.MAX_DEVICE_REQUESTS, [{"cel": Required({"expression": Required(text)})}]),
    "allocationMode": one_of("ExactCount", "All"),
    "count": whole(0, limits.MAX_CLAIMED_DEVICES),
    "adminAccess": flag,
    "tolerations": TOLERATIONS,
}


def _option(value: Any, path: str) -> Json:
    """With the API server's defaults, so that a file's claim equals the stored one."""
    option: Json = conform(value, _OPTION, path)
    option = {name: each for name, each in option.items() if each}
    if option.setdefault("allocationMode", "ExactCount") == "ExactCount":
        option.setdefault("count", 1)
    elif "count" in option:
        raise InvalidJob(f"{path}.count", "is given beside allocationMode All", "remove one of them")
    for toleration in option.get("tolerations", ()):
        toleration.setdefault("operator", "Equal")
    return option


def _request(value: Any, path: str) -> Json:
    options = at_most(limits.MAX_DEVICE_REQUESTS, [_option])
    shape: Fields = {"name": Required(short_text), "exactly": _option, "firstAvailable": options}
    request: Json = conform(value, shape, path)
    if bool(request.get("exactly")) == bool(request.get("firstAvailable")):
        remedy = "write it for resource.k8s.io/v1, with deviceClassName under `exactly`"
        raise InvalidJob(path, "needs either exactly or firstAvailable", remedy)
    return {name: each for name, each in request.items() if each}


_DEVICES: Fields = {
    "requests": at_most(limits.MAX_DEVICE_REQUESTS, [_request]),
    "constraints": at_most(
        limits.MAX_DEVICE_REQUESTS, [{"requests": [short_text], "matchAttribute": short_text}]
    ),
}


def read_claim(manifest: Json) -> DeviceClaim:
    """A ResourceClaimTemplate or a ResourceClaim. Raises InvalidJob."""
    shared, name = manifest["kind"] == SHARED_CLAIM.kind, dig(str, manifest, "metadata", "name")
    path = f"{manifest['kind']} {name}: spec"
    limits.check_size(manifest.get("spec"), limits.JOB, path)
    shape: Fields = {"devices": _DEVICES}
    spec = conform(manifest.get("spec"), shape if shared else {"spec": Required(shape)}, path)
    devices = (spec if shared else spec["spec"]).get("devices", {})
    asked = _canonical({part: devices[part] for part in _DEVICES if devices.get(part)})
    if len(asked) > limits.MAX_CLAIM_TEXT:
        problem = f"has requests and constraints of more than {limits.MAX_CLAIM_TEXT:,} characters"
        raise InvalidJob(path, problem, "use fewer or shorter selectors")
    config = blake2b(_canonical(devices.get("config") or []).encode(), digest_size=8).hexdigest()
    return DeviceClaim(name, shared, asked, config)


def with_claims(gang: Gang, lookup: Lookup, namespace: str) -> tuple[Gang, Inputs]:
    """The gang with its pods' claims, and the objects that those were read from. Raises InvalidJob.

    A claim whose object isn't found stays unknown, since a member may have its own.
    """
    named = [claims_named(podset.template["spec"]) for podset in gang.podsets]
    if not any(named):
        return gang, {}
    found: dict[str, Json] = {}

    def find(input_type: InputType, name: str) -> Json | None:
        if manifest := lookup(InputRef(input_type, name), namespace):
            manifest = found[f"{input_type.kind} {name}"] = as_input(manifest)
        return manifest

    def read(claim: DeviceClaim) -> DeviceClaim:
        name, shared = claim.source, claim.shared
        if not shared and (domain := find(COMPUTE_DOMAIN, name)):
            devices = _canonical(conform(_CHANNEL, _DEVICES))
            return DeviceClaim(name, devices=devices, domain=dig(str, domain, "metadata", "name"))
        manifest = find(SHARED_CLAIM if shared else CLAIM_TEMPLATE, name)
        return read_claim(manifest) if manifest else claim

    distinct = dict.fromkeys(claim for of_role in named for claim in of_role)
    if len(distinct) > limits.MAX_CLAIMS:
        problem = f"name {len(distinct)} claims and templates, and may name at most {limits.MAX_CLAIMS}"
        raise InvalidJob(_FIELD, problem, "use fewer")
    claims = {claim: read(claim) for claim in distinct}
    podsets = (
        replace(podset, claims=tuple(map(claims.__getitem__, of_role)))
        for podset, of_role in zip(gang.podsets, named, strict=True)
    )
    gang = replace(gang, podsets=tuple(podsets))
    if (
        sum(len(claim.devices or "") for each in gang.podsets for claim in each.claims)
        > limits.MAX_GANG_CLAIM_TEXT
    ):
        problem = (
            f"have requests and constraints of more than {limits.MAX_GANG_CLAIM_TEXT:,} characters in all"
        )
        raise InvalidJob(_FIELD, problem, "use fewer claims, or shorter selectors")
    return gang, found


def claims_of(gang: Gang) -> list[DeviceClaim]:
    return list(dict.fromkeys(claim for podset in gang.podsets for claim in podset.claims))


def claims_named(pod_spec: Json) -> list[DeviceClaim]:
    """A pod's claims, of which nothing is known but their names."""
    return [
        DeviceClaim(shared or entry.get("resourceClaimTemplateName", ""), bool(shared))
        for entry in pod_spec.get("resourceClaims") or ()
        for shared in [entry.get("resourceClaimName")]
    ]


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
