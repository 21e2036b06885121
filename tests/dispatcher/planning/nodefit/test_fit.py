import random
from collections import Counter
from dataclasses import replace

import pytest

from dispatcher.api.enums import GangMode
from dispatcher.planning.model.plan import Plan
from dispatcher.planning.model.podrules import HOSTNAME, ZONE
from dispatcher.planning.model.selectors import ParsedToleration, Selector
from dispatcher.planning.model.tiers import CapacityTier
from dispatcher.planning.nodefit.fit import replicas_that_fit
from jobkinds.pods import PREFERRED, REQUIRED
from jobkinds.resources import Resources
from tests.dispatcher.planning.builders import (
    GPU,
    ON_VIRTUAL,
    apart,
    cluster,
    demand,
    layout,
    near,
    node,
    ours,
    plan_on,
    pod,
    role,
    spread,
    template,
    term,
    thing,
    virtual_node,
)
from tests.dispatcher.planning.cases import make_case
from tests.dispatcher.planning.comparison import compare

A = {"app": "a"}
SPOT = {"karpenter.sh/capacity-type": "spot"}


def fitted(member, *podsets, **rest):
    return plan_on(demand(*podsets, **rest), member, 0, last_resorts=True)


def zoned(*zones):
    return [node(f"{zone}{index}", zone=zone) for index, zone in enumerate(zones)]


def by_zone(found):
    return Counter(slot.zone for each in found.roles for slot in each.slots for _ in range(slot.count))


def test_it_agrees_with_exhaustive_search():
    outcomes = compare(range(400))
    assert not outcomes["wrongly fits"]
    assert len(outcomes["wrongly refused"] + outcomes["wrongly never"]) < len(outcomes["fits"]) / 100


def test_small_pods_fill_gaps_and_leave_whole_nodes():
    east = cluster(node("whole"), node("n1"), node("n2"), pod("a", "n1", 5), pod("b", "n2", 6))
    assert layout(fitted(east, role(5, 1))) == {"n2": 2, "n1": 3}


def test_pods_without_gpus_keep_off_gpu_nodes():
    east = cluster(node("gpu"), node("cpu", 0), pod("a", "gpu", 8))
    assert layout(fitted(east, role(2))) == {"cpu": 2}


def test_roles_are_packed_together_where_no_greedy_order_works():
    east = cluster(node("n1", 7), node("n2", 7))
    found = fitted(east, role(2, 3, name="Master"), role(4, 2))
    assert layout(found, "Master") == {"n1": 1, "n2": 1}


def test_a_role_with_no_pods_needs_nothing():
    found = fitted(cluster(node("n1")), role(name="driver"), role(0, 99, name="executor", follows=True))
    assert [len(each.slots) for each in found.roles] == [1, 0]


@pytest.mark.parametrize(
    ("rival", "fits"),
    [
        (pod("a", "n1", 8, status={"phase": "Succeeded"}), True),
        (pod("a", None, 8), True),
        (pod("a", "n1", 8, metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}), False),
        (pod("a", None, 8, status={"nominatedNodeName": "n1"}), False),
    ],
)
def test_which_pods_take_room(rival, fits):
    assert isinstance(fitted(cluster(node("n1"), rival), role(1, 8)), Plan) is fits


def test_a_spread_is_even_and_may_be_only_a_preference():
    east = cluster(*zoned("a", "a", "b", "c"), pod("full", "c3", 7))
    assert by_zone(fitted(east, role(5, 1, labels=A, topologySpreadConstraints=[spread()]))) == {
        "a": 2,
        "b": 2,
        "c": 1,
    }
    assert fitted(east, role(7, 1, labels=A, topologySpreadConstraints=[spread()])).code == "PodRules"
    wish = [spread(when="ScheduleAnyway")]
    assert by_zone(fitted(east, role(7, 1, labels=A, topologySpreadConstraints=wish))) == {
        "a": 3,
        "b": 3,
        "c": 1,
    }


@pytest.mark.parametrize(
    "rules",
    [
        {"topologySpreadConstraints": [spread(HOSTNAME)]},
        {"topologySpreadConstraints": [spread(HOSTNAME, when="ScheduleAnyway")]},
        {
            "affinity": {
                "podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(HOSTNAME, **A)}]}
            }
        },
    ],
)
def test_a_large_gang_goes_round_the_nodes(rules):
    east = cluster(*zoned(*"ab" * 20))
    assert set(layout(fitted(east, role(120, labels=A, **rules))).values()) == {3}


