"""A pod that stands for a controller outside the hub, since the hub's proxy dials nothing but pods."""

from dispatcher.api import names
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.resource import ENDPOINTS, POD, SERVICE
from dispatcher.sandbox.description import API_ADDRESS, PAUSE_IMAGE
from dispatcher.setup.applying import apply_all
from dispatcher.setup.builders import manifest
from dispatcher.setup.streams import stream_objects
from dispatcher.streams import protocol

_NAME = "sandbox-controller"


def route_streams(hub: BlockingApi, port: int) -> list[str]:
    """Does what the chart's `streams.enabled` does, and returns the flags for `dispatcher run`.

    The pod never runs, so no selector would find it. The hub's network relays its address to the machine.
    """
    objects = stream_objects()
    del next(each for each in objects if each["kind"] == SERVICE.kind)["spec"]["selector"]
    spec = {"containers": [{"name": "main", "image": PAUSE_IMAGE}], "schedulingGates": [{"name": "stand-in"}]}
    apply_all(hub, [*objects, manifest(POD, _NAME, spec=spec)])
    status = {"podIP": API_ADDRESS, "podIPs": [{"ip": API_ADDRESS}]}
    hub.patch(POD, _NAME, names.SYSTEM_NAMESPACE, {"status": status}, subresource="status")
    pod = {"kind": POD.kind, "name": _NAME, "namespace": names.SYSTEM_NAMESPACE}
    subset = {
        "addresses": [{"ip": API_ADDRESS, "targetRef": pod}],
        "ports": [{"name": protocol.PORT_NAME, "port": port}],
    }
    hub.apply(ENDPOINTS, manifest(ENDPOINTS, protocol.SERVICE, subsets=[subset]))
    return [f"--listen-streams=127.0.0.1:{port}", f"--pod={_NAME}"]
