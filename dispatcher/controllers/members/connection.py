"""Our connection to one member: its credentials, its watches, and whether it answers."""

import asyncio
import logging
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from dispatcher.api import names
from dispatcher.api.member import Contact, MemberCluster
from dispatcher.api.settings import Settings
from dispatcher.controllers.members.cache import JobObjects, MemberCache
from dispatcher.controllers.members.config_cache import Name
from dispatcher.controllers.members.credentials import validate_kubeconfig
from dispatcher.controllers.members.probe import probe
from dispatcher.kube.api import Api
from dispatcher.kube.calls import parse
from dispatcher.kube.errors import ApiError, BadKubeconfig, Forbidden, Unauthorized
from dispatcher.kube.health import Health, Scope, report_to
from dispatcher.kube.resource import NAMESPACE, NODE, POD, Resource
from dispatcher.kube.scheme import JOB_KINDS
from dispatcher.kube.supervision import Tasks, supervise, supervise_all
from dispatcher.lifecycle.observe.member_health import Liveness, MemberHealth
from dispatcher.lifecycle.observe.signals import Signals
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.lifecycle.reservation.limiter import ReservationLimiter
from dispatcher.lifecycle.reservation.node_locks import NodeLocks
from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.selectors import Taint
from dispatcher.planning.snapshot.cluster import Cluster

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 0.05
_UNAVAILABLE = {
    Contact.CONNECTING: ("we are still connecting to it", ""),
    Contact.SILENT: ("it doesn't answer", "see `dispatcher clusters`"),
    Contact.REFUSED: ("our credentials for it don't work", "see `dispatcher clusters`"),
    Contact.DUPLICATE: ("it is a second name of another cluster", "see `dispatcher clusters`"),
}
# Without any other kind, a member still serves the jobs that don't depend on it.
_ESSENTIAL = (POD, NODE, NAMESPACE)
_JOB_KINDS = {resource.kind for resource in JOB_KINDS}


@dataclass(frozen=True)
class MemberDeps:
    """What every member's connection is given."""

    hub: str
    settings: Settings
    signals: Signals
    compared: Container[Name]
    showing: dict[str, set[MemberCache]]
    prepare: Callable[[str, Api], None]
    kind_of: Callable[[str], str | None]
    """Of the job with this UID, if the hub knows it."""
    original_of: Callable[["MemberConnection"], str | None]
    """The hub or the member of which this one is only a second name."""
    on_job: Callable[[str], None]
    on_room: Callable[[str], None]
    on_probe: Callable[["MemberConnection", bool], None]
    """Told whether its standing changed."""


