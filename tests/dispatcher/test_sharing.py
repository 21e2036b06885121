import random
from collections import Counter

import pytest

from dispatcher.sharing import FairSlots


def asking(slots, group, count):
    for number in range(count):
        slots.request((group, number), group)
    return list(iter(slots.grant, None))


def test_a_group_alone_takes_every_slot_in_order():
    assert asking(FairSlots(3), "a", 10) == [("a", 0), ("a", 1), ("a", 2)]


def test_a_newcomer_gets_its_share_at_once_and_then_the_slots_that_come_free():
    slots = FairSlots(4)
    asking(slots, "a", 10)

    assert asking(slots, "b", 10) == [("b", 0), ("b", 1)]
    for number in range(3):
        slots.release(("a", number))
    assert list(iter(slots.grant, None)) == [("a", 4)]


def test_with_more_groups_than_slots_they_take_turns():
    slots, served = FairSlots(1), []
    for group in "aaabbc":
        slots.request(object(), group)
    while (item := slots.grant()) is not None:
        served.append(slots.holders[item])
        assert slots.grant() is None
        slots.release(item)
    assert served == list("abcaba")


@pytest.mark.parametrize("seed", range(20))
def test_no_slot_idles_and_nobody_waits_below_their_share(seed):
    chance, slots, size = random.Random(seed), FairSlots(8), 8
    for number in range(500):
        if chance.random() < 0.55:
            slots.request(number, chance.choices("abcde", (20, 5, 1, 1, 1))[0])
        elif known := [*slots.holders, *slots.waiting]:
            slots.release(chance.choice(known))
        list(iter(slots.grant, None))
        held, waiting = Counter(slots.holders.values()), set(slots.waiting.values())
        assert len(slots.holders) >= size or not waiting
        assert all(held[group] >= size // len(waiting | held.keys()) for group in waiting)
        assert len(slots.holders) < 3 * size
