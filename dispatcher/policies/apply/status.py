"""A policy's status: what is wrong with it, and how far it has got."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dispatcher.api.base import timestamp
from dispatcher.policies.model.binding import ObjectNote, ResourceBinding, TargetCluster, blocking_reason
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import PlacementSpec, Policy, PolicyFinding, Writing
from jobkinds.conditions import conditions_of
from jobkinds.gang import Json

_MOST_LISTED = 500
_LONGEST_MESSAGE = 2000
# Whatever else a policy's status holds is somebody else's, and stays.
_DETAILS = {"bindings", "passedOver", "selectedResources", "placementStatuses", "binding", "policySnapshot"}
_CONDITIONS = {
    *("Accepted", "FullySupported", "Scheduled", "RolloutStarted", "Overridden"),
    *("WorkSynchronized", "DiffReported", "Applied", "Available"),
}


class _PolicyCondition(NamedTuple):
    type: str
    holds: bool | None
    reason: str
    message: str = ""


def status_of(
    policy: Policy,
    findings: Sequence[PolicyFinding],
    bindings: Sequence[ResourceBinding],
    old: Json,
    now: float,
) -> Json:
    """`findings` are the policy's own, and those that only the hub can show."""
    defects = "; ".join(str(each) for each in findings if each.defect)
    ignored = "; ".join(str(each) for each in findings if not each.defect)
    facts = [
        _PolicyCondition("Accepted", not defects, "Invalid" if defects else "Valid", defects or ignored),
        _PolicyCondition(
            "FullySupported", not ignored, "FieldsWithoutEffect" if ignored else "AllFieldsApply", ignored
        ),
    ]
    details: Json = {}
    if isinstance(policy.spec, PlacementSpec) and bindings and not defects:
        if policy.spec.bundled:
            facts += _overall(policy, bindings[0])
            details = _by_member(policy, bindings[0], old, now)
        else:
            facts += _of_each(bindings)
            details = {"bindings": len(bindings)}
        passed_over = {each.cluster: each.to_json() for b in bindings for each in b.status.passed_over}
        details["passedOver"] = [passed_over[name] for name in sorted(passed_over)]
    conditions = _conditions(facts, old, policy.generation, now) + [
        each
        for name, each in conditions_of(old).items()
        if name.removeprefix(policy.ref.kind) not in _CONDITIONS
    ]
    return (
        {key: value for key, value in old.items() if key not in _DETAILS}
        | {"observedGeneration": policy.generation, "conditions": conditions}
        | {key: value for key, value in details.items() if value}
    )


def _conditions(facts: Iterable[_PolicyCondition], old: Json, generation: int, now: float) -> list[Json]:
    since = {
        (name, str(each.get("status"))): each.get("lastTransitionTime")
        for name, each in conditions_of(old).items()
    }
    return [
        {
            "type": fact.type,
            "status": (status := "Unknown" if fact.holds is None else str(fact.holds)),
            "reason": fact.reason,
            "message": fact.message[:_LONGEST_MESSAGE],
            "observedGeneration": generation,
            "lastTransitionTime": since.get((fact.type, status)) or timestamp(now),
        }
        for fact in facts
    ]


def _of_each(bindings: Sequence[ResourceBinding]) -> Iterator[_PolicyCondition]:
    unplaced = [each for each in bindings if each.status.shortfall]
    unready = [each for each in bindings if not each.status.available]
    for name, behind in (("Scheduled", unplaced), ("Available", unready)):
        blockers = "; ".join(f"{each.spec.source}: {each.status.message}" for each in behind[:3])
        count = f"{len(bindings) - len(behind)} of {len(bindings)}"
        yield _PolicyCondition(
            name, not behind, f"Not{name}" if behind else name, f"{count}. {blockers}" if behind else count
        )


