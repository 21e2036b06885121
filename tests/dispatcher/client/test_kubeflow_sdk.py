"""Jobs made with Kubeflow's own SDKs against the hub."""

import os
import shutil
import subprocess

import pytest

from dispatcher.api import names
from dispatcher.kube.resource import NAMESPACE
from dispatcher.sandbox.description import CLUSTER_TRAINING_RUNTIME
from tests.jobs import runtime, step

UV = os.environ.get("UV") or shutil.which("uv")
# It needs an environment of its own: beside our version of `kubernetes`, it sends fields in snake case.
PACKAGES = ("--with", "kubeflow-training==1.9.3", "--with", "kubernetes==33.1.0")
NOTEBOOK = """
import sys
from kubeflow.training import TrainingClient

client = TrainingClient(config_file=sys.argv[1], namespace=sys.argv[2])
client.create_job(name="sdk", base_image="example.com/train", num_workers=2, resources_per_worker={"gpu": 4})
client.wait_for_job_conditions("sdk", expected_conditions={"Running"}, wait_timeout=60, polling_interval=1)
print("running", flush=True)
job = client.wait_for_job_conditions("sdk", wait_timeout=60, polling_interval=1)
print(job.status.replica_statuses["Master"].succeeded)
client.delete_job("sdk")
"""
TRAINER_NOTEBOOK = """
import sys
from kubeflow.trainer import CustomTrainer, KubernetesBackendConfig, TrainerClient

def train():
    print("training")

client = TrainerClient(KubernetesBackendConfig(config_file=sys.argv[1], namespace=sys.argv[2]))
name = client.train(trainer=CustomTrainer(func=train, num_nodes=2, resources_per_node={"gpu": 4}))
print(name, flush=True)
job = client.wait_for_job_status(name, timeout=60, polling_interval=1)
print(job.status, job.num_nodes, job.steps, list(client.get_job_logs(name)))
client.delete_job(name)
"""
pytestmark = pytest.mark.skipif(not UV, reason="an SDK's environment is made by uv")


def test_the_sdk_submits_and_waits(user):
    user.hub.patch(NAMESPACE, user.namespace, None, {"metadata": {"labels": {names.QUEUE: "default"}}})
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    job["metadata"] = {"name": "sdk", "namespace": user.namespace}
    python = [UV, "run", "--quiet", "--isolated", "--no-project", *PACKAGES, "python"]
    command = [*python, "-c", NOTEBOOK, user.fleet.kubeconfig(), user.namespace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as notebook:
        assert notebook.stdout.readline() == "running\n"
        user.submitted.append(job := user.job(job))
        user.fleet.finish(user.reaches(job, "Running").cluster, user.namespace, "sdk-master-0")
        assert notebook.stdout.read() == "1\n"
    assert notebook.returncode == 0


def test_the_trainer_client_submits_and_waits_for_the_result(user, tmp_path):
    user.hub.patch(NAMESPACE, user.namespace, None, {"metadata": {"labels": {names.QUEUE: "default"}}})
    metadata = {"labels": {"trainer.kubeflow.org/framework": "torch"}}
    user.create(CLUSTER_TRAINING_RUNTIME, "torch-distributed", metadata=metadata, spec=runtime(step("node")))
    # The SDK reads the function's source.
    (script := tmp_path / "notebook.py").write_text(TRAINER_NOTEBOOK)
    python = [UV, "run", "--quiet", "--isolated", "--no-project", "--with", "kubeflow==0.5.0", "python"]
    command = [*python, script, user.fleet.kubeconfig(), user.namespace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as notebook:
        job = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob"}
        job["metadata"] = {"name": notebook.stdout.readline().strip(), "namespace": user.namespace}
        user.submitted.append(job := user.job(job))
        assert user.finish(job).placement.pod_count == 2
        assert notebook.stdout.read() == "Complete 2 [] []\n"
    assert notebook.returncode == 0
