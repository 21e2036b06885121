"""What is there: objects on members, their nodes' GPUs, and the queues of every dialect."""

import asyncio
import time
from collections.abc import Mapping

from dispatcher.api.base import Metadata
from dispatcher.api.queue import FleetQueue, FleetQueueSpec
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.controllers.statuses import queue_status
from dispatcher.cycle import QueueReport
from dispatcher.planning.snapshot.cluster import NodeUsage
from dispatcher.query.answers import Listing, NodeGpus
from dispatcher.query.listing import list_on
from dispatcher.query.objects import QuerySpec
from dispatcher.query.questions import GetQuestion
from jobkinds.quantity import format_quantity


async def objects(sources: QueryContext, query: QuerySpec, question: GetQuestion) -> list[Listing]:
    async def on(member: MemberConnection) -> Listing:
        if not (member.api and member.connected):
            return Listing(
                cluster=member.name, error=f"{member.probe_state.contact}; see `dispatcher clusters`"
            )
        return await list_on(member.api, member.name, query, question)

    members = [sources.member(name) for name in sorted(set(question.members or sources.fleet.members))]
    return await asyncio.gather(*map(on, members))


async def nodes(sources: QueryContext) -> list[NodeGpus]:
    found: list[NodeGpus] = []
    for name, cluster in sorted(sources.fleet.clusters.items()):
        found += (
            _node(name, use)
            for use in cluster.usage()
            if _gpus(use.node.allocatable) and not use.node.virtual
        )
        await asyncio.sleep(0)  # A large fleet's map must not hold up dispatching.
    return found


def queues(sources: QueryContext) -> list[FleetQueue]:
    """As of now. One that comes from Kube-Queue's objects is shown as the FleetQueue that it amounts to."""
    sources.scheduling.prepare()
    stored, now = sources.hub.queues.items, time.time()
    reports = sources.scheduling.scheduler.report()
    found = (
        (stored.get(("", name)) or _as_fleet_queue(name, report), report) for name, report in reports.items()
    )
    return [queue.replace(status=queue_status(queue, report, now)) for queue, report in found]


def _as_fleet_queue(name: str, report: QueueReport) -> FleetQueue:
    guaranteed, limit = (
        {resource: format_quantity(resource, amount) for resource, amount in amounts.items()}
        for amounts in (report.guaranteed, report.limit)
    )
    spec = FleetQueueSpec(parent=report.parent, guaranteed=guaranteed, limit=limit)
    return FleetQueue(metadata=Metadata(name=name), spec=spec)


def _node(cluster: str, use: NodeUsage) -> NodeGpus:
    node = use.node
    return NodeGpus(
        cluster=cluster,
        name=node.name,
        total=_gpus(node.allocatable),
        used=_gpus(use.used),
        reserved=_gpus(use.reserved),
        state="Reclaiming"
        if node.reclaim_pending
        else "NotReady"
        if not node.ready
        else "Cordoned"
        if node.unschedulable
        else "Ready",
        spot=node.spot,
        zone=node.labels.get("topology.kubernetes.io/zone"),
    )


def _gpus(amounts: Mapping[str, int]) -> int:
    return sum(amount for name, amount in amounts.items() if name.endswith("/gpu"))
