"""Jobs through a storm of faults on real control planes: python -m benchmarks.chaos

The verdicts come from watching the members' pods, and not from what the controller says of itself.
"""

import argparse
import asyncio
import math
import random
import statistics
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress

from benchmarks.stage import DEFAULT_TIMES, Pods, Sighting, joined_fleet
from dispatcher.api import names
from dispatcher.api.dispatch import Dispatch
from dispatcher.client.hub import job_resource
from dispatcher.controllers.resources import DISPATCH, JOB_KINDS
from dispatcher.kube.errors import AlreadyExists, ApiError, Unreachable
from dispatcher.kube.resource import CONFIGMAP, NODE, POD
from dispatcher.sandbox import Member, Node, Sandbox, SandboxError
from jobkinds import kind_of
from tests.dispatching import ControllerProcess
from tests.jobs import batch, pytorch, tensorflow

NAMESPACE, GANG = "default", 2
MEMBERS = [Member(name, tuple(Node(f"{name}-{n}", gpus=4) for n in range(8))) for name in ("east", "west")]
RUN_SECONDS, SHUTDOWN_SECONDS = 12, 0.5
FAULTS = {
    "evict": 42,
    "lose_node": 20,
    "kill_controller": 16,
    "freeze_api_server": 16,
    "restart_api_server": 6,
}


class Witness(Pods):
    """Notes each pod's span of running."""

    def __init__(self) -> None:
        super().__init__()
        self.ran: dict[str, list] = {}
        """By UID: the sighting, and when it was first and last known to run."""
        self.gone: dict[tuple[str, int], float] = {}
        self.succeeded: dict[tuple[str, int], set[str]] = defaultdict(set)
        self.lost_nodes: set[str] = set()

    def saw(self, member: str, old: Sighting | None, new: Sighting | None) -> None:
        super().saw(member, old, new)
        pod, now = new or old, time.time()
        if new and new.phase == "Running":
            self.ran.setdefault(pod.uid, [pod, now, math.inf])
        elif pod.uid in self.ran and self.ran[pod.uid][2] == math.inf:
            self.ran[pod.uid][2] = self.gone[pod.job, pod.attempt] = now
        if new and new.phase == "Succeeded" and not new.deleting:
            self.succeeded[pod.job, pod.attempt].add(pod.uid)

    def overlaps(self) -> set[str]:
        """Jobs in which a pod started while one of an earlier attempt ran, on a node that wasn't lost."""
        by_job = defaultdict(list)
        for span in self.ran.values():
            by_job[span[0].job].append(span)
        return {
            job
            for job, spans in by_job.items()
            for earlier, _, ended in spans
            for later, began, _ in spans
            if earlier.attempt < later.attempt and began < ended and earlier.node not in self.lost_nodes
        }

    def reruns(self) -> set[str]:
        finished = {key for key, pods in self.succeeded.items() if len(pods) == GANG}
        started = {(pod.job, pod.attempt) for pod, _, _ in self.ran.values()}
        return {
            job
            for job, attempt in finished
            if any(job == other and later > attempt for other, later in started)
        }

    def whole_at(self, job: str, attempt: int) -> float | None:
        times = sorted(self.bound[job, attempt].values())
        return times[GANG - 1] if len(times) >= GANG else None


class Storm:
    def __init__(self, fleet: Sandbox, controller: ControllerProcess, witness: Witness, seed: int) -> None:
        self._fleet, self._controller, self._witness = fleet, controller, witness
        self._random = random.Random(seed)
        self.done: Counter[str] = Counter()
        self.evidence: dict[tuple[str, int], float] = {}
        self.outages: list[tuple[float, float]] = []

    async def blow(self, faults: int) -> None:
        while self.done.total() < faults:
            await asyncio.sleep(self._random.uniform(0.5, 2.5))
            (fault,) = self._random.choices(list(FAULTS), list(FAULTS.values()))
            running = [
                each
                for each in self._witness.live.values()
                if each[1].phase == "Running" and not each[1].deleting
            ]
            victim = self._random.choice(running) if running else None
            began = time.time()
            with suppress(ApiError, SandboxError):
                if await asyncio.to_thread(getattr(self, fault), victim, running):
                    self.done[fault] += 1
            if fault not in ("evict", "lose_node"):
                self.outages.append((began, time.time()))

    def evict(self, victim, _running) -> bool:
        if victim:
            member, pod = victim
            self.evidence.setdefault((pod.job, pod.attempt), time.time())
            self._fleet.evict(member, NAMESPACE, pod.name)
        return bool(victim)

    def lose_node(self, victim, running) -> bool:
        if victim:
            member, node = victim[0], victim[1].node
            self._witness.lost_nodes.add(node)
            self._fleet.kill_node(member, node)
            for _, pod in running:
                if pod.node == node:
                    self.evidence.setdefault((pod.job, pod.attempt), time.time())
            self._fleet.api(member).delete(NODE, node)
            self._fleet.add_node(member, Node(f"{member}-new-{len(self._witness.lost_nodes)}", gpus=4))
        return bool(victim)

    def kill_controller(self, *_) -> bool:
        self._controller.kill()
        self._controller.start(**DEFAULT_TIMES)
        return True

    def freeze_api_server(self, *_) -> bool:
        cluster = self._random.choice(["hub", *self._fleet.members])
        self._fleet.freeze(cluster)
        time.sleep(self._random.uniform(1, 8))
        self._fleet.thaw(cluster)
        return True

    def restart_api_server(self, *_) -> bool:
        self._fleet.restart(self._random.choice(["hub", *self._fleet.members]))
        return True


