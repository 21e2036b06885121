"""Real Spark, dispatched: it builds its own pods, which must be the ones that were reserved."""

import subprocess
from collections import Counter

import pytest

from dispatcher.api import names
from dispatcher.kube.resource import POD
from dispatcher.sandbox.description import OPERATED
from dispatcher.sandbox.real.images import BUSYBOX_IMAGE
from jobkinds import kind_of
from jobkinds.pods import effective_requests
from tests.commands import commands_of
from tests.dispatcher.controllers.jobs.test_real_kubelets import watched
from tests.jobs import GPU
from tests.real import EAST, IDLE
from tests.real_spark import EXAMPLE, SECONDS, driver_rights, real_application, tell_to_crash, tell_to_exit
from tests.waiting import eventually

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module", autouse=True)
def _image(fleet):
    fleet.load_image("spark")


@pytest.fixture
def application(user):
    for resource, manifest in driver_rights():
        user.create(resource, "spark", **manifest)
    return lambda **options: real_application(user.fleet, user.namespace, **options)


def story(status):
    return [(each.event, each.cause) for each in status.history if each.event in ("PodLost", "Disrupted")]


def computes(user, words):
    eventually(lambda: f"sum 500500{words}\n" in commands_of(user)("logs", "etl").out, SECONDS)


def test_the_example_computes_its_result(user):
    kubectl = [user.fleet.binary("kubectl"), "--kubeconfig", user.fleet.kubeconfig(), "-n", user.namespace]
    subprocess.run([*kubectl, "apply", "-f", EXAMPLE], check=True)
    user.submitted.append(job := user.hub.get(OPERATED["SparkApplication"], "primes", user.namespace))

    status = user.reaches(job, "Succeeded", SECONDS, attempt=1)

    assert "There are 148933 primes below two million" in commands_of(user)("logs", "primes").out
    assert user.job(job)["status"]["applicationState"] == {"state": "COMPLETED"}
    assert story(status) == []


def shell(name, script, **requests):
    resources = {"requests": requests}
    return {"name": name, "image": BUSYBOX_IMAGE, "command": ["sh", "-c", script], "resources": resources}


def template(*containers, **spec):
    return {"template": {"spec": {"containers": list(containers), **spec}}}


