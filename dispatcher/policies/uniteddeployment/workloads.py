"""The workloads that a UnitedDeployment should have, and its status, given what it has."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from dispatcher.api import names
from dispatcher.api.names import REVISION
from dispatcher.policies.dialects.base import defects, oversize, unknown_fields
from dispatcher.policies.model.objects import digest, replicas_of, status_count
from dispatcher.policies.model.spec import PolicyFinding
from dispatcher.policies.uniteddeployment import subsets
from dispatcher.policies.uniteddeployment.model import Subset, SubsetStatus, UnitedDeployment, UnitedStatus
from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import MAX_REPLICAS, MAX_SUBSETS, OBJECT, check_size
from jobkinds.merging import merged
from jobkinds.metadata import dig, labels_of
from jobkinds.pods import add_node_terms
from jobkinds.podshape import METADATA, NODE_TERM, TOLERATIONS, pod_template
from jobkinds.shapes import check_count, conform

SUBSET = "apps.kruise.io/subset-name"
OWNER = f"{names.GROUP}/united-deployment"
"""A label on each subset's workload: the UID of its UnitedDeployment."""

_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


@dataclass(frozen=True, slots=True)
class UnitedPlan:
    """The workloads and the status that a UnitedDeployment should have."""

    workloads: dict[str, Json] | None
    """By subset. None when what runs should stay as it is."""
    status: UnitedStatus
    requeue_after: float | None = None


def read(manifest: Json) -> tuple[UnitedDeployment | None, list[PolicyFinding]]:
    """The UnitedDeployment, or None if it has a defect, and what is wrong with it."""
    if excess := oversize(manifest):
        return None, [excess]
    try:
        united = UnitedDeployment.model_validate({**manifest, "status": {}})
    except ValidationError as error:
        return None, list(defects(error))
    findings = list(unknown_fields(united.spec, "spec"))
    _, kind, template = united.spec.template.given
    try:
        _check_limits(united)
        own = pod_template(template.spec.get("template"), "spec.template: spec.template")
        for index, subset in enumerate(united.spec.topology.subsets):
            path = f"spec.topology.subsets[{index}]"
            pod_template(merged(own, subset.patch), f"{path}.patch")
            conform(subset.to_json(), {"nodeSelectorTerm": NODE_TERM, "tolerations": TOLERATIONS}, path)
        selector = united.spec.selector
        stated = selector.match_labels or selector.match_expressions
        if not (stated and selector.compile().matches(labels_of(own))):
            message = "must select the labels of the pod template"
            findings.append(PolicyFinding("spec.selector", message, defect=True))
    except InvalidJob as error:
        findings.append(PolicyFinding.of(error))
    partitions = united.spec.update_strategy.manual_update.partitions
    path = "spec.updateStrategy.manualUpdate.partitions"
    if unknown := partitions.keys() - {each.name for each in united.spec.topology.subsets}:
        findings.append(PolicyFinding(path, f"names {min(unknown)}, which is no subset", defect=True))
    if kind == "Deployment" and any(partitions.values()):
        findings.append(PolicyFinding(path, "has no effect on Deployments"))
    return None if any(each.defect for each in findings) else united, findings


def _check_limits(united: UnitedDeployment) -> None:
    """Raises InvalidJob."""
    listed, template = united.spec.topology.subsets, united.spec.template.given[2].to_json()
    check_count(united.spec.replicas, MAX_REPLICAS, "spec.replicas", "replicas")
    check_count(len(listed), MAX_SUBSETS, "spec.topology.subsets")
    conform(template["metadata"], METADATA, "spec.template: metadata")
    try:
        check_size([template] * len(listed), OBJECT)
    except InvalidJob as error:
        problem = f"copied for each subset, it {error.problem}"
        raise InvalidJob("spec.template", problem, error.remedy) from None


def plan(
    manifest: Json, live: Mapping[str, Json], refused: Mapping[str, Collection[float]], now: float
) -> UnitedPlan:
    """`live` is each subset's workload, and `refused` since when each of its pods has been unschedulable."""
    united, findings = read(manifest)
    status = _status_with_counts(manifest, live)
    if united is None:
        problem = "; ".join(str(each) for each in findings if each.defect)
        return UnitedPlan(None, status.with_condition("SubsetProvisioned", False, "Invalid", problem, now))

    passed_over, requeue_after = _passed_over(united, status, refused, now)
    topology, ignored = united.spec.topology, "; ".join(map(str, findings))
    states = [_for_allocation(s, live.get(s.name), s.name in passed_over) for s in topology.subsets]
    allocation = subsets.allocate(united.spec.replicas, states, topology.schedule_strategy.type == "Adaptive")
    counts, problem = allocation.counts, allocation.problem
    status = status.replace(label_selector=_selector_text(united))
    status = status.with_condition("FullySupported", not findings, "Checked", ignored, now)
    if counts is None:
        return UnitedPlan(None, status.with_condition("SubsetProvisioned", False, "Invalid", problem, now))

    workloads = {each.name: _workload(united, each, counts[each.name]) for each in topology.subsets}
    ready = {name: status_count(live.get(name, {}), "readyReplicas") for name in counts}
    statuses = tuple(
        SubsetStatus(
            name=name,
            replicas=count,
            ready_replicas=ready[name],
            partition=_partition(united, name, count),
            unschedulable_until=passed_over.get(name),
        )
        for name, count in counts.items()
    )
    status = status.replace(subset_replicas=counts, subset_statuses=statuses)
    status = status.with_condition("SubsetProvisioned", True, "Provisioned", "", now)
    status = status.with_condition("ReplicasAllocated", not problem, "Allocated", problem, now)
    current = {name for name in counts if name in live and _is_up_to_date(live[name], workloads[name])}
    serving = all(name in current and ready[name] >= counts[name] for name in counts)
    status = status.with_condition("Available", serving, "Counted", "", now)
    return UnitedPlan(workloads, status, requeue_after)


