"""The controller process: watch, wait for the lead, then dispatch until told to stop or deposed."""

import asyncio
import logging
import signal
import socket
import time
import uuid
from collections.abc import Mapping
from contextlib import AsyncExitStack
from datetime import UTC
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

import uvloop
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from dispatcher.api import names
from dispatcher.api.settings import Settings
from dispatcher.controllers.declarations import DeclarationReconciler
from dispatcher.controllers.distribution.controller import DistributionController
from dispatcher.controllers.events import EventRecorder
from dispatcher.controllers.gauges import leader_readings, usage_readings
from dispatcher.controllers.gc_tuning import GcTuner
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.jobs.fences import FenceRenewer
from dispatcher.controllers.jobs.reconciler import JobReconciler
from dispatcher.controllers.jobs.resolver import JobResolver
from dispatcher.controllers.jobs.retention import delete_expired_jobs
from dispatcher.controllers.jobs.status import StatusMirror
from dispatcher.controllers.log_keeper import LogKeeper
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.members.node_memory import NodeMemoryKeeper
from dispatcher.controllers.members.status import MemberStatusWriter
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.controllers.queries.controller import QueryController
from dispatcher.controllers.queues.config import QueueConfig
from dispatcher.controllers.queues.queueunits import QueueUnitReconciler
from dispatcher.controllers.queues.recent_use import restore_recent_use
from dispatcher.controllers.queues.scheduler_loop import SchedulerLoop
from dispatcher.controllers.queues.status import QueueStatusWriter
from dispatcher.controllers.server import serving
from dispatcher.controllers.streams.controller import StreamController
from dispatcher.controllers.streams.server import serving_streams
from dispatcher.controllers.usage import UsageKeeper
from dispatcher.kube.api import Api
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.catch_up import catch_up
from dispatcher.kube.election import LeaderElector
from dispatcher.kube.errors import ApiError
from dispatcher.kube.health import Health, log_loop_error, report_to
from dispatcher.kube.informer import Informer
from dispatcher.kube.kubeconfig import read_kubeconfig
from dispatcher.kube.supervision import Run, supervise, supervise_all, until_one_ends
from dispatcher.setup.identity import ensure_identity
from dispatcher.telemetry import Telemetry, log_as_json
from jobkinds.gang import Json

log = logging.getLogger(__name__)

LEASE_NAME = "controller"
_CATCH_UP_SECONDS, _FAILOVERS_SECONDS = 2.5, 1


class StreamListener(NamedTuple):
    """Where the hub's API server finds this process, for `exec` and `port-forward`."""

    address: tuple[str, int]
    pod: str


