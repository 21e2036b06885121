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
    limiter, order = Limiter(32, 200), []

    async def call(tenant, permit):
        await permit
        order.append(tenant)
        limiter.release(permit)

    calls = [call(name, each) for name, n in (("a", 400), ("b", 10)) for each in requests(limiter, name, n)]
    await asyncio.gather(*calls)
    assert order[:100].count("b") == 10


async def test_a_caller_that_gives_up_holds_nothing():
    limiter = Limiter(1, None)
    first, abandoned, last = requests(limiter, "a", 3)
    abandoned.cancel()
    limiter.release(first)
    limiter.release(abandoned)
    assert last.done()
