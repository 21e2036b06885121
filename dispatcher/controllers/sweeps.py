"""The little that happens by the clock and not by an event. None of it reads from an API server."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from dispatcher.api.settings import Settings
from dispatcher.controllers.fleet import Fleet
from dispatcher.controllers.hub import Hub
from dispatcher.controllers.resources import resource_of
from dispatcher.controllers.statuses import Statuses
from dispatcher.kube.errors import ApiError


class Sweeps:
    def __init__(self, hub: Hub, fleet: Fleet, statuses: Statuses, settings: Settings) -> None:
        self._hub, self._fleet, self._statuses, self._settings = hub, fleet, statuses, settings

    async def run(self) -> None:
        scheduler = AsyncIOScheduler(
            timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        scheduler.add_job(self._refresh_statuses, "interval", seconds=5)
        scheduler.add_job(self._revisit_members, "interval", seconds=60)
        if (retention := self._settings.retention_seconds) is not None:
            scheduler.add_job(
                self._retire, "interval", args=[retention], seconds=min(60, max(1, retention / 4))
            )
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
            if view := member.view:
                view.nodes.expire_notices(time.time())
                for owner in view.traces.keys() | view.inventory.used_by.keys():
                    self._fleet.job_revisited(None, owner)
            await asyncio.sleep(0)

    async def _retire(self, retention: float) -> None:
        """Deletes the jobs that finished long enough ago. Their Dispatches and copies follow."""
        for key, dispatch in list(self._hub.dispatches.items.items()):
            job, finished_at = self._hub.jobs.get(key), dispatch.status.finished_at
            owned = job and any(owner["uid"] == job.uid for owner in dispatch.metadata.owner_references)
            if job and owned and not job.deleting and finished_at and time.time() >= finished_at + retention:
                with suppress(ApiError):
                    await self._hub.api.delete(resource_of(job.kind), job.name, job.namespace, uid=job.uid)