class ControllerManager:
    """Builds every part of the controller, subscribes them to one another, and runs them."""

    def __init__(
        self,
        api: Api,
        identity: str,
        settings: Settings,
        election: LeaderElector | None,
        streams: StreamListener | None = None,
    ) -> None:
        self.settings, self.telemetry, self._election = settings, Telemetry(), election
        self.ready = self.leading = False
        self.hub = hub = HubCache(api, identity)
        self._prepare("hub", api)
        self._count_failures("hub", hub.task_health)
        self.fleet = fleet = MemberManager(hub, settings, self._prepare, self._count_failures)
        self.events = EventRecorder(api)
        self.queue_config = QueueConfig(hub)
        self.distribution = DistributionController(hub, fleet, self.events)
        self.resolver = JobResolver(hub, fleet, self.queue_config, settings, self.distribution.may_place)
        self.scheduling = SchedulerLoop(fleet, self.queue_config, self.telemetry, settings)
        self.queue_units = QueueUnitReconciler(hub, self.queue_config, self.scheduling)
        self.mirror = StatusMirror(hub, fleet, self.events, self.telemetry)
        self.usage = UsageKeeper(hub, self.queue_config.flavors, settings)
        self.logs = LogKeeper(hub, fleet)
        self.jobs = JobReconciler(
            hub, fleet, self.resolver, self.scheduling.cache, self.mirror, self.usage, self.logs
        )
        self.fences = FenceRenewer(hub, fleet)
        self.declarations = DeclarationReconciler(hub, fleet, self.distribution.has_placed)
        self.member_status = MemberStatusWriter(hub, fleet, self.jobs.orphans.orphans_on)
        self.node_memory = NodeMemoryKeeper(hub, fleet, settings)
        self.queue_status = QueueStatusWriter(hub, self.scheduling)
        self.streams = streams and StreamController(hub, fleet, self.events, settings.streams, streams.pod)
        self.query_context = QueryContext(
            hub,
            fleet,
            self.resolver,
            self.scheduling,
            self.jobs.orphans,
            settings,
            self.distribution,
            self.usage,
            self.logs,
            self.streams,
        )
        self._subscribe_caches()

    async def run(self) -> None:
        """Returns only if the lease is lost."""
        report_to(self.hub.task_health)
        watches = {
            "the hub's watches": self.hub.run,
            "the members' connections": self.fleet.run,
            "the queues' watches": self.queue_config.run,
            "the ResourcePolicies' watch": self.resolver.run,
            "the QueueUnits' watch": self.queue_units.watch,
        }
        await until_one_ends(supervise_all(watches), self._stand_by())

    def read_gauges(self) -> None:
        if self.leading:
            reports = self.scheduling.cache.scheduler.report()
            readings = leader_readings(self.hub, self.fleet, reports, time.time())
            streams = self.streams.sessions.open_streams.total() if self.streams else 0
            self.telemetry.readings = {**readings, **usage_readings(self.usage), "streams": [(streams, {})]}
        else:
            self.telemetry.readings = {"leader": [(0, {})]}

    async def follow(self) -> None:
        """From now on `jobs.run` tells the scheduler of every job, and of each change to one."""
        self._subscribe_jobs()
        await restore_recent_use(self.hub, self.scheduling.cache.scheduler.usage.users, time.time())
        await self.jobs.restore()

    async def catch_up(self) -> None:
        """Waits until the caches show the last leader's last writes: all that it placed or let through."""
        hub, members = self.hub, self.fleet.members.values()
        others = [(hub.api, each) for each in (hub.members, *self.queue_units.informers)]
        others += [(each.cache.api, each.cache.pods) for each in members if each.cache and each.connected]
        await asyncio.gather(catch_up(hub.api, hub.dispatches), *starmap(_try_to_catch_up, others))

    async def take_over(self) -> None:
        """Reads what only a leader keeps, and subscribes the parts that write."""
        await self.node_memory.restore()
        self.fences.take_over()
        await self.usage.restore()
        self._subscribe_writers()
        self.queue_units.restore()
        await self.jobs.take_over()
        self.ready = self.leading = True

    async def serve_failovers(self) -> None:
        """For a moment nothing else runs: a review of every job would slow each of a failover's steps."""
        placing = supervise("the scheduler", partial(self.scheduling.run, replacements_only=True))
        await until_one_ends(self.jobs.until_failed_over(), placing, asyncio.sleep(_FAILOVERS_SECONDS))

    def _subscribe_caches(self) -> None:
        hub, fleet, queues, scheduler = self.hub, self.fleet, self.queue_config, self.scheduling.cache
        hub.member_changed.listen(fleet.on_member_cluster)
        hub.config_changed.listen(fleet.on_config)
        hub.declarations.kinds_changed.listen(fleet.on_kinds)
        hub.queue_changed.listen(queues.on_queue)
        hub.priority_changed.listen(queues.invalidate)
        queues.changed.listen(lambda _: scheduler.queues_changed())
        fleet.room_changed.listen(scheduler.room_changed)
        queues.changed.listen(lambda _: self.queue_units.resync())
        self.scheduling.decided.listen(self.queue_units.on_result)

    def _subscribe_jobs(self) -> None:
        hub, fleet, jobs = self.hub, self.fleet, self.jobs
        hub.job_edited.listen(jobs.on_job)
        hub.dispatch_changed.listen(jobs.on_dispatch)
        hub.config_changed.listen(jobs.on_config)
        fleet.job_changed.listen(jobs.on_job_changed)
        fleet.job_revisited.listen(jobs.on_job_resync)
        fleet.member_changed.listen(jobs.on_member)
        self.scheduling.decided.listen(jobs.on_result)
        hub.namespace_changed.listen(jobs.resync)
        hub.policy_changed.listen(jobs.resync)
        hub.priority_changed.listen(lambda _: jobs.resync(None))
        self.queue_config.changed.listen(lambda _: jobs.resync(None))
        self.resolver.tiers_changed.listen(lambda policy: jobs.resync(policy.namespace))
        self.resolver.security.changed.listen(jobs.resync)
        self.distribution.bindings_listed.listen(jobs.resync)
        hub.declarations.kinds_changed.listen(jobs.resync)

    def _subscribe_writers(self) -> None:
        hub, fleet = self.hub, self.fleet
        hub.declarations.changed.listen(self.declarations.on_change)
        hub.declarations.kinds_changed.listen(self.distribution.on_policy)

        hub.policy_changed.listen(self.distribution.on_policy)
        hub.namespace_changed.listen(self.distribution.on_namespace)
        fleet.member_changed.listen(self.distribution.on_member)

        hub.dispatch_changed.listen(self.usage.on_dispatch)
        self.usage.step_due.listen(self.jobs.on_job_changed)

        hub.job_status_changed.listen(self.mirror.on_job_status)
        self.mirror.stepped.listen(self.node_memory.on_step)
        fleet.member_changed.listen(self.member_status.on_member)
        fleet.room_changed.listen(self.member_status.on_room)
        hub.queue_changed.listen(self.queue_status.on_queue)
        hub.dispatch_changed.listen(self.queue_status.on_usage)
        self.scheduling.charged.listen(self.queue_status.on_usage)
        hub.task_health.on_failure.append(self.events.on_failure)
        for failure in hub.task_health.failures.values():
            self.events.on_failure(failure)

    async def _stand_by(self) -> None:
        """A standby watches all that the leader does, so it takes over with warm caches."""
        for part in (self.hub, self.queue_config, self.resolver, self.queue_units):
            await part.synced()
        await self.fleet.tried()
        await self.follow()
        await until_one_ends(supervise("the jobs", self.jobs.run), self._lead_when_elected())

    async def _lead_when_elected(self) -> None:
        if self._election is None:
            await self._lead()
            return
        self.ready = True
        upkeep: dict[str, Run] = {
            "the standby's scheduler": self.scheduling.stand_by,
            "the timed sweeps": partial(_run_periodically, self._cache_sweeps),
        }
        await until_one_ends(self._election.acquire(self.catch_up), supervise_all(upkeep))
        await until_one_ends(self._election.hold(), self._lead())

    @property
    def _cache_sweeps(self) -> dict[str, tuple[float, Run]]:
        return {"the revisit of members": (60, self.fleet.resync)}

    async def _lead(self) -> None:
        """Fences are renewed from the first moment, since a cold start on a large hub takes a while."""
        await until_one_ends(self._dispatch(), supervise("the renewal of fences", self.fences.run))

    async def _dispatch(self) -> None:
        await self.take_over()
        log.info("Dispatching for hub %s to %d members", self.hub.identity, len(self.fleet.members))
        await self.serve_failovers()
        sweeps: dict[str, tuple[float, Run]] = {
            "the refresh of statuses": (5, self._resync_statuses),
            **self._cache_sweeps,
            "the expiry of jobs' results": (600, self.node_memory.expire),
            "the trimming of kept logs": (600, self.logs.store.trim),
        }
        if (retention := self.settings.retention_seconds) is not None:
            seconds = min(60, max(1, retention / 4))
            sweeps["retention"] = seconds, partial(delete_expired_jobs, self.hub, retention)
        tasks: dict[str, Run] = {
            "the review of all jobs": self.jobs.review_all,
            "the scheduler": self.scheduling.run,
            "the QueueUnits": self.queue_units.run,
            "distribution": self.distribution.run,
            "the declared kinds": self.declarations.run,
            "the reports": self.mirror.run,
            "the sending of Events": self.events.run,
            "the members' statuses": self.member_status.run,
            "the memory of nodes": self.node_memory.run,
            "the ledger of usage": self.usage.run,
            "the keeping of logs": self.logs.run,
            "the queues' statuses": self.queue_status.run,
            "the Queries": QueryController(self.query_context).run,
            "the timed sweeps": partial(_run_periodically, sweeps),
        }
        if self.streams:
            tasks["the routing of streams"] = self.streams.run
        await supervise_all(tasks)

    async def _resync_statuses(self) -> None:
        self.member_status.resync()
        self.queue_status.resync()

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
    streams: StreamListener | None = None,
) -> int:
    """The exit code. Raises DispatcherError, ApiError or OSError if it can't start."""
    log_as_json()
    with GcTuner():
        return uvloop.run(
            _main(read_kubeconfig(kubeconfig), context, listen, leader_elect, settings, streams)
        )


