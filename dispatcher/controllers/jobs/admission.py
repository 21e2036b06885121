"""Finds out whether a member would take a job, with as few dry runs as like jobs can share."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dispatcher.controllers.members.dry_runs import try_job, try_pods
from dispatcher.kube.api import Api
from dispatcher.kube.scheme import job_resource
from dispatcher.lifecycle.admission.answers import (
    SLOW_SECONDS,
    Answer,
    AnswerCache,
    is_about_shape,
    may_be_about_name,
    named,
)
from dispatcher.lifecycle.admission.objections import Objection
from dispatcher.lifecycle.admission.shapes import Shape, unnamed
from dispatcher.lifecycle.resolve import HubJob
from jobkinds.kind import MemberObjects

# The least time between two calls about one refused shape, however many such jobs arrive.
_PAUSE_SECONDS = 2


@dataclass(frozen=True)
class Applicant:
    """A job that is about to be started on a member."""

    api: Api
    source: HubJob
    shape: Shape
    prepare: Callable[[], Awaitable[MemberObjects]]
    """Puts what the job needs on the member, and returns its copy."""
    since: float
    """When it arrived, or came back. Its owner may just have had the member's policy changed."""
    again: bool
    """It has failed to start on this member before."""


class AdmissionChecker:
    """A shape belongs to one namespace of one member, so no job waits for another tenant's answer."""

    def __init__(self) -> None:
        self._answers = AnswerCache()
        self._under_way: dict[str, asyncio.Event] = {}

    async def objection(self, job: Applicant) -> Objection | None:
        """Why the job wouldn't start there, if the member says so."""
        known = await self._known(job)
        if not known and (outdated := self._answers.last_refusal(job.shape, time.time())):
            await asyncio.sleep(outdated.at + _PAUSE_SECONDS - time.time())
            known = await self._known(job)
        if known:
            found = known.objection and named(known.objection, job.source.name)
        else:
            with self._calling(job.shape):
                found = await self._ask(job)
        return found if found and found.is_verdict else None

    async def objection_to_pods(self, api: Api, source: HubJob, shape: Shape) -> Objection | None:
        """Asks again for a job whose copy has got no pods, since the member's rules may have changed."""
        await self._earlier_call(shape)
        if self._answers.has_accepted(shape, now := time.time(), since=now - _PAUSE_SECONDS):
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

    async def _known(self, job: Applicant) -> Answer | None:
        def find() -> Answer | None:
            return self._answers.find(job.shape, time.time(), since=job.since, again=job.again)

        if (answer := find()) is None:
            await self._earlier_call(job.shape)
        return answer or find()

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

    async def _ask(self, job: Applicant) -> Objection | None:
        answers, shape = self._answers, job.shape
        objects, began = await job.prepare(), time.time()
        outage = answers.slow_outage(shape, began)
        try:
            async with asyncio.timeout(SLOW_SECONDS if outage else None):
                objection = await try_job(job.api, job.source, *objects)
        except TimeoutError:
            assert outage
            answers.prolong(shape, outage, time.time())
            return outage
        if objection is None or objection.doubtful:
            answers.accept(shape, time.time())
        elif not objection.lasting:
            answers.postpone(shape, objection, time.time(), time.time() - began)
        elif is_about_shape(objection, job.source.name):
            answers.refuse(shape, objection, time.time(), loosely=True)
        elif general := await self._whatever_the_name(job, objects, objection):
            answers.refuse(shape, general, time.time(), loosely=False)
        else:
            self.forget(shape)
        return objection

    async def _whatever_the_name(
        self, job: Applicant, objects: MemberObjects, objection: Objection
    ) -> Objection | None:
        """The objection to the unnamed copy, if it is the same. Only then does it hold for like jobs."""
        if may_be_about_name(objection):
            return None
        last = self._answers.last_refusal(job.shape, time.time())
        renamed = unnamed(objects.copy), objects.companions
        general = last.objection if last else await try_job(job.api, job.source, *renamed)
        return general if general and named(general, job.source.name) == objection else None
