"""Telling people what was recorded: the hub job's status, Events, logs and telemetry."""

import asyncio
import logging
import time

from dispatcher.api import names
from dispatcher.api.base import timestamp
from dispatcher.api.dispatch import Dispatch, Entry
from dispatcher.client.hub import job_resource
from dispatcher.controllers.fleet import Fleet
from dispatcher.controllers.hub import Hub
from dispatcher.controllers.rush import Rush
from dispatcher.kube.cache import Key
from dispatcher.kube.errors import ApiError, NotFound
from dispatcher.kube.resource import EVENT
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle import records
from dispatcher.lifecycle.intake import HubJob
from dispatcher.telemetry import Telemetry
from jobkinds.gang import Json
from queues import kubequeue

log = logging.getLogger(__name__)

# A start changes the copy's status several times in a row, the last a second after its pods are ready.
# One write can carry them all.
_MIRROR_SECONDS = 1.5
_WARNINGS = {"Blocked", "Disrupted", "ReservationFailed", "PodLost", "Failed"}
_NO_EVENT = {"Queued", "Reserving", "Stopped", "Running"}
_MOST_EVENTS_WAITING = 10_000


class Reports:
    def __init__(self, hub: Hub, fleet: Fleet, telemetry: Telemetry) -> None:
        self._hub, self._fleet, self._telemetry = hub, fleet, telemetry
        self._mirrors: WorkQueue[Key] = WorkQueue()
        self._events: asyncio.Queue[Json] = asyncio.Queue(_MOST_EVENTS_WAITING)
        self._rush = Rush()
        self._deferred: dict[Key, None] = {}

    async def run(self) -> None:
        self._hub.job_reported.listen(lambda job: self._mirrors.add_after(job.key, _MIRROR_SECONDS))
        await asyncio.gather(
            self._mirrors.run(self._mirror, workers=8),
            self._resume_mirrors(),
            self._send_events(),
            self._send_events(),
        )

    def recorded(self, dispatch: Dispatch, job: HubJob, new_entries: int) -> None:
        self._rush.note_change(time.monotonic())
        history = dispatch.status.history
        for index in range(len(history) - new_entries, len(history)):
            entry = history[index]
            if entry.event == "Disrupted" and (cluster := self._fleet.clusters.get(entry.cluster or "")):
                cluster.disrupted_at = entry.at
            log.info("%s: %s", entry.event, entry.message)
            self._telemetry.record(dispatch, entry, history[index - 1] if index else None)
            if entry.event not in _NO_EVENT and not self._events.full():
                self._events.put_nowait(_event(job, entry))

    def deleted(self, dispatch: Dispatch) -> None:
        if not dispatch.status.phase.finished:
            self._telemetry.close_trace(dispatch, time.time())

    def mirror_soon(self, dispatch: Dispatch) -> None:
        if dispatch.status.phase.finished:
            self._mirrors.add(dispatch.key, urgent=True)
        elif dispatch.key not in self._deferred:
            self._mirrors.add_after(dispatch.key, _MIRROR_SECONDS)

    def _in_a_rush(self) -> bool:
        return self._rush.is_on(time.monotonic())

    async def _resume_mirrors(self) -> None:
        while True:
            await asyncio.sleep(_MIRROR_SECONDS)
            if self._deferred and not self._in_a_rush():
                deferred, self._deferred = self._deferred, {}
                for key in deferred:
                    self._mirrors.add(key)

    async def _mirror(self, key: Key) -> None:
        """It reads the stored Dispatch, so the result is safe there before a TTL can delete the job."""
        job, dispatch = self._hub.jobs.get(key), self._hub.dispatches.items.get(key)
        if not (job and dispatch and records.belongs(dispatch, job)) or job.deleting or job.run_by_the_hub:
            return
        if job.kind.outcome(job.manifest).state.terminal:
            return
        if not dispatch.status.phase.finished and self._in_a_rush():
            self._deferred[key] = None
            return
        # Only once, so as not to fight a GitOps tool that puts the annotation back.
        if (
            dispatch.status.placement
            and kubequeue.is_suspended(job.manifest)
            and names.KUBE_QUEUED not in job.annotations
        ):
            marks = {kubequeue.SUSPEND: None, names.KUBE_QUEUED: "true"}
            await self._write(job, {"metadata": {"annotations": marks}})
            return
        placement = dispatch.status.placement
        member = placement and self._fleet.members.get(placement.cluster)
        if member and not member.connected and not dispatch.status.phase.finished:
            return
        copy = member.site(dispatch.spec.job.uid).copy_of(placement) if member and placement else None
        verdict = records.verdict_of(dispatch.status)
        status = job.kind.mirror(job.manifest, copy.status if copy else None, verdict, timestamp(time.time()))
        if status != (job.manifest.get("status") or {}):
            await self._write(job, status=status)

    async def _write(self, job: HubJob, patch: Json | None = None, *, status: Json | None = None) -> None:
        resource, api = job_resource(job.kind), self._hub.api
        try:
            if patch:
                written = await api.patch(resource, job.name, job.namespace, patch)
            else:
                written = await api.replace(resource, job.manifest | {"status": status}, subresource="status")
        except NotFound:
            return
        if cache := self._hub.kinds.caches.get(resource):
            cache.observe(written)

    async def _send_events(self) -> None:
        while True:
            event = await self._events.get()
            while self._in_a_rush():
                await asyncio.sleep(_MIRROR_SECONDS)
            try:
                await self._hub.api.create(EVENT, event)
            except ApiError as error:
                log.debug("An Event was lost: %s", error)


def _event(job: HubJob, entry: Entry) -> Json:
    when = timestamp(entry.at)
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": f"{job.name[:200]}-", "namespace": job.namespace},
        "involvedObject": {
            "apiVersion": job.kind.api_version,
            "kind": job.kind.kind,
            "namespace": job.namespace,
            "name": job.name,
            "uid": job.uid,
        },
        "type": "Warning" if entry.event in _WARNINGS else "Normal",
        "reason": (entry.event == "Blocked" and entry.cause) or entry.event,
        "message": entry.message,
        "source": {"component": "fleet-dispatcher"},
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
