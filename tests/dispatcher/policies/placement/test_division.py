import json
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.policies.placement.division import apportion, by_room, by_weight

SHARED = Path(__file__).parents[5] / "shared/data/cases/replica-division.json"
CASES = json.loads(SHARED.read_text())["cases"] if SHARED.exists() else []
counts = st.dictionaries(st.sampled_from("abcde"), st.integers(0, 40))
quick = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_agrees_with_karmada(case):
    def divide(descending):
        if case["strategy"] == "static":
            rules = case["weights"] or []
            weights = {c: max((w for name, w in rules if name == c), default=0) for c in case["clusters"]}
            return by_weight(case["replicas"], weights, descending=descending)
        tiers, aggregated = case.get("tiers", [case["clusters"]]), case["strategy"] == "aggregated"
        return by_room(case["replicas"], tiers, case["free"], case["current"], aggregated, descending)

    assert divide(descending=False) == case["expected"]
    assert divide(descending=True) in (case["valid"] or [None])


@quick
@given(st.integers(0, 200), counts.filter(lambda weights: any(weights.values())))
def test_the_head_start_gives_what_one_at_a_time_gives(amount, weights):
    given = {name: 0 for name, weight in weights.items() if weight}
    for _ in range(amount):
        given[min(given, key=lambda n: (-Fraction(weights[n], 2 * given[n] + 1), given[n], n))] += 1
    assert apportion(amount, weights) == {name: count for name, count in given.items() if count}


def test_a_huge_count_is_divided_at_once():
    assert apportion(2_000_000_001, {"a": 1, "b": 1}) == {"a": 1_000_000_001, "b": 1_000_000_000}


@quick
@given(st.integers(0, 150), counts, counts, st.booleans())
def test_growth_stays_within_room_and_nothing_that_runs_moves(replicas, free, current, aggregated):
    result = by_room(replicas, ["ab", "cde"], free, current, aggregated)
    if replicas > sum(free.values()) + sum(current.values()):
        assert result is None
        return
    assert sum(result.values()) == replicas
    for name in "abcde":
        change = result.get(name, 0) - current.get(name, 0)
        assert 0 <= change <= free.get(name, 0) if replicas >= sum(current.values()) else change <= 0


def test_tiers_empty_in_reverse():
    assert by_room(5, ["a", "b"], {"a": 9}, {"a": 4, "b": 4}) == {"a": 4, "b": 1}


def test_a_ceiling_passes_replicas_on_by_weight():
    assert by_weight(9, {"a": 6, "b": 2, "c": 1}, {"a": 3}) == {"a": 3, "b": 4, "c": 2}
    assert by_weight(9, {"a": 6, "b": 0}, {"a": 3}) is None