class MemberConnection:
    def __init__(self, record: MemberCluster, wiring: MemberDeps) -> None:
        self.name, self.record, self._wiring = record.name, record, wiring
        self.liveness = Liveness(since=time.time(), inherited_silence=record.status.silent_since)
        self.liveness.last_contact = record.status.last_contact
        self.cluster = Cluster(record.name)
        self.api: Api | None = None
        self.view: MemberCache | None = None
        self.version = record.status.version
        self.uid: str | None = None
        """Of the cluster that its credentials lead to, once that has answered."""
        self.health = Health(record.name)
        self.health.on_change = self._on_health
        self.unwatched: dict[Resource, ApiError] = {}
        """The kinds that we can't watch there, although it answers."""
        self.tried = asyncio.Event()
        self.hub_suspect, self.trusted_since = False, 0.0
        self.writing: set[str] = set()
        """The jobs for which writes are under way. Each gets a step when they end."""
        self.window, self.junctions = ReservationLimiter(), NodeLocks()
        self.resting: set[str] = set()
        """The jobs whose last writes failed, and are not to be tried again yet."""
        self._connection: tuple[str | None, bool] | None = None
        self._task: asyncio.Task[None] | None = None
        self._watches = Tasks()

    def configure(self, record: MemberCluster, kubeconfig: str | None) -> None:
        self.record = record
        if self._connection != (connection := (kubeconfig, record.spec.copy_roles)):
            self.close()
            self._connection, self.api, self.view, self.cluster = connection, None, None, Cluster(self.name)
            self.uid, self.unwatched, self._watches = None, {}, Tasks()
            self.liveness.reconnect(time.time())
            self._task = asyncio.create_task(self._run(kubeconfig))
        if self.api:
            self.api.limiter.rate = record.spec.requests_per_second
        cluster, spec = self.cluster, record.spec
        cluster.labels = record.metadata.labels | {names.CLUSTER: self.name}
        cluster.taints = tuple(Taint.from_manifest(taint.to_json()) for taint in spec.taints)
        cluster.unschedulable, cluster.autoscaling = (
            spec.unschedulable or spec.drain,
            spec.autoscaling is not None,
        )
        self._tell_planner()

    def attach(self, api: Api) -> MemberCache:
        wiring = self._wiring
        self.api = api
        self.view = MemberCache(
            api,
            self.cluster,
            wiring.hub,
            wiring.signals,
            copy_roles=self.record.spec.copy_roles,
            compared=wiring.compared,
            showing=wiring.showing,
            on_job=self._on_job,
            on_room=lambda: wiring.on_room(self.name),
        )
        return self.view

    def close(self) -> asyncio.Task[None] | None:
        if self._task:
            self._task.cancel()
        return self._task

    @property
    def connected(self) -> bool:
        return self.liveness.contact is Contact.CONNECTED

    @property
    def standing(self) -> MemberHealth:
        liveness, spec = self.liveness, self.record.spec
        silent = liveness.contact is Contact.SILENT
        return MemberHealth(
            contact=liveness.contact,
            since=max(liveness.since, self.trusted_since) if silent else liveness.since,
            hold_until=spec.hold_until or 0,
            hub_suspect=self.hub_suspect,
            confirmed_lost=(spec.confirmed_lost_at or 0) > (liveness.last_contact or 0),
            draining=spec.drain,
            autoscale_seconds=spec.autoscaling.timeout_seconds if spec.autoscaling else 0,
        )

    def refuse_if_duplicate(self) -> bool:
        if (original := self._wiring.original_of(self)) is None:
            return False
        before, view, self.api, self.view = self.liveness.contact, self.view, None, None
        self.liveness.refused(time.time(), f"It is the same cluster as {original}", Contact.DUPLICATE)
        self._watches.stop(MemberCache)
        if view:
            view.clear()
        self._report(changed=before is not Contact.DUPLICATE)
        return True

    def shows(self, owner: str) -> bool:
        return self.view is not None and self.view.shows(owner)

    def site(self, owner: str) -> JobOnMember:
        if self.view is None:
            return JobOnMember(self.standing)
        traces, nodes = self.view.traces.get(owner) or JobObjects(), self.view.nodes
        warned = nodes.pod_warnings
        return JobOnMember(
            health=self._standing_for(owner, traces) if self.unwatched else self.standing,
            copy=traces.copy,
            pods=[
                replace(pod, warning=warned[uid]) if uid in warned else pod
                for uid, pod in traces.pods.items()
            ],
            nodes=nodes.health,
            heartbeats=nodes.heartbeats,
            refusals=traces.refusals,
            last_lines=traces.last_lines,
            supplied=owner in self.view.inventory.used_by,
            busy=owner in self.writing or owner in self.resting,
            crowded={node for node in traces.vacated if self.cluster.spare_pod_slots(node) < 0},
        )

    def _standing_for(self, owner: str, traces: JobObjects) -> MemberHealth:
        """Where a job's kind can't be watched, its copy would seem deleted. So it is out of touch."""
        known = self._wiring.kind_of(owner)
        has_pods = any(not pod.placeholder for pod in traces.pods.values())
        kinds = {known} if known else _JOB_KINDS if has_pods and not traces.copy else set()
        error = next((error for resource, error in self.unwatched.items() if resource.kind in kinds), None)
        if error is None or not self.connected:
            return self.standing
        return replace(
            self.standing, contact=Contact.REFUSED if isinstance(error, Forbidden) else Contact.CONNECTING
        )

    def _on_job(self, owner: str) -> None:
        # Most events are the echoes of our own writes, and one step after the last of those will do.
        if owner not in self.writing:
            self._wiring.on_job(owner)

    def _on_health(self) -> None:
        """While a task is down, what we know of the member may be stale."""
        if self.connected and self.health.failing(Scope.TASK):
            self.liveness.interrupted(time.time(), self._crashes())
            self._report(changed=True)

    def _crashes(self) -> str:
        return "; ".join(f"{each.subject} crashed" for each in self.health.failing(Scope.TASK))

    async def _run(self, kubeconfig: str | None) -> None:
        report_to(self.health)
        await supervise("the connection", partial(self._connect, kubeconfig))

    async def _connect(self, kubeconfig: str | None) -> None:
        wiring = self._wiring
        while True:
            try:
                config = validate_kubeconfig(kubeconfig, wiring.settings.exec_plugins)
                api = await Api.connect(config, rate=self.record.spec.requests_per_second)
                break
            except ApiError as error:
                before = self.liveness.contact
                self.liveness.refused(time.time(), str(error))
                self._report(self.liveness.contact is not before)
                await asyncio.sleep(5 * wiring.settings.probe_seconds)
        wiring.prepare(self.name, api)
        async with api:
            await supervise_all(
                {"the watches": self._watches.run, "the probe": partial(self._keep_probing, api)}
            )

    async def _keep_probing(self, api: Api) -> None:
        """A watch can hang unnoticed, so liveness has its own request, through authentication and storage."""
        settings, liveness = self._wiring.settings, self.liveness
        while True:
            asked_at, before = time.time(), (liveness.contact, self.cluster.unreadable)
            try:
                self.uid = await probe(api, settings) or self.uid
                await self._answered(api, asked_at + settings.probe_seconds)
            except (Unauthorized, Forbidden, BadKubeconfig) as error:
                liveness.refused(time.time(), str(error))
            except ApiError as error:
                # If this process was itself frozen, the wait says nothing about the member.
                started = max(asked_at, time.time() - settings.silence_seconds)
                liveness.failed(started, time.time(), str(error), settings.silence_seconds)
            self._report((liveness.contact, self.cluster.unreadable) != before)
            await asyncio.sleep(asked_at + settings.probe_seconds - time.time())

    async def _answered(self, api: Api, deadline: float) -> None:
        """Raises Forbidden if we may not watch what every job depends on."""
        liveness = self.liveness
        if self.uid is None or self.refuse_if_duplicate():
            return
        if (view := self.view) is None:
            self._watches.start(MemberCache, "the watches", (view := self.attach(api)).run)
        elif liveness.failing_since is not None or liveness.contact is Contact.REFUSED:
            for cache in view.caches:
                cache.wake()
        while time.time() < deadline and not view.caught_up:
            await asyncio.sleep(_CATCH_UP_SECONDS)
        if self.refuse_if_duplicate() or self.view is not view:
            return
        errors, was_connected = view.errors, self.connected
        essential = [errors[resource] for resource in _ESSENTIAL if resource in errors]
        if refusal := next((error for error in essential if isinstance(error, Forbidden)), None):
            raise refusal
        self.unwatched = {resource: error for resource, error in errors.items() if resource not in _ESSENTIAL}
        self.cluster.unreadable = {
            each.kind: _unreadable(each, error) for each, error in self.unwatched.items()
        }
        liveness.answered(time.time(), caught_up=view.tried and not essential, trouble=self._crashes())
        if self.connected and not was_connected:
            await self._read_version(api)

    async def _read_version(self, api: Api) -> None:
        with suppress(ApiError, KeyError):
            self.version = parse(await api.request("GET", "/version", timeout=1))["gitVersion"]

    def _report(self, changed: bool) -> None:
        liveness = self.liveness
        if changed:
            level = logging.INFO if self.connected else logging.WARNING
            log.log(level, "Member %s: %s. %s", self.name, liveness.contact, liveness.message)
            self._tell_planner()
        if liveness.contact is not Contact.CONNECTING:
            self.tried.set()
        self._wiring.on_probe(self, changed)

    def _tell_planner(self) -> None:
        contact = self.liveness.contact
        self.cluster.unavailable = (
            None if self.connected else Obstacle(contact.value, *_UNAVAILABLE[contact], self.name)
        )


def _unreadable(resource: Resource, error: ApiError) -> Obstacle:
    if isinstance(error, Forbidden):
        remedy = "an admin must repeat `dispatcher join`; `dispatcher doctor` gives the command"
        return Obstacle(
            "MissingRight", f"the hub may not watch {resource.plural} there", remedy, permanent=True
        )
    return Obstacle("KindUnavailable", f"it fails to list {resource.plural}", "see `dispatcher doctor`")
