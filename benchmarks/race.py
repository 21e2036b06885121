"""How close dispatching comes to having no dispatcher: python -m benchmarks.race

Each entrant starts batch Jobs of two 1-GPU pods on a hub with two members, and a job counts when both of its
pods are bound. The limit is the same Jobs created straight on the members.
"""

import argparse
import asyncio
import itertools
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.multikueue import as_kueue_job, multikueue
from benchmarks.stage import DEFAULT_TIMES, Pods, joined_fleet, writes
from dispatcher.controllers.resources import DISPATCH
from dispatcher.kube.api import Api
from dispatcher.kube.resource import JOB, POD
from dispatcher.sandbox import Member, Node, Sandbox
from tests.dispatching import ControllerProcess
from tests.jobs import batch

MEMBERS = [Member(name, tuple(Node(f"{name}-{n}") for n in range(32)), kinds=()) for name in ("east", "west")]
SINGLES, APART_SECONDS, CLIENTS = 20, 0.3, 16
NAMESPACE = "default"
TARGETS = {"Reserve": (0.40, 3.5, 36), "Check": (0.65, 2, 21)}
_names = (f"job-{number}" for number in itertools.count())


@dataclass
class Entrant:
    name: str
    clusters: tuple[str, ...]
    job: Callable[[str], dict]
    starts: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    writes: Counter = field(default_factory=Counter)

    @property
    def figures(self) -> tuple[float, float, float]:
        return statistics.median(self.rates), statistics.median(self.starts), self.writes.total()


def plain_job(name: str) -> dict:
    job = batch(name, queue=None)
    del job["spec"]["managedBy"]
    return job


class Track:
    def __init__(self, fleet: Sandbox, apis: dict[str, Api], pods: Pods, burst: int) -> None:
        self._fleet, self._apis, self._pods, self._burst = fleet, apis, pods, burst

    async def singles(self, entrant: Entrant) -> None:
        # The first on each member also warms connections and creates what is made only once.
        for number in range(-2, SINGLES):
            began = time.time()
            name = await self._submit(entrant, number)
            entrant.starts += [await self._pods.all_bound(name, 2) - began] * (number >= 0)
            await asyncio.sleep(APART_SECONDS)
        await self._clear(entrant)

    async def burst(self, entrant: Entrant) -> None:
        before, numbers, submitted = await self._at_rest(), iter(range(self._burst)), []

        async def client() -> None:
            for number in numbers:
                submitted.append(await self._submit(entrant, number))

        began = time.time()
        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        ended = max([await self._pods.all_bound(name, 2) for name in submitted])
        entrant.rates.append(self._burst / (ended - began))
        made = Counter(await self._at_rest()) - Counter(before)
        entrant.writes = Counter({what: count / self._burst for what, count in made.items()})
        await self._clear(entrant)

    async def _submit(self, entrant: Entrant, number: int) -> str:
        job = entrant.job(name := next(_names))
        job["metadata"]["namespace"] = NAMESPACE
        job["spec"]["template"]["metadata"]["labels"] = {"bench": name}
        await self._apis[entrant.clusters[number % len(entrant.clusters)]].create(JOB, job)
        return name

    async def _at_rest(self) -> dict[str, int]:
        """The counts, once the last status updates have trickled in."""
        counts = None
        while counts != (counts := await asyncio.to_thread(writes, self._fleet)):
            await asyncio.sleep(2.5)
        return counts

    async def _clear(self, entrant: Entrant) -> None:
        for cluster in entrant.clusters:
            self._apis[cluster].timeout = 300
            await self._apis[cluster].delete_all(JOB, NAMESPACE, labels=None)
        while await self._apis["hub"].list(DISPATCH, NAMESPACE) or self._pods.live:
            await asyncio.sleep(0.5)
            for member in self._fleet.members:
                if not await self._apis[member].list(JOB, NAMESPACE):
                    await self._apis[member].delete_all(POD, NAMESPACE, labels="bench", grace=0)
        await self._at_rest()


async def race(fleet: Sandbox, entrants: list[Entrant], rounds: int, burst: int) -> None:
    apis = {
        name: await Api.from_environment(fleet.kubeconfig(name, direct=True))
        for name in ("hub", *fleet.members)
    }
    pods = Pods()
    async with pods.watching(fleet):
        track = Track(fleet, apis, pods, burst)
        for entrant in entrants:
            await track.singles(entrant)
        # In turn, so that a slow spell of the machine falls on all of them.
        for entrant in entrants * rounds:
            await track.burst(entrant)
            print(f"{entrant.name}: {entrant.rates[-1]:.1f} jobs/s", flush=True)
    for api in apis.values():
        await api.close()


def report(limit: Entrant, entrants: list[Entrant], detail: bool) -> None:
    best_rate, best_start, _ = limit.figures
    print(f"\n{'':12}{'jobs/s':>8}{'of limit':>10}{'start ms':>10}{'times':>7}{'writes':>8}")
    for entrant in (limit, *entrants):
        rate, start, made = entrant.figures
        line = f"{entrant.name:12}{rate:8.1f}{rate / best_rate:10.2f}"
        line += f"{start * 1000:10.0f}{start / best_start:7.1f}{made:8.1f}"
        if target := TARGETS.get(entrant.name):
            met = rate / best_rate >= target[0], start / best_start <= target[1], made <= target[2]
            missed = [what for what, ok in zip(("rate", "start", "writes"), met, strict=True) if not ok]
            line += f"   MISSED: {', '.join(missed)}" if missed else "   all targets met"
        print(line)
    for entrant in (limit, *entrants) if detail else ():
        print(
            f"\n{entrant.name}", *(f"  {n:5.2f} {what}" for what, n in entrant.writes.most_common()), sep="\n"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--burst", type=int, default=200)
    parser.add_argument("--detail", action="store_true", help="list the writes by kind")
    parser.add_argument("--kueue", type=Path, help="Kueue's controller binary, to race MultiKueue too")
    parser.add_argument("--kueue-crds", type=Path, help="the folder of its CRDs")
    options = parser.parse_args()
    if bool(options.kueue) != bool(options.kueue_crds):
        parser.error("--kueue and --kueue-crds go together")

    limit = Entrant("The limit", ("east", "west"), plain_job)
    entrants = [
        Entrant(mode, ("hub",), lambda name, mode=mode: batch(name, gang_mode=mode)) for mode in TARGETS
    ]
    with joined_fleet(MEMBERS, direct=True, heartbeat_seconds=30) as fleet:
        # The controller watches the members' pods, so it would slow the limit down if it ran beside it.
        asyncio.run(race(fleet, [limit], options.rounds, options.burst))
        controller = ControllerProcess(fleet.kubeconfig(direct=True), fleet.folder).start(**DEFAULT_TIMES)
        try:
            asyncio.run(race(fleet, entrants, options.rounds, options.burst))
        finally:
            controller.stop()
        report(limit, entrants, options.detail)
        if options.kueue:
            peer = Entrant("MultiKueue", ("hub",), lambda name: as_kueue_job(plain_job(name)))
            with multikueue(fleet, options.kueue, options.kueue_crds, NAMESPACE):
                asyncio.run(race(fleet, [peer], options.rounds, options.burst))
            report(limit, [peer], options.detail)


if __name__ == "__main__":
    main()