def test_a_nominated_pod_does_not_even_out_a_spread():
    rival = pod("rival", labels=A, gpu=8, status={"nominatedNodeName": "b1"})
    east = cluster(*zoned("a", "b"), rival)
    assert fitted(east, role(2, 1, labels=A, topologySpreadConstraints=[spread()])).code == "PodRules"


@pytest.mark.parametrize("option", [{"minDomains": 2}, {"nodeAffinityPolicy": "Ignore"}])
def test_a_spread_that_pinning_would_break_falls_back_to_check(option):
    east, rules = cluster(*zoned("a", "b")), [spread(**option)]
    assert fitted(east, role(2, labels=A, topologySpreadConstraints=rules)).mode is GangMode.RESERVE
    found = fitted(east, role(4, labels=A, topologySpreadConstraints=rules))
    assert found.mode is GangMode.CHECK and "pinned" in found.fallback


@pytest.mark.parametrize("how", ["together", "affinity"])
def test_a_large_gang_finds_the_one_zone_that_holds_it(how):
    east = cluster(
        *zoned(*"a" * 40, *"b" * 60, *"c" * 70), *(pod(f"p{i}", f"c{i}", 1) for i in range(100, 115))
    )
    if how == "together":
        found = fitted(east, role(60, 8), together=ZONE)
        assert found.roles[0].node_terms == (Selector.of({ZONE: "b"}).to_manifest(),)
    else:
        found = fitted(east, role(60, 8, labels=A, affinity=near(ZONE, **A)))
    assert by_zone(found) == {"b": 60}


def test_a_role_is_released_after_the_one_it_wants_to_be_near():
    east = cluster(*zoned("a", "b", "b"))
    workers = role(3, 4, affinity=near(ZONE, role="master"))
    found = fitted(east, workers, role(name="Master", labels={"role": "master"}))
    assert by_zone(found) == {"b": 4}
    assert [each.stage for each in found.roles] == [1, 0]


def test_roles_that_all_want_each_other_are_released_together():
    rules = {"labels": A, "affinity": near(ZONE, **A)}
    found = fitted(cluster(*zoned("a")), role(name="Master", **rules), role(2, **rules))
    assert [each.stage for each in found.roles] == [0, 0]


def test_a_driver_cannot_wait_for_its_executors():
    driver, executors = role(name="driver", affinity=near(ZONE, **A)), role(2, labels=A, follows=True)
    assert fitted(cluster(*zoned("a")), driver, executors).code == "PodRules"


def test_anti_affinity_reaches_the_namespaces_that_it_selects():
    rule = apart(HOSTNAME, **A)
    east = cluster(
        node("n1"),
        node("n2"),
        pod("a", "n1", labels=A, namespace="other"),
        thing("Namespace", "other", labels={"team": "x"}),
    )
    assert layout(fitted(east, role(affinity=rule))) == {"n1": 1}
    [required] = next(iter(rule["podAntiAffinity"].values()))
    required["namespaceSelector"] = {"matchLabels": {"team": "x"}}
    assert layout(fitted(east, role(affinity=rule))) == {"n2": 1}


def test_ordinary_nodes_come_before_virtual_ones():
    east = cluster(virtual_node("v", "a"), node("n1", zone="a"))
    assert layout(fitted(east, role(3, 4, tolerations=[ON_VIRTUAL]))) == {"n1": 2, "v": 1}
    assert fitted(east, role(3, 4)).code == "NoRoom"


def test_preferred_node_affinity_outranks_tightness():
    east = cluster(node("n1"), node("n2", labels={"fast": "yes"}), pod("a", "n1", 4))
    wish = {"weight": 1, "preference": Selector.parse("fast").to_manifest()}
    assert layout(fitted(east, role(1, 1, affinity={"nodeAffinity": {PREFERRED: [wish]}}))) == {"n2": 1}


def test_a_spread_on_virtual_nodes_is_strict():
    east = cluster(virtual_node("va", "a"), virtual_node("vb", "b"))
    [workers] = fitted(
        east, role(4, labels=A, tolerations=[ON_VIRTUAL], topologySpreadConstraints=[spread()])
    ).roles
    assert workers.strict_skew == 1
    assert [(slot.zone, slot.count, slot.virtual) for slot in workers.slots] == [
        ("a", 2, True),
        ("b", 2, True),
    ]


TIERS = (
    CapacityTier("paid", Selector.of({"pool": "paid"}), cap=2),
    CapacityTier("spot", Selector.of(SPOT)),
    CapacityTier(
        "virtual", Selector.of({"type": "virtual-kubelet"}), (ParsedToleration.from_manifest(ON_VIRTUAL),)
    ),
)


