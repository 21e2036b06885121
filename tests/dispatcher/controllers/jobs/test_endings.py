"""A job that can't start gives its room back, one that fails for good fails once, and both say why."""

from dispatcher.api import names
from dispatcher.kube.resource import EVENT
from tests.commands import commands_of
from tests.jobs import batch, pytorch, spark
from tests.waiting import eventually

EAST = f"{names.CLUSTER}=east"


def with_run_policy(job, **policy):
    job["spec"]["runPolicy"] = policy
    return job


def test_a_job_at_its_backoff_limit_fails_once_and_keeps_the_lines_of_the_pod_that_ended_it(user):
    manifest = with_run_policy(pytorch(gpus=1, restart="OnFailure"), backoffLimit=2, cleanPodPolicy="All")
    job = user.submit(manifest)
    cluster = user.reaches(job, "Running").cluster

    user.fleet.finish(cluster, user.namespace, "train-worker-0", exit_code=4)
    eventually(
        lambda: "has had 1 restart, and last exited with code 4" in user.reaches(job, "Running").reason
    )
    user.fleet.finish(cluster, user.namespace, "train-worker-0", exit_code=5)

    status = user.reaches(job, "Failed", attempt=1, failovers=0)
    assert status.reason.startswith("Pod train-worker-0 exited with code 5")
    eventually(lambda: not user.pods(job, cluster))
    assert "train-worker-0" in commands_of(user)("logs", "train").out


def test_every_kind_expires_and_has_its_deadline(user):
    brief = {"run-seconds": 0}
    torch = with_run_policy(pytorch(workers=0, gpus=1, behaviour=brief), ttlSecondsAfterFinished=1)
    etl = spark(executors=1, behaviour=brief)
    etl["spec"]["timeToLiveSeconds"] = 0
    overdue = with_run_policy(pytorch("overdue", 0, 1), activeDeadlineSeconds=1, ttlSecondsAfterFinished=3600)
    torch, etl, overdue = map(user.submit, (torch, etl, overdue))

    user.reaches(overdue, "Failed", reason_code="DeadlineExceeded", attempt=1)
    eventually(
        lambda: not (user.job(torch) or user.job(etl) or user.left_behind(torch) or user.left_behind(etl))
    )
    eventually(lambda: user.job(overdue)["status"]["conditions"][-1]["type"] == "Failed")
    eventually(lambda: not user.pods(overdue, user.dispatch(overdue).status.cluster))


def test_a_bad_image_and_an_operator_that_makes_no_pods_give_their_room_back(user, controller):
    controller.start(stuckSeconds=2)
    bad_image = user.submit(batch(behaviour={"image-pull-failure": "true"}, clusters=EAST))
    assert "can't pull its image (ImagePullBackOff" in user.waits_for(bad_image, "Backing off").reason

    user.fleet.freeze("east", "kube-controller-manager")
    no_pods = user.submit(batch("no-pods", clusters=EAST))
    copy = eventually(lambda: user.job(no_pods, "east"))["metadata"]
    about = {"involvedObject": {"kind": "Job", **{key: copy[key] for key in ("name", "namespace", "uid")}}}
    user.create(
        EVENT, "invalid", "east", type="Warning", reason="ValidationError", message="no such policy", **about
    )
    assert "ValidationError: no such policy" in user.waits_for(no_pods, "Backing off").reason

    user.fleet.thaw("east", "kube-controller-manager")
    eventually(lambda: not (user.left_behind(bad_image) or user.left_behind(no_pods)))
