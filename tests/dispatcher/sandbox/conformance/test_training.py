"""What the training operator does. These run on whichever the sandbox has: the simulated one, or the real."""

import json
import time
from dataclasses import replace

import pytest

from dispatcher.api.base import epoch
from dispatcher.kube.resource import POD, SERVICE
from dispatcher.sandbox.real.images import busybox
from dispatcher.sandbox.real.tools import find_node_tools
from tests.dispatcher.sandbox.conformance.training_jobs import SHAPES, WORKERS, TrainingJob
from tests.waiting import eventually

LABEL = "training.kubeflow.org/"
KUBECTL_DELIVERY = "ghcr.io/kubeflow/training-v1/kubectl-delivery:latest"
CREATED, RUNNING, STOPPED = (
    ("Created", "True", "Created"),
    ("Running", "True", "Running"),
    ("Running", "False", "Running"),
)
FAILED = ("Failed", "True", "Failed")
MPI_FAILED = ("Failed", "True", "MPIJobFailed")
"""When a pod fails an MPIJob, the reason has the kind twice."""
PORTS = {"PyTorchJob": 23456, "TFJob": 2222, "XGBoostJob": 9999}


def kinds(*names):
    return pytest.mark.parametrize("kind", names or SHAPES)


on_real_kubelets_too = pytest.mark.parametrize(
    "member", ["north", pytest.param("east", marks=[pytest.mark.real, pytest.mark.slow])]
)


@pytest.fixture
def member():
    return "north"


@pytest.fixture(scope="module")
def kubectl_delivery(fleet, tmp_path_factory):
    """A stand-in for the image of an MPI launcher's init container."""
    if fleet.real:
        archive = tmp_path_factory.mktemp("images") / "delivery.tar"
        replace(busybox(find_node_tools()), names=(KUBECTL_DELIVERY,)).write(archive)
        fleet.load_image(archive)


@pytest.fixture
def job(fleet, member, kind, new_namespace, kubectl_delivery):
    yield TrainingJob(fleet, member, new_namespace(member), kind)
    fleet.reset(member)


def running(*names):
    return dict.fromkeys(names, "Running")


# What it makes.


@kinds()
def test_the_pods_and_services_of_a_job(job, kind):
    uid = job.start()["metadata"]["uid"]

    owner = {"apiVersion": "kubeflow.org/v1", "kind": kind, "name": "job", "uid": uid}
    owners = [owner | {"controller": True, "blockOwnerDeletion": True}]
    job.has_pods(running(*job.everyone))
    job.has_services(job.everyone)
    pods, services = job.pods(), job.services()
    for name, pod in pods.items():
        labels = {"job-name": "job", "operator-name": f"{kind.lower()}-controller"}
        labels |= dict(zip(("replica-type", "replica-index"), name.split("-")[1:], strict=False))
        labels = {LABEL + key: value for key, value in labels.items()}
        leads = {f"{LABEL}job-role": "master"} if name == job.leader else {}
        assert pod["metadata"]["labels"] == {"team": "vision"} | labels | leads
        assert pod["metadata"]["ownerReferences"] == owners
        ports = pod["spec"]["containers"][0].get("ports")
        if kind == "MPIJob":
            assert ports is None
            continue
        port, number, service = (
            {"name": f"{kind.lower()}-port", "protocol": "TCP"},
            PORTS[kind],
            services[name],
        )
        assert ports == [port | {"containerPort": number}]
        assert service["spec"]["ports"] == [port | {"port": number, "targetPort": number}]
        assert service["spec"]["selector"] == service["metadata"]["labels"] == labels
        assert (service["spec"]["clusterIP"], service["metadata"]["ownerReferences"]) == ("None", owners)
    assert job.conditions() == [CREATED, RUNNING]
    assert job.status().keys() == {"conditions", "replicaStatuses", "startTime"}
    selector = f"{LABEL}job-name=job,{LABEL}operator-name=pytorchjob-controller,{LABEL}replica-type=worker"
    assert job.status()["replicaStatuses"]["Worker"].get("selector") == (
        selector if kind == "PyTorchJob" else None
    )

    job.delete()
    job.has_pods({})
    job.has_services(())