def make_job(number: int) -> dict:
    name, volumes = f"job-{number}", [{"name": "settings", "configMap": {"name": "settings"}}]
    behaviour = {"run-seconds": RUN_SECONDS, "shutdown-seconds": SHUTDOWN_SECONDS}
    options = {
        "gpus": 1,
        "behaviour": behaviour,
        "pod": {"volumes": volumes},
        "gang_mode": "Check" if number % 5 == 0 else "Reserve",
    }
    job = [
        batch(name, GANG, **options),
        pytorch(name, GANG - 1, restart="Never", **options),
        pytorch(name, GANG - 1, restart="OnFailure", **options),
        tensorflow(name, GANG - 1, **options),
    ][number % 4]
    spec = job["spec"]
    for holder in [spec] if "template" in spec else next(iter(spec.values())).values():
        holder["template"]["metadata"]["labels"] = {"bench": name}
    job["metadata"]["namespace"] = NAMESPACE
    return job


async def submit(fleet: Sandbox, jobs: int, storm: Storm, faults: int) -> dict[str, float]:
    """In step with the faults, so that there are jobs at every stage throughout."""
    submitted = {}
    for number in range(jobs):
        while number > 10 + jobs * storm.done.total() / faults:
            await asyncio.sleep(0.1)
        job = make_job(number)
        while job["metadata"]["name"] not in submitted:
            began = time.time()
            with suppress(Unreachable):
                with suppress(AlreadyExists):
                    await asyncio.to_thread(fleet.api().create, job_resource(kind_of(job)), job)
                submitted[job["metadata"]["name"]] = began
        await asyncio.sleep(0.3)
    return submitted


async def until(condition, seconds: float) -> None:
    deadline = time.time() + seconds
    while not await asyncio.to_thread(condition) and time.time() < deadline:
        await asyncio.sleep(1)


def leftovers(fleet: Sandbox) -> list[str]:
    on_members = [
        f"{resource.kind} {item['metadata']['name']} on {member}"
        for member in fleet.members
        for resource in (POD, CONFIGMAP, *JOB_KINDS)
        if resource.version == "v1"
        for item in fleet.api(member).list(resource, labels=names.OWNER)
    ]
    return on_members + [f"Dispatch {item['metadata']['name']}" for item in fleet.api().list(DISPATCH)]


def timings(witness: Witness, storm: Storm, submitted: dict[str, float]) -> tuple[list[float], list[float]]:
    """First starts and failovers, but for those that an outage of the controller or an API server delayed."""

    def clear(began: float, ended: float | None) -> bool:
        return ended is not None and not any(start < ended and began < end for start, end in storm.outages)

    starts = [whole - at for job, at in submitted.items() if clear(at, whole := witness.whole_at(job, 1))]
    failovers = []
    for (job, attempt), at in storm.evidence.items():
        if clear(at, whole := witness.whole_at(job, attempt + 1)):
            failovers.append(whole - at - SHUTDOWN_SECONDS)
    return starts, failovers


async def run(fleet: Sandbox, controller: ControllerProcess, jobs: int, faults: int, seed: int) -> bool:
    hub, witness = fleet.api(), Witness()
    storm = Storm(fleet, controller, witness, seed)
    hub.create(CONFIGMAP, {"metadata": {"name": "settings", "namespace": NAMESPACE}, "data": {"rate": "1"}})

    def statuses() -> list:
        return [Dispatch.model_validate(item).status for item in hub.list(DISPATCH)]

    async with witness.watching(fleet):
        submitted, _ = await asyncio.gather(submit(fleet, jobs, storm, faults), storm.blow(faults))
        await until(lambda: sum(status.phase.finished for status in statuses()) == jobs, 300)
        ended = statuses()
        for resource in {job_resource(kind_of(make_job(number))) for number in range(4)}:
            hub.timeout = 300
            await asyncio.to_thread(hub.delete_all, resource, NAMESPACE, labels=None)
        await until(lambda: not leftovers(fleet), 120)

    wrong = {
        "jobs lost": [status.reason for status in ended if status.phase != "Succeeded"]
        + ["absent"] * (jobs - len(ended)),
        "run again after finishing": witness.reruns(),
        "overlaps outside a declared loss": witness.overlaps(),
        "objects leaked": leftovers(fleet),
    }
    print(f"{jobs} jobs, {storm.done.total()} faults: {dict(storm.done)}")
    causes = Counter(
        entry.cause for status in ended for entry in status.history if entry.event == "Disrupted"
    )
    print(f"{causes.total()} failovers: {dict(causes)}")
    for what, cases in wrong.items():
        print(f"{len(cases)} {what}", *sorted(cases)[:10], sep="\n  ")
    starts, failovers = timings(witness, storm, submitted)
    start, failover = statistics.median(starts), statistics.median(failovers)
    print(f"First start: {start * 1000:.0f} ms, the median of {len(starts)}")
    print(f"Failover: {failover * 1000:.0f} ms, the median of {len(failovers)}")
    print(f"That is {failover / start:.2f} times; at most 2: {'met' if failover <= 2 * start else 'MISSED'}")
    return not any(wrong.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--log", type=argparse.FileType("w"), help="where to keep the controller's log")
    options = parser.parse_args()
    with joined_fleet(MEMBERS, direct=True) as fleet:
        controller = ControllerProcess(fleet.kubeconfig(direct=True), fleet.folder).start(**DEFAULT_TIMES)
        try:
            sound = asyncio.run(run(fleet, controller, options.jobs, options.faults, options.seed))
        finally:
            controller.stop()
            if options.log:
                options.log.write(controller.log.read_text())
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main()
