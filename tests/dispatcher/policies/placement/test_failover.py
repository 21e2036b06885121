import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.api.member import Contact
from dispatcher.lifecycle.observe.member_health import MemberHealth
from dispatcher.planning.model.selectors import ParsedTaint
from tests.dispatcher.policies.builders import AGGREGATED, DYNAMIC, GANG, deployment, propagation, weights
from tests.dispatcher.policies.world import SILENT, World, member

GROUPS = {"clusterAffinities": [{"affinityName": name, "clusterNames": [name]} for name in "ab"]}


def running(replicas=6, kind="Deployment", members=None, **policy):
    web = deployment(replicas=replicas, kind=kind, gpus=1)
    return World(propagation(web, **policy), web, members=members).settle()


def silence(world, **health):
    world.clusters["a"].unavailable = SILENT
    world.extras = {"a": {"health": MemberHealth(Contact.SILENT, world.now, **health)}}


def failing_over(**application):
    world = running(
        placement=GROUPS,
        failover={"application": {"decisionConditions": {"tolerationSeconds": 60}} | application},
    )
    world.sick, world.slow = {"a", "b"}, {"a"}
    assert world.settle().settle(59).states == {"a": "Bound"}
    return world.settle(1)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize("divide", [DYNAMIC, weights(a=1, b=1)])
def test_stuck_replicas_move_after_their_time_and_never_come_back(kind, divide):
    world = running(kind=kind, divide=divide, on="ab")
    world.room = {"a": 1}
    assert world.settle(29).shares == {"a": 3, "b": 3}
    assert world.settle(1).shares == {"a": 1, "b": 5}
    world.room = {}
    assert world.settle(10_000).shares == {"a": 1, "b": 5}


@pytest.mark.parametrize(
    "behind",
    [lambda live: {"metadata": live["metadata"] | {"generation": 2}}, lambda _: {"status": {"replicas": 0}}],
)
def test_stuck_replicas_are_not_counted_against_a_status_that_lags(behind):
    world = running(divide=weights(a=1, b=1), on="ab")
    world.room, world.lagging = {"a": 1}, {"a": behind}
    assert world.settle(30).shares == {"a": 3, "b": 3}
    world.lagging = {}
    assert world.settle().shares == {"a": 1, "b": 5}


def test_stuck_replicas_move_only_as_far_as_there_is_room():
    world = running(divide=weights(a=1, b=1), members=[member("a"), member("b", 1)])
    world.room = {"a": 0}
    world.now += 30
    assert world.step().status.clusters == "a=2,b=4"


def test_the_descheduler_can_be_turned_off():
    world = running(divide=DYNAMIC, on="ab", timers={"deschedule": "never"})
    world.room = {"a": 0}
    assert world.settle(10_000).shares == {"a": 3, "b": 3}


def test_a_gang_moves_whole_and_only_while_none_of_it_runs():
    world = running(divide=GANG, on="ab")
    world.room = {"a": 1}
    assert world.settle(30).shares == {"a": 6}
    world.room = {"a": 0}
    assert world.settle().states == {"b": "Bound"}


@settings(derandomize=True, max_examples=15, deadline=None)
@given(
    st.dictionaries(st.sampled_from("abc"), st.integers(0, 5)),
    st.sampled_from([DYNAMIC, AGGREGATED, weights(a=3, b=2, c=1)]),
)
def test_descheduling_keeps_the_total_and_every_ready_replica(room, divide):
    world = running(9, divide=divide)
    world.room = room
    for _ in range(6):
        before = world.shares
        world.now += 31
        world.step()
        assert sum(world.shares.values()) == 9
        assert all(
            world.shares.get(name, 0) >= min(count, room.get(name, count)) for name, count in before.items()
        )


def test_a_graceful_failover_keeps_the_old_copy_until_the_new_one_is_available():
    world = failing_over()
    assert world.states == {"a": "Unscheduled", "b": "Bound"}
    world.sick, world.slow = {"a"}, set()
    assert world.settle().settle(10_000).states == {"b": "Bound"}


def test_a_graceful_failover_stops_waiting_after_its_grace_period():
    assert failing_over(gracePeriodSeconds=10).settle(10).states == {"a": "Removing", "b": "Bound"}


def test_a_direct_failover_removes_first_and_hands_its_state_on():
    rules = [{"aliasLabelName": "example.com/from", "jsonPath": "{ .checkpoint.id }"}]
    world = failing_over(purgeMode="Immediately", statePreservation={"rules": rules})
    assert world.states == {"a": "Removing", "b": "Scheduled"}
    world.slow = set()
    assert world.settle().states == {"b": "Bound"}
    assert world.binding.target("b").labels == {"example.com/from": "from-a"}


def test_never_purging_leaves_the_old_copy():
    world = failing_over(purgeMode="Never")
    world.sick = set()
    assert world.settle(10_000).states == {"a": "Unscheduled", "b": "Bound"}


def test_a_failover_does_not_bounce_straight_back():
    world = failing_over(purgeMode="Directly")
    world.slow = set()
    assert world.settle().settle(300).states == {"b": "Bound"}


def test_a_moment_of_health_restarts_the_clock_and_nothing_leaves_without_a_successor():
    world = running(on="ab", failover={"application": {}})
    world.sick = {"a"}
    assert world.settle().settle(10_000).states == {"a": "Bound", "b": "Bound"}
    world.sick = set()
    assert world.settle().binding.target("a").trouble is None


def test_a_silent_members_replicas_move_after_its_timeout():
    world = running(divide=DYNAMIC, on="ab")
    silence(world)
    assert world.settle(119).shares == {"a": 3, "b": 3}
    assert world.settle(1).shares == {"b": 6} and world.states["a"] == "Removing"
    world.clusters["a"].unavailable, world.extras = None, {}
    assert world.settle().states == {"b": "Bound"}


@pytest.mark.parametrize(("hold", "moves_after"), [(60, 120), (500, 500)])
def test_a_hold_delays_the_move_only_until_it_ends(hold, moves_after):
    world = running(divide=DYNAMIC, on="ab")
    silence(world, hold_until=world.now + hold)
    assert world.settle(moves_after - 1).shares == {"a": 3, "b": 3}
    assert world.settle(1).shares == {"b": 6}


@pytest.mark.parametrize(("timers", "suspect"), [({"cluster-loss": "never"}, False), ({}, True)])
def test_replicas_that_wait_for_their_member_move_once_its_loss_is_confirmed(timers, suspect):
    world = running(divide=DYNAMIC, on="ab", timers=timers)
    silence(world, hub_suspect=suspect)
    assert world.settle(10_000).shares == {"a": 3, "b": 3}
    silence(world, hub_suspect=suspect, confirmed_lost=True)
    assert world.settle().shares == {"b": 6}


def test_a_member_that_left_the_fleet_is_forgotten():
    world = running(divide=weights(a=1, b=1))
    del world.clusters["a"]
    assert world.settle().shares == {"b": 6} and world.states == {"b": "Bound"}


@pytest.mark.parametrize(
    ("tolerations", "stays"),
    [([], 0), ([{"key": "gone", "operator": "Exists", "tolerationSeconds": 50}], 49)],
)
def test_a_no_execute_taint_drives_copies_out_when_its_toleration_ends(tolerations, stays):
    world = running(placement={"clusterTolerations": tolerations})
    world.clusters["a"].taints = (ParsedTaint("gone", "", "NoExecute"),)
    assert ("a" in world.settle().settle(stays).states) == bool(stays)
    assert world.settle(1).states.keys() == {"b", "c"}
