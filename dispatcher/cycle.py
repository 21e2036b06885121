"""One scheduling cycle: the queues joined to the planner, for the controller and the simulator alike.

A Scheduler keeps nothing that can't be told to it again: after a restart, `set_queues`, `hold` and `want`
rebuild it. Every call is idempotent and cheap, and the work is done in `cycle`.
"""

import json
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from dispatcher.planning.cluster import Cluster
from dispatcher.planning.demand import Demand
from dispatcher.planning.plan import Obstacle, Plan
from dispatcher.planning.planner import plan
from jobkinds.resources import PODS, Resources
from queues import Flavor, QueueSpec, standing
from queues.admission import Admission
from queues.model import Delay, Preempt, Reason, Refusal, Request, Spot, Start, Tenant, Verdict
from queues.standing import QueueReport
from queues.tree import devices

__all__ = [
    "Admit",
    "Decision",
    "Holding",
    "Place",
    "Preempt",
    "QueueReport",
    "QuotaTicket",
    "Scheduler",
    "Standing",
    "Ticket",
    "Wait",
]


@dataclass(frozen=True, slots=True)
class Ticket:
    """A job that wants room. If it also holds some, it is getting a replacement, ahead of all new jobs."""

    demand: Demand
    queue: str
    created: float
    expected_seconds: float | None = None
    """The gang's own deadline serves when this is absent or longer."""
    recovering: bool = False
    """It lost its room to a disruption, and is first in its queue. A preempted job only keeps its age."""
    may_preempt: bool = True


@dataclass(frozen=True, slots=True)
class QuotaTicket:
    """Work that another controller runs: it wants quota and no nodes."""

    key: str
    queue: str
    namespace: str
    priority: int
    created: float
    requests: Resources


@dataclass(frozen=True, slots=True)
class Holding:
    key: str
    queue: str
    namespace: str
    priority: int
    created: float
    started: float
    expected_seconds: float | None = None
    plan: Plan | None = None
    """None for an admitted QuotaTicket, which gives `usage` and is never preempted."""
    serial: int = 0
    usage: Resources | None = None
    """What an elastic job really holds now. None means what the plan says."""
    stopping: bool = False
    preempted_by: str | None = None


@dataclass(frozen=True, slots=True)
class Place:
    """The plan is booked on its Cluster and charged, and the job no longer waits."""

    key: str
    plan: Plan


@dataclass(frozen=True, slots=True)
class Admit:
    """A QuotaTicket is charged, and no longer waits."""

    key: str


@dataclass(frozen=True, slots=True)
class Wait:
    key: str
    obstacles: tuple[Obstacle, ...]


Decision = Place | Admit | Wait | Preempt


@dataclass(frozen=True, slots=True)
class Standing:
    position: int
    """In its own queue, from 1."""
    ahead: tuple[str, ...]
    """The first few of the jobs before it."""
    estimated_start: float | None
    obstacles: tuple[Obstacle, ...]


class Scheduler:
    def __init__(self, clusters: dict[str, Cluster]) -> None:
        self._fleet = _Fleet(clusters)
        self._admission = Admission(self._fleet)

    def set_queues(self, specs: Iterable[QueueSpec]) -> None:
        self._admission.set_queues(specs)

    def want(self, ticket: Ticket | QuotaTicket) -> None:
        self._admission.want(_request(ticket))

    def unwant(self, key: str) -> None:
        self._admission.unwant(key)

    def hold(self, holding: Holding) -> None:
        self._admission.hold(_tenant(holding))

    def release(self, key: str) -> None:
        self._admission.release(key)

    def room_changed(self, cluster: str) -> None:
        """Something on that member may help waiting jobs, or has changed why they wait."""
        self._admission.room_changed(cluster)

    def reconsider(self, key: str) -> None:
        self._admission.reconsider(key)

    def grant(self, key: str, extra: Resources) -> bool:
        """Whether a running job may grow by this much. If so it is charged, until the next `hold`."""
        return self._admission.grant(key, extra)

    def cycle(self, now: float, budget: int = 100) -> list[Decision]:
        """Give up to `budget` turns, each of which starts a job or finds why some like jobs must wait."""
        self._fleet.now = now
        return [_decision(verdict) for verdict in self._admission.cycle(now, budget)]

    @property
    def pending(self) -> bool:
        """Another cycle is needed at once."""
        return self._admission.pending

    @property
    def wake_at(self) -> float | None:
        """When a cycle is needed even if nothing happens."""
        return self._admission.wake_at

    def standing(self, key: str, now: float) -> Standing | None:
        """None for a job that doesn't wait."""
        self._fleet.now = now
        place = standing.place(self._admission, key, now)
        if place is None:
            return None
        return Standing(place.position, place.ahead, place.estimated_start, _obstacles(place.reasons))

    def report(self) -> dict[str, QueueReport]:
        return standing.report(self._admission)


