import random
from dataclasses import replace

import pytest

from dispatcher.api.enums import GangMode
from dispatcher.planning.members.planner import plan, with_shared_placeholders
from dispatcher.planning.model.plan import Plan
from dispatcher.planning.model.podrules import HOSTNAME
from dispatcher.planning.snapshot.records import NodeRecord, PodRecord
from tests.dispatcher.planning.builders import (
    GPU,
    apart,
    cluster,
    demand,
    is_permanent,
    layout,
    near,
    node,
    ours,
    plan_on,
    pod,
    role,
    thing,
    virtual_node,
)


def assumed(member, job):
    found = plan(job, [member], 0)
    member.assume(job.placement, job, found)
    return found


def gpu_quota(hard, used=0):
    entry = f"requests.{GPU}"
    return thing(
        "ResourceQuota", "q", "default", spec={"hard": {entry: hard}}, status={"used": {entry: used}}
    )


@pytest.mark.parametrize("shared", [False, True])
def test_an_assumed_plan_is_counted_once_at_every_step_of_the_hand_over(shared):
    east, job = cluster(node("n1"), node("n2")), demand(role(2, 3))
    [where] = layout(found := assumed(east, job))
    holders = [ours(f"hold-{index}", where, 3, placeholder=True) for index in range(2)]
    if shared:
        east.assume(job.placement, job, with_shared_placeholders(found, job, east))
        holders = [ours("hold", where, 6, placeholder=True)]
    gated = [replace(ours(f"pod-{index}", None, 3), nominated=where) for index in range(2)]
    steps = [(east.set_pod, each) for each in holders + gated] + [(east.remove_pod, each) for each in holders]
    steps += [(east.set_pod, ours(f"pod-{index}", where, 3)) for index in range(2)] + [(east.forget, "job/0")]
    for action, argument in steps:
        assert not action(argument), "nothing came free"
        assert (east.free[GPU], east.free["pods"]) == (10, 218)


def test_under_check_a_pod_uses_up_a_slot_wherever_it_lands():
    east = cluster(node("n1"), node("n2"))
    assert layout(assumed(east, demand(role(2, 4), mode=GangMode.CHECK))) == {"n1": 2}
    east.set_pod(ours("a", "n2", 4))
    assert [(use.used[GPU], use.reserved[GPU]) for use in east.usage()] == [(0, 4), (4, 0)]


def test_an_assumed_plan_keeps_its_labels_and_ports_while_placeholders_hold_it():
    east = cluster(node("n1"), node("n2"))
    assumed(east, demand(role(port=80, labels={"app": "a"}, affinity=apart(HOSTNAME, app="b"))))
    east.set_pod(ours("hold", "n1", 0, placeholder=True))
    for rival in role(port=80), role(labels={"app": "b"}), role(affinity=apart(HOSTNAME, app="a")):
        assert layout(plan(demand(rival, key="other"), [east], 0)) == {"n2": 1}


def test_an_assumed_plan_counts_against_the_quota_until_its_pods_exist():
    east = cluster(node("n1"), node("n2"), gpu_quota(8))
    assumed(east, demand(role(2, 3)))
    second = demand(role(1, 3), key="second")
    assert plan_on(second, east, 0).numbers["free"] == 2
    east.set_pod(ours("gated", None, 3))
    east.set_object(gpu_quota(8, used=3))
    assert plan_on(second, east, 0).numbers["free"] == 2
    assert isinstance(plan_on(demand(role(1, 8), key="third"), east, 0, ending=["job"]), Plan)


@pytest.mark.parametrize("key", ["job", "job/0"])
def test_without_is_undone_even_after_an_error(key):
    east = cluster(node("n1"), pod("tenant", "n1", 1))
    assumed(east, demand(role(2, 3)))
    east.set_pod(ours("a", "n1", 3))
    before = east.usage()
    with pytest.raises(ZeroDivisionError), east.without([key, "unknown"]):
        assert east.free[GPU] == 7
        raise ZeroDivisionError
    assert east.usage() == before
    assert east.has_job("job") and east.free[GPU] == 1


