"""Small manifests of every kind, and the real ones where they are at hand."""

import json
from pathlib import Path

import pytest

from dispatcher.manifests import load_manifests
from jobkinds import kind_of
from jobkinds.gang import InvalidJob
from jobkinds.inputs import among
from jobkinds.kind import RoleStamp, Stamp

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
EXAMPLES = sorted((ROOT / "examples" / "jobs").glob("*.yaml"))
needs_corpus = pytest.mark.skipif(not DATA.is_dir(), reason="the corpus of real manifests is absent")
BESIDE = []
"""The runtimes in the files that were read, and in the copies that were made. The last of a name counts."""

GPU = "nvidia.com/gpu"
MIB = 2**20
GATE = "fleet-dispatcher.dev/hand-over"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SPOT = {"key": "spot", "operator": "Exists"}
KUBEFLOW = {
    "PyTorchJob": ("pytorchReplicaSpecs", "pytorch"),
    "TFJob": ("tfReplicaSpecs", "tensorflow"),
    "XGBoostJob": ("xgbReplicaSpecs", "xgboost"),
    "MPIJob": ("mpiReplicaSpecs", "mpi"),
}


def container(name="main", requests=None, limits=None, **fields):
    return {"name": name, "image": "app", "resources": {"requests": requests, "limits": limits}, **fields}


def term(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def manifest(api_version, kind, spec, metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata or {"name": "job"}, "spec": spec}


def kubeflow(kind, roles, pod=None, *, version="v1", restart=None, metadata=None, **spec):
    field, name = KUBEFLOW[kind]
    template = {"spec": {"containers": [container(name)], **(pod or {})}}
    specs = {
        role: {"replicas": n, "restartPolicy": restart, "template": template} for role, n in roles.items()
    }
    return manifest(f"kubeflow.org/{version}", kind, {field: specs, **spec}, metadata)


def pytorch(pod=None, **options):
    return kubeflow("PyTorchJob", {"Master": 1, "Worker": 2}, pod, **options)


def batch(pod=None, *, metadata=None, **spec):
    template = {"spec": {"restartPolicy": "Never", "containers": [container()], **(pod or {})}}
    return manifest("batch/v1", "Job", {"template": template, **spec}, metadata)


def spark(conf=None, *, metadata=None, **spec):
    usual = {"type": "Scala", "sparkVersion": "3.5.5", "mainApplicationFile": "local:///app.jar"}
    spec = {**usual, "driver": {}, "executor": {}, "sparkConf": conf, **spec}
    return manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec, metadata)


def inputs_of(job):
    return kind_of(job).find_inputs(job, among(reversed(BESIDE)))


def gang(job):
    return kind_of(job).gang(job, inputs_of(job))


def roles(job):
    return {podset.role: podset for podset in gang(job).podsets}


def refusal(job):
    with pytest.raises(InvalidJob) as caught:
        gang(job)
    return caught.value


def stamp_for(job, gate=GATE):
    return Stamp(
        labels={"fleet-dispatcher.dev/attempt": "2"},
        env={"DISPATCHER_ATTEMPT": "2"},
        gate=gate,
        roles={
            role: RoleStamp({"fleet-dispatcher.dev/role": role}, (SPOT,), (term("tier", role),))
            for role in roles(job)
        },
    )


def copy_of(job, gate=GATE):
    copy, companions = kind_of(job).member_objects(job, stamp_for(job, gate), inputs_of(job))
    BESIDE.extend(companions)
    return copy


def job_in(path):
    (job,) = filter(kind_of, manifests := load_manifests(path))
    BESIDE.extend(each for each in manifests if each["kind"].endswith("Runtime"))
    return job


def corpus():
    """Each real manifest's path, with the gang that it should give."""
    index = DATA / "jobs" / "expected.json"
    listed = json.loads(index.read_text()) if index.exists() else {}
    return {DATA / "jobs" / name: expected for name, expected in listed.items()}
