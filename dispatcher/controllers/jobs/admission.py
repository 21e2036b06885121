"""Finds out whether a member would take a job, with as few dry runs as like jobs can share."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dispatcher.controllers.members.dry_runs import try_job, try_pods
from dispatcher.kube.api import Api
from dispatcher.kube.scheme import job_resource
from dispatcher.lifecycle.admission.answers import AnswerCache, is_about_shape, may_be_about_name, named
from dispatcher.lifecycle.admission.objections import Objection
from dispatcher.lifecycle.admission.shapes import Shape, unnamed
from dispatcher.lifecycle.resolve import HubJob
from jobkinds.gang import Json

# An admission policy takes about as long to come into force.
_AS_GOOD_AS_NEW_SECONDS = 2


@dataclass(frozen=True)
class Candidate:
    """A job that is about to be started on a member."""

    api: Api
    source: HubJob
    shape: Shape
    prepare: Callable[[], Awaitable[Json]]
    """Puts what the job needs on the member, and returns its copy."""
    retried_at: float | None = None
    """When it was placed, if this member has refused it before."""


class AdmissionChecker:
    """A shape belongs to one namespace of one member, so no job waits for another tenant's answer."""

    def __init__(self) -> None:
        self._answers = AnswerCache()
        self._under_way: dict[str, asyncio.Event] = {}

    async def objection(self, job: Candidate) -> Objection | None:
        """Why the job wouldn't start there, if the member says so."""
        # Whoever submits or resumes a job may just have had the member's policy changed.
        since = job.retried_at or min(job.source.created + 1, time.time() - _AS_GOOD_AS_NEW_SECONDS)
        await self._earlier_call(job.shape)
        if known := self._answers.find(job.shape, time.time(), since=since, again=bool(job.retried_at)):
            found = known.objection and named(known.objection, job.source.name)
        else:
            with self._calling(job.shape):
                found = await self._ask(job)
        return found if found and found.is_verdict else None

    async def objection_to_pods(self, api: Api, source: HubJob, shape: Shape) -> Objection | None:
        """Asks again for a job whose copy has got no pods, since the member's rules may have changed."""
        await self._earlier_call(shape)
        if self._answers.has_accepted(shape, now := time.time(), since=now - _AS_GOOD_AS_NEW_SECONDS):
            return None
        with self._calling(shape):
            copy = await api.find(job_resource(source.kind), source.name, source.namespace)
            objection = await try_pods(api, source, copy) if copy else None
        if objection:
            self.forget(shape)
        elif copy:
            self._answers.accept(shape, time.time())
        return objection if objection and objection.is_verdict else None

    def forget(self, shape: Shape) -> None:
        self._answers.forget(shape, time.time())

    async def _earlier_call(self, shape: Shape) -> None:
        """Waits for one call at most. Jobs that its answer doesn't cover then ask side by side."""
        if under_way := self._under_way.get(shape.loose):
            await under_way.wait()

    @contextmanager
    def _calling(self, shape: Shape) -> Iterator[None]:
        done = self._under_way[shape.loose] = asyncio.Event()
        try:
            yield
        finally:
            done.set()
            if self._under_way.get(shape.loose) is done:
                del self._under_way[shape.loose]

    async def _ask(self, job: Candidate) -> Objection | None:
        copy, name, began = await job.prepare(), job.source.name, time.time()
        objection = await try_job(job.api, job.source, copy)
        if objection is None or objection.doubtful:
            self._answers.accept(job.shape, time.time())
        elif not objection.lasting:
            self._answers.postpone(job.shape, objection, time.time(), time.time() - began)
        elif is_about_shape(objection, name):
            self._answers.refuse(job.shape, objection, time.time(), loosely=True)
        else:
            # It holds for like jobs only if the member says the same of this one under another name.
            general = (
                None if may_be_about_name(objection) else await try_job(job.api, job.source, unnamed(copy))
            )
            if general and named(general, name) == objection:
                self._answers.refuse(job.shape, general, time.time(), loosely=False)
            else:
                self.forget(job.shape)
        return objection
