"""A cloud taking back a spot node: a warning taint, a drain, and then no node."""

import asyncio
import logging
from contextlib import suppress
from itertools import compress

from tenacity import retry, retry_if_exception_type, wait_fixed

from dispatcher.kube.api import Api
from dispatcher.kube.calls import Call
from dispatcher.kube.errors import ApiError, Conflict, Json, Unreachable
from dispatcher.kube.resource import NODE, POD
from dispatcher.sandbox.simulation.objects import ObjectCache, eviction, finished, key_of, stamp

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 30


class SpotMarket:
    """Runs one member's reclaims in the background."""

    def __init__(self, api: Api, pods: ObjectCache) -> None:
        self._api, self._pods = api, pods
        self._reclaims: set[asyncio.Task[None]] = set()

    async def reclaim(self, name: str, notice_seconds: float, taint: str) -> None:
        node = await self._api.get(NODE, name)
        taints = [other for other in node["spec"].get("taints", []) if other["key"] != taint]
        taints.append({"key": taint, "effect": "NoSchedule", "timeAdded": stamp()})
        await self._api.patch(NODE, name, None, {"spec": {"taints": taints}})
        task = asyncio.create_task(self._take_after(node, notice_seconds))
        self._reclaims.add(task)
        task.add_done_callback(self._reclaims.discard)
        if not notice_seconds:
            await asyncio.shield(task)

    def cancel(self) -> None:
        for task in self._reclaims:
            task.cancel()

    async def _take_after(self, node: Json, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self._take(node["metadata"]["name"], node["metadata"]["uid"])

    @retry(retry=retry_if_exception_type(Unreachable), wait=wait_fixed(0.5))
    async def _take(self, name: str, uid: str) -> None:
        node = await self._api.find(NODE, name)
        if not node or node["metadata"]["uid"] != uid:
            return
        pods = [pod for pod in await self._pods_on(name) if not finished(pod)]
        leaving = list(compress(pods, await asyncio.gather(*map(self._evict, pods))))
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while any(map(self._still_runs, leaving)):
                    await asyncio.sleep(0.02)
        await self._api.delete(NODE, name, uid=uid)
        for pod in await self._pods_on(name):
            await self._collect(pod)

    def _still_runs(self, pod: Json) -> bool:
        latest = self._pods.items.get(key_of(pod))
        return bool(latest and latest["metadata"]["uid"] == pod["metadata"]["uid"] and not finished(latest))

    async def _pods_on(self, name: str) -> list[Json]:
        return await self._api.list(POD, fields=f"spec.nodeName={name}")

    async def _evict(self, pod: Json) -> bool:
        namespace, name = key_of(pod)
        options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        body = eviction(namespace, name) | {"deleteOptions": options}
        try:
            await self._api.send(Call("POST", POD.path(namespace, name, "eviction"), body=body, timeout=5))
        except Unreachable:
            raise
        except ApiError as error:  # A disruption budget can hold up the drain, but not the cloud.
            log.info("Didn't evict %s/%s: %s", namespace, name, error)
            return False
        return True

    async def _collect(self, pod: Json) -> None:
        """What the pod garbage collector would do a minute later."""
        (namespace, name), uid = key_of(pod), pod["metadata"]["uid"]
        if not finished(pod):
            condition = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}
            patch = {"metadata": {"uid": uid}, "status": {"phase": "Failed", "conditions": [condition]}}
            with suppress(ApiError):
                await self._api.patch(POD, name, namespace, patch, strategy="strategic", subresource="status")
        with suppress(Conflict):
            await self._api.delete(POD, name, namespace, uid=uid, grace=0)
