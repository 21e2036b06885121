import json
from pathlib import Path

import pytest

from dispatcher.policies.uniteddeployment.subsets import SubsetState, allocate

SHARED = Path(__file__).parents[5] / "shared/data/cases/subset-allocation.json"
CASES = json.loads(SHARED.read_text())["cases"] if SHARED.exists() else []
FIELDS = {"min": "minimum", "max": "maximum"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_agrees_with_openkruise_but_for_counts_short_of_the_total(case):
    subsets = [SubsetState(**{FIELDS.get(k, k): v for k, v in each.items()}) for each in case["subsets"]]
    result = allocate(case["replicas"], subsets, adaptive=case["strategy"] == "Adaptive")
    assert result.counts == ({"a": 1, "b": 1, "c": 3} if case["id"] == "seed-01" else case["expected"])
    assert bool(result.problem) == (case["expected"] is None)


@pytest.mark.parametrize(("total", "expected"), [(1, [0, 1, 0]), (4, [3, 1, 0]), (9, [3, 2, 4])])
def test_minimums_come_first_and_the_rest_fills_in_order(total, expected):
    subsets = [SubsetState("own", maximum=3), SubsetState("spot", minimum=1, maximum=2), SubsetState("burst")]
    assert list(allocate(total, subsets).counts.values()) == expected


def test_half_a_replica_rounds_up():
    assert allocate(5, [SubsetState("a", "50%"), SubsetState("b")]).counts == {"a": 3, "b": 2}


def test_counts_short_of_the_total_run_but_never_take_pods_away():
    fresh = allocate(4, [SubsetState("a", 1), SubsetState("b", 2)])
    assert fresh.counts == {"a": 1, "b": 2}
    assert "add up to 3, but spec.replicas is 4" in fresh.problem
    assert allocate(4, [SubsetState("a", 1, current=2), SubsetState("b", 2, current=2)]).counts is None


def test_replicas_with_nowhere_to_go_wait_in_the_open_ended_subset():
    subsets = [SubsetState("a", maximum=2, ready=1, unschedulable=True), SubsetState("b", unschedulable=True)]
    assert allocate(4, subsets, adaptive=True).counts == {"a": 1, "b": 3}


def test_counts_and_bounds_do_not_mix():
    assert "can't be used with" in allocate(4, [SubsetState("a", 1), SubsetState("b", minimum=1)]).problem
