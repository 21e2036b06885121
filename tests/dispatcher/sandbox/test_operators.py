import pytest

from dispatcher.kube.resource import POD
from dispatcher.sandbox.description import OPERATED
from tests.dispatcher.sandbox.builders import conditions, in_phase, phases, template
from tests.waiting import eventually

SHAPES = {
    "PyTorchJob": ("pytorchReplicaSpecs", "Master", "pytorch"),
    "TFJob": ("tfReplicaSpecs", "Chief", "tensorflow"),
    "XGBoostJob": ("xgbReplicaSpecs", "Master", "xgboost"),
    "MPIJob": ("mpiReplicaSpecs", "Launcher", "mpi"),
}
SPARK = OPERATED["SparkApplication"]


def start(api, ns, kind, policy="Never", **run_policy):
    field, leader, container = SHAPES[kind]
    roles = {
        role: {"replicas": count, "restartPolicy": policy, "template": template(container)}
        for role, count in ((leader, 1), ("Worker", 2))
    }
    api.create(
        OPERATED[kind],
        {"metadata": {"name": "job", "namespace": ns}, "spec": {field: roles, "runPolicy": run_policy}},
    )
    eventually(lambda: list(phases(api, ns).values()) == ["Running"] * 3)
    reaches(api, ns, kind, "Running")


def reaches(api, ns, kind, condition):
    return eventually(lambda: conditions(api.get(OPERATED[kind], "job", ns))[condition])


@pytest.mark.parametrize(
    ("kind", "leader"),
    [
        ("PyTorchJob", "job-master-0"),
        ("TFJob", "job-chief-0"),
        ("XGBoostJob", "job-master-0"),
        ("MPIJob", "job-launcher"),
    ],
)
def test_the_leader_decides_success_and_the_workers_stay(fleet, north, ns, kind, leader):
    start(north, ns, kind)
    fleet.finish("north", ns, leader)
    reaches(north, ns, kind, "Succeeded")
    assert phases(north, ns) == {leader: "Succeeded", "job-worker-0": "Running", "job-worker-1": "Running"}
    north.delete(OPERATED[kind], "job", ns)
    eventually(lambda: not phases(north, ns))


@pytest.mark.parametrize(
    ("kind", "policy"), [("PyTorchJob", "Never"), ("TFJob", "Never"), ("TFJob", "OnFailure")]
)
def test_an_eviction_fails_the_job_and_leaves_the_survivors(fleet, north, ns, kind, policy):
    start(north, ns, kind, policy)
    fleet.evict("north", ns, "job-worker-0")
    reaches(north, ns, kind, "Failed")
    eventually(lambda: list(phases(north, ns).values()) == ["Running"] * 2)


def test_pytorch_under_on_failure_recreates_an_evicted_worker(fleet, north, ns):
    start(north, ns, "PyTorchJob", "OnFailure")
    old = north.get(POD, "job-worker-0", ns)
    assert old["spec"]["initContainers"][0]["resources"]["requests"] == {"cpu": "50m", "memory": "10Mi"}
    fleet.evict("north", ns, "job-worker-0")
    eventually(lambda: north.get(POD, "job-worker-0", ns)["metadata"]["uid"] != old["metadata"]["uid"])
    reaches(north, ns, "PyTorchJob", "Running")


def test_exit_code_retries_signals_only(fleet, north, ns):
    start(north, ns, "TFJob", "ExitCode")
    fleet.finish("north", ns, "job-worker-0", 137)
    in_phase(north, ns, "job-worker-0", "Running")
    reaches(north, ns, "TFJob", "Running")
    fleet.finish("north", ns, "job-worker-0", 1)
    reaches(north, ns, "TFJob", "Failed")


def test_suspending_deletes_the_pods_and_resuming_makes_them_again(north, ns):
    start(north, ns, "PyTorchJob")
    for suspend, pods in ((True, []), (False, ["Running"] * 3)):
        north.patch(OPERATED["PyTorchJob"], "job", ns, {"spec": {"runPolicy": {"suspend": suspend}}})
        eventually(lambda pods=pods: list(phases(north, ns).values()) == pods)
        reaches(north, ns, "PyTorchJob", "Suspended" if suspend else "Running")


def test_the_backoff_limit_counts_container_restarts(fleet, north, ns):
    start(north, ns, "PyTorchJob", "OnFailure", backoffLimit=1)
    fleet.finish("north", ns, "job-worker-1", 1)
    assert "backoff limit" in reaches(north, ns, "PyTorchJob", "Failed")["message"]
    eventually(lambda: not phases(north, ns))


def start_spark(api, ns, driver=None):
    spec = {
        "type": "Scala",
        "mode": "cluster",
        "image": "spark:3.5.5",
        "sparkVersion": "3.5.5",
        "mainApplicationFile": "local:///app.jar",
        "driver": {"cores": 1, "memory": "1g"} | (driver or {}),
        "executor": {"instances": 2, "cores": 1, "memory": "1g"},
    }
    api.create(SPARK, {"metadata": {"name": "app", "namespace": ns}, "spec": spec})


def spark_reaches(api, ns, state):
    eventually(lambda: api.get(SPARK, "app", ns)["status"]["applicationState"]["state"] == state)


def executors(api, ns):
    pods = eventually(
        lambda: (
            len(found := api.list(POD, ns, labels="spark-role=executor", fields="status.phase=Running")) == 2
            and found
        )
    )
    return {pod["metadata"]["name"]: pod for pod in pods}


def test_executors_follow_the_driver_and_are_replaced(fleet, north, ns):
    gated = {"containers": [{"name": "spark-kubernetes-driver"}], "schedulingGates": [{"name": "test"}]}
    start_spark(north, ns, {"template": {"spec": gated}})
    spark_reaches(north, ns, "SUBMITTED")
    assert phases(north, ns) == {"app-driver": "Pending"}
    north.patch(POD, "app-driver", ns, {"spec": {"schedulingGates": None}})
    name, first = next(iter(executors(north, ns).items()))
    assert first["metadata"]["ownerReferences"][0]["name"] == "app-driver"
    assert first["spec"]["containers"][0]["resources"]["requests"]["memory"] == "1408Mi"
    fleet.evict("north", ns, name)
    eventually(lambda: name not in executors(north, ns))
    fleet.finish("north", ns, "app-driver")
    spark_reaches(north, ns, "COMPLETED")
    eventually(lambda: phases(north, ns) == {"app-driver": "Succeeded"})


def test_a_lost_driver_fails_the_application(fleet, north, ns):
    start_spark(north, ns)
    executors(north, ns)
    fleet.evict("north", ns, "app-driver")
    spark_reaches(north, ns, "FAILED")
    eventually(lambda: not phases(north, ns))


def test_a_suspended_application_is_submitted_again(north, ns):
    start_spark(north, ns)
    before = executors(north, ns)
    north.patch(SPARK, "app", ns, {"spec": {"suspend": True}})
    spark_reaches(north, ns, "SUSPENDED")
    assert not phases(north, ns)
    north.patch(SPARK, "app", ns, {"spec": {"suspend": False}})
    assert not before.keys() & executors(north, ns).keys()
