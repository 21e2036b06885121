import pytest

from dispatcher.api.autoscaling import NodeGroupSpec
from dispatcher.planning.model.selectors import NodeRule, Selector
from dispatcher.planning.snapshot.autoscaler import node_pool_group, status_groups
from tests.dispatcher.planning.autoscalers import growing, pool, status_group

COUNT = "karpenter.k8s.aws/instance-gpu-count"


@pytest.mark.parametrize(
    ("requirement", "selector", "matches"),
    [
        (("team", "In", "a", "b"), "team=b", True),
        (("team", "In", "a", "b"), "team notin (a,b)", False),
        (("team", "Exists"), "team=anything", True),
        (("team", "NotIn", "a"), "team=a", False),
        (("team", "NotIn"), "team", True),
        (("team", "DoesNotExist"), "team", False),
        (("team", "Exists"), "other", False),
        (("team", "Exists"), "other!=x,!third", True),
        (("team", "Exists"), "node.kubernetes.io/instance-type=p5,karpenter.sh/capacity-type=spot", True),
        (("team", "Exists"), "kubernetes.io/hostname=old", False),
        ((COUNT, "Gt", "3"), f"{COUNT}<5,{COUNT}!=4", False),
        ((COUNT, "Gt", "3"), f"{COUNT}<6,{COUNT}!=4", True),
        ((COUNT, "Gte", "4"), f"{COUNT}=4", True),
        ((COUNT, "Lte", "4"), f"{COUNT}>4", False),
    ],
)
def test_a_node_pool_matches_a_rule_if_some_node_of_it_could(requirement, selector, matches):
    key, operator, *values = requirement
    group = node_pool_group(pool(requires=[{"key": key, "operator": operator, "values": values}]))
    assert group.may_match(NodeRule.of(Selector.parse(selector))) == matches


def test_a_node_pool_of_a_fixed_size_adds_nothing():
    assert node_pool_group(pool(replicas=3)) is None


@pytest.mark.parametrize("status", [None, "Cluster-autoscaler status at 2023", {}, {"nodeGroups": None}])
def test_a_status_with_no_groups_says_nothing(status):
    assert status_groups(status) == ()


def test_a_stated_group_takes_the_ceilings_of_the_groups_that_are_named_after_it():
    status = [
        status_group("https://example.com/zones/a/instanceGroups/gke-c-gpu-1-grp", 4, target=2, registered=1),
        status_group("gke-c-gpu-2-grp", 4, backoff="STOCKOUT"),
        status_group("gke-c-gpu-spot-3-grp", 50),
    ]
    member = growing(
        status=status, stated=[NodeGroupSpec(name="gpu"), NodeGroupSpec(name="gpu-spot", max_nodes=9)]
    )
    sizes = [
        (g.limits["nodes"], g.launched["nodes"], g.registered["nodes"]) for g in member.autoscaler.groups(())
    ]
    assert sizes == [(8, 6, 1), (9, 0, 0)]


def test_an_amount_that_is_too_large_to_count_limits_nothing():
    member = growing(
        pools=[pool(gpus="1e99")], stated=[NodeGroupSpec(name="gpu", allocatable={"cpu": "9e99"})]
    )
    [group] = member.autoscaler.groups(())
    assert min(*group.limits.values(), group.shape["cpu"]) >= 2**48
