"""10,000 waiting jobs on a real hub, and a restart of the controller: python -m benchmarks.backlog"""

import argparse
import asyncio
import time
from collections import Counter
from typing import TypedDict

import psutil

from benchmarks.stage import DEFAULT_TIMES, joined_fleet, writes
from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import JOB
from dispatcher.kube.scheme import DISPATCH
from dispatcher.kube.slim import SlimMetadata
from dispatcher.sandbox import Member, Node, Sandbox
from tests.dispatching import ControllerProcess
from tests.jobs import batch
from tests.waiting import soon

NAMESPACE, CLIENTS, PATIENCE = "default", 16, 1800
HEARTBEAT = "hub PUT memberclusters/status"


class _Status(TypedDict, total=False):
    phase: str
    reasonCode: str


class _Dispatch(TypedDict):
    metadata: SlimMetadata
    status: _Status


class Backlog:
    """One node, which the first job takes. All the others wait for it."""

    def __init__(self, fleet: Sandbox, api: Api, controller: ControllerProcess) -> None:
        self._fleet, self._api, self._controller = fleet, api, controller
        self._told = 0
        self.statuses = Informer(api, DISPATCH, lambda each: each["status"], self._count, slim=_Dispatch)

    async def submit(self, name: str, gpus: int = 8) -> None:
        job = batch(name, pods=1, gpus=gpus)
        job["metadata"]["namespace"] = NAMESPACE
        await self._api.create(JOB, job)

    async def runs(self, name: str) -> None:
        key = NAMESPACE, f"job-{name}"
        await soon(lambda: self.statuses.items.get(key, {}).get("phase") == "Running", PATIENCE)

    async def fill(self, jobs: int) -> None:
        for name in ("holder", "oldest"):
            await self.submit(name)
            await self.runs("holder")
        numbers, began = iter(range(jobs - 1)), time.monotonic()

        async def client() -> None:
            for number in numbers:
                await self.submit(f"job-{number}")

        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        self._say(f"{jobs} jobs were submitted", began)
        await soon(lambda: self._told >= jobs, PATIENCE)
        self._say("Each has a Dispatch that says why it waits", began)
        await self.at_rest()
        self._say("Their statuses and Events are written", began)

    async def restart(self) -> bool:
        before = await self.at_rest()
        self._controller.kill()
        began = time.monotonic()
        await asyncio.to_thread(self._controller.start, **DEFAULT_TIMES)
        self._say("Killed, the controller was ready again", began)
        written = await self.at_rest() - before
        self._say("It has looked at every job", began)
        del written[HEARTBEAT]
        print(f"Writes for the restart: {written.total()}", dict(written))
        return written.total() < len(self.statuses.items) / 100

    async def serve(self) -> None:
        began = time.monotonic()
        await self.submit("small", gpus=0)
        await self.runs("small")
        self._say("A new job that needs no GPU ran", began)
        began = time.monotonic()
        await self._api.delete(JOB, "holder", NAMESPACE)
        await self.runs("oldest")
        self._say("The node was freed, and the oldest job ran", began)

    async def at_rest(self) -> Counter[str]:
        """The API servers' counts of writes, once the controller has all but stopped using the CPU."""
        used = -1.0
        while self._cpu() - used > 0.25:
            used = self._cpu()
            await asyncio.sleep(5)
        return Counter(await asyncio.to_thread(writes, self._fleet))

    def _count(self, old: _Status | None, new: _Status | None) -> None:
        for status, sign in ((old, -1), (new, 1)):
            if status and status["phase"] == "Queued" and status["reasonCode"] != "Queued":
                self._told += sign

    def _cpu(self) -> float:
        return sum(psutil.Process(self._controller.process.pid).cpu_times()[:2])

    def _say(self, what: str, began: float) -> None:
        memory = psutil.Process(self._controller.process.pid).memory_info().rss / 1e6
        seconds = time.monotonic() - began
        print(
            f"{what:46}{seconds:7.1f} s; controller {self._cpu():5.1f} s of CPU, {memory:.0f} MB", flush=True
        )


async def measure(fleet: Sandbox, controller: ControllerProcess, jobs: int) -> bool:
    async with await Api.from_environment(fleet.kubeconfig(direct=True)) as api:
        api.timeout = 120
        backlog = Backlog(fleet, api, controller)
        watching = asyncio.create_task(backlog.statuses.run())
        await backlog.fill(jobs)
        quiet = await backlog.restart()
        await backlog.serve()
        watching.cancel()
    return quiet


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    jobs = parser.parse_args().jobs
    member = Member("east", nodes=(Node("east-1", gpus=8),), kinds=())
    with joined_fleet([member], direct=True, heartbeat_seconds=30) as fleet:
        controller = ControllerProcess(fleet.kubeconfig(direct=True), fleet.folder).start(**DEFAULT_TIMES)
        try:
            return int(not asyncio.run(measure(fleet, controller, jobs)))
        finally:
            controller.stop()


if __name__ == "__main__":
    raise SystemExit(main())
