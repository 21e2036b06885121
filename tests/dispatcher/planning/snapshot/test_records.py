import json

import pytest

from dispatcher.planning.snapshot.records import NodeRecord, PodRecord
from jobkinds.limits import MAX_AMOUNT
from jobkinds.pods import REQUIRED
from tests.dispatcher.planning.builders import GPU, node, ours, pod, virtual_node


def test_equal_pods_share_what_is_large():
    manifests = (pod(name, "n1", 1, labels={"app": "web"}) for name in "ab")
    first, second = (PodRecord.from_manifest(json.loads(json.dumps(each))) for each in manifests)
    assert first.labels is second.labels and first.requests is second.requests and first.node is second.node


def test_a_pod_counts_its_sidecars_and_overhead():
    sidecar = {"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": "2"}}}
    made = PodRecord.from_manifest(pod("a", gpu=2, initContainers=[sidecar], overhead={"cpu": "250m"}))
    assert dict(made.requests) == {"cpu": 3250, GPU: 2}


def test_a_pod_knows_whether_it_is_ours():
    held = ours("a", "n1", 1, placeholder=True)
    assert (held.placement, held.role, held.placeholder) == ("job/0", "Worker", True)
    assert PodRecord.from_manifest(pod("b")).placement is None


@pytest.mark.parametrize(
    ("labels", "spot"),
    [
        ({}, False),
        ({"karpenter.sh/capacity-type": "spot"}, True),
        ({"eks.amazonaws.com/capacityType": "ON_DEMAND"}, False),
        ({"node.alibabacloud.com/spot-strategy": "SpotAsPriceGo"}, True),
        ({"node.alibabacloud.com/spot-strategy": "NoSpot"}, False),
    ],
)
def test_spot_nodes(labels, spot):
    assert NodeRecord.from_manifest(node("n", labels=labels)).spot is spot


def test_virtual_and_bare_nodes():
    assert NodeRecord.from_manifest(virtual_node("v")).virtual
    assert not NodeRecord.from_manifest({"metadata": {"name": "new"}}).ready


@pytest.mark.parametrize("term", [{"topologyKey": {}}, {"topologyKey": "zone", "namespaces": [["a"]]}])
def test_a_pod_whose_terms_could_not_be_indexed_is_refused_as_it_is_read(term):
    spec = {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}
    with pytest.raises(ValueError, match="must be text"):
        PodRecord.from_manifest({"metadata": {"name": "odd"}, "spec": spec})


def test_a_taint_whose_key_is_not_text_is_refused_as_it_is_read():
    with pytest.raises(ValueError, match="must be text"):
        NodeRecord.from_manifest({"metadata": {"name": "odd"}, "spec": {"taints": [{"key": 1}]}})


def test_a_node_counts_for_no_more_than_the_largest_amount():
    claimed = {"metadata": {"name": "odd"}, "status": {"allocatable": {"cpu": "9e18"}}}
    assert NodeRecord.from_manifest(claimed).allocatable["cpu"] == MAX_AMOUNT
