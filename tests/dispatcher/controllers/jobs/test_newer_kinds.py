"""TrainJobs, JobSets and RayJobs, from the hub to real control planes."""

import pytest

from dispatcher import Client
from dispatcher.api import names
from dispatcher.kube.resource import CONFIGMAP, POD
from dispatcher.sandbox.description import RAY_CLUSTER, TRAINING_RUNTIME
from dispatcher.sandbox.simulation.ray_program import RESULT
from tests.commands import commands_of, saved
from tests.dispatcher.controllers.jobs.test_charges import is_charged
from tests.dispatcher.sandbox.builders import conditions
from tests.jobs import GPU, jobset, rayjob, replicated, runtime, step, template, trainjob
from tests.waiting import eventually


def running(user, job, role, count, attempt=1):
    """The member and the names of the role's pods, once just so many of that attempt run."""

    def found():
        cluster = user.reaches(job, attempt=attempt).cluster
        wanted = {names.ROLE: role, names.ATTEMPT: str(attempt)}.items()
        pods = (
            [p for p in user.pods(job, cluster) if wanted <= p["metadata"]["labels"].items()]
            if cluster
            else []
        )
        alive = [pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Running"]
        return len(alive) == count and (cluster, alive)

    return eventually(found)


def finish(user, job, role, count, attempt=1, code=0):
    cluster, pods = running(user, job, role, count, attempt)
    for name in pods[:1] if code else pods:
        user.fleet.finish(cluster, user.namespace, name, code)


def log_of(user, job, **which):
    with Client(user.fleet.kubeconfig(), namespace=user.namespace) as client:
        return "\n".join(map(str, client.logs(f"{job['kind']}/{job['metadata']['name']}", **which)))


def test_a_jobsets_stages_share_their_quota_and_a_later_ones_room_is_held(user, tmp_path):
    queue = user.queue(limit={GPU: 16})
    train = replicated("train", 1, 8, replicas=2, after={"prepare": "Complete"})
    evaluate = replicated("evaluate", 2, 1, after={"train": "Complete"})
    manifest = jobset(replicated("prepare", 1, 8), train, evaluate, queue=queue)
    assert "east: fits now" in commands_of(user)("check", saved(tmp_path, manifest)).out
    job = user.submit(manifest)

    cluster, _ = running(user, job, "prepare", 1)
    (held,) = eventually(lambda: len(pods := user.pods(job, cluster, placeholders=True)) == 1 and pods)
    is_charged(user, queue, 16)
    finish(user, job, "prepare", 1)
    _, trainers = running(user, job, "train", 2)
    assert held["spec"]["nodeName"] in [user.node_of(cluster, name) for name in trainers]
    assert trainers[1] in log_of(user, job, index=1)
    finish(user, job, "train", 2)
    is_charged(user, queue, 2)
    finish(user, job, "evaluate", 2)

    assert user.reaches(job, "Succeeded").attempt == 1
    assert eventually(lambda: user.job(job)["status"]["terminalState"]) == "Completed"


def test_a_pod_that_waits_on_the_member_gets_none_of_a_later_stages_room(user):
    train = replicated("train", 3, 8, after={"prepare": "Complete"})
    job = user.submit(jobset(replicated("prepare", 1, 8), train))
    cluster, (first,) = running(user, job, "prepare", 1)
    for name in ("rival-1", "rival-2"):
        user.create(POD, name, cluster, spec=template("main", 8)["spec"])
    finish(user, job, "prepare", 1)

    running(user, job, "train", 3)
    rivals = user.fleet.api(cluster).list(POD, user.namespace, labels=f"!{names.OWNER}")
    assert {pod["spec"].get("nodeName") for pod in rivals} <= {None, user.node_of(cluster, first)}


def test_a_jobset_moves_for_an_eviction_and_uses_its_restarts_only_for_its_own_crashes(user):
    roles = replicated("worker", 2), replicated("driver", after={"worker": "Ready"})
    job = user.submit(jobset(*roles, spec={"failurePolicy": {"maxRestarts": 1}}))

    cluster, (driver,) = running(user, job, "driver", 1)
    user.fleet.evict(cluster, user.namespace, driver)
    for attempt in (2, 3):
        finish(user, job, "driver", 1, attempt, code=7)

    status = user.reaches(job, "Failed", attempt=3, failovers=1, restarts=1)
    assert status.history[-1].exit_code == 7
    assert eventually(lambda: conditions(user.job(job))["Failed"])["reason"] == "ReachedMaxRestarts"
    assert user.job(job)["status"]["restarts"] == 1


def test_a_trainjob_runs_the_hubs_runtime_wherever_it_goes(user):
    job = user.submit(trainjob(spec={"suspend": True}))
    eventually(lambda: conditions(user.job(job))["Suspended"])
    user.edit(job, {"spec": {"suspend": False}})
    user.waits_for(job, "there is no TrainingRuntime 'torch'")
    user.create(CONFIGMAP, "settings", data={"rate": "3"})
    volumes = [{"name": "settings", "configMap": {"name": "settings"}}]
    nodes = step("node", after={"model-initializer": "Complete"}, volumes=volumes)
    first = step("model-initializer", "model-initializer", gpus=0)
    user.create(TRAINING_RUNTIME, "torch", spec=runtime(first, nodes, failurePolicy={"maxRestarts": 1}))

    finish(user, job, "model-initializer", 1)
    cluster, pods = running(user, job, "node", 2)
    assert user.fleet.api(cluster).get(CONFIGMAP, "settings", user.namespace)["data"] == {"rate": "3"}
    user.fleet.reclaim(cluster, user.node_of(cluster, pods[0]), 30)
    finish(user, job, "model-initializer", 1, attempt=2)
    eventually(lambda: not user.fleet.api(cluster).list(TRAINING_RUNTIME, user.namespace))
    finish(user, job, "node", 2, attempt=2, code=1)
    finish(user, job, "model-initializer", 1, attempt=3)
    assert running(user, job, "node", 2, attempt=3)[1][0] in log_of(user, job)
    finish(user, job, "node", 2, attempt=3)

    user.reaches(job, "Succeeded", failovers=1, restarts=1)
    eventually(lambda: conditions(user.job(job))["Complete"])
    user.delete(job)
    members = list(map(user.fleet.api, user.fleet.members))
    eventually(lambda: not any(each.list(TRAINING_RUNTIME, user.namespace) for each in members))


@pytest.mark.parametrize(("result", "phase"), [("SUCCEEDED", "Succeeded"), ("FAILED", "Failed")])
def test_a_rayjob_moves_with_its_head_and_gives_its_gpus_back(user, result, phase):
    queue = user.queue(limit={GPU: 8})
    job, attempt = user.submit(rayjob(queue=queue)), 1
    if phase == "Succeeded":
        running(user, job, "submitter", 1)
        cluster, (head,) = running(user, job, "head", 1)
        user.fleet.evict(cluster, user.namespace, head)
        attempt = 2

    cluster, (submitter,) = running(user, job, "submitter", 1, attempt)
    assert submitter in log_of(user, job)
    head, api = running(user, job, "head", 1, attempt)[1][0], user.fleet.api(cluster)
    api.patch(POD, head, user.namespace, {"metadata": {"annotations": {RESULT: result}}})
    finish(user, job, "submitter", 1, attempt)

    user.reaches(job, phase, attempt=attempt)
    eventually(lambda: user.job(job)["status"]["jobStatus"] == result)
    is_charged(user, queue, 0)
    eventually(lambda: [pod["metadata"]["name"] for pod in user.pods(job, cluster)] == [submitter])
    assert not api.list(RAY_CLUSTER, user.namespace)


def test_rays_autoscaler_grows_only_within_quota(user):
    queue, group = user.queue(limit={GPU: 12}), {"minReplicas": 1, "maxReplicas": 8}
    manifest = rayjob(group=group, cluster={"enableInTreeAutoscaling": True}, queue=queue, gang_mode="Check")
    job = user.submit(manifest)
    api = user.fleet.api(cluster := user.reaches(job, "Running").cluster)
    name = api.list(RAY_CLUSTER, user.namespace)[0]["metadata"]["name"]

    def scale(**changes):
        patch = [
            {"op": "add", "path": f"/spec/workerGroupSpecs/0/{k}", "value": v} for k, v in changes.items()
        ]
        api.patch(RAY_CLUSTER, name, user.namespace, patch, strategy="json")

    scale(replicas=5)
    eventually(lambda: "further pods wait" in user.reaches(job, "Running").reason)
    kept, *_ = running(user, job, "gpu", 3)[1]
    is_charged(user, queue, 12)
    workers = [
        p["metadata"]["name"] for p in user.pods(job, cluster) if p["metadata"]["labels"][names.ROLE] == "gpu"
    ]
    scale(replicas=1, scaleStrategy={"workersToDelete": [each for each in workers if each != kept]})
    is_charged(user, queue, 4)
    finish(user, job, "submitter", 1)
    user.reaches(job, "Succeeded", attempt=1)