class _Fleet:
    """The planner, as the queues ask for it."""

    def __init__(self, clusters: dict[str, Cluster]) -> None:
        self._clusters = clusters
        self.now = 0.0

    def members(self) -> Collection[str]:
        return self._clusters.keys()

    def capacity(self) -> Resources:
        total: Counter[str] = Counter()
        for cluster in self._clusters.values():
            total.update(dict(cluster.capacity.items()))
        return Resources(total)

    def labels(self, member: str, node: str) -> Mapping[str, str] | None:
        cluster = self._clusters.get(member)
        return cluster.nodes[node].labels if cluster and node in cluster.nodes else None

    def fit(
        self,
        job: Request,
        members: Collection[str],
        *,
        gone: Collection[Tenant] = (),
        taken: Collection[Spot] = (),
        avoid: Collection[Flavor] = (),
    ) -> Spot | Refusal:
        clusters = {name: self._clusters[name] for name in members if name in self._clusters}
        ending: dict[str, list[str]] = {}
        for tenant in gone:
            if tenant.spot and tenant.spot.member in clusters:
                ending.setdefault(tenant.spot.member, []).append(tenant.key)
        labels = [flavor.node_labels for flavor in avoid]
        with ExitStack() as undo:
            for name, keys in ending.items():
                undo.enter_context(clusters[name].without(keys))
            for number, spot in enumerate(taken):
                if cluster := clusters.get(spot.member):
                    cluster.book(f"claim/{number}", None, spot.plan)
                    undo.callback(cluster.unbook, f"claim/{number}")
            answer = plan(
                job.demand,
                clusters.values(),
                self.now,
                avoid=labels,
                last_resorts=not gone,
                fleet=self._clusters,
            )
        if isinstance(answer, Plan):
            return _spot(answer)
        return {
            name: tuple(_reason(each) for each in answer.obstacles if each.cluster in (name, None))
            for name in members
        }

    def book(self, job: Request, spot: Spot) -> None:
        self._clusters[spot.member].book(job.demand.placement, job.demand, spot.plan)


def _request(ticket: Ticket | QuotaTicket) -> Request:
    if isinstance(ticket, QuotaTicket):
        return Request(
            ticket.key, ticket.queue, ticket.namespace, ticket.priority, ticket.created, ticket.requests, None
        )
    demand = ticket.demand
    bounds = (ticket.expected_seconds, demand.gang.deadline_seconds)
    requests = demand.gang.requests | Resources({PODS: demand.gang.size})
    return Request(
        key=demand.key,
        queue=ticket.queue,
        namespace=demand.namespace,
        priority=demand.priority,
        created=ticket.created,
        requests=requests,
        shape=demand.shape,
        hardware=_hardware(demand, requests),
        expected_seconds=min((bound for bound in bounds if bound is not None), default=None),
        recovering=ticket.recovering,
        may_preempt=ticket.may_preempt,
        demand=demand,
    )


def _hardware(demand: Demand, requests: Resources) -> Hashable:
    """Jobs that ask for the same devices, and choose their members and nodes alike, compete."""
    choices = set()
    for podset in demand.gang.podsets:
        spec = podset.template.get("spec", {})
        affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
        choice = spec.get("nodeSelector"), affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
        if any(choice):
            choices.add(json.dumps(choice, sort_keys=True))
    return devices(requests), frozenset(choices), repr(demand.rules)


def _spot(planned: Plan) -> Spot:
    nodes: dict[str, Resources] = {}
    total = Resources({PODS: sum(role.count for role in planned.roles)})
    for role in planned.roles:
        total += Resources(
            {name: amount * role.count for name, amount in role.requests.items() if name != PODS}
        )
        for slot in role.slots:
            amounts = role.requests * slot.count
            nodes[slot.node] = nodes[slot.node] + amounts if slot.node in nodes else amounts
    return Spot(planned.cluster, total, nodes, planned)


def _tenant(holding: Holding) -> Tenant:
    spot = _spot(holding.plan) if holding.plan else None
    usage = spot.requests if spot else Resources()
    if holding.usage is not None:
        usage = holding.usage if PODS in holding.usage else holding.usage + Resources({PODS: usage[PODS]})
    return Tenant(
        key=holding.key,
        queue=holding.queue,
        priority=holding.priority,
        started=holding.started,
        usage=usage,
        spot=spot,
        expected_seconds=holding.expected_seconds,
        stopping=holding.stopping,
        preempted_by=holding.preempted_by,
    )


def _reason(obstacle: Obstacle) -> Reason:
    return Reason(
        obstacle.code,
        obstacle.message,
        obstacle.remedy,
        obstacle.cluster,
        obstacle.permanent,
        obstacle.numbers,
        obstacle.personal,
    )


def _obstacles(reasons: Iterable[Reason]) -> tuple[Obstacle, ...]:
    return tuple(Obstacle(r.code, r.message, r.remedy, r.cluster, r.permanent, r.numbers) for r in reasons)


def _decision(verdict: Verdict) -> Decision:
    match verdict:
        case Start(key, spot):
            return Place(key, spot.plan) if spot else Admit(key)
        case Delay(key, reasons):
            return Wait(key, _obstacles(reasons))
        case _:
            return verdict
