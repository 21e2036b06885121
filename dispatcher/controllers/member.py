"""Our connection to one member: its credentials, its watches, and whether it answers."""

import asyncio
import logging
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, replace

from dispatcher.api import names
from dispatcher.api.member import Contact, MemberCluster
from dispatcher.api.settings import Settings
from dispatcher.controllers.credentials import vetted
from dispatcher.controllers.inventory import Name
from dispatcher.controllers.view import Traces, View
from dispatcher.kube.api import Api
from dispatcher.kube.calls import Call, parse
from dispatcher.kube.errors import ApiError, BadKubeconfig, Forbidden, Unauthorized
from dispatcher.kube.resource import NAMESPACE
from dispatcher.lifecycle.junctions import Junctions
from dispatcher.lifecycle.liveness import Liveness
from dispatcher.lifecycle.signals import Signals
from dispatcher.lifecycle.situation import Site, Standing
from dispatcher.lifecycle.window import Window
from dispatcher.planning.cluster import Cluster
from dispatcher.planning.plan import Obstacle
from dispatcher.planning.selectors import Taint

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 0.05
_UNAVAILABLE = {
    Contact.CONNECTING: ("we are still connecting to it", ""),
    Contact.SILENT: ("it doesn't answer", "see `dispatcher clusters`"),
    Contact.REFUSED: ("our credentials for it don't work", "see `dispatcher clusters`"),
}


@dataclass(frozen=True)
class Wiring:
    """What every member's connection is given."""

    hub: str
    settings: Settings
    signals: Signals
    compared: Container[Name]
    showing: dict[str, set[View]]
    prepare: Callable[[str, Api], None]
    on_job: Callable[[str], None]
    on_room: Callable[[str], None]
    on_probe: Callable[["Member", bool], None]
    """Told whether the contact changed."""


class Member:
    def __init__(self, record: MemberCluster, wiring: Wiring) -> None:
        self.name, self.record, self._wiring = record.name, record, wiring
        self.liveness = Liveness(since=time.time(), inherited_silence=record.status.silent_since)
        self.liveness.last_contact = record.status.last_contact
        self.cluster = Cluster(record.name)
        self.api: Api | None = None
        self.view: View | None = None
        self.version = record.status.version
        self.tried = asyncio.Event()
        self.hub_suspect, self.trusted_since = False, 0.0
        self.writing: set[str] = set()
        """The jobs for which writes are under way. Each gets a step when they end."""
        self.window, self.junctions = Window(), Junctions()
        self.resting: set[str] = set()
        """The jobs whose last writes failed, and are not to be tried again yet."""
        self._connection: tuple[str | None, bool] | None = None
        self._task: asyncio.Task[None] | None = None

    def configure(self, record: MemberCluster, kubeconfig: str | None) -> None:
        self.record = record
        if self._connection != (connection := (kubeconfig, record.spec.copy_roles)):
            self.close()
            self._connection, self.api, self.view, self.cluster = connection, None, None, Cluster(self.name)
            self.liveness.reconnect(time.time())
            self._task = asyncio.create_task(self._connect(kubeconfig))
        if self.api:
            self.api.rate = record.spec.requests_per_second
        cluster, spec = self.cluster, record.spec
        cluster.labels = record.metadata.labels | {names.CLUSTER: self.name}
        cluster.taints = tuple(Taint.from_manifest(taint.to_json()) for taint in spec.taints)
        cluster.unschedulable, cluster.autoscaling = (
            spec.unschedulable or spec.drain,
            spec.autoscaling is not None,
        )
        self._tell_planner()

    def attach(self, api: Api) -> View:
        wiring = self._wiring
        wiring.prepare(self.name, api)
        self.api = api
        self.view = View(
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
    def standing(self) -> Standing:
        liveness, spec = self.liveness, self.record.spec
        silent = liveness.contact is Contact.SILENT
        return Standing(
            contact=liveness.contact,
            since=max(liveness.since, self.trusted_since) if silent else liveness.since,
            hold_until=spec.hold_until or 0,
            hub_suspect=self.hub_suspect,
            confirmed_lost=(spec.confirmed_lost_at or 0) > (liveness.last_contact or 0),
            draining=spec.drain,
            autoscale_seconds=spec.autoscaling.timeout_seconds if spec.autoscaling else 0,
        )

    def shows(self, owner: str) -> bool:
        return self.view is not None and self.view.shows(owner)

    def site(self, owner: str) -> Site:
        if self.view is None:
            return Site(self.standing)
        traces, nodes = self.view.traces.get(owner) or Traces(), self.view.nodes
        warned = nodes.pod_warnings
        return Site(
            standing=self.standing,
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

    def _on_job(self, owner: str) -> None:
        # Most events are the echoes of our own writes, and one step after the last of those will do.
        if owner not in self.writing:
            self._wiring.on_job(owner)

    async def _connect(self, kubeconfig: str | None) -> None:
        wiring = self._wiring
        while True:
            try:
                config = vetted(kubeconfig, wiring.settings.exec_plugins)
                api = await Api.connect(config, rate=self.record.spec.requests_per_second)
                break
            except ApiError as error:
                before = self.liveness.contact
                self.liveness.refused(time.time(), str(error))
                self._report(before)
                await asyncio.sleep(5 * wiring.settings.probe_seconds)
        view = self.attach(api)
        async with api, asyncio.TaskGroup() as group:
            group.create_task(view.run())
            while True:
                await self._probe(api, view)

    async def _probe(self, api: Api, view: View) -> None:
        """A watch can hang unnoticed, so liveness has its own request, through authentication and storage."""
        settings, liveness, asked_at = self._wiring.settings, self.liveness, time.time()
        before, was_failing = liveness.contact, liveness.failing_since is not None
        try:
            await probe(api, settings)
            if isinstance(view.error, Forbidden):
                raise view.error
        except (Unauthorized, Forbidden, BadKubeconfig) as error:
            liveness.refused(time.time(), str(error))
        except ApiError as error:
            # If this process was itself frozen, the wait says nothing about the member.
            started = max(asked_at, time.time() - settings.silence_seconds)
            liveness.failed(started, time.time(), str(error), settings.silence_seconds)
        else:
            if was_failing or before is Contact.REFUSED:
                for cache in view.caches:
                    cache.wake()
            await self._catch_up(view, asked_at + settings.probe_seconds)
            liveness.answered(time.time(), caught_up=view.caught_up)
            if self.connected and before is not Contact.CONNECTED:
                await self._read_version(api)
        self._report(before)
        await asyncio.sleep(asked_at + settings.probe_seconds - time.time())

    async def _catch_up(self, view: View, deadline: float) -> None:
        while not view.caught_up and time.time() < deadline:
            await asyncio.sleep(_CATCH_UP_SECONDS)

    async def _read_version(self, api: Api) -> None:
        with suppress(ApiError, KeyError):
            self.version = parse(await api.request("GET", "/version", timeout=1))["gitVersion"]

    def _report(self, before: Contact) -> None:
        liveness = self.liveness
        if changed := liveness.contact is not before:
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


async def probe(api: Api, settings: Settings) -> None:
    """Raises ApiError unless the server answers in time. Being told to slow down is an answer."""
    params = {"fieldSelector": f"metadata.name={names.SYSTEM_NAMESPACE}"}
    try:
        await api.send(Call("GET", NAMESPACE.path(), params, timeout=settings.probe_seconds), exempt=True)
    except ApiError as error:
        if error.status != 429:
            raise
