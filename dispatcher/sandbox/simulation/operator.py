"""What the simulated operators share: a queue of jobs, each job's pods, and status writes."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse

from dispatcher.api.base import epoch
from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, Conflict, Json, NotFound
from dispatcher.kube.informer import Key
from dispatcher.kube.resource import Resource
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.sandbox.simulation.objects import ObjectCache, deleting, key_of


class Operator(ABC):
    """Calls `reconcile` whenever a job or one of its pods changes, and writes the job's status.

    An operator that makes Jobs or clusters, and not pods, is given the cache of those as `pods`.
    """

    def __init__(self, api: Api, resource: Resource, pods: ObjectCache) -> None:
        self.api, self.resource, self.jobs = api, resource, ObjectCache(api, resource)
        self.work = WorkQueue[Key]()
        self._pods = pods
        self._pods_by_job: dict[Key, dict[str, Json]] = {}
        self.jobs.listeners.append(self._job_changed)
        pods.listeners.append(self.pod_changed)

    @abstractmethod
    def job_name(self, pod: Json) -> str | None:
        """The job of this kind that a pod is labelled with."""

    @abstractmethod
    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        """Acts on the pods, by name, and edits `status`, which is written even if this raises."""

    async def run(self) -> None:
        await self.work.run(self._sync, 8)

    def pod_changed(self, old: Json | None, new: Json | None) -> None:
        for pod in filter(None, (old, new)):
            if name := self.job_name(pod):
                key = (pod["metadata"]["namespace"], name)
                pods = self._pods_by_job.setdefault(key, {})
                if pod is new:
                    pods[pod["metadata"]["name"]] = pod
                else:
                    pods.pop(pod["metadata"]["name"], None)
                if not pods:
                    del self._pods_by_job[key]
                if not (old and new) or self.notices(old, new):
                    self.work.add(key)

    def notices(self, old: Json, new: Json) -> bool:
        """Whether this change to a pod brings a reconcile."""
        return True

    async def create_pod(self, pod: Json) -> bool:
        """Returns False if the name is still taken. That pod's deletion brings another reconcile."""
        with suppress(AlreadyExists):
            self._pods.apply_write(await self.api.create(self._pods.resource, pod))
            return True
        return False

    async def delete_pods(self, pods: Iterable[Json], propagation: str = "Background") -> None:
        for pod in filterfalse(deleting, pods):
            where = self._pods.resource, pod["metadata"]["name"], pod["metadata"]["namespace"]
            with suppress(Conflict):
                await self.api.delete(*where, uid=pod["metadata"]["uid"], propagation=propagation)

    async def patch_child(self, child: Json, patch: Json) -> None:
        namespace, name = key_of(child)
        self._pods.apply_write(await self.api.patch(self._pods.resource, name, namespace, patch))

    def passed(self, job: Json, since: str | None, seconds: float | None) -> bool:
        """Whether `seconds` have passed since `since`. If not, the job is reconciled again when they have."""
        if since is None or seconds is None:
            return False
        if (left := epoch(since) + seconds - time.time()) > 0:
            self.work.add_after(key_of(job), left)
        return left <= 0

    async def expire(self, job: Json, since: str | None, seconds: float | None) -> None:
        if self.passed(job, since, seconds):
            namespace, name = key_of(job)
            await self.api.delete(self.resource, name, namespace, uid=job["metadata"]["uid"])

    def _job_changed(self, old: Json | None, new: Json | None) -> None:
        if job := new or old:
            self.work.add(key_of(job))

    async def _sync(self, key: Key) -> None:
        job = self.jobs.items.get(key)
        if not job or deleting(job):
            return
        status = copy.deepcopy(job.get("status", {}))
        try:
            await self.reconcile(job, dict(self._pods_by_job.get(key, {})), status)
        finally:
            if status != job.get("status", {}):
                await self._write(job, status)

    async def _write(self, job: Json, status: Json) -> None:
        # Not against the job's version: what was done to the pods must be recorded even if the spec moved on.
        namespace, name = key_of(job)
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": job["metadata"]["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        with suppress(NotFound):
            job = await self.api.patch(
                self.resource, name, namespace, patch, strategy="json", subresource="status"
            )
            self.jobs.apply_write(job)
