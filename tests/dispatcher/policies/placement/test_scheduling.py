import pytest

from dispatcher.planning.model.selectors import ParsedTaint
from tests.dispatcher.planning.builders import cluster, node
from tests.dispatcher.policies.builders import (
    ACK,
    AGGREGATED,
    DYNAMIC,
    GANG,
    config_map,
    deployment,
    override,
    patch,
    placement,
    pod_template,
    propagation,
    thing,
    weights,
)
from tests.dispatcher.policies.world import SILENT, World, member

GROUPS = {"clusterAffinities": [{"affinityName": name, "clusterNames": [name]} for name in "ab"]}
REGION = "topology.kubernetes.io/region"


def fleet():
    return [
        member("a", 2, **{REGION: "eu", "env": "prod"}),
        member("b", 6, **{REGION: "eu", "env": "test"}),
        member("c", 4, **{REGION: "us", "env": "prod"}),
    ]


def placed(replicas, **policy):
    web = deployment(replicas=replicas, gpus=1)
    return World(propagation(web, **policy), web, members=fleet()).settle()


@pytest.mark.parametrize(
    ("replicas", "policy", "expected"),
    [
        (20, {}, {"a": 20, "b": 20, "c": 20}),
        (6, {"divide": weights(a=2, b=1)}, {"a": 4, "b": 2}),
        (6, {"divide": weights(absent=1)}, {"a": 2, "b": 2, "c": 2}),
        (6, {"divide": DYNAMIC}, {"a": 1, "b": 3, "c": 2}),
        (5, {"divide": AGGREGATED}, {"b": 5}),
        (4, {"divide": GANG, "on": "ac"}, {"c": 4}),
        (0, {"divide": DYNAMIC, "on": "ab"}, {"a": 0, "b": 0}),
        (2, {"divide": DYNAMIC, "placement": GROUPS}, {"a": 2}),
        (5, {"divide": DYNAMIC, "placement": GROUPS}, {"b": 5}),
        (5, {"divide": DYNAMIC, "placement": GROUPS, "api": ACK}, {"a": 2, "b": 3}),
        (
            1,
            {
                "placement": {
                    "clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}, "exclude": ["a"]}
                }
            },
            {"c": 1},
        ),
        (
            1,
            {
                "placement": {
                    "clusterAffinity": {
                        "fieldSelector": {
                            "matchExpressions": [{"key": "region", "operator": "NotIn", "values": ["eu"]}]
                        }
                    }
                }
            },
            {"c": 1},
        ),
        (3, {"placement": {"spreadConstraints": [{"maxGroups": 1}]}}, {"b": 3}),
        (
            3,
            {
                "placement": {
                    "spreadConstraints": [{"maxGroups": 2}, {"spreadByField": "region", "minGroups": 2}]
                }
            },
            {"b": 3, "c": 3},
        ),
        (3, {"placement": {"spreadConstraints": [{"spreadByLabel": "env", "maxGroups": 1}]}}, {"b": 3}),
    ],
)
def test_where_replicas_go(replicas, policy, expected):
    assert placed(replicas, **policy).shares == expected


@pytest.mark.parametrize(
    ("replicas", "policy", "words"),
    [
        (13, {"divide": DYNAMIC}, "room for 13 replicas, and has 2 on a, 6 on b, 4 on c"),
        (7, {"divide": GANG}, "room for 7 replicas on one member"),
        (1, {"on": ["absent"]}, "no member qualifies (a: it is not among the members named"),
        (
            1,
            {"placement": {"spreadConstraints": [{"spreadByField": "region", "minGroups": 3}]}},
            "must span 3 values",
        ),
    ],
)
def test_what_cannot_be_placed_says_why(replicas, policy, words):
    world = placed(replicas, **policy)
    assert not world.shares and words in world.binding.status.message


def test_room_is_counted_node_by_node_and_after_overrides():
    web, limit = (
        deployment(replicas=2, gpus=4),
        "/spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu",
    )
    members = [member("scattered", 12), cluster(node("big", gpu=4), name="whole")]
    assert (
        "0 on scattered, 1 on whole"
        in World(propagation(web, divide=DYNAMIC), web, members=members).settle().binding.status.message
    )
    smaller = override(web, on=["scattered"], plaintext=[patch(limit, "1")])
    assert World(
        propagation(web, divide=DYNAMIC), web, members=members, others=[smaller]
    ).settle().shares == {"scattered": 2}


