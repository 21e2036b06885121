import pytest

from dispatcher.api import names
from jobkinds import kind_of
from jobkinds.completion import Counts
from jobkinds.gang import InvalidJob
from jobkinds.indexes import Indexes
from tests.jobkinds.builders import batch

INDEXED = {"completionMode": "Indexed", "completions": 4, "parallelism": 4}


def on_disruption(action):
    return {
        "podFailurePolicy": {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    }


def gang(job, rigid=None):
    job["metadata"]["annotations"] = {names.RIGID: rigid} if rigid else {}
    return kind_of(job).gang(job)


@pytest.mark.parametrize(
    ("job", "rigid", "independent", "because"),
    [
        (batch(), None, False, "nothing in its spec"),
        (batch(parallelism=4), None, False, "nothing in its spec"),
        (batch(**INDEXED), None, False, "nothing in its spec"),
        (batch(**INDEXED, **on_disruption("Ignore")), None, False, "nothing in its spec"),
        (batch(completions=2), None, True, "more completions"),
        (batch({"subdomain": "peers"}, completions=9, parallelism=3), None, True, "more completions"),
        (batch(**INDEXED, backoffLimitPerIndex=0), None, True, "backoffLimitPerIndex"),
        (batch({"subdomain": "peers"}, **INDEXED, backoffLimitPerIndex=0), None, False, "subdomain"),
        (batch(completions=9), "true", False, "annotation"),
        (batch({"subdomain": "peers"}, **INDEXED), "false", True, "annotation"),
    ],
)
def test_a_gang_is_told_from_independent_pods(job, rigid, independent, because):
    found = gang(job, rigid)
    assert found.independent is independent and because in found.rigidity_reason
    assert found.podsets[0].min_count == (0 if independent else found.size)


def test_rigid_takes_only_true_or_false():
    with pytest.raises(InvalidJob, match=r"rigid\]: 'yes' is not valid; write \"true\" or \"false\""):
        gang(batch(), "yes")


@pytest.mark.parametrize(
    ("action", "in_a_gang", "if_independent"),
    [("Ignore", False, False), ("Count", False, True), ("FailIndex", False, True), ("FailJob", True, True)],
)
def test_a_policy_may_say_that_a_disruption_is_a_failure(action, in_a_gang, if_independent):
    found = [gang(batch(**INDEXED, **on_disruption(action)), rigid) for rigid in ("true", "false")]
    assert [each.counts_disruptions for each in found] == [in_a_gang, if_independent]


def counts(completed="", failed_indexes="", failed=0):
    done = Indexes.parse(completed)
    return Counts(len(done), failed, done, Indexes.parse(failed_indexes))


@pytest.mark.parametrize(
    ("spec", "so_far", "expected"),
    [
        ({}, counts("0-2", failed=6), None),
        ({}, counts("0-3"), "succeeded"),
        ({}, counts(failed=7), "failed"),
        ({"backoffLimitPerIndex": 1}, counts("0", "1", failed=50), None),
        ({"backoffLimitPerIndex": 1}, counts("0,2,3", "1"), "failed"),
        ({"backoffLimitPerIndex": 1, "maxFailedIndexes": 1}, counts("", "1,3"), "failed"),
        ({"successPolicy": {"rules": [{"succeededIndexes": "0,1"}]}}, counts("1-3"), None),
        ({"successPolicy": {"rules": [{"succeededIndexes": "0,1"}]}}, counts("0,1"), "succeeded"),
        ({"successPolicy": {"rules": [{"succeededCount": 2}]}}, counts("1,3"), "succeeded"),
        (
            {"successPolicy": {"rules": [{"succeededIndexes": "0-2", "succeededCount": 2}]}},
            counts("1,3"),
            None,
        ),
    ],
)
def test_when_a_job_is_done(spec, so_far, expected):
    rules = kind_of(batch()).completion_rules(batch(**INDEXED, **spec))
    assert (rules.has_succeeded(so_far), rules.has_failed(so_far)) == (
        expected == "succeeded",
        expected == "failed",
    )
