"""Events on the hub. Each namespace has its own queue, so a burst delays and drops nobody else's."""

import logging
import time
from collections import deque

from dispatcher.api.base import timestamp
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.health import Failure
from dispatcher.kube.resource import EVENT
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle.resolve import HubJob
from jobkinds.gang import Json

log = logging.getLogger(__name__)

_MOST_WAITING = 5_000
_BURST_RETRY_SECONDS = 1.5
# Where Kubernetes keeps the Events of objects that have no namespace.
_CLUSTER_WIDE = "default"
_BURST_CHANGES, _BURST_SECONDS = 20, 2
# A longer burst is the usual load, and nothing waits for its end.
LONGEST_BURST_SECONDS = 30


class BurstDetector:
    """Detects many changes of jobs in a short time, during which Events and mirrored statuses wait."""

    def __init__(self) -> None:
        self._changes: deque[tuple[float, str]] = deque(maxlen=_BURST_CHANGES)
        self._began = 0.0

    def note_change(self, namespace: str, now: float) -> None:
        if not self.is_fast(now):
            self._began = now
        self._changes.append((now, namespace))

    def is_on(self, namespace: str, now: float) -> bool:
        """A namespace that has no part in the latest changes isn't kept waiting for them."""
        lately = self.is_fast(now) and now - self._began < LONGEST_BURST_SECONDS
        return lately and any(each == namespace for _, each in self._changes)

    def is_fast(self, now: float) -> bool:
        return len(self._changes) == _BURST_CHANGES and now - self._changes[0][0] < _BURST_SECONDS


class EventRecorder:
    """Sends the Events of jobs and policies in the background. Those of a namespace in a burst wait."""

    def __init__(self, api: Api) -> None:
        self._api, self.bursts = api, BurstDetector()
        self.waiting: dict[str, deque[Json]] = {}
        self._queue = WorkQueue[str](tenant=lambda namespace: namespace)

    async def run(self) -> None:
        await self._queue.run(self._send, workers=2)

    def post(self, about: Json, reason: str, message: str, at: float, *, warning: bool) -> None:
        """`about` is an object reference."""
        event = _event(about, reason, message, at, warning)
        namespace = event["metadata"]["namespace"]
        self.waiting.setdefault(namespace, deque(maxlen=_MOST_WAITING)).append(event)
        self._queue.add(namespace)

    async def record(self, about: Json, reason: str, message: str, at: float) -> None:
        """For an Event that must not wait or be lost. Raises ApiError."""
        await self._api.create(EVENT, _event(about, reason, message, at, warning=False))

    def on_failure(self, failure: Failure) -> None:
        """Warns of a hub object that is skipped because it can't be read."""
        if failure.reference:
            message = f"It is ignored as it now stands: {failure.message}"
            self.post(failure.reference, "InvalidObject", message, failure.at, warning=True)

    async def _send(self, namespace: str) -> None:
        if namespace not in self.waiting:
            return
        if self.bursts.is_on(namespace, time.monotonic()):
            self._queue.add_after(namespace, _BURST_RETRY_SECONDS)
            return
        event = self.waiting[namespace].popleft()
        if self.waiting[namespace]:
            self._queue.add(namespace)
        else:
            del self.waiting[namespace]
        try:
            await self._api.create(EVENT, event)
        except ApiError as error:
            log.debug("An Event was lost: %s", error)


def job_reference(job: HubJob) -> Json:
    who = {"namespace": job.namespace, "name": job.name, "uid": job.uid}
    return {"apiVersion": job.kind.api_version, "kind": job.kind.kind, **who}


def _event(about: Json, reason: str, message: str, at: float, warning: bool) -> Json:
    namespace, when = about.get("namespace") or _CLUSTER_WIDE, timestamp(at)
    return {
        "metadata": {"generateName": f"{about['name'][:200].rstrip('.-')}-", "namespace": namespace},
        "involvedObject": about,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message,
        "source": {"component": "fleet-dispatcher"},
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