def failed_status(
    manifest: Json, planned: UnitedStatus, reason: str, message: str, now: float
) -> UnitedStatus:
    """The status after a failed write. Stored conditions keep their times, so a retry changes nothing."""
    stored = UnitedStatus.model_validate(manifest.get("status") or {})
    failed = stored.with_condition("SubsetProvisioned", False, reason or "Failed", message[:1000], now)
    failed = failed.with_condition("Available", False, "Counted", "", now)
    return planned.replace(conditions=failed.conditions)


def _is_up_to_date(live: Json, wanted: Json) -> bool:
    seen = status_count(live, "observedGeneration") >= live["metadata"].get("generation", 0)
    same = dig(live, "metadata", "annotations", REVISION) == wanted["metadata"]["annotations"][REVISION]
    return bool(seen and same and status_count(live, "replicas") == wanted["spec"]["replicas"])


def _status_with_counts(manifest: Json, live: Mapping[str, Json]) -> UnitedStatus:
    return UnitedStatus.model_validate(manifest.get("status") or {}).replace(
        observed_generation=manifest["metadata"].get("generation", 0),
        replicas=sum(status_count(each, "replicas") for each in live.values()),
        ready_replicas=sum(status_count(each, "readyReplicas") for each in live.values()),
        updated_replicas=sum(status_count(each, "updatedReplicas") for each in live.values()),
    )


def _passed_over(
    united: UnitedDeployment, status: UnitedStatus, refused: Mapping[str, Collection[float]], now: float
) -> tuple[dict[str, float], float | None]:
    """Until when each unschedulable subset is passed over, and the seconds until that may change."""
    strategy = united.spec.topology.schedule_strategy
    if strategy.type != "Adaptive":
        return {}, None
    until = {s.name: time for s in status.subset_statuses if (time := s.unschedulable_until or 0) > now}
    patience = strategy.adaptive.reschedule_critical_seconds
    due = {name: min(since) + patience for name, since in refused.items()}
    for name in (name for name, time in due.items() if time <= now):
        until.setdefault(name, round(now) + strategy.adaptive.unschedulable_duration)
    return until, min((time - now for time in (*until.values(), *due.values()) if time > now), default=None)


def _for_allocation(subset: Subset, live: Json | None, unschedulable: bool) -> subsets.SubsetState:
    current = (replicas_of(live) or 0) if live else 0
    # Pods that are still starting count as ready where nothing is stuck, or the end of another subset's
    # time-out would take them away again.
    ready = min(current, status_count(live or {}, "readyReplicas")) if unschedulable else current
    bounds = subset.replicas, subset.min_replicas, subset.max_replicas
    return subsets.SubsetState(subset.name, *bounds, current, ready, unschedulable)


def _partition(united: UnitedDeployment, subset: str, replicas: int) -> int:
    return min(united.spec.update_strategy.manual_update.partitions.get(subset, 0), replicas)


def _workload(united: UnitedDeployment, subset: Subset, replicas: int) -> Json:
    api_version, kind, template = united.spec.template.given
    own, uid = {SUBSET: subset.name}, united.metadata.uid or ""
    spec = {"revisionHistoryLimit": united.spec.revision_history_limit, **template.spec}
    spec["replicas"] = replicas
    selector = united.spec.selector.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    spec["selector"] = merged(selector, {"matchLabels": own})
    spec["template"] = merged(merged(spec["template"], subset.patch), {"metadata": {"labels": own}})
    pod = spec["template"]["spec"] = dict(spec["template"]["spec"])
    if term := {key: list(rules) for key, rules in subset.node_selector_term.items() if rules}:
        pod["affinity"] = add_node_terms(pod.get("affinity"), [term])
    if subset.tolerations:
        pod["tolerations"] = [*(pod.get("tolerations") or ()), *subset.tolerations]
    partition = {"partition": _partition(united, subset.name, replicas)}
    if kind == "CloneSet":
        spec = merged(spec, {"updateStrategy": partition})
    elif kind == "StatefulSet" and dig(spec, "updateStrategy", "type") != "OnDelete":
        spec = merged(spec, {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": partition}})

    owner = {"apiVersion": united.api_version, "kind": united.kind, "name": united.name, "uid": uid}
    hub = {key: value for key, value in united.metadata.labels.items() if key == names.HUB}
    labels, annotations = (template.metadata.get(part) or {} for part in ("labels", "annotations"))
    metadata = {
        # The same name every time, so that no crash can leave a subset with two workloads.
        "name": f"{united.name}-{subset.name}"[:46].rstrip("-.") + "-" + digest([uid, subset.name])[:5],
        "namespace": united.metadata.namespace,
        "labels": labels | spec["selector"]["matchLabels"] | hub | {OWNER: uid},
        "annotations": annotations | {REVISION: digest([spec, template.metadata])},
        "ownerReferences": [owner | {"controller": True}],
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _selector_text(united: UnitedDeployment) -> str:
    selector = united.spec.selector
    equal = [f"{key}={value}" for key, value in sorted(selector.match_labels.items())]
    terms = selector.match_expressions
    others = [_OPERATORS[each.operator].format(each.key, ",".join(each.values)) for each in terms]
    return ",".join([*equal, *others])
