"""One job's step: see, decide, store, and only then act."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from dispatcher.api import names
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.settings import Settings
from dispatcher.controllers.hub import ConfigObject, HubCache
from dispatcher.controllers.jobs.actions import JobContext
from dispatcher.controllers.jobs.executor import ActionExecutor
from dispatcher.controllers.jobs.leftovers import DeletedJobs, leftover_of
from dispatcher.controllers.jobs.orphans import OrphanCollector
from dispatcher.controllers.jobs.resolver import JobResolver
from dispatcher.controllers.jobs.status import StatusMirror
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.queues.scheduler_loop import SchedulerLoop
from dispatcher.cycle import AnyTicket, FailedTicket
from dispatcher.kube.errors import Forbidden, Invalid, NotFound
from dispatcher.kube.informer import Key, namespace_of
from dispatcher.kube.scheme import DISPATCH, job_resource
from dispatcher.kube.supervision import supervise_all
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle import dispatch_object
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.member_sync import early_create
from dispatcher.lifecycle.observe.snapshot import JobOnMember, JobSnapshot, ResolvedJob
from dispatcher.lifecycle.phases.advance import advance, wants_room
from dispatcher.lifecycle.phases.eviction import awaits_removed_member
from dispatcher.lifecycle.resolve import HubJob
from dispatcher.lifecycle.scheduling import accounting
from dispatcher.telemetry import current_job

_WORKERS = 32
# A new job's Dispatch waits this long for the cycle, so that one write can create it with its placement.
_FIRST_RULING_SECONDS = 0.5


class JobReconciler:
    def __init__(
        self,
        hub: HubCache,
        fleet: MemberManager,
        intake: JobResolver,
        scheduling: SchedulerLoop,
        reports: StatusMirror,
        settings: Settings,
    ) -> None:
        self._hub, self._fleet, self._intake, self._scheduling = hub, fleet, intake, scheduling
        self._reports, self._settings = reports, settings
        self._queue = WorkQueue[Key](tenant=namespace_of)
        self._writes = ActionExecutor(hub, fleet, intake, scheduling, settings, self._touch_owner)
        self.strays = OrphanCollector(hub, fleet, self._writes)
        self._deleted_jobs = DeletedJobs(hub, fleet, scheduling)
        self._unrecorded: dict[Key, tuple[str, float]] = {}
        """Jobs in the books that have no Dispatch yet, with their UID and since when."""
        self._unrecorded_keys: dict[str, Key] = {}

    def listen(self) -> None:
        hub, fleet = self._hub, self._fleet
        hub.job_edited.listen(lambda job: self._queue.add(job.key))
        hub.dispatch_changed.listen(lambda dispatch: self._queue.add(dispatch.key))
        hub.namespace_changed.listen(lambda namespace: self.touch_namespace(namespace.name))
        hub.priority_changed.listen(lambda _: self.touch_namespace(None))
        hub.config_changed.listen(self._on_configuration)
        fleet.job_changed.listen(self._touch_owner)
        fleet.job_revisited.listen(self._revisit_owner)
        fleet.member_changed.listen(self._on_member)
        self._intake.tiers_changed.listen(lambda policy: self.touch_namespace(policy.namespace))
        self._intake.security.changed.listen(self.touch_namespace)
        self._scheduling.ruled.listen(self._on_ruling)
        self._deleted_jobs.listen()

    async def enter_all(self) -> None:
        """Rebuilds the books, so that the first cycle knows every holding and the order of all that wait."""
        hub = self._hub
        self._deleted_jobs.enter_all()
        showing = {hub.keys.get(owner) for name in self._fleet.members for owner in self._fleet.jobs_on(name)}
        for count, key in enumerate(hub.jobs.keys() | hub.dispatches.items.keys()):
            self._queue.revisit(key)
            if key in hub.jobs.live or key in hub.unfinished or key in showing:
                with suppress(Exception):  # Its own step meets the same, and reports it.
                    await self._enter_stored(key)
            if count % 20 == 0:
                await asyncio.sleep(0)

    async def _enter_stored(self, key: Key) -> None:
        # Its pods are charged even if its job is gone, or can't be read.
        if (stored := self._hub.dispatches.items.get(key)) and stored.status.visited:
            self._queue.add(key, urgent=True)
            self._enter_without_job(stored, self._sites(stored), Deadlines(time.time()))
        await self._intake.review(self._hub.jobs.get(key))
        source, stored = self._hub.jobs.get(key), self._hub.dispatches.items.get(key)
        live = source and not source.deleting
        job = self._intake.read(source, dispatched=stored is not None) if source and live else None
        if source and job and (dispatch := self._dispatch_of(source, stored)):
            self._enter(dispatch, source, job, self._sites(dispatch), Deadlines(time.time()))

    async def run(self) -> None:
        try:
            steps = partial(self._queue.run, self._reconcile, _WORKERS)
            await supervise_all(
                {
                    "the jobs' steps": steps,
                    "the sweep of orphans": self.strays.run,
                    "the charges of deleted jobs": self._deleted_jobs.run,
                }
            )
        finally:
            self._writes.cancel()

    def touch_namespace(self, namespace: str | None) -> None:
        for key in self._hub.jobs_in(namespace):
            self._queue.revisit(key)

    async def _reconcile(self, key: Key) -> None:
        await self._intake.review(self._hub.jobs.get(key))
        source, stored = self._hub.jobs.get(key), self._hub.dispatches.items.get(key)
        current_job.set(stored)
        if (unrecorded := self._unrecorded.get(key)) and (
            source is None or source.deleting or source.uid != unrecorded[0]
        ):
            self._scheduling.forget(self._recorded(key))
        if source and not source.deleting and (dispatch := self._dispatch_of(source, stored)):
            if job := self._intake.read(source, dispatched=stored is not None):
                await self._step(dispatch, source, job)
            elif key in self._unrecorded:
                self._scheduling.forget(self._recorded(key))
            elif stored:
                self._enter_without_job(stored, self._sites(stored), Deadlines(time.time()))
        elif stored:
            await self._clean_up(stored, replaced=source is not None and not source.deleting)
        else:
            self._queue.forget(key)

    async def _step(self, dispatch: Dispatch, source: HubJob, job: ResolvedJob) -> None:
        owner, deadlines = dispatch.spec.job.uid, Deadlines(time.time())
        ruling = self._scheduling.ruling(owner)
        if not dispatch.metadata.uid and self._awaits_first_ruling(dispatch, source, job, deadlines):
            return
        offered = (ruling.offer.cluster,) if ruling.offer else ()
        sites, gated_reason = self._sites(dispatch, *offered), self._scheduling.held_back(owner)
        seen = JobSnapshot(job, sites, ruling, self._settings, gated_reason)
        status, entries = advance(dispatch.status, seen, deadlines)
        subject = JobContext(owner, source, status.carried_labels, job.options.start_timeout_seconds)
        if early := early_create(dispatch.status, status, seen.members):
            self._writes.get_ahead(subject, early)
        if status.departure and status.departure.failover and not dispatch.status.departure:
            # It gets in line at once, or new jobs would pass it while its Dispatch is being written.
            self._enter(dispatch.replace(status=status), source, job, seen.members, deadlines)
        if status is not dispatch.status or not self._is_stored(dispatch):
            try:
                dispatch = await self._store(dispatch.replace(status=status))
            except (Forbidden, Invalid) as error:
                self._withdraw(dispatch, source, job, seen, deadlines)
                self._reports.refused(source, error)
                raise
            self._reports.recorded(dispatch, source, len(entries))
        self._scheduling.settle(owner, ruling)
        self._enter(dispatch, source, job, seen.members, deadlines)
        if not early:
            self._writes.carry_out(subject, dispatch.status, seen.members, deadlines)
        self._reports.mirror_soon(dispatch)
        self._wake(dispatch.key, deadlines)

    def _withdraw(
        self, dispatch: Dispatch, source: HubJob, job: ResolvedJob, seen: JobSnapshot, deadlines: Deadlines
    ) -> None:
        """The hub refuses its Dispatch, so until the next try it must keep nobody from the room offered."""
        if seen.scheduling.offer:
            self._scheduling.settle(dispatch.spec.job.uid, seen.scheduling)
        self._enter(dispatch, source, replace(job, suspended=True), seen.members, deadlines)

    def _awaits_first_ruling(
        self, dispatch: Dispatch, source: HubJob, job: ResolvedJob, deadlines: Deadlines
    ) -> bool:
        key, owner = dispatch.key, source.uid
        if self._scheduling.ruling(owner).decided or not wants_room(dispatch.status, job, deadlines):
            return False
        self._enter(dispatch, source, job, {}, deadlines)
        waits = not deadlines.reached(self._unrecorded[key][1] + _FIRST_RULING_SECONDS)
        self._wake(key, deadlines)
        return waits

    def _is_stored(self, dispatch: Dispatch) -> bool:
        stored = self._hub.dispatches.items.get(dispatch.key)
        return dispatch is stored or dispatch == stored

    async def _store(self, dispatch: Dispatch) -> Dispatch:
        """Against the version that was read, so that a deposed leader or a stale cache records nothing."""
        write = self._hub.api.replace if dispatch.metadata.uid else self._hub.api.create
        written = await write(DISPATCH, dispatch.to_store())
        self._hub.dispatches.apply_write(written)
        if dispatch.key in self._unrecorded:
            self._recorded(dispatch.key)
        stored = self._hub.dispatches.items.get(dispatch.key)
        fresh = stored and stored.metadata.resource_version == written["metadata"]["resourceVersion"]
        current_job.set(stored)
        return stored if stored and fresh else Dispatch.model_validate(written)

    def _enter(
        self,
        dispatch: Dispatch,
        source: HubJob,
        job: ResolvedJob,
        sites: Mapping[str, JobOnMember],
        deadlines: Deadlines,
    ) -> None:
        owner, status = dispatch.spec.job.uid, dispatch.status
        if not dispatch.metadata.uid and dispatch.key not in self._unrecorded:
            self._unrecorded[dispatch.key], self._unrecorded_keys[owner] = (
                (owner, deadlines.now),
                dispatch.key,
            )
        ticket = self._ticket(dispatch, source, job) if wants_room(status, job, deadlines) else None
        grants = self._scheduling.grants(owner, status.placement, sites)
        holdings = accounting.holdings_of(
            accounting.Payer.of(owner, source.namespace, job), status, sites, grants, deadlines
        )
        self._scheduling.enter(
            owner, holdings, ticket, accounting.bookings_of(owner, source, job, status), job.digest
        )

    def _ticket(self, dispatch: Dispatch, source: HubJob, job: ResolvedJob) -> AnyTicket:
        owner = dispatch.spec.job.uid
        try:
            return self._intake.ticket(owner, source, job, dispatch.status)
        except Exception as error:
            return FailedTicket(owner, job.queue, source.namespace, 0, source.created, error)

    def _enter_without_job(
        self, dispatch: Dispatch, sites: Mapping[str, JobOnMember], deadlines: Deadlines
    ) -> None:
        """It wants nothing, and is charged for its pods until they are gone."""
        owner, status = dispatch.spec.job.uid, dispatch.status
        payer = accounting.Payer(
            owner, dispatch.key[0], deleted=dispatch.metadata.deletion_timestamp is not None
        )
        grants = self._scheduling.grants(owner, status.placement, sites)
        holdings = accounting.holdings_of(payer, status, sites, grants, deadlines)
        if not payer.deleted:
            # It takes no steps, so it can neither be preempted nor be counted on to go.
            holdings = [replace(each, stopping=True, out_of_reach=True) for each in holdings]
        self._scheduling.settle(owner, self._scheduling.ruling(owner))
        self._scheduling.enter(owner, holdings, None)

    async def _clean_up(self, dispatch: Dispatch, *, replaced: bool) -> None:
        """The job is gone. The finalizer keeps its Dispatch until every member that it visited is clean."""
        owner, deadlines, api = dispatch.spec.job.uid, Deadlines(time.time()), self._hub.api
        if not dispatch.metadata.deletion_timestamp:
            if await self._job_exists(dispatch):
                self._enter_without_job(dispatch, self._sites(dispatch), deadlines)
            else:
                await api.delete(DISPATCH, dispatch.name, dispatch.key[0], uid=dispatch.metadata.uid)
            return
        sites = self._sites(dispatch)
        self._enter_without_job(dispatch, sites, deadlines)
        self._writes.carry_out(JobContext(owner), None, sites, deadlines)
        waits = awaits_removed_member(dispatch.status, sites, deadlines)
        self._wake(dispatch.key, deadlines)
        if waits:
            return
        unclean = {name for name, site in sites.items() if not site.clean}
        if replaced and unclean and not any(sites[name].health.connected for name in unclean):
            # A new job of the same name needs this Dispatch's name, and must not wait for a silent member.
            await self.strays.bequeath(owner, unclean, leftover_of(dispatch))
        elif unclean:
            return
        if names.FINALIZER in dispatch.metadata.finalizers:
            self.strays.remember(owner)
            await self._drop_finalizer(dispatch)

    async def _drop_finalizer(self, dispatch: Dispatch) -> None:
        others = [each for each in dispatch.metadata.finalizers if each != names.FINALIZER]
        patch = {"metadata": {"finalizers": others, "resourceVersion": dispatch.metadata.resource_version}}
        try:
            await self._hub.api.patch(DISPATCH, dispatch.name, dispatch.key[0], patch)
        except NotFound:
            return
        self._reports.deleted(dispatch)

    async def _job_exists(self, dispatch: Dispatch) -> bool:
        """Read from the API server, since a cache that lags must not end a running job."""
        kind = dispatch_object.kind_of(dispatch)
        found = kind and await self._hub.api.find(job_resource(kind), dispatch.spec.job.name, dispatch.key[0])
        return bool(
            kind
            and found
            and not (job := HubJob(kind, found)).deleting
            and dispatch_object.belongs(dispatch, job)
        )

    def _dispatch_of(self, source: HubJob, stored: Dispatch | None) -> Dispatch | None:
        """None while the name is taken by the Dispatch of an earlier job."""
        if stored is None:
            return dispatch_object.new_dispatch(source, time.time())
        return dispatch_object.owned_by(stored, source) if dispatch_object.belongs(stored, source) else None

    def _sites(self, dispatch: Dispatch, *others: str) -> dict[str, JobOnMember]:
        status = dispatch.status
        placed = (status.placement.cluster,) if status.placement else ()
        return self._fleet.job_on_members(dispatch.spec.job.uid, (*status.visited, *placed, *others))

    def _recorded(self, key: Key) -> str:
        owner, _ = self._unrecorded.pop(key)
        del self._unrecorded_keys[owner]
        return owner

    def _wake(self, key: Key, deadlines: Deadlines) -> None:
        if deadlines.wake_at is not None:
            self._queue.add_after(key, deadlines.wake_at - time.time())

    def _touch_owner(self, owner: str) -> None:
        if key := self._hub.keys.get(owner):
            self._hasten(key)
        else:
            self.strays.touch(owner)

    def _hasten(self, key: Key) -> None:
        """A job that has run may have to move, and passes everybody. A first start passes only its own."""
        dispatch = self._hub.unfinished.get(key)
        if dispatch and dispatch.status.data_cluster:
            self._queue.add(key, urgent=True)
        else:
            self._queue.expedite(key)

    def _revisit_owner(self, owner: str) -> None:
        if key := self._hub.keys.get(owner):
            self._queue.revisit(key)
        else:
            self.strays.touch(owner)

    def _on_ruling(self, owner: str) -> None:
        if key := self._hub.keys.get(owner) or self._unrecorded_keys.get(owner):
            ruling = self._scheduling.ruling(owner)
            if ruling.offer or ruling.preemption or self._scheduling.holds(owner):
                self._hasten(key)
            elif key in self._unrecorded:
                self._queue.add(key)
            else:
                self._queue.revisit(key)

    def _on_member(self, name: str) -> None:
        for key in self._hub.dispatches_on(name):
            self._hasten(key)
        for owner in self._fleet.jobs_on(name):
            self._touch_owner(owner)
        for namespace in self._intake.overridden_in:
            self.touch_namespace(namespace)

    def _on_configuration(self, changed: ConfigObject) -> None:
        for key in self._hub.jobs_in(changed.namespace):
            references = self._hub.jobs[key].sizing.references
            if any(each.name == changed.name or each.kind == "ServiceAccount" for each in references):
                self._queue.add(key)
