"""The planner's verdicts against a real kube-scheduler: python -m benchmarks.planner_differential"""

import argparse
import tempfile
from collections import defaultdict

from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.plan import Plan
from dispatcher.sandbox import Member, Sandbox
from tests.dispatcher.planning import differential
from tests.dispatcher.planning.builders import cluster
from tests.dispatcher.planning.cases import AT_ONCE, make_case

FAULTS = ("not bound", "bound after a refusal")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed, to run in pieces")
    parser.add_argument("--sandbox", help="the folder of a running sandbox, whose last member is used")
    parser.add_argument("--refusals", action="store_true", help="also try the gangs that the planner refuses")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.cases)
    outcomes = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, sandbox(arguments.sandbox, folder) as fleet:
        for start in range(0, len(seeds), AT_ONCE):
            batch = seeds[start : start + AT_ONCE]
            tried = [seed for seed in batch if arguments.refusals or fits(seed)]
            found = differential.run(fleet, [*fleet.members][-1], tried)
            found["refused, and not tried"] = [seed for seed in batch if seed not in tried]
            for outcome, each in found.items():
                outcomes[outcome] += each
            counts = {outcome: len(each) for outcome, each in found.items()}
            print(f"seeds {batch[0]} to {batch[-1]}: {counts}", flush=True)
    for outcome, each in sorted(outcomes.items()):
        print(f"{outcome:32} {len(each):5}", *(["seeds:", *each] if len(each) <= 12 else []))
    return int(any(outcomes[fault] for fault in FAULTS))


def fits(seed: int) -> bool:
    case = make_case(seed, objects=True)
    return isinstance(plan(case.demand, [cluster(*case.nodes, *case.pods, *case.objects)], now=0), Plan)


def sandbox(running: str | None, folder: str) -> Sandbox:
    return Sandbox.attach(running) if running else Sandbox.start(folder, [Member("east", kinds=())])


if __name__ == "__main__":
    raise SystemExit(main())