@kinds()
def test_init_containers_and_the_default_restart_policy(job, kind):
    job.start(restart=None)

    added = {
        name: [(one["name"], one["image"], one["resources"]["requests"]) for one in containers]
        for name, pod in job.pods().items()
        if (containers := pod["spec"].get("initContainers"))
    }
    wait = ("init-pytorch", "alpine:3.10", {"cpu": "50m", "memory": "10Mi"})
    deliver = (
        "kubectl-delivery",
        KUBECTL_DELIVERY,
        {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"},
    )
    expected = {"PyTorchJob": {name: [wait] for name in WORKERS}, "MPIJob": {"job-launcher": [deliver]}}
    assert added == expected.get(kind, {})
    policies = {pod["spec"]["restartPolicy"] for pod in job.pods().values()}
    assert policies == {"OnFailure" if kind == "PyTorchJob" else "Never"}


@kinds("MPIJob")
def test_an_mpi_worker_without_a_command_sleeps(job):
    manifest = job.manifest()
    del manifest["spec"][job.field]["Worker"]["template"]["spec"]["containers"][0]["command"]
    job.run(manifest)

    worker = job.pods()["job-worker-0"]["spec"]["containers"][0]
    assert [*worker["command"], *worker["args"]] == ["sleep", "365d"]


@kinds("PyTorchJob")
@pytest.mark.parametrize(("processes", "world"), [(None, "3"), ("4", "12")])
def test_the_variables_of_pytorch(job, processes, world):
    manifest = job.manifest(spec={"nprocPerNode": processes} if processes else {})
    master = manifest["spec"][job.field]["Master"]["template"]["spec"]["containers"][0]
    master["ports"] = [{"name": "pytorchjob-port", "containerPort": 1234}]
    job.run(manifest)

    for rank, pod in enumerate(job.everyone):
        assert job.env(pod) == {
            "PYTHONUNBUFFERED": "1",
            **dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), "job-master-0"),
            **dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), "1234"),
            **dict.fromkeys(("RANK", "PET_NODE_RANK"), str(rank)),
            "WORLD_SIZE": world,
            "PET_NNODES": "3",
            "PET_NPROC_PER_NODE": processes or "auto",
        }


@kinds("PyTorchJob")
@pytest.mark.parametrize(
    ("policy", "variables"),
    [
        ({}, {}),
        (
            {"minReplicas": 1, "maxReplicas": 4, "nProcPerNode": 8, "maxRestarts": 5, "rdzvId": "run"},
            {"NNODES": "1:4", "NPROC_PER_NODE": "8", "MAX_RESTARTS": "5", "RDZV_ID": "run"},
        ),
        (
            {
                "rdzvBackend": "etcd",
                "rdzvHost": "db",
                "rdzvPort": 1,
                "rdzvConf": [{"key": "a", "value": "b"}],
            },
            {"RDZV_BACKEND": "etcd", "RDZV_ENDPOINT": "db:1", "RDZV_CONF": "a=b"},
        ),
    ],
)
def test_an_elastic_job_meets_at_its_first_worker_and_succeeds_with_any(job, policy, variables):
    job.start(roles={"Worker": 2}, spec={"elasticPolicy": policy})

    usual = {
        "NNODES": "2:2",
        "NPROC_PER_NODE": "auto",
        "RDZV_BACKEND": "c10d",
        "RDZV_ENDPOINT": "job-worker-0:23456",
    }
    expected = {f"PET_{name}": value for name, value in (usual | variables).items()}
    assert job.env("job-worker-1") == expected | {"PYTHONUNBUFFERED": "1"}
    pods = job.pods()
    assert [name for name in pods if f"{LABEL}job-role" in pods[name]["metadata"]["labels"]] == [
        "job-worker-0"
    ]
    assert not any("initContainers" in pod["spec"] for pod in pods.values())
    job.finish("job-worker-1")
    job.reaches("Succeeded")


