"""What the planner makes of a member that could add nodes."""

import random
from dataclasses import replace

import pytest

from dispatcher.api.autoscaling import NodeGroupSpec, ProvisioningClass, ScaleUpSetback
from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.plan import Plan
from dispatcher.planning.model.podrules import HOSTNAME, ZONE
from dispatcher.planning.model.selectors import Selector
from dispatcher.planning.model.tiers import CapacityTier
from dispatcher.planning.nodefit.fit import fit_pod
from dispatcher.planning.nodefit.scale_up import GKE_QUEUED
from dispatcher.planning.snapshot.autoscaler import NODE_POOL
from tests.dispatcher.planning.autoscalers import growing, pool, status_group
from tests.dispatcher.planning.builders import GPU, apart, cluster, demand, node, ours, plan_on, pod, role

ON_GPU_POOL = {"nodeSelector": {NODE_POOL: "gpu"}}
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


def stated(name="gpu", gpus=8, **fields):
    return NodeGroupSpec(name=name, allocatable={GPU: gpus} if gpus else {"cpu": 16}, **fields)


def answer(member, *podsets, **rest):
    return plan_on(demand(*podsets, **rest), member, 0, last_resorts=True)


def verdict(found):
    if isinstance(found, Plan):
        return found.scale_up.headroom if found.autoscaled else "free"
    gist = found.message.rpartition(". ")[2].rpartition("gang: ")[2].partition(";")[0]
    return f"{'never' if found.permanent else 'not now'}: {gist}"


def too_large(most, when="never"):
    return f"{when}: No node that it could add has more than {most}"


@pytest.mark.parametrize(
    ("member", "pods", "expected"),
    [
        # Nothing is published.
        (growing(), role(500, 8), {}),
        (growing(node("cpu", 0)), role(1, 16, **ON_GPU_POOL), {}),
        (growing(node("n")), role(1, 80), too_large("16 GPUs")),
        (growing(node("sliced", 96), pod("p", "sliced", 96)), role(1, 80), {}),
        (growing(), role(1, 0, 5000), too_large("2048 CPUs")),
        # Karpenter.
        (growing(pools=[pool(gpus=32)]), role(4, 8), {"gpu": {GPU: 32}}),
        (growing(pools=[pool()]), role(99, 8), {}),
        (growing(pools=[pool(gpus=1000)]), role(1, 80), too_large("16 GPUs")),
        (growing(pools=[pool(gpus=32)]), role(5, 8), "never: gpu has 32 left of its 32 GPUs"),
        (growing(node("own"), pools=[pool(gpus=32)]), role(5, 8), {"gpu": {GPU: 32}}),
        (growing(pools=[pool(gpus=32, launched=24)]), role(2, 8), "not now: gpu has 8 left of its 32 GPUs"),
        (
            growing(pools=[pool(gpus=8), pool("more", gpus=16)]),
            role(3, 8),
            {"gpu": {GPU: 8}, "more": {GPU: 16}},
        ),
        (growing(pools=[pool(ready=False)]), role(1, 8), "not now: gpu is not ready"),
        (
            growing(pools=[pool("cpu")]),
            role(1, 8, **ON_GPU_POOL),
            "never: No node that it can add matches karpenter.sh/nodepool=gpu",
        ),
        (
            growing(pools=[pool()]),
            role(1, 8, nodeSelector={"team": "a"}),
            "never: No node that it can add matches team=a",
        ),
        (growing(pools=[pool(labels={"team": "a"})]), role(1, 8, nodeSelector={"team": "a", ZONE: "z"}), {}),
        (
            growing(pools=[pool(taints=[TAINT])]),
            role(1, 8),
            "never: The nodes that it can add are tainted team=a:NoSchedule",
        ),
        (growing(pools=[pool(taints=[TAINT])]), role(1, 8, tolerations=[TAINT]), {}),
        (growing(pools=[pool(taints=[{"key": GPU, "effect": "NoSchedule"}])]), role(1, 8), {}),
        # Cluster Autoscaler.
        (growing(status=[status_group(most=2)]), role(2, 8), {"gpu": {"nodes": 2}}),
        (growing(status=[status_group(most=2)]), role(4, 8), {"gpu": {"nodes": 2}}),
        (growing(status=[status_group(most=2)]), role(5, 8), "never: gpu has 2 left of its 2 nodes"),
        (
            growing(status=[status_group(most=2, target=2)]),
            role(1, 8),
            "not now: gpu has 0 left of its 2 nodes",
        ),
        (
            growing(status=[status_group(backoff="QUOTA_EXCEEDED")]),
            role(1, 8),
            "not now: gpu is backing off after QUOTA_EXCEEDED",
        ),
        # What an admin states.
        (growing(stated=[stated(gpus=4)]), role(1, 8), too_large("4 GPUs")),
        (growing(stated=[stated(gpus=0)]), role(1, 1), too_large("0 GPUs")),
        (growing(stated=[stated(gpus=80)]), role(1, 80), {}),
        (growing(stated=[stated(max_nodes=2)]), role(4, 3), {"gpu": {"nodes": 2}}),
        (growing(stated=[stated(max_nodes=2)]), role(3, 1, port=80), "never: gpu has 2 left of its 2 nodes"),
        (
            growing(stated=[stated(max_nodes=9)]),
            role(3, 1, labels={"a": "b"}, affinity=apart(HOSTNAME, a="b")),
            {"gpu": {"nodes": 3}},
        ),
        (
            growing(node("n"), pod("p", "n", 8), stated=[stated(max_nodes=1)]),
            role(1, 8),
            "not now: gpu has 0 left of its 1 node",
        ),
        (
            growing(node("n"), pod("p", "n", 8), stated=[stated(gpus=4)]),
            role(1, 8),
            too_large("4 GPUs", "not now"),
        ),
        (growing(stated=[stated()], pools=[pool(gpus=20)]), role(3, 3), {"gpu": {GPU: 16}}),
        (
            growing(
                stated=[stated()],
                status=[status_group("eks-gpu-a", 1), status_group("eks-gpu-b", 1), status_group("cpu", 50)],
            ),
            role(3, 8),
            "never: gpu has 2 left of its 2 nodes",
        ),
    ],
)
def test_a_gang_waits_for_nodes_only_within_the_members_ceilings(member, pods, expected):
    assert verdict(answer(member, pods)) == expected