def _stages(policy: Policy, target: TargetCluster) -> Iterator[_PolicyCondition]:
    """Fleet's conditions for one member, as far as the first that doesn't hold."""
    progress, blocker = target.progress, blocking_reason(target) or ""
    yield _PolicyCondition("Scheduled", True, "Scheduled", "picked by the scheduling policy")
    if target.waiting and not target.override_failed:
        yield _PolicyCondition("RolloutStarted", False, "RolloutNotStartedYet", blocker)
        return
    yield _PolicyCondition("RolloutStarted", True, "RolloutStarted")
    if target.override_failed:
        yield _PolicyCondition("Overridden", False, "OverriddenFailed", blocker)
        return
    overrides = ", ".join(map(str, target.overrides))
    yield _PolicyCondition(
        "Overridden", True, "OverriddenSucceeded" if overrides else "NoOverrideSpecified", overrides
    )
    yield _PolicyCondition("WorkSynchronized", True, "AllWorkSynced", f"revision {target.revision}")
    if policy.placement.writing is Writing.NEVER:
        reported = progress.applied if progress else None
        yield _PolicyCondition(
            "DiffReported", reported, "AllWorkHaveDiffReported" if reported else "DiffReportPending", blocker
        )
    elif progress is None:
        yield _PolicyCondition("Applied", None, "ApplyPending")
    elif not progress.applied:
        yield _PolicyCondition("Applied", False, "NotAllWorkHaveBeenApplied", blocker)
    else:
        yield _PolicyCondition("Applied", True, "AllWorkHaveBeenApplied")
        reason = "AllWorkAreAvailable" if progress.available else "NotAllWorkAreAvailable"
        yield _PolicyCondition("Available", progress.available, reason, blocker)


def _overall(policy: Policy, binding: ResourceBinding) -> Iterator[_PolicyCondition]:
    kind, status = policy.ref.kind, binding.status
    if status.shortfall:
        yield _PolicyCondition(f"{kind}Scheduled", False, "SchedulingPolicyUnfulfilled", status.message)
    else:
        yield _PolicyCondition(f"{kind}Scheduled", True, "SchedulingPolicyFulfilled", status.clusters)
    members = {t.cluster: {f.type: f for f in _stages(policy, t)} for t in status.targets if t.chosen}
    last = ("DiffReported",) if policy.placement.writing is Writing.NEVER else ("Applied", "Available")
    for stage in ("RolloutStarted", "Overridden", "WorkSynchronized", *last) if members else ():
        facts = {
            name: stages.get(stage, _PolicyCondition(stage, None, "Pending"))
            for name, stages in members.items()
        }
        against = {name: fact for name, fact in facts.items() if fact.holds is False}
        done = sum(fact.holds is True for fact in facts.values())
        holds = False if against else (True if done == len(facts) else None)
        blockers = [f"{name}: {fact.message}" for name, fact in against.items()][:3]
        reason = next(fact.reason for fact in facts.values() if fact.holds is holds)
        yield _PolicyCondition(
            kind + stage, holds, reason, "; ".join([f"{done} of {len(facts)} members", *blockers])
        )


def _by_member(policy: Policy, binding: ResourceBinding, old: Json, now: float) -> Json:
    before = {each.get("clusterName"): each for each in old.get("placementStatuses", ())}
    drift = "diffedPlacements" if policy.placement.writing is Writing.NEVER else "driftedPlacements"
    statuses = []
    for target in (each for each in binding.status.targets if each.chosen):
        stages = _conditions(_stages(policy, target), before.get(target.cluster, {}), policy.generation, now)
        entry = {"clusterName": target.cluster, "conditions": stages}
        if target.progress:
            entry |= {
                "failedPlacements": _notes(target.progress.failures),
                drift: _notes(target.progress.drift),
            }
        statuses.append({key: value for key, value in entry.items() if value})
    return {
        "selectedResources": [_identifier(ref) for ref in binding.spec.resources[:_MOST_LISTED]],
        "placementStatuses": statuses,
        "binding": binding.name,
        "policySnapshot": binding.status.policy_snapshot,
    }


def _notes(notes: Iterable[ObjectNote]) -> list[Json]:
    return [_identifier(each.resource) | {"reason": each.reason, "message": each.message} for each in notes]


def _identifier(ref: Ref) -> Json:
    fields = {
        "group": ref.group,
        "version": ref.version,
        "kind": ref.kind,
        "namespace": ref.namespace,
        "name": ref.name,
    }
    return {key: value for key, value in fields.items() if value}
