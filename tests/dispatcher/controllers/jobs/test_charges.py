"""Quota on real control planes, judged by the pods that the members hold."""

import pytest

from dispatcher.api import names
from dispatcher.controllers.queues.queueunits import QUEUE_UNIT
from dispatcher.kube.resource import POD, PRIORITY_CLASS, RESOURCE_QUOTA
from dispatcher.kube.scheme import FLEET_QUEUE, job_resource
from dispatcher.planning.model.podrules import PodRules
from dispatcher.sandbox import Node
from jobkinds import kind_of
from tests.dispatcher.controllers.jobs.test_capacity import EAST, east_has
from tests.jobs import GPU, batch, pytorch, spark
from tests.waiting import eventually

MODES = ["Reserve", "Check"]
WEST = f"{names.CLUSTER}=west"
# Its pods stop only when the test ends them.
SLOW = {"behaviour": {"shutdown-seconds": 600}, "pod": {"terminationGracePeriodSeconds": 600}}
H100 = [{"name": "h100", "resource": GPU, "nodeLabels": {"model": "h100"}}]


def live(user, *members):
    """The namespace's pods that aren't gated or finished."""
    return [
        pod
        for member in members or user.fleet.members
        for pod in user.fleet.api(member).list(POD, user.namespace)
        if pod["status"]["phase"] in ("Pending", "Running") and not pod["spec"].get("schedulingGates")
    ]


def gpus(user):
    return sum(int(pod["spec"]["containers"][0]["resources"]["limits"][GPU]) for pod in live(user))


def is_charged(user, queue, amount, resource=GPU):
    used = lambda: user.hub.get(FLEET_QUEUE, queue)["status"].get("used", {})  # noqa: E731
    eventually(lambda: used().get(resource, "0") == str(amount))


def stop_now(user, member, pods):
    for pod in pods:
        user.fleet.api(member).delete(POD, pod["metadata"]["name"], user.namespace, grace=0)


def is_stopping(user, job, member):
    return eventually(lambda: [p for p in user.pods(job, member) if "deletionTimestamp" in p["metadata"]])


def urgent(user):
    for cluster in ("hub", *user.fleet.members):
        user.create(PRIORITY_CLASS, user.namespace, cluster, value=1000)
    return {"priorityClassName": user.namespace}


def elastic(workers, gpus, **options):
    manifest = pytorch("elastic", workers, gpus, master=False, restart="OnFailure", clusters=EAST, **options)
    manifest["spec"]["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": 9}
    return manifest


def scale(user, job, workers):
    """On the member, as a HorizontalPodAutoscaler does."""

    patch = {"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": workers}}}}
    user.fleet.api("east").patch(job_resource(kind_of(job)), job["metadata"]["name"], user.namespace, patch)
    eventually(lambda: len(user.pods(job, "east")) == workers)


def is_held_back(user, job, words):
    eventually(lambda: f"further pods wait for {words}" in user.reaches(job, "Running", attempt=1).reason)


@pytest.mark.parametrize("mode", MODES)
def test_a_deleted_job_is_charged_for_each_pod_until_it_is_gone_across_a_restart(user, controller, mode):
    queue = user.queue(limit={GPU: 4})
    first = user.submit(batch("first", 2, 2, queue=queue, clusters=EAST, gang_mode=mode, **SLOW))
    user.reaches(first, "Running")
    user.delete(first)
    eventually(lambda: len(is_stopping(user, first, "east")) == 2)
    controller.kill()
    second = user.submit(batch("second", 1, 3, queue=queue))
    controller.start()

    assert "uses 4 of its limit" in user.reaches(second, "Queued", reason_code="QuotaExhausted").reason
    stop_now(user, "east", user.pods(first, "east")[:1])
    is_charged(user, queue, 2)
    assert gpus(user) == 2
    stop_now(user, "east", user.pods(first, "east"))
    user.reaches(second, "Running")


def test_a_job_that_is_deleted_and_made_again_waits_for_its_namesake_on_a_silent_member(user, controller):
    queue = user.queue(maxRunning=1)
    old = user.submit(
        batch("same", queue=queue, clusters=EAST, on_cluster_loss="Wait", cluster_loss_seconds=0)
    )
    user.reaches(old, "Running")
    user.fleet.cut("east")
    user.member_is("east", "Unreachable")
    user.delete(old)
    eventually(lambda: not user.job(old))

    new = user.submit(batch("same", queue=queue, clusters=WEST))
    user.reaches(new, "Queued", reason_code="QuotaExhausted")
    controller.kill()
    controller.start()
    user.reaches(user.submit(batch("later", queue=queue, clusters=WEST)), reason_code="QuotaExhausted")
    assert not live(user, "west")

    user.fleet.restore("east")
    user.reaches(new, "Running")
    assert not live(user, "east")


