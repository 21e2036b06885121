"""No GPU is held in vain."""

import pytest

from dispatcher.api.enums import Cause, GangMode
from dispatcher.lifecycle.observe.events import LastEvent
from dispatcher.lifecycle.observe.pods import StartFailure
from dispatcher.lifecycle.observe.snapshot import MemberRefusal
from jobkinds.kind import Outcome, State
from tests.dispatcher.lifecycle.world import JOB, SINGLE, World

BAD_IMAGE = StartFailure(Cause.IMAGE_PULL_FAILED, "can't pull its image (ErrImagePull: not found)")
PULLING = LastEvent(0, "Pulling", "Pulling image")
NO_SECRET = LastEvent(0, "FailedMount", "secret not found", warning=True)


def waiting_world(**options):
    """Its job's pods get their nodes, and no further."""
    world = World(**options)
    for member in world.members.values():
        member.kubelets = dict.fromkeys(member.nodes, "waits")
    world.settle()
    return world


def tell(world, event=None, **pod):
    for member in world.members.values():
        for each in member.gang():
            member.said[each.uid] = event or LastEvent(0)
            if any(getattr(each, name) != value for name, value in pod.items()):
                member.change(each, **pod)


def holds_room(world):
    return any(member.pods for member in world.members.values()) or world.charged > 0


@pytest.mark.parametrize(
    ("event", "cant_start", "cause", "words"),
    [
        (None, BAD_IMAGE, "ImagePullFailed", "ErrImagePull: not found"),
        (NO_SECRET, None, "ContainerNotCreated", "FailedMount: secret not found"),
    ],
)
def test_a_container_that_cant_be_made_gives_its_room_back_within_a_minute(event, cant_start, cause, words):
    world = waiting_world()
    tell(world, event, cant_start=cant_start)
    assert world.settle(40).phase == "Starting"

    status = world.settle(10)
    assert (status.phase, status.reason_code, status.history[-1].cause) == ("Queued", "BackingOff", cause)
    assert words in status.reason and not holds_room(world) and not status.recovering


@pytest.mark.parametrize("options", [{}, {"start_timeout_seconds": 30}])
def test_a_bad_image_holds_room_for_under_a_twentieth_of_the_time_and_an_edit_ends_the_wait(options):
    world, held = waiting_world(**options), 0
    for _ in range(0, 6 * 3600, 15):
        tell(world, cant_start=BAD_IMAGE)
        world.settle()
        held += 15 * holds_room(world)
        world.now += 15
    assert 0 < held < 6 * 3600 / 20 and world.status.phase == "Queued"

    world.members["east"].kubelets = world.members["west"].kubelets = {}
    world.edit(digest="mended")
    assert world.settle().phase == "Running"


def test_another_member_may_have_the_image():
    world = waiting_world()
    world.members["west"].kubelets = {}
    tell(world, cant_start=BAD_IMAGE)

    assert (world.settle(60).phase, world.status.cluster, world.status.stuck_starts) == ("Running", "west", 0)


@pytest.mark.parametrize("cant_start", [None, BAD_IMAGE], ids=["first try", "second try"])
def test_a_slow_pull_is_left_alone_even_past_the_usual_timeout(cant_start):
    world = waiting_world()
    tell(world, PULLING, cant_start=cant_start)
    world.settle(700)
    tell(world, LastEvent(0, "Pulled", at=world.now), cant_start=None)
    world.settle(20)
    world.home.kubelets = {}

    assert (world.settle(1).phase, world.status.attempt) == ("Running", 1)


@pytest.mark.parametrize(
    ("event", "options", "seconds"), [(PULLING, {"start_timeout_seconds": 90}, 90), (None, {}, 600)]
)
def test_a_chosen_timeout_ends_a_pull_and_the_usual_one_ends_any_other_wait(event, options, seconds):
    world = waiting_world(**options)
    tell(world, event)

    assert [world.settle(wait).attempt for wait in (seconds - 1, 2)] == [1, 2]
    assert "StartTimeout" in [entry.cause for entry in world.status.history]


def idle_world(mode=GangMode.RESERVE):
    world = World(mode=mode)
    world.set_room("east")
    world.members["east"].operates = False
    world.settle()
    return world


def test_after_a_start_with_no_pods_it_falls_back_to_check_on_that_member():
    world = idle_world()
    assert world.settle(44).phase == "Starting"
    assert "created 0 of 3 pods in 45 s" in world.settle(2).reason and not holds_room(world)

    world.members["east"].operates = True
    placement = world.settle(10).placement
    assert (world.status.phase, placement.mode) == ("Running", "Check")
    assert "made no pods while placeholders held it" in world.status.reason


@pytest.mark.parametrize("mode", GangMode)
def test_an_operators_warning_is_quoted_within_seconds(mode):
    world = idle_world(mode)
    world.home.said[world.home.copies[JOB].uid] = LastEvent(
        0, "ValidationError", "ExitCode is not allowed", True
    )

    status = world.settle(11)
    assert "ValidationError: ExitCode is not allowed" in status.reason
    assert not (holds_room(world) or status.unheld_on)


def test_a_copy_that_the_members_own_queue_holds_back_may_wait():
    world = idle_world(GangMode.CHECK)
    world.home.rewrite(world.home.copies[JOB], Outcome(State.SUSPENDED))

    assert (world.settle(300).phase, world.status.attempt) == ("Starting", 1)


def test_what_every_member_refuses_waits_for_an_edit_and_preempts_nobody_meanwhile():
    world = World(limit=3)
    for member in world.members.values():
        member.refuses = MemberRefusal("no such field", lasting=True)
    status = world.settle(120)
    assert (status.placements, holds_room(world)) == (2, False)
    assert [(each.message, each.permanent) for each in status.obstacles] == [("no such field", True)] * 2

    world.members["east"].refuses = False
    world.submit("low", SINGLE, priority=-5)
    world.settle()
    world.now += 3600
    assert world.settle(2).phase == "Queued" and world.dispatches["low"].status.attempt == 1

    world.edit(digest="mended")
    assert world.settle(2).phase == "Running"