def test_an_obstacle_also_says_what_the_present_nodes_lack():
    found = answer(growing(node("n"), pod("p", "n", 6), pools=[pool(gpus=0)]), role(1, 4))
    lacks, limit = found.message.split(". ")
    assert lacks == "2 GPUs free; Worker needs 4"
    assert limit == "It can't add enough nodes for the whole gang: gpu has 0 left of its 0 GPUs"


def test_a_small_role_shares_the_new_nodes_of_a_large_one():
    member = growing(stated=[stated(max_nodes=2)])
    assert verdict(answer(member, role(1, 0, name="Launcher"), role(2, 8))) == {"gpu": {"nodes": 2}}


def test_tiers_and_spent_flavors_rule_groups_out():
    member = growing(
        pools=[pool("a", gpus=8, labels={"model": "h100"}), pool("b", gpus=8, labels={"model": "a100"})]
    )
    job = demand(role(1, 8))
    assert verdict(plan_on(job, member, 0, last_resorts=True, avoid=[{"model": "h100"}])) == {"b": {GPU: 8}}
    tiers = (CapacityTier("only", Selector.of({"model": "a100"})),)
    assert verdict(answer(member, role(1, 8), tiers=tiers)) == {"b": {GPU: 8}}


@pytest.mark.parametrize(
    "ceiling",
    [{"pools": [pool(gpus=24)]}, {"status": [status_group(most=3)]}, {"stated": [stated(max_nodes=3)]}],
)
def test_two_waiting_gangs_do_not_count_on_the_same_headroom(ceiling):
    member = growing(**ceiling)
    member.assume("first/1", None, answer(member, role(2, 8), key="first"))
    second = answer(member, role(2, 8))
    assert (second.code, second.permanent) == ("AutoscalerLimit", False)
    assert "after what waiting jobs count on" in second.message
    assert answer(member, role(1, 8)).autoscaled
    assert member.forget("first/1")
    assert answer(member, role(2, 8)).autoscaled


def test_nor_on_the_same_free_node_and_nodes_on_their_way_count_once():
    member = growing(node("own"), pools=[pool(gpus=16)])
    member.assume("first/1", None, answer(member, role(2, 8), key="first"))
    assert answer(member, role(2, 8)).code == "AutoscalerLimit"
    member.set_autoscaler(growing(pools=[pool(gpus=24, launched=8)]).autoscaler)
    assert verdict(answer(member, role(2, 8))) == {"gpu": {GPU: 16}}


@pytest.mark.parametrize("seed", range(30))
def test_the_gangs_that_wait_together_always_fit_under_the_ceilings(seed):
    draw = random.Random(seed)
    groups = [stated(f"g{n}", draw.choice([2, 4, 8]), max_nodes=draw.randint(0, 5)) for n in range(3)]
    member, asked = growing(stated=groups), 0
    for index in range(8):
        roles = [role(draw.randint(1, 3), draw.choice([1, 2, 3, 8]), name=name) for name in "ab"]
        if isinstance(found := answer(member, *roles, key=f"j{index}"), Plan):
            member.assume(f"j{index}/1", None, found)
            taken = found.scale_up.headroom
            bought = sum(taken.get(g.name, {}).get("nodes", 0) * int(g.allocatable[GPU]) for g in groups)
            assert bought >= found.requests[GPU]
            asked += found.requests[GPU]
    for group in groups:
        assert (
            sum(s.headroom.get(group.name, {}).get("nodes", 0) for s in member.scale_ups.values())
            <= group.max_nodes
        )
    assert asked <= sum(group.max_nodes * int(group.allocatable[GPU]) for group in groups)


