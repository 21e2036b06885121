"""Gets the core's actions carried out. No job waits for another's member, nor for its own other one."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Mapping

from dispatcher.api.dispatch import DispatchStatus, Placement
from dispatcher.api.settings import Settings
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.jobs.actions import JobContext, MemberActions, deletion_in
from dispatcher.controllers.jobs.resolver import JobResolver
from dispatcher.controllers.members.cache import MemberCache
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.queues.scheduler_loop import SchedulerLoop
from dispatcher.kube.errors import ApiError, Conflict, NotFound
from dispatcher.kube.health import Scope
from dispatcher.lifecycle.actions import Action, CreateCopy, UpdateDependencies
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.member_sync import actions_for
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.lifecycle.scheduling.grants import asks

log = logging.getLogger(__name__)

_FIRST_RETRY, _LONGEST_RETRY = 0.05, 5.0
_GROWTH_RETRY_SECONDS = 2


class ActionExecutor:
    def __init__(
        self,
        hub: HubCache,
        fleet: MemberManager,
        intake: JobResolver,
        scheduling: SchedulerLoop,
        settings: Settings,
        done: Callable[[str], None],
    ) -> None:
        self._hub, self._fleet, self._intake, self._scheduling = hub, fleet, intake, scheduling
        self._settings, self._done = settings, done
        self._tasks: set[asyncio.Task[None]] = set()
        self._pauses: dict[tuple[str, str], float] = {}

    def carry_out(
        self,
        subject: JobContext,
        status: DispatchStatus | None,
        sites: Mapping[str, JobOnMember],
        deadlines: Deadlines,
    ) -> None:
        """`sites` must be those that the status was decided on: a newer copy may hold a result."""
        owner = subject.owner
        tenant = (subject.source.namespace, status.queue) if subject.source and status else None
        live = [] if status is None or status.phase.finished else [status.placement, status.next]
        placements = [placement for placement in live if placement]
        for name, site in sites.items():
            member = self._fleet.members.get(name)
            if member is None or (view := member.cache) is None:
                continue
            here = [placement for placement in placements if placement.cluster == name]
            actions = actions_for(owner, status, name, site, deadlines) or self._resupply(
                owner, here, site, view
            )
            actions = self._in_turn(member, owner, tenant, here, actions, site, deadlines)
            if status and status.placement and any(map(asks, actions)):
                actions = self._scheduling.consented(owner, status.placement, site, actions)
                if self._scheduling.held_back(owner):
                    deadlines.reached(deadlines.now + _GROWTH_RETRY_SECONDS)
            if actions := [
                each for each in actions if deletion_in(each) not in view.objects_of(owner).deleted
            ]:
                self._start(member, view, subject, actions)
            elif not site.busy and (name, owner) in self._pauses:
                del self._pauses[name, owner]
                member.task_health.recover(owner)
            view.nodes.watch_node_leases(owner, any(placement.failing_since for placement in here))
            view.prune(owner, {placement.serial for placement in here}, deadlines.now)

    def get_ahead(self, subject: JobContext, action: CreateCopy) -> None:
        member = self._fleet.members[action.placement.cluster]
        assert member.cache
        self._start(member, member.cache, subject, [action])

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _in_turn(
        self,
        member: MemberConnection,
        owner: str,
        tenant: Hashable,
        here: list[Placement],
        actions: list[Action],
        site: JobOnMember,
        deadlines: Deadlines,
    ) -> list[Action]:
        admitted = actions if member.window.admits(owner, tenant, here, site, deadlines) else []
        admitted = member.junctions.admitted(owner, admitted, site, deadlines)
        for called in (member.window.called, member.junctions.called):
            while called:
                self._done(called.pop(0))
        return admitted

    def _resupply(
        self, owner: str, here: list[Placement], site: JobOnMember, view: MemberCache
    ) -> list[Action]:
        if site.busy or not (here and here[0].running_at and site.health.connected):
            return []
        outdated = tuple(
            name
            for name in view.config.used_by.get(owner, ())
            if (on_hub := self._hub.config_object(*name))
            and on_hub.digest != view.cluster.inventory[name].digest
        )
        return [UpdateDependencies(here[0], outdated)] if outdated else []

    def _start(
        self, member: MemberConnection, view: MemberCache, subject: JobContext, actions: list[Action]
    ) -> None:
        """The member counts as busy for the job until they have all ended. Then it gets another step."""
        assert member.api
        member.writing.add(subject.owner)
        batch = MemberActions(self._hub, self._intake, self._settings, member, member.api, view, subject)
        task = asyncio.create_task(self._run(member, batch, actions))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self, member: MemberConnection, batch: MemberActions, actions: list[Action]) -> None:
        key = member.name, batch.owner
        try:
            results = await asyncio.gather(*map(batch.perform, actions), return_exceptions=True)
            pause = self._pauses.pop(key, _FIRST_RETRY)
            if error := next((each for each in results if isinstance(each, Exception)), None):
                self._report(member, batch.owner, error)
                self._pauses[key] = min(2 * pause, _LONGEST_RETRY)
                member.writing.discard(batch.owner)
                member.resting.add(batch.owner)
                self._done(batch.owner)
                await asyncio.sleep(pause)
            else:
                member.task_health.recover(batch.owner)
        finally:
            member.writing.discard(batch.owner)
            member.resting.discard(batch.owner)
            self._done(batch.owner)

    def _report(self, member: MemberConnection, owner: str, error: Exception) -> None:
        if isinstance(error, ApiError):
            level = logging.DEBUG if isinstance(error, Conflict | NotFound) else logging.WARNING
            log.log(level, "A write to %s failed: %s", member.name, error)
        else:
            job = "/".join(self._hub.keys.get(owner, (owner,)))
            member.task_health.fail(owner, Scope.OBJECT, f"the writes for {job}", error)
