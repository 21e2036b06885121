import pytest

from dispatcher.cycle import Grant
from tests.queues.scenario import A100, H100, Scenario, ours, queue, stranger


def outcome(answer):
    """The node, None for a pod that may wait for one, or the obstacle's code."""
    return min(answer.plan.nodes, default=None) if isinstance(answer, Grant) else answer.code


def test_a_job_grows_up_to_the_limit_and_is_charged_until_it_is_next_reported():
    fleet = Scenario(queue("q", limit=8, flavors=(H100,)), east=["h100", "h100"])
    fleet.submit("elastic", 4)
    assert [outcome(fleet.grant("elastic", 2)) for _ in range(3)] == ["east-0", "east-0", "QuotaExhausted"]
    fleet.submit("rigid", 4)
    assert (fleet.used("q"), fleet.used("q", "h100"), list(fleet.waiting)) == (8, 8, ["rigid"])
    fleet.report("elastic")
    assert fleet.waiting == {}


def test_each_further_pod_takes_its_room_from_the_next():
    fleet = Scenario(east=2)
    fleet.submit("elastic", 8)
    assert [outcome(fleet.grant("elastic", 8)) for _ in range(2)] == ["east-1", "NoRoom"]


def test_a_job_does_not_grow_into_claimed_quota():
    fleet = Scenario(queue("q", limit=16), east=4)
    fleet.submit("elastic", 4)
    fleet.submit("other", 4, seconds=10)
    fleet.submit("gang", 12)
    assert outcome(fleet.grant("elastic", 1)) == "QuotaExhausted"


def test_a_job_does_not_grow_onto_claimed_nodes():
    fleet = Scenario(east=3)
    fleet.submit("elastic", 8)
    fleet.submit("other", 8, seconds=10)
    fleet.submit("gang", 16)
    assert outcome(fleet.grant("elastic", 1)) == "NoRoom"


@pytest.mark.parametrize(
    ("autoscaling", "replaces", "spec", "expected"),
    [
        (False, False, {}, "NoRoom"),
        (True, False, {}, None),
        (False, True, {}, None),
        (True, False, {"priority": 9}, "NoRoom"),
        (False, True, {"priority": 9}, "NoRoom"),
        (True, False, {"priority": 9, "preemptionPolicy": "Never"}, None),
    ],
)
def test_on_a_full_member_a_pod_waits_at_the_scheduler_only_if_it_can_evict_none_of_ours(
    autoscaling, replaces, spec, expected
):
    fleet = Scenario(east=2)
    fleet.submit("elastic", 8)
    fleet.clusters["east"].set_pod(ours("neighbour", "east-1", 8))
    fleet.clusters["east"].autoscaling = autoscaling
    assert outcome(fleet.grant("elastic", 8, instead_of="east-0" if replaces else None, **spec)) == expected


def test_a_further_pod_is_charged_for_its_own_nodes_model_and_kept_off_the_other_limited_ones():
    limited = queue("q", limit={"h100": 8, "a100": 8}, flavors=(H100, A100))
    fleet = Scenario(limited, east=["h100", "h100", "a100", "a100"])
    fleet.submit("elastic", 8, model="h100")

    grant = fleet.grant("elastic", 8)

    assert (outcome(grant), grant.avoid) == ("east-2", ({"model": "h100"},))
    assert (fleet.used("q", "h100"), fleet.used("q", "a100")) == (8, 8)
    assert outcome(fleet.grant("elastic", 8)) == "QuotaExhausted"


def test_a_pod_replaces_one_whose_node_was_deleted_although_the_limits_are_spent():
    fleet = Scenario(queue("q", limit={"h100": 8, "pods": 1}, flavors=(H100,)), east=["h100", "h100"])
    fleet.submit("job", 8)
    fleet.clusters["east"].remove_node("east-0")
    fleet.report("job")
    assert outcome(fleet.grant("job", 8, instead_of="east-0")) == "east-1"
    assert fleet.used("q", "h100") == 8


def test_a_replacement_stays_gated_when_the_only_room_is_on_a_forbidden_model():
    fleet = Scenario(queue("q", limit={"h100": 0}, flavors=(H100,)), east=["a100", "h100"])
    fleet.submit("job", 8)
    fleet.clusters["east"].set_pod(stranger("east-0", 8))
    assert outcome(fleet.grant("job", 8, instead_of="east-0")) == "QuotaExhausted"
