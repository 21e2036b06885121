"""The pod template that spark-submit gets for a role, with what the operator's webhook would add to the pod.

Nothing here comes from `jobkinds`, so that real Spark stays an independent check of it.
"""

from copy import deepcopy

from dispatcher.kube.errors import Json
from dispatcher.sandbox.simulation.objects import owned_by

_POD_SETTINGS = {
    "affinity": "affinity",
    "dnsConfig": "dnsConfig",
    "podSecurityContext": "securityContext",
    "priorityClassName": "priorityClassName",
    "schedulerName": "schedulerName",
    "shareProcessNamespace": "shareProcessNamespace",
    "terminationGracePeriodSeconds": "terminationGracePeriodSeconds",
}
_POD_LISTS = {
    "hostAliases": "hostAliases",
    "initContainers": "initContainers",
    "sidecars": "containers",
    "tolerations": "tolerations",
}
_SHARED_CONFIG = {"sparkConfigMap": "/etc/spark/conf", "hadoopConfigMap": "/etc/hadoop/conf"}


def container_name(role: str) -> str:
    return f"spark-kubernetes-{role}"


def pod_template(job: Json, role: str) -> Json:
    own, name = deepcopy(job["spec"].get(role, {})), container_name(role)
    template: Json = own.get("template", {})
    pod = template.setdefault("spec", {})
    pod["containers"] = pod.get("containers") or [{"name": name}]
    main = next((each for each in pod["containers"] if each.get("name") == name), pod["containers"][0])
    _change_pod(pod, own)
    _change_container(main, own)
    for volume, mount in _mounts(job["spec"], own):
        if volume not in pod.setdefault("volumes", []):
            pod["volumes"].append(volume)
        _append(main, "volumeMounts", [mount])
    if "hadoopConfigMap" in job["spec"]:
        _append(main, "env", [{"name": "HADOOP_CONF_DIR", "value": _SHARED_CONFIG["hadoopConfigMap"]}])
    # An executor's controller is its driver.
    _append(template.setdefault("metadata", {}), "ownerReferences", owned_by(job, role == "driver"))
    return template


def _change_pod(pod: Json, own: Json) -> None:
    pod.update({target: own[field] for field, target in _POD_SETTINGS.items() if own.get(field, "") != ""})
    for field, target in _POD_LISTS.items():
        _append(pod, target, own.get(field, []))
    pod["nodeSelector"] = pod.get("nodeSelector", {}) | own.get("nodeSelector", {})
    if own.get("hostNetwork"):
        pod |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}


def _change_container(main: Json, own: Json) -> None:
    main.update({field: own[field] for field in ("lifecycle", "securityContext") if field in own})
    for field in ("env", "envFrom", "ports"):
        _append(main, field, own.get(field, []))
    if (gpu := own.get("gpu")) and gpu["quantity"] > 0:
        main.setdefault("resources", {}).setdefault("limits", {})[gpu["name"]] = str(gpu["quantity"])


def _mounts(spec: Json, own: Json) -> list[tuple[Json, Json]]:
    """Each mount with its volume. A mount of an undeclared volume is dropped without a word."""
    volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
    mounts = [
        (volumes[each["name"]], each) for each in own.get("volumeMounts", ()) if each["name"] in volumes
    ]
    shared = [{"name": spec[field], "path": path} for field, path in _SHARED_CONFIG.items() if field in spec]
    for config in (*shared, *own.get("configMaps", ())):
        name = f"{config['name']}-vol"[:63]
        mount = {"name": name, "mountPath": config["path"], "readOnly": True}
        mounts.append(({"name": name, "configMap": {"name": config["name"]}}, mount))
    return mounts


def _append(holder: Json, field: str, items: list[Json]) -> None:
    if items:
        holder[field] = [*holder.get(field, ()), *items]
