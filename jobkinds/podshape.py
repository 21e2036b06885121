"""The shape of the parts of a pod template that sizing, planning and copying read."""

from typing import Any

from jobkinds import limits, shapes
from jobkinds.gang import InvalidJob, Json
from jobkinds.pods import PREFERRED, REQUIRED
from jobkinds.quantity import format_quantity, parse_quantity
from jobkinds.resources import CPU
from jobkinds.shapes import Required, Shape, at_most, flag, map_of, one_of, short_text, text, text_map, whole

Fields = dict[str, Shape]

_RESOURCE_LIST = at_most(limits.MAX_RESOURCES, {})


def amount_of(name: str, quantity: Any, path: str) -> int:
    """Parses the quantity of a named resource. Raises InvalidJob."""
    is_device = "/" in name
    example = "2 or 500m" if name == CPU else "a whole number" if is_device else "512Mi or 4Gi"
    try:
        amount = parse_quantity(name, quantity)
    except ValueError as error:
        raise shapes.invalid(path, quantity, str(error), f"write it as {example}") from None
    check_amount(name, amount, path)
    if is_device and parse_quantity(CPU, quantity) % 1000:
        raise InvalidJob(path, f"{quantity} is a fraction of a device", "ask for a whole number")
    return amount


def check_amount(name: str, amount: int, path: str) -> None:
    if amount > limits.MAX_AMOUNT:
        problem = f"is more than {format_quantity(name, limits.MAX_AMOUNT)}, the most that one pod may have"
        raise InvalidJob(path, problem, "check its unit")


def _quantities(value: Any, path: str) -> Json:
    quantities = shapes.conform(value, _RESOURCE_LIST, path)
    for name, quantity in quantities.items():
        amount_of(name, quantity, f"{path}[{name}]")
    # A CRD takes a quantity as an integer or as text, so a member would refuse a bare 0.5.
    return {name: str(item) if isinstance(item, float) else item for name, item in quantities.items()}


def container_resources(value: Any, path: str) -> Any:
    resources = shapes.conform(value, {"requests": _quantities, "limits": _quantities}, path)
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


def _resource_claim(value: Any, path: str) -> Any:
    sources = "resourceClaimName", "resourceClaimTemplateName"
    claim = shapes.conform(value, {"name": Required(short_text), **dict.fromkeys(sources, short_text)}, path)
    if sum(bool(claim.get(each)) for each in sources) != 1:
        raise InvalidJob(path, f"needs either {' or '.join(sources)}", "give one of them, beside its name")
    return claim


def _requirements(*operators: str) -> Shape:
    operator = Required(one_of(*operators))
    return _node_rules([{"key": Required(short_text), "operator": operator, "values": [short_text]}])


def _node_rules(shape: Shape) -> Shape:
    return at_most(limits.MAX_NODE_RULES, shape)


_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
MATCH_LABELS = _node_rules(map_of(short_text))
_SELECTOR: Fields = {"matchLabels": MATCH_LABELS, "matchExpressions": _requirements(*_OPERATORS)}
NODE_TERM: Fields = {
    "matchExpressions": _requirements(*_OPERATORS, "Gt", "Lt"),
    "matchFields": _requirements("In", "NotIn"),
}
_POD_TERM: Fields = {
    "topologyKey": Required(short_text),
    "labelSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    **dict.fromkeys(("namespaces", "matchLabelKeys", "mismatchLabelKeys"), _node_rules([short_text])),
}
_POD_AFFINITY: Fields = {
    REQUIRED: [_POD_TERM],
    PREFERRED: [{"weight": Required(whole()), "podAffinityTerm": Required(_POD_TERM)}],
}
AFFINITY: Fields = {
    "nodeAffinity": {
        REQUIRED: {"nodeSelectorTerms": Required(_node_rules([NODE_TERM]))},
        PREFERRED: _node_rules([{"weight": Required(whole()), "preference": Required(NODE_TERM)}]),
    },
    "podAffinity": _POD_AFFINITY,
    "podAntiAffinity": _POD_AFFINITY,
}
_SPREAD: Fields = {
    "maxSkew": Required(whole(1)),
    "topologyKey": Required(short_text),
    "whenUnsatisfiable": Required(one_of("DoNotSchedule", "ScheduleAnyway")),
    "labelSelector": _SELECTOR,
    "matchLabelKeys": _node_rules([short_text]),
    "minDomains": whole(1),
    "nodeAffinityPolicy": one_of("Honor", "Ignore"),
    "nodeTaintsPolicy": one_of("Honor", "Ignore"),
}
_TOLERATION: Fields = {
    **dict.fromkeys(("key", "operator", "value", "effect"), short_text),
    "tolerationSeconds": whole(-(2**63)),
}
TOLERATIONS = _node_rules([_TOLERATION])

