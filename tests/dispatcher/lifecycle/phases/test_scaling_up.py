"""A job's way through members that must add nodes for it."""

from dataclasses import replace

import pytest

from dispatcher.api.enums import GangMode
from dispatcher.planning.snapshot.records import NodeRecord
from jobkinds.resources import Resources
from tests.dispatcher.lifecycle.scale_up_faults import ATOMIC, scale_down
from tests.dispatcher.lifecycle.world import JOB, RIGID, SINGLE, World
from tests.dispatcher.planning.builders import GPU

both_modes = pytest.mark.parametrize("mode", GangMode)


def empty_fleet(mode=GangMode.RESERVE, request_class=ATOMIC, grows=("east", "west"), seconds=600, **options):
    """The job has just been placed on east, and waits."""
    world = World(mode=mode, **options)
    for name, member in world.members.items():
        scale_down(world, member, request_class=request_class, seconds=seconds if name in grows else 0)
    assert world.settle().cluster == "east"
    return world, *world.members.values()


def add_nodes(member, count=RIGID.size):
    for _ in range(count):
        member.add_node()


def wait(world, seconds):
    world.now += seconds
    return world.settle()


def holds_nothing(member):
    return not (member.provisioning or member.pods or member.copies)


@both_modes
def test_a_gang_starts_only_when_its_request_is_granted_and_all_its_nodes_are_there(mode):
    world, east, _ = empty_fleet(mode)
    assert (len(east.requests()), east.pods, world.charged) == (1, {}, 3)
    assert world.status.reason.endswith("Its ProvisioningRequest has yet to be accepted")

    east.answer(*east.requests(), Accepted=True, Provisioned=False)
    assert world.settle().reason.endswith("is accepted, and not yet granted (so it says)")
    assert not east.pods

    east.answer(*east.requests(), Provisioned=True)
    add_nodes(east, 2)
    assert world.settle().reason.endswith("is granted, and the nodes are on their way")
    assert ([pod.placeholder for pod in east.pods.values()], east.copies) == ([True] * 3, {})

    add_nodes(east, 1)
    status = world.settle()
    assert (status.phase, status.attempt, status.placement.serial) == ("Running", 1, 1)
    assert [pod.placeholder for pod in east.pods.values()] == [False] * 3

    east.answer(*east.requests(), BookingExpired=True)
    assert world.settle().phase == "Running"
    for pod in east.gang():
        east.exit(pod)
    assert (world.settle().phase, east.provisioning) == ("Succeeded", {})


@both_modes
@pytest.mark.parametrize(
    ("answers", "seconds", "cause", "words"),
    [
        ([{"Failed": True}], 0, "ProvisioningFailed", "failed (so it says)"),
        ([{"Provisioned": True}, {"BookingExpired": True}], 0, "ProvisioningFailed", "expired"),
        ([{"Provisioned": True, "BookingExpired": True}], 0, "ProvisioningFailed", "expired"),
        ([{"Provisioned": True}, {"CapacityRevoked": True}], 0, "ProvisioningFailed", "revoked"),
        ([], 181, "ProvisioningIgnored", "no autoscaler accepted"),
        ([{"Accepted": True}], 601, "ReservationTimeout", "wasn't granted in 600 s"),
        ([{"Provisioned": True}], 601, "ReservationTimeout", "only 0 of 3 placeholders"),
    ],
)
def test_a_request_that_comes_to_nothing_is_withdrawn_and_another_member_is_asked(
    mode, answers, seconds, cause, words
):
    world, east, west = empty_fleet(mode)
    for conditions in answers:
        east.answer(*east.requests(), **conditions)
        world.settle()
    status = wait(world, seconds)

    [failure] = [each for each in status.history if each.event == "ReservationFailed"]
    assert (failure.cause, failure.cluster) == (cause, "east")
    assert words in failure.message
    assert (status.cluster, status.attempt, status.failovers, len(west.requests())) == ("west", 1, 0, 1)
    assert holds_nothing(east)


def test_where_nothing_accepts_requests_placeholders_ask_next_time():
    world, east, _ = empty_fleet(grows=["east"])
    assert (wait(world, 181).phase, world.charged) == ("Queued", 0)
    assert (wait(world, 60).phase, east.provisioning, len(east.pods)) == ("Reserving", {}, 3)


@pytest.mark.parametrize("granted", [False, True])
@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("end", [lambda world: world.delete(JOB), lambda world: world.edit(suspended=True)])
def test_nothing_stays_of_a_job_that_is_deleted_or_suspended_while_it_waits(end, crashes, granted):
    world, east, _ = empty_fleet()
    east.answer(*east.requests(), Provisioned=granted)
    world.settle()
    end(world)
    if crashes:
        world.crash()
    world.settle()
    assert (holds_nothing(east), world.charged) == (True, 0)


def test_a_new_controller_carries_on_with_the_same_request_and_sweeps_one_that_no_job_has():
    world, east, _ = empty_fleet()
    ours = dict(east.provisioning)
    list(east.add_request("unknown", world.status.placement))
    world.crash()
    assert (world.settle().placement.serial, east.provisioning) == (1, ours)


@both_modes
@pytest.mark.parametrize("request_class", [None, ATOMIC])
def test_room_that_appears_elsewhere_beats_nodes_that_have_yet_to_come(mode, request_class):
    world, east, west = empty_fleet(mode, request_class, limit=3)
    add_nodes(west)
    status = world.settle()
    assert (status.phase, status.cluster, status.failovers, world.charged) == ("Running", "west", 0, 3)
    assert "RoomFound" in [each.cause for each in status.history]
    assert holds_nothing(east)


