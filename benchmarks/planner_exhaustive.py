"""How often the planner refuses a gang that could fit: python -m benchmarks.planner_exhaustive"""

import argparse

from tests.dispatcher.planning.comparison import compare

TARGET = 0.01


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=10_000, help="the first seed")
    arguments = parser.parse_args()
    outcomes = compare(range(arguments.first, arguments.first + arguments.cases))
    for outcome, seeds in sorted(outcomes.items()):
        print(f"{outcome:16} {len(seeds):6}")
    missed = len(outcomes["wrongly refused"]) + len(outcomes["wrongly never"])
    rate = missed / (missed + len(outcomes["fits"]))
    print(f"Refused {rate:.2%} of the gangs that can fit; the target is under {TARGET:.0%}.")
    return int(rate >= TARGET or bool(outcomes["wrongly fits"]))


if __name__ == "__main__":
    raise SystemExit(main())
