"""Moves a simulated node's GPUs into a ResourceSlice, as NVIDIA's DRA driver would publish them."""

import uuid

from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.calls import typed
from dispatcher.kube.errors import Json
from dispatcher.kube.resource import DEVICE_CLASS, NODE, RESOURCE_SLICE
from dispatcher.sandbox.description import GPU

DRIVER = "gpu.nvidia.com"
MODELS = {
    "H100": ("NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", "80Gi"),
    "A100": ("NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", "40Gi"),
}
"""Each one's product name, architecture, compute capability and memory."""


def publish_gpus(api: BlockingApi, node: Json, model: str) -> int:
    """Returns how many. Ordinary requests can no longer get them, and the slice goes with its node."""
    name, slice_name = node["metadata"]["name"], f"{node['metadata']['name']}-{DRIVER}"
    earlier = (api.find(RESOURCE_SLICE, slice_name) or {}).get("spec", {})
    count = int(node["status"]["allocatable"].get(GPU, 0)) or len(earlier.get("devices", ()))
    if not count:
        return 0
    is_gpu = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'"
    spec: Json = {"selectors": [{"cel": {"expression": is_gpu}}]}
    api.apply(DEVICE_CLASS, typed(DEVICE_CLASS, {"metadata": {"name": DRIVER}, "spec": spec}))
    withdrawn = {"status": {part: {GPU: None} for part in ("capacity", "allocatable")}}
    api.patch(NODE, name, None, withdrawn, subresource="status")
    pool = {"name": name, "generation": earlier.get("pool", {}).get("generation", 0) + 1}
    spec = {"driver": DRIVER, "nodeName": name, "pool": pool | {"resourceSliceCount": 1}}
    spec["devices"] = [_gpu(name, index, model) for index in range(count)]
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
    metadata = {"name": slice_name, "ownerReferences": [owner]}
    api.apply(RESOURCE_SLICE, typed(RESOURCE_SLICE, {"metadata": metadata, "spec": spec}))
    return count


def withdraw_gpus(api: BlockingApi) -> None:
    """Removes the slices and the class. The nodes are left without GPUs."""
    for each in api.list(RESOURCE_SLICE, fields=f"spec.driver={DRIVER}"):
        api.delete(RESOURCE_SLICE, each["metadata"]["name"])
    api.delete(DEVICE_CLASS, DRIVER)


def _gpu(node: str, index: int, model: str) -> Json:
    product, architecture, capability, memory = MODELS[model]
    identity = f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{node}')}"
    strings = {"type": "gpu", "uuid": identity, "productName": product, "architecture": architecture}
    attributes = {name: {"string": value} for name, value in (strings | {"brand": "Nvidia"}).items()}
    attributes["cudaComputeCapability"] = {"version": capability}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": {"memory": {"value": memory}}}