@kinds("TFJob")
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_variable_of_tensorflow(job, dynamic):
    job.start(roles={"PS": 1, "Worker": 2}, spec={"enableDynamicWorker": dynamic})

    ps, *workers = (f"{name}.{job.namespace}.svc:2222" for name in ("job-ps-0", *WORKERS))
    assert json.loads(job.env("job-worker-1")["TF_CONFIG"]) == {
        "cluster": {"ps": [ps], "worker": {"1": workers[1]} if dynamic else workers},
        "task": {"type": "worker", "index": 1},
        **({} if dynamic else {"environment": "cloud"}),
    }


@kinds("TFJob")
def test_a_lone_tensorflow_replica_is_told_of_no_cluster(job):
    job.start(roles={"Worker": 1})

    assert job.env("job-worker-0") == {}


@kinds("XGBoostJob")
def test_the_variables_of_xgboost(job):
    job.start()

    for rank, pod in enumerate(job.everyone):
        assert job.env(pod) == {
            "PYTHONUNBUFFERED": "1",
            "MASTER_ADDR": "job-master-0",
            "WORKER_ADDRS": ",".join(WORKERS),
            **dict.fromkeys(("MASTER_PORT", "WORKER_PORT"), "9999"),
            "WORLD_SIZE": "3",
            "RANK": str(rank),
        }


@kinds("TFJob", "MPIJob")
def test_fewer_replicas_take_away_the_last(job):
    job.start(spec={"enableDynamicWorker": True} if job.kind == "TFJob" else {})
    job.change({job.field: {"Worker": {"replicas": 1}}})

    job.has_pods(running(job.leader, "job-worker-0"))
    job.has_services((job.leader, "job-worker-0"))


@kinds("PyTorchJob")
def test_a_job_that_another_controller_manages_is_left_alone(job):
    other = job.manifest(managedBy="kueue.x-k8s.io/multikueue")
    other["metadata"]["name"] = "other"
    job.create(other)
    job.start(managedBy="kubeflow.org/training-operator")

    job.has_pods(running(*job.everyone))
    assert "status" not in job.api.get(job.resource, "other", job.namespace)


@kinds("PyTorchJob", "TFJob")
def test_a_namesakes_services_hold_up_only_a_tfjobs_status(job, kind):
    job.start()
    job.has_services(job.everyone)
    for name in job.everyone:
        job.hold(SERVICE, name)
    job.delete()
    job.has_pods({})

    uid = job.create(job.manifest())["metadata"]["uid"]
    job.has_pods(running(*job.everyone))
    if kind == "TFJob":
        assert job.status() == {}
    else:
        job.reaches("Running")
    for name in job.everyone:
        job.hold(SERVICE, name, False)
    job.reaches("Running")
    eventually(
        lambda: [one["metadata"]["ownerReferences"][0]["uid"] for one in job.services().values()] == [uid] * 3
    )


# How a job ends.


@on_real_kubelets_too
@kinds()
def test_the_leader_decides_success_and_the_workers_stay(job, kind):
    job.start()
    job.finish(job.leader)

    # Workers that still run are counted as having succeeded, or for MPI not at all.
    job.has_counts(
        {job.leader_role: {"succeeded": 1}, "Worker": {} if kind == "MPIJob" else {"succeeded": 2}}
    )
    assert job.conditions() == [CREATED, STOPPED, ("Succeeded", "True", "Succeeded")]
    assert job.status()["startTime"] <= job.status()["completionTime"]
    job.has_pods({job.leader: "Succeeded"} | running(*WORKERS))
    job.has_services(job.everyone)


@pytest.mark.parametrize(
    ("kind", "spec", "needs_all"),
    [("PyTorchJob", {}, True), ("TFJob", {}, False), ("TFJob", {"successPolicy": "AllWorkers"}, True)],
)
def test_without_a_leader_the_workers_decide_success(job, spec, needs_all):
    job.start(roles={"Worker": 2}, spec=spec)
    job.finish("job-worker-0")

    if needs_all:
        job.has_counts({"Worker": {"active": 1, "succeeded": 1}})
        assert job.conditions() == [CREATED, RUNNING]
        job.finish("job-worker-1")
    job.reaches("Succeeded")


