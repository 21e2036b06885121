"""What `exec` costs the controller and the race: python -m benchmarks.streams

The race runs with and without 50 open streams and one at full speed, all to a container on a real kubelet.
Then the 50 flood and nobody reads them, and the controller's memory must level off. It needs user namespaces.
"""

import argparse
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle

import psutil

from benchmarks import race
from benchmarks.race_track import rate_left
from benchmarks.stage import DEFAULT_TIMES, joined_fleet
from dispatcher import Client
from dispatcher.api import names
from dispatcher.api.base import timestamp
from dispatcher.client.hub import HubClient
from dispatcher.kube.resource import LEASE, NAMESPACE, NODE
from dispatcher.sandbox import Member, Node, Sandbox
from dispatcher.setup.join import JoinOptions, join
from tests.dispatching import ControllerProcess
from tests.jobs import batch
from tests.real import running
from tests.streams import command_line, started
from tests.waiting import eventually

LAB = Member("lab", (Node("lab-1", gpus=0),), kinds=())
LEAST_RATE, MOST_GROWTH = 0.9, 1.05
_TEAM, _JOB = "debuggers", "shell"
_LEASE_SECONDS = 30
_SETTLE_SECONDS, _HOLD_SECONDS = 150, 120
"""At the streams' rate, the sockets on the way take about two minutes to fill."""


@contextmanager
def race_nodes(fleet: Sandbox) -> Iterator[None]:
    """They have no kubelets, and with real ones about, a member wants a Lease of every node."""

    def renew() -> None:
        nodes = [(fleet.api(member.name), node.name) for member in race.MEMBERS for node in member.nodes]
        for api, name in cycle(nodes):
            spec = {"renewTime": timestamp(time.time(), "microseconds"), "leaseDurationSeconds": 120}
            api.apply(LEASE, {"metadata": {"name": name, "namespace": "kube-node-lease"}, "spec": spec})
            if over.wait(_LEASE_SECONDS / len(nodes)):
                return

    for member in race.MEMBERS:
        for node in member.nodes:
            fleet.api(member.name).create(NODE, node.manifest(1))
    over, renewing = threading.Event(), threading.Thread(target=renew)
    renewing.start()
    try:
        yield
    finally:
        over.set()
        renewing.join()


@contextmanager
def streams(fleet: Sandbox, controller: ControllerProcess, count: int, mode: str) -> Iterator[None]:
    """Fails unless all stayed open, and prints the speed of the fast one."""
    kubeconfig = fleet.kubeconfig(direct=True)
    program = "from benchmarks.stream_load import main; main()"
    many = [sys.executable, "-c", program, kubeconfig, _TEAM, _JOB, str(count), mode]
    fast = command_line(kubeconfig, _TEAM, "exec", _JOB, "--", "cat", "/dev/zero")

    def are_open(count: int) -> bool:
        return f"fleet_dispatcher_streams {count}" in controller.gauges()

    with started(many, stderr=None) as others:
        assert others.stdout.readline() == b"open\n"
        with started(fast, stdout=subprocess.DEVNULL, stderr=None) as one:
            eventually(partial(are_open, count + 1))
            written = lambda: psutil.Process(one.pid).io_counters().write_chars  # noqa: E731
            before, began = written(), time.monotonic()
            yield
            assert are_open(count + 1) and one.poll() is None and others.poll() is None, "a stream ended"
            speed = (written() - before) / (time.monotonic() - began)
            print(f"The fast stream passed {speed / 2**20:.1f} MiB/s")
    # A command runs on when its stream has gone, as it does under kubectl.
    subprocess.run(command_line(kubeconfig, _TEAM, "exec", _JOB, "--", "killall", "cat"), check=True)
    eventually(partial(are_open, 0), timeout=120)


def memory_levels_off(fleet: Sandbox, controller: ControllerProcess, count: int) -> bool:
    def peak(seconds: float) -> float:
        process, samples, end = psutil.Process(controller.process.pid), [], time.monotonic() + seconds
        while time.monotonic() < end:
            samples.append(process.memory_info().rss / 1e6)
            time.sleep(0.2)
        return max(samples)

    idle = peak(1)
    with streams(fleet, controller, count, "stalled"):
        full, later = peak(_SETTLE_SECONDS), peak(_HOLD_SECONDS)
    print(
        f"The controller has {idle:.0f} MB, then {full:.0f} with every buffer full, and {later:.0f} later on"
    )
    print(f"That is {(later - idle) / count:.1f} MB a stalled stream")
    print(f"It grows {later / full:.2f} times once they are full; the target is {MOST_GROWTH}")
    return later / full <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=50, choices=range(1, 64), metavar="N")
    parser.add_argument("--rounds", type=int, default=8, choices=range(1, 100), metavar="N")
    parser.add_argument("--burst", type=int, default=200, choices=range(2, 257), metavar="JOBS")
    options = parser.parse_args()
    members = [Member(each.name, (), kinds=(), simulated=False) for each in race.MEMBERS]
    with (
        joined_fleet([*members, LAB], direct=True, real=True, heartbeat_seconds=10) as fleet,
        race_nodes(fleet),
    ):
        flags, kubeconfig = fleet.route_streams(), fleet.kubeconfig(direct=True)
        join(
            HubClient(kubeconfig),
            LAB.name,
            fleet.kubeconfig(LAB.name, direct=True),
            JoinOptions(streams=True),
        )
        controller = ControllerProcess(kubeconfig, fleet.folder).start(*flags, **DEFAULT_TIMES)
        try:
            fleet.api().create(NAMESPACE, {"metadata": {"name": _TEAM}})
            client = Client(kubeconfig, namespace=_TEAM)
            client.submit([running(batch(_JOB, 1, 0, clusters=f"{names.CLUSTER}={LAB.name}"))])
            client.wait(_JOB, until="Running", timeout=120)
            # First, since the heap that bursts of jobs leave would hide what streams take.
            flat = memory_levels_off(fleet, controller, options.streams)
            load = partial(streams, fleet, controller, options.streams, "typing")
            entrant = race.dispatched("Reserve", "Reserve", **race.OPTIONS)
            ratio = rate_left(fleet, entrant, load, options.rounds, options.burst)
            print(f"The streams leave {ratio:.2f} of the race's rate; the target is {LEAST_RATE}")
        finally:
            controller.stop()
    return int(not (flat and ratio >= LEAST_RATE))


if __name__ == "__main__":
    raise SystemExit(main())