# A driver's sidecar that ended earlier would leave the pod unready, and one that never ended the job running.
WHILE_SPARK_RUNS = """
    up() { netstat -ltn | grep -q :7078; }
    until up; do sleep 1; done
    while up; do sleep 1; done
"""
OFF_HEAP = {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "300m"}
PYSPARK = {"spark.executor.pyspark.memory": "700m"}
# For each: whether it is in Java, and what it adds to the spec, the driver and the executors.
SHAPES = {
    "python": (
        False,
        {"sparkConf": PYSPARK | OFF_HEAP},
        {"memory": "1999m", "coreRequest": "1500m", "coreLimit": "2"},
        {"memory": "3g", "cores": 3, "gpu": {"name": GPU, "quantity": 5}},
    ),
    "java": (
        True,
        {"sparkConf": PYSPARK | {"spark.driver.minMemoryOverhead": "200m"}},
        {"cores": 2},
        {"memory": "5555m", "sidecars": [shell("logs", IDLE, cpu="250m", memory="64Mi")]},
    ),
    "factors": (
        False,
        {"memoryOverheadFactor": "0.7", "sparkConf": {"spark.driver.memoryOverheadFactor": "0.55"}},
        {"initContainers": [shell("fetch", "true", cpu="4")]},
        {"memory": "2g", "cores": 2, "coreRequest": "0.5"},
    ),
    "templates": (
        False,
        {"dynamicAllocation": {"enabled": True, "minExecutors": 2, "maxExecutors": 2}},
        {"memoryOverhead": "100m"}
        | template(shell("logs", WHILE_SPARK_RUNS, cpu="2"), {"name": "spark-kubernetes-driver"}),
        {"instances": 1, "memoryOverhead": "1g"}
        | template(
            {"name": "main", "resources": {"requests": {"cpu": "9", "ephemeral-storage": "1Mi"}}},
            serviceAccountName="default",
        ),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_spark_builds_the_pods_that_were_reserved(user, application, shape):
    java, spec, driver, executor = SHAPES[shape]
    manifest = application(java=java, clusters=EAST)
    manifest["spec"] |= spec
    manifest["spec"]["driver"] |= driver
    manifest["spec"]["executor"] |= executor
    with watched(user, "east") as versions:
        job = user.submit(manifest)
        user.reaches(job, "Running", SECONDS)
        computes(user, "" if java else " by 1 2")

    pods, held = user.pods(job, "east"), Counter()
    for pod in {each["metadata"]["uid"]: each for each in versions}.values():
        if names.PLACEHOLDER in pod["metadata"].get("labels", {}):
            held.update(room(pod, containers=[each]) for each in pod["spec"]["containers"])
    assert Counter(map(room, pods)) == held and held.total() == 3
    assert not user.pods(job, "east", placeholders=True)
    expected = {role.role: role.template for role in kind_of(job).gang(job).podsets}
    for pod in pods:
        born = next(each for each in versions if each["metadata"]["uid"] == pod["metadata"]["uid"])
        assert born["spec"]["schedulingGates"] == [{"name": names.GATE}]
        model = expected[pod["metadata"]["labels"][names.ROLE]]
        assert pod["spec"]["serviceAccountName"] == model["spec"]["serviceAccountName"]
        assert all(
            {"name": "DISPATCHER_CLUSTER", "value": "east"} in c["env"] for c in pod["spec"]["containers"]
        )

    tell_to_exit(user.fleet, user.namespace)
    assert story(user.reaches(job, "Succeeded", attempt=1)) == []
    eventually(lambda: all(pod["status"]["phase"] != "Running" for pod in user.pods(job, "east")), 60)


def room(pod, **part):
    requests = effective_requests(pod["spec"] | part)
    return pod["metadata"]["labels"][names.ROLE], pod["spec"]["nodeName"], tuple(sorted(requests.items()))


def test_a_lost_executor_is_replaced_in_place_and_a_lost_driver_moves_the_application(user, application):
    job = user.submit(application())
    first = user.reaches(job, "Running", SECONDS).cluster
    computes(user, " by 1 2")

    [victim] = user.fleet.api(first).list(POD, user.namespace, labels="spark-exec-id=1")
    user.fleet.evict(first, user.namespace, victim["metadata"]["name"])
    computes(user, " by 2 3")
    assert story(user.reaches(job, "Running", attempt=1)) == [("PodLost", "Evicted")]

    user.fleet.evict(first, user.namespace, "etl-driver")
    second = user.reaches(job, "Running", SECONDS, attempt=2).cluster
    computes(user, " by 1 2")
    assert second != first and user.left_behind(job) == [second]
    assert user.job(job)["status"]["applicationState"] == {"state": "RUNNING"}

    tell_to_exit(user.fleet, user.namespace)
    status = user.reaches(job, "Succeeded", attempt=2)
    assert story(status) == [("PodLost", "Evicted"), ("Disrupted", "Evicted")]


def after_an_executors_crash(user, application):
    job = user.submit(application(executors=1))
    cluster = user.reaches(job, "Running", SECONDS).cluster
    tell_to_crash(user.fleet, user.namespace, executor=1)
    computes(user, " by 2")
    return job, cluster


def test_a_driver_that_fails_by_itself_fails_the_job_and_is_the_pod_blamed(user, application):
    job, cluster = after_an_executors_crash(user, application)

    tell_to_exit(user.fleet, user.namespace, 3)

    status = user.reaches(job, "Failed", 60, attempt=1)
    assert status.reason == f"Pod etl-driver exited with code 3 (Error) on {cluster}"
    assert story(status) == []
    assert user.job(job)["status"]["applicationState"]["state"] == "FAILED"


def test_a_deleted_driver_moves_the_application_though_an_executor_once_crashed(user, application):
    job, cluster = after_an_executors_crash(user, application)

    user.fleet.api(cluster).delete(POD, "etl-driver", user.namespace)

    assert story(user.reaches(job, timeout=60, attempt=2)) == [("Disrupted", "PodDeleted")]
