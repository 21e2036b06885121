"""What KubeRay does. These run on whichever the sandbox has: the simulated one, or the real."""

import pytest

from dispatcher.kube.resource import POD
from dispatcher.sandbox.description import RAY_CLUSTER
from dispatcher.sandbox.simulation.ray_program import NODE_TYPE, ORIGIN, RESULT
from jobkinds import kind_of
from jobkinds.pods import effective_requests
from tests.dispatcher.sandbox.conformance.owners import MEMBER, MemberJob
from tests.jobs import rayjob
from tests.waiting import eventually

HEAD, WORKERS, SUBMITTER = {NODE_TYPE: "head"}, {NODE_TYPE: "worker"}, {ORIGIN: "ray"}
SHUTDOWN = {"shutdownAfterJobFinishes": True}


@pytest.fixture
def job(fleet, new_namespace):
    yield MemberJob(fleet, new_namespace(MEMBER))
    fleet.reset(MEMBER)


def reaches(job, state):
    return eventually(lambda: (status := job.status())["jobDeploymentStatus"] == state and status)


def tell(job, result):
    name = job.runs(1, HEAD)[0]["metadata"]["name"]
    job.api.patch(POD, name, job.namespace, {"metadata": {"annotations": {RESULT: result}}})


def has_its_gang(job, manifest):
    labels = {"head": HEAD, "gpu": WORKERS, "submitter": SUBMITTER}
    for podset in kind_of(manifest).gang(manifest).podsets:
        pods = job.runs(podset.count, labels[podset.role])
        assert {effective_requests(pod["spec"]) for pod in pods} == {podset.requests}


def test_the_submitter_waits_for_every_worker_and_a_finished_job_keeps_its_cluster(job):
    manifest = rayjob(workers=1, group={"numOfHosts": 2}, cluster={"enableInTreeAutoscaling": True})
    worker = manifest["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["template"]["spec"]
    worker["schedulingGates"] = [{"name": "example.com/gate"}]
    worker["containers"][0]["resources"]["requests"] = {"cpu": "100m"}
    job.create(manifest)

    job.runs(1, HEAD)
    workers = eventually(lambda: len(pods := job.pods(WORKERS)) == 2 and pods)
    assert reaches(job, "Initializing") and not job.pods(SUBMITTER)
    for pod in workers:
        job.api.patch(POD, pod["metadata"]["name"], job.namespace, {"spec": {"schedulingGates": None}})
    has_its_gang(job, manifest)
    assert (
        job.pods(HEAD)[0]["metadata"]["labels"]["ray.io/cluster"] == reaches(job, "Running")["rayClusterName"]
    )

    tell(job, "STOPPED")
    job.finish(job.pods(SUBMITTER))
    assert reaches(job, "Complete")["jobStatus"] == "STOPPED"
    assert len(job.pods()) == 3


def test_a_retry_has_a_new_cluster_which_goes_only_after_the_result(job):
    job.create(rayjob(spec={"backoffLimit": 1, **SHUTDOWN}))
    first = reaches(job, "Running")["rayClusterName"]
    tell(job, "FAILED")
    job.finish(job.runs(1, SUBMITTER))

    eventually(lambda: job.status()["rayClusterName"] != first)
    assert reaches(job, "Running")["failed"] == 1
    job.finish(job.runs(1, SUBMITTER))
    job.runs(0)
    status = job.status()
    assert (status["jobDeploymentStatus"], status["jobStatus"]) == ("Complete", "SUCCEEDED")
    assert status["endTime"]


def test_workers_follow_their_group_and_a_sidecars_job_fails_with_its_head(job):
    growing = {"group": {"maxReplicas": 3}, "cluster": {"enableInTreeAutoscaling": True}}
    job.create(manifest := rayjob(spec={"submissionMode": "SidecarMode", **SHUTDOWN}, **growing))
    has_its_gang(job, manifest)
    cluster = reaches(job, "Running")["rayClusterName"]

    grow = [{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 9}]
    job.api.patch(RAY_CLUSTER, cluster, job.namespace, grow, strategy="json")
    job.fleet.evict(MEMBER, job.namespace, gone := job.runs(3, WORKERS)[0]["metadata"]["name"])
    assert gone not in [pod["metadata"]["name"] for pod in job.runs(3, WORKERS)]

    job.fleet.evict(MEMBER, job.namespace, job.pods(HEAD)[0]["metadata"]["name"])
    assert reaches(job, "Failed")["reason"] in ("AppFailed", "SubmissionFailed")
    job.runs(0)


def test_suspension_removes_the_cluster(job):
    job.create(rayjob(spec=SHUTDOWN))
    reaches(job, "Running")
    job.change({"suspend": True})
    assert "rayClusterName" not in reaches(job, "Suspended")
    job.runs(0)
