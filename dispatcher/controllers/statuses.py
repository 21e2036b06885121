"""The status of MemberClusters and FleetQueues, and the gauges. Nothing is written unless it changed."""

import time
from collections import Counter
from collections.abc import Mapping
from functools import partial

from dispatcher.api.base import Condition, with_condition
from dispatcher.api.dispatch import Phase
from dispatcher.api.member import DEGRADED, Contact, MemberClusterStatus
from dispatcher.api.queue import FleetQueue, FleetQueueStatus
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.jobs.orphans import OrphanCollector
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.queues.scheduler_loop import SchedulerLoop
from dispatcher.cycle import QueueReport
from dispatcher.kube.errors import ApiError
from dispatcher.kube.health import Health, Scope
from dispatcher.kube.scheme import FLEET_QUEUE, MEMBER_CLUSTER
from dispatcher.kube.supervision import isolated, supervise_all
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.telemetry import Readings
from jobkinds.quantity import format_quantity, format_resources
from jobkinds.resources import CPU

_HEARTBEAT_SECONDS = 60
# Numbers that move with every pod are written at this pace. A change of contact is written at once.
_PACE_SECONDS = 1.0
_MOST_ORPHANS = 100
_CONNECTING_SECONDS = 10


class Statuses:
    def __init__(
        self, hub: HubCache, fleet: MemberManager, scheduling: SchedulerLoop, strays: OrphanCollector
    ) -> None:
        self._hub, self._fleet, self._scheduling, self._strays = hub, fleet, scheduling, strays
        self._members: WorkQueue[str] = WorkQueue()
        self._queues: WorkQueue[None] = WorkQueue()

    async def run(self) -> None:
        fleet, hub = self._fleet, self._hub
        fleet.member_changed.listen(self._members.add)
        fleet.room_changed.listen(lambda name: self._members.add_after(name, _PACE_SECONDS))
        hub.dispatch_changed.listen(lambda _: self._queues.add_after(None, _PACE_SECONDS))
        hub.queue_changed.listen(self._on_queue)
        self._scheduling.charged.listen(lambda _: self._queues.add_after(None, _PACE_SECONDS))
        self.refresh()
        await supervise_all(
            {
                "the members' statuses": partial(self._members.run, self._write_member, 4),
                "the queues' statuses": partial(self._queues.run, self._write_queues, 1),
            }
        )

    def _on_queue(self, queue: FleetQueue) -> None:
        self._hub.task_health.recover((self, queue.name))
        self._queues.add_after(None, 0.1)

    def refresh(self) -> None:
        for name in self._fleet.members:
            self._members.add(name)
        self._queues.add(None)

    def readings(self, now: float) -> Readings:
        members, reports = self._fleet.members.values(), self._scheduling.cache.scheduler.report()
        jobs: Counter[tuple[str, str]] = Counter({(name, Phase.QUEUED.value): 0 for name in reports})
        oldest, tally = dict.fromkeys(reports, 0.0), self._hub.job_counts
        for (named, phase), since in tally.jobs.items():
            # Anybody can name a queue that doesn't exist, and labels must stay bounded.
            queue = named if named in reports else "unknown"
            jobs[queue, phase.value] += len(since)
            if phase is Phase.QUEUED:
                oldest[queue] = max(oldest.get(queue, 0), now - min(since.values()))
        recovering = now - min([now, *tally.disrupted_at.values()])
        return {
            "jobs": [(count, {"queue": queue, "phase": phase}) for (queue, phase), count in jobs.items()],
            "queue_oldest_wait_seconds": [(seconds, {"queue": queue}) for queue, seconds in oldest.items()],
            "oldest_failover_seconds": [(recovering, {})],
            "queue_used": [
                row for name, each in reports.items() for row in _by_resource(each.usage, queue=name)
            ],
            "member_ready": [
                (m.connected, {"cluster": m.name, "reason": m.probe_state.contact.value}) for m in members
            ],
            "member_silent_seconds": [
                (now - (_silent_since(m) or now), {"cluster": m.name}) for m in members
            ],
            "member_maintenance": [
                (m.cluster.unschedulable or m.health.hold_until > now, {"cluster": m.name}) for m in members
            ],
            "member_capacity": [
                row for m in members for row in _by_resource(m.cluster.capacity, cluster=m.name)
            ],
            "member_free": [
                row
                for m in members
                for row in _by_resource(
                    {name: m.cluster.free[name] for name in m.cluster.capacity}, cluster=m.name
                )
            ],
            "member_orphans": [(len(m.record.status.orphans), {"cluster": m.name}) for m in members],
            "hub_suspect": [(any(m.hub_suspect for m in members), {})],
            "failing": [
                *_failing("hub", self._hub.task_health, len(self._hub.kinds.errors)),
                *(row for m in members for row in _failing(m.name, m.task_health, len(m.unwatched))),
            ],
            "leader": [(1, {})],
        }

    async def _write_member(self, name: str) -> None:
        member = self._fleet.members.get(name)
        if member is None or (member.record.ready and _is_just_connecting(member)):
            return
        if (status := self._member_status(member, time.time())).to_json() != member.record.status.to_json():
            body = member.record.replace(status=status).to_json()
            self._hub.members.apply_write(
                await self._hub.api.replace(MEMBER_CLUSTER, body, subresource="status")
            )

    def _member_status(self, member: MemberConnection, now: float) -> MemberClusterStatus:
        old, probe_state, cluster = member.record.status, member.probe_state, member.cluster
        ready = Condition(
            type="Ready",
            status="True" if member.connected else "False",
            reason=probe_state.contact.value,
            message=probe_state.message,
            last_transition_time=now,
        )
        recent = (
            member.connected
            and old.silent_since is None
            and now - (old.last_contact or 0) < _HEARTBEAT_SECONDS
        )
        status = old.replace(
            conditions=with_condition(self._with_degraded(member, now), ready),
            last_contact=old.last_contact if recent else probe_state.last_contact,
            silent_since=_silent_since(member),
        )
        if not member.connected:
            return status
        unwanted = tuple(
            owner for owner in old.unwanted if member.has_objects_of(owner) or owner in self._hub.keys
        )
        return status.replace(
            version=member.version,
            kinds=tuple(sorted(cluster.kinds)),
            capacity=format_resources(cluster.capacity),
            free={name: format_quantity(name, max(0, cluster.free[name])) for name in cluster.capacity},
            nodes=len(cluster.nodes),
            free_nodes=cluster.free_whole_nodes,
            orphans=self._strays.orphans_on(member)[:_MOST_ORPHANS],
            unwanted=unwanted,
            leftovers=tuple(each for each in old.leftovers if each.owner in unwanted),
        )

    def _with_degraded(self, member: MemberConnection, now: float) -> tuple[Condition, ...]:
        """Whoever may read members may not see every namespace, so skipped objects aren't named."""
        conditions, hub = member.record.status.conditions, self._hub.task_health
        skipped = len(member.task_health.failing(Scope.OBJECT))
        troubles = {
            "TaskFailing": [*_crashes(member.task_health, ""), *_crashes(hub, "on the hub, ")],
            "KindUnwatched": [f"can't watch {each}" for each in sorted({r.plural for r in member.unwatched})],
            "ObjectSkipped": [f"{skipped} of its objects skipped"] if skipped else [],
        }
        if not (reason := next((name for name, found in troubles.items() if found), None)):
            return tuple(each for each in conditions if each.type != DEGRADED)
        message = "; ".join(
            [*(each for found in troubles.values() for each in found), "see `dispatcher doctor`"]
        )
        degraded = Condition(
            type=DEGRADED, status="True", reason=reason, message=message, last_transition_time=now
        )
        return with_condition(conditions, degraded)

    async def _write_queues(self, _: None) -> None:
        reports, now = self._scheduling.cache.scheduler.report(), time.time()
        for queue in list(self._hub.queues.items.values()):
            if queue.name in reports:
                with isolated((self, queue.name), f"the status of FleetQueue {queue.name}"):
                    await self._write_queue(queue, reports[queue.name], now)

    async def _write_queue(self, queue: FleetQueue, report: QueueReport, now: float) -> None:
        if (status := queue_status(queue, report, now)) != queue.status:
            body = queue.replace(status=status).to_json()
            try:
                self._hub.queues.apply_write(
                    await self._hub.api.replace(FLEET_QUEUE, body, subresource="status")
                )
            except ApiError:
                self._queues.add_after(None, _PACE_SECONDS)


