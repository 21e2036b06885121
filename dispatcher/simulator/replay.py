"""Plays the controller's part under virtual time: events go to a policy, and its decisions become events."""

import heapq
import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache, partial

from dispatcher.api.enums import Cause
from dispatcher.cycle import Scheduler, workload_of
from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Obstacle, Plan
from dispatcher.planning.snapshot.records import NodeRecord
from dispatcher.simulator.baselines import QueuePolicy, SkipAhead, StrictFifo
from dispatcher.simulator.fleet import GPU, SimulatedFleet
from dispatcher.simulator.trace import TraceJob
from jobkinds.gang import Gang, PodSet
from jobkinds.resources import Resources
from queues.model import Admit, AdmittedWorkload, Decision, Failed, Preempt, Wait

HOUR = 3600.0


class PolicyName(StrEnum):
    DISPATCHER = "dispatcher"
    FIFO = "fifo"
    SKIP_AHEAD = "skip-ahead"


@dataclass(frozen=True, slots=True)
class Conditions:
    """What happens to jobs and nodes beyond what the trace says."""

    node_life_seconds: float | None = None
    """A spot node's mean life."""
    outage_seconds: float = 600
    """From a reclaim until a new node takes its place."""
    checkpoint_seconds: float = 1800
    """A stopped job loses the work since its last checkpoint. Zero means that it makes none."""
    grace_seconds: float = 30
    max_failovers: int = 20
    seed: int = 0


@dataclass(eq=False, slots=True)
class Run:
    """What became of one job."""

    job: TraceJob
    key: str
    spells: list[tuple[float, float]] = field(default_factory=list)
    """The start and end of each time that the job held its GPUs."""
    finished: bool = False
    saved: float = 0
    """Seconds of its work that are safe in a checkpoint."""
    lost: float = 0
    preemptions: int = 0
    reclaims: int = 0
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def wait(self) -> float:
        """The seconds before the job's first start, and between its attempts."""
        held = sum(end - start for start, end in self.spells)
        return max(0.0, self.spells[-1][1] - self.job.submitted - held)


@cache
def _gang(gpus: int, pods: int) -> Gang:
    """The GPUs, spread over the pods as evenly as they go."""
    each, larger = divmod(gpus, pods)
    roles = ("Master", larger, each + 1), ("Worker", pods - larger, each)
    podsets = (PodSet(role, n, Resources({GPU: size}), {"spec": {}}, n) for role, n, size in roles)
    return Gang(tuple(podset for podset in podsets if podset.count))


