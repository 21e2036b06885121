import pytest

from jobkinds import KINDS, kind_of
from jobkinds.first_pods import first_pods
from tests import jobs


def pods_of(job):
    job["metadata"] |= {"namespace": "team", "uid": "1234"}
    kind = kind_of(job)
    return {pod.role: pod for pod in first_pods(kind, job, kind.gang(job))}


def mpi(version, **launcher):
    roles = {"Launcher": {"template": jobs.template("main", 0, **launcher)}}
    roles["Worker"] = {"replicas": 0, "template": jobs.template("main")}
    job = {"apiVersion": f"kubeflow.org/{version}", "kind": "MPIJob", "metadata": {"name": "mpi"}}
    return job | {"spec": {"mpiReplicaSpecs": roles}}


def test_a_kubeflow_pod_has_its_owner_and_labels_and_only_the_users_init_containers():
    own = [{"name": "fetch", "image": "fetch"}]
    worker = pods_of(jobs.pytorch(pod={"initContainers": own}, restart="ExitCode"))["Worker"].manifest
    metadata, spec = worker["metadata"], worker["spec"]
    assert (metadata["name"], spec["initContainers"], spec["restartPolicy"]) == (
        "train-worker-0",
        own,
        "Never",
    )
    assert metadata["labels"]["training.kubeflow.org/replica-index"] == "0"
    owner = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "train", "uid": "1234"}
    assert metadata["ownerReferences"] == [owner | {"controller": True}]


def test_an_indexed_jobs_pod_has_the_labels_that_the_api_server_generated():
    job = jobs.batch()
    job["spec"]["completionMode"] = "Indexed"
    job["spec"]["template"]["metadata"]["labels"] = {"batch.kubernetes.io/controller-uid": "1234"}
    pod = pods_of(job)["pod"].manifest
    assert {"batch.kubernetes.io/controller-uid", kind_of(job).index_label} < pod["metadata"]["labels"].keys()
    assert pod["spec"]["hostname"] == "batch-0"


@pytest.mark.parametrize(
    ("version", "owner", "account"), [("v1", "MPIJob", "mpi-launcher"), ("v2beta1", "Job", None)]
)
def test_a_launcher_may_mount_its_operators_volumes_and_no_others(version, owner, account):
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("mpi-job-config", "typo")]
    pods = pods_of(mpi(version, initContainers=[{"name": "wait", "image": "wait", "volumeMounts": mounts}]))
    assert list(pods) == ["Launcher"], "no Worker is ever made"
    metadata, spec = (pods["Launcher"].manifest[part] for part in ("metadata", "spec"))
    assert [each["name"] for each in spec["volumes"]] == ["mpi-job-config"]
    assert (metadata["ownerReferences"][0]["kind"], spec.get("serviceAccountName")) == (owner, account)


def test_sparks_pods_have_nothing_that_spark_would_have_made_right():
    job = jobs.spark()
    mounts = [{"name": "spark-conf-volume-driver", "mountPath": "/conf"}]
    job["spec"] |= {"sparkConfigMap": "spark.conf", "imagePullPolicy": "Always"}
    job["spec"]["driver"]["sidecars"] = [{"name": "side", "image": "side", "volumeMounts": mounts}]
    driver, executor = pods_of(job).values()
    main, side = driver.manifest["spec"]["containers"]
    assert (driver.manifest["spec"]["volumes"], side["volumeMounts"]) == ([], [])
    assert (main["image"], main["imagePullPolicy"], driver.guessed) == ("example.com/spark", "Always", False)
    assert (
        driver.manifest["metadata"]["labels"][KINDS.get(job["apiVersion"], job["kind"]).job_name_label] == ""
    )
    assert executor.manifest["metadata"]["ownerReferences"][0]["name"] == "etl-driver"


def test_what_is_unknown_of_a_spark_pod_is_marked_or_left_out():
    job = jobs.spark()
    del job["spec"]["image"]
    job["spec"]["sparkConf"] = {"spark.kubernetes.executor.podTemplateFile": "/pod.yaml"}
    assert {role: pod.guessed for role, pod in pods_of(job).items()} == {"driver": True}