def queue_status(queue: FleetQueue, report: QueueReport, now: float) -> FleetQueueStatus:
    def quantities(amounts: Mapping[str, int]) -> dict[str, str]:
        return {
            name: format_quantity(report.resources.get(name, name), n) for name, n in amounts.items() if n
        }

    problem = report.problem
    valid = Condition(
        type="Valid",
        status="False" if problem else "True",
        reason=problem.code if problem else "Valid",
        message="; ".join(filter(None, (problem.message, problem.remedy))) if problem else "",
        last_transition_time=now,
    )
    return FleetQueueStatus(
        conditions=with_condition(queue.status.conditions, valid),
        used=quantities(report.usage),
        borrowed=quantities(report.borrowed),
        running=report.running,
        waiting=report.waiting,
    )


def _is_just_connecting(member: MemberConnection) -> bool:
    """For that moment, what was last written is the best that anybody knows."""
    probe_state = member.probe_state
    recent = time.time() - probe_state.since < _CONNECTING_SECONDS
    return probe_state.contact is Contact.CONNECTING and recent and not member.task_health.failing(Scope.TASK)


def _crashes(health: Health, where: str) -> list[str]:
    down = {each.subject for each in health.failing(Scope.TASK)}
    restarted = {each.subject for each in health.restarted()} - down
    return [
        *(f"{where}{name} crashed" for name in sorted(down)),
        *(f"{where}{name} was restarted" for name in sorted(restarted)),
    ]


def _failing(cluster: str, health: Health, unwatched: int) -> list[tuple[float, dict[str, str]]]:
    counts = {scope.value: len(health.failing(scope)) for scope in Scope} | {"kind": unwatched}
    return [(count, {"cluster": cluster, "scope": scope}) for scope, count in counts.items()]


def _silent_since(member: MemberConnection) -> float | None:
    return member.probe_state.since if member.probe_state.contact is Contact.SILENT else None


def _by_resource(amounts: Mapping[str, int], **labels: str) -> list[tuple[float, dict[str, str]]]:
    return [(n / 1000 if name == CPU else n, labels | {"resource": name}) for name, n in amounts.items()]