def test_a_deleted_job_is_written_off_with_its_member_and_charged_again_if_that_returns(user):
    queue = user.queue(limit={GPU: 2})
    old = user.submit(batch("old", queue=queue, clusters=EAST, cluster_loss_seconds=6, **SLOW))
    user.reaches(old, "Running")
    user.fleet.cut("east")
    user.delete(old)
    new = user.submit(batch("new", queue=queue, clusters=WEST))

    history = user.reaches(new, "Running").history
    assert "QuotaExhausted" in [entry.cause for entry in history]
    user.fleet.restore("east")
    is_charged(user, queue, 4)
    eventually(lambda: len(is_stopping(user, old, "east")) == 2)
    stop_now(user, "east", user.pods(old, "east"))
    is_charged(user, queue, 2)


@pytest.mark.parametrize("mode", MODES)
def test_an_elastic_job_grows_to_the_limit_and_regrows_only_into_free_quota(user, mode):
    queue = user.queue(limit={GPU: 3})
    job = user.submit(elastic(2, 1, queue=queue, gang_mode=mode))
    user.reaches(job, "Running")

    scale(user, job, 9)
    is_held_back(user, job, GPU)
    is_charged(user, queue, 3)
    assert gpus(user) == 3

    scale(user, job, 1)
    user.reaches(user.submit(batch("other", 2, queue=queue)), "Running")
    scale(user, job, 2)
    is_held_back(user, job, GPU)
    assert gpus(user) == 3


@pytest.mark.parametrize("mode", MODES)
def test_growth_waits_for_room_and_evicts_nobody(user, mode):
    east_has(user, Node("one"), Node("two"))
    neighbour = user.submit(pytorch("neighbour", workers=0, clusters=EAST))
    job = user.submit(elastic(1, 8, queue=user.queue(), pod=urgent(user), gang_mode=mode))
    user.reaches(neighbour, "Running")
    user.reaches(job, "Running")

    scale(user, job, 2)

    is_held_back(user, job, "room on east")
    assert user.finish(neighbour).attempt == 1
    eventually(lambda: [pod["status"]["phase"] for pod in user.pods(job, "east")] == ["Running"] * 2)


@pytest.mark.parametrize("mode", MODES)
def test_a_job_that_waits_for_new_nodes_keeps_off_a_forbidden_model(user, mode):
    east_has(user, Node("small", 1))
    user.set_member("east", autoscaling={"timeoutSeconds": 120})
    queue = user.queue(limit={"h100": 0}, flavors=H100)
    job = user.submit(batch("job", 1, 8, queue=queue, clusters=EAST, gang_mode=mode))
    waiting = lambda: user.pods(job, "east", placeholders=mode == "Reserve")[0]["status"]  # noqa: E731
    eventually(lambda: waiting()["conditions"][0]["reason"] == "Unschedulable")

    user.fleet.add_node("east", Node("new-h100", labels={"model": "h100"}))
    eventually(lambda: user.member_is("east", "Connected")["nodes"] == 2)
    user.fleet.add_node("east", Node("new-a100", labels={"model": "a100"}))

    user.reaches(job, "Running", attempt=1)
    assert [pod["spec"]["nodeName"] for pod in live(user)] == ["new-a100"]


@pytest.mark.parametrize("mode", MODES)
def test_a_jobs_later_pods_keep_off_a_forbidden_model_and_its_last_are_charged_alone(user, mode):
    east_has(user, Node("a100", 2, labels={"model": "a100"}), Node("h100", labels={"model": "h100"}))
    queue = user.queue(limit={"h100": 0}, flavors=H100)
    manifest = batch("sweep", queue=queue, clusters=EAST, gang_mode=mode)
    manifest["spec"]["completions"] = 4
    job = user.submit(manifest)
    user.reaches(job, "Running")

    for left in (2, 2, 1):
        user.fleet.finish("east", user.namespace, live(user)[0]["metadata"]["name"])
        eventually(lambda left=left: [pod["status"]["phase"] for pod in live(user)] == ["Running"] * left)
        is_charged(user, queue, left)

    assert {pod["spec"]["nodeName"] for pod in user.pods(job, "east")} == {"a100"}


def test_pods_that_have_finished_free_their_quota(user):
    queue = user.queue(limit={GPU: 3})
    job = user.submit(batch("three", 3, queue=queue, clusters=EAST))
    user.reaches(job, "Running")
    waiting = user.submit(batch("two", 2, queue=queue))
    user.reaches(waiting, "Queued", reason_code="QuotaExhausted")

    for pod in live(user)[:2]:
        user.fleet.finish("east", user.namespace, pod["metadata"]["name"])

    user.reaches(waiting, "Running")
    user.reaches(job, "Running", attempt=1)
    assert gpus(user) == 3


