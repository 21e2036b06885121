"""What turns `exec` and `port-forward` on for a hub: a way through its API server to the leader's pod."""

from dispatcher.api import names
from dispatcher.kube.resource import SERVICE
from dispatcher.setup.builders import EVERYBODY, grant, manifest, rule
from dispatcher.setup.declared import CONTROLLER
from dispatcher.streams import protocol
from jobkinds.gang import Json


def stream_objects() -> list[Json]:
    """Everybody may reach this one port, and no other of the controller's. There they need a ticket."""
    port = {"name": protocol.PORT_NAME, "port": 443, "targetPort": protocol.PORT_NAME}
    spec = {"selector": {names.LEADER: "true"}, "ports": [port]}
    reach = rule("get", "services/proxy") | {"resourceNames": [protocol.PROXY_NAME]}
    return [
        manifest(SERVICE, protocol.SERVICE, spec=spec),
        *grant("fleet-dispatcher-streams", EVERYBODY, [reach], names.SYSTEM_NAMESPACE),
        *grant("fleet-dispatcher-leader", CONTROLLER, [rule("list patch", "pods")], names.SYSTEM_NAMESPACE),
    ]
