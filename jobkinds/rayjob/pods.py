"""The pods that KubeRay makes for a RayJob, with the containers that it adds at their default sizes."""

from copy import deepcopy
from typing import Any

from jobkinds.gang import InvalidJob, Json, PodSet
from jobkinds.limits import MAX_ROLES
from jobkinds.podshape import ENVIRONMENT, Fields, container_resources, pod_template
from jobkinds.shapes import Required, at_most, flag, one_of, short_text, shown, text, whole
from jobkinds.sizing import podset, role_name

HEAD, SUBMITTER = "head", "submitter"
SUBMITTER_CONTAINER, AUTOSCALER, WAITS_FOR_HEAD = "ray-job-submitter", "autoscaler", "wait-gcs-ready"
CLUSTER = "spec.rayClusterSpec"

_GROUP: Fields = {
    "groupName": Required(role_name),
    **{name: whole() for name in ("replicas", "minReplicas", "maxReplicas", "numOfHosts")},
    "suspend": flag,
    "template": Required(pod_template),
}
_CLUSTER: Fields = {
    "headGroupSpec": Required({"template": Required(pod_template)}),
    "workerGroupSpecs": at_most(MAX_ROLES, [_GROUP]),
    "enableInTreeAutoscaling": flag,
    "autoscalerOptions": {
        "resources": container_resources,
        "image": text,
        "securityContext": {},
        **ENVIRONMENT,
    },
    "authOptions": {"secretName": short_text},
}
SHAPE: Fields = {
    "rayClusterSpec": _CLUSTER,
    "clusterSelector": {},
    "submissionMode": one_of("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"),
    "submitterPodTemplate": pod_template,
    **{name: whole() for name in ("activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished")},
    "shutdownAfterJobFinishes": flag,
    "suspend": flag,
}


def templates(spec: Json) -> dict[str, tuple[str, Json]]:
    """By role, each template of a conformed spec and its path. It writes out the default submitter's."""
    if spec.get("clusterSelector"):
        problem = "borrows a RayCluster that exists already, and the fleet has none to lend"
        raise InvalidJob("spec.clusterSelector", problem, "describe the cluster in spec.rayClusterSpec")
    if "rayClusterSpec" not in spec:
        raise InvalidJob(CLUSTER, "is missing", "add it, or check its spelling and indentation")
    found = {HEAD: (f"{CLUSTER}.headGroupSpec.template", spec["rayClusterSpec"]["headGroupSpec"]["template"])}
    for index, group in enumerate(spec["rayClusterSpec"].get("workerGroupSpecs", ())):
        name, path = group["groupName"], f"{CLUSTER}.workerGroupSpecs[{index}]"
        if name.lower() in (SUBMITTER, *map(str.lower, found)):
            raise InvalidJob(f"{path}.groupName", f"{shown(name)} is another role's name", "rename the group")
        found[name] = f"{path}.template", group["template"]
    if (spec.get("submissionMode") or "K8sJobMode") == "K8sJobMode":
        usual = {"spec": {"containers": [_submitter(found[HEAD][1])], "restartPolicy": "Never"}}
        found[SUBMITTER] = "spec.submitterPodTemplate", spec.setdefault("submitterPodTemplate", usual)
    return found


def podsets(name: str, spec: Json) -> list[PodSet]:
    """For a conformed spec, which is changed."""
    found, cluster = templates(spec), spec["rayClusterSpec"]
    path, head = found[HEAD]
    head["spec"]["containers"] += _head_sidecars(spec, head)
    roles = [podset(HEAD, path, 1, head, _labels("head", "headgroup"), leader=True)]
    for group in cluster.get("workerGroupSpecs", ()):
        role, (path, template) = group["groupName"], found[group["groupName"]]
        waits = {"name": WAITS_FOR_HEAD, "resources": _sized(cpu="200m", memory="256Mi")}
        template["spec"].setdefault("initContainers", []).append(waits)
        count, traits = _group_size(group, cluster.get("enableInTreeAutoscaling", False), path)
        roles.append(podset(role, path, count, template, _labels("worker", role), **traits))
    if SUBMITTER in found:
        path, template = found[SUBMITTER]
        # Its replacement finds the job running, and only follows its log.
        labels = {"ray.io/originated-from-cr-name": name}
        roles.append(podset(SUBMITTER, path, 1, template, labels, min_count=0, follows=True))
    return roles


def _group_size(group: Json, autoscaled: bool, path: str) -> tuple[int, dict[str, Any]]:
    """Without an autoscaler a group is rigid, since the job would wait for a worker that found no room."""
    least, most, hosts = (
        group.get("minReplicas", 0),
        group.get("maxReplicas", 2**31 - 1),
        group.get("numOfHosts"),
    )
    if least > most:
        field = f"{path.removesuffix('template')}minReplicas"
        raise InvalidJob(field, "is above maxReplicas", "lower it, or raise that")
    hosts = 0 if group.get("suspend") else hosts or 1
    count = min(max(group.get("replicas", 0), least), most) * hosts
    return count, {"elastic": True, "min_count": least * hosts} if autoscaled and least < most else {}


def _head_sidecars(spec: Json, head: Json) -> list[Json]:
    cluster = spec["rayClusterSpec"]
    sidecars = [_submitter(head)] if spec.get("submissionMode") == "SidecarMode" else []
    if cluster.get("enableInTreeAutoscaling"):
        options = cluster.get("autoscalerOptions", {})
        own = {
            key: deepcopy(options[key])
            for key in ("resources", "securityContext", *ENVIRONMENT)
            if key in options
        }
        sidecars.append({"name": AUTOSCALER, "resources": _sized(cpu="500m", memory="512Mi"), **own})
    return sidecars


def _submitter(head: Json) -> Json:
    resources = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
    image = {key: value for key, value in head["spec"]["containers"][0].items() if key == "image"}
    return {"name": SUBMITTER_CONTAINER, **image, "resources": resources}


def _sized(**amounts: str) -> Json:
    return {"requests": dict(amounts), "limits": dict(amounts)}


def _labels(node_type: str, group: str) -> dict[str, str]:
    return {"ray.io/is-ray-node": "yes", "ray.io/node-type": node_type, "ray.io/group": group}
