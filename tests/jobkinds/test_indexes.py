from random import Random

import pytest

from jobkinds.indexes import Indexes


@pytest.mark.parametrize(
    ("text", "written", "size"),
    [
        ("", "", 0),
        ("0-1", "0,1", 2),
        ("5,3-4,9", "3-5,9", 4),
        ("7-2", "", 0),
        ("0-9999999999", "0-2147483647", 2**31),
    ],
)
def test_it_is_written_as_the_job_controller_does(text, written, size):
    assert (str(Indexes.parse(text)), len(Indexes.parse(text))) == (written, size)


def test_it_behaves_as_a_set():
    chance = Random(1)
    for _ in range(300):
        a, b = ({chance.randrange(20) for _ in range(chance.randrange(20))} for _ in "ab")
        one, other = Indexes.of(a), Indexes.of(b)
        assert (one | other, one - other, one & other) == tuple(map(Indexes.of, (a | b, a - b, a & b)))
        assert {n for n in range(-1, 22) if n in Indexes.parse(str(one))} == a
        assert one.below(10) == Indexes.of(n for n in a if n < 10)