@kinds()
@pytest.mark.parametrize("who", ["leader", "worker"])
def test_any_failed_pod_fails_the_job_and_the_others_stay(job, kind, who):
    job.start()
    job.finish(victim := job.leader if who == "leader" else "job-worker-1", 1)

    job.reaches("Failed")
    assert job.conditions() == [CREATED, STOPPED, MPI_FAILED if kind == "MPIJob" else FAILED]
    if who == "leader":
        assert job.counts() == {
            job.leader_role: {"failed": 1},
            "Worker": {} if kind == "MPIJob" else {"active": 2},
        }
    else:
        assert job.counts() == {job.leader_role: {"active": 1}, "Worker": {"active": 1, "failed": 1}}
    assert "completionTime" in job.status()
    job.has_pods(running(*job.everyone) | {victim: "Failed"})
    job.has_services(job.everyone)


@kinds("PyTorchJob", "TFJob", "XGBoostJob")
def test_exit_code_retries_signals_only(job, kind):
    job.start("ExitCode")
    first = job.pods()["job-worker-0"]
    assert first["spec"]["restartPolicy"] == "Never"
    job.finish("job-worker-0", 137)
    job.replaces(first)
    job.has_counts({job.leader_role: {"active": 1}, "Worker": {"active": 2}})
    assert job.conditions() == [CREATED, RUNNING]

    job.finish("job-worker-0", 1)
    job.reaches("Failed")
    assert job.conditions() == [CREATED, STOPPED, FAILED]
    assert ("completionTime" in job.status()) == (kind == "TFJob")


@kinds("MPIJob")
def test_exit_code_leaves_an_mpijob_restarting_for_good(job):
    job.start("ExitCode")
    job.finish(job.leader, 137)

    job.reaches("Restarting")
    assert job.conditions() == [CREATED, ("Restarting", "True", "Restarting")]
    job.has_pods({job.leader: "Failed"} | running(*WORKERS))


@on_real_kubelets_too
@kinds()
def test_the_backoff_limit_counts_container_restarts(job):
    job.start("OnFailure", backoffLimit=1)
    job.finish("job-worker-1", 1)

    assert "backoff limit" in job.reaches("Failed")["message"]
    assert job.conditions() == [CREATED, STOPPED, FAILED]
    assert job.counts() == {job.leader_role: {"active": 1}, "Worker": {"active": 2}}
    assert "completionTime" in job.status()
    job.has_pods(running(*job.everyone))
    job.has_services(job.everyone)


@kinds("PyTorchJob")
def test_a_backoff_limit_of_zero_takes_the_blame_from_a_failed_pod(job):
    job.start(backoffLimit=0)
    job.finish("job-worker-1", 1)

    assert "backoff limit" in job.reaches("Failed")["message"]
    assert job.counts() == {"Master": {"active": 1}, "Worker": {"active": 2}}


@kinds("PyTorchJob")
def test_at_the_backoff_limit_the_pods_are_deleted_before_the_job_fails(job):
    job.start("OnFailure", backoffLimit=1, cleanPodPolicy="Running", shutdown=20)
    job.finish("job-worker-1", 1)

    job.reaches("Failed")
    assert ["deletionTimestamp" in pod["metadata"] for pod in job.pods().values()] == [True] * 3
    assert job.services() == {}


@kinds()
def test_a_deadline_is_noticed_only_when_something_changes(job):
    job.start()
    job.change({"runPolicy": {"activeDeadlineSeconds": (seconds := int(_age(job) + 1.5))}})
    eventually(lambda: _age(job) > seconds + 0.3)
    assert job.conditions() == [CREATED, RUNNING]

    job.api.patch(POD, job.leader, job.namespace, {"metadata": {"labels": {"any": "change"}}})
    assert "longer than specified deadline" in job.reaches("Failed")["message"]
    assert job.conditions() == [CREATED, STOPPED, FAILED]
    assert "completionTime" in job.status()
    job.has_pods(running(*job.everyone))


def _age(job):
    return time.time() - epoch(job.status()["startTime"])


@kinds()
@pytest.mark.parametrize("policy", ["Running", "All"])
def test_the_clean_pod_policy_takes_services_with_their_pods(job, policy):
    job.start(cleanPodPolicy=policy)
    job.finish(job.leader)

    job.reaches("Succeeded")
    left = {job.leader: "Succeeded"} if policy == "Running" else {}
    job.has_pods(left)
    job.has_services(left)


