"""Jobs and a policy share one object on a member, whoever comes or goes first."""

from itertools import permutations

import pytest

from dispatcher import ownership
from dispatcher.api import names
from dispatcher.api.names import REVISION, SOURCE
from dispatcher.lifecycle import dependencies
from jobkinds.metadata import annotations_of, labels_of
from tests.dispatcher.policies.builders import config_map, thing

ON_HUB = config_map(rate="1")
ORDERS = list(permutations(["one", "two", "policy"]))
THEIRS = {"finalizers": ["example.com/keep"], "ownerReferences": [{"uid": "1"}]}


def placed(live):
    """As a policy with an override leaves it."""
    live = live or config_map()
    labels = labels_of(live) | {names.HUB: "hub", SOURCE: "uid"}
    marks = {"labels": labels, "annotations": annotations_of(live) | {REVISION: "1"}}
    return live | {"metadata": live["metadata"] | marks, "data": {"rate": "overridden"}}


@pytest.mark.parametrize("departures", ORDERS)
@pytest.mark.parametrize("arrivals", ORDERS)
def test_it_stays_until_the_last_user_goes(arrivals, departures):
    live = None
    for user in arrivals:
        live = placed(live) if user == "policy" else dependencies.member_copy(ON_HUB, live, "hub", user, 1)
    assert live["data"] == {"rate": "overridden"}
    for user in departures:
        assert ownership.is_ours(live, "hub") and not ownership.is_ours(live, "another")
        live = ownership.without_policy(live, "us") if user == "policy" else ownership.without_job(live, user)
    assert live is None


def test_the_last_job_leaves_none_of_its_marks_on_a_policys_copy():
    shared = dependencies.member_copy(ON_HUB, placed(None), "hub", "one", 1)
    assert ownership.without_job(shared, "one") == placed(None)


def test_a_policy_takes_with_it_only_the_labels_that_it_alone_wrote():
    def wrote(manager, operation, *keys):
        fields = {"f:metadata": {"f:labels": {f"f:{key}": {} for key in keys}}}
        return {"manager": manager, "operation": operation, "fieldsV1": fields}

    live = dependencies.member_copy(ON_HUB, placed(None), "hub", "one", 1)
    live["metadata"]["labels"] |= dict.fromkeys(("policy", "both", "member"), "")
    live["metadata"]["managedFields"] = [
        wrote("us", "Apply", names.HUB, "policy", "both"),
        wrote("somebody", "Apply", "both", "member"),
    ]
    left = ownership.without_policy(live, "us")
    assert labels_of(left).keys() & {names.HUB, "policy", "both", "member"} == {names.HUB, "both", "member"}
    assert annotations_of(left) == {}


def test_a_job_keeps_what_the_member_added():
    account = thing("v1", "ServiceAccount", "driver", imagePullSecrets=[{"name": "old"}])
    live = dependencies.member_copy(account, None, "hub", "one", 1) | {"secrets": [{"name": "token"}]}
    live["metadata"] |= THEIRS
    again = dependencies.member_copy(thing("v1", "ServiceAccount", "driver"), live, "hub", "two", 1)
    assert again["secrets"] and "imagePullSecrets" not in again
    assert THEIRS.items() <= ownership.without_job(again, "one")["metadata"].items()


@pytest.mark.parametrize(
    ("obj", "ours"),
    [
        (config_map(labels={names.HUB: "hub", SOURCE: "uid"}), True),
        (dependencies.member_copy(ON_HUB, None, "hub", "one", 1), True),
        (thing("v1", "Namespace", "team", None, labels={names.HUB: "hub"}), True),
        (config_map(labels={names.HUB: "hub"}), False),
        (config_map(labels={names.HUB: "another", SOURCE: "uid"}), False),
        (config_map(labels={SOURCE: "uid"}), False),
    ],
)
def test_an_object_is_ours_by_the_hubs_label_and_a_user(obj, ours):
    assert ownership.is_ours(obj, "hub") is ours
