"""The identity of a hub that the chart made.

A chart can't hold it: rendered without `lookup`, a random value would change at each sync. So whoever first
needs it makes it, and no release ever owns it.
"""

import secrets

from dispatcher.api import names
from dispatcher.errors import DispatcherError
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.resource import CONFIGMAP
from dispatcher.kube.scheme import DISPATCH, FLEET_QUEUE
from dispatcher.setup import objects
from dispatcher.setup.applying import create_once


def ensure_identity(hub: BlockingApi) -> str:
    """Returns the hub's identity. A new hub gets one, and the queue `default`, which is made only once."""
    if hub.find(CONFIGMAP, names.IDENTITY_CONFIGMAP, names.SYSTEM_NAMESPACE) is None:
        if hub.list(DISPATCH):
            # Under a new identity their copies would be strangers', and each job would run twice.
            raise DispatcherError(
                f"this hub has jobs but has lost the ConfigMap {names.SYSTEM_NAMESPACE}/"
                f"{names.IDENTITY_CONFIGMAP}; restore it, with the value of the label {names.HUB} "
                "on any of their pods as its `id`"
            )
        create_once(hub, FLEET_QUEUE, objects.default_queue())
        create_once(hub, CONFIGMAP, objects.identity(secrets.token_hex(6)))
    return str(hub.get(CONFIGMAP, names.IDENTITY_CONFIGMAP, names.SYSTEM_NAMESPACE)["data"]["id"])
