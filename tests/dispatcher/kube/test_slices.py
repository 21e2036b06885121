import asyncio

from dispatcher.kube import slices


def interleaved(monkeypatch, busy_turns):
    """The order of slices and of other work, under a clock that only they move, a millisecond at a time."""
    order = []
    monkeypatch.setattr(slices, "monotonic", lambda: len(order) / 1000)

    async def decide():
        for _ in range(busy_turns):
            order.append("d")
            await asyncio.sleep(0)

    async def both():
        await asyncio.gather(slices.in_slices(order.append("l") for _ in range(100)), decide())

    asyncio.run(both())
    return "".join(order)


def test_a_list_waits_for_a_decision_to_end(monkeypatch):
    assert interleaved(monkeypatch, 10) == "d" * 10 + "l" * 100


def test_a_list_gets_half_of_a_loop_that_is_never_idle(monkeypatch):
    assert 90 <= interleaved(monkeypatch, 1000)[:220].count("l") <= 100
