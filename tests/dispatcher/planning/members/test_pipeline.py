import pytest

from dispatcher.planning.members.pipeline import pick
from dispatcher.planning.model.rules import (
    ClusterGroup,
    ClusterRules,
    ClusterSpread,
    ClusterTerm,
    Preference,
    PropertyRule,
)
from dispatcher.planning.model.selectors import ParsedTaint, ParsedToleration, Selector
from dispatcher.planning.snapshot.cluster import NODE_COUNT
from tests.dispatcher.planning.builders import cluster, node

EU = ClusterTerm(Selector.parse("region=eu"))
US = ClusterTerm(Selector.parse("region=us"))


def fleet():
    def member(name, region, nodes, **attributes):
        return cluster(
            *(node(f"n{i}") for i in range(nodes)), name=name, labels={"region": region}, **attributes
        )

    return [
        member("a", "eu", 1),
        member("b", "eu", 2),
        member("c", "eu", 5),
        member("d", "us", 3),
        member("t", "us", 1, taints=(ParsedTaint("new"),)),
    ]


@pytest.mark.parametrize(
    ("rules", "options", "chosen"),
    [
        ({}, {}, "abcd"),
        ({}, {"count": 0}, ""),
        ({}, {"count": 9}, "abcd"),
        ({"tolerations": (ParsedToleration("new", "Exists"),)}, {}, "abcdt"),
        ({}, {"previous": "t"}, "tabcd"),
        ({}, {"count": 1, "previous": "c"}, "c"),
        ({"names": ("a", "b"), "exclude": ("a",)}, {}, "b"),
        ({"required": (US, ClusterTerm(properties=(PropertyRule(NODE_COUNT, "Ge", 5),)))}, {}, "cd"),
        ({"preferred": (Preference(10, sort_by=NODE_COUNT),)}, {"count": 2}, "cd"),
        ({"preferred": (Preference(10, sort_by=NODE_COUNT, descending=False),)}, {"count": 2}, "ab"),
        ({"preferred": (Preference(-5, EU.selector),)}, {"count": 1}, "d"),
        ({"spread": (ClusterSpread("region"),)}, {"count": 4}, "adb"),
        ({"spread": (ClusterSpread("region", strict=False),)}, {"count": 4}, "adbc"),
        ({"spread": (ClusterSpread("region"),)}, {"count": 2, "keep": "t"}, "ta"),
        ({"groups": (ClusterGroup("us", US), ClusterGroup("eu", EU))}, {"count": 1}, "d"),
        ({"groups": (ClusterGroup("us", US), ClusterGroup("eu", EU))}, {"count": 2}, "ab"),
    ],
)
def test_pick(rules, options, chosen):
    picked = pick(ClusterRules(**rules), fleet(), 0, **options)
    assert "".join(picked.chosen) == chosen
    assert picked.obstacles.keys() == set("abcdt") - set(chosen)


def test_scores_have_named_parts():
    picked = pick(ClusterRules(preferred=(Preference(10, sort_by=NODE_COUNT),)), fleet(), 0)
    assert picked.scores["b"] == {"topology-spread": 0, "cluster-affinity": 3, "same-placement": 0}
