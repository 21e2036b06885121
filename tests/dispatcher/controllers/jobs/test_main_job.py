"""Submit, queue, reserve, run and end, for each kind."""

import pytest

from dispatcher.api import names
from dispatcher.kube.resource import EVENT, NAMESPACE, POD, RESOURCE_QUOTA, SERVICE_ACCOUNT
from dispatcher.sandbox import Node
from jobkinds import kind_of
from tests.jobs import GPU, batch, pytorch, spark, template, tensorflow
from tests.waiting import eventually

EAST = f"{names.CLUSTER}=east"


def hub_outcome(user, job):
    return kind_of(job).outcome(user.job(job)).state


@pytest.mark.parametrize("mode", ["Reserve", "Check"])
def test_each_kind_runs_whole_on_one_member_and_its_result_comes_back(user, mode):
    makers = pytorch, tensorflow, spark, batch
    jobs = [user.submit(make(gang_mode=mode)) for make in makers]

    for job in jobs:
        status = user.finish(job)
        assert [entry.event for entry in status.history] == ["Queued", "Dispatched", "Running", "Succeeded"]
        assert status.placement.mode == mode
        assert user.left_behind(job) == [status.cluster]
        eventually(lambda job=job: hub_outcome(user, job) == "Succeeded")
        assert not user.pods(job, status.cluster, placeholders=True)
    assert not user.hub.list(POD, user.namespace)


def test_pods_land_where_they_were_planned_and_know_their_attempt(user):
    job = user.submit(pytorch())
    status = user.reaches(job, "Running")

    pods = user.pods(job, status.cluster)
    planned = sorted(share.node for role in status.placement.roles for share in role.nodes)
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == planned
    env = {each["name"]: each.get("value") for each in pods[0]["spec"]["containers"][0]["env"]}
    assert (env["DISPATCHER_JOB_UID"], env["DISPATCHER_ATTEMPT"]) == (job["metadata"]["uid"], "1")
    assert env["DISPATCHER_CLUSTER"] == status.cluster
    eventually(lambda: hub_outcome(user, job) == "Running")


def test_a_rival_that_arrives_after_the_reservation_gets_none_of_the_room(user, new_namespace):
    east, others = user.fleet.api("east"), new_namespace("east")
    user.fleet.set_nodes("east", [Node("only", gpus=8)])
    # The Job controller makes the gang's pods, so freezing it holds the job between reservation and start.
    user.create(NAMESPACE, user.namespace, "east")
    eventually(lambda: east.list(SERVICE_ACCOUNT, user.namespace))
    user.fleet.freeze("east", "kube-controller-manager")
    job = user.submit(batch(pods=2, gpus=4, clusters=EAST))
    user.reaches(job, "Starting")

    east.create(POD, template("rival", 4) | {"metadata": {"name": "rival", "namespace": others}})
    eventually(lambda: east.get(POD, "rival", others)["status"]["conditions"][0]["reason"] == "Unschedulable")
    user.fleet.thaw("east", "kube-controller-manager")

    user.reaches(job, "Running", attempt=1)
    assert "nodeName" not in east.get(POD, "rival", others)["spec"]


def test_a_member_quota_that_fits_the_gang_exactly_is_enough(user):
    user.create(NAMESPACE, user.namespace, "east")
    hard = {"pods": "3", f"requests.{GPU}": "24", "requests.cpu": "3"}
    user.create(RESOURCE_QUOTA, "exact", "east", spec={"hard": hard})
    eventually(lambda: user.fleet.api("east").get(RESOURCE_QUOTA, "exact", user.namespace)["status"]["used"])

    user.reaches(user.submit(pytorch(clusters=EAST)), "Running", attempt=1)


def test_scattered_gpus_are_passed_over_and_explained(user):
    user.fleet.set_nodes("east", [Node(f"small-{index}", gpus=5) for index in range(4)])
    eventually(lambda: user.member_is("east", "Connected")["capacity"][GPU] == "20")

    stuck = user.submit(batch("stuck", pods=2, gpus=8, clusters=EAST))
    free = user.submit(batch("free", pods=2, gpus=8))

    assert user.reaches(free, "Running").cluster != "east"
    obstacle = next(
        each for each in eventually(lambda: user.dispatch(stuck).status.obstacles) if each.cluster == "east"
    )
    assert obstacle.permanent
    assert "5" in obstacle.message and "8" in obstacle.message

    user.fleet.set_nodes("east", [Node(f"large-{index}", gpus=8) for index in range(2)])
    user.reaches(stuck, "Running", cluster="east")


