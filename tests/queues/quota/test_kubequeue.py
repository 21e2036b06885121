import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobkinds.resources import Resources
from queues.quota.kubequeue import compile_queues, is_suspended, read_unit
from queues.quota.tree import build_tree
from tests.queues.scenario import GPU, Scenario


def manifest(name="team", namespace="team", **spec):
    return {"metadata": {"name": name, "namespace": namespace}, "spec": spec}


def tree(namespace="kube-system", **root):
    return manifest("tree", namespace, root={"name": "root", **root})


def spec_of(compiled, namespace="team"):
    return {spec.name: spec for spec in compiled.specs}[compiled.queue_of(namespace)]


def test_a_namespaces_quota_limits_what_pods_request():
    hard = {"cpu": 4, "requests.cpu": "3", "requests.memory": "1Gi", f"requests.{GPU}": 0, "count/pods": 5}
    ignored = {"limits.cpu": 1, "services": 1, "count/jobs.batch": 1, "a.storageclass.storage.k8s.io/x": 1}
    spec = spec_of(compile_queues([], [manifest("any", hard=hard | ignored)]))
    assert spec.limit == {"cpu": 3000, "memory": 2**30, GPU: 0, "pods": 5}
    assert (spec.namespaces, spec.preempts) == ({"team"}, False)


@pytest.mark.parametrize(("name", "cpu"), [("team", 8000), ("second", 2000)])
def test_of_several_quotas_the_namespaces_namesake_counts_or_else_all(name, cpu):
    quotas = [manifest("first", hard={"cpu": 2}), manifest(name, hard={"cpu": 8})]
    assert spec_of(compile_queues([], quotas)).limit == {"cpu": cpu}


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({}, (0, True, False)),
        ({"queuePolicy": "FIFO", "priority": 7}, (7, False, False)),
        ({"queuePolicy": "Block", "priorityClassName": "high"}, (100, True, True)),
    ],
)
def test_a_queue_gives_its_priority_and_policy(stated, expected):
    compiled = compile_queues([manifest(**stated)], [], priority_classes={"high": 100})
    spec = spec_of(compiled)
    assert (spec.priority, spec.by_priority, spec.strict_order) == expected
    assert compiled.queue_of("elsewhere") is None


def test_a_tree_lends_and_takes_back_and_overrides_its_namespaces_quotas():
    children = [
        {"name": name, "min": {GPU: 8}, "max": {GPU: 16, "kube-queue/max-jobs": 2}, "namespaces": [name]}
        for name in "ab"
    ]
    quotas = [manifest(namespace="a", hard={GPU: 0})]
    compiled = compile_queues([], quotas, [tree(min={GPU: 16}, max={GPU: 16}, children=children)])
    assert spec_of(compiled, "a").max_running == 2
    fleet = Scenario(*compiled.specs, east=4)
    fleet.fill("a", 2, 8, compiled.queue_of("a"), namespace="a")
    fleet.submit("b", 8, compiled.queue_of("b"), namespace="b")
    assert fleet.preempted == [("a1", "b")]


def test_a_tenant_cannot_bring_a_tree_of_its_own():
    assert compile_queues([], [], [tree("team", namespaces=["team"], min={GPU: 99})]).specs == ()


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (([], [manifest(hard={"cpu": "lots"})]), "ResourceQuota team: spec.hard[cpu]"),
        (([manifest(queuePolicy="Random")], []), "spec.queuePolicy is 'Random'"),
        (([manifest(priority="high")], []), "spec.priority is 'high'"),
        (([], [], [tree(max=[1], children=[{"name": "a", "namespaces": ["team"]}])]), "max is not a map"),
        (([], [], [tree(children=[{"name": "root", "namespaces": ["team"]}])]), "two nodes named 'root'"),
    ],
)
def test_a_malformed_object_holds_its_jobs_and_says_why(objects, words):
    compiled = compile_queues(*objects)
    fleet = Scenario(*compiled.specs, east=1)
    fleet.submit("job", 1, compiled.queue_of("team"), namespace="team")
    assert words in fleet.reasons["job"][0].message


KEYS = "root", "name", "min", "max", "children", "namespaces", "hard", "cpu", "priority", "queuePolicy"
junk = st.recursive(
    st.sampled_from([None, True, -1, 2.5, "", "a", "4Gi"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(junk)
def test_nothing_in_a_manifest_raises(spec):
    objects = [{"metadata": {"namespace": "kube-system"}, "spec": spec}, {"metadata": spec}]
    trees = [tree() | {"spec": {"root": spec}}]
    compiled = compile_queues(objects, objects, trees)
    assert set(compiled.routes.values()) <= build_tree({each.name: each for each in compiled.specs}).keys()


@pytest.mark.parametrize(
    ("phase", "waiting", "holding"),
    [(None, True, False), ("Enqueued", True, False), ("Dequeued", False, True), ("Succeed", False, False)],
)
def test_a_queue_unit(phase, waiting, holding):
    stated = manifest("unit", consumerRef={"kind": "TFJob", "name": "job"}, priority=5, resource={"cpu": 3})
    unit = read_unit(stated | {"status": {"phase": phase}})
    assert (unit.requests, unit.priority) == (Resources({"cpu": 3000}), 5)
    assert (unit.consumer, unit.waiting, unit.holding) == (("TFJob", "team", "job"), waiting, holding)


def test_a_unit_that_cannot_be_sized_names_the_field():
    with pytest.raises(ValueError, match=r"spec\.resource\[memory\]"):
        read_unit(manifest(resource={"memory": "3GB"}))


@pytest.mark.parametrize(("value", "suspended"), [("true", True), ("false", False)])
def test_the_suspend_annotation(value, suspended):
    assert is_suspended({"metadata": {"annotations": {"scheduling.x-k8s.io/suspend": value}}}) is suspended
