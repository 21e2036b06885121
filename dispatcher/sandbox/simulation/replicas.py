"""The pods that the Kubeflow training operator makes of a job. Written apart from jobkinds, to check it."""

import copy
from dataclasses import dataclass

from dispatcher.kube.errors import Json
from dispatcher.sandbox.simulation.objects import owned_by

LABEL = "training.kubeflow.org/"

# Kind: the field of its roles, and the roles, leaders first.
_KINDS = {
    "PyTorchJob": ("pytorchReplicaSpecs", ("Master", "Worker")),
    "TFJob": ("tfReplicaSpecs", ("Chief", "Master", "PS", "Worker", "Evaluator")),
    "XGBoostJob": ("xgbReplicaSpecs", ("Master", "Worker")),
    "MPIJob": ("mpiReplicaSpecs", ("Launcher", "Worker")),
}
_WAIT_FOR_MASTER = {
    "name": "init-pytorch",
    "image": "alpine:3.10",
    "resources": {"requests": {"cpu": "50m", "memory": "10Mi"}, "limits": {"cpu": "100m", "memory": "20Mi"}},
}
_DELIVER_KUBECTL = {
    "name": "kubectl-delivery",
    "image": "kubeflow/kubectl-delivery:latest",
    "resources": {"limits": {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}},
}


@dataclass(frozen=True)
class ReplicaRole:
    name: str
    pods: tuple[str, ...]
    restart_policy: str
    template: Json

    @property
    def leads(self) -> bool:
        return self.name in ("Master", "Chief", "Launcher")


def roles_of(job: Json) -> list[ReplicaRole]:
    kind, (field, names) = job["kind"], _KINDS[job["kind"]]
    specs = {name.lower(): spec for name, spec in job["spec"][field].items()}
    roles = []
    for name in names:
        if spec := specs.get(name.lower()):
            count = spec.get("replicas", 0 if (kind, name) == ("MPIJob", "Worker") else 1)
            stem = f"{job['metadata']['name']}-{name.lower()}"
            pods = (stem,) if name == "Launcher" else tuple(f"{stem}-{index}" for index in range(count))
            policy = spec.get("restartPolicy") or ("OnFailure" if kind == "PyTorchJob" else "Never")
            roles.append(ReplicaRole(name, pods, policy, spec["template"]))
    return roles


def pod_for(job: Json, role: ReplicaRole, index: int, has_leader: bool) -> Json:
    kind, template = job["kind"], copy.deepcopy(role.template)
    labels = {
        "job-name": job["metadata"]["name"],
        "operator-name": f"{kind.lower()}-controller",
        "replica-type": role.name.lower(),
    }
    if role.name != "Launcher":
        labels["replica-index"] = str(index)
    if role.leads or (kind == "TFJob" and not has_leader and (role.name, index) == ("Worker", 0)):
        labels["job-role"] = "master"
    policy = "Never" if role.restart_policy == "ExitCode" else role.restart_policy
    spec = template["spec"] | {"restartPolicy": policy}
    if role.name == "Launcher" or (kind == "PyTorchJob" and role.name == "Worker" and has_leader):
        extra = _DELIVER_KUBECTL if role.name == "Launcher" else _WAIT_FOR_MASTER
        spec["initContainers"] = [*(spec.get("initContainers") or []), extra]
    given = template.get("metadata") or {}
    metadata = {
        "name": role.pods[index],
        "namespace": job["metadata"]["namespace"],
        "labels": (given.get("labels") or {}) | {LABEL + name: value for name, value in labels.items()},
        "annotations": given.get("annotations"),
        "finalizers": given.get("finalizers"),
        "ownerReferences": owned_by(job),
    }
    return {"metadata": metadata, "spec": spec}
