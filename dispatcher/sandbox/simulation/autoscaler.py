"""Cluster Autoscaler or Karpenter on one member, as far as other programs can see them.

Both add nodes for pods that are marked Unschedulable, and publish their ceilings. Only Cluster Autoscaler
takes ProvisioningRequests. Neither removes a node here.
"""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import yaml

from dispatcher.api.base import epoch
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError, Json
from dispatcher.kube.resource import CONFIGMAP, NODE, NODE_POOL, POD_TEMPLATE, PROVISIONING_REQUEST
from dispatcher.sandbox.description import GPU, Autoscaler, Node, ScalingGroup
from dispatcher.sandbox.simulation.objects import ObjectCache, deleting, finished, key_of, stamp
from dispatcher.sandbox.simulation.scheduling import SchedulingSimulation

log = logging.getLogger(__name__)

ATOMIC = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
CHECK_CAPACITY = "check-capacity.autoscaling.x-k8s.io"
_CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
_KARPENTER_GROUP, _GROUP = "karpenter.sh/nodepool", "sandbox.fleet-dispatcher.dev/node-group"
_STATUS = "cluster-autoscaler-status", "kube-system"
_SCAN_SECONDS = 0.2


class SimulatedAutoscaler:
    """Scans the member a few times a second, for as long as it has groups."""

    def __init__(self, api: Api, nodes: ObjectCache, pods: ObjectCache, kubelet_port: int) -> None:
        self._api, self._nodes, self._pods, self._kubelet_port = api, nodes, pods, kubelet_port
        self._settings, self._published = Autoscaler(), list[Json]()
        self._booting: dict[str, tuple[float, Node]] = {}
        self._serials, self._scanning, self._enabled = count(1), asyncio.Lock(), asyncio.Event()

    async def configure(self, settings: Autoscaler) -> None:
        """Forgets the nodes that are on their way. With no groups, it is off and publishes nothing."""
        async with self._scanning:
            await self._publish([])
            label = _KARPENTER_GROUP if settings.karpenter else _GROUP
            groups = tuple(
                replace(each, node=replace(each.node, labels={**each.node.labels, label: each.name}))
                for each in settings.groups
            )
            self._settings, self._booting = replace(settings, groups=groups), {}
            await self._publish(self._ceilings())
            (self._enabled.set if groups else self._enabled.clear)()

    async def run(self) -> None:
        while await self._enabled.wait():
            try:
                async with self._scanning:
                    await self._scan()
            except ApiError as error:
                log.info("A scan of the autoscaler failed: %s", error)
            await asyncio.sleep(_SCAN_SECONDS)

    async def _scan(self) -> None:
        for name, (ready_at, node) in list(self._booting.items()):
            if ready_at <= time.time():
                self._nodes.apply_write(await self._api.create(NODE, node.manifest(self._kubelet_port)))
                del self._booting[name]
        requests = (
            await self._api.list(PROVISIONING_REQUEST)
            if self._settings.takes_requests and self._settings.groups
            else []
        )
        booked = [pod for each in requests if _is_booked(each) for pod in await self._unconsumed(each)]
        simulation, headroom = self._simulation(booked), self._headroom()
        for pod in filter(self._is_unschedulable, self._pods.items.values()):
            simulation.schedule(pod, self._settings.groups, headroom)
        self._launch(simulation)
        for request in requests:
            if await self._serve(request, booked):
                break  # The next scan counts its booking.
        await self._publish(self._ceilings())

    def _is_unschedulable(self, pod: Json) -> bool:
        """A gated pod is not, and a request's consumer is left to its request."""
        consumes = self._settings.takes_requests and _CONSUMES in pod["metadata"].get("annotations", {})
        reasons = (each.get("reason") for each in pod.get("status", {}).get("conditions", ()))
        return "Unschedulable" in reasons and not (pod["spec"].get("nodeName") or deleting(pod) or consumes)

    async def _serve(self, request: Json, booked: Sequence[Json]) -> bool:
        """Returns whether it has just granted the request. One of another class is ignored."""
        kind, conditions = request["spec"]["provisioningClassName"], _conditions(request)
        if kind not in (ATOMIC, CHECK_CAPACITY) or _holds(request, "Failed"):
            return False
        if _holds(request, "Provisioned"):
            age = time.time() - epoch(conditions["Provisioned"]["lastTransitionTime"])
            if not await self._unconsumed(request):
                await self._set(
                    request, BookingExpired=(True, "CapacityBookingConsumed", "Its pods are bound")
                )
            elif age > self._settings.booking_seconds:
                await self._set(
                    request, BookingExpired=(True, "CapacityReservationTimeExpired", "Time is up")
                )
            return False
        if not (pods := await self._pods_of(request)):
            await self._set(request, Failed=(True, "FailedToCreatePods", "A PodTemplate is missing"))
            return False
        simulation, headroom = self._simulation(booked), self._headroom()
        groups = self._settings.groups if kind == ATOMIC else ()
        accepted = True, "Accepted", "The autoscaler has taken the request"
        if not all(simulation.schedule(pod, groups, headroom) for pod in pods):
            final = kind == CHECK_CAPACITY and request["spec"].get("parameters", {}).get("noRetry") == "true"
            verdict = {
                "Failed" if final else "Provisioned": (final, "CapacityIsNotFound", "No capacity was found")
            }
            await self._set(request, Accepted=accepted, **verdict)
            return False
        # It is granted as soon as the cloud has been asked, and before any node is there.
        self._launch(simulation)
        reason = "CapacityIsProvisioned" if simulation.added else "CapacityIsFound"
        await self._set(request, Accepted=accepted, Provisioned=(True, reason, "There is capacity"))
        return True

    async def _set(self, request: Json, **wanted: tuple[bool, str, str]) -> None:
        before = _conditions(request)
        changed = {
            kind: {"type": kind, "status": str(holds), "reason": reason, "message": message}
            | {"lastTransitionTime": stamp()}
            for kind, (holds, reason, message) in wanted.items()
            if before.get(kind, {}).get("status") != str(holds)
        }
        if changed:
            status = {"conditions": list((before | changed).values())}
            await self._api.replace(PROVISIONING_REQUEST, request | {"status": status}, subresource="status")

    async def _pods_of(self, request: Json) -> list[Json]:
        (namespace, name), pods = key_of(request), list[Json]()
        for pod_set in request["spec"]["podSets"]:
            if not (
                found := await self._api.find(POD_TEMPLATE, pod_set["podTemplateRef"]["name"], namespace)
            ):
                return []
            metadata = found["template"].get("metadata", {}) | {"name": name, "namespace": namespace}
            pods += [found["template"] | {"metadata": metadata}] * pod_set["count"]
        return pods

    async def _unconsumed(self, request: Json) -> list[Json]:
        namespace, name = key_of(request)
        consumers = (
            pod
            for (where, _), pod in self._pods.items.items()
            if where == namespace and pod["metadata"].get("annotations", {}).get(_CONSUMES) == name
        )
        bound = sum(bool(pod["spec"].get("nodeName")) and not finished(pod) for pod in consumers)
        return (await self._pods_of(request))[bound:]

    def _simulation(self, booked: Sequence[Json]) -> SchedulingSimulation:
        """A booking takes room only here: kube-scheduler knows nothing of it."""
        coming = (node.manifest(0) for _, node in self._booting.values())
        simulation = SchedulingSimulation([*self._nodes.items.values(), *coming], self._pods.items.values())
        for pod in booked:
            simulation.schedule(pod, (), {})
        return simulation

    def _launch(self, simulation: SchedulingSimulation) -> None:
        for group, node in simulation.added:
            name = f"{group.name}-{next(self._serials)}"
            self._booting[name] = time.time() + self._settings.boot_seconds, replace(node, name=name)

    def _sizes(self, group: ScalingGroup) -> tuple[int, int]:
        """Its registered nodes, and those together with the ones on their way."""
        label = _KARPENTER_GROUP if self._settings.karpenter else _GROUP
        labels = (node["metadata"].get("labels", {}) for node in self._nodes.items.values())
        registered = sum(each.get(label) == group.name for each in labels)
        return registered, registered + sum(n.labels[label] == group.name for _, n in self._booting.values())

    def _headroom(self) -> dict[str, int]:
        return {g.name: g.max_nodes - self._sizes(g)[1] if g.in_stock else 0 for g in self._settings.groups}

    def _ceilings(self) -> list[Json]:
        groups = self._settings.groups
        if self._settings.karpenter or not groups:
            return list(map(self._node_pool, groups))
        status = {"autoscalerStatus": "Running", "nodeGroups": list(map(self._group_status, groups))}
        metadata = dict(zip(("name", "namespace"), _STATUS, strict=True))
        return [{"metadata": metadata, "data": {"status": yaml.safe_dump(status)}}]

    def _group_status(self, group: ScalingGroup) -> Json:
        registered, target = self._sizes(group)
        sizes = {"cloudProviderTarget": target, "minSize": 0, "maxSize": group.max_nodes}
        counts = {"nodeCounts": {"registered": {"total": registered, "ready": registered}}}
        scale_up = {"status": "InProgress" if target > registered else "NoActivity"}
        return {"name": group.name, "health": {"status": "Healthy", **counts, **sizes}, "scaleUp": scale_up}

    def _node_pool(self, group: ScalingGroup) -> Json:
        node, launched = group.node, self._sizes(group)[1]
        each = {GPU: node.gpus} if node.gpus else {"nodes": 1}
        template = {"requirements": list(_requirements(node)), "taints": list(node.taints)}
        ready = {"type": "Ready", "status": "True", "reason": "Ready", "message": ""}
        return {
            "metadata": {"name": group.name},
            "spec": {
                "limits": {k: n * group.max_nodes for k, n in each.items()},
                "template": {"spec": template},
            },
            "status": {
                "resources": {name: str(amount * launched) for name, amount in (each | {"nodes": 1}).items()},
                "conditions": [ready],
            },
        }

    async def _publish(self, objects: list[Json]) -> None:
        for old in () if objects else self._published:
            resource = NODE_POOL if "spec" in old else CONFIGMAP
            await self._api.delete(resource, old["metadata"]["name"], old["metadata"].get("namespace"))
        for new in (each for each in objects if each not in self._published):
            await self._api.apply(NODE_POOL if "spec" in new else CONFIGMAP, new)
            if "status" in new:
                name = new["metadata"]["name"]
                await self._api.patch(NODE_POOL, name, None, {"status": new["status"]}, subresource="status")
        self._published = objects


def _requirements(node: Node) -> Iterator[Json]:
    labels = node.registration()["metadata"]["labels"]
    for key in sorted(labels.keys() - {"kubernetes.io/hostname", _KARPENTER_GROUP}):
        yield {"key": key, "operator": "In", "values": [labels[key]]}


def _conditions(request: Json) -> dict[str, Json]:
    return {each["type"]: each for each in request.get("status", {}).get("conditions", ())}


def _holds(request: Json, condition: str) -> bool:
    return _conditions(request).get(condition, {}).get("status") == "True"


def _is_booked(request: Json) -> bool:
    return _holds(request, "Provisioned") and not (
        _holds(request, "BookingExpired") or _holds(request, "Failed")
    )
