"""Times one entrant of the race: single jobs, or a burst."""

import asyncio
import itertools
import statistics
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.stage import Pods, cpu_seconds, writes
from dispatcher.kube.api import Api
from dispatcher.kube.resource import JOB, POD, Resource
from dispatcher.kube.scheme import DISPATCH
from dispatcher.sandbox import Sandbox

SINGLES, APART_SECONDS, CLIENTS = 10, 0.3, 16
NAMESPACE = "default"
# Longer than the dispatcher ever leaves between its last write and the next.
_QUIET_SECONDS = 4
_PATIENCE = 180
_names = (f"job-{number}" for number in itertools.count())


class Burst(NamedTuple):
    rate: float
    writes: Counter[str]
    """For each job, including those that follow its start."""
    cpu: Counter[str]
    """Milliseconds for each job, until the last is bound."""


@dataclass
class Entrant:
    name: str
    clusters: tuple[str, ...]
    job: Callable[[str], dict]
    leftovers: tuple[Resource, ...] = ()
    """What stays when its jobs are deleted."""
    starts: list[float] = field(default_factory=list)
    bursts: list[Burst] = field(default_factory=list)

    @property
    def start(self) -> float:
        return statistics.median(self.starts)

    @property
    def rate(self) -> float:
        return statistics.median(burst.rate for burst in self.bursts)

    @property
    def median(self) -> Burst:
        return sorted(self.bursts, key=lambda burst: burst.rate)[(len(self.bursts) - 1) // 2]


class Track:
    def __init__(self, fleet: Sandbox, apis: dict[str, Api], pods: Pods) -> None:
        self._fleet, self._apis, self._pods = fleet, apis, pods

    @classmethod
    @asynccontextmanager
    async def on(cls, fleet: Sandbox) -> AsyncIterator["Track"]:
        async with AsyncExitStack() as stack:
            apis, pods = {}, Pods()
            for name in ("hub", *fleet.members):
                api = await Api.from_environment(fleet.kubeconfig(name, direct=True))
                apis[name], api.timeout = await stack.enter_async_context(api), _PATIENCE
            await stack.enter_async_context(pods.watching(fleet))
            yield cls(fleet, apis, pods)

    async def singles(self, entrant: Entrant) -> list[float]:
        times = []
        # The first on each member warms connections and creates what is made only once.
        for number in range(-2, SINGLES):
            began = time.time()
            times.append(await self._bound(await self._submit(entrant, number)) - began)
            await asyncio.sleep(APART_SECONDS)
        await self._clear(entrant)
        return times[2:]

    async def burst(self, entrant: Entrant, size: int) -> Burst:
        before, cpu = await self._at_rest(), cpu_seconds(self._fleet)
        rate = await self._timed(entrant, size)
        cpu, made = cpu_seconds(self._fleet) - cpu, await self._at_rest() - before
        await self._clear(entrant)
        return Burst(rate, _scaled(made, 1 / size), _scaled(cpu, 1000 / size))

    async def rate(self, entrant: Entrant, size: int) -> float:
        """Of a burst on a fleet whose writes never come to rest."""
        rate = await self._timed(entrant, size)
        await self._clear(entrant)
        return rate

    async def _timed(self, entrant: Entrant, size: int) -> float:
        numbers, submitted, began = iter(range(size)), [], time.time()

        async def client() -> None:
            for number in numbers:
                submitted.append(await self._submit(entrant, number))

        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        return size / (max([await self._bound(name) for name in submitted]) - began)

    async def _submit(self, entrant: Entrant, number: int) -> str:
        job = entrant.job(name := next(_names))
        job["metadata"]["namespace"] = NAMESPACE
        job["spec"]["template"]["metadata"]["labels"] = {"bench": name}
        await self._apis[entrant.clusters[number % len(entrant.clusters)]].create(JOB, job)
        return name

    async def _bound(self, name: str) -> float:
        return await asyncio.wait_for(self._pods.all_bound(name, 2), _PATIENCE)

    async def _at_rest(self) -> Counter[str]:
        """The counts, once the last status updates have trickled in."""
        counts = None
        while counts != (counts := await asyncio.to_thread(writes, self._fleet)):
            await asyncio.sleep(_QUIET_SECONDS)
        return Counter(counts)

    async def _clear(self, entrant: Entrant) -> None:
        hub = self._apis["hub"]
        async with asyncio.timeout(_PATIENCE):
            await hub.delete_all(JOB, NAMESPACE, labels=None)
            while await hub.list(DISPATCH, NAMESPACE):
                await asyncio.sleep(2)
            for api, kind in itertools.product(self._apis.values(), (*entrant.leftovers, JOB, POD)):
                while await api.list(kind, NAMESPACE):
                    await api.delete_all(kind, NAMESPACE, labels=None, grace=0)
                    await asyncio.sleep(0.5)


def rate_left(
    fleet: Sandbox,
    entrant: Entrant,
    load: Callable[[], AbstractContextManager[object]],
    rounds: int,
    burst: int,
) -> float:
    """The rate beside a load against that without it: the median over pairs of bursts."""

    async def rate(size: int) -> float:
        async with Track.on(fleet) as track:
            return await track.rate(entrant, size)

    asyncio.run(rate(burst // 2))
    alone, loaded = [], []
    sides = [(alone, nullcontext), (loaded, load)]
    for _ in range(rounds):
        for rates, beside in sides:
            with beside():
                rates.append(asyncio.run(rate(burst)))
        sides.reverse()  # So that neither always inherits what the other leaves behind.
        print(f"{alone[-1]:.1f} jobs/s alone, and {loaded[-1]:.1f} beside the load", flush=True)
    return statistics.median(b / a for a, b in zip(alone, loaded, strict=True))


def _scaled(counts: Counter[str], factor: float) -> Counter[str]:
    return Counter({what: count * factor for what, count in counts.items()})
