"""Manifests of Dynamic Resource Allocation, in the shapes of NVIDIA's driver."""

DRIVER = "gpu.nvidia.com"
OWN = f"device.attributes['{DRIVER}']"


def _object(kind, name, spec, namespace=None, **more):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec, **more}


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name=DRIVER, *selectors, **spec):
    selectors = selectors or (f"device.driver == '{DRIVER}' && {OWN}.type == 'gpu'",)
    return _object("DeviceClass", name, {"selectors": _selectors(selectors), **spec})


def device(name, memory="80Gi", version="9.0.0", fields=None, **attributes):
    """An attribute's `__` stands for the slash after a domain."""
    attributes = {"type": "gpu", "productName": "NVIDIA H100", **attributes}
    types = {str: "string", int: "int", bool: "bool"}
    typed = {key.replace("__", ".com/"): {types[type(value)]: value} for key, value in attributes.items()}
    typed["cudaComputeCapability"] = {"version": version}
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}}, **(fields or {})}


def resource_slice(node, devices=8, *, name=None, driver=DRIVER, generation=1, of=1, pool=None, **spec):
    if isinstance(devices, int):
        devices = [device(f"gpu-{n}", uuid=f"GPU-{node}-{n}") for n in range(devices)]
    spec |= {"driver": driver, "devices": devices, **({"nodeName": node} if node else {})}
    spec["pool"] = {"name": pool or node, "generation": generation, "resourceSliceCount": of}
    return _object("ResourceSlice", name or f"{pool or node}-{driver}", spec)


def option(count=1, *selectors, of=DRIVER, **more):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": of, **amount, "selectors": _selectors(selectors), **more}


def _devices(requests, constraints):
    """A request is one option, or a list of them in order of preference."""

    def body(request):
        if isinstance(request, dict):
            return {"exactly": request}
        return {"firstAvailable": [each | {"name": f"o{n}"} for n, each in enumerate(request)]}

    named = [{"name": f"r{n}", **body(each)} for n, each in enumerate(requests)]
    return {"devices": {"requests": named, "constraints": list(constraints)}}


def claim_template(name, *requests, constraints=(), namespace=None):
    return _object("ResourceClaimTemplate", name, {"spec": _devices(requests, constraints)}, namespace)


def resource_claim(name, *requests, namespace=None):
    return _object("ResourceClaim", name, _devices(requests, ()), namespace)


def allocated(claim, node, devices, *, pods=(), of_a_pod=True, **result):
    """The claim as a scheduler leaves it. `devices` are numbers, as in `resource_slice`."""
    results = [
        {"request": "r0", "driver": DRIVER, "pool": node, "device": f"gpu-{n}", **result} for n in devices
    ]
    on = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [on]}}}
    status["reservedFor"] = [{"resource": "pods", "name": each, "uid": each} for each in pods]
    owners = {"ownerReferences": [{"kind": "Pod"}]} if of_a_pod else {}
    return claim | {"metadata": {"namespace": "default", **claim["metadata"], **owners}, "status": status}


def compute_domain(name, template):
    spec = {"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": template}}}
    return _object("ComputeDomain", name, spec) | {"apiVersion": "resource.nvidia.com/v1beta1"}


def claiming(*templates, shared=()):
    """The part of a pod's spec."""
    entries = [{"resourceClaimTemplateName": each} for each in templates]
    entries += [{"resourceClaimName": each} for each in shared]
    return {"resourceClaims": [each | {"name": f"claim-{n}"} for n, each in enumerate(entries)]}
