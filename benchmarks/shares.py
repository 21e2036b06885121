"""A guaranteed job behind another namespace's flood, against an idle fleet: python -m benchmarks.shares

The flood's jobs are admitted and placed, and then the member refuses their pods.
"""

import argparse
import asyncio
import itertools
import statistics
import sys
import time

from benchmarks.stage import DEFAULT_TIMES, Pods, joined_fleet
from dispatcher.kube.api import Api
from dispatcher.kube.resource import JOB, NAMESPACE
from dispatcher.kube.scheme import DISPATCH, FLEET_QUEUE, MEMBER_CLUSTER
from dispatcher.sandbox import Member, Node, Sandbox
from tests.dispatching import ControllerProcess
from tests.jobs import GPU, batch

MEMBER = Member("east", tuple(Node(f"east-{number}", gpus=8) for number in range(32)))
CAREFUL, CARELESS = "careful", "careless"
TARGET, APART_SECONDS, PATIENCE = 2, 1.1, 180
_names = (f"job-{number}" for number in itertools.count())


def job(namespace: str, pods: int, **options: str) -> dict:
    manifest = batch(name := next(_names), pods, queue=namespace, **options)
    manifest["metadata"]["namespace"] = namespace
    manifest["spec"]["template"]["metadata"]["labels"] = {"bench": name}
    return manifest


async def start_time(hub: Api, pods: Pods) -> float:
    """From its creation until both of its pods are bound."""
    manifest, began = job(CAREFUL, 2), time.time()
    await hub.create(JOB, manifest)
    took = await asyncio.wait_for(pods.all_bound(manifest["metadata"]["name"], 2), PATIENCE) - began
    await hub.delete(JOB, manifest["metadata"]["name"], CAREFUL)
    await asyncio.sleep(APART_SECONDS)
    return took


async def trial(hub: Api, pods: Pods, size: int, mode: str, singles: int) -> tuple[list[float], list[float]]:
    """Start times on the idle fleet, and from the moment that the flood's last job has been created."""
    idle = [await start_time(hub, pods) for _ in range(singles + 1)][1:]
    for _ in range(size):
        await hub.create(JOB, job(CARELESS, 1, gang_mode=mode))
    behind = [await start_time(hub, pods) for _ in range(singles)]
    await hub.delete_all(JOB, CARELESS, labels=None)
    while await hub.list(DISPATCH, CARELESS):
        await asyncio.sleep(2)
    return idle, behind


async def run(fleet: Sandbox, size: int, rounds: int, singles: int) -> bool:
    met, pods = True, Pods()
    async with await Api.from_environment(fleet.kubeconfig(direct=True)) as hub, pods.watching(fleet):
        hub.timeout = PATIENCE
        for mode, rate in (("Reserve", None), ("Check", None), ("Reserve", 50)):
            await hub.patch(MEMBER_CLUSTER, MEMBER.name, None, {"spec": {"requestsPerSecond": rate}})
            trials = [await trial(hub, pods, size, mode, singles) for _ in range(rounds)]
            idle = statistics.median(each for times, _ in trials for each in times)
            first = statistics.median(times[0] for _, times in trials)
            later = statistics.median(each for _, times in trials for each in times[1:])
            print(f"{size} jobs under {mode}, {rate or 'unlimited'} calls/s; idle: {idle * 1000:.0f} ms")
            for when, took in (("right behind them", first), ("in the seconds after", later)):
                verdict = "met" if took <= TARGET * idle else "MISSED"
                print(
                    f"  {when}: {took * 1000:.0f} ms, {took / idle:.2f} times; at most {TARGET}: {verdict}",
                    flush=True,
                )
                met &= verdict == "met"
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flood", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--singles", type=int, default=5)
    options = parser.parse_args()
    with joined_fleet([MEMBER], direct=True) as fleet:
        for name, spec in ((CAREFUL, {"guaranteed": {GPU: 16}}), (CARELESS, {})):
            fleet.api().create(NAMESPACE, {"metadata": {"name": name}})
            fleet.api().create(FLEET_QUEUE, {"metadata": {"name": name}, "spec": spec})
        refusing = {"name": CARELESS, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        fleet.api(MEMBER.name).create(NAMESPACE, {"metadata": refusing})
        controller = ControllerProcess(fleet.kubeconfig(direct=True), fleet.folder).start(**DEFAULT_TIMES)
        try:
            met = asyncio.run(run(fleet, options.flood, options.rounds, options.singles))
        finally:
            controller.stop()
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
