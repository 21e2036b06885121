import pytest

from dispatcher.api.base import epoch
from jobkinds import kind_of
from jobkinds.kind import Outcome, Reference, Stamp, State
from tests.jobkinds.builders import MIB, gang, refusal, roles
from tests.jobkinds.histories import at
from tests.jobs import rayjob

KIND, GROUP = kind_of(rayjob()), "spec.rayClusterSpec.workerGroupSpecs[0]"
AUTOSCALED = {"enableInTreeAutoscaling": True}


def sized(replicas=None, least=None, most=None, **more):
    return {"replicas": replicas, "minReplicas": least, "maxReplicas": most, **more}


@pytest.mark.parametrize(
    ("group", "cluster", "count", "least", "elastic"),
    [
        (sized(), None, 0, 0, False),
        (sized(3), None, 3, 3, False),
        (sized(1, 2, 5), None, 2, 2, False),
        (sized(9, 2, 5, numOfHosts=4), None, 20, 20, False),
        (sized(3, 2, suspend=True), None, 0, 0, False),
        (sized(3, 1, 5, numOfHosts=2), AUTOSCALED, 6, 2, True),
        (sized(), AUTOSCALED, 0, 0, True),
        (sized(3, 3, 3), AUTOSCALED, 3, 3, False),
    ],
)
def test_a_groups_workers(group, cluster, count, least, elastic):
    workers = roles(rayjob(group=group, cluster=cluster))["gpu"]
    assert (workers.count, workers.min_count, workers.elastic) == (count, least, elastic)


@pytest.mark.parametrize(
    ("mode", "cluster", "added", "submitter"),
    [
        (None, None, (0, 0), True),
        ("HTTPMode", AUTOSCALED, (500, 512), False),
        (
            "InteractiveMode",
            AUTOSCALED | {"autoscalerOptions": {"resources": {"limits": {"cpu": 2}}}},
            (2000, 0),
            False,
        ),
        ("SidecarMode", AUTOSCALED, (1000, 712), False),
    ],
)
def test_what_kuberay_adds(mode, cluster, added, submitter):
    found = roles(rayjob(cluster=cluster, spec={"submissionMode": mode}))
    head = found["head"].requests
    assert (head["cpu"] - 1000, head["memory"] // MIB - 1024) == added
    assert ("submitter" in found) == submitter


@pytest.mark.parametrize(
    ("job", "field", "words"),
    [
        (rayjob(spec={"clusterSelector": {"ray.io/cluster": "a"}}), "spec.clusterSelector", "rayClusterSpec"),
        (rayjob(spec={"rayClusterSpec": None}), "spec.rayClusterSpec", "is missing"),
        (rayjob(group={"groupName": "Head"}), f"{GROUP}.groupName", "rename"),
        (rayjob(group=sized(1, 3, 2)), f"{GROUP}.minReplicas", "above maxReplicas"),
        (rayjob("a" * 48), "metadata.name", "from 48 to 47"),
    ],
)
def test_a_mistake_is_named(job, field, words):
    assert refusal(job).field == field and words in str(refusal(job))


def test_the_copy_always_shuts_its_cluster_down_and_says_so():
    keeping = {
        "shutdownAfterJobFinishes": False,
        "ttlSecondsAfterFinished": 600,
        "deletionStrategy": {"a": 1},
    }
    job = rayjob(spec=keeping | {"backoffLimit": 2})
    spec = KIND.member_copy(job, Stamp({}, {}, restarts=1))["spec"]
    assert spec.keys() & keeping.keys() == {"shutdownAfterJobFinishes"} and spec["shutdownAfterJobFinishes"]
    assert spec["backoffLimit"] == 1
    assert {each.field for each in KIND.ignored_fields(job, gang(job))} == {
        f"spec.{name}" for name in keeping
    }
    assert not list(KIND.ignored_fields(rayjob(), gang(rayjob())))


def test_the_secrets_outside_its_templates_are_references():
    redis = {"redisPassword": {"valueFrom": {"secretKeyRef": {"name": "redis"}}}}
    options = {"autoscalerOptions": {"envFrom": [{"secretRef": {"name": "scaler"}}]}}
    job = rayjob(cluster=AUTOSCALED | options | {"gcsFaultToleranceOptions": redis})
    assert KIND.references(job, gang(job)) == {Reference("Secret", "redis"), Reference("Secret", "scaler")}


def test_an_autoscaler_could_make_pods_that_the_hub_never_sees():
    assert not KIND.service_accounts(rayjob(), gang(rayjob()))
    job = rayjob(cluster=AUTOSCALED)
    assert KIND.service_accounts(job, gang(job))


@pytest.mark.parametrize(
    ("deployment", "result", "more", "state", "restarts"),
    [
        ("Running", "SUCCEEDED", {}, State.RUNNING, None),
        ("Complete", "SUCCEEDED", {}, State.SUCCEEDED, None),
        ("Complete", "STOPPED", {}, State.FAILED, None),
        ("ValidationFailed", "", {}, State.FAILED, None),
        ("Failed", "FAILED", {"failed": 1}, State.FAILED, None),
        ("Retrying", "FAILED", {"failed": 1}, State.PENDING, 1),
        ("Running", "RUNNING", {"failed": 1}, State.RUNNING, 1),
    ],
)
def test_outcome(deployment, result, more, state, restarts):
    outcome = KIND.outcome({"status": {"jobDeploymentStatus": deployment, "jobStatus": result, **more}})
    assert (outcome.state, outcome.restarts) == (state, restarts)


def test_a_failure_explains_the_pods_that_go_after_it_unless_it_is_the_heads_loss():
    failed = {"jobDeploymentStatus": "Failed", "endTime": at(3)}
    assert KIND.outcome({"status": failed}).tidies_from == epoch(at(3))
    assert KIND.outcome({"status": failed | {"message": "Ray head pod not found."}}).tidies_from is None


def test_the_hub_shows_no_failure_that_a_failover_will_mend():
    failed = {
        "jobDeploymentStatus": "Failed",
        "jobStatus": "FAILED",
        "reason": "AppFailed",
        "message": "lost",
    }
    status = KIND.mirror(rayjob(), failed, Outcome(State.PENDING), at(1))
    assert not status.keys() & {"jobStatus", "reason", "message"} and status["failed"] == 0
