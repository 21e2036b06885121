"""Runs the little that happens by the clock and not by an event."""

import asyncio
from collections.abc import Mapping
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from dispatcher.kube.supervision import Run, supervise


async def run_periodically(tasks: Mapping[str, tuple[float, Run]]) -> None:
    """Runs each named task every so many seconds, until it is cancelled."""
    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
    for name, (seconds, run) in tasks.items():
        scheduler.add_job(supervise, "interval", args=[name, run], seconds=seconds)
    scheduler.start()
    try:
        await asyncio.Future()
    finally:
        scheduler.shutdown(wait=False)
