import pytest

from dispatcher.api import names
from dispatcher.policies.apply.health import available
from dispatcher.policies.overrides.copies import (
    dependencies_of,
    differences,
    keeping_members_fields,
    portable,
)
from tests.dispatcher.policies.builders import (
    claim,
    config_map,
    deployment,
    pod_template,
    propagation,
    thing,
    united,
)

DEFINITION = "apiextensions.k8s.io/v1", "CustomResourceDefinition"


def having(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}


def managed_by(manager, fields=None):
    return [{"manager": manager, "fieldsV1": {"f:spec": fields or {}}}]


@pytest.mark.parametrize(
    "obj",
    [
        thing("v1", "Secret", "east", names.SYSTEM_NAMESPACE),
        thing("v1", "ConfigMap", "coredns", "kube-system"),
        thing("v1", "Namespace", "kube-public", None),
        thing("v1", "Namespace", names.SYSTEM_NAMESPACE, None),
        config_map("kube-root-ca.crt"),
        thing("v1", "ServiceAccount", "default"),
        thing("v1", "Secret", "token", type="kubernetes.io/service-account-token"),
        thing("v1", "Service", "kubernetes", "default"),
        thing("v1", "Event", "seen"),
        thing("v1", "Node", "one", None),
        thing("coordination.k8s.io/v1", "Lease", "leader"),
        thing("rbac.authorization.k8s.io/v1", "ClusterRole", "system:node", None),
        thing("rbac.authorization.k8s.io/v1", "ClusterRole", "fleet-dispatcher-viewer", None),
        thing(names.API_VERSION, "Dispatch", "job-one"),
        thing("batch/v1", "Job", "dispatched-instead"),
        thing(*DEFINITION, "dispatches.fleet-dispatcher.dev", None),
        having(thing(*DEFINITION, "tfjobs.kubeflow.org", None), managedFields=managed_by("fleet-dispatcher")),
        having(thing("v1", "Endpoints", "web"), managedFields=managed_by("kube-controller-manager")),
        having(
            deployment(kind="ReplicaSet"),
            ownerReferences=[
                {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}
            ],
        ),
        propagation(),
    ],
    ids=lambda obj: f"{obj['kind']}-{obj['metadata']['name']}",
)
def test_what_never_leaves_the_hub(obj):
    assert portable(obj) is None


def test_a_copy_drops_what_the_hub_added():
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "{}", "mine": "1"}
    noisy = having(deployment(), annotations=annotations, resourceVersion="7", finalizers=["x"]) | {
        "status": {}
    }
    assert portable(noisy) == having(deployment(), labels={}, annotations={"mine": "1"})


def test_an_open_bound_leaves_the_hub_as_an_absent_one():
    copy = portable(united([{"name": "rest", "maxReplicas": None}]))
    assert copy["spec"]["topology"]["subsets"] == [{"name": "rest"}]


def test_a_service_keeps_only_the_addresses_that_a_person_chose():
    ports = [
        {"port": 80, "protocol": "TCP", "nodePort": 30080},
        {"port": 81, "protocol": "TCP", "nodePort": 31234},
    ]
    service = thing(
        "v1", "Service", "web", spec={"clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ports": ports}
    )
    chosen = managed_by("kubectl", {"f:ports": {'k:{"port":80,"protocol":"TCP"}': {"f:nodePort": {}}}})
    assert portable(having(service, managedFields=chosen))["spec"] == {
        "ports": [ports[0], {"port": 81, "protocol": "TCP"}]
    }
    assert portable(thing("v1", "Service", "db", spec={"clusterIP": "None"}))["spec"] == {"clusterIP": "None"}


def test_a_claims_volume_and_an_autoscaled_count_are_the_members():
    named = claim() | {"spec": {"volumeName": "chosen"}}
    assert portable(having(named, annotations={"pv.kubernetes.io/bound-by-controller": "yes"}))["spec"] == {}
    assert keeping_members_fields(portable(named), {"spec": {"volumeName": "theirs"}}, False)["spec"] == {
        "volumeName": "theirs"
    }
    counts = [
        keeping_members_fields(deployment(), deployment(replicas=7), hpa)["spec"]["replicas"]
        for hpa in (False, True)
    ]
    assert counts == [2, 7]


@pytest.mark.parametrize(
    ("wanted", "live", "paths"),
    [
        ({"a": 1}, {"a": 1, "theirs": 2}, []),
        ({"a": {}, "b": [], "c": False}, {}, []),
        ({"a": 0}, {"a": 3}, ["/a"]),
        ({"a/b": "1"}, {}, ["/a~1b"]),
        ({"args": ["a", "b"]}, {"args": ["b", "a"]}, ["/args"]),
        ({"c": [{"name": "main"}]}, {"c": [{"name": "sidecar"}, {"name": "main", "tty": True}]}, []),
        ({"c": [{"name": "main", "image": "1"}]}, {"c": [{"name": "main", "image": "2"}]}, ["/c/0/image"]),
        (
            {"limits": {"cpu": 0.5}, "data": {"cpu": "0.5"}},
            {"limits": {"cpu": "500m"}, "data": {"cpu": "500m"}},
            ["/data/cpu"],
        ),
    ],
)
def test_differences(wanted, live, paths):
    assert list(differences(wanted, live)) == paths


def test_dependencies_are_found_in_any_kinds_templates():
    template = pod_template(
        serviceAccountName="bot", volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]
    )
    custom = thing(
        "example.com/v1", "Flow", "one", spec={"steps": [{"pod": template}, {"spec": {"containers": [{}]}}]}
    )
    assert list(map(str, dependencies_of(custom))) == [
        "PersistentVolumeClaim team/data",
        "ServiceAccount team/bot",
    ]


def with_status(obj, **status):
    return having(obj, generation=2) | {"status": status}


ALL_THERE = {
    "observedGeneration": 2,
    "replicas": 2,
    "readyReplicas": 2,
    "availableReplicas": 2,
    "updatedReplicas": 2,
}


@pytest.mark.parametrize(
    ("live", "expected"),
    [
        (with_status(deployment(), **ALL_THERE), True),
        (with_status(deployment(), **ALL_THERE | {"observedGeneration": 1}), False),
        (with_status(deployment(), **ALL_THERE | {"replicas": 3}), False),
        (with_status(deployment(kind="StatefulSet"), **ALL_THERE | {"updatedReplicas": 1}), False),
        (with_status(thing("v1", "Service", "web", spec={"type": "LoadBalancer"})), False),
        (with_status(claim(), phase="Pending"), None),
        (config_map(), True),
        (with_status(thing("example.com/v1", "Flow", "one"), conditions="odd"), None),
        (
            with_status(
                thing("example.com/v1", "Flow", "one"), conditions=[{"type": "Ready", "status": "False"}]
            ),
            False,
        ),
    ],
)
def test_availability(live, expected):
    assert available(live) is expected
