from dispatcher.api.dispatch import Placement
from dispatcher.lifecycle.clock import Clock
from dispatcher.lifecycle.situation import Site
from dispatcher.lifecycle.window import GANGS, LONGEST_TURN, Window

FIRST = Placement(serial=1, attempt=1, cluster="east", mode="Reserve", roles=(), job_digest="", placed_at=0)


def asks(window, job, now=0, placement=FIRST):
    """Whether it may go, and otherwise when it looks again."""
    clock = Clock(now)
    return window.admits(str(job), [placement], Site(), clock) or clock.wake_at


def leaves(window, job):
    window.admits(str(job), [], Site(), Clock(1))


def full(waiting=2):
    window = Window()
    assert [asks(window, job) is True for job in range(GANGS + waiting)] == [True] * GANGS + [False] * waiting
    return window


def test_a_turn_that_ends_goes_to_the_job_that_has_waited_longest():
    window = full()

    for job in (3, 3):
        leaves(window, job)

    assert window.called == [str(GANGS)]
    assert [asks(window, job, 1) for job in ("newcomer", GANGS + 1, GANGS)] == [
        LONGEST_TURN,
        LONGEST_TURN,
        True,
    ]


def test_gangs_that_take_long_or_never_come_back_do_not_keep_the_others_out():
    window = full(waiting=GANGS + 1)
    last = 2 * GANGS

    assert asks(window, last) == 2 * LONGEST_TURN
    assert asks(window, last, LONGEST_TURN) == 2 * LONGEST_TURN
    assert window.called == [str(job) for job in range(GANGS, last)]
    assert asks(window, last, 2 * LONGEST_TURN) is True


def test_failovers_and_unheld_gangs_take_no_turn():
    window = full()

    assert asks(window, "moving", placement=FIRST.but(attempt=2)) is True
    assert asks(window, "unheld", placement=FIRST.but(mode="Check")) is True