def test_so_does_room_that_appears_on_the_same_member_while_the_request_is_queued():
    world, east, _ = empty_fleet()
    add_nodes(east)
    assert (world.settle().phase, world.status.cluster, east.provisioning) == ("Running", "east", {})


def test_it_keeps_its_request_until_the_other_room_is_held():
    world, east, west = empty_fleet()
    west.schedules = False
    add_nodes(west)
    assert world.settle().next.cluster == "west"
    status = wait(world, 11)
    assert (status.next, status.placement.serial, len(east.requests())) == (None, 1, 1)
    assert holds_nothing(west)


@both_modes
def test_a_job_for_which_no_node_ever_comes_is_told_so_and_stops_holding_quota(mode):
    world, east, _ = empty_fleet(mode, None, grows=["east"], seconds=30)
    for node in list(east.nodes):
        world.process.watches["east"].cluster.remove_node(node)
    world.edit(digest="planned again, now that nothing shows what its nodes are like")
    world.set_room("east")
    world.settle()

    charged = [wait(world, 10) and world.charged for _ in range(360)]
    [obstacle] = [each for each in world.status.obstacles if each.cluster == "east"]
    assert (obstacle.code, obstacle.permanent, world.status.failovers) == ("ScaleUpFailed", True, 0)
    assert not any(charged[60:])
    assert holds_nothing(east)

    world.edit(suspended=True)
    world.settle()
    world.edit(suspended=False)
    assert world.settle().cluster == "east"


def test_a_member_that_is_known_to_have_such_nodes_is_asked_again_ever_less_often():
    world, *_ = empty_fleet(request_class=None, grows=["east"], seconds=30)
    delays = []
    for _ in range(5):
        [setback] = wait(world, 31).scale_up_setbacks
        assert (setback.permanent, world.charged) == (False, 0)
        delays.append(setback.until - world.now)
        assert wait(world, delays[-1]).phase == "Reserving"
    assert delays == [60, 240, 960, 3600, 3600]


def test_under_check_its_own_pods_may_wait_for_longer_than_its_start_timeout():
    world, east, _ = empty_fleet(GangMode.CHECK, None, start_timeout_seconds=60)
    assert wait(world, 300).reason == "Starting on east, which must add nodes"
    add_nodes(east)
    assert (world.settle().phase, world.status.attempt) == ("Running", 1)


def test_a_running_gang_whose_capacity_is_revoked_fails_over():
    world, east, west = empty_fleet()
    east.answer(*east.requests(), Provisioned=True)
    world.settle()
    add_nodes(east)
    world.settle()
    add_nodes(west)
    east.answer(*east.requests(), CapacityRevoked=True)
    status = world.settle()
    assert (status.phase, status.cluster, status.failovers) == ("Running", "west", 1)
    assert holds_nothing(east)


def test_a_booking_that_ends_once_the_placeholders_are_bound_ends_nothing():
    world, east, _ = empty_fleet()
    east.answer(*east.requests(), Provisioned=True)
    world.settle()
    add_nodes(east)
    east.kubelets = dict.fromkeys(east.nodes, "hangs")
    world.settle()
    east.answer(*east.requests(), BookingExpired=True)
    assert world.settle().cluster == "east"
    east.kubelets = {}
    assert (world.settle().phase, world.status.placement.serial) == ("Running", 1)


def test_a_queued_request_may_have_far_longer_than_placeholders():
    world, east, _ = empty_fleet(request_class=ATOMIC.replace(timeout_seconds=200_000))
    east.answer(*east.requests(), Accepted=True)
    world.settle()
    assert wait(world, 199_000).cluster == "east"
    assert wait(world, 1001).cluster == "west"


def test_a_replacement_that_waits_for_nodes_gives_way_to_room_that_appears():
    world = World()
    east, west = world.members.values()
    assert world.settle().cluster == "east"
    scale_down(world, west, request_class=ATOMIC)
    world.set_contact(east, east.health.contact, draining=True)
    assert (world.settle().next.awaits_nodes, len(west.requests()), len(east.gang())) == (True, 1, 3)
    add_nodes(west)
    status = world.settle()
    assert (status.phase, status.cluster, status.attempt, west.provisioning) == ("Running", "west", 2, {})


def test_a_waiting_job_leaves_alone_the_room_that_is_reserved_for_another():
    world = World()
    east, west = world.members.values()
    scale_down(world, east, 3, seconds=0)
    scale_down(world, west, seconds=0)
    world.submit("small", SINGLE)
    world.delete(JOB)
    world.settle()
    world.submit("large", RIGID)
    world.jobs["large"] = on_east(world.jobs["large"])
    world.settle()
    scale_down(world, west)
    world.submit(JOB, SINGLE)
    assert (world.settle(2).phase, world.status.cluster, world.status.next) == ("Reserving", "west", None)
    world.delete("small")
    world.settle()
    assert world.dispatches["large"].status.phase == "Running"


@both_modes
def test_the_nodes_that_come_for_one_gang_are_not_given_to_another(mode):
    world, east, _ = empty_fleet(mode, grows=("east",))
    east.answer(east.requests()[0], Provisioned=True)
    world.settle()
    cluster = world.process.watches["east"].cluster

    # The member's scheduler has yet to bind anything.
    for number in range(RIGID.size + 1):
        cluster.set_node(NodeRecord(f"new-{number}", {}, Resources({GPU: 1, "pods": 110})))

    assert cluster.free[GPU] == 1
    world.delete(JOB)
    world.settle()
    assert cluster.free[GPU] == RIGID.size + 1


def on_east(job):
    demand = job.demand()
    return replace(job, demand=lambda: replace(demand, rules=replace(demand.rules, names=("east",))))
