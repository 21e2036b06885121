"""The Scheduler, and the planner as the queues ask for it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack

from dispatcher.cycle.groundwork import Groundwork
from dispatcher.cycle.messages import Decision, Holding, QuotaTicket, Standing, Ticket
from dispatcher.cycle.translate import as_decision, as_request, as_spot, as_tenant
from dispatcher.planning.cluster import Cluster
from dispatcher.planning.plan import Plan
from dispatcher.planning.planner import plan
from jobkinds.resources import Resources
from queues import Flavor, QueueSpec, standing
from queues.admission import Admission
from queues.model import Refusal, Request, Spot, Tenant
from queues.standing import QueueReport


class Scheduler:
    def __init__(self, clusters: dict[str, Cluster]) -> None:
        self._fleet = Fleet(clusters)
        self._admission = Admission(self._fleet)
        self._groundwork = Groundwork(clusters)

    def set_queues(self, specs: Iterable[QueueSpec]) -> None:
        self._admission.set_queues(specs)

    def want(self, ticket: Ticket | QuotaTicket) -> None:
        self._admission.want(as_request(ticket))
        if isinstance(ticket, Ticket):
            self._groundwork.note(ticket.demand)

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

    def grant(self, key: str, extra: Resources) -> bool:
        """Whether a running job may grow by this much. If so it is charged, until the next `hold`."""
        return self._admission.grant(key, extra)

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
        return [as_decision(verdict) for verdict in self._admission.cycle(now, budget, enough)]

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
        return Standing(place.position, place.ahead, place.estimated_start, place.reasons)

    def report(self) -> dict[str, QueueReport]:
        return standing.report(self._admission)


class Fleet:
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
            return as_spot(answer)
        refusal: Refusal = dict.fromkeys(members, ())
        for obstacle in answer.obstacles:
            for name in [obstacle.cluster] if obstacle.cluster else members:
                refusal[name] += (obstacle,)
        return refusal

    def book(self, job: Request, spot: Spot) -> None:
        self._clusters[spot.member].book(job.demand.placement, job.demand, spot.plan)
