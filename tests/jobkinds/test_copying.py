from copy import deepcopy

import pytest

from jobkinds.copying import INSTANCE_LABEL, marks_of_copy
from jobkinds.pods import containers_of
from tests.jobkinds.builders import (
    EXAMPLES,
    GATE,
    REQUIRED,
    SPOT,
    batch,
    container,
    copy_of,
    corpus,
    gang,
    job_in,
    node_affinity,
    pytorch,
    roles,
    spark,
    term,
)

OWN = [{"name": "DISPATCHER_ATTEMPT", "value": "mine"}]
CONTESTED = spark(
    {
        "spark.executorEnv.DISPATCHER_ATTEMPT": "mine",
        "spark.kubernetes.driver.label.fleet-dispatcher.dev/placeholder": "true",
    },
    driver={"env": OWN, "affinity": node_affinity(term("zone", "a")), "sidecars": [container(env=OWN)]},
    executor={"template": {"spec": {"affinity": node_affinity(term("zone", "a"))}}},
)
JOBS = [*map(job_in, [*EXAMPLES, *corpus()]), CONTESTED, batch({"initContainers": [container("a", env=OWN)]})]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job["metadata"]["name"])
@pytest.mark.parametrize("gated", [True, False])
def test_the_stamp_reaches_every_pod_and_changes_no_size(job, gated):
    before = deepcopy(job)
    copy = copy_of(job, GATE if gated else None)
    assert job == before
    has_templates = not job["spec"].get("sparkVersion", "").startswith("2.")
    for original, podset in zip(gang(job).podsets, gang(copy).podsets, strict=True):
        labels, spec = podset.template["metadata"]["labels"], podset.template["spec"]
        assert (podset.count, podset.requests) == (original.count, original.requests)
        assert labels["fleet-dispatcher.dev/attempt"] == "2"
        assert labels["fleet-dispatcher.dev/role"] == podset.role
        assert spec["tolerations"].count(SPOT) == 1
        assert spec.get("schedulingGates", []) == [{"name": GATE}] * (gated and has_templates)
        for node_term in spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]:
            assert node_term["matchExpressions"][-1:] == term("tier", podset.role)["matchExpressions"]
        for each in containers_of(spec):
            if each["name"] not in ("init-pytorch", "kubectl-delivery", "wait-gcs-ready", "autoscaler"):
                assert [item["value"] for item in each["env"] if item["name"] == "DISPATCHER_ATTEMPT"] == [
                    "2"
                ]


def test_the_hubs_marks_stay_behind():
    kept = {"team": "vision", "kueue.x-k8s.io/queue-name": "a", "notfluxcd.io/a": "b"}
    labels = ["fleet-dispatcher.dev/queue", "app.kubernetes.io/instance", "kustomize.toolkit.fluxcd.io/name"]
    annotations = [
        "fleet-dispatcher.dev/gang-mode",
        "argocd.argoproj.io/tracking-id",
        "kubectl.kubernetes.io/last-applied-configuration",
        "scheduling.x-k8s.io/suspend",
    ]
    metadata = {
        **dict.fromkeys(("name", "namespace", "generateName", "uid", "resourceVersion"), "job"),
        **{name: [{}] for name in ("finalizers", "ownerReferences", "managedFields")},
        "labels": dict.fromkeys(labels, "x") | kept,
        "annotations": dict.fromkeys(annotations, "x") | {"note": "kept"},
    }
    policy = {"suspend": True, "managedBy": "a/b", "ttlSecondsAfterFinished": 0, "backoffLimit": 3}
    copy = copy_of(pytorch(metadata=metadata, runPolicy=policy, cleanPodPolicy="All") | {"status": {}})
    assert copy.keys() == {"apiVersion", "kind", "metadata", "spec"}
    assert copy["metadata"] == {
        "name": "job",
        "namespace": "job",
        "labels": kept | {"fleet-dispatcher.dev/attempt": "2"},
        "annotations": {"note": "kept"},
    }
    assert copy["spec"].keys() == {"pytorchReplicaSpecs", "runPolicy"}
    assert copy["spec"]["runPolicy"] == {"backoffLimit": 3}


@pytest.mark.parametrize("manual", [False, True])
def test_a_jobs_selector_is_kept_only_when_it_is_manual(manual):
    selector = {"matchLabels": {"controller-uid": "1"}}
    job = batch(
        selector=selector, manualSelector=manual, managedBy="a/b", suspend=True, ttlSecondsAfterFinished=0
    )
    job["spec"]["template"]["metadata"] = {"labels": {"controller-uid": "1"}}
    spec = copy_of(job)["spec"]
    assert spec.keys() - {"selector"} == {"template", "manualSelector"}
    assert ("selector" in spec) == ("controller-uid" in spec["template"]["metadata"]["labels"]) == manual


def test_a_pod_cant_bring_a_label_of_ours():
    job = batch()
    job["spec"]["template"]["metadata"] = {"labels": {"fleet-dispatcher.dev/placeholder": "true"}}
    assert "fleet-dispatcher.dev/placeholder" not in copy_of(job)["spec"]["template"]["metadata"]["labels"]


def test_a_decimal_quantity_becomes_text_for_the_members_crd():
    copy = copy_of(batch({"containers": [container(requests={"cpu": 0.5})]}))
    assert copy["spec"]["template"]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "0.5"}}


def test_spark_gets_a_template_only_where_it_can_take_one():
    spec = copy_of(spark(suspend=True, timeToLiveSeconds=0))["spec"]
    assert not spec.keys() & {"suspend", "timeToLiveSeconds"}
    assert spec["driver"]["template"]["spec"]["containers"][0]["name"] == "spark-kubernetes-driver"
    assert "template" not in copy_of(spark(sparkVersion="2.4.5"))["spec"]["driver"]
    assert copy_of(CONTESTED)["spec"]["sparkConf"] == {}


def test_sparks_pods_keep_the_instance_label_that_the_copy_loses():
    copy = copy_of(spark(metadata={"name": "job", "labels": {"app.kubernetes.io/instance": "etl"}}))
    assert "app.kubernetes.io/instance" not in copy["metadata"]["labels"]
    assert roles(copy)["executor"].template["metadata"]["labels"]["app.kubernetes.io/instance"] == "etl"


@pytest.mark.parametrize(
    ("kind", "kept"), [("Deployment", False), ("Job", False), ("Service", True), ("Pod", True)]
)
def test_the_instance_label_stays_only_where_a_selector_may_need_it_and_then_forbids_pruning(kind, kept):
    marks = marks_of_copy(kind, {INSTANCE_LABEL: "web", "app": "a"}, {"argocd.argoproj.io/tracking-id": "x"})
    assert (INSTANCE_LABEL in marks["labels"], marks["labels"]["app"]) == (kept, "a")
    assert ("Prune=false" in "".join(marks["annotations"].values())) is kept
    assert "argocd.argoproj.io/tracking-id" not in marks["annotations"]
    assert marks_of_copy(kind, {"app": "a"}, {})["annotations"] == {}
