"""The fleet with real kubelets, and jobs whose containers run a shell script."""

from dispatcher.api import names
from dispatcher.kube.resource import POD
from dispatcher.sandbox import Member, Node
from dispatcher.sandbox.real.images import BUSYBOX_IMAGE
from tests.jobs import GPU

REAL_MEMBERS = (Member("east", (Node("east-1"), Node("east-2"))), Member("west", (Node("west-1"),)))
EAST = f"{names.CLUSTER}=east"
# Process 1 ignores a signal that it has no handler for.
IDLE = "trap 'exit 143' TERM; echo started; while true; do sleep 1000 & wait; done"


def running(manifest, script=IDLE, image=BUSYBOX_IMAGE):
    """The manifest, with every container in it changed to run the script."""
    if isinstance(manifest, dict):
        for container in manifest.get("containers", ()):
            container |= {"image": image, "command": ["sh", "-c", script]}
        for value in manifest.values():
            running(value, script, image)
    return manifest


def shell_pod(namespace, name, script=IDLE, gpus=0, **spec):
    container = {"name": "main", "resources": {"limits": {GPU: gpus} if gpus else {}}}
    spec = {"restartPolicy": "Never", "containers": [container], **spec}
    return running({"metadata": {"name": name, "namespace": namespace}, "spec": spec}, script)


def log_of(api, namespace, pod, **params):
    return api.request("GET", POD.path(namespace, pod, "log"), params=params).decode()
