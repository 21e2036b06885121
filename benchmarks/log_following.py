"""What following a gang's logs costs: python -m benchmarks.log_following

The same burst of jobs is dispatched with and without a follower of all the pods of a gang that logs steadily.
Then logs of two lengths are saved, and the peak memory of the controller and of the command is compared.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.race_track import Entrant, rate_left
from benchmarks.stage import DEFAULT_TIMES, joined_fleet
from dispatcher import Client
from dispatcher.kube.resource import NAMESPACE
from dispatcher.sandbox import Member, Node, Sandbox
from tests.dispatching import ControllerProcess
from tests.jobs import batch
from tests.waiting import eventually

MEMBERS = [Member(name, tuple(Node(f"{name}-{n}") for n in range(24)), kinds=()) for name in ("east", "west")]
LEAST_RATE, MOST_GROWTH = 0.9, 1.1
_TEAM = "loggers"
_LONGER, _STEP_SECONDS = 10, 0.01


def logs(fleet: Sandbox, *arguments: object, **options: object) -> psutil.Popen:
    scope = ["--kubeconfig", fleet.kubeconfig(direct=True), "-n", _TEAM]
    return psutil.Popen(
        [sys.executable, "-m", "dispatcher", "logs", *map(str, (*scope, *arguments))], **options
    )


@contextmanager
def follower(fleet: Sandbox, pods: int) -> Iterator[None]:
    """Returns once every pod has been heard from, and fails if any line was lost or repeated."""
    path = fleet.folder / "followed.txt"

    def steps() -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for pod, _, number in map(str.split, path.read_text().split("\n")[:-1]):
            found.setdefault(pod, []).append(int(number))
        return found

    with path.open("w") as file, logs(fleet, "gang", "--all", "-f", "--tail", 0, stdout=file) as process:
        try:
            eventually(lambda: len(steps()) == pods, timeout=60)
            yield
            assert process.poll() is None, "the follower ended"
        finally:
            process.terminate()
    assert all(own == list(range(own[0], own[-1] + 1)) for own in steps().values())


def peaks(fleet: Sandbox, controller: psutil.Process, lines: int) -> tuple[float, float, float]:
    """Megabytes of logs, and of the two processes, while that many lines of each pod are saved."""
    folder, most = fleet.folder / f"saved-{time.time()}", [0, 0]
    with logs(fleet, "long", "--save", folder, "--tail", lines, stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with suppress(psutil.Error):
                most = [
                    max(pair)
                    for pair in zip(
                        most, (each.memory_info().rss for each in (controller, command)), strict=True
                    )
                ]
            time.sleep(0.05)
    assert command.returncode == 0
    return sum(map(_size, folder.glob("*.log"))) / 1e6, most[0] / 1e6, most[1] / 1e6


def _size(path: Path) -> int:
    return path.stat().st_size


def compare_rates(fleet: Sandbox, options: argparse.Namespace) -> bool:
    beside = partial(follower, fleet, options.pods)
    ratio = rate_left(fleet, Entrant("", ("hub",), batch), beside, options.rounds, options.burst)
    print(f"Following {options.pods} pods leaves {ratio:.2f} of the rate; the target is {LEAST_RATE}")
    return ratio >= LEAST_RATE


def compare_memory(fleet: Sandbox, client: Client, controller: psutil.Process, lines: int) -> bool:
    time.sleep(max(0, client.status("long").created + lines * _LONGER * _STEP_SECONDS + 5 - time.time()))
    peaks(fleet, controller, lines)  # The allocator keeps what the first reading takes.
    short, long = peaks(fleet, controller, lines), peaks(fleet, controller, lines * _LONGER)
    for size, server, command in (short, long):
        print(f"{size:5.1f} MB of logs: the controller has {server:.0f} MB, and the command {command:.0f}")
    growth = long[1] / short[1], long[2] / short[2]
    print(f"They grow {growth[0]:.2f} and {growth[1]:.2f} times; the target is {MOST_GROWTH}")
    return max(growth) <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=64, choices=range(1, 129), metavar="N")
    parser.add_argument("--rounds", type=int, default=10, choices=range(1, 100), metavar="N")
    parser.add_argument("--burst", type=int, default=100, choices=range(2, 129), metavar="JOBS")
    parser.add_argument("--lines", type=int, default=500, choices=range(1, 501), metavar="N")
    options = parser.parse_args()
    with joined_fleet(MEMBERS, direct=True, heartbeat_seconds=30) as fleet:
        controller = ControllerProcess(fleet.kubeconfig(direct=True), fleet.folder).start(**DEFAULT_TIMES)
        try:
            fleet.api().create(NAMESPACE, {"metadata": {"name": _TEAM}})
            client = Client(fleet.kubeconfig(direct=True), namespace=_TEAM)
            client.submit([batch("gang", options.pods, behaviour={"log-seconds": 0.5})])
            # Even the shorter reading of these fills every buffer on the way.
            client.submit([batch("long", 4, behaviour={"log-seconds": _STEP_SECONDS, "log-width": 2000})])
            client.wait("gang", until="Running", timeout=120)
            fast = compare_rates(fleet, options)
            flat = compare_memory(fleet, client, psutil.Process(controller.process.pid), options.lines)
        finally:
            controller.stop()
    return int(not (fast and flat))


if __name__ == "__main__":
    raise SystemExit(main())
