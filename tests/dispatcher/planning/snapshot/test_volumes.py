from dataclasses import replace

import pytest

from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.demand import Need
from dispatcher.planning.model.podrules import ZONE
from jobkinds.kind import Reference
from tests.dispatcher.planning.builders import cluster, demand, layout, node, plan_on, role, thing

NODES = node("a", zone="a"), node("b", zone="b"), node("c", zone="c")
DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}


def scratch(storage_class):
    spec = {} if storage_class is None else {"storageClassName": storage_class}
    return role(volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}])


def storage(*zones, provisioner="csi.example.com", annotations=None):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": [*zones]}]}] if zones else []
    made = thing("StorageClass", "ssd", provisioner=provisioner, allowedTopologies=allowed)
    made["metadata"]["annotations"] = annotations
    return made | {"volumeBindingMode": "WaitForFirstConsumer"}


def disk(zone, **spec):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
    affinity = {"required": {"nodeSelectorTerms": terms}}
    return thing("PersistentVolume", zone, spec={"storageClassName": "ssd", "nodeAffinity": affinity, **spec})


BY_HAND = storage(provisioner="kubernetes.io/no-provisioner")


@pytest.mark.parametrize(
    ("asked", "objects", "expected"),
    [
        ("ssd", [storage("c")], "c"),
        (None, [storage("b", annotations=DEFAULT)], "b"),
        ("ssd", [BY_HAND, disk("c")], "c"),
        ("ssd", [disk("b")], "b"),
        ("ssd", [BY_HAND, disk("c", claimRef={"name": "taken"})], ("ClaimUnbound", False)),
        ("nvme", [storage()], ("MissingStorageClass", True)),
        (None, [storage()], ("MissingStorageClass", True)),
        ("ssd", [storage("z")], ("NodeSelector", True)),
    ],
)
def test_an_ephemeral_volume_is_planned_for_as_a_claim_is(asked, objects, expected):
    found = plan_on(demand(scratch(asked)), cluster(*NODES, *objects), 0)
    if isinstance(expected, tuple):
        assert (found.code, found.permanent) == expected
    else:
        assert (layout(found), found.mode) == ({expected: 1}, "Check")
        assert "ephemeral volume tmp has no volume yet" in found.fallback


def test_pods_whose_creator_makes_their_claims_go_where_the_class_allows():
    needs = (Need(Reference("StorageClass", "ssd", optional=True)),)
    job = demand(replace(role(), claim_classes=("ssd",)), needs=needs)
    found = plan(job, [cluster(*NODES), cluster(*NODES, storage("c"), name="west")], 0)
    assert (found.cluster, layout(found), found.mode) == ("west", {"c": 1}, "Reserve")