@pytest.mark.parametrize(
    ("count", "expected"),
    [(2, {"paid": 2}), (5, {"paid": 2, "spot": 3}), (8, {"paid": 2, "spot": 4, "v": 2})],
)
def test_tiers_fill_in_order_up_to_their_caps(count, expected):
    east = cluster(
        virtual_node("v"), node("spot", labels=SPOT), node("paid", labels={"pool": "paid"}), node("none")
    )
    found = fitted(east, role(count, 2), tiers=TIERS)
    assert layout(found) == expected
    assert len(found.roles[0].node_terms) == len(expected)
    assert (ON_VIRTUAL in found.roles[0].tolerations) is ("v" in expected)


def test_the_leader_can_be_kept_off_spot():
    east = cluster(node("spot", labels=SPOT), node("paid"), pod("a", "spot", 4))
    leader = role(1, 4, name="Master", leader=True)
    assert layout(fitted(east, leader)) == {"spot": 1}
    assert layout(fitted(east, leader, leader_off_spot=True)) == {"paid": 1}


def test_a_gang_stays_off_labelled_nodes():
    east, job = cluster(node("n1", labels={"model": "a100"}), node("n2")), demand(role(1, 8))
    assert layout(plan_on(job, east, 0, avoid=[{"model": "a100"}])) == {"n2": 1}
    assert plan_on(demand(role(2, 8)), east, 0, avoid=[{"model": "a100"}]).permanent
    east.assume("other/0", None, plan_on(job, east, 0, avoid=[{"model": "a100"}]))
    assert not plan_on(job, east, 0, avoid=[{"model": "a100"}]).permanent


def test_the_size_is_what_the_member_will_admit():
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2", "memory": "1Gi"}}]}
    east = cluster(
        node("n1"),
        thing("LimitRange", "defaults", "default", spec=defaults),
        thing("RuntimeClass", "kata", overhead={"podFixed": {"cpu": "250m"}}),
    )
    found = fitted(east, role(runtimeClassName="kata"), observed={"Worker": Resources({"memory": 2**31})})
    assert dict(found.roles[0].requests) == {"cpu": 1250, "memory": 2**31}
    assert dict(fitted(east, role(cpu=0)).roles[0].requests) == {"cpu": 2000, "memory": 2**30}


def mounting(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def test_a_bound_volume_keeps_pods_in_its_zone():
    east = cluster(
        *zoned("a", "b"),
        thing("PersistentVolume", "disk", labels={ZONE: "b"}),
        thing("PersistentVolumeClaim", "data", "default", spec={"volumeName": "disk"}),
    )
    assert by_zone(fitted(east, role(2, **mounting("data")))) == {"b": 2}


def test_a_claim_that_names_a_volume_is_waited_for_until_it_is_bound():
    spec = {"volumeName": "disk", "storageClassName": "disks"}
    east = cluster(
        node("n1"), thing("PersistentVolumeClaim", "data", "default", spec=spec, status={"phase": "Pending"})
    )
    assert plan_on(demand(role(**mounting("data"))), east, 0).code == "ClaimUnbound"

    assert east.set_object(
        thing("PersistentVolumeClaim", "data", "default", spec=spec, status={"phase": "Bound"})
    )
    assert fitted(east, role(**mounting("data"))).mode is GangMode.RESERVE


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"schedulerName": "volcano"}, "volcano"),
        ({"labels": {"kueue.x-k8s.io/queue-name": "team"}}, "Kueue"),
        (mounting("late"), "no volume yet"),
    ],
)
def test_room_that_cannot_be_held_is_only_checked(spec, reason):
    east = cluster(
        node("n1"), thing("PersistentVolumeClaim", "late", "default", spec={"storageClassName": "disks"})
    )
    found = fitted(east, role(**spec))
    assert found.mode is GangMode.CHECK and reason in found.fallback


def test_preemption_is_a_last_resort_and_spares_our_own():
    classes = (
        thing("PriorityClass", "high", value=10),
        thing("PriorityClass", "polite", value=10, preemptionPolicy="Never"),
    )
    east = cluster(*classes, *zoned(*"abc"), pod("low", "a0", 8), pod("low-too", "b1", 4))
    east.set_pod(ours("ours", "b1", 1, job="another"))
    assert not fitted(east, role(1, 8, priorityClassName="high")).preempts
    found = fitted(east, role(2, 8, priorityClassName="high"))
    assert found.preempts and layout(found) == {"a0": 1, "c2": 1}
    for refused in role(4, 5, priorityClassName="high"), role(2, 8, priorityClassName="polite"), role(2, 8):
        assert not isinstance(fitted(east, refused), Plan)
    assert not isinstance(fitted(east, role(5, 4, priorityClassName="high")), Plan)


