"""Marks the leader's pod, which the Service for streams selects. A standby knows no tickets."""

import asyncio
import logging
from contextlib import suppress

from dispatcher.api import names
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError, NotFound
from dispatcher.kube.resource import POD

log = logging.getLogger(__name__)

_REVIEW_SECONDS, _RETRY_SECONDS = 60, 3


async def keep_leader_label(api: Api, own_pod: str) -> None:
    while True:
        try:
            await take_leader_label(api, own_pod)
        except ApiError as error:
            log.warning("Can't label the pod %s as the leader's, for streams: %s", own_pod, error)
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            await asyncio.sleep(_REVIEW_SECONDS)


async def take_leader_label(api: Api, own_pod: str) -> None:
    """A leader that hangs or crashes can't give its label up, so the next one takes it away."""

    async def label(pod: str, value: str | None) -> None:
        await api.patch(POD, pod, names.SYSTEM_NAMESPACE, {"metadata": {"labels": {names.LEADER: value}}})

    labelled = await api.list(POD, names.SYSTEM_NAMESPACE, labels={names.LEADER: "true"})
    holders = {pod["metadata"]["name"] for pod in labelled}
    if own_pod not in holders:
        await label(own_pod, "true")
    for pod in holders - {own_pod}:
        with suppress(NotFound):
            await label(pod, None)
