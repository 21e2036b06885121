"""The generated fleet's ResourceSlices, one for each node, and what is done with their devices."""

import asyncio
import json
import statistics
import time

from benchmarks import scale_streams as streams
from benchmarks.scale_rig import Rig
from benchmarks.scale_streams import MemberData, event, meta
from benchmarks.scale_trials import APART_SECONDS, SINGLES, Figures, key_of, resident, small_job, view_of
from dispatcher.kube.resource import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, RESOURCE_SLICE
from jobkinds.gang import Json

DRIVER = "gpu.nvidia.com"
IS_GPU = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'"
IS_LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('80Gi')) >= 0"
EVENTS = 1000


def _gpu(index: int) -> Json:
    strings = {
        "type": "gpu",
        "uuid": f"GPU-{streams.uid()}",
        "productName": "NVIDIA H100 80GB HBM3",
        "brand": "Nvidia",
        "architecture": "Hopper",
        "resource.kubernetes.io/pciBusID": f"0000:{24 + 16 * index:x}:00.0",
        "resource.kubernetes.io/pcieRoot": f"pci0000:{16 + 32 * (index // 2):x}",
    }
    versions = {"cudaComputeCapability": "9.0.0", "driverVersion": "580.65.6", "cudaDriverVersion": "13.0.0"}
    attributes = {name: {"string": value} for name, value in strings.items()}
    attributes |= {name: {"version": value} for name, value in versions.items()}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}}


def resource_slice(node: str, generation: int = 1) -> Json:
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": [_gpu(n) for n in range(8)]}
    return {"metadata": meta(f"{node}-{DRIVER}-x7k2p") | {"uid": node}, "spec": spec}


def _devices(count: int) -> Json:
    exactly = {"deviceClassName": DRIVER, "count": count, "selectors": [{"cel": {"expression": IS_LARGE}}]}
    return {"devices": {"requests": [{"name": "gpus", "exactly": exactly}]}}


def _claim(node: str) -> Json:
    """Another tenant's, with half of the node's GPUs."""
    results = [{"request": "gpus", "driver": DRIVER, "pool": node, "device": f"gpu-{n}"} for n in range(4)]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"uid": streams.uid()}]}
    metadata = meta(f"{node}-gpus", "ns-0", ownerReferences=[{"kind": "Pod"}])
    return {"kind": "ResourceClaim", "metadata": metadata, "spec": _devices(4), "status": status}


def fill_slices(rig: Rig, members: list[MemberData]) -> Figures:
    """Each has eight GPUs, with the attributes that NVIDIA's driver gives them."""
    before = resident()
    for data in members:
        informers = view_of(rig, data.name).devices.informers
        of_gpus = {"metadata": meta(DRIVER), "spec": {"selectors": [{"cel": {"expression": IS_GPU}}]}}
        rig.fill("slices", informers[DEVICE_CLASS], [of_gpus])
        # One at a time, since a generated page would take more memory than ten members' slices do.
        for node in data.nodes:
            line = event("ADDED", resource_slice(node))
            with rig.timed("slices"):
                informers[RESOURCE_SLICE].feed(line)
    return {"slice bytes": (resident() - before) / sum(len(data.nodes) for data in members)}


async def device_events(rig: Rig, members: list[MemberData]) -> Figures:
    """Drivers publish their pools anew, and other tenants' claims are allocated."""
    data, figures = members[1], Figures()
    informers = view_of(rig, data.name).devices.informers
    for name, resource, objects in (
        ("slice", RESOURCE_SLICE, (resource_slice(node, 2) for node in data.nodes[:EVENTS])),
        ("claim", RESOURCE_CLAIM, map(_claim, data.nodes[:EVENTS])),
    ):
        lines, start = [event("MODIFIED", each) for each in objects], time.process_time()
        for line in lines:
            json.loads(line)
        parsed = time.process_time()
        for line in lines:
            informers[resource].feed(line)
        figures |= {f"{name} event": (time.process_time() - parsed) / len(lines)}
        figures |= {f"{name} json.loads": (parsed - start) / len(lines)}
        await rig.settle()
    return figures


async def claiming_jobs(rig: Rig, members: list[MemberData]) -> Figures:
    """How long a job with a selector waits for its placement, on any member. The first meets cold caches."""
    for data in members:
        template = {"metadata": meta("gpus", "team-0"), "spec": {"spec": _devices(8)}}
        rig.fill("slices", view_of(rig, data.name).devices.informers[RESOURCE_CLAIM_TEMPLATE], [template])
    rig.hub.api.latency = 0
    await rig.settle()
    times = []
    for _ in range(1 + SINGLES):
        # Its placeholders' templates would have to be read first, and no read is answered here.
        job = small_job(**{"gang-mode": "Check"})
        for role in job["spec"]["pytorchReplicaSpecs"].values():
            role["template"]["spec"]["resourceClaims"] = [{"name": "a", "resourceClaimTemplateName": "gpus"}]
        start = turn = time.process_time()
        rig.jobs.feed(event("ADDED", job))
        while not ((stored := rig.hub.unfinished.get(key_of(job))) and stored.status.placement):
            await asyncio.sleep(0)
            rig.longest_turn, turn = max(rig.longest_turn, time.process_time() - turn), time.process_time()
        times.append(time.process_time() - start)
        assert all(role.claims[0].charge == {streams.GPU: 8} for role in stored.status.placement.roles)
        await asyncio.sleep(APART_SECONDS)
    return {"first claim": times[0], "claim decision": statistics.median(times[1:])}
