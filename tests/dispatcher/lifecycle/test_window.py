from dispatcher.lifecycle.clock import Clock
from dispatcher.lifecycle.window import Window


def full():
    window = Window()
    assert [window.enter(f"job-{number}", Clock(0)) for number in range(26)] == [True] * 24 + [False] * 2
    return window


def test_a_turn_that_ends_goes_to_the_job_that_has_waited_longest():
    window = full()

    assert [window.leave(owner) for owner in ("job-3", "job-3", "job-4", "job-5")] == [
        "job-24",
        None,
        "job-25",
        None,
    ]
    assert window.enter("job-24", Clock(1))


def test_gangs_that_take_long_do_not_keep_the_others_out():
    window, clock = full(), Clock(1)

    assert (window.enter("job-24", clock), clock.wake_at) == (False, 5)
    assert window.enter("job-24", Clock(5))
