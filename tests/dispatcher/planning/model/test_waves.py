import random
from collections import Counter

import pytest

from dispatcher.planning.model.waves import releasable, strict_skew
from tests.dispatcher.planning.builders import spread, template


@pytest.mark.parametrize(
    ("pending", "assigned", "created", "released"),
    [
        ("aabbcc", "", "", "abc"),
        ("abc", "abc", "a", ""),
        ("abc", "abc", "ab", "c"),
        ("abc", "abc", "abc", "abc"),
        ("aaa", "", "", "aaa"),
        ("a", "aab", "aab", "a"),
        ("", "a", "a", ""),
    ],
)
def test_waves(pending, assigned, created, released):
    indexes = releasable(pending, Counter(assigned), Counter(created), 1)
    assert "".join(pending[index] for index in indexes) == released


@pytest.mark.parametrize("seed", range(30))
def test_a_zone_without_stock_never_breaks_the_skew(seed):
    chance = random.Random(seed)
    skew, stocked = chance.randint(1, 2), chance.sample("abc", chance.randint(1, 3))
    pending, assigned, created = list("abc" * 5), Counter(), Counter()
    while True:
        for index in reversed(releasable(pending, assigned, created, skew)):
            assigned[pending.pop(index)] += 1
        if not (coming := [zone for zone in stocked if assigned[zone] > created[zone]]):
            break
        created[chance.choice(coming)] += 1
        assert max(created.values()) - min(created[zone] for zone in "abc") <= skew
    assert (created.total() == 15) is (len(stocked) == 3)


@pytest.mark.parametrize(
    ("constraint", "annotations", "skew"),
    [
        (spread(skew=2), {}, 2),
        (spread(when="ScheduleAnyway"), {}, None),
        (spread("rack"), {}, None),
        (spread(), {"k8s.aliyun.com/eci-schedule-strategy": "VSwitchOrdered"}, None),
        (spread(), {"k8s.aliyun.com/eci-fail-strategy": "fail-fast"}, None),
    ],
)
def test_when_a_spread_is_strict(constraint, annotations, skew):
    made = template(topologySpreadConstraints=[constraint])
    made["metadata"]["annotations"] = annotations
    assert strict_skew(made) == skew
