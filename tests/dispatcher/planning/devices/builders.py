"""Members whose GPUs are in slices, and gangs that claim them."""

from dataclasses import replace
from functools import partial

from dispatcher.planning.devices.records import DeviceClass, MemberClaim, MemberTemplate
from dispatcher.planning.devices.slices import DeviceSlice
from jobkinds.claims import with_claims
from jobkinds.inputs import among
from tests.devices import allocated, claim_template, claiming, device_class, option, resource_claim
from tests.dispatcher.planning.builders import cluster, demand, node, role

HUB = "hub-1"
_DECODERS = {
    "DeviceClass": DeviceClass.from_manifest,
    "ResourceSlice": DeviceSlice.from_manifest,
    "ResourceClaim": MemberClaim.from_manifest,
    "ResourceClaimTemplate": partial(MemberTemplate.from_manifest, hub=HUB),
}


def record(manifest):
    metadata = {"namespace": "default", **manifest["metadata"]}
    return _DECODERS[manifest["kind"]](manifest | {"metadata": metadata})


def add(member, *manifests):
    for each in manifests:
        member.update_devices(None, record(each))
    return member


def member_with(*manifests, **attributes):
    """It has NVIDIA's class, and a node without ordinary GPUs for each slice."""
    names = dict.fromkeys(filter(None, (each["spec"].get("nodeName") for each in manifests)))
    others = [each for each in manifests if each["kind"] not in _DECODERS]
    made = cluster(*(node(name, 0) for name in names), *others, **attributes)
    return add(made, device_class(), *(each for each in manifests if each["kind"] in _DECODERS))


def taken(on, devices, pod="rival", **result):
    claim = resource_claim(f"{pod}-gpus", option(len(devices)))
    return allocated(claim, on, devices, pods=[pod], **result)


def with_templates(job, *manifests):
    return replace(job, gang=with_claims(job.gang, among(manifests), job.namespace)[0])


def claimant(pods, *requests, constraints=(), key="job", **pod):
    """A job of one role, each of whose pods has one claim."""
    job = demand(role(pods, **claiming("gpus"), **pod), key=key)
    return with_templates(job, claim_template("gpus", *requests, constraints=constraints))
