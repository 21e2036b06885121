"""The pod and the Service that the Kubeflow training operator makes for each replica of a job."""

import copy

from dispatcher.kube.errors import Json
from dispatcher.sandbox.simulation.objects import owned_by
from dispatcher.sandbox.simulation.rendezvous import rendezvous_env
from dispatcher.sandbox.simulation.replica_roles import ReplicaRole

LABEL = "training.kubeflow.org/"

_DELIVER_KUBECTL = {
    "name": "kubectl-delivery",
    "image": "ghcr.io/kubeflow/training-v1/kubectl-delivery:latest",
    "imagePullPolicy": "IfNotPresent",
    "resources": {"limits": {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}},
}


def pod_for(job: Json, roles: list[ReplicaRole], role: ReplicaRole, index: int) -> Json:
    kind, template, has_leader = job["kind"], copy.deepcopy(role.template), roles[0].leads
    labels = _replica_labels(job, role, index)
    if role.leads or (not has_leader and kind != "PaddleJob" and (role.name, index) == ("Worker", 0)):
        labels[f"{LABEL}job-role"] = "master"
    policy = "Never" if role.restart_policy == "ExitCode" else role.restart_policy
    spec = template["spec"] | {"restartPolicy": policy}
    main, env = role.main_container(spec), rendezvous_env(job, roles, role, index)
    main["ports"] = role.ports
    for container in [main] if kind == "TFJob" else spec["containers"]:
        container["env"] = [*(container.get("env") or []), *env]
    if role.name == "Launcher" or (kind == "PyTorchJob" and role.name == "Worker" and has_leader):
        extra = _DELIVER_KUBECTL if role.name == "Launcher" else _wait_for_master(job)
        spec["initContainers"] = [*(spec.get("initContainers") or []), extra]
    if (kind, role.name) == ("MPIJob", "Worker") and not spec["containers"][0].get("command"):
        spec["containers"][0] |= {"command": ["sleep"], "args": ["365d"]}
    given = template.get("metadata") or {}
    metadata = _metadata(job, role.pods[index], (given.get("labels") or {}) | labels)
    metadata["annotations"] = given.get("annotations")
    metadata["finalizers"] = None if kind == "MPIJob" else given.get("finalizers")
    return {"metadata": metadata, "spec": spec}


def service_for(job: Json, role: ReplicaRole, index: int) -> Json:
    """It is headless and has its pod's name, so that name resolves once the pod is ready."""
    labels = _replica_labels(job, role, index)
    ports = [{"name": port.get("name"), "port": port["containerPort"]} for port in role.ports]
    spec = {"clusterIP": "None", "selector": labels, "ports": ports}
    return {"metadata": _metadata(job, role.pods[index], labels), "spec": spec}


def role_labels(job: Json, role: ReplicaRole) -> dict[str, str]:
    labels = {
        "job-name": job["metadata"]["name"],
        "operator-name": f"{job['kind'].lower()}-controller",
        "replica-type": role.name.lower(),
    }
    return {LABEL + name: value for name, value in labels.items()}


def _replica_labels(job: Json, role: ReplicaRole, index: int) -> dict[str, str]:
    return role_labels(job, role) | ({} if role.name == "Launcher" else {f"{LABEL}replica-index": str(index)})


def _metadata(job: Json, name: str, labels: dict[str, str]) -> Json:
    namespace = job["metadata"]["namespace"]
    return {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owned_by(job)}


def _wait_for_master(job: Json) -> Json:
    master = f"{job['metadata']['name']}-master-0"
    script = f"n=0; until nslookup {master}; do [ $((n += 1)) -lt 100 ] || exit 1; sleep 2; done"
    requests, limits = {"cpu": "50m", "memory": "10Mi"}, {"cpu": "100m", "memory": "20Mi"}
    return {
        "name": "init-pytorch",
        "image": "alpine:3.10",
        "command": ["sh", "-c", script],
        "resources": {"requests": requests, "limits": limits},
    }
