import pytest

from jobkinds.pods import add_node_terms, effective_limits, effective_requests
from tests.jobkinds.builders import container, node_affinity, term


def cpu(request=None, limit=None):
    return container(requests=None if request is None else {"cpu": request}, limits=limit and {"cpu": limit})


def sidecar(request):
    return {**cpu(request), "restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"containers": [cpu(1), cpu(2)]}, 3),
        ({"containers": [cpu(limit=4), cpu(1, 8)]}, 5),
        ({"containers": [cpu(0, 4)]}, 0),
        ({"containers": [cpu(1)], "initContainers": [cpu(3), cpu(2)]}, 3),
        ({"containers": [cpu(2)], "initContainers": [sidecar(1)]}, 3),
        ({"containers": [cpu(1)], "initContainers": [sidecar(1), cpu(4)]}, 5),
        ({"containers": [cpu(1)], "initContainers": [cpu(4), sidecar(1)]}, 4),
        ({"containers": [cpu(1)], "overhead": {"cpu": 1}}, 2),
        ({"containers": [cpu(1)], "resources": {"requests": {"cpu": 6}}, "overhead": {"cpu": 1}}, 7),
        ({"containers": [cpu()], "resources": {"limits": {"cpu": 6}}}, 6),
        ({"containers": [cpu(1)], "resources": {"limits": {"cpu": 6}}}, 1),
    ],
)
def test_effective_requests(spec, cores):
    assert effective_requests(spec)["cpu"] == cores * 1000


def test_overhead_adds_only_to_limits_that_are_set():
    spec = {"containers": [cpu(1, 2), cpu(1)], "overhead": {"cpu": 1, "memory": "1Gi"}}
    assert dict(effective_limits(spec)) == {"cpu": 3000}


def test_node_terms_are_anded_with_each_of_the_pods_own():
    own = node_affinity(term("zone", "a"), term("zone", "b"))
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    spot = term("tier", "spot")
    expected = []
    for zone in (term("zone", "a"), term("zone", "b")):
        expected += [{"matchExpressions": zone["matchExpressions"] + spot["matchExpressions"]}, zone | pin]
    assert add_node_terms(own, [spot, pin]) == node_affinity(*expected)
    assert own == node_affinity(term("zone", "a"), term("zone", "b"))


def test_node_terms_without_an_own_affinity_or_with_one_that_matches_nothing():
    assert add_node_terms(None, [term("a", "b")]) == node_affinity(term("a", "b"))
    assert add_node_terms(node_affinity({}), [term("a", "b")]) == node_affinity({})
    assert add_node_terms(None, []) == {}
