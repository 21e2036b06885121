"""The planner's verdicts against a real kube-scheduler: python -m benchmarks.planner_differential"""

import argparse
import tempfile
from collections import defaultdict

from dispatcher.sandbox import Member, Sandbox
from tests.dispatcher.planning import differential

AT_ONCE = 50
FAULTS = ("not bound", "bound after a refusal")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed, to run in pieces")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.cases)
    outcomes = defaultdict(list)
    members = [Member("east", kinds=())]
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox.start(folder, members, heartbeat_seconds=600) as fleet,
    ):
        for start in range(0, len(seeds), AT_ONCE):
            for outcome, found in differential.run(fleet.api("east"), seeds[start : start + AT_ONCE]).items():
                outcomes[outcome] += found
            print(f"{min(start + AT_ONCE, len(seeds))} of {len(seeds)} cases", flush=True)
    for outcome, found in sorted(outcomes.items()):
        print(f"{outcome:32} {len(found):5}", *(["seeds:", *found] if len(found) <= 12 else []))
    return int(any(outcomes[fault] for fault in FAULTS))


if __name__ == "__main__":
    raise SystemExit(main())
