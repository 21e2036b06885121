"""Karmada's PropagationPolicy, and ACK One's, which adds a little to it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, model_validator

from dispatcher.api import names
from dispatcher.api.options import JobOptions, annotation
from dispatcher.planning.model.rules import ClusterRules, ClusterTerm
from dispatcher.planning.model.selectors import EVERYTHING, Selector
from dispatcher.policies.dialects.base import Count, Document, LabelSelector, Name, Part, PolicyToleration
from dispatcher.policies.model import spec as compiled
from dispatcher.policies.model.spec import Division, Failover, Group, PolicyFinding, Purge, Removal, Takeover
from dispatcher.policies.overrides.state_preservation import checked_path
from jobkinds import KINDS
from jobkinds.gang import Json
from jobkinds.limits import MAX_STATE_RULES

KARMADA = "policy.karmada.io"
ACK = "policy.one.alibabacloud.com"

FIELD_LABELS = {
    "cluster": names.CLUSTER,
    "provider": f"{names.GROUP}/provider",
    "region": "topology.kubernetes.io/region",
    "zone": "topology.kubernetes.io/zone",
}
_LABEL_KEY = r"^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"
_FORMER_PURGES = {"Immediately": "Directly", "Graciously": "Gracefully"}
_SILENCE_TAINTS = ("cluster.karmada.io/not-ready", "cluster.karmada.io/unreachable")
_TIMERS = {
    annotation("cluster_loss_seconds"): JobOptions().cluster_loss_seconds,
    annotation("deschedule_seconds"): 30,
}


class KarmadaResourceSelector(Part):
    api_version: Name
    kind: Name
    namespace: str = ""
    name: str = ""
    label_selector: LabelSelector | None = None
    """Ignored beside a name."""

    def compile(self) -> compiled.ResourceSelector:
        group, _, version = self.api_version.rpartition("/")
        labels = self.label_selector.compile() if self.label_selector else None
        namespace, name = self.namespace or None, self.name or None
        return compiled.ResourceSelector(group, version, self.kind, namespace, name, labels)


class KarmadaDocument(Document):
    api_version: str = f"{KARMADA}/v1alpha1"

    @classmethod
    def selectors(cls, written: Any) -> tuple[compiled.ResourceSelector, ...] | None:
        """An override with no selectors selects everything."""
        parsed = TypeAdapter(list[KarmadaResourceSelector]).validate_python(written or [])
        return tuple(each.compile() for each in parsed) if parsed or cls.places else None


class FieldRequirement(Part):
    key: Literal["provider", "region", "zone"]
    operator: Literal["In", "NotIn"]
    values: tuple[str, ...] = Field(min_length=1)


class FieldSelector(Part):
    match_expressions: tuple[FieldRequirement, ...] = ()


class ClusterAffinity(Part):
    cluster_names: tuple[str, ...] = ()
    label_selector: LabelSelector | None = None
    field_selector: FieldSelector = FieldSelector()
    exclude: tuple[str, ...] = ()

    def compile(self) -> ClusterTerm:
        requirements = self.field_selector.match_expressions
        fields = [each.to_json() | {"key": FIELD_LABELS[each.key]} for each in requirements]
        labels = self.label_selector.compile() if self.label_selector else EVERYTHING
        selector = labels & Selector.from_manifest({"matchExpressions": fields})
        return ClusterTerm(selector, names=self.cluster_names or None, exclude=self.exclude)


class NamedAffinity(ClusterAffinity):
    affinity_name: Name


class AffinityGroup(NamedAffinity):
    overflow_affinities: tuple[NamedAffinity, ...] = ()
    """Members that take, in order, the replicas for which this group has no room."""


class ClusterToleration(PolicyToleration):
    toleration_seconds: Count | None = None


class SpreadConstraint(Part):
    spread_by_field: Literal["cluster", "region", "zone", "provider"] | None = None
    spread_by_label: str = ""
    min_groups: Count = 1
    max_groups: Count = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.spread_by_field and self.spread_by_label:
            raise ValueError("has both spreadByField and spreadByLabel; keep one")
        if 0 < self.max_groups < self.min_groups:
            raise ValueError("minGroups is above maxGroups")
        return self

    def compile(self) -> compiled.SpreadRange:
        label = self.spread_by_label or FIELD_LABELS[self.spread_by_field or "cluster"]
        return compiled.SpreadRange(label, self.min_groups, self.max_groups or None)


class StaticWeight(Part):
    target_cluster: ClusterAffinity
    weight: int = Field(ge=0)


class WeightPreference(Part):
    static_weight_list: tuple[StaticWeight, ...] = ()
    dynamic_weight: Literal["AvailableReplicas"] | None = None


class ReplicaScheduling(Part):
    replica_scheduling_type: Literal["Duplicated", "Divided"] = "Divided"
    replica_division_preference: Literal["Weighted", "Aggregated"] = "Weighted"
    weight_preference: WeightPreference = WeightPreference()
    custom_scheduling_type: Literal["Gang"] | None = None
    """All replicas go to one member that has room for them."""

    def compile(self) -> Division:
        if self.custom_scheduling_type:
            return Division.WHOLE
        if self.replica_scheduling_type == "Duplicated":
            return Division.DUPLICATED
        if self.replica_division_preference == "Aggregated":
            return Division.AGGREGATED
        return Division.DYNAMIC if self.weight_preference.dynamic_weight else Division.STATIC


class PropagationPlacement(Part):
    cluster_affinity: ClusterAffinity | None = None
    cluster_affinities: tuple[AffinityGroup, ...] = ()
    cluster_tolerations: tuple[ClusterToleration, ...] = ()
    spread_constraints: tuple[SpreadConstraint, ...] = ()
    replica_scheduling: ReplicaScheduling | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.cluster_affinity and self.cluster_affinities:
            raise ValueError("has both clusterAffinity and clusterAffinities; keep one")
        if len({each.affinity_name for each in self.cluster_affinities}) < len(self.cluster_affinities):
            raise ValueError("two of clusterAffinities have the same affinityName")
        return self


class StateRule(Part):
    alias_label_name: str = Field(pattern=_LABEL_KEY)
    json_path: Annotated[str, AfterValidator(checked_path)]


class StatePreservation(Part):
    rules: tuple[StateRule, ...] = ()

    @model_validator(mode="after")
    def _few_enough(self) -> Self:
        if len(self.rules) > MAX_STATE_RULES:
            raise ValueError(f"may have at most {MAX_STATE_RULES} rules")
        return self


class ClusterFailover(Part):
    purge_mode: Literal["Gracefully", "Directly", "Never", "Graciously", "Immediately"] = "Gracefully"
    state_preservation: StatePreservation = StatePreservation()

    def after(self, seconds: float, grace_seconds: float = 600) -> Failover:
        purge = Purge(_FORMER_PURGES.get(self.purge_mode, self.purge_mode))
        rules = tuple((each.alias_label_name, each.json_path) for each in self.state_preservation.rules)
        return Failover(seconds, purge, grace_seconds, rules)


class DecisionConditions(Part):
    toleration_seconds: Count = 300


class ApplicationFailover(ClusterFailover):
    decision_conditions: DecisionConditions = DecisionConditions()
    grace_period_seconds: Count = 600

    def compile(self) -> Failover:
        return self.after(self.decision_conditions.toleration_seconds, self.grace_period_seconds)


class FailoverBehaviour(Part):
    application: ApplicationFailover | None = None
    cluster: ClusterFailover = ClusterFailover()


class ClusterNames(Part):
    cluster_names: tuple[str, ...] = ()


class Suspension(Part):
    dispatching: bool = False
    dispatching_on_clusters: ClusterNames = ClusterNames()
    scheduling: bool = False
    """A job waits in its queue, as every job does."""


class PropagationSpec(Part):
    resource_selectors: tuple[KarmadaResourceSelector, ...] = Field(min_length=1)
    placement: PropagationPlacement = PropagationPlacement()
    priority: int = 0
    preemption: Literal["Always", "Never"] = "Never"
    propagate_deps: bool = False
    conflict_resolution: Literal["Abort", "Overwrite", "abort", "overwrite"] = "Abort"
    preserve_resources_on_deletion: bool = False
    dependent_overrides: tuple[str, ...] = ()
    suspension: Suspension = Suspension()
    failover: FailoverBehaviour = FailoverBehaviour()
    scheduler_name: str = "default-scheduler"


class PropagationPolicy(KarmadaDocument):
    """Places objects of its namespace on members."""

    plural = "propagationpolicies"
    short_names = ("pp",)
    namespaced = True
    places = True

    kind: str = "PropagationPolicy"
    spec: PropagationSpec

    def written(self) -> Json:
        return self.spec.placement.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def compile(self) -> compiled.PlacementSpec:
        own, placement = self.spec, self.spec.placement
        scheduling, application = placement.replica_scheduling, own.failover.application
        division = scheduling.compile() if scheduling else Division.DUPLICATED
        weights = scheduling.weight_preference.static_weight_list if scheduling else ()
        term = (placement.cluster_affinity or ClusterAffinity()).compile()
        tolerations = tuple(each.compile() for each in placement.cluster_tolerations)
        loss_seconds, deschedule_seconds = map(self._timer, _TIMERS)
        for each in placement.cluster_tolerations:
            loss_seconds = each.toleration_seconds if each.key in _SILENCE_TAINTS else loss_seconds
        return compiled.PlacementSpec(
            priority=own.priority,
            preempts=own.preemption == "Always",
            dependencies=own.propagate_deps,
            rules=ClusterRules(term.names, term.exclude, term.selector, tolerations=tolerations),
            groups=self._groups(division),
            spans=tuple(each.compile() for each in placement.spread_constraints),
            division=division,
            weights=tuple((each.target_cluster.compile(), each.weight) for each in weights),
            held=f"{self.kind} {self.name} suspends dispatching" if own.suspension.dispatching else None,
            held_on=own.suspension.dispatching_on_clusters.cluster_names,
            needs_overrides=own.dependent_overrides,
            takeover=Takeover.ALWAYS if own.conflict_resolution.lower() == "overwrite" else Takeover.NEVER,
            takeover_annotation="work.karmada.io/conflict-resolution",
            on_source_deletion=Removal.NOTHING if own.preserve_resources_on_deletion else Removal.ALL,
            failover=application.compile() if application else None,
            cluster_failover=None if loss_seconds is None else own.failover.cluster.after(loss_seconds),
            taint_seconds=tuple(each.toleration_seconds for each in placement.cluster_tolerations),
            deschedule_seconds=deschedule_seconds,
        )

    def findings(self) -> Iterator[PolicyFinding]:
        if self.spec.scheduler_name not in ("default", "default-scheduler"):
            yield PolicyFinding("spec.schedulerName", "is not implemented: there is one scheduler")
        for key in _TIMERS:
            value = self.metadata.annotations.get(key, "never")
            if value != "never" and self._timer(key) is None:
                path = f"metadata.annotations[{key}]"
                yield PolicyFinding(path, "must be a number of seconds, or never", defect=True)
        kinds = {each.compile().group_kind for each in self.spec.resource_selectors}
        if self.spec.suspension.scheduling and not any(KINDS.find(*each) for each in kinds):
            yield PolicyFinding("spec.suspension.scheduling", "has no effect: only jobs wait in a queue")
        scheduling = self.spec.placement.replica_scheduling
        overflows = any(each.overflow_affinities for each in self.spec.placement.cluster_affinities)
        if overflows and scheduling and scheduling.compile() is Division.STATIC:
            message = "static weights ignore the order of overflowAffinities"
            yield PolicyFinding("spec.placement.clusterAffinities", message)
        weighted = scheduling and scheduling.weight_preference.static_weight_list
        if scheduling and weighted and scheduling.compile() is not Division.STATIC:
            path = "spec.placement.replicaScheduling.weightPreference.staticWeightList"
            yield PolicyFinding(path, f"has no effect when replicas are placed as {scheduling.compile()}")

    def _timer(self, key: str) -> int | None:
        value = self.metadata.annotations.get(key, str(_TIMERS[key]))
        return int(value) if value.isdecimal() and len(value) < 10 else None

    def _groups(self, division: Division) -> tuple[Group, ...]:
        groups = tuple(
            Group(each.affinity_name, tuple(term.compile() for term in (each, *each.overflow_affinities)))
            for each in self.spec.placement.cluster_affinities
        )
        if groups and self.api_version.startswith(ACK) and division is Division.DYNAMIC:
            # ACK's groups spill over in order, where Karmada's are alternatives.
            return (Group(groups[0].name, tuple(term for group in groups for term in group.tiers)),)
        return groups


class ClusterPropagationPolicy(PropagationPolicy):
    """Places objects of any namespace, or of none, on members."""

    plural = "clusterpropagationpolicies"
    short_names = ("cpp",)
    namespaced = False

    kind: str = "ClusterPropagationPolicy"
