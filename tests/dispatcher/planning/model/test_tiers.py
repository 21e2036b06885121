import pytest

from dispatcher.planning.model.tiers import tiers_from_resource_policy
from tests.dispatcher.planning.builders import cluster, demand, layout, node, plan_on, role, virtual_node


def test_a_resource_policy_compiles_to_tiers():
    units = [
        {"resource": "ecs", "nodeSelector": {"pool": "a"}, "max": 1},
        {"resource": "ecs"},
        {"resource": "eci"},
    ]
    selector, tiers = tiers_from_resource_policy({"spec": {"selector": {"app": "a"}, "units": units}})
    assert str(selector) == "app=a"
    east = cluster(virtual_node("v"), node("other"), node("first", labels={"pool": "a"}))
    assert layout(plan_on(demand(role(5, 4), tiers=tiers), east, 0)) == {"first": 1, "other": 2, "v": 2}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({}, "spec.units"),
        ({"selector": "app=a", "units": [{"resource": "ecs"}]}, "spec.selector"),
        ({"units": ["ecs"]}, "resource"),
        ({"units": [{"resource": "ecs", "max": "2"}]}, "max"),
        ({"units": [{"resource": "ecs", "nodeSelector": ["a"]}]}, "nodeSelector"),
    ],
)
def test_a_bad_policy_names_its_field(spec, field):
    with pytest.raises(ValueError, match=field):
        tiers_from_resource_policy({"spec": spec})
