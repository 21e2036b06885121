"""Strict zone spread for workloads on virtual nodes: their pods are gated, and released zone by zone."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy

from dispatcher.api import names
from dispatcher.planning.model.podrules import ZONE, PodRules
from dispatcher.planning.model.selectors import untolerated
from dispatcher.planning.model.waves import releasable, strict_skew
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.records import NodeRecord
from dispatcher.policies.model.objects import Ref, replicas_of
from dispatcher.policies.overrides.copies import valid_templates
from jobkinds.gang import Json
from jobkinds.metadata import annotations_of, dig, labels_of
from jobkinds.pods import add_node_terms

WAVES = f"{names.GROUP}/waves"
"""The gate and the label of such pods. As an annotation, the zone that a pod was released to."""


def gated(obj: Json, cluster: Cluster) -> Json:
    """The workload with its pods gated, if they must be on this member."""
    if Ref.of(obj).group != "apps" or replicas_of(obj) is None or not valid_templates(obj):
        return obj
    template = dig(obj, "spec", "template")
    if template is None or strict_skew(template) is None:
        return obj
    rules = PodRules.from_template(template, "")
    # Pinned to one zone, a pod would see too few domains and never be scheduled.
    needs_domains = any(each.min_domains > 1 for each in rules.spreads)
    if needs_domains or not any(node.virtual for node in _nodes(rules, cluster)):
        return obj
    result = deepcopy(obj)
    template = result["spec"]["template"]
    template.setdefault("metadata", {}).setdefault("labels", {})[WAVES] = "true"
    template["spec"].setdefault("schedulingGates", []).append({"name": WAVES})
    return result


def releases(pods: Iterable[Json], cluster: Cluster) -> list[tuple[Json, Json]]:
    """The gated pods of one namespace that may be released now, each with the patch that does it."""
    undeleted = (pod for pod in pods if not pod["metadata"].get("deletionTimestamp"))
    living = [pod for pod in undeleted if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]
    waiting: dict[object, list[Json]] = {}
    for pod in sorted(filter(_is_gated, living), key=lambda pod: pod["metadata"]["name"]):
        spreads = PodRules.from_template(pod, "").spreads
        selector = next((each.selector for each in spreads if each.key == ZONE), None)
        waiting.setdefault(selector, []).append(pod)
    return [release for group in waiting.values() for release in _wave(group, living, cluster)]


def _wave(group: list[Json], living: list[Json], cluster: Cluster) -> list[tuple[Json, Json]]:
    rules, skew = PodRules.from_template(group[0], ""), strict_skew(group[0])
    zones = sorted({node.labels[ZONE] for node in _nodes(rules, cluster) if ZONE in node.labels})
    if skew is None or not zones:
        return [(pod, _release(pod, None)) for pod in group]
    selector = next(each.selector for each in rules.spreads if each.key == ZONE)
    assigned, created = Counter(dict.fromkeys(zones, 0)), Counter[str]()
    for pod in (each for each in living if selector.matches(labels_of(each)) and not _is_gated(each)):
        node = cluster.nodes.get(pod["spec"].get("nodeName", ""))
        zone = node.labels.get(ZONE) if node else annotations_of(pod).get(WAVES)
        if zone in zones:
            assigned[zone] += 1
            running = dig(pod, "status", "phase") == "Running"
            created[zone] += node is not None and (running or not node.virtual)
    planned, pending = assigned.copy(), []
    for _ in group:
        pending.append(min(zones, key=planned.__getitem__))
        planned[pending[-1]] += 1
    return [(group[i], _release(group[i], pending[i])) for i in releasable(pending, assigned, created, skew)]


def _release(pod: Json, zone: str | None) -> Json:
    metadata: Json = {"resourceVersion": pod["metadata"]["resourceVersion"]}
    gates = [gate for gate in pod["spec"]["schedulingGates"] if gate["name"] != WAVES]
    spec: Json = {"schedulingGates": gates}
    if zone:
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        metadata["annotations"] = {WAVES: zone}
        spec["affinity"] = add_node_terms(pod["spec"].get("affinity"), [term])
    return {"metadata": metadata, "spec": spec}


def _nodes(rules: PodRules, cluster: Cluster) -> Iterator[NodeRecord]:
    for node in cluster.nodes.values():
        if rules.nodes.matches(node.name, node.labels):
            # A taint that comes and goes with a node's health must not turn the gate on and off.
            lasting = [each for each in node.taints if not each.key.startswith("node.kubernetes.io/")]
            if not untolerated(lasting, rules.tolerations):
                yield node


def _is_gated(pod: Json) -> bool:
    return {"name": WAVES} in (pod["spec"].get("schedulingGates") or ())
