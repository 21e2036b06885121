"""Keeps a job's pods charged when its Dispatch goes before they do.

That happens when a new job needs the name while a member is silent, and when somebody removes our finalizer.
"""

import time
from dataclasses import replace

from dispatcher.api.dispatch import Dispatch, DispatchStatus
from dispatcher.api.member import Leftover
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.queues.scheduler_loop import SchedulerLoop
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.scheduling.accounting import Payer, holdings_of


def leftover_of(dispatch: Dispatch) -> Leftover | None:
    status = dispatch.status
    if status.placement is None:
        return None
    placement = status.placement.replace(
        roles=tuple(r.replace(tolerations=()) for r in status.placement.roles)
    )
    if status.phase.finished:
        placement = placement.replace(roles=())
    return Leftover(owner=dispatch.spec.job.uid, queue=status.queue, placement=placement)


class DeletedJobs:
    def __init__(self, hub: HubCache, fleet: MemberManager, scheduling: SchedulerLoop) -> None:
        self._hub, self._fleet, self._scheduling = hub, fleet, scheduling
        self._known: dict[str, Leftover] = {}
        self._queue: WorkQueue[str] = WorkQueue()

    def listen(self) -> None:
        self._hub.dispatch_changed.listen(self._on_dispatch)
        self._fleet.job_changed.listen(lambda owner: self._queue.add(owner) if owner in self._known else None)
        self._fleet.member_changed.listen(self._on_member)

    def enter_all(self) -> None:
        for member in self._fleet.members.values():
            for leftover in member.record.status.leftovers:
                self._known[leftover.owner] = leftover
                self._enter(leftover.owner)

    async def run(self) -> None:
        await self._queue.run(self._reconcile, workers=1)

    def _on_dispatch(self, dispatch: Dispatch) -> None:
        owner = dispatch.spec.job.uid
        if owner in self._hub.keys:
            if owner in self._known:
                self._queue.add(owner)
            return
        if leftover := leftover_of(dispatch):
            self._known[owner] = leftover
            self._enter(owner)
        self._scheduling.forget(owner)

    def _on_member(self, name: str) -> None:
        for owner, leftover in self._known.items():
            if leftover.placement.cluster == name:
                self._queue.add(owner)

    async def _reconcile(self, owner: str) -> None:
        if owner in self._known:
            self._enter(owner)

    def _enter(self, owner: str) -> None:
        leftover, deadlines = self._known[owner], Deadlines(time.time())
        placement = leftover.placement
        sites = self._fleet.job_on_members(owner, [placement.cluster])
        site = sites[placement.cluster]
        status = DispatchStatus(queue=leftover.queue, placement=placement)
        # Only a copy that we are to delete will give its room back.
        member = self._fleet.members.get(placement.cluster)
        doomed = site.copy is None or (member is not None and owner in member.record.status.unwanted)
        # A MemberCluster that was deleted may be applied again.
        awaited = member is not None or not deadlines.reached(site.health.since + placement.loss_seconds)
        holdings = [
            replace(each, key=f"{owner}/{each.serial}", out_of_reach=each.out_of_reach or not doomed)
            for each in holdings_of(Payer(owner, "", deleted=True), status, sites, {}, deadlines)
            if each.key == owner and owner not in self._hub.keys and awaited
        ]
        self._scheduling.enter(f"{owner}/leftover", holdings, None)
        if deadlines.wake_at is not None:
            self._queue.add_after(owner, deadlines.wake_at - deadlines.now)
        # A member that was written off may come back with the pods.
        if not holdings and (site.health.connected or not awaited or owner in self._hub.keys):
            del self._known[owner]
