"""The values of the gauges, read from the caches at each scrape."""

from collections import Counter
from collections.abc import Mapping

from dispatcher.api.dispatch import Phase
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.kube.health import Health, Scope
from dispatcher.telemetry import Readings
from jobkinds.resources import CPU
from queues.visibility import QueueReport


def leader_readings(
    hub: HubCache, fleet: MemberManager, reports: Mapping[str, QueueReport], now: float
) -> Readings:
    members = fleet.members.values()
    jobs: Counter[tuple[str, str]] = Counter({(name, Phase.QUEUED.value): 0 for name in reports})
    oldest, counts = dict.fromkeys(reports, 0.0), hub.job_counts
    for (named, phase), since in counts.jobs.items():
        # Anybody can name a queue that doesn't exist, and labels must stay bounded.
        queue = named if named in reports else "unknown"
        jobs[queue, phase.value] += len(since)
        if phase is Phase.QUEUED:
            oldest[queue] = max(oldest.get(queue, 0), now - min(since.values()))
    recovering = now - min([now, *counts.disrupted_at.values()])
    return {
        "jobs": [(count, {"queue": queue, "phase": phase}) for (queue, phase), count in jobs.items()],
        "queue_oldest_wait_seconds": [(seconds, {"queue": queue}) for queue, seconds in oldest.items()],
        "oldest_failover_seconds": [(recovering, {})],
        "queue_used": [row for name, each in reports.items() for row in _by_resource(each.usage, queue=name)],
        "member_ready": [
            (m.connected, {"cluster": m.name, "reason": m.probe_state.contact.value}) for m in members
        ],
        "member_silent_seconds": [
            (now - (m.probe_state.silent_since or now), {"cluster": m.name}) for m in members
        ],
        "member_maintenance": [
            (m.cluster.unschedulable or m.health.hold_until > now, {"cluster": m.name}) for m in members
        ],
        "member_capacity": [row for m in members for row in _by_resource(m.cluster.capacity, cluster=m.name)],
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
            *_failing("hub", hub.task_health, len(hub.kinds.errors)),
            *(row for m in members for row in _failing(m.name, m.task_health, len(m.unwatched))),
        ],
        "leader": [(1, {})],
    }


def _failing(cluster: str, health: Health, unwatched: int) -> list[tuple[float, dict[str, str]]]:
    counts = {scope.value: len(health.failing(scope)) for scope in Scope} | {"kind": unwatched}
    return [(count, {"cluster": cluster, "scope": scope}) for scope, count in counts.items()]


def _by_resource(amounts: Mapping[str, int], **labels: str) -> list[tuple[float, dict[str, str]]]:
    return [(n / 1000 if name == CPU else n, labels | {"resource": name}) for name, n in amounts.items()]
