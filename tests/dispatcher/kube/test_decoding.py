import json
import random

import pytest

from dispatcher.kube.decoding import DEEPEST, parse, truncated
from jobkinds import limits


def cut(value, left):
    if not isinstance(value, dict | list):
        return value
    if not left:
        return None
    if isinstance(value, list):
        return [cut(each, left - 1) for each in value]
    return {key: cut(each, left - 1) for key, each in value.items()}


@pytest.mark.parametrize("seed", range(30))
def test_only_what_is_too_deep_becomes_null(seed):
    chance = random.Random(seed)

    def nested():
        value = chance.choice([[], {}, 1])
        for _ in range(DEEPEST + chance.randint(-4, 6)):
            other = chance.choice(['"]}\\', "[[{", "\\", [[]], {"]": {}}, 0])
            value = chance.choice([[value], [other, value], [value, other], {"{": value, "b": other}])
        return value

    document = [nested(), "between", nested()]
    data = json.dumps(document, separators=chance.choice([(",", ":"), (", ", ": ")])).encode()
    assert json.loads(truncated(data)) == cut(document, DEEPEST)


def test_the_deepest_that_a_server_stores_is_read_with_its_neighbours():
    found = parse(b'{"items":[{"spec":' + b"[" * 9990 + b"]" * 9990 + b',"name":"deep"},{"name":"next"}]}')
    assert [each["name"] for each in found["items"]] == ["deep", "next"]


def test_whatever_was_cut_is_past_the_limit_even_inside_a_list_or_a_query():
    assert limits.MAX_DEPTH + 8 < DEEPEST
