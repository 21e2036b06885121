"""The simulated KubeRay's controller of RayClusters, which keeps a head and each group's workers."""

import secrets
from copy import deepcopy

from dispatcher.kube.errors import Json
from dispatcher.sandbox.simulation.objects import deleting, finished, owned_by, phase
from dispatcher.sandbox.simulation.operator import Operator
from dispatcher.sandbox.simulation.ray_program import CLUSTER, NODE_TYPE

KEEPS_HEAD_DOWN = "ray.io/disable-provisioned-head-restart"
_GROUP, _HEAD_GROUP = "ray.io/group", "headgroup"


class RayClusterOperator(Operator):
    def job_name(self, pod: Json) -> str | None:
        return pod["metadata"].get("labels", {}).get(CLUSTER)  # type: ignore[no-any-return]

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        spec, was_ready = job["spec"], status.get("state") == "ready"
        groups = {each["groupName"]: each for each in spec.get("workerGroupSpecs", ())}
        wanted = {_HEAD_GROUP: 1} | {name: _size(group) for name, group in groups.items()}
        keeps_head_down = was_ready and KEEPS_HEAD_DOWN in job["metadata"].get("annotations", {})
        for name, count in wanted.items():
            own = [pod for pod in pods.values() if pod["metadata"]["labels"][_GROUP] == name]
            if name == _HEAD_GROUP and keeps_head_down:
                continue
            named = groups.get(name, {}).get("scaleStrategy", {}).get("workersToDelete") or ()
            unwanted = [pod for pod in own if finished(pod) or pod["metadata"]["name"] in named]
            kept = [pod for pod in own if pod not in unwanted]
            # Under an autoscaler, it alone chooses the workers to delete.
            await self.delete_pods(
                [*unwanted, *(() if spec.get("enableInTreeAutoscaling") else kept[count:])]
            )
            for _ in range(0 if any(map(finished, own)) else count - len(kept)):
                await self.create_pod(_pod(job, name, groups.get(name, spec["headGroupSpec"])["template"]))
        running = [pod for pod in pods.values() if phase(pod) == "Running" and not deleting(pod)]
        workers = sum(pod["metadata"]["labels"][NODE_TYPE] == "worker" for pod in running)
        status |= {"desiredWorkerReplicas": sum(wanted.values()) - 1}
        status |= dict.fromkeys(("readyWorkerReplicas", "availableWorkerReplicas"), workers)
        if len(running) == len(pods) == sum(wanted.values()):
            status["state"] = "ready"


def sized(name: str, image: str | None, cpu: str, memory: str, limits: Json | None = None) -> Json:
    requests = {"cpu": cpu, "memory": memory}
    return {"name": name, "image": image, "resources": {"requests": requests, "limits": limits or requests}}


def _size(group: Json) -> int:
    replicas = min(
        max(group.get("replicas", 0), group.get("minReplicas", 0)), group.get("maxReplicas", 2**31)
    )
    return 0 if group.get("suspend") else int(replicas * group.get("numOfHosts", 1))


def _pod(cluster: Json, group: str, template: Json) -> Json:
    pod, meta = deepcopy(template), cluster["metadata"]
    spec, node_type = pod["spec"], "head" if group == _HEAD_GROUP else "worker"
    image, options = spec["containers"][0].get("image"), cluster["spec"].get("autoscalerOptions", {})
    if node_type == "worker":
        spec.setdefault("initContainers", []).append(sized("wait-gcs-ready", image, "200m", "256Mi"))
    elif cluster["spec"].get("enableInTreeAutoscaling"):
        own = {key: options[key] for key in ("image", "resources", "env") if key in options}
        spec["containers"].append(sized("autoscaler", image, "500m", "512Mi") | own)
    labels = {CLUSTER: meta["name"], NODE_TYPE: node_type, _GROUP: group, "ray.io/is-ray-node": "yes"}
    infix = "head" if node_type == "head" else f"{group}-worker"
    own = pod.get("metadata", {})
    where = {"name": f"{meta['name']}-{infix}-{secrets.token_hex(3)[:5]}", "namespace": meta["namespace"]}
    marks = {"labels": own.get("labels", {}) | labels, "ownerReferences": owned_by(cluster)}
    return pod | {"metadata": own | where | marks}
