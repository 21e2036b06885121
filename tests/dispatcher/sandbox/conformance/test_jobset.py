"""What JobSet and Trainer do. These run on whichever the sandbox has: the simulated ones, or the real."""

import pytest

from dispatcher.kube.resource import JOB
from dispatcher.sandbox.description import OPERATED, TRAINING_RUNTIME
from tests.dispatcher.sandbox.conformance.owners import MEMBER, MemberJob
from tests.jobs import GPU, jobset, replicated, runtime, step, trainjob
from tests.waiting import eventually

LABEL = "jobset.sigs.k8s.io/"
IDLE = dict.fromkeys(("ready", "active", "succeeded", "failed", "suspended"), 0)


@pytest.fixture
def job(fleet, new_namespace):
    yield MemberJob(fleet, new_namespace(MEMBER))
    fleet.reset(MEMBER)


def role(name):
    return {LABEL + "replicatedjob-name": name}


def has_counts(job, field, **roles):
    wanted = {name: IDLE | counts | {"name": name} for name, counts in roles.items()}
    eventually(lambda: {each["name"]: each for each in job.status()[field]} == wanted)


def with_runtime(job, spec):
    job.api.create(
        TRAINING_RUNTIME, {"metadata": {"name": "torch", "namespace": job.namespace}, "spec": spec}
    )


def test_a_jobsets_stages_its_pods_and_its_success(job):
    workers = replicated("worker", 2, replicas=2, after={"data": "Complete"})
    del workers["template"]["spec"]["template"]["spec"]["restartPolicy"]
    roles = replicated("data"), workers, replicated("driver", after={"worker": "Ready"})
    policy = {"successPolicy": {"operator": "All", "targetReplicatedJobs": ["driver"]}}
    job.create(jobset(*roles, spec=policy))

    data = job.runs(1)
    has_counts(job, "replicatedJobsStatus", data={"ready": 1, "active": 1}, worker={}, driver={})
    job.finish(data)
    job.runs(5)
    pods = job.pods(role("worker"))
    numbers = LABEL + "job-index", "batch.kubernetes.io/job-completion-index", LABEL + "restart-attempt"
    assert ["".join(map(pod["metadata"]["labels"].get, numbers)) for pod in pods] == [
        "000",
        "010",
        "100",
        "110",
    ]
    spec, owner = pods[3]["spec"], pods[3]["metadata"]["ownerReferences"][0]
    assert (spec["hostname"], spec["subdomain"], spec["restartPolicy"]) == (
        "set-worker-1-1",
        "set",
        "OnFailure",
    )
    assert (owner["kind"], owner["name"]) == ("Job", "set-worker-1")

    job.finish(job.pods(role("driver")))
    assert job.reaches("Completed")["reason"] == "AllJobsCompleted"
    assert job.status()["terminalState"] == "Completed"
    job.runs(0)


def test_a_jobset_restarts_every_stage_and_then_fails(job):
    roles = replicated("data"), replicated("worker", 2, after={"data": "Complete"})
    job.create(jobset(*roles, spec={"failurePolicy": {"maxRestarts": 1}}))
    for attempt in ("0", "1"):
        this_round = {LABEL + "restart-attempt": attempt}
        job.finish(job.runs(1, role("data") | this_round))
        job.finish(job.runs(2, role("worker") | this_round)[:1], 1)

    assert job.reaches("Failed")["reason"] == "ReachedMaxRestarts"
    assert (job.status()["restarts"], job.status()["restartsCountTowardsMax"]) == (1, 1)
    job.runs(0)


def test_a_jobset_is_suspended_and_fails_by_an_eviction(job):
    job.create(jobset(spec={"suspend": True}))
    assert job.reaches("Suspended")["reason"] == "SuspendedJobs"
    has_counts(job, "replicatedJobsStatus", worker={"suspended": 1})
    job.change({"suspend": False})

    job.fleet.evict(MEMBER, job.namespace, job.runs(2)[0]["metadata"]["name"])
    assert job.reaches("Failed")["reason"] == "FailedJobs"
    has_counts(job, "replicatedJobsStatus", worker={"failed": 1})


def test_a_trainjob_becomes_a_jobset_of_its_runtime_and_its_patches(job):
    first = step("model-initializer", "model-initializer", gpus=0)
    with_runtime(job, runtime(first, step("node", after={"model-initializer": "Complete"})))
    pod = {"metadata": {"labels": {"team": "vision"}}}
    roles = {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": pod}}}]}
    patch = {"manager": "example.com/team", "trainingRuntimeSpec": {"template": {"spec": roles}}}
    manifest = trainjob(spec={"runtimePatches": [patch]})
    manifest["spec"]["trainer"] |= {"image": "example.com/tune", "env": [{"name": "RATE", "value": "3"}]}
    job.create(manifest)

    job.finish(job.runs(1))
    nodes = job.runs(2, role("node") | {"team": "vision"})
    (main,) = nodes[0]["spec"]["containers"]
    assert (main["image"], main["resources"]["limits"]) == ("example.com/tune", {GPU: "4"})
    assert main["resources"]["requests"]["cpu"] == "1"
    assert {"name": "RATE", "value": "3"} in main["env"]
    assert job.api.get(OPERATED["JobSet"], "tune", job.namespace)["metadata"].get("labels") is None
    has_counts(job, "jobsStatus", node={"ready": 1, "active": 1}, **{"model-initializer": {"succeeded": 1}})
    assert "conditions" not in job.status()

    job.finish(nodes)
    assert job.reaches("Complete")["reason"] == "AllJobsCompleted"


def test_an_mpi_launcher_counts_as_a_node_and_its_failure_is_the_jobs(job):
    policy = {"numNodes": 1, "mpi": {"runLauncherAsNode": True}}
    with_runtime(job, runtime(step("launcher"), step("node", None), policy=policy))
    job.create(trainjob(nodes=3, spec={"suspend": True}))
    job.reaches("Suspended")
    job.change({"suspend": False})

    pods = job.runs(3)
    assert [pod["spec"]["containers"][0]["resources"]["limits"][GPU] for pod in pods] == ["4"] * 3
    job.finish(job.runs(1, role("launcher")), 1)
    assert job.reaches("Failed")["reason"] == "FailedJobs"
    job.runs(0)


def test_a_trainjobs_deadline_deletes_its_jobset(job):
    with_runtime(job, runtime())
    job.create(trainjob(spec={"activeDeadlineSeconds": 2}))
    assert job.reaches("Failed")["reason"] == "DeadlineExceeded"
    eventually(lambda: not job.api.list(JOB, job.namespace))
