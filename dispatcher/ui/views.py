"""The JSON that the page is sent. It is private to the page, and may change."""

import json
import secrets
import threading
from collections.abc import Iterable
from contextlib import suppress

from dispatcher.api.member import MemberCluster
from dispatcher.api.queue import FleetQueue
from dispatcher.client.fleet import in_tree_order
from dispatcher.client.jobs import JobStatus
from dispatcher.query.answers import NodeGpus
from jobkinds.gang import Json
from jobkinds.quantity import parse_quantity

_LONGEST_REASON = 200


class JobTable:
    """The jobs' rows, which one thread writes and many read. Each is encoded once, so polls are cheap."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str], str] = {}
        self._lock = threading.Lock()
        self._version = secrets.token_hex(8)

    def update(self, status: JobStatus, deleted: bool = False) -> None:
        key = status.namespace, status.kind, status.name
        row = json.dumps(status.to_json() | {"reason": status.reason[:_LONGEST_REASON]})
        with self._lock:
            if deleted:
                self._rows.pop(key, None)
            else:
                self._rows[key] = row
            self._version = secrets.token_hex(8)

    def since(self, version: str) -> str:
        """JSON, without `jobs` if the asker has this version already."""
        with self._lock:
            jobs = "" if version == self._version else f', "jobs": [{",".join(self._rows.values())}]'
            return f'{{"version": "{self._version}"{jobs}}}'


def member_views(members: Iterable[MemberCluster], nodes: Iterable[NodeGpus], now: float) -> list[Json]:
    by_member: dict[str, list[Json]] = {}
    for node in sorted(nodes, key=lambda node: (len(node.name), node.name)):
        by_member.setdefault(node.cluster, []).append(node.to_json() | {"free": node.free})
    return [_member(member, now) | {"nodes": by_member.get(member.name, [])} for member in members]


def _member(member: MemberCluster, now: float) -> Json:
    spec, ready = member.spec, member.ready
    marks = {
        "Draining": spec.drain,
        "Cordoned": spec.unschedulable and not spec.drain,
        "On hold": (spec.hold_until or 0) > now,
        "Orphans": member.status.orphans,
    }
    return {
        "name": member.name,
        "contact": ready.reason if ready else "Connecting",
        "message": ready.message if ready else "",
        "marks": [mark for mark, applies in marks.items() if applies],
        "nodeCount": member.status.nodes,
    }


def queue_views(queues: Iterable[FleetQueue]) -> list[Json]:
    return [_queue(queue) | {"depth": depth} for depth, queue in in_tree_order(queues)]


def _queue(queue: FleetQueue) -> Json:
    spec, status = queue.spec, queue.status
    resources = {*spec.guaranteed, *spec.limit, *(name for name in status.used if name.endswith("/gpu"))}
    devices_first = sorted(resources, key=lambda name: ("/" not in name, name))
    return {
        "name": queue.name,
        "running": status.running,
        "waiting": status.waiting,
        "problem": next((each.message for each in status.conditions if each.status == "False"), None),
        "shares": [_share(queue, name) for name in devices_first],
    }


def _share(queue: FleetQueue, resource: str) -> Json:
    share: Json = {"resource": resource, "used": {"text": "0", "amount": 0}}
    parts = {"used": queue.status.used, "guaranteed": queue.spec.guaranteed, "limit": queue.spec.limit}
    for part, quantities in parts.items():
        with suppress(KeyError, ValueError):
            text = quantities[resource]
            share[part] = {"text": text, "amount": parse_quantity("cpu", text)}
    return share
