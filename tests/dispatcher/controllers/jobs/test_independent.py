"""A Job of independent pods keeps its room and its finished work."""

from dispatcher.api import names
from dispatcher.kube.resource import POD
from dispatcher.sandbox import Node
from tests.jobs import GPU, batch, sweep
from tests.waiting import eventually

EAST = f"{names.CLUSTER}=east"


def running(user, job, cluster):
    """The names of the pods that run, by index."""
    pods = (pod for pod in user.pods(job, cluster) if pod["status"]["phase"] == "Running")
    live = (pod["metadata"] for pod in pods if "deletionTimestamp" not in pod["metadata"])
    return {int(meta["labels"]["batch.kubernetes.io/job-completion-index"]): meta["name"] for meta in live}


def runs(user, job, cluster, *indexes):
    def exactly():
        found = running(user, job, cluster)
        assert sorted(found) == list(indexes)
        return found

    return eventually(exactly)


def shows(user, job, **fields):
    def status():
        assert {name: user.job(job)["status"].get(name) for name in fields} == fields
        return True

    eventually(status)


def test_a_sweep_runs_what_its_quota_allows_and_takes_its_settled_indexes_along(user):
    queue = user.queue(limit={GPU: 3})
    checkpoints = {"shutdown-exit-code": 0}
    job = user.submit(sweep(completions=6, parallelism=6, queue=queue, behaviour=checkpoints))
    first = user.reaches(job, "Running").cluster
    pods = runs(user, job, first, 0, 1, 2)

    user.fleet.finish(first, user.namespace, pods[0])
    user.fleet.finish(first, user.namespace, pods[1], exit_code=5)
    user.fleet.evict(first, user.namespace, pods[2])
    runs(user, job, first, 3, 4, 5)
    eventually(lambda: user.job(job, first)["status"].get("completedIndexes") == "0,2")
    shows(user, job, completedIndexes="0", succeeded=1, failedIndexes="1", failed=1)

    user.set_member(first, drain=True)
    second = user.reaches(job, "Running", attempt=2, failovers=0).cluster
    pods = runs(user, job, second, 2, 3, 4)
    shows(user, job, completedIndexes="0", succeeded=1, failedIndexes="1", failed=1)

    for index in (2, 3, 4, 5):
        user.fleet.finish(second, user.namespace, eventually(lambda i=index: running(user, job, second)[i]))
    status = user.reaches(job, "Failed", attempt=2)
    assert "exited with code 5" in status.reason
    shows(user, job, completedIndexes="0,2-5", succeeded=5, failedIndexes="1", failed=1)


def test_a_job_keeps_its_room_between_its_pods_and_replaces_only_the_one_that_is_lost(user):
    user.fleet.set_nodes("east", [Node("one", gpus=8), Node("two", gpus=8)])
    eventually(lambda: user.member_is("east", "Connected")["nodes"] == 2)
    job = user.submit(sweep(completions=3, parallelism=2, gpus=8, clusters=EAST))
    pods = runs(user, job, "east", 0, 1)
    later = user.submit(batch("later", 1, gpus=8, clusters=EAST))
    user.reaches(later, "Queued")

    user.fleet.finish("east", user.namespace, pods[0])
    pods = runs(user, job, "east", 1, 2)
    assert user.dispatch(later).status.placements == 0

    user.fleet.kill_node("east", user.node_of("east", pods[1]), marked=True)
    eventually(lambda: not user.fleet.api("east").find(POD, pods[1], user.namespace))
    user.fleet.finish("east", user.namespace, pods[2])
    user.fleet.finish("east", user.namespace, runs(user, job, "east", 1)[1])

    user.reaches(job, "Succeeded", attempt=1, failovers=0)
    shows(user, job, completedIndexes="0-2", failed=None)
    user.reaches(later, "Running")


def test_an_edit_of_its_parallelism_takes_effect_at_once(user):
    queue = user.queue(limit={GPU: 3})
    job = user.submit(sweep(completions=9, parallelism=1, queue=queue, clusters=EAST))
    user.fleet.finish("east", user.namespace, runs(user, job, "east", 0)[0])

    user.edit(job, {"spec": {"parallelism": 3, "activeDeadlineSeconds": 3600}})
    runs(user, job, "east", 1, 2, 3)
    user.reaches(job, "Running", attempt=1, edit_pending=False)
    assert user.job(job, "east")["spec"]["activeDeadlineSeconds"] == 3600

    user.edit(job, {"spec": {"parallelism": 2}})
    user.reaches(user.submit(batch("other", 1, queue=queue)), "Running")

    user.edit(job, {"spec": {"parallelism": 0}})
    assert user.reaches(job, "Suspended").progress.completed_indexes == "0"
