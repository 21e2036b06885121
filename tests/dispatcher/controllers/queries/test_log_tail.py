import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.controllers.queries.log_tail import LINE_BYTES, PAGE_BYTES, LogTail
from dispatcher.kube.errors import Unreachable
from dispatcher.query.answers import LogCursor

START = LogCursor(pod_uid="pod")


def stamp(tenths):
    return f"2026-01-01T00:00:{tenths // 10:02}.{tenths % 10}00000000Z"


def read(data, cursor=START, chunk=7, error=None):
    """Every page, and the tail at its end."""

    async def chunks():
        for at in range(0, len(data), chunk):
            yield data[at : at + chunk]
        if error:
            raise error

    async def pages():
        tail, found = LogTail(chunks(), cursor), []
        while not tail.ended:
            found.append((await tail.page(5))[0])
        return found, tail

    return asyncio.run(pages())


def lines_in(pages):
    return [line for page in pages for line in page]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 25), max_size=12).map(sorted), st.data())
def test_a_log_resumed_anywhere_loses_and_repeats_nothing(times, data):
    log = [(stamp(time), f"line {number} é") for number, time in enumerate(times)]
    cut = data.draw(st.integers(0, len(log)))
    first, tail = read("".join(f"{at} {text}\n" for at, text in log[:cut]).encode())
    # The kubelet starts again at the whole second.
    again = "".join(f"{at} {text}\n" for at, text in log if at[:19] >= tail.cursor.time[:19])
    second, _ = read(again.encode(), tail.cursor)
    assert lines_in(first + second) == [text for _, text in log]


def test_a_long_log_comes_in_bounded_pages():
    pages, _ = read(f"{stamp(1)} {'x' * 999}\n".encode() * 1000, chunk=10_000)
    assert len(lines_in(pages)) == 1000
    assert max(sum(map(len, page)) for page in pages) < PAGE_BYTES + 10_000


def test_an_endless_progress_bar_keeps_its_end():
    bar = "".join(f"\rstep {step}" for step in range(100_000))
    (line,) = lines_in(read(f"{stamp(1)} {bar}".encode(), chunk=50_000)[0])
    assert line.endswith("\rstep 99999")
    assert len(line) <= LINE_BYTES


def test_half_a_line_before_a_break_is_left_for_the_next_reading():
    broken = Unreachable(0, "Unreachable", "lost")
    pages, tail = read(f"{stamp(1)} whole\n{stamp(2)} ha".encode(), error=broken)
    assert (lines_in(pages), tail.cursor.time, tail.error) == (["whole"], stamp(1), broken)