@pytest.mark.parametrize("mode", MODES)
def test_a_job_that_is_failing_over_gives_way_to_a_higher_priority(user, new_namespace, mode):
    queue, pod = user.queue(limit={GPU: 2}), urgent(user)
    low = user.submit(batch("low", 1, 2, queue=queue, clusters=EAST, gang_mode=mode, **SLOW))
    user.reaches(low, "Running")
    user.fleet.evict("east", user.namespace, live(user)[0]["metadata"]["name"])
    eventually(lambda: user.reaches(low, "Recovering").next)
    manifest = batch("secret", 1, 2, queue=queue, pod=pod)
    manifest["metadata"]["namespace"] = new_namespace("hub")

    high = user.submit(manifest)

    eventually(lambda: user.reaches(low, "Recovering").departure.by)
    assert gpus(user) == 2
    stop_now(user, "east", user.pods(low, "east"))
    user.reaches(high, "Running")
    status = user.reaches(low, "Queued", reason_code="QuotaExhausted")
    told = f"{status.model_dump_json()} {user.events(low)}"
    assert f"a job of queue {queue}" in told
    assert "secret" not in told
    # The fixture waits only for its own namespace.
    for job in (low, high):
        user.delete(job)
        eventually(lambda job=job: not user.dispatch(job))


@pytest.mark.parametrize("mode", MODES)
def test_executors_that_spark_adds_wait_at_the_limit(user, mode):
    queue = user.queue(limit={"cpu": 2})
    manifest = spark(executors=1, queue=queue, clusters=EAST, gang_mode=mode)
    manifest["spec"]["dynamicAllocation"] = {"enabled": True, "minExecutors": 1, "maxExecutors": 4}
    job = user.submit(manifest)
    user.reaches(job, "Running")

    # As a driver does, make another from the template that its application has on the member.
    first = next(pod for pod in live(user) if pod["metadata"]["labels"][names.ROLE] == "executor")
    gates = user.job(job, "east")["spec"]["executor"]["template"]["spec"]["schedulingGates"]
    labels = {key: value for key, value in first["metadata"]["labels"].items() if key.startswith(names.GROUP)}
    spec = {key: first["spec"].get(key) for key in ("containers", "volumes")} | {"schedulingGates": gates}
    metadata = {"name": "more", "namespace": user.namespace, "labels": labels}
    user.fleet.api("east").create(POD, {"metadata": metadata, "spec": spec})

    is_held_back(user, job, "cpu")
    assert len(live(user)) == 2


def test_a_job_whose_growth_no_gate_could_stop_runs_only_where_there_is_no_limit(user):
    queue = user.queue(limit={"cpu": 8})
    fixed, growing = (spark(name, executors=1, queue=queue) for name in ("fixed", "growing"))
    for manifest in (fixed, growing):
        manifest["spec"]["sparkConf"] = {"spark.kubernetes.executor.podTemplateFile": "/templates/pod.yaml"}
    growing["spec"]["dynamicAllocation"] = {"enabled": True, "minExecutors": 1, "maxExecutors": 40}
    growing, fixed = user.submit(growing), user.submit(fixed)

    user.reaches(fixed, "Running")
    assert "is a file" in user.reaches(growing, "Queued", reason_code="UnboundedGrowth").reason
    user.hub.patch(FLEET_QUEUE, queue, None, {"spec": {"limit": None}})
    user.reaches(growing, "Running")


def test_a_dequeued_unit_stays_charged_when_an_edit_spoils_it(user):
    user.create(RESOURCE_QUOTA, user.namespace, spec={"hard": {GPU: "8"}})
    status = lambda name: user.hub.get(QUEUE_UNIT, name, user.namespace)["status"]  # noqa: E731
    spec = {"consumerRef": {"kind": "Notebook", "name": "theirs"}, "resource": {GPU: "8"}}
    user.create(QUEUE_UNIT, "first", spec=spec)
    eventually(lambda: status("first")["phase"] == "Dequeued")
    user.hub.patch(QUEUE_UNIT, "first", user.namespace, {"spec": {"resource": {GPU: "many"}}})
    eventually(lambda: "spec.resource" in status("first")["message"])

    user.create(QUEUE_UNIT, "second", spec=spec)

    assert eventually(lambda: status("second")["phase"]) == "Enqueued"


def test_pods_that_can_have_no_gate_keep_off_a_forbidden_model_too(user):
    east_has(user, Node("small", 0, cpu=4), Node("vast", 0, labels={"model": "fast"}))
    flavors = [{"name": "fast", "resource": "cpu", "nodeLabels": {"model": "fast"}}]
    manifest = spark(executors=1, queue=user.queue(limit={"fast": 0}, flavors=flavors), clusters=EAST)
    manifest["spec"]["sparkVersion"] = "2.4.8"

    assert user.reaches(user.submit(manifest), "Running").placement.mode == "Check"

    for pod in live(user):
        rule = PodRules.from_template(pod, user.namespace).nodes
        assert (pod["spec"]["nodeName"], rule.matches("vast", {"model": "fast"})) == ("small", False)
