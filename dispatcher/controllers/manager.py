"""The controller process: watch, wait for the lead, then dispatch until told to stop or deposed."""

import asyncio
import logging
import signal
import socket
import time
import uuid
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import uvloop

from dispatcher.api import names
from dispatcher.api.settings import Settings
from dispatcher.controllers.distribution.controller import DistributionController
from dispatcher.controllers.distribution.policy_cache import PolicyCache
from dispatcher.controllers.gc_tuning import GcTuner
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.jobs.reconciler import JobReconciler
from dispatcher.controllers.jobs.resolver import JobResolver
from dispatcher.controllers.jobs.status import StatusMirror
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.periodic import PeriodicResync
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.controllers.queries.controller import QueryController
from dispatcher.controllers.queues.config import QueueConfig
from dispatcher.controllers.queues.queueunits import QueueUnitReconciler
from dispatcher.controllers.queues.scheduler_loop import SchedulerLoop
from dispatcher.controllers.server import serving
from dispatcher.controllers.statuses import Statuses
from dispatcher.kube.api import Api
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.election import LeaderElector
from dispatcher.kube.errors import ApiError
from dispatcher.kube.health import Health, log_loop_error, report_to
from dispatcher.kube.supervision import supervise, supervise_all
from dispatcher.setup.identity import ensure_identity
from dispatcher.telemetry import Telemetry, log_as_json

log = logging.getLogger(__name__)

LEASE_NAME = "controller"


class ControllerManager:
    def __init__(self, api: Api, identity: str, settings: Settings, election: LeaderElector | None) -> None:
        self.settings, self.telemetry, self._election = settings, Telemetry(), election
        self.ready = self.leading = False
        self.hub = HubCache(api, identity)
        self._prepare("hub", api)
        self._count_failures("hub", self.hub.task_health)
        self.fleet = MemberManager(self.hub, settings, self._prepare, self._count_failures)
        self.quotas = QueueConfig(self.hub)
        self.intake = JobResolver(self.hub, self.fleet, self.quotas)
        self.scheduling = SchedulerLoop(self.fleet, self.quotas, self.telemetry, settings)
        self.units = QueueUnitReconciler(self.hub, self.quotas, self.scheduling)
        self.reports = StatusMirror(self.hub, self.fleet, self.telemetry)
        self.jobs = JobReconciler(self.hub, self.fleet, self.intake, self.scheduling, self.reports)
        self.library = PolicyCache(api, self._on_policies)
        self.intake.book = self.library.index
        self.distribution = DistributionController(self.hub, self.fleet, self.library, self.reports.events)
        self.statuses = Statuses(self.hub, self.fleet, self.scheduling, self.jobs.orphans)

    async def run(self) -> None:
        """Returns only if the lease is lost."""
        report_to(self.hub.task_health)
        watches = {
            "the hub's watches": self.hub.run,
            "the members' connections": self.fleet.run,
            "the queues' watches": self.quotas.run,
            "the ResourcePolicies' watch": self.intake.run,
            "the policies' watches": self.library.run,
            "the QueueUnits' watch": self.units.watch,
        }
        await _until_one_ends(supervise_all(watches), self._stand())

    def read_gauges(self) -> None:
        self.telemetry.readings = (
            self.statuses.readings(time.time()) if self.leading else {"leader": [(0, {})]}
        )

    async def _stand(self) -> None:
        """A standby watches all that the leader does, so it takes over with warm caches."""
        for part in (self.hub, self.quotas, self.intake, self.units, self.library):
            await part.synced()
        await self.fleet.tried()
        if self._election is None:
            await self.lead()
            return
        self.ready = True
        await _until_one_ends(self._election.acquire(), supervise("the standby's sizing", self.intake.study))
        await _until_one_ends(self._election.hold(), self.lead())

    async def lead(self) -> None:
        self.jobs.listen()
        self.quotas.changed.listen(lambda _: self.jobs.resync(None))
        self.units.restore()
        await self.jobs.restore()
        self.ready = self.leading = True
        log.info("Dispatching for hub %s to %d members", self.hub.identity, len(self.fleet.members))
        sources = QueryContext(
            self.hub,
            self.fleet,
            self.intake,
            self.scheduling,
            self.jobs.orphans,
            self.settings,
            self.distribution,
        )
        await supervise_all(
            {
                "the jobs": self.jobs.run,
                "the scheduler": self.scheduling.run,
                "the QueueUnits": self.units.run,
                "the reports": self.reports.run,
                "distribution": self.distribution.run,
                "the statuses": self.statuses.run,
                "the Queries": QueryController(sources).run,
                "the timed sweeps": PeriodicResync(self.hub, self.fleet, self.statuses, self.settings).run,
            }
        )

    def _on_policies(self, namespace: str | None) -> None:
        self.jobs.resync(namespace)

    def _prepare(self, cluster: str, api: Api) -> None:
        api.on_error = lambda error: self.telemetry.api_error(cluster, error)
        api.before_write = self._check_lead

    def _count_failures(self, cluster: str, health: Health) -> None:
        health.on_failure.append(lambda failure: self.telemetry.failed(cluster, failure))

    def _check_lead(self) -> None:
        if self._election and not self._election.leading:
            raise ApiError(0, "NotLeading", "this process doesn't hold the lease")


def run(
    kubeconfig: str | Path | None,
    context: str | None,
    listen: tuple[str, int],
    leader_elect: bool,
    settings: Settings,
) -> int:
    """The exit code. Raises DispatcherError, ApiError or OSError if it can't start."""
    log_as_json()
    with GcTuner():
        return uvloop.run(_main(kubeconfig, context, listen, leader_elect, settings))


async def _main(
    kubeconfig: str | Path | None,
    context: str | None,
    listen: tuple[str, int],
    leader_elect: bool,
    settings: Settings,
) -> int:
    stop = asyncio.Event()
    asyncio.get_running_loop().set_exception_handler(log_loop_error)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with await Api.from_environment(kubeconfig, context, rate=settings.hub_requests_per_second) as api:
        holder = f"{socket.gethostname()}_{uuid.uuid4()}"
        election = LeaderElector(
            api, names.SYSTEM_NAMESPACE, LEASE_NAME, holder, duration=settings.lease_seconds
        )
        identity = await asyncio.to_thread(_identity, kubeconfig, context)
        controller = ControllerManager(api, identity, settings, election if leader_elect else None)
        try:
            async with serving(*listen, lambda: controller.ready, controller.read_gauges):
                await _until_one_ends(controller.run(), stop.wait())
        finally:
            if election.leading:
                await election.release()
            controller.telemetry.shutdown()
    if not stop.is_set():
        log.error("Lost the lease, so this process writes nothing more")
    return 0 if stop.is_set() else 1


def _identity(kubeconfig: str | Path | None, context: str | None) -> str:
    with BlockingApi.from_environment(kubeconfig, context) as hub:
        return ensure_identity(hub)


async def _until_one_ends(*parts: Coroutine[Any, Any, Any]) -> None:
    tasks = [asyncio.create_task(part) for part in parts]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