def test_a_bad_job_gets_its_reason_and_an_event_and_holds_nobody_up(user):
    manifest = spark("bad")
    manifest["spec"]["driver"]["memory"] = "4Gi"
    bad, lost = user.submit(manifest), user.submit(batch("lost", queue="no-such-queue"))
    option = user.submit(batch("option", max_failovers="many"))

    user.reaches(user.submit(batch("good")), "Running")
    assert "spec.driver.memory" in user.reaches(bad, "Queued", reason_code="InvalidJob").reason
    assert "no-such-queue" in user.reaches(lost, "Queued", reason_code="UnknownQueue").reason
    assert "max-failovers" in user.reaches(option, "Queued", reason_code="InvalidJob").reason
    event = eventually(lambda: user.events(bad))[0]
    assert (event["type"], event["reason"]) == ("Warning", "InvalidJob")
    assert "spec.driver.memory" in event["message"]

    user.edit(bad, {"spec": {"driver": {"memory": "4g"}}})
    user.reaches(bad, "Running")


def test_an_edit_of_a_running_job_waits_for_the_next_attempt(user):
    job = user.submit(pytorch(workers=1))
    first = user.reaches(job, "Running")

    user.edit(job, {"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 2}}}})
    user.reaches(job, "Running", edit_pending=True, attempt=1)
    assert len(user.pods(job, first.cluster)) == 2

    user.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
    user.reaches(job, "Suspended")
    eventually(lambda: not user.left_behind(job))
    user.edit(job, {"spec": {"runPolicy": {"suspend": False}}})
    second = user.reaches(job, "Running", edit_pending=False, attempt=2, failovers=0)
    assert len(user.pods(job, second.cluster)) == 3


def test_a_namespaces_label_makes_a_job_ours_and_other_jobs_are_left_alone(user):
    stranger = user.submit(pytorch("stranger", queue=None))
    user.reaches(user.submit(batch("later")), "Running")
    assert user.dispatch(stranger) is None

    queue = user.queue()
    user.hub.patch(NAMESPACE, user.namespace, None, {"metadata": {"labels": {names.QUEUE: queue}}})
    user.reaches(stranger, "Running", queue=queue)


def test_gangs_that_fill_a_node_between_them_are_never_refused_by_its_scheduler(user):
    user.fleet.set_nodes("east", [Node("only", gpus=16)])
    eventually(lambda: user.member_is("east", "Connected")["capacity"][GPU] == "16")

    jobs = [user.submit(batch(f"job-{number}", clusters=EAST)) for number in range(8)]

    statuses = [user.reaches(job, "Running", attempt=1, placements=1) for job in jobs]
    assert all(status.placement.roles[0].nodes[0].shared for status in statuses)
    # The scheduler sends its Events in order.
    events = lambda reason: user.fleet.api("east").list(EVENT, user.namespace, fields=f"reason={reason}")  # noqa: E731
    eventually(lambda: len(events("Scheduled")) == 16)
    assert not events("FailedScheduling")


def test_a_gang_is_not_released_once_others_have_taken_the_pod_slots_beside_its_placeholder(
    user, new_namespace
):
    east, others = user.fleet.api("east"), new_namespace("east")
    user.fleet.set_nodes("east", [Node("only", gpus=8, pods=34)])
    eventually(lambda: user.member_is("east", "Connected")["capacity"]["pods"] == "34")
    user.create(NAMESPACE, user.namespace, "east")
    eventually(lambda: east.list(SERVICE_ACCOUNT, user.namespace))
    user.fleet.freeze("east", "kube-controller-manager")
    job = user.submit(batch(clusters=EAST))
    user.reaches(job, "Starting")

    for number in range(33):
        tiny = {"nodeName": "only", "containers": [{"name": "tiny", "image": "tiny"}]}
        east.create(POD, {"metadata": {"name": f"tiny-{number}", "namespace": others}, "spec": tiny})
    user.fleet.thaw("east", "kube-controller-manager")

    assert "Crowded" in [entry.cause for entry in user.reaches(job, "Queued").history]
    assert not east.list(EVENT, user.namespace, fields="reason=Scheduled")
