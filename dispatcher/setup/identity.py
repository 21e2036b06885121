"""The identity of a hub that the chart made.

A chart can't hold it: rendered without `lookup`, a random value would change at each sync. So whoever first
needs it makes it, and no release ever owns it.
"""

import secrets

from dispatcher.api import names
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.queue import FleetQueue
from dispatcher.client.errors import DispatcherError
from dispatcher.client.hub import HubClient, resource_of
from dispatcher.kube.resource import CONFIGMAP
from dispatcher.setup import objects
from dispatcher.setup.applying import create_once


def established_identity(hub: HubClient) -> str:
    """A new hub also gets the queue `default`, this once, so that an admin can do away with it."""
    if hub.api.find(CONFIGMAP, names.IDENTITY_CONFIGMAP, names.SYSTEM_NAMESPACE) is None:
        if hub.api.list(resource_of(Dispatch)):
            # Under a new identity their copies would be strangers', and each job would run twice.
            raise DispatcherError(
                f"this hub has jobs but has lost the ConfigMap {names.SYSTEM_NAMESPACE}/"
                f"{names.IDENTITY_CONFIGMAP}; restore it, with the value of the label {names.HUB} "
                "on any of their pods as its `id`"
            )
        create_once(hub.api, resource_of(FleetQueue), objects.default_queue())
        create_once(hub.api, CONFIGMAP, objects.identity(secrets.token_hex(6)))
    return hub.identity()
