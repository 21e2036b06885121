"""What a member shows of its autoscaler: its ceilings, and our ProvisioningRequests."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from dispatcher.api import names
from dispatcher.api.autoscaling import Autoscaling
from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer
from dispatcher.kube.optional import InformerSet, OptionalInformers
from dispatcher.kube.resource import CONFIGMAP, NODE_POOL, POD_TEMPLATE, PROVISIONING_REQUEST, Resource
from dispatcher.lifecycle.observe.provisioning import ProvisioningObject
from dispatcher.ownership import is_of_an_attempt
from dispatcher.planning.model.node_groups import ScalableGroup
from dispatcher.planning.snapshot.autoscaler import AutoscalerState, node_pool_group, status_groups
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.yamlsize import load_yaml
from jobkinds.gang import Json

STATUS_NAMESPACE, STATUS_NAME = "kube-system", "cluster-autoscaler-status"

ObjectHandler = Callable[[ProvisioningObject | None, ProvisioningObject | None], None]


class AutoscalerCache:
    """Keeps the planner's `Cluster.autoscaler` up to date. What it can't watch is only not known.

    Requests are watched even when the member no longer autoscales, so that none of ours is left behind.
    """

    def __init__(
        self, api: Api, cluster: Cluster, hub: str, on_object: ObjectHandler, on_room: Callable[[], None]
    ) -> None:
        self._api, self._cluster, self._hub = api, cluster, hub
        self._on_object, self._on_room = on_object, on_room
        self._spec: Autoscaling | None = None
        resources = NODE_POOL, PROVISIONING_REQUEST
        self._custom = OptionalInformers(api, resources, self._informer_for, self._publish)
        self._built_in = InformerSet[Resource, Any](self._publish)

    async def run(self) -> None:
        await asyncio.gather(self._custom.run(), self._built_in.run())

    def configure(self, spec: Autoscaling | None) -> None:
        self._spec = spec
        if spec and CONFIGMAP not in self._built_in:
            self._built_in.start(CONFIGMAP, self._informer_for(CONFIGMAP))
        elif not spec and CONFIGMAP in self._built_in:
            self._built_in.stop(CONFIGMAP)
        self._publish()

    @property
    def informers(self) -> list[Informer[Any]]:
        return [*self._custom.all_informers, *self._built_in.values()]

    @property
    def tried(self) -> bool:
        settled = self._custom.settled or self._custom.definitions.error is not None
        return settled and all(each.synced.is_set() or each.error for each in self.informers)

    def informer_of(self, resource: Resource) -> Informer[Any] | None:
        """None while the member doesn't serve the kind, or we have no use for it."""
        return self._custom.informers.get(resource) or self._built_in.get(resource)

    def apply_write(self, resource: Resource, written: Json) -> None:
        if informer := self.informer_of(resource):
            informer.apply_write(written)

    def _informer_for(self, resource: Resource) -> Informer[Any]:
        api = self._api
        if resource is NODE_POOL:
            return Informer(api, resource, node_pool_group, self._publish)
        if resource is CONFIGMAP:
            named: Json = {"namespace": STATUS_NAMESPACE, "fields": f"metadata.name={STATUS_NAME}"}
            return Informer(
                api, resource, _status_groups, self._publish, keep_last=False, shared=False, **named
            )
        if resource is PROVISIONING_REQUEST:
            self._built_in.start(POD_TEMPLATE, self._informer_for(POD_TEMPLATE))
        ours: Json = {"namespace": names.SYSTEM_NAMESPACE, "labels": f"{names.HUB}={self._hub}"}
        return Informer(api, resource, partial(self._decode, resource), self._on_object, **ours)

    def _decode(self, resource: Resource, manifest: Json) -> ProvisioningObject | None:
        if not is_of_an_attempt(manifest, self._hub):
            return None
        informer, key = self.informer_of(resource), (names.SYSTEM_NAMESPACE, manifest["metadata"]["name"])
        known = informer.items.get(key) if informer else None
        return ProvisioningObject.from_manifest(
            resource.kind, manifest, known.since if known else time.time()
        )

    def _publish(self, *_: object) -> None:
        def items(resource: Resource) -> list[Any]:
            informer = self.informer_of(resource)
            return [item for _, item in sorted(informer.items.items())] if informer else []

        state = AutoscalerState()
        if spec := self._spec:
            needed = map(self.informer_of, (PROVISIONING_REQUEST, POD_TEMPLATE))
            takes_requests = all(each and each.synced.is_set() for each in needed)
            request, groups = spec.provisioning_request if takes_requests else None, items(CONFIGMAP)
            state = AutoscalerState(request, spec.node_groups, items(NODE_POOL), groups[0] if groups else ())
        if self._cluster.set_autoscaler(state):
            self._on_room()


def _status_groups(config_map: Json) -> tuple[ScalableGroup, ...]:
    try:
        return status_groups(load_yaml((config_map.get("data") or {}).get("status") or ""))
    except yaml.YAMLError:
        return ()
