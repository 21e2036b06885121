from dispatcher.api.dispatch import Placement
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.lifecycle.reservation.limiter import GANGS, LONGEST_TURN, ReservationLimiter

FIRST = Placement(serial=1, attempt=1, cluster="east", mode="Reserve", roles=(), job_digest="", placed_at=0)


def asks(window, job, now=0, placement=FIRST, tenant="llm"):
    """Whether it may go, and otherwise when it looks again."""
    clock = Deadlines(now)
    return window.admits(str(job), tenant, [placement], JobOnMember(), clock) or clock.wake_at


def leaves(window, job):
    window.admits(str(job), None, [], JobOnMember(), Deadlines(1))


def full(waiting=2):
    window = ReservationLimiter()
    assert [asks(window, job) is True for job in range(GANGS + waiting)] == [True] * GANGS + [False] * waiting
    return window


def test_a_turn_that_ends_goes_to_the_job_that_has_waited_longest():
    window = full()

    for job in (3, 3):
        leaves(window, job)

    assert window.called == [str(GANGS), str(GANGS + 1)]
    assert [asks(window, job, 1) is True for job in ("newcomer", GANGS + 1, GANGS)] == [False, False, True]


def test_gangs_that_take_long_or_never_come_back_do_not_keep_the_others_out():
    window = full(waiting=GANGS + 1)
    first, last = GANGS, 2 * GANGS

    assert asks(window, first) == LONGEST_TURN
    assert asks(window, first, LONGEST_TURN) is True
    assert window.called == [str(job) for job in range(first + 1, last + 1)]
    assert asks(window, last, LONGEST_TURN) == 2 * LONGEST_TURN
    assert asks(window, last, 2 * LONGEST_TURN) is True


def test_another_tenant_gets_its_share_at_once_behind_a_flood():
    window = full(waiting=200)

    admitted = [asks(window, f"other-{job}", tenant="vision") is True for job in range(GANGS)]

    assert admitted == [True] * (GANGS // 2) + [False] * (GANGS // 2)


def test_first_starts_take_turns_in_either_mode_and_failovers_take_none():
    window = full()

    assert asks(window, "moving", placement=FIRST.replace(attempt=2)) is True
    assert asks(window, "unheld", placement=FIRST.replace(mode="Check", started_at=0.1)) is not True