_NAMED: Fields = {"name": short_text, "optional": flag}
SECRET_REF_VOLUMES = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
_VOLUME: Fields = {
    "name": Required(text),
    "configMap": _NAMED,
    "secret": {"secretName": short_text, "optional": flag},
    "projected": {"sources": [{"configMap": _NAMED, "secret": _NAMED}]},
    "persistentVolumeClaim": {"claimName": Required(short_text)},
    "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": short_text}}},
    "csi": {"nodePublishSecretRef": _NAMED},
    "azureFile": {"secretName": short_text},
    **{source: {"secretRef": _NAMED} for source in SECRET_REF_VOLUMES},
}
VOLUMES = at_most(limits.MAX_VOLUMES, [_VOLUME])
_VALUE_FROM: Fields = {"configMapKeyRef": _NAMED, "secretKeyRef": _NAMED}
ENVIRONMENT: Fields = {
    "env": [{"name": Required(text), "value": text, "valueFrom": _VALUE_FROM}],
    "envFrom": [{"configMapRef": _NAMED, "secretRef": _NAMED}],
}
_PORT = whole(0, 65535)
PORT: Fields = {"name": text, "containerPort": _PORT, "hostPort": _PORT, "hostIP": text, "protocol": text}
_CONTAINER: Fields = {
    "name": Required(short_text),
    "image": text,
    "command": [text],
    "args": [text],
    "resources": container_resources,
    "ports": [PORT],
    "restartPolicy": text,
    **ENVIRONMENT,
}
CONTAINERS = at_most(limits.MAX_CONTAINERS, [_CONTAINER])
METADATA: Fields = {"labels": text_map, "annotations": text_map}
POD_SPEC: Fields = {
    "containers": CONTAINERS,
    "initContainers": CONTAINERS,
    "resources": container_resources,
    "overhead": _quantities,
    "nodeName": _no_node_name,
    "nodeSelector": MATCH_LABELS,
    "affinity": AFFINITY,
    "tolerations": TOLERATIONS,
    "topologySpreadConstraints": [_SPREAD],
    "volumes": VOLUMES,
    "imagePullSecrets": [_NAMED],
    "schedulingGates": [{"name": Required(short_text)}],
    "resourceClaims": at_most(limits.MAX_CLAIMS, [_resource_claim]),
    "securityContext": {},
    "hostNetwork": flag,
    "activeDeadlineSeconds": whole(),
    "terminationGracePeriodSeconds": whole(),
    **dict.fromkeys(("priorityClassName", "runtimeClassName", "schedulerName"), short_text),
    **dict.fromkeys(("serviceAccountName", "serviceAccount", "restartPolicy", "subdomain"), short_text),
}


def check_rules(spec: Json, path: str) -> None:
    """Limits the total of a conformed pod spec's affinity rules, whose nested lists could multiply."""
    affinity, spreads = spec.get("affinity", {}), spec.get("topologySpreadConstraints", ())
    if not (affinity or spreads):
        return
    node, about_pods = affinity.get("nodeAffinity", {}), list(spreads)
    for rules in (affinity.get("podAffinity", {}), affinity.get("podAntiAffinity", {})):
        about_pods += rules.get(REQUIRED, ())
        about_pods += (each["podAffinityTerm"] for each in rules.get(PREFERRED, ()))
    what = "pod affinity terms and spread constraints"
    shapes.check_count(len(about_pods), limits.MAX_POD_RULES, path, what)
    selectors = [rule.get(part, {}) for rule in about_pods for part in ("labelSelector", "namespaceSelector")]
    count = _entries(selectors, "matchLabels", "matchExpressions")
    count += _entries(about_pods, "matchLabelKeys", "mismatchLabelKeys")
    shapes.check_count(count, limits.MAX_POD_EXPRESSIONS, path, "expressions in its rules about pods")
    terms = list(node.get(REQUIRED, {}).get("nodeSelectorTerms", ()))
    terms += (each["preference"] for each in node.get(PREFERRED, ()))
    count = _entries(terms, "matchExpressions", "matchFields")
    shapes.check_count(count, limits.MAX_NODE_EXPRESSIONS, path, "expressions in its node affinity")


def _entries(holders: list[Json], *fields: str) -> int:
    return sum(len(holder.get(field, ())) for holder in holders for field in fields)


def pod_template(value: Any, path: str) -> Any:
    template = shapes.conform(value, {"metadata": METADATA, "spec": Required(POD_SPEC)}, path)
    if not template["spec"].get("containers"):
        raise InvalidJob(f"{path}.spec.containers", "is missing or empty", "add a container")
    check_rules(template["spec"], f"{path}.spec")
    return template
