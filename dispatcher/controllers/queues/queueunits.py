"""QueueUnits that other controllers make for their own work: counted against the quota, and dequeued."""

from contextlib import suppress
from typing import NamedTuple

from dispatcher.api import names
from dispatcher.api.base import epoch
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.queues.config import QueueConfig
from dispatcher.controllers.queues.scheduler_loop import SchedulerLoop
from dispatcher.kube.errors import NotFound
from dispatcher.kube.informer import Informer, Key
from dispatcher.kube.optional import OptionalInformers
from dispatcher.kube.resource import Resource
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle.phases.reasons import summarise
from dispatcher.lifecycle.scheduling.accounting import Accounting
from jobkinds.gang import Json
from queues.model import AdmittedWorkload, PendingWorkload
from queues.quota import kubequeue

QUEUE_UNIT = Resource("scheduling.x-k8s.io", "v1alpha1", "queueunits", "QueueUnit")


class _Seen(NamedTuple):
    key: Key
    uid: str
    manifest: Json


class QueueUnitReconciler:
    def __init__(self, hub: HubCache, quotas: QueueConfig, scheduling: SchedulerLoop) -> None:
        self._hub, self._quotas, self._cache = hub, quotas, scheduling.cache
        self._served = OptionalInformers(
            hub.api, (QUEUE_UNIT,), lambda unit: Informer(hub.api, unit, _decode, self._on_unit)
        )
        self._units: dict[str, _Seen] = {}
        self._asked: dict[str, object] = {}
        """The spec of each that the scheduler was told."""
        self._queue: WorkQueue[str] = WorkQueue()

    async def watch(self) -> None:
        await self._served.run()

    async def synced(self) -> None:
        await self._served.synced()

    def restore(self) -> None:
        for seen in self._units.values():
            with suppress(Exception):  # Its own step meets the same, and reports it.
                self._sync(seen)

    async def run(self) -> None:
        await self._queue.run(self._reconcile, workers=4)

    def on_result(self, uid: str) -> None:
        if uid in self._units:
            self._queue.add(uid)

    def resync(self) -> None:
        for uid in self._units:
            self._queue.add(uid)

    def _on_unit(self, old: _Seen | None, new: _Seen | None) -> None:
        if new:
            self._units[new.uid] = new
            self._queue.add(new.uid)
        elif old:
            self._units.pop(old.uid, None)
            self._queue.add(old.uid)

    async def _reconcile(self, uid: str) -> None:
        seen, result = self._units.get(uid), self._cache.result(uid)
        if seen is None:
            self._cache.forget(uid)
            self._asked.pop(uid, None)
            return
        # One that was edited since it was admitted must ask again.
        if result.admitted and seen.manifest.get("spec") == self._asked.get(uid):
            await self._report(seen, "Dequeued", "Admitted by fleet-dispatcher")
        elif result.obstacles:
            await self._report(seen, "Enqueued", summarise(result.obstacles))
        self._cache.ack(uid, result)
        try:
            self._sync(self._units.get(uid, seen))
        except ValueError as error:
            # Work that runs isn't let off its charge by an edit that makes no sense.
            if not (self._cache.holds(uid) and kubequeue.is_dequeued(seen.manifest)):
                self._cache.forget(uid)
            await self._report(seen, None, str(error))

    def _sync(self, seen: _Seen) -> None:
        unit = kubequeue.read_unit(seen.manifest, self._quotas.priority_classes())
        kind, namespace, name = unit.consumer
        # How it is treated must not tell whether another namespace has a job of that name.
        own = namespace == unit.namespace
        job = self._hub.jobs.get((namespace, names.dispatch_name(kind, name))) if own else None
        # A job of ours is charged once, through its Dispatch.
        counted = not (job and not job.run_by_the_hub and self._quotas.queue_of(job, claimed=False))
        created = epoch(seen.manifest["metadata"]["creationTimestamp"])
        who = seen.uid, self._quotas.kube_queue_of(unit.namespace), unit.namespace, unit.priority, created
        holdings = [AdmittedWorkload(*who, usage=unit.requests)] if counted and unit.holding else []
        ticket = PendingWorkload(*who, unit.requests) if counted and unit.waiting else None
        self._cache.sync(Accounting(seen.uid, holdings, ticket))
        if not self._cache.result(seen.uid).admitted:
            self._asked[seen.uid] = seen.manifest.get("spec")

    async def _report(self, seen: _Seen, phase: str | None, message: str) -> None:
        status = {"message": message} | ({"phase": phase} if phase else {})
        stored = seen.manifest.get("status")
        if isinstance(stored, dict) and status.items() <= stored.items():
            return
        namespace, name = seen.key
        patch = {
            "metadata": {"resourceVersion": seen.manifest["metadata"]["resourceVersion"]},
            "status": status,
        }
        try:
            written = await self._hub.api.patch(QUEUE_UNIT, name, namespace, patch, subresource="status")
        except NotFound:
            # Kube-Queue's own CRD has no status subresource.
            written = await self._hub.api.patch(QUEUE_UNIT, name, namespace, patch)
        self._served.apply_write(QUEUE_UNIT, written)


def _decode(manifest: Json) -> _Seen:
    meta = manifest["metadata"]
    return _Seen((meta["namespace"], meta["name"]), meta["uid"], manifest)
