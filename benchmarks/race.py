"""How close dispatching comes to having no dispatcher: python -m benchmarks.race

Each entrant starts batch Jobs of two 1-GPU pods on a hub with two members, and a job counts when both of its
pods are bound. The limit is the same Jobs created straight on the members.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.multikueue import WORKLOAD, as_kueue_job, multikueue
from benchmarks.race_track import NAMESPACE, Entrant, Track
from benchmarks.stage import DEFAULT_TIMES, joined_fleet
from dispatcher.sandbox import Member, Node, Sandbox
from tests.dispatching import ControllerProcess
from tests.jobs import batch

MEMBERS = [Member(name, tuple(Node(f"{name}-{n}") for n in range(32)), kinds=()) for name in ("east", "west")]
TARGETS = {"Reserve": (0.40, 3.5, 36), "Check": (0.65, 2, 21)}
"""The least rate and the longest start, both against the limit, and the most writes."""
_WARM_UP = 32


def plain_job(name: str) -> dict:
    job = batch(name, queue=None)
    del job["spec"]["managedBy"]
    return job


@contextmanager
def dispatching(fleet: Sandbox) -> Iterator[None]:
    controller = ControllerProcess(fleet.kubeconfig(direct=True), fleet.folder).start(**DEFAULT_TIMES)
    try:
        yield
    finally:
        controller.stop()


def heat(fleet: Sandbox, entrants: list[Entrant], burst: int) -> None:
    """A burst for each, after single jobs for any that hasn't had them."""

    async def run() -> None:
        async with Track.on(fleet) as track:
            for entrant in entrants:
                entrant.starts = entrant.starts or await track.singles(entrant)
            for entrant in entrants:
                entrant.bursts.append(await track.burst(entrant, burst))
                print(f"{entrant.name}: {entrant.bursts[-1].rate:.1f} jobs/s", flush=True)

    asyncio.run(run())


async def warm_up(fleet: Sandbox, limit: Entrant) -> None:
    """New API servers are slow, which would fall on the limit alone and flatter the others."""
    async with Track.on(fleet) as track:
        await track.burst(limit, _WARM_UP)


def report(limit: Entrant, entrants: list[Entrant]) -> bool:
    everyone = limit, *entrants
    tabulate("Writes for each job", {each.name: each.median.writes for each in everyone})
    tabulate("CPU for each job, in ms", {each.name: each.median.cpu for each in everyone})
    print(f"\n{'':12}{'jobs/s':>8}{'of limit':>10}{'start ms':>10}{'times':>7}{'writes':>8}")
    all_met = True
    for entrant in everyone:
        rate, made = entrant.median.rate, max(burst.writes.total() for burst in entrant.bursts)
        share, delay = rate / limit.median.rate, entrant.start / limit.start
        line = f"{entrant.name:12}{rate:8.1f}{share:10.2f}{entrant.start * 1000:10.0f}{delay:7.1f}{made:8.1f}"
        if target := TARGETS.get(entrant.name):
            met = {"rate": share >= target[0], "start": delay <= target[1], "writes": made <= target[2]}
            missed = [what for what, ok in met.items() if not ok]
            line += f"   MISSED: {', '.join(missed)}" if missed else "   all targets met"
            all_met &= not missed
        print(line, flush=True)
    return all_met


def tabulate(title: str, columns: dict[str, Counter[str]]) -> None:
    print(f"\n{title:40}", *(f"{name:>10}" for name in columns))
    for row, _ in sum(columns.values(), Counter()).most_common():
        print(f"{row:40}", *(f"{column[row]:10.1f}" for column in columns.values()))
    print(f"{'in all':40}", *(f"{column.total():10.1f}" for column in columns.values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--burst", type=int, default=200, choices=range(1, 257), metavar="JOBS")
    parser.add_argument("--kueue", type=Path, help="Kueue's controller binary, to race MultiKueue too")
    parser.add_argument("--kueue-crds", type=Path, help="the folder of its CRDs")
    options = parser.parse_args()
    if bool(options.kueue) != bool(options.kueue_crds):
        parser.error("--kueue and --kueue-crds go together")
    if options.kueue and not (options.kueue.is_file() and any(options.kueue_crds.glob("*.yaml"))):
        parser.error("--kueue must name a file, and --kueue-crds a folder of .yaml files")

    limit = Entrant("The limit", ("east", "west"), plain_job)
    entrants = [Entrant(mode, ("hub",), lambda name, m=mode: batch(name, gang_mode=m)) for mode in TARGETS]
    with joined_fleet(MEMBERS, direct=True, heartbeat_seconds=30) as fleet:
        asyncio.run(warm_up(fleet, limit))
        # In turn, so that a slow spell of the machine falls on all of them.
        for _ in range(options.rounds):
            # The controller watches the members' pods, so it would slow the limit down if it ran beside it.
            heat(fleet, [limit], options.burst)
            with dispatching(fleet):
                heat(fleet, entrants, options.burst)
        met = report(limit, entrants)
        if options.kueue:
            peer = Entrant("MultiKueue", ("hub",), lambda name: as_kueue_job(plain_job(name)), (WORKLOAD,))
            with multikueue(fleet, options.kueue, options.kueue_crds, NAMESPACE):
                for _ in range(options.rounds):
                    heat(fleet, [peer], options.burst)
            report(limit, [peer])
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
