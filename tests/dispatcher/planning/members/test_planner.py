import pytest

from dispatcher.planning.members.planner import explain, plan
from dispatcher.planning.model.plan import Obstacle, Plan
from dispatcher.planning.model.rules import ClusterGroup, ClusterRules, ClusterTerm, Preference
from dispatcher.planning.model.selectors import ParsedTaint, Selector
from tests.dispatcher.planning.builders import (
    ON_VIRTUAL,
    cluster,
    demand,
    is_permanent,
    node,
    pod,
    role,
    thing,
    virtual_node,
)

NOW = 1000


def member(name, nodes, *others, **attributes):
    return cluster(
        *(node(f"n{i}") for i in range(nodes)), *others, name=name, labels={"name": name}, **attributes
    )


def groups(*members):
    return ClusterRules(groups=tuple(ClusterGroup(each, ClusterTerm(names=(each,))) for each in members))


@pytest.mark.parametrize(
    ("small", "job", "chosen"),
    [
        ({}, {}, "small"),
        ({"disrupted_at": NOW - 10}, {}, "large"),
        ({"disrupted_at": NOW - 900}, {}, "small"),
        ({}, {"avoid": {"small": NOW + 1}}, "large"),
        ({}, {"avoid": {"small": NOW - 1}}, "small"),
        ({}, {"avoid": {"small": NOW + 1, "large": NOW + 9}}, "small"),
        ({}, {"data_cluster": "large"}, "large"),
        ({}, {"rules": ClusterRules(preferred=(Preference(1, Selector.parse("name=large")),))}, "large"),
        ({}, {"rules": groups("absent", "large", "small")}, "large"),
        ({}, {"gangs": {"small": demand(role(9, 8)).gang}}, "large"),
    ],
)
def test_which_member_is_chosen(small, job, chosen):
    fleet = [member("large", 4), member("small", 2, **small)]
    assert plan(demand(role(1, 8), **job), fleet, NOW).cluster == chosen


def test_a_gap_anywhere_is_used_before_a_whole_node_is_broken():
    fleet = [member("small", 1), member("large", 4, pod("a", "n0", 6))]
    assert plan(demand(role(1, 2)), fleet, NOW).cluster == "large"


def test_ordinary_nodes_anywhere_come_before_virtual_ones():
    fleet = [member("burst", 0, virtual_node("v")), member("large", 4)]
    assert plan(demand(role(1, 2, tolerations=[ON_VIRTUAL])), fleet, NOW).cluster == "large"


def test_free_room_then_preemption_then_autoscaling():
    high = thing("PriorityClass", "high", value=10)
    fleet = [
        member("free", 9, high),
        member("busy", 1, high, pod("low", "n0", 8)),
        member("grows", 0, high, autoscaling=True),
    ]
    job = demand(role(1, 8, priorityClassName="high"))
    found = [plan(job, fleet[start:], NOW) for start in range(3)]
    assert [(each.cluster, each.preempts, each.autoscaled) for each in found] == [
        ("free", False, False),
        ("busy", True, False),
        ("grows", False, True),
    ]
    assert not found[2].nodes
    assert not is_permanent(plan(job, fleet[2:], NOW, last_resorts=False))


def test_every_member_gives_its_first_obstacle():
    served = {"kinds": {"batch/v1/Job"}}
    fleet = [
        member("silent", 1, unavailable=Obstacle("Silent", "no answer for 9 s"), **served),
        member("cordoned", 1, unschedulable=True, **served),
        member("tainted", 1, taints=(ParsedTaint("maintenance"),), **served),
        member("excluded", 1, **served),
        member("barred", 1, **served),
        member("bare", 1),
        member("full", 1, pod("a", "n0", 8), **served),
    ]
    rules, barred = ClusterRules(exclude=("excluded",)), {"barred": Obstacle("Refused", "a webhook said no")}
    job = demand(role(1, 8), kind="batch/v1/Job", rules=rules, barred=barred)
    refusal = plan(job, fleet, NOW)
    assert {each.cluster: each.code for each in refusal.obstacles} == {
        "silent": "Silent",
        "cordoned": "Cordoned",
        "tainted": "ClusterTaint",
        "excluded": "ClusterAffinity",
        "barred": "Refused",
        "bare": "KindNotServed",
        "full": "NoRoom",
    }
    assert not is_permanent(refusal)
    answers = explain(job, [*fleet, member("open", 1, **served)], NOW)
    assert isinstance(answers.pop("open"), Plan)
    assert tuple(answers.values()) == refusal.obstacles


def test_never_needs_every_member_to_say_so():
    assert is_permanent(plan(demand(role(3, 8)), [member("a", 1), member("b", 2)], NOW))
    assert plan(demand(role(3, 8)), [], NOW).obstacles == ()


def test_planning_changes_nothing():
    east = member("east", 2)
    before = east.usage()
    assert plan(demand(role(3, 4)), [east], NOW) == plan(demand(role(3, 4), priority=1), [east], NOW)
    assert east.usage() == before
