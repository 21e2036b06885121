"""Reads what a member says of a job that has crashed or doesn't start. A failed read is an empty answer."""

import time
from contextlib import suppress

from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.resource import EVENT, POD
from dispatcher.lifecycle.observe.events import LastEvent
from dispatcher.lifecycle.observe.pods import JobPod

_LOG_LINES, _LOG_BYTES = 20, 2000


async def last_lines(api: Api, pod: JobPod) -> str:
    assert pod.crash
    params = {"tailLines": str(_LOG_LINES), "previous": str(pod.crash.restarted).lower()}
    params |= {"container": pod.crash.container} if pod.crash.container else {}
    with suppress(ApiError):
        text = await api.request("GET", POD.path(pod.namespace, pod.name, "log"), params=params, timeout=3)
        return text[-_LOG_BYTES:].decode(errors="replace")
    return ""


async def last_event(api: Api, namespace: str, uid: str) -> LastEvent:
    with suppress(ApiError):
        return LastEvent.among(
            await api.list(EVENT, namespace, fields=f"involvedObject.uid={uid}"), time.time()
        )
    return LastEvent(read_at=time.time())
