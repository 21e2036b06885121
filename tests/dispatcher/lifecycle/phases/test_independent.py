"""A job whose pods don't need each other."""

import pytest

from dispatcher.api.enums import GangMode
from dispatcher.lifecycle.observe.pods import PodStage
from tests.dispatcher.lifecycle.phases.test_advance import DEAD, WARNED, evict, running, where
from tests.dispatcher.lifecycle.world import SINGLE, SWEEP, World


def indexes(world):
    return sorted(
        pod.index for pod in world.home.gang() if pod.stage is PodStage.RUNNING and pod.index is not None
    )


def finish(world, *numbers):
    for number in numbers:
        world.home.exit(next(pod for pod in world.home.gang() if pod.index == number and pod.alive))
        world.settle(2)


@pytest.mark.parametrize("mode", GangMode)
def test_a_lost_pod_is_replaced_alone(mode):
    world = running(SWEEP, mode)
    others = {pod.uid for pod in world.home.gang()[1:]}
    evict(world, "pod")

    assert (where(world.settle(2)), indexes(world)) == (("Running", "east", 1), [0, 1, 2])
    assert others < {pod.uid for pod in world.home.gang()}


def test_a_warning_moves_nothing_and_a_dead_nodes_pod_is_replaced_at_once():
    world = running(SWEEP)
    first, second, _ = world.home.gang()
    world.home.break_node(first.node, WARNED)
    world.home.break_node(second.node, DEAD)

    assert (where(world.settle(1)), indexes(world)) == (("Running", "east", 1), [0, 1, 2])
    assert first.uid in world.home.pods and second.uid not in world.home.pods


@pytest.mark.parametrize("mode", GangMode)
def test_it_grows_into_quota_that_comes_free_and_then_keeps_that_too(mode):
    world = World(SINGLE, limit=3)
    world.settle()
    world.submit("sweep", SWEEP, mode)
    world.settle()
    assert (indexes(world), world.charged) == ([0, 1], 3)

    world.delete("job")
    world.submit("job", SINGLE, priority=-1)
    world.edit(suspended=True)
    world.settle(2)
    world.edit(suspended=False)
    home = world.members["east"]
    home.exit(home.gang()[0])

    assert world.settle(2).phase == "Queued"
    assert sorted(pod.index for pod in home.gang() if pod.alive) == [1, 2, 3]


@pytest.mark.parametrize("mode", GangMode)
def test_no_younger_job_gets_its_nodes_until_it_has_no_pod_left_for_them(mode):
    world = running(SWEEP, mode)
    world.set_room("east")
    for number in range(6):
        world.submit(f"other{number}", SINGLE)
    world.settle()
    waiting = lambda: [each.status.phase for each in world.dispatches.values()].count("Queued")  # noqa: E731

    # The cycle comes first, before the job's own step.
    world.home.exit(world.pod("pod"))
    world.process.watches["east"].deliver("pods")
    world.process.cycle()
    world.settle(2)
    finish(world, 1, 2, 3, 4)
    assert (indexes(world), waiting()) == ([5, 6, 7], 1)

    finish(world, 5)
    assert waiting() == 0


def test_it_moves_with_its_progress_once_none_of_its_pods_gets_a_node():
    world = running(SWEEP)
    finish(world, 0, 1, 2, 3, 4, 6)
    for node in list(world.home.nodes):
        world.home.put("nodes", node, DEAD)

    assert where(world.settle(9)) == ("Running", "east", 1)
    assert (where(world.settle(3)), indexes(world)) == (("Running", "west", 2), [5, 7])
    assert world.charged == 2


def test_suspension_keeps_its_progress_even_if_its_controller_had_yet_to_count_a_pod():
    world = running(SWEEP)
    finish(world, 0)
    world.checkpoints, world.home.operates = True, False
    world.home.exit(world.pod("pod"))
    world.edit(suspended=True)
    assert world.settle(1).progress.completed_indexes == "0,1"

    world.members["east"].operates = True
    world.edit(suspended=False)
    world.settle(1)
    assert indexes(world) == [2, 3, 4]