def test_a_node_being_reclaimed_takes_nothing_but_is_no_reason_for_never():
    east = cluster(node("n1"))
    east.set_node(replace(east.nodes["n1"], reclaim_pending=True))
    obstacle = fitted(east, role())
    assert "1 being reclaimed" in obstacle.message and not obstacle.permanent


def test_replicas_that_fit():
    east = cluster(*zoned("a", "a", "b"), pod("tenant", "b2", 5))
    assert replicas_that_fit(east, "default", template(2)) == 9
    assert replicas_that_fit(east, "default", template(2), limit=4) == 4
    assert (
        replicas_that_fit(east, "default", template(2, labels=A, topologySpreadConstraints=[spread()])) == 3
    )
    assert replicas_that_fit(east, "default", template(4, labels=A, affinity=near(ZONE, **A))) == 4
    east.set_object(thing("ResourceQuota", "q", "default", spec={"hard": {f"requests.{GPU}": "5"}}))
    assert replicas_that_fit(east, "default", template(2)) == 2


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_tiers_domains_and_avoided_nodes_hold_beside_any_other_rules(first):
    plans = 0
    for seed in range(first, first + 100):
        case, chance = make_case(seed), random.Random(seed)
        east, zone = cluster(*case.nodes, *case.pods), f"{case.name}.test/zone"
        cap, avoided = chance.randint(0, 4), f"{case.name}-{chance.randrange(9)}"
        tiers = (CapacityTier("best", Selector.parse("model=h100"), cap=cap), CapacityTier("rest"))
        job = replace(case.demand, tiers=tiers, together=chance.choice([None, zone]))
        found = plan_on(job, east, 0, avoid=[{HOSTNAME: avoided}])
        if not isinstance(found, Plan):
            assert found.message and found.remedy
            continue
        plans += 1
        used = [east.nodes[name] for name in Counter(layout(found)).elements()]
        assert len(used) == job.gang.size and avoided not in found.nodes
        assert sum(each.labels["model"] == "h100" for each in used) <= cap
        assert not job.together or len({each.labels[zone] for each in used}) == 1
        east.assume(job.placement, job, found)
        assert all((use.used + use.reserved).fits_in(use.node.allocatable) for use in east.usage())
    assert plans > 10


def test_the_one_rack_that_holds_a_gang_is_found_among_many_that_only_seem_to():
    nodes = [node(f"n{index}", 7, labels={"rack": f"r{index // 2}"}) for index in range(100)]
    east = cluster(*nodes, node("a", labels={"rack": "good"}), node("b", labels={"rack": "good"}))
    assert layout(fitted(east, role(3, 4, labels=A, affinity=near("rack", **A)))) == {"a": 2, "b": 1}


def test_a_gang_that_must_share_a_node_is_told_so():
    obstacle = fitted(cluster(*zoned("a", "a")), role(9, 1, labels=A, affinity=near(HOSTNAME, **A)))
    assert (
        obstacle.message
        == f"only 8 of 9 Worker pods fit, because of Worker's affinity to app=a by {HOSTNAME}"
    )


@pytest.mark.parametrize("on_one_role", [False, True])
def test_pods_preempt_only_by_a_class_of_their_own(on_one_role):
    east = cluster(thing("PriorityClass", "high", value=10), *zoned(*"ab"), pod("low", "a0", 8))
    master = role(1, 8, name="Master", **({"priorityClassName": "high"} if on_one_role else {}))
    job = demand(master, role(1, 8))
    job = replace(job, gang=replace(job.gang, priority_class="high"))
    assert plan_on(job, east, 0, last_resorts=True).code == "NoRoom"


def test_another_tenants_anti_affinity_is_not_quoted():
    rule = apart(HOSTNAME)
    rule["podAntiAffinity"][REQUIRED][0] |= {
        "labelSelector": Selector.parse("job-name!=secret").to_manifest(),
        "namespaceSelector": {},
    }
    east = cluster(node("n1"), pod("theirs", "n1", namespace="other", affinity=rule))
    message = fitted(east, role(1)).message
    assert "anti-affinity" in message and "secret" not in message
