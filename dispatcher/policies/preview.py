"""What some policies would do, worked out by the code that would do it, with nothing applied."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from dispatcher.api.base import Model
from dispatcher.planning.members.pipeline import pick
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.policies.dialects import DIALECTS, compile_policy, is_policy
from dispatcher.policies.index import PolicyIndex
from dispatcher.policies.model.binding import PassedOver, TargetCluster, new_binding
from dispatcher.policies.model.objects import NAMESPACE, UNITED, Ref
from dispatcher.policies.model.spec import OverrideSpec, PlacementSpec, Policy, PolicyFinding
from dispatcher.policies.overrides.copies import dependencies_of, portable
from dispatcher.policies.placement.decide import advance
from dispatcher.policies.placement.eligibility import selector_findings
from dispatcher.policies.placement.unit import MemberState, PlacementUnit
from dispatcher.policies.uniteddeployment.workloads import plan, read
from jobkinds import KINDS
from jobkinds.copying import marks_of_copy
from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import MAX_PREVIEW_MATCHES, MAX_PREVIEW_PLACEMENTS
from jobkinds.metadata import annotations_of, labels_of

HIDDEN = "(hidden)"


class MemberPreview(Model):
    cluster: str
    replicas: int | None = None
    overrides: tuple[str, ...] = ()
    overridden: tuple[Json, ...] = ()
    """The objects that an override changes, as this member would get them."""
    error: str | None = None


class PreviewOutcome(Model):
    """Where some objects would go if they were placed afresh."""

    objects: tuple[str, ...]
    policy: str | None = None
    job: bool = False
    """It would be queued, and run whole on one of the members."""
    members: tuple[MemberPreview, ...] = ()
    passed_over: tuple[PassedOver, ...] = ()
    problem: str | None = None


class Preview(Model):
    kind: str
    name: str
    defects: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    outcomes: tuple[PreviewOutcome, ...] = ()
    subsets: dict[str, int] | None = None
    """For a UnitedDeployment."""


def previewable(manifest: Json) -> bool:
    """A policy or a UnitedDeployment. A misnamed policy counts too, so that it is reported."""
    group, kind = str(manifest["apiVersion"]).lower().partition("/")[0], manifest["kind"]
    return (group, kind) == UNITED or any(group == each or kind == known for each, known in DIALECTS)


def masked(obj: Json) -> Json:
    if obj["kind"] != "Secret":
        return obj
    parts = (key for key in ("data", "stringData") if isinstance(obj.get(key), dict))
    return obj | {key: dict.fromkeys(obj[key], HIDDEN) for key in parts}


def preview(
    subjects: Sequence[Json],
    context: Sequence[Json] = (),
    clusters: Mapping[str, Cluster] | None = None,
    members: Callable[[PlacementUnit], Mapping[str, MemberState]] | None = None,
    now: float = 0,
) -> list[Preview]:
    """`context` holds other policies, and objects to select from. Without a fleet, it only selects."""
    everything = {Ref.of(each): each for each in (*context, *subjects)}
    policies = {ref: compile_policy(each) for ref, each in everything.items() if is_policy(each)}
    namespaces = {
        ref.name: labels_of(each) for ref, each in everything.items() if ref.group_kind == NAMESPACE
    }
    kept = {ref: each if KINDS.find(*ref.group_kind) else portable(each) for ref, each in everything.items()}
    objects = {ref: obj for ref, obj in kept.items() if obj}
    previewer = _Previewer(PolicyIndex(policies.values(), namespaces), objects, clusters or {}, members, now)
    excess = previewer.excess([policies[Ref.of(each)] for each in subjects if is_policy(each)])
    return [
        previewer.of(policies[Ref.of(each)], excess) if is_policy(each) else _of_united(each, now)
        for each in subjects
        if previewable(each)
    ]


def _preview(ref: Ref, findings: Sequence[PolicyFinding]) -> Preview:
    defects = tuple(str(each) for each in findings if each.defect)
    warnings = tuple(str(each) for each in findings if not each.defect)
    return Preview(kind=ref.kind, name=ref.name, defects=defects, warnings=warnings)


def _of_united(manifest: Json, now: float) -> Preview:
    _, findings = read(manifest)
    result = plan(manifest | {"status": {}}, {}, {}, now)
    for condition in result.status.conditions:
        allocating = condition.type in ("SubsetProvisioned", "ReplicasAllocated")
        if allocating and condition.status == "False" and not any(each.defect for each in findings):
            defect = result.workloads is None
            findings.append(PolicyFinding("spec.topology.subsets", condition.message, defect))
    return _preview(Ref.of(manifest), findings).replace(subsets=result.status.subset_replicas or None)


@dataclass
class _Previewer:
    """Places objects as the controller would, with no binding stored."""

    index: PolicyIndex
    objects: dict[Ref, Json]
    clusters: Mapping[str, Cluster]
    members: Callable[[PlacementUnit], Mapping[str, MemberState]] | None
    now: float
    _placing: dict[Ref, list[Policy]] = field(default_factory=dict)

    def of(self, policy: Policy, excess: str | None) -> Preview:
        scoped = selector_findings(policy, lambda _: None)
        result = _preview(policy.ref, [*policy.findings, *scoped])
        if policy.defect:
            return result
        if excess:
            warning = f"where objects would go is left out, as {excess}; preview less at once"
            return result.replace(warnings=(*result.warnings, warning))
        return result.replace(outcomes=tuple(self._outcomes(policy)))

    def excess(self, subjects: Sequence[Policy]) -> str | None:
        """Which limit the preview would pass."""
        selectors = sum(len(each.selectors or ()) or 1 for each in self.index)
        if selectors * len(self.objects) > MAX_PREVIEW_MATCHES:
            return f"the selectors times the objects are more than {MAX_PREVIEW_MATCHES:,}"
        chosen = (1 for each in subjects for obj in self.objects.values() if self.index.selects(each, obj))
        selected = sum(islice(chosen, MAX_PREVIEW_PLACEMENTS + 1))
        if selected * (len(self.clusters) or 1) > MAX_PREVIEW_PLACEMENTS:
            return f"the selected objects times the members are more than {MAX_PREVIEW_PLACEMENTS:,}"
        return None

    def _outcomes(self, policy: Policy) -> Iterator[PreviewOutcome]:
        index, bundles = self.index, {}
        for ref, obj in sorted(self.objects.items()):
            if not index.selects(policy, obj):
                continue
            if KINDS.find(*ref.group_kind):
                yield self._of_job(obj)
                continue
            if ref not in self._placing:
                self._placing[ref] = [*filter(None, [index.claim(obj)]), *index.bundles(obj)]
            placing = self._placing[ref]
            if not isinstance(policy.spec, OverrideSpec):
                placing = [policy] if policy.spec.bundled else placing[:1]
            if not placing:
                yield self._everywhere(obj, policy)
            for each in placing:
                if each.placement.bundled:
                    bundles[each.ref] = each
                else:
                    used = dependencies_of(obj) if each.placement.dependencies else ()
                    dependencies = [self.objects[other] for other in used if other in self.objects]
                    yield self._placed(PlacementUnit(index, each, [obj], dependencies))
        copied = [obj for ref, obj in self.objects.items() if not KINDS.find(*ref.group_kind)]
        for each in bundles.values():
            selected = [obj for obj in copied if index.selects(each, obj)]
            yield self._placed(PlacementUnit(index, each, selected))

    def _placed(self, unit: PlacementUnit) -> PreviewOutcome:
        objects = tuple(map(str, (*unit.objects, *unit.dependencies)))
        outcome = PreviewOutcome(objects=objects, policy=str(unit.policy.ref))
        if self.members is None:
            return outcome.replace(problem=unit.problem)
        members = self.members(unit)
        status = advance(new_binding(unit.source, unit.spec.bundled), unit, members, self.now).status
        shares = tuple(_member_preview(unit, members[each.cluster].cluster, each) for each in status.targets)
        problem = self.index.hold_reason(unit.policy) or unit.problem or status.shortfall
        return outcome.replace(members=shares, passed_over=status.passed_over, problem=problem)

    def _everywhere(self, obj: Json, override: Policy) -> PreviewOutcome:
        """No policy places the object yet, so this shows what every member would get."""
        unit = PlacementUnit(self.index, Policy(override.ref, None, PlacementSpec()), [obj])
        clusters = sorted(self.clusters.items())
        shares = (_member_preview(unit, each, TargetCluster(cluster=name)) for name, each in clusters)
        return PreviewOutcome(objects=(str(Ref.of(obj)),), members=tuple(shares))

    def _of_job(self, job: Json) -> PreviewOutcome:
        job_rules, clusters = self.index.job_rules(job), self.clusters
        picked = pick(job_rules.rules, clusters.values(), self.now) if job_rules else None
        shares = []
        for name in picked.chosen if picked else sorted(clusters):
            try:
                result = self.index.overridden(job, clusters[name])
                overridden = () if result is job else (_shown(result),)
                shares.append(MemberPreview(cluster=name, overridden=overridden))
            except InvalidJob as error:
                shares.append(MemberPreview(cluster=name, error=error.problem))
        refused = sorted(picked.obstacles.items()) if picked else ()
        passed_over = tuple(PassedOver(cluster=name, reason=o.code, message=o.message) for name, o in refused)
        outcome = PreviewOutcome(objects=(str(Ref.of(job)),), job=True, members=tuple(shares))
        if job_rules is None:
            return outcome
        return outcome.replace(policy=str(job_rules.policy), passed_over=passed_over, problem=job_rules.held)


def _member_preview(unit: PlacementUnit, cluster: Cluster, target: TargetCluster) -> MemberPreview:
    rendering = unit.render(cluster, target)
    changed = (each for ref, each in rendering.objects.items() if ref in rendering.changed)
    return MemberPreview(
        cluster=cluster.name,
        replicas=target.replicas,
        overrides=tuple(map(str, rendering.overrides)),
        overridden=tuple(map(_shown, changed)),
        error=rendering.error,
    )


def _shown(obj: Json) -> Json:
    metadata = {key: obj["metadata"].get(key) for key in ("name", "namespace")}
    metadata |= marks_of_copy(obj["kind"], labels_of(obj), annotations_of(obj))
    stated = {key: value for key, value in metadata.items() if value}
    head = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": stated}
    return masked(head | {key: value for key, value in obj.items() if key not in (*head, "status")})
