"""The Scheduler, and the planner as the queues ask for it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace

from dispatcher.cycle.index_warmer import IndexWarmer
from dispatcher.cycle.messages import (
    AnyTicket,
    Decision,
    FailedTicket,
    Grant,
    Holding,
    PodTicket,
    Standing,
    Ticket,
)
from dispatcher.cycle.translate import (
    as_decision,
    as_further_pod,
    as_request,
    as_spot,
    as_stand_in,
    as_tenant,
)
from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.flavors import excluding, rule_of
from dispatcher.planning.model.plan import Obstacle, Plan, RolePlan
from dispatcher.planning.model.selectors import Labels
from dispatcher.planning.nodefit.fit import fit_pod
from dispatcher.planning.snapshot.cluster import Cluster
from jobkinds.resources import Resources
from queues import QueueSpec, ResourceFlavor, reasons, visibility
from queues.admission import Admission, set_aside
from queues.model import AdmittedWorkload, Assignment, Failed, FurtherPod, ObstaclesByMember, PendingWorkload
from queues.visibility import QueueReport


class Scheduler:
    def __init__(self, clusters: dict[str, Cluster]) -> None:
        self._fleet = PlannerAdapter(clusters)
        self._admission = Admission(self._fleet)
        self._groundwork = IndexWarmer(clusters)
        self._failures: list[Failed] = []

    def set_queues(self, specs: Iterable[QueueSpec]) -> None:
        self._admission.set_queues(specs)

    def want(self, ticket: AnyTicket) -> None:
        if isinstance(ticket, FailedTicket):
            self.set_aside(ticket, ticket.error)
            return
        try:
            request = as_request(ticket)
            if isinstance(ticket, Ticket):
                self._groundwork.add(ticket.demand)
        except Exception as error:
            self.set_aside(ticket, error)
        else:
            self._admission.want(request)

    def set_aside(self, ticket: AnyTicket, error: Exception) -> None:
        """The job waits, with this failure as its reason, until it is wanted afresh."""
        request = set_aside(as_stand_in(ticket), error)
        self._admission.want(request)
        self._failures.append(Failed(request.key, error))

    def unwant(self, key: str) -> None:
        self._admission.unwant(key)

    def hold(self, holding: Holding) -> None:
        self._admission.hold(as_tenant(holding))

    def release(self, key: str) -> None:
        self._admission.release(key)

    def room_changed(self, cluster: str) -> None:
        """Something on that member may help waiting jobs, or has changed why they wait."""
        self._admission.room_changed(cluster)

    def reconsider(self, key: str) -> None:
        self._admission.reconsider(key)

    def is_limited(self, queue: str) -> bool:
        """Whether a limit on it, or on a queue above it, counts pods' requests."""
        return any(level.spec.limit for level in self._admission.usage.queue(queue).path)

    def confined(self, planned: Plan, queue: str) -> Plan:
        """The plan, with each role kept off the limited flavors that none of its nodes are."""
        flavors = self._admission.usage.queue(queue).limited_flavors

        def confine(role: RolePlan) -> RolePlan:
            nodes = [self._fleet.labels(planned.cluster, slot.node) or {} for slot in role.slots]
            unused = [
                flavor.node_labels
                for flavor in flavors
                if nodes and flavor.resource in role.requests and not any(map(flavor.is_on, nodes))
            ]
            return (
                replace(role, node_terms=(rule_of(role) & excluding(unused)).to_manifest())
                if unused
                else role
            )

        return replace(planned, roles=tuple(map(confine, planned.roles)))

    def grant(self, ticket: PodTicket) -> Grant | Obstacle:
        """Whether a gated pod may start. An obstacle's message completes "it waits"."""
        pod = as_further_pod(ticket)
        try:
            answer = self._admission.grant(pod)
        except Exception as error:
            self._failures.append(Failed(pod.key, error))
            return reasons.POD_FAILED
        if isinstance(answer, Obstacle):
            return answer
        spot = answer.spot
        labels = self._fleet.labels(spot.member, next(iter(spot.nodes), "")) or {}
        avoid = tuple(_telling_label(flavor, labels) for flavor in answer.avoid if flavor.node_labels)
        if ticket.booked or not spot.nodes:
            return Grant(spot.plan, avoid)
        self._fleet.assume(pod, spot)
        return Grant(spot.plan, avoid, ticket.demand)

    def groundwork(self) -> Iterator[None]:
        """Slow work, in steps, that the next cycle would otherwise do all at once."""
        return self._groundwork.steps()

    def cycle(
        self, now: float, budget: int = 100, enough: Callable[[], bool] = lambda: False
    ) -> list[Decision]:
        """Give up to `budget` turns, each of which starts a job or finds why some like jobs must wait.

        `enough` is asked after each turn, so that a caller with a clock can end the cycle sooner.
        """
        self._fleet.now = now
        verdicts = self._admission.cycle(now, budget, enough)
        failures, self._failures = self._failures, []
        return [*failures, *map(as_decision, verdicts)]

    @property
    def pending(self) -> bool:
        """Another cycle is needed at once."""
        return self._admission.pending or bool(self._failures)

    @property
    def wake_at(self) -> float | None:
        """When a cycle is needed even if nothing happens."""
        return self._admission.wake_at

    def standing(self, key: str, now: float, *, name_all: bool = False) -> Standing | None:
        """None for a job that doesn't wait. Only with `name_all` do obstacles name other namespaces' jobs."""
        self._fleet.now = now
        try:
            place = visibility.place(self._admission, key, now, name_all=name_all)
        except Exception as error:
            self._failures.append(Failed(key, error))
            return Standing(None, (), None, (reasons.failed(error),))
        if place is None:
            return None
        return Standing(place.position, place.ahead, place.estimated_start, place.reasons)

    def report(self) -> dict[str, QueueReport]:
        return visibility.report(self._admission)