async def _main(
    kubeconfig: Json,
    context: str | None,
    listen: tuple[str, int],
    leader_elect: bool,
    settings: Settings,
    streams: StreamListener | None,
) -> int:
    stop = asyncio.Event()
    asyncio.get_running_loop().set_exception_handler(log_loop_error)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with await Api.connect(kubeconfig, context, rate=settings.hub_requests_per_second) as api:
        holder, seconds = f"{socket.gethostname()}_{uuid.uuid4()}", settings.lease_seconds
        election = LeaderElector(api, names.SYSTEM_NAMESPACE, LEASE_NAME, holder, duration=seconds)
        identity = await asyncio.to_thread(_identity, kubeconfig, context)
        controller = ControllerManager(api, identity, settings, election if leader_elect else None, streams)
        try:
            async with AsyncExitStack() as ports:
                await ports.enter_async_context(
                    serving(*listen, lambda: controller.ready, controller.read_gauges)
                )
                if streams and controller.streams:
                    await ports.enter_async_context(serving_streams(*streams.address, controller.streams))
                await until_one_ends(controller.run(), stop.wait())
        finally:
            if election.leading:
                await election.release()
            controller.telemetry.shutdown()
    if not stop.is_set():
        log.error("Lost the lease, so this process writes nothing more")
    return 0 if stop.is_set() else 1


def _identity(kubeconfig: Json, context: str | None) -> str:
    with BlockingApi.connect(kubeconfig, context) as hub:
        return ensure_identity(hub)


async def _try_to_catch_up(api: Api, informer: Informer[Any]) -> None:
    """One member that is slow to answer must not leave all the others without a leader."""
    try:
        await asyncio.wait_for(catch_up(api, informer), _CATCH_UP_SECONDS)
    except Exception as error:
        log.warning("The %s of %s may be out of date: %r", informer.resource.plural, api.server, error)


async def _run_periodically(tasks: Mapping[str, tuple[float, Run]]) -> None:
    """Runs each named task every so many seconds, until it is cancelled."""
    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
    for name, (seconds, run) in tasks.items():
        scheduler.add_job(supervise, "interval", args=[name, run], seconds=seconds)
    scheduler.start()
    try:
        await asyncio.Future()
    finally:
        scheduler.shutdown(wait=False)
