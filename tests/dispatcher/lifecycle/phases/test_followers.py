"""What real Spark does to its executors, none of which decides how the application ended."""

from dataclasses import replace

import pytest

from jobkinds.kind import Outcome, State
from tests.dispatcher.lifecycle.phases.test_advance import running
from tests.dispatcher.lifecycle.world import JOB, SINGLE, SPARK, World


def after_an_executors_crash():
    world = World(SPARK)
    world.settle()
    world.home.exit(world.pod("executor"), 137)
    assert world.settle(2).phase == "Running"
    return world


def report_failure(world):
    """As the Spark operator does, on a watch that is ahead of the pods'."""
    outcome = Outcome(State.FAILED, cleans_up=True, blames_pod=True)
    world.home.put("copies", JOB, replace(world.home.copies[JOB], outcome=outcome))
    while world.process.watches["east"].deliver("copies"):
        world.step()


def test_the_driver_is_blamed_and_not_an_executor_that_it_had_replaced():
    world = after_an_executors_crash()
    world.home.exit(driver := world.pod("driver"), 3)

    assert world.settle(2).reason == f"Pod {driver.name} exited with code 3 (Error) on east"


def test_an_executors_crash_does_not_explain_the_drivers_deletion():
    world = after_an_executors_crash()
    world.home.delete(world.pod("driver"))
    report_failure(world)

    status = world.settle(6)
    assert (status.phase, status.cluster, status.attempt) == ("Running", "west", 2)


def test_the_executors_that_a_failing_driver_deletes_are_no_loss():
    world = World(SPARK)
    world.settle()
    driver = world.pod("driver")
    world.home.delete(world.pod("executor"))
    report_failure(world)
    world.settle()
    world.home.exit(driver, 3)

    status = world.settle(2)
    assert (status.phase, status.attempt) == ("Failed", 1)


@pytest.mark.parametrize("replaced", [True, False])
def test_a_lost_followers_room_is_kept_for_a_minute(replaced):
    world = running(SPARK)
    world.set_room("east")
    for number in range(6):
        world.submit(f"other{number}", SINGLE)
    world.settle()
    world.home.operates = False
    world.home.remove("pods", world.pod("executor").uid)
    # The cycle comes first, before the job's own step.
    world.process.watches["east"].deliver("pods")
    world.process.cycle()
    world.settle(59)
    assert world.dispatches["other5"].status.placements == 0

    world.home.operates = replaced
    world.settle(2)
    assert world.dispatches["other5"].status.placements == (0 if replaced else 1)
