"""What carries our marks on a member, but has no Dispatch.

A hub restored from a backup doesn't know its newest jobs, so a stray that has run is reported and left alone.
One is removed only if we know that its job was deleted, or if it holds nothing but room.
"""

import time
from collections import OrderedDict
from collections.abc import Iterable

from dispatcher.api.member import Leftover
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.jobs.actions import JobContext
from dispatcher.controllers.jobs.executor import ActionExecutor
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.kube.scheme import MEMBER_CLUSTER
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.observe.pods import PodStage
from dispatcher.lifecycle.observe.snapshot import JobOnMember

# Enough to outlast a deposed leader's last writes.
_DELETIONS_REMEMBERED = 1000


class OrphanCollector:
    def __init__(self, hub: HubCache, fleet: MemberManager, writes: ActionExecutor) -> None:
        self._hub, self._fleet, self._writes = hub, fleet, writes
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self._queue: WorkQueue[str] = WorkQueue()

    async def run(self) -> None:
        await self._queue.run(self._reconcile, workers=1)

    def touch(self, owner: str) -> None:
        self._queue.add(owner)

    def remember(self, owner: str) -> None:
        self._deleted[owner] = None
        if len(self._deleted) > _DELETIONS_REMEMBERED:
            self._deleted.popitem(last=False)

    async def bequeath(self, owner: str, members: Iterable[str], leftover: Leftover | None) -> None:
        """Leaves the duty to clean up with the members' own objects."""
        for name in members:
            record = self._fleet.members[name].record
            if owner not in record.status.unwanted:
                status = record.status.replace(unwanted=(*record.status.unwanted, owner))
                if leftover and leftover.placement.cluster == name:
                    status = status.replace(leftovers=(*status.leftovers, leftover))
                updated = record.replace(status=status)
                self._hub.members.apply_write(
                    await self._hub.api.replace(MEMBER_CLUSTER, updated.to_json(), subresource="status")
                )

    def orphans_on(self, member: MemberConnection) -> tuple[str, ...]:
        copies = (traces.copy for traces in member.cache.jobs.values()) if member.cache else ()
        unknown = (copy for copy in copies if copy and copy.owner not in self._hub.keys)
        return tuple(
            sorted(
                f"{c.kind.kind} {c.namespace}/{c.name}"
                for c in unknown
                if not self._unwanted(member, c.owner)
            )
        )

    def _unwanted(self, member: MemberConnection, owner: str) -> bool:
        return (
            owner in self._deleted
            or owner in member.record.status.unwanted
            or not _has_run(member.job_on_member(owner))
        )

    async def _reconcile(self, owner: str) -> None:
        if owner in self._hub.keys:
            return
        deadlines = Deadlines(time.time())
        sites = self._fleet.job_on_members(owner)
        unwanted = {
            name: site for name, site in sites.items() if self._unwanted(self._fleet.members[name], owner)
        }
        self._writes.carry_out(JobContext(owner), None, unwanted, deadlines)
        if deadlines.wake_at:
            self._queue.add_after(owner, deadlines.wake_at - deadlines.now)


def _has_run(site: JobOnMember) -> bool:
    released = any(pod.stage is not PodStage.GATED and not pod.placeholder for pod in site.pods)
    return site.copy is not None and (released or site.copy.outcome.state.terminal)
