"""Waits and utilisation on traces, beside two baselines: `python -m benchmarks.queue_traces TRACE...`."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

from dispatcher.simulator.fleet import SimulatedFleet, sized_for
from dispatcher.simulator.replay import HOUR, PolicyName, Replay
from dispatcher.simulator.results import Figures, summarise
from dispatcher.simulator.trace import TraceJob, load_trace, with_estimates

EXAMPLE = Path(__file__).parents[1] / "examples" / "simulate" / "trace.csv"
ESTIMATES = {"true": 1.0, "absent": None, "overstated": 3.0}


def replay(label: str, jobs: Sequence[TraceJob], fleet: SimulatedFleet, policy: PolicyName) -> Figures:
    began = time.process_time()
    figures = summarise(label, Replay(jobs, fleet, policy).run(), fleet.gpus)
    print(
        f"  {label:<22} mean wait {figures.waits.mean / HOUR:6.2f} h"
        f"   multi-node p99 {figures.multi_node_waits.p99 / HOUR:6.1f} h"
        f"   utilisation {figures.utilisation:6.1%}   finished {figures.waits.jobs}"
        f"   ({time.process_time() - began:.0f} s of CPU)",
        flush=True,
    )
    return figures


def judge(ours: Figures, fifo: Figures, skip: Figures) -> str:
    def ratio(mine: float, theirs: float) -> str:
        verdict = "met" if mine <= theirs / 2 else "MISSED"
        return f"{mine / theirs:.2f} ({verdict})" if theirs else f"baseline is 0 ({verdict})"

    points = 100 * (ours.utilisation - max(fifo.utilisation, skip.utilisation))
    return (
        f"    mean against FIFO {ratio(ours.waits.mean, fifo.waits.mean)}; "
        f"p99 against skip-ahead {ratio(ours.multi_node_waits.p99, skip.multi_node_waits.p99)}; "
        f"utilisation {points:+.1f} points ({'met' if points >= -2 else 'MISSED'})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="default: the example, too small to be judged")
    parser.add_argument("--load", type=float, default=0.85)
    parser.add_argument("--estimates", nargs="+", choices=ESTIMATES, default=list(ESTIMATES))
    arguments = parser.parse_args()
    for path in arguments.traces or [EXAMPLE]:
        jobs = load_trace(path)
        fleet = SimulatedFleet(sized_for(jobs, arguments.load))
        nodes = "+".join(str(member.nodes[0].count) for member in fleet.members)
        print(f"{path.name}: {len(jobs)} jobs on {nodes} nodes of 8 GPUs")
        fifo = replay("strict FIFO", jobs, fleet, PolicyName.FIFO)
        skip = replay("skip-ahead on totals", jobs, fleet, PolicyName.SKIP_AHEAD)
        for name in arguments.estimates:
            ours = replay(
                f"{name} estimates", with_estimates(jobs, ESTIMATES[name]), fleet, PolicyName.DISPATCHER
            )
            if arguments.traces:
                print(judge(ours, fifo, skip))


if __name__ == "__main__":
    main()
