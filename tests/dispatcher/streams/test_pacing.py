import pytest

from dispatcher.streams.pacing import StreamPacer

RATE = 2**20


def passed_in(seconds, size, pacer, now=0.0, busy=False):
    end, count = now + seconds, 0
    while (now := now + pacer.delay(size, now, busy=busy)) <= end:
        count += 1
    return count


@pytest.mark.parametrize(("size", "each_second"), [(2**15, 32), (2**12, 256), (1, 256), (0, 256), (None, 32)])
def test_a_flood_gets_its_rate_and_half_a_seconds_burst(size, each_second):
    assert passed_in(10, size, StreamPacer(RATE)) == 10.5 * each_second


@pytest.mark.parametrize(("size", "each_second"), [(2**15, 2), (1, 256), (None, 32)])
def test_a_burst_of_jobs_slows_only_bulk_data(size, each_second):
    assert passed_in(10, size, StreamPacer(RATE), busy=True) == 10.5 * each_second


@pytest.mark.parametrize(("later", "burst"), [(9, 1), (10, 16)])
def test_and_goes_on_doing_so_through_its_lulls(later, burst):
    pacer = StreamPacer(RATE)
    pacer.delay(1, 0, busy=True)
    assert passed_in(0, 2**15, pacer, now=later) == burst


def test_a_long_pause_saves_up_no_more_than_the_burst():
    pacer = StreamPacer(RATE)
    passed_in(1, 2**15, pacer)
    assert passed_in(0, 2**15, pacer, now=1000) == 16


def test_typing_never_waits():
    pacer = StreamPacer(RATE)
    assert {pacer.delay(1, at / 50) for at in range(1000)} == {0}
