"""The shape of the parts of a pod template that sizing, planning and copying read."""

from typing import Any

from jobkinds.gang import InvalidJob, Json
from jobkinds.quantity import parse_quantity
from jobkinds.resources import CPU
from jobkinds.shapes import Required, Shape, conform, flag, invalid, one_of, text, text_map, whole

Fields = dict[str, Shape]


def amount_of(name: str, quantity: Any, path: str) -> int:
    """Parses the quantity of a named resource. Raises InvalidJob."""
    is_device = "/" in name
    example = "2 or 500m" if name == CPU else "a whole number" if is_device else "512Mi or 4Gi"
    try:
        amount = parse_quantity(name, quantity)
    except ValueError as error:
        raise invalid(path, quantity, str(error), f"write it as {example}") from None
    if is_device and parse_quantity(CPU, quantity) % 1000:
        raise InvalidJob(path, f"{quantity} is a fraction of a device", "ask for a whole number")
    return amount


def _quantities(value: Any, path: str) -> Json:
    quantities = conform(value, {}, path)
    for name, quantity in quantities.items():
        amount_of(name, quantity, f"{path}[{name}]")
    # A CRD takes a quantity as an integer or as text, so a member would refuse a bare 0.5.
    return {name: str(item) if isinstance(item, float) else item for name, item in quantities.items()}


def _resources(value: Any, path: str) -> Any:
    resources = conform(value, {"requests": _quantities, "limits": _quantities}, path)
    for name, limit in resources.get("limits", {}).items():
        request = resources.get("requests", {}).get(name, 0)
        if parse_quantity(name, request) > parse_quantity(name, limit):
            problem = f"{request} is above the limit of {limit}"
            raise InvalidJob(f"{path}.requests[{name}]", problem, "lower the request or raise the limit")
    return resources


def _no_node_name(value: Any, path: str) -> Any:
    if text(value, path):
        remedy = "remove it, or use a nodeSelector on kubernetes.io/hostname"
        raise InvalidJob(path, "bypasses the scheduler, so no room can be found or held", remedy)
    return value


def _requirements(*operators: str) -> Shape:
    return [{"key": Required(text), "operator": Required(one_of(*operators)), "values": [text]}]


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_SELECTOR: Fields = {"matchLabels": text_map, "matchExpressions": _requirements(*_OPERATORS)}
_NODE_TERM: Fields = {
    "matchExpressions": _requirements(*_OPERATORS, "Gt", "Lt"),
    "matchFields": _requirements("In", "NotIn"),
}
_POD_TERM: Fields = {
    "topologyKey": Required(text),
    "labelSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    "namespaces": [text],
    "matchLabelKeys": [text],
    "mismatchLabelKeys": [text],
}
_POD_AFFINITY: Fields = {
    _REQUIRED: [_POD_TERM],
    _PREFERRED: [{"weight": Required(whole()), "podAffinityTerm": Required(_POD_TERM)}],
}
AFFINITY: Fields = {
    "nodeAffinity": {
        _REQUIRED: {"nodeSelectorTerms": Required([_NODE_TERM])},
        _PREFERRED: [{"weight": Required(whole()), "preference": Required(_NODE_TERM)}],
    },
    "podAffinity": _POD_AFFINITY,
    "podAntiAffinity": _POD_AFFINITY,
}
_SPREAD: Fields = {
    "maxSkew": Required(whole(1)),
    "topologyKey": Required(text),
    "whenUnsatisfiable": Required(one_of("DoNotSchedule", "ScheduleAnyway")),
    "labelSelector": _SELECTOR,
    "matchLabelKeys": [text],
    "minDomains": whole(1),
    "nodeAffinityPolicy": one_of("Honor", "Ignore"),
    "nodeTaintsPolicy": one_of("Honor", "Ignore"),
}
TOLERATION: Fields = {
    **dict.fromkeys(("key", "operator", "value", "effect"), text),
    "tolerationSeconds": whole(-(2**63)),
}

_NAMED: Fields = {"name": text, "optional": flag}
SECRET_REF_VOLUMES = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
VOLUME: Fields = {
    "name": Required(text),
    "configMap": _NAMED,
    "secret": {"secretName": text, "optional": flag},
    "projected": {"sources": [{"configMap": _NAMED, "secret": _NAMED}]},
    "persistentVolumeClaim": {"claimName": Required(text)},
    "csi": {"nodePublishSecretRef": _NAMED},
    "azureFile": {"secretName": text},
    **{source: {"secretRef": _NAMED} for source in SECRET_REF_VOLUMES},
}
ENVIRONMENT: Fields = {
    "env": [
        {
            "name": Required(text),
            "value": text,
            "valueFrom": {"configMapKeyRef": _NAMED, "secretKeyRef": _NAMED},
        }
    ],
    "envFrom": [{"configMapRef": _NAMED, "secretRef": _NAMED}],
}
_PORT = whole(0, 65535)
PORT: Fields = {"name": text, "containerPort": _PORT, "hostPort": _PORT, "hostIP": text, "protocol": text}
CONTAINER: Fields = {
    "name": Required(text),
    "image": text,
    "command": [text],
    "args": [text],
    "resources": _resources,
    "ports": [PORT],
    "restartPolicy": text,
    **ENVIRONMENT,
}
METADATA: Fields = {"labels": text_map, "annotations": text_map}
POD_SPEC: Fields = {
    "containers": [CONTAINER],
    "initContainers": [CONTAINER],
    "resources": _resources,
    "overhead": _quantities,
    "nodeName": _no_node_name,
    "nodeSelector": text_map,
    "affinity": AFFINITY,
    "tolerations": [TOLERATION],
    "topologySpreadConstraints": [_SPREAD],
    "volumes": [VOLUME],
    "imagePullSecrets": [_NAMED],
    "schedulingGates": [{"name": Required(text)}],
    "resourceClaims": [{}],
    "securityContext": {},
    "hostNetwork": flag,
    "activeDeadlineSeconds": whole(),
    "terminationGracePeriodSeconds": whole(),
    **dict.fromkeys(("priorityClassName", "runtimeClassName", "schedulerName"), text),
    **dict.fromkeys(("serviceAccountName", "serviceAccount", "restartPolicy"), text),
}


def pod_template(value: Any, path: str) -> Any:
    template = conform(value, {"metadata": METADATA, "spec": Required(POD_SPEC)}, path)
    if not template["spec"].get("containers"):
        raise InvalidJob(f"{path}.spec.containers", "is missing or empty", "add a container")
    return template