def zones_of(found):
    [each] = {role.node_rule for role in found.roles}
    return [zone for zone in "abc" if each.matches("new", {ZONE: zone})]


def zonal(zone, most):
    return stated(zone, labels={ZONE: zone}, max_nodes=most)


@pytest.mark.parametrize(
    ("member", "zones"),
    [
        (growing(), "abc"),
        (growing(pools=[pool(gpus=16, zones="ab")]), "ab"),
        (growing(node("n", zone="b"), pools=[pool(gpus=16, zones="ab")]), "b"),
        (growing(node("n", zone="c"), pools=[pool(gpus=16, zones="ab")]), "ab"),
        (growing(stated=[zonal("a", 1), zonal("b", 2)]), "b"),
        (growing(stated=[zonal("a", 2), zonal("b", 2)]), "a"),
    ],
)
def test_a_gang_that_stays_together_waits_only_in_domains_that_could_hold_all_of_it(member, zones):
    found = answer(member, role(1, 8, name="Master"), role(1, 8), together=ZONE)
    assert (zones_of(found), found.scale_up.together) == (list(zones), ZONE)


@pytest.mark.parametrize(
    ("member", "key", "words"),
    [
        (growing(stated=[zonal("a", 1), zonal("b", 1)]), ZONE, f"can't add enough nodes in one {ZONE}"),
        (growing(pools=[pool()]), "rack", "has a rack that the whole gang can share"),
        (growing(), HOSTNAME, f"No one {HOSTNAME} that it can add holds the whole gang"),
    ],
)
def test_a_gang_that_no_domain_could_hold_is_told_so(member, key, words):
    found = answer(member, role(3, 8), together=key)
    assert found.permanent
    assert words in found.message


def test_a_gang_that_waits_moves_only_to_free_room_in_a_domain_that_it_is_not_waiting_in():
    member, job = growing(), demand(role(2, 8), together=ZONE)
    member.assume("job/0", job, plan(job, [member], 0))
    waiting = replace(job, awaits_nodes_on="east")
    for name in ("a1", "b1", "b2"):
        member.set_node(cluster(node(name, zone=name[0])).nodes[name])
    assert plan_on(waiting, member, 0, last_resorts=True).code == "AddingNodes"
    assert member.set_pod(ours("placeholder", "a1", 8, placeholder=True))
    assert plan_on(waiting, member, 0, last_resorts=True).nodes == {"b1", "b2"}
    assert not isinstance(plan(waiting, [growing(name="west")], 0), Plan)


def test_like_gangs_that_only_have_a_request_there_share_the_planners_answer():
    member, job = growing(request=ProvisioningClass(class_name=GKE_QUEUED)), demand(role(2, 8))
    member.assume("job/0", job, plan(job, [member], 0))
    refusal = plan_on(replace(job, awaits_nodes_on="east"), member, 0, last_resorts=True)
    assert (refusal.code, refusal.personal, refusal.permanent) == ("NoNodes", False, False)


def setback(member, failures=1, **fields):
    return {
        member: ScaleUpSetback(
            cluster=member, failures=failures, job_version="", message="none came", **fields
        )
    }


def test_every_member_is_asked_before_any_is_asked_again():
    fleet = [growing(name=name) for name in "abc"]
    job = demand(role(1, 8), scale_up_setbacks=setback("a", 2) | setback("b"))
    assert plan(job, fleet, 0).cluster == "c"
    assert plan(job, fleet[:2], 0).cluster == "b"


def test_a_member_that_added_no_nodes_still_offers_the_room_that_it_has():
    member, job = growing(), demand(role(1, 8), scale_up_setbacks=setback("east", 3, until=9, permanent=True))
    refusal = plan_on(job, member, 0, last_resorts=True)
    assert (refusal.code, refusal.permanent) == ("ScaleUpFailed", True)
    member.set_autoscaler(growing(stated=[stated()]).autoscaler)
    assert not plan_on(job, member, 0, last_resorts=True).scale_up.guessed
    assert verdict(plan_on(job, growing(node("n")), 0, last_resorts=True)) == "free"


def test_a_request_is_made_where_the_member_takes_them_until_it_ignores_one():
    member = growing(request=ProvisioningClass(class_name=GKE_QUEUED))
    found = answer(member, role(2, 8))
    assert found.scale_up.request.class_name == GKE_QUEUED
    assert "cloud.google.com/gke-queued" in [each["key"] for each in found.roles[0].tolerations]
    assert not answer(
        member, role(2, 8), scale_up_setbacks=setback("east", ignores_requests=True)
    ).scale_up.request
    assert not answer(member, *(role(1, 1, name=f"r{n}") for n in range(33))).scale_up.request


@pytest.mark.parametrize(("launched", "waits"), [(0, True), (8, False)])
def test_a_further_pod_waits_for_a_node_only_under_the_ceilings(launched, waits):
    member = growing(pools=[pool(gpus=8, launched=launched)])
    assert bool(fit_pod(demand(role(1, 8)), member, (), replaces=False)) == waits
