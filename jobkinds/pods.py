"""Kubernetes' own rules about a well-formed pod spec."""

from collections.abc import Callable, Iterable
from copy import deepcopy

from jobkinds.gang import Json
from jobkinds.quantity import parse_resources
from jobkinds.resources import CPU, MEMORY, Resources

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def effective_requests(pod_spec: Json) -> Resources:
    """What the scheduler counts for a pod, or for one made from this template."""
    containers = _peak(pod_spec, _requests)
    # A pod-level limit stands in for a request only where no container asks for that resource.
    stand_ins = {name: amount for name, amount in _limits(pod_spec).items() if name not in containers}
    pod_level = {**stand_ins, **_stated(pod_spec, "requests")}
    return _override(containers, pod_level) + parse_resources(pod_spec.get("overhead"))


def effective_limits(pod_spec: Json) -> Resources:
    """What a ResourceQuota counts under `limits.`: overhead adds only to a resource that has a limit."""
    limits = _override(_peak(pod_spec, _limits), _stated(pod_spec, "limits"))
    overhead = parse_resources(pod_spec.get("overhead"))
    return Resources({name: amount + overhead[name] for name, amount in limits.items()})


def containers_of(pod_spec: Json) -> list[Json]:
    """Init containers and ordinary ones."""
    return [*(pod_spec.get("initContainers") or ()), *(pod_spec.get("containers") or ())]


def add_node_terms(affinity: Json | None, terms: Iterable[Json]) -> Json:
    """A copy of a pod's affinity that also requires one of `terms` to hold.

    A single term is appended to each of the pod's own, which is the one change that a gated pod accepts.
    """
    result, added = deepcopy(affinity or {}), list(terms)
    if not added:
        return result
    node_affinity = result["nodeAffinity"] = result.get("nodeAffinity") or {}
    own = (node_affinity.get(REQUIRED) or {}).get("nodeSelectorTerms")
    combined = [_both(first, second) for first in own for second in added] if own else added
    node_affinity[REQUIRED] = {"nodeSelectorTerms": deepcopy(combined)}
    return result


def _both(first: Json, second: Json) -> Json:
    if not any(first.values()) or not any(second.values()):
        return {}  # An empty term matches no node.
    joined = {key: [*(first.get(key) or ()), *(second.get(key) or ())] for key in first | second}
    return {key: requirements for key, requirements in joined.items() if requirements}


def _peak(pod_spec: Json, amounts: Callable[[Json], Resources]) -> Resources:
    """The most that a pod needs at once. Init containers run one by one, beside earlier sidecars."""
    sidecars = peak = Resources()
    for container in pod_spec.get("initContainers") or ():
        running = sidecars + amounts(container)
        peak |= running
        if container.get("restartPolicy") == "Always":
            sidecars = running
    return peak | sum(map(amounts, pod_spec.get("containers") or ()), sidecars)


def _override(containers: Resources, pod_level: dict[str, int]) -> Resources:
    supported = (name for name in pod_level if name in (CPU, MEMORY) or name.startswith("hugepages-"))
    allowed = {name: pod_level[name] for name in supported}
    return Resources({**containers, **allowed}) if allowed else containers


def _stated(owner: Json, part: str) -> dict[str, int]:
    """The amounts written under `requests` or `limits`. Unlike Resources, this keeps a zero."""
    quantities = (owner.get("resources") or {}).get(part) or {}
    amounts = parse_resources(quantities)
    return {name: amounts[name] for name in quantities}


def _requests(container: Json) -> Resources:
    resources = container.get("resources") or {}
    return parse_resources({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def _limits(owner: Json) -> Resources:
    return parse_resources((owner.get("resources") or {}).get("limits"))
