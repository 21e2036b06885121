"""Deletes the jobs that finished long enough ago. Their Dispatches and copies follow."""

import time
from contextlib import suppress

from dispatcher.api.dispatch import Dispatch
from dispatcher.controllers.hub import HubCache
from dispatcher.kube.errors import ApiError
from dispatcher.kube.scheme import job_resource
from dispatcher.lifecycle.resolve import HubJob


async def delete_expired_jobs(hub: HubCache, retention_seconds: float) -> None:
    cutoff = time.time() - retention_seconds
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