class PlannerAdapter:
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
        job: PendingWorkload,
        members: Collection[str],
        *,
        gone: Collection[AdmittedWorkload] = (),
        taken: Collection[Assignment] = (),
        avoid: Collection[ResourceFlavor] = (),
    ) -> Assignment | ObstaclesByMember:
        clusters = {name: self._clusters[name] for name in members if name in self._clusters}
        ending: dict[str, list[str]] = {}
        for workload in gone:
            for name in {
                spot.member for spot in (workload.spot, workload.replacement) if spot
            } & clusters.keys():
                ending.setdefault(name, []).append(workload.key)
        labels = [flavor.node_labels for flavor in avoid]
        with ExitStack() as undo:
            for name, keys in ending.items():
                undo.enter_context(clusters[name].without(keys))
            _take(taken, clusters, undo)
            answer = plan(
                job.demand,
                clusters.values(),
                self.now,
                avoid=labels,
                last_resorts=not gone,
                fleet=self._clusters,
            )
        if isinstance(answer, Plan):
            return as_spot(answer)
        refusal: ObstaclesByMember = dict.fromkeys(members, ())
        for obstacle in answer.obstacles:
            for name in [obstacle.cluster] if obstacle.cluster else members:
                refusal[name] += (obstacle,)
        return refusal

    def fit_pod(
        self, pod: FurtherPod, *, taken: Collection[Assignment] = (), avoid: Collection[ResourceFlavor] = ()
    ) -> Assignment | None:
        cluster, labels = self._clusters[pod.member], [flavor.node_labels for flavor in avoid]
        with ExitStack() as undo:
            _take(taken, {pod.member: cluster}, undo)
            found = fit_pod(pod.demand, cluster, labels, replaces=pod.vacancy is not None)
        return as_spot(found) if found else None

    def assume(self, job: PendingWorkload | FurtherPod, spot: Assignment) -> None:
        self._clusters[spot.member].assume(job.demand.placement, job.demand, spot.plan)


def _take(spots: Iterable[Assignment], clusters: Mapping[str, Cluster], undo: ExitStack) -> None:
    for number, spot in enumerate(spots):
        if cluster := clusters.get(spot.member):
            cluster.assume(f"claim/{number}", None, spot.plan)
            undo.callback(cluster.forget, f"claim/{number}")


def _telling_label(flavor: ResourceFlavor, node: Labels) -> Labels:
    """One of the flavor's labels, and if possible one that the pod's own node lacks."""
    key = min(flavor.node_labels, key=lambda key: (node.get(key) == flavor.node_labels[key], key))
    return {key: flavor.node_labels[key]}