@kinds("PyTorchJob", "MPIJob")
def test_a_finished_job_is_deleted_after_its_time_to_live(job):
    job.start(ttlSecondsAfterFinished=1)
    job.finish(job.leader)

    job.has_pods({})
    assert job.api.find(job.resource, "job", job.namespace) is None


# Suspension and eviction.


@kinds()
def test_suspending_deletes_the_pods_and_resuming_makes_them_again(job):
    job.start()
    started = job.status()["startTime"]
    job.change({"runPolicy": {"suspend": True}})

    job.reaches("Suspended")
    job.has_pods({})
    job.has_services(())
    assert job.conditions() == [
        CREATED,
        ("Running", "False", "Suspended"),
        ("Suspended", "True", "Suspended"),
    ]
    assert (job.counts(), job.status()["startTime"]) == ({job.leader_role: {}, "Worker": {}}, started)

    eventually(lambda: _age(job) > 1)
    job.change({"runPolicy": {"suspend": False}})
    job.has_counts({job.leader_role: {"active": 1}, "Worker": {"active": 2}})
    job.has_services(job.everyone)
    assert job.conditions() == [CREATED, ("Suspended", "False", "Resumed"), RUNNING]
    assert job.status()["startTime"] > started


@kinds()
def test_a_job_that_is_created_suspended_has_not_started(job):
    job.create(job.manifest(suspend=True))

    job.reaches("Suspended")
    assert job.conditions() == [CREATED, ("Suspended", "True", "Suspended")]
    assert (job.status().keys(), job.pods()) == ({"conditions"}, {})


@on_real_kubelets_too
@pytest.mark.parametrize(
    ("kind", "restart"),
    [
        ("PyTorchJob", "Never"),
        ("TFJob", "Never"),
        ("TFJob", "OnFailure"),
        ("TFJob", "ExitCode"),
        ("XGBoostJob", "OnFailure"),
    ],
)
def test_an_eviction_fails_the_job_and_leaves_the_survivors(job, restart):
    job.start(restart, shutdown=1)
    job.evict("job-worker-0")

    job.reaches("Failed")
    assert job.conditions() == [CREATED, STOPPED, FAILED]
    assert job.counts() == {job.leader_role: {"active": 1}, "Worker": {"active": 1, "failed": 1}}
    job.has_pods(running(job.leader, "job-worker-1"))
    job.has_services(job.everyone)


@on_real_kubelets_too
@pytest.mark.parametrize(
    ("kind", "restart"), [("PyTorchJob", "OnFailure"), ("PyTorchJob", "ExitCode"), ("XGBoostJob", "ExitCode")]
)
def test_an_evicted_pod_is_replaced_under_its_name_and_keeps_its_service(job, restart):
    job.start(restart, shutdown=1, backoffLimit=1)
    job.has_services(job.everyone)
    pod, service = job.pods()[job.leader], job.services()[job.leader]
    job.evict(job.leader)

    job.reaches("Restarting")
    job.replaces(pod)
    job.has_counts({"Master": {"active": 1}, "Worker": {"active": 2}})
    assert job.conditions() == [CREATED, RUNNING]
    assert job.services()[job.leader]["metadata"]["uid"] == service["metadata"]["uid"]


@on_real_kubelets_too
@kinds("MPIJob")
def test_an_evicted_mpi_worker_fails_the_job_if_it_is_seen_to_have_failed(job):
    job.start()
    job.hold(POD, "job-worker-0")
    job.evict("job-worker-0")

    job.reaches("Failed")
    assert job.conditions() == [CREATED, STOPPED, MPI_FAILED]
    assert job.counts() == {"Launcher": {"active": 1}, "Worker": {"active": 1, "failed": 1}}


@kinds("MPIJob")
def test_a_terminating_mpi_worker_is_active_and_one_that_vanishes_is_replaced(job):
    job.start(shutdown=20)
    pod = job.pods()["job-worker-0"]
    job.evict("job-worker-0")
    job.api.delete(POD, "job-worker-0", job.namespace, grace=0)

    job.replaces(pod)
    job.has_counts({"Launcher": {"active": 1}, "Worker": {"active": 2}})
    assert job.conditions() == [CREATED, RUNNING]
