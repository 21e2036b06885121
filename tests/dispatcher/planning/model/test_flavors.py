import pytest

from dispatcher.planning.model.flavors import excluding, is_satisfiable, may_use
from dispatcher.planning.model.selectors import NodeRule, Selector

H100 = {"model": "h100"}


@pytest.mark.parametrize(
    ("selector", "may", "can_avoid"),
    [
        ("", True, True),
        ("pool=gpu", True, True),
        ("model=a100", False, True),
        ("model=h100", True, False),
        ("model in (h100,a100)", True, True),
        ("!model", False, True),
    ],
)
def test_a_rule_against_a_flavor(selector, may, can_avoid):
    rule = NodeRule.of(Selector.parse(selector))
    assert (may_use(rule, H100), is_satisfiable(rule & excluding([H100]))) == (may, can_avoid)
    assert not may_use(rule & excluding([H100]), H100)