def test_an_overcommitted_node_still_takes_pods_that_want_something_else():
    east = cluster(node("n1"))
    east.assume("claim/0", None, assumed(east, demand(role(1, 8))))
    assert east.free[GPU] == 0
    assert layout(plan(demand(role(cpu=4), key="other"), [east], 0)) == {"n1": 1}


def test_only_events_that_could_help_say_so():
    east = cluster(node("n1"), gpu_quota(8, 4))
    tenant = PodRecord.from_manifest(pod("a", "n1", 1))
    assert not east.set_node(NodeRecord.from_manifest(node("n1")))
    assert not east.set_pod(tenant)
    assert not east.set_pod(replace(tenant, terminating=True))
    assert east.set_pod(replace(tenant, finished=True))
    assert not east.remove_pod(tenant)
    assert not east.set_node(replace(east.nodes["n1"], reclaim_pending=True))
    assert east.set_node(NodeRecord.from_manifest(node("n2")))
    assert not east.set_object(gpu_quota(8, 6))
    assert east.set_object(gpu_quota(8, 5))
    assert east.remove_object("ResourceQuota", "default", "q")


def test_a_pod_that_a_refused_gang_wants_to_be_near_helps():
    east = cluster(node("n1"))
    job = demand(role(affinity=near(HOSTNAME, app="cache")))
    assert not is_permanent(plan(job, [east], 0))
    assert not east.set_pod(PodRecord.from_manifest(pod("web", "n1", labels={"app": "web"})))
    assert east.set_pod(PodRecord.from_manifest(pod("cache", "n1", labels={"app": "cache"})))
    assert layout(plan(job, [east], 0)) == {"n1": 1}


def test_summaries_leave_out_closed_and_virtual_nodes():
    east = cluster(
        pod("early", "n1", 3), node("n1"), node("n2"), node("n3", unschedulable=True), virtual_node("v")
    )
    assert (east.capacity[GPU], east.free[GPU], east.free_whole_nodes) == (16, 13, 1)
    assert east.measure("resources.kubernetes-fleet.io/available-cpu") == 127


@pytest.mark.parametrize("seed", range(15))
def test_any_history_ends_like_a_fresh_start(seed):
    chance, east, nodes, pods = random.Random(seed), cluster(), {}, {}
    job = demand(role(3, 2, labels={"app": "a"}, affinity=apart(HOSTNAME, app="a")))
    for _ in range(120):
        host, name = f"n{chance.randrange(5)}", f"p{chance.randrange(10)}"
        match chance.randrange(6):
            case 0:
                nodes[host] = node(host, chance.choice([4, 8]), ready=chance.random() < 0.9)
                east.set_node(NodeRecord.from_manifest(nodes[host]))
            case 1 if chance.random() < 0.3:
                nodes.pop(host, None)
                east.remove_node(host)
            case 2 | 3:
                rules = chance.choice([{}, {}, apart(HOSTNAME, app="a")])
                pods[name] = pod(
                    name, host, chance.randrange(4), labels={"app": chance.choice("abc")}, affinity=rules
                )
                east.set_pod(PodRecord.from_manifest(pods[name]))
            case 4 if name in pods:
                east.remove_pod(PodRecord.from_manifest(pods.pop(name)))
            case 5:
                fresh = cluster(*nodes.values(), *pods.values())
                found = plan(job, [east], 0)
                assert type(found) is type(plan(job, [fresh], 0))
                if isinstance(found, Plan):
                    east.assume(job.placement, job, found)
                    assert east.free[GPU] == fresh.free[GPU] - 6
                    east.forget(job.placement)
                assert (east.free, east.free_whole_nodes) == (fresh.free, fresh.free_whole_nodes)


def test_a_job_is_forgotten_when_a_namesake_replaces_its_last_pod():
    east = cluster(node("n1"))
    east.set_pod(ours("a", None, 1))
    east.set_pod(PodRecord.from_manifest(pod("a", "n1")))
    assert not east.has_job("job")


def test_a_label_with_a_number_is_a_property():
    east = cluster(labels={"cost": "0.25", "region": "nan"})
    assert [east.measure(name) for name in ("cost", "region", "absent")] == [0.25, None, None]