def test_growth_that_does_not_fit_leaves_what_runs():
    world = placed(6, divide=DYNAMIC)
    world.objects = [deployment(replicas=99, gpus=1)]
    assert world.settle().shares == {"a": 1, "b": 3, "c": 2} and world.binding.status.shortfall


def test_only_workloads_are_divided_and_an_unknown_job_is_never_duplicated():
    job = thing("batch.example/v1", "Job", "train", spec={"tasks": [{"template": pod_template()}]})
    assert len(World(propagation(job, divide=AGGREGATED), job).settle().shares) == 1
    assert len(World(propagation(config_map(), divide=AGGREGATED), config_map()).settle().shares) == 3


def test_taints_cordons_and_silence_keep_new_work_off_but_move_nothing():
    world = placed(1)
    a, b, c = world.clusters.values()
    a.taints, b.unschedulable, c.unavailable = (ParsedTaint("busy", "", "NoSchedule"),), True, SILENT
    assert world.settle().shares.keys() == {"a", "b", "c"}
    world.binding = None
    assert not world.settle().shares
    world.policy["spec"]["placement"]["clusterTolerations"] = [{"effect": "NoSchedule"}]
    assert world.settle().shares.keys() == {"a"}


def test_a_later_group_is_kept_until_the_policy_changes():
    web = deployment()
    world = World(propagation(web, placement=GROUPS), web)
    world.clusters["a"].unschedulable = True
    assert world.settle().shares.keys() == {"b"}
    world.clusters["a"].unschedulable = False
    assert world.settle().shares.keys() == {"b"}
    world.policy = propagation(web, placement=GROUPS | {"clusterTolerations": [{"key": "any"}]})
    assert world.settle().states == {"a": "Bound"}


def affinity(**terms):
    return {
        "clusterAffinity": {
            f"{key}DuringSchedulingIgnoredDuringExecution": value for key, value in terms.items()
        }
    }


NODES = "kubernetes-fleet.io/node-count"
PROD = {"labelSelector": {"matchLabels": {"env": "prod"}}}
BIG = {"propertySelector": {"matchExpressions": [{"name": NODES, "operator": "Ge", "values": ["4"]}]}}
BIGGEST = affinity(preferred=[{"weight": 10, "preference": {"propertySorter": {"name": NODES}}}])


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, "abc"),
        ({"placementType": "PickFixed", "clusterNames": ["a", "absent"]}, "a"),
        ({"affinity": affinity(required={"clusterSelectorTerms": [PROD | BIG]})}, "c"),
        ({"affinity": affinity(required={"clusterSelectorTerms": [PROD, BIG]})}, "abc"),
        ({"placementType": "PickN", "numberOfClusters": 0}, ""),
        ({"placementType": "PickN", "numberOfClusters": 2, "affinity": BIGGEST}, "bc"),
        (
            {
                "placementType": "PickN",
                "numberOfClusters": 1,
                "affinity": affinity(preferred=[{"weight": -5, "preference": PROD}]),
            },
            "b",
        ),
        (
            {
                "placementType": "PickN",
                "numberOfClusters": 2,
                "topologySpreadConstraints": [{"topologyKey": REGION}],
            },
            "ac",
        ),
    ],
)
def test_which_members_a_fleet_placement_picks(policy, expected):
    assert (
        "".join(World(placement(config_map(), **policy), config_map(), members=fleet()).settle().shares)
        == expected
    )


def test_a_fleet_placement_keeps_its_members_when_labels_or_the_count_change():
    world = World(
        placement(config_map(), placementType="PickN", numberOfClusters=1, affinity=BIGGEST),
        config_map(),
        members=fleet(),
    )
    assert world.settle().shares.keys() == {"b"}
    world.clusters |= {"d": member("d", 20), "e": member("e", 30)}
    assert world.settle().shares.keys() == {"b"}
    for count, expected in ((2, "be"), (1, "e")):
        world.policy["spec"]["policy"]["numberOfClusters"] = count
        assert "".join(world.settle().states) == expected


def test_a_resource_placement_passes_over_a_member_without_its_namespace():
    members = [member("a"), cluster(name="bare")]
    status = World(placement(config_map()), config_map(), members=members).settle().binding.status
    assert status.clusters == "a" and status.passed_over[0].reason == "NoNamespace"
