"""The little that happens by the clock and not by an event. None of it reads from an API server."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from dispatcher.api.dispatch import Dispatch
from dispatcher.api.settings import Settings
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.statuses import Statuses
from dispatcher.kube.errors import ApiError
from dispatcher.kube.scheme import job_resource
from dispatcher.kube.supervision import Run, supervise
from dispatcher.lifecycle.resolve import HubJob


class PeriodicResync:
    def __init__(self, hub: HubCache, fleet: MemberManager, statuses: Statuses, settings: Settings) -> None:
        self._hub, self._fleet, self._statuses, self._settings = hub, fleet, statuses, settings

    async def run(self) -> None:
        scheduler = AsyncIOScheduler(
            timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        sweeps: dict[str, tuple[float, Run]] = {
            "the refresh of statuses": (5, self._refresh_statuses),
            "the revisit of members": (60, self._revisit_members),
        }
        if (retention := self._settings.retention_seconds) is not None:
            sweeps["retention"] = min(60, max(1, retention / 4)), partial(self._retire, retention)
        for name, (seconds, sweep) in sweeps.items():
            scheduler.add_job(supervise, "interval", args=[name, sweep], seconds=seconds)
        scheduler.start()
        try:
            await asyncio.Future()
        finally:
            scheduler.shutdown(wait=False)

    async def _refresh_statuses(self) -> None:
        self._statuses.refresh()

    async def _revisit_members(self) -> None:
        """Gives all that we own on a member another step, which removes what is no longer wanted."""
        for member in list(self._fleet.members.values()):
            if view := member.cache:
                view.nodes.expire_notices(time.time())
            for owner in self._fleet.jobs_on(member.name):
                self._fleet.job_revisited.emit(owner)
            # A pod that frees too little wakes no job, though it may change a claim or a choice of victims.
            self._fleet.room_changed.emit(member.name)
            await asyncio.sleep(0)

    async def _retire(self, retention: float) -> None:
        """Deletes the jobs that finished long enough ago. Their Dispatches and copies follow."""
        hub, cutoff = self._hub, time.time() - retention
        due = [hub.keys[owner] for owner, finished_at in hub.finished_at.items() if finished_at <= cutoff]
        for key in due:
            job, dispatch = hub.jobs.get(key), hub.dispatches.items.get(key)
            if job and dispatch and not job.deleting and _is_due(job, dispatch, cutoff):
                with suppress(ApiError):
                    await hub.api.delete(job_resource(job.kind), job.name, job.namespace, uid=job.uid)


def _is_due(job: HubJob, dispatch: Dispatch, cutoff: float) -> bool:
    """Checked again for each, since a new job may have taken the name while others were being deleted."""
    owned = any(owner["uid"] == job.uid for owner in dispatch.metadata.owner_references)
    return owned and dispatch.status.finished_at is not None and dispatch.status.finished_at <= cutoff
