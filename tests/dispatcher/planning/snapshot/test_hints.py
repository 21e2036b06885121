"""Which departures of other people's pods are worth planning again for."""

import random

import pytest

from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.plan import Plan
from dispatcher.planning.model.podrules import HOSTNAME, ZONE
from dispatcher.planning.snapshot.records import PodRecord
from tests.dispatcher.planning.builders import (
    apart,
    cluster,
    demand,
    is_permanent,
    node,
    plan_on,
    pod,
    role,
    thing,
)

HIGH = thing("PriorityClass", "high", value=10)


@pytest.mark.parametrize(
    ("waiting", "helps"),
    [
        (None, False),
        (role(cpu=40), True),
        (role(cpu=60), False),
        (role(gpu=1), False),
        (role(cpu=40, nodeSelector={HOSTNAME: "n2"}), False),
        (role(port=80, nodeSelector={HOSTNAME: "n1"}), True),
        (role(cpu=1, nodeSelector={HOSTNAME: "n2"}, affinity=apart(ZONE, app="web")), True),
    ],
)
def test_a_pod_that_leaves_wakes_only_gangs_that_it_could_help(waiting, helps):
    leaving = pod("leaving", "n1", cpu=30, port=80, labels={"app": "web"})
    nodes = node("n1", zone="a"), node("n2", zone="a")
    east = cluster(*nodes, leaving, pod("a", "n1", 8, 10), pod("b", "n2", 8, 60))
    if waiting:
        assert not is_permanent(plan(demand(waiting), [east], 0))
    assert east.remove_pod(PodRecord.from_manifest(leaving)) == helps


def test_a_what_if_forgets_nothing_that_is_awaited():
    east = cluster(node("n1"), leaving := pod("leaving", "n1", cpu=30))
    first = demand(role(cpu=10), key="first")
    east.assume(first.placement, first, plan(first, [east], 0))
    assert not isinstance(plan(demand(role(cpu=50)), [east], 0), Plan)
    assert isinstance(plan_on(demand(role(cpu=30), key="other"), east, 0, ending=["first"]), Plan)
    assert east.remove_pod(PodRecord.from_manifest(leaving))


def test_no_gang_comes_to_fit_unannounced():
    chance, unannounced = random.Random(0), 0
    for _ in range(60):
        pods = [
            pod(f"p{n}", f"n{n % 3}", cpu=chance.randint(8, 16), priority=chance.choice((0, 20, 20)))
            for n in range(12)
        ]
        east = cluster(node("n0"), node("n1"), node("n2"), HIGH, *pods)
        rank = chance.choice(({}, {"priorityClassName": "high"}))
        leader = role(1, cpu=chance.randint(20, 60), name="Master", **rank)
        job = demand(leader, role(chance.randint(1, 2), cpu=chance.randint(30, 60), **rank))
        for leaving in chance.sample(pods, len(pods)):
            if isinstance(plan(job, [east], 0), Plan):
                break
            if not east.remove_pod(PodRecord.from_manifest(leaving)):
                unannounced += 1
                assert not isinstance(plan(job, [east], 0), Plan)
    assert unannounced > 20


@pytest.mark.parametrize(
    "rule",
    [
        thing("ResourceQuota", "q", "bound", spec={"hard": {"pods": "0"}}),
        thing("LimitRange", "r", "bound", spec={"limits": [{"type": "Container", "max": {"cpu": "1"}}]}),
        pod("hermit", "n1", namespace="bound", affinity=apart(HOSTNAME, app="a")),
    ],
)
@pytest.mark.parametrize("namespaces", [("free", "bound"), ("bound", "free")])
def test_namespaces_share_an_answer_only_where_it_is_the_same(rule, namespaces):
    east = cluster(node("n1"), rule)
    for namespace in namespaces:
        found = plan(demand(role(cpu=2, labels={"app": "a"}), namespace=namespace), [east], 0)
        assert isinstance(found, Plan) == (namespace == "free")
