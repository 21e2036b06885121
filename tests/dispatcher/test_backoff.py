from dispatcher.backoff import Backoff


def test_the_delay_doubles_up_to_the_longest_and_stays_there():
    assert [Backoff(0.5, 3).delay(failures) for failures in (1, 2, 3, 4, 10**9)] == [0.5, 1, 2, 3, 3]
