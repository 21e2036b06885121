"""Tries the hand-over on a member's own scheduler, with three pods that request nothing.

All want the same node, and no two can share it: a holder stands for a placeholder, a rival for a
stranger's pod, and a gated heir for a job's pod. The heir's nomination must keep the rival out.
"""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from dispatcher.api import names
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.resource import POD
from dispatcher.lifecycle.reservation.placeholders import placeholder, release_patch
from dispatcher.planning.model.plan import RolePlan
from jobkinds.gang import Json
from jobkinds.pods import REQUIRED
from jobkinds.resources import Resources

_LABEL = f"{names.GROUP}/probe"
_STEP_SECONDS = 8
_RIVALS_CHANCE_SECONDS = 2
"""Longer than the scheduler's first back-off, so the rival is tried while only the nomination stands."""


class HandOverProbe:
    """One trial on one node."""

    def __init__(self, api: Api, hub: str, node: str, image: str) -> None:
        self._api, self._node, self._image, self._labels = api, node, image, {_LABEL: hub}
        self._prefix = f"probe-{secrets.token_hex(4)}"

    async def failure(self) -> str | None:
        """What went wrong, if anything. Raises ApiError if the member refuses a step."""
        await self._clear()  # Of a probe whose controller was killed.
        try:
            return await self._try()
        finally:
            with suppress(ApiError):
                await self._clear()

    async def _try(self) -> str | None:
        holder = await self._create("holder")
        if not await self._comes_true(holder, _bound, _STEP_SECONDS):
            return f"a placeholder was not bound to {self._node} within {_STEP_SECONDS} s"
        rival = await self._create("rival")
        if not await self._comes_true(rival, _turned_down, _STEP_SECONDS):
            return "its scheduler didn't make a rival wait behind a placeholder"
        heir = await self._create("heir", gated=True)
        await self._nominate(heir)
        await self._api.delete(POD, holder["metadata"]["name"], names.SYSTEM_NAMESPACE, grace=0)
        if await self._comes_true(rival, _bound, _RIVALS_CHANCE_SECONDS):
            return "its scheduler gave a rival the room that was nominated for a gated pod"
        await self._patch(heir, release_patch(heir["spec"], None, names.GATE))
        if not await self._comes_true(heir, _bound, _STEP_SECONDS):
            return f"a released pod was not bound to its nominated node within {_STEP_SECONDS} s"
        return None

    async def _nominate(self, pod: Json) -> None:
        await self._patch(pod, {"status": {"nominatedNodeName": self._node}}, "status")

    async def _create(self, role: str, gated: bool = False) -> Json:
        pod = placeholder(
            RolePlan(role, 1, Resources(), ()),
            {"spec": {"tolerations": [{"operator": "Exists"}]}},
            self._node,
            name=f"{self._prefix}-{role}",
            labels=self._labels,
            priority_class=None,
            image=self._image,
            deadline_seconds=60,
        )
        apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": self._labels}}
        pod["spec"]["affinity"]["podAntiAffinity"] = {REQUIRED: [apart]}
        pod["spec"]["schedulingGates"] = [{"name": names.GATE}] if gated else []
        return await self._api.create(POD, pod)

    async def _patch(self, pod: Json, patch: Json, subresource: str | None = None) -> None:
        name = pod["metadata"]["name"]
        await self._api.patch(POD, name, names.SYSTEM_NAMESPACE, patch, subresource=subresource)

    async def _comes_true(self, pod: Json, condition: Callable[[Json], bool], seconds: float) -> bool:
        name = pod["metadata"]["name"]
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition(await self._api.get(POD, name, names.SYSTEM_NAMESPACE)):
                    await asyncio.sleep(0.1)
                return True
        return False

    async def _clear(self) -> None:
        await self._api.delete_all(POD, names.SYSTEM_NAMESPACE, labels=self._labels, grace=0)


def _bound(pod: Json) -> bool:
    return bool(pod["spec"].get("nodeName"))


def _turned_down(pod: Json) -> bool:
    return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions") or ())
