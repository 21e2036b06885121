import asyncio

from dispatcher.kube.limiter import Limiter, current_tenant


def requests(limiter, tenant, count):
    current_tenant.set(tenant)
    return [limiter.request() for _ in range(count)]


async def test_calls_that_hang_take_no_slot_from_another_tenant():
    limiter = Limiter(4, None)
    flood, other = requests(limiter, "a", 100), requests(limiter, "b", 3)
    assert [sum(each.done() for each in permits) for permits in (flood, other)] == [4, 2]


async def test_a_rate_is_shared_out_in_turns():
    limiter = Limiter(1000, 20)
    flood, other = requests(limiter, "a", 500), requests(limiter, "b", 3)
    before = sum(each.done() for each in flood)
    await asyncio.gather(*other)
    assert before <= sum(each.done() for each in flood) < 100


async def test_a_caller_that_gives_up_holds_nothing():
    limiter = Limiter(1, None)
    first, abandoned, last = requests(limiter, "a", 3)
    abandoned.cancel()
    limiter.release(first)
    limiter.release(abandoned)
    assert last.done()
