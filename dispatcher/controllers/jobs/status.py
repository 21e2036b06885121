"""Shows people what happens to a job: in its status on the hub, and in Events, logs and telemetry."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import partial

from dispatcher.api import names
from dispatcher.api.dispatch import Dispatch, Entry, Phase
from dispatcher.api.enums import Cause, HistoryEvent
from dispatcher.controllers.event_source import EventSource
from dispatcher.controllers.events import EventRecorder, job_reference
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.kube.errors import ApiError, NotFound
from dispatcher.kube.informer import Key, namespace_of
from dispatcher.kube.scheme import job_resource
from dispatcher.kube.supervision import supervise_all
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle import dispatch_object
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.hub_status import hub_status
from dispatcher.lifecycle.resolve import HubJob
from dispatcher.telemetry import Telemetry
from jobkinds.gang import Json, clipped
from jobkinds.kind import State
from queues.quota import kubequeue

log = logging.getLogger(__name__)

# A start changes the copy's status several times in a row, the last a second after its pods are ready.
# One write can carry them all.
_MIRROR_SECONDS = 1.5
_REMINDER_SECONDS = 600
# A timer outlasts a job that is deleted by hand.
_LONGEST_TIMER_SECONDS = 3600
_WARNINGS = {
    HistoryEvent.BLOCKED,
    HistoryEvent.DISRUPTED,
    HistoryEvent.ATTEMPT_FAILED,
    HistoryEvent.RESERVATION_FAILED,
    HistoryEvent.POD_LOST,
    HistoryEvent.FAILED,
}
# A member's words can quote a job's variables, so only those who may read the job get them.
_QUOTING = {Cause.REFUSED, Cause.NO_PODS}
_NO_EVENT = {HistoryEvent.QUEUED, HistoryEvent.RESERVING, HistoryEvent.STOPPED, HistoryEvent.RUNNING}


class StatusMirror:
    """Reports each stored step of a job, and copies its member's status onto the hub's job."""

    def __init__(
        self, hub: HubCache, fleet: MemberManager, events: EventRecorder, telemetry: Telemetry
    ) -> None:
        self._hub, self._fleet, self._events, self._telemetry = hub, fleet, events, telemetry
        self.stepped = EventSource[tuple[Dispatch, Sequence[Entry]]]()
        """A Dispatch was stored or has gone, with what its history gained."""
        self._mirrors = WorkQueue[Key](tenant=namespace_of)
        self._deferred: dict[str, dict[Key, None]] = {}
        """The jobs whose mirroring waits for a burst to end, by namespace."""
        self._refused: dict[str, float] = {}

    async def run(self) -> None:
        mirroring = partial(self._mirrors.run, self._mirror, workers=8)
        await supervise_all(
            {"the mirroring of statuses": mirroring, "the deferred statuses": self._resume_mirrors}
        )

    def on_job_status(self, job: HubJob) -> None:
        self._mirrors.add_after(job.key, _MIRROR_SECONDS)

    def recorded(self, dispatch: Dispatch, job: HubJob, new_entries: int) -> None:
        self._events.bursts.note_change(job.namespace, time.monotonic())
        history = dispatch.status.history
        for index in range(len(history) - new_entries, len(history)):
            entry = history[index]
            cluster = self._fleet.clusters.get(entry.cluster or "")
            if cluster and entry.event == HistoryEvent.DISRUPTED:
                cluster.disrupted_at = entry.at
            causes = {entry.cause, *(each.code for each in dispatch.status.setbacks)}
            told = entry.replace(message=f"see its history ({entry.cause})") if causes & _QUOTING else entry
            log.info("%s: %s", told.event, told.message)
            self._telemetry.record(dispatch, told, history[index - 1] if index else None)
            if entry.event not in _NO_EVENT:
                self._post_event(job, entry)
        self.stepped.emit((dispatch, history[len(history) - new_entries :]))

    def refused(self, job: HubJob, error: ApiError) -> None:
        """With no Dispatch to say why it waits, the job gets an Event, and another every ten minutes."""
        now = time.time()
        while self._refused and now - next(iter(self._refused.values())) > _REMINDER_SECONDS:
            del self._refused[next(iter(self._refused))]
        if job.uid not in self._refused:
            self._refused[job.uid], message = now, f"The hub refuses its Dispatch: {clipped(str(error))}"
            self._events.post(job_reference(job), "DispatchRefused", message, now, warning=True)

    def deleted(self, dispatch: Dispatch) -> None:
        self.stepped.emit((dispatch, ()))
        if not dispatch.status.phase.finished:
            self._telemetry.close_trace(dispatch, time.time())

    def mirror_soon(self, dispatch: Dispatch) -> None:
        # Only a job that the hub shows as finished is not among the live ones.
        if dispatch.status.phase.finished or dispatch.key not in self._hub.jobs.live:
            self._mirrors.add(dispatch.key, urgent=True)
        elif dispatch.key not in self._deferred.get(dispatch.key[0], ()):
            self._mirrors.add_after(dispatch.key, _MIRROR_SECONDS)

    def _in_a_burst(self, namespace: str) -> bool:
        return self._events.bursts.is_on(namespace, time.monotonic())

    async def _resume_mirrors(self) -> None:
        while True:
            await asyncio.sleep(_MIRROR_SECONDS)
            for namespace in [each for each in self._deferred if not self._in_a_burst(each)]:
                for key in self._deferred.pop(namespace):
                    self._mirrors.add(key)

    async def _mirror(self, key: Key) -> None:
        """This reads the stored Dispatch, so the result is safe there before a TTL can delete the job."""
        job, dispatch = self._hub.jobs.get(key), self._hub.dispatches.items.get(key)
        if not (job and dispatch and dispatch_object.belongs(dispatch, job)):
            return
        if job.deleting or job.run_by_the_hub:
            return
        shown = job.kind.outcome(job.manifest)
        if shown.is_over and not _is_reopened(job, dispatch):
            await self._expire(job, dispatch)
            return
        if not (dispatch.status.phase.finished or shown.is_over) and self._in_a_burst(job.namespace):
            self._deferred.setdefault(job.namespace, {})[key] = None
            return
        # Only once, so as not to fight a GitOps tool that puts the annotation back.
        placement = dispatch.status.placement
        if placement and kubequeue.is_suspended(job.manifest) and names.KUBE_QUEUED not in job.annotations:
            annotations = {kubequeue.SUSPEND: None, names.KUBE_QUEUED: "true"}
            await self._write(job, {"metadata": {"annotations": annotations}})
            return
        owner, deadlines = dispatch.spec.job.uid, Deadlines(time.time())
        member = (
            self._fleet.job_on_members(owner, [placement.cluster])[placement.cluster] if placement else None
        )
        status = hub_status(job, dispatch.status, member, deadlines)
        if status != (job.manifest.get("status") or {}):
            await self._write(job, status=status)
        if deadlines.wake_at:
            self._mirrors.add_after(key, deadlines.wake_at - deadlines.now)

    async def _expire(self, job: HubJob, dispatch: Dispatch) -> None:
        """Applies the job's own time to live, since the hub has no operator to do so."""
        ttl, finished_at = job.kind.ttl_seconds(job.manifest), dispatch.status.finished_at
        if ttl is None or finished_at is None:
            return
        if (left := finished_at + ttl - time.time()) > 0:
            self._mirrors.add_after(job.key, min(left, _LONGEST_TIMER_SECONDS))
        else:
            # The version keeps a job whose time to live has just been extended.
            where = job_resource(job.kind), job.name, job.namespace
            await self._hub.api.delete(*where, uid=job.uid, resource_version=str(job.version))

    async def _write(self, job: HubJob, patch: Json | None = None, *, status: Json | None = None) -> None:
        resource, api = job_resource(job.kind), self._hub.api
        try:
            if patch:
                written = await api.patch(resource, job.name, job.namespace, patch)
            else:
                written = await api.replace(resource, job.manifest | {"status": status}, subresource="status")
        except NotFound:
            return
        self._hub.kinds.apply_write(resource, written)

    def _post_event(self, job: HubJob, entry: Entry) -> None:
        reason = (entry.event == HistoryEvent.BLOCKED and entry.cause) or entry.event
        self._events.post(
            job_reference(job), reason, entry.message, entry.at, warning=entry.event in _WARNINGS
        )


def _is_reopened(job: HubJob, dispatch: Dispatch) -> bool:
    """Whether the hub's job still says Failed, although a late signal has taken that back."""
    says_failed = job.kind.outcome(job.manifest).state is State.FAILED
    return says_failed and not job.kind.built_in and dispatch.status.phase is not Phase.FAILED
