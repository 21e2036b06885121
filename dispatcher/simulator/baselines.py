"""Two usual ways to queue, to measure the dispatcher against. They know no quota, priority or estimate."""

from bisect import insort
from collections.abc import Iterable
from typing import Protocol

from dispatcher.cycle import Decision, Holding, Place, Ticket, Wait
from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.plan import Plan
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.simulator.fleet import GPU, SimulatedFleet


class QueuePolicy(Protocol):
    """The part of the Scheduler that a replay drives."""

    def want(self, ticket: Ticket) -> None: ...
    def hold(self, holding: Holding) -> None: ...
    def release(self, key: str) -> None: ...
    def room_changed(self, cluster: str) -> None: ...
    def cycle(self, now: float) -> list[Decision]: ...
    @property
    def pending(self) -> bool: ...
    @property
    def wake_at(self) -> float | None: ...


def _age(ticket: Ticket) -> tuple[float, str]:
    return ticket.created, ticket.demand.key


class _Baseline:
    pending = False
    wake_at = None

    def __init__(self, fleet: SimulatedFleet, clusters: dict[str, Cluster]) -> None:
        self._clusters, self._empty = clusters, fleet.clusters()
        self._homes: dict[str, list[str]] = {}
        self._decisions: list[Decision] = []

    def hold(self, holding: Holding) -> None:
        """The clusters' bookings are all that a baseline needs."""

    def room_changed(self, cluster: str) -> None:
        """Every cycle looks afresh."""

    def _can_ever_run(self, ticket: Ticket) -> bool:
        """A job that no member could hold is turned away, so that it blocks nobody."""
        demand = ticket.demand
        if not self._homes.get(demand.scheduling_key):
            fits = (name for name, empty in self._empty.items() if isinstance(plan(demand, [empty], 0), Plan))
            self._homes[demand.scheduling_key] = list(fits)
        if not self._homes[demand.scheduling_key] and not isinstance(
            answer := plan(demand, self._empty.values(), 0), Plan
        ):
            self._decisions.append(Wait(demand.key, answer.obstacles))
        return bool(self._homes[demand.scheduling_key])

    def _place(self, ticket: Ticket, clusters: Iterable[Cluster], now: float) -> bool:
        answer = plan(ticket.demand, clusters, now)
        if isinstance(answer, Plan):
            self._clusters[answer.cluster].assume(ticket.demand.placement, ticket.demand, answer)
            self._decisions.append(Place(ticket.demand.key, answer))
        return isinstance(answer, Plan)


class StrictFifo(_Baseline):
    """The oldest job starts where the planner finds nodes for it. Until then, nothing else does."""

    def __init__(self, fleet: SimulatedFleet, clusters: dict[str, Cluster]) -> None:
        super().__init__(fleet, clusters)
        self._waiting: list[Ticket] = []

    def want(self, ticket: Ticket) -> None:
        if self._can_ever_run(ticket):
            insort(self._waiting, ticket, key=_age)

    def release(self, key: str) -> None:
        """Its booking has gone with it."""

    def cycle(self, now: float) -> list[Decision]:
        while self._waiting and self._place(self._waiting[0], self._clusters.values(), now):
            del self._waiting[0]
        decisions, self._decisions = self._decisions, []
        return decisions


class SkipAhead(_Baseline):
    """Each job, oldest first, is sent to the fullest member whose free GPUs add up to enough.

    It counts against that member's total from then on, and starts there once the nodes can hold its pods.
    """

    def __init__(self, fleet: SimulatedFleet, clusters: dict[str, Cluster]) -> None:
        super().__init__(fleet, clusters)
        self._waiting: dict[str, list[Ticket]] = {}
        self._sent: dict[str, list[Ticket]] = {name: [] for name in clusters}
        self._used = dict.fromkeys(clusters, 0)
        self._charges: dict[str, tuple[str, int]] = {}

    def want(self, ticket: Ticket) -> None:
        if self._can_ever_run(ticket):
            insort(self._waiting.setdefault(ticket.demand.scheduling_key, []), ticket, key=_age)

    def release(self, key: str) -> None:
        member, gpus = self._charges.pop(key)
        self._used[member] -= gpus

    def cycle(self, now: float) -> list[Decision]:
        lines = [line for line in self._waiting.values() if line]
        while lines:
            line = min(lines, key=lambda line: _age(line[0]))
            if self._send(line[0]):
                del line[0]
                if line:
                    continue
            lines = [other for other in lines if other is not line]
        for member, sent in self._sent.items():
            sent[:] = [ticket for ticket in sent if not self._place(ticket, [self._clusters[member]], now)]
        decisions, self._decisions = self._decisions, []
        return decisions

    def _send(self, ticket: Ticket) -> bool:
        gpus = ticket.demand.gang.requests[GPU]
        free = {
            name: self._clusters[name].capacity[GPU] - self._used[name]
            for name in self._homes[ticket.demand.scheduling_key]
        }
        member = min((name for name in free if free[name] >= gpus), key=free.__getitem__, default=None)
        if member:
            self._used[member] += gpus
            self._charges[ticket.demand.key] = member, gpus
            self._sent[member].append(ticket)
        return member is not None