class Replay:
    """One run of a trace on a fleet under one policy, driven by a heap of timed events."""

    def __init__(
        self,
        jobs: Sequence[TraceJob],
        fleet: SimulatedFleet,
        policy: PolicyName,
        conditions: Conditions | None = None,
    ) -> None:
        self._conditions = conditions or Conditions()
        self._fleet, self._clusters = fleet, fleet.clusters()
        self._runs = {run.key: run for run in (Run(job, f"job-{n:08}") for n, job in enumerate(jobs))}
        self._admitted: dict[str, AdmittedWorkload] = {}
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._sequence = itertools.count()
        self._now = jobs[0].submitted
        self._to_arrive, self._nodes_away = len(jobs), 0
        self._on_end: Callable[[], object] = lambda: None
        specs = fleet.queues_for(jobs)
        self._namespaces = {spec.name: min(spec.namespaces) for spec in specs if spec.namespaces}
        self._policy: QueuePolicy
        if policy is PolicyName.DISPATCHER:
            self._policy = scheduler = Scheduler(self._clusters, share_placeholders=False)
            scheduler.set_queues(specs)
        else:
            self._policy = (StrictFifo if policy is PolicyName.FIFO else SkipAhead)(fleet, self._clusters)

    def run(self, on_end: Callable[[], object] = lambda: None) -> list[Run]:
        """Until nothing more can happen. `on_end` is called as each job ends."""
        self._on_end = on_end
        for run in self._runs.values():
            self._at(run.job.submitted, partial(self._arrive, run))
        for member, node, spot in self._fleet.nodes():
            if spot and self._conditions.node_life_seconds:
                # A stream for each node gives every policy the same reclaims.
                self._schedule_reclaim(member, node, random.Random(f"{self._conditions.seed}/{node.name}"))
        while self._to_arrive or self._admitted or self._policy.wake_at is not None or self._awaits_nodes():
            times = self._events[0][0] if self._events else None, self._policy.wake_at
            self._now = max(self._now, min(time for time in times if time is not None))
            while self._events and self._events[0][0] <= self._now:
                heapq.heappop(self._events)[2]()
            self._decide()
        return list(self._runs.values())

    def _awaits_nodes(self) -> bool:
        """A job may need nodes that are away. Under constant reclaims some always are, so don't wait long."""
        if not self._nodes_away:
            return False
        ends = (run.spells[-1][1] if run.spells else run.job.submitted for run in self._runs.values())
        return self._now < max(ends) + 10 * self._conditions.outage_seconds

    def _at(self, time: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, next(self._sequence), event))

    def _decide(self) -> None:
        while True:
            for decision in self._policy.cycle(self._now):
                self._apply(decision)
            if not self._policy.pending:
                return

    def _apply(self, decision: Decision) -> None:
        run = self._runs[decision.key]
        match decision:
            case Admit(_, Plan() as plan):
                self._start(run, plan)
            case Wait(_, obstacles):
                run.obstacles = obstacles
            case Failed(_, error):
                raise error
            case Preempt(key, by):
                self._admitted[key] = replace(self._admitted[key], stopping=True, preempted_by=by)
                self._policy.hold(self._admitted[key])
                gone_at = self._now + self._conditions.grace_seconds
                self._at(gone_at, partial(self._evict, run, len(run.spells)))

    def _arrive(self, run: Run) -> None:
        self._to_arrive -= 1
        self._want(run, recovering=False)

    def _want(self, run: Run, *, recovering: bool) -> None:
        job, serial = run.job, len(run.spells)
        namespace, gang = self._namespace(job), _gang(job.gpus, job.pods)
        demand = Demand(run.key, serial, namespace=namespace, name=job.name, gang=gang, priority=job.priority)
        self._policy.want(workload_of(demand, job.queue, job.submitted, job.expected_seconds, recovering))

    def _namespace(self, job: TraceJob) -> str:
        return job.namespace or self._namespaces.get(job.queue, "default")

    def _start(self, run: Run, plan: Plan) -> None:
        """The plan stays assumed on its Cluster, where it stands for the job's pods."""
        job, serial = run.job, len(run.spells)
        self._admitted[run.key] = workload = AdmittedWorkload(
            run.key, job.queue, self._namespace(job), job.priority, self._now, job.expected_seconds, plan
        )
        self._policy.hold(workload)
        self._at(self._now + job.duration - run.saved, partial(self._finish, run, serial))

    def _vacate(self, run: Run) -> float:
        """Frees the job's room and quota. Returns how long this attempt ran."""
        workload = self._admitted.pop(run.key)
        assert workload.plan
        self._clusters[workload.plan.cluster].forget(f"{run.key}/{len(run.spells)}")
        self._policy.release(run.key)
        run.spells.append((workload.started, self._now))
        return self._now - workload.started

    def _finish(self, run: Run, serial: int) -> None:
        if len(run.spells) == serial:
            self._vacate(run)
            run.finished = True
            self._on_end()

    def _interrupt(self, run: Run) -> None:
        ran, interval = self._vacate(run), self._conditions.checkpoint_seconds
        lost = ran % interval if interval else ran
        run.saved, run.lost = run.saved + ran - lost, run.lost + lost

    def _evict(self, run: Run, serial: int) -> None:
        if len(run.spells) == serial:
            self._interrupt(run)
            run.preemptions += 1
            self._want(run, recovering=False)

    def _schedule_reclaim(self, member: str, node: NodeRecord, chance: random.Random) -> None:
        life = chance.expovariate(1) * (self._conditions.node_life_seconds or 0)
        self._at(self._now + life, partial(self._reclaim, member, node, chance))

    def _reclaim(self, member: str, node: NodeRecord, chance: random.Random) -> None:
        hit = [key for key, each in self._admitted.items() if each.plan and node.name in each.plan.by_node]
        for run in (self._runs[key] for key in hit):
            self._interrupt(run)
            run.reclaims += 1
            if run.reclaims <= self._conditions.max_failovers:
                self._want(run, recovering=True)
            else:
                message = "it was reclaimed more often than max-failovers"
                run.obstacles = (Obstacle(Cause.TOO_MANY_FAILOVERS, message),)
                self._on_end()
        self._clusters[member].remove_node(node.name)
        self._policy.room_changed(member)
        self._nodes_away += 1
        self._at(self._now + self._conditions.outage_seconds, partial(self._restore, member, node, chance))

    def _restore(self, member: str, node: NodeRecord, chance: random.Random) -> None:
        self._clusters[member].set_node(node)
        self._policy.room_changed(member)
        self._nodes_away -= 1
        self._schedule_reclaim(member, node, chance)
