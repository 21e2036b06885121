import random
from itertools import combinations, product

from dispatcher.planning.devices.allocation import DeviceCandidates, allocate
from dispatcher.planning.devices.slices import bits

DEVICES, GROUPS = 7, (0b0000111, 0b0111000)


def every_allocation(requests, free):
    def choices(request):
        for option in request:
            count = option.pods_need or option.mask.bit_count()
            for devices in combinations(bits(option.mask & free), count) if count else ():
                yield sum(devices), bool(option.groups)

    for chosen in product(*map(choices, requests)):
        masks, tied = [mask for mask, _ in chosen], sum(mask for mask, is_tied in chosen if is_tied)
        apart = sum(masks).bit_count() == sum(mask.bit_count() for mask in masks)
        if apart and any(tied & group == tied for group in GROUPS):
            yield sum(masks)


def test_it_finds_devices_exactly_when_an_exhaustive_search_does():
    choose, found = random.Random(0), 0

    def mask():
        return choose.getrandbits(DEVICES) | choose.getrandbits(DEVICES)

    def option():
        return DeviceCandidates(
            mask(), choose.choice((1, 1, 2, 3, None)), choose.choice(((), (((0, 0), GROUPS),)))
        )

    for _ in range(1500):
        requests = tuple(
            tuple(option() for _ in range(choose.randint(1, 2))) for _ in range(choose.randint(1, 3))
        )
        free = mask() | mask()
        possible, answer = set(every_allocation(requests, free)), allocate(requests, free)
        assert answer in possible if possible else answer is None
        found += bool(possible)
    assert 400 < found < 1100


def test_it_takes_the_first_devices_of_the_first_option_that_fits():
    request = DeviceCandidates(0b11, 2, ()), DeviceCandidates(0b11100, 2, ())
    assert [allocate((request,), free) for free in (0b11111, 0b11110, 0b10001)] == [0b11, 0b1100, None]
