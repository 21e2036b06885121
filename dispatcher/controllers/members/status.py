"""The status of MemberClusters."""

import time
from collections.abc import Callable
from itertools import chain

from dispatcher.api.base import Condition, with_condition
from dispatcher.api.member import DEGRADED, Contact, MemberClusterStatus
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.kube.health import Health, Scope
from dispatcher.kube.workqueue import WorkQueue
from jobkinds.quantity import format_quantity, format_resources

_HEARTBEAT_SECONDS = 60
# Numbers that move with every pod are written at this pace. A change of contact is written at once.
_PACE_SECONDS = 1.0
_MOST_ORPHANS = 100
_CONNECTING_SECONDS = 10


class MemberStatusWriter:
    """Writes a MemberCluster's status when it differs from what its connection shows."""

    def __init__(
        self, hub: HubCache, fleet: MemberManager, orphans_on: Callable[[MemberConnection], tuple[str, ...]]
    ) -> None:
        self._hub, self._fleet, self._orphans_on = hub, fleet, orphans_on
        self._queue: WorkQueue[str] = WorkQueue()

    async def run(self) -> None:
        self.resync()
        await self._queue.run(self._write, workers=4)

    def resync(self) -> None:
        for name in self._fleet.members:
            self._queue.add(name)

    def on_member(self, name: str) -> None:
        self._queue.add(name)

    def on_room(self, name: str) -> None:
        self._queue.add_after(name, _PACE_SECONDS)

    async def _write(self, name: str) -> None:
        member = self._fleet.members.get(name)
        if member is None or (member.record.ready and _is_just_connecting(member)):
            return
        if (status := self._status_of(member, time.time())).to_json() != member.record.status.to_json():
            await self._hub.members.replace_status(member.record.replace(status=status).to_json())

    def _status_of(self, member: MemberConnection, now: float) -> MemberClusterStatus:
        old, probes, cluster = member.record.status, member.probe_state, member.cluster
        ready = Condition.of("Ready", member.connected, probes.contact.value, probes.message, now)
        unbroken = member.connected and old.silent_since is None
        recent = unbroken and now - (old.last_contact or 0) < _HEARTBEAT_SECONDS
        status = old.replace(
            conditions=with_condition(self._with_degraded(member, now), ready),
            last_contact=old.last_contact if recent else probes.last_contact,
            silent_since=probes.silent_since,
        )
        if not member.connected:
            return status
        unwanted = tuple(uid for uid in old.unwanted if member.has_objects_of(uid) or uid in self._hub.keys)
        return status.replace(
            version=member.version,
            kinds=tuple(sorted(cluster.kinds)),
            capacity=format_resources(cluster.capacity),
            free={name: format_quantity(name, max(0, cluster.free[name])) for name in cluster.capacity},
            nodes=len(cluster.nodes),
            free_nodes=cluster.free_whole_nodes,
            orphans=self._orphans_on(member)[:_MOST_ORPHANS],
            unwanted=unwanted,
            leftovers=tuple(each for each in old.leftovers if each.owner in unwanted),
        )

    def _with_degraded(self, member: MemberConnection, now: float) -> tuple[Condition, ...]:
        """The conditions, with Degraded up to date.

        Whoever may read members may not see every namespace, so skipped objects aren't named.
        """
        conditions, hub = member.record.status.conditions, self._hub.task_health
        skipped = len(member.task_health.failing(Scope.OBJECT))
        problems = {
            "TaskFailing": [*_crashes(member.task_health, ""), *_crashes(hub, "on the hub, ")],
            "KindUnwatched": [f"can't watch {each}" for each in sorted({r.plural for r in member.unwatched})],
            "ObjectSkipped": [f"{skipped} of its objects skipped"] if skipped else [],
        }
        if not (reason := next((name for name, found in problems.items() if found), None)):
            return tuple(each for each in conditions if each.type != DEGRADED)
        message = "; ".join([*chain(*problems.values()), "see `dispatcher doctor`"])
        return with_condition(conditions, Condition.of(DEGRADED, True, reason, message, now))


def _is_just_connecting(member: MemberConnection) -> bool:
    """While a new controller connects, the status that was last written is the best that anybody knows."""
    probes = member.probe_state
    recent = time.time() - probes.since < _CONNECTING_SECONDS
    return probes.contact is Contact.CONNECTING and recent and not member.task_health.failing(Scope.TASK)


def _crashes(health: Health, where: str) -> list[str]:
    down = {each.subject for each in health.failing(Scope.TASK)}
    restarted = {each.subject for each in health.restarted()} - down
    crashed = [f"{where}{name} crashed" for name in sorted(down)]
    return crashed + [f"{where}{name} was restarted" for name in sorted(restarted)]
