"""Azure Fleet's (KubeFleet's) ResourcePlacement."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, model_validator

from dispatcher.api.base import AGE, Column
from dispatcher.planning.model import selectors
from dispatcher.planning.model.rules import ClusterRules, ClusterSpread, ClusterTerm, Preference, PropertyRule
from dispatcher.policies.dialects.base import (
    Amount,
    Count,
    Document,
    LabelSelector,
    Name,
    Part,
    PolicyToleration,
)
from dispatcher.policies.model import spec as compiled
from dispatcher.policies.model.objects import NAMESPACE
from dispatcher.policies.model.spec import PlacementSpec, PolicyFinding, Removal, Rollout, Takeover, Writing
from jobkinds.gang import Json
from jobkinds.quantity import parse_quantity
from jobkinds.resources import CPU

FLEET = "placement.kubernetes-fleet.io"

_Scope = Literal["NamespaceWithResources", "NamespaceOnly", "NamespaceWithResourceSelectors"]
_MEASURED = {
    "kubernetes-fleet.io/node-count",
    *(
        f"resources.kubernetes-fleet.io/{amount}-{resource}"
        for amount in ("total", "allocatable", "available")
        for resource in ("cpu", "memory")
    ),
}


class ResourceSelectorTerm(Part):
    group: str = ""
    version: Name
    kind: Name
    name: str = ""
    label_selector: LabelSelector | None = None
    selection_scope: _Scope = "NamespaceWithResources"

    @model_validator(mode="after")
    def _name_or_labels(self) -> Self:
        if self.name and self.label_selector:
            raise ValueError("has both name and labelSelector; keep one")
        return self

    def compile(self) -> compiled.ResourceSelector:
        labels = self.label_selector.compile() if self.label_selector else None
        contents = (self.group, self.kind) == NAMESPACE and self.selection_scope == "NamespaceWithResources"
        name = self.name or None
        return compiled.ResourceSelector(self.group, self.version, self.kind, None, name, labels, contents)


class FleetDocument(Document):
    api_version: str = f"{FLEET}/v1beta1"

    @classmethod
    def selectors(cls, written: Any) -> tuple[compiled.ResourceSelector, ...]:
        """A cluster-wide policy reaches into a namespace only by selecting that namespace."""
        parsed = TypeAdapter(list[ResourceSelectorTerm]).validate_python(written or [])
        plain = [each.compile() for each in parsed]
        if cls.namespaced:
            return tuple(replace(each, contents=False) for each in plain)
        scopes = (each for each in parsed if each.selection_scope == "NamespaceWithResourceSelectors")
        if scope := next(scopes, None):
            return tuple(replace(each, within=scope.compile()) for each in plain)
        return tuple(replace(each, namespace="") for each in plain)


def _number(text: str) -> float:
    return parse_quantity(CPU, text) / 1000 if "i" not in text else parse_quantity("memory", text)


def _numeric(text: str) -> str:
    _number(text)
    return text


class PropertyRequirement(Part):
    name: Name
    operator: Literal["Gt", "Ge", "Eq", "Ne", "Lt", "Le"]
    values: tuple[Annotated[str, AfterValidator(_numeric)], ...] = Field(min_length=1, max_length=1)


class PropertySelector(Part):
    match_expressions: tuple[PropertyRequirement, ...] = ()


class PropertySorter(Part):
    name: Name
    sort_order: Literal["Descending", "Ascending"] = "Descending"


class SelectorTerm(Part):
    label_selector: LabelSelector = LabelSelector()
    property_selector: PropertySelector = PropertySelector()

    def compile(self) -> ClusterTerm:
        rules = self.property_selector.match_expressions
        properties = tuple(PropertyRule(each.name, each.operator, _number(each.values[0])) for each in rules)
        return ClusterTerm(self.label_selector.compile(), properties=properties)


class ClusterSelector(Part):
    cluster_selector_terms: tuple[SelectorTerm, ...] = ()


class PreferredTerm(Part):
    label_selector: LabelSelector = LabelSelector()
    property_sorter: PropertySorter | None = None


class Preferred(Part):
    weight: int = Field(ge=-100, le=100)
    preference: PreferredTerm

    def compile(self) -> Preference:
        selector, sorter = self.preference.label_selector.compile(), self.preference.property_sorter
        if sorter is None:
            return Preference(self.weight, selector)
        return Preference(self.weight, selector, sorter.name, sorter.sort_order == "Descending")


class FleetClusterAffinity(Part):
    required: ClusterSelector = Field(
        ClusterSelector(), alias="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: tuple[Preferred, ...] = Field((), alias="preferredDuringSchedulingIgnoredDuringExecution")


class Affinity(Part):
    cluster_affinity: FleetClusterAffinity = FleetClusterAffinity()


class TopologySpreadConstraint(Part):
    topology_key: Name
    max_skew: int = Field(1, ge=1)
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"

    def compile(self) -> ClusterSpread:
        return ClusterSpread(self.topology_key, self.max_skew, self.when_unsatisfiable == "DoNotSchedule")


class SchedulingPolicy(Part):
    placement_type: Literal["PickAll", "PickN", "PickFixed"] = "PickAll"
    cluster_names: tuple[str, ...] = ()
    number_of_clusters: Count | None = None
    affinity: Affinity = Affinity()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    tolerations: tuple[PolicyToleration, ...] = ()

    @model_validator(mode="after")
    def _fields_suit_the_type(self) -> Self:
        affinity, kind = self.affinity.cluster_affinity, self.placement_type
        fields = {
            "clusterNames": (self.cluster_names, ["PickFixed"]),
            "numberOfClusters": (self.number_of_clusters is not None, ["PickN"]),
            "topologySpreadConstraints": (self.topology_spread_constraints, ["PickN"]),
            "preferred affinity": (affinity.preferred, ["PickN"]),
            "required affinity": (affinity.required.cluster_selector_terms, ["PickAll", "PickN"]),
            "tolerations": (self.tolerations, ["PickAll", "PickN"]),
        }
        for name, (given, kinds) in fields.items():
            if given and kind not in kinds:
                raise ValueError(f"{name} is for {' and '.join(kinds)}, but placementType is {kind}")
            if not given and name in ("clusterNames", "numberOfClusters") and kind in kinds:
                raise ValueError(f"{kind} needs {name}")
        return self

    def compile(self) -> ClusterRules:
        if self.placement_type == "PickFixed":
            every_taint = selectors.ParsedToleration.from_manifest({"operator": "Exists"})
            return ClusterRules(names=self.cluster_names, tolerations=(every_taint,))
        affinity = self.affinity.cluster_affinity
        return ClusterRules(
            required=tuple(each.compile() for each in affinity.required.cluster_selector_terms),
            preferred=tuple(each.compile() for each in affinity.preferred),
            tolerations=tuple(each.compile() for each in self.tolerations),
            spread=tuple(each.compile() for each in self.topology_spread_constraints),
        )


class RollingUpdate(Part):
    max_unavailable: Amount = "25%"
    max_surge: Amount = "25%"
    unavailable_period_seconds: Count = 60


class ServerSideApplyConfig(Part):
    force: bool = False


class ApplyStrategy(Part):
    type: Literal["ClientSideApply", "ServerSideApply", "ReportDiff"] = "ClientSideApply"
    """Both ways to apply own the fields that the hub sets, and leave the others."""
    when_to_take_over: Takeover = Takeover.ALWAYS
    when_to_apply: Literal["Always", "IfNotDrifted"] = "Always"
    comparison_option: Literal["PartialComparison", "FullComparison"] = "PartialComparison"
    allow_co_ownership: bool = False
    server_side_apply_config: ServerSideApplyConfig = ServerSideApplyConfig()


class DeleteStrategy(Part):
    propagation_policy: Literal["Delete", "Abandon"] | None = None
    """Unless it is given, deleting the placement removes everything but namespaces, volumes and CRDs."""


class Strategy(Part):
    type: Literal["RollingUpdate", "External"] = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()
    apply_strategy: ApplyStrategy = ApplyStrategy()
    delete_strategy: DeleteStrategy = DeleteStrategy()


class ResourcePlacementSpec(Part):
    resource_selectors: tuple[ResourceSelectorTerm, ...] = Field(min_length=1, max_length=100)
    policy: SchedulingPolicy = SchedulingPolicy()
    strategy: Strategy = Strategy()
    revision_history_limit: int = Field(10, ge=1, le=1000)


def _columns(kind: str) -> tuple[Column, ...]:
    stages = {name: kind + name for name in ("Scheduled", "Applied", "Available")}
    conditions = {"Accepted": "Accepted", **stages}
    paths = {name: f'.status.conditions[?(@.type=="{full}")].status' for name, full in conditions.items()}
    return (*(Column(name=name, json_path=path) for name, path in paths.items()), AGE)


class ResourcePlacement(FleetDocument):
    """Places objects of its namespace, together, on members that have that namespace."""

    plural = "resourceplacements"
    short_names = ("rp",)
    columns = _columns("ResourcePlacement")
    namespaced = True
    places = True
    bundles = True

    kind: str = "ResourcePlacement"
    spec: ResourcePlacementSpec

    def written(self) -> Json:
        """The count is left out, so that changing it moves nothing."""
        return self.spec.policy.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude={"number_of_clusters"}
        )

    def history_limit(self) -> int:
        return self.spec.revision_history_limit

    def compile(self) -> PlacementSpec:
        policy, strategy = self.spec.policy, self.spec.strategy
        rolling, applying = strategy.rolling_update, strategy.apply_strategy
        removals = {None: Removal.ALL_BUT_DATA, "Delete": Removal.ALL, "Abandon": Removal.NOTHING}
        return PlacementSpec(
            bundled=True,
            rules=policy.compile(),
            count=len(set(policy.cluster_names)) or policy.number_of_clusters,
            sticky=True,
            needs_namespace=self.namespaced,
            held="an External rollout is not implemented" if strategy.type == "External" else None,
            rollout=Rollout(rolling.max_unavailable, rolling.max_surge, rolling.unavailable_period_seconds),
            takeover=applying.when_to_take_over,
            shares_ownership=applying.allow_co_ownership,
            writing=Writing.NEVER if applying.type == "ReportDiff" else Writing(applying.when_to_apply),
            on_policy_deletion=removals[strategy.delete_strategy.propagation_policy],
        )

    def findings(self) -> Iterator[PolicyFinding]:
        strategy, affinity = self.spec.strategy, self.spec.policy.affinity.cluster_affinity
        applying = strategy.apply_strategy
        if strategy.type == "External":
            message = "External is not implemented: members are chosen, and get nothing"
            yield PolicyFinding("spec.strategy.type", message)
        if strategy.rolling_update.max_unavailable in (0, "0%"):
            message = "is 0, so no available member is updated"
            yield PolicyFinding("spec.strategy.rollingUpdate.maxUnavailable", message)
        if applying.comparison_option == "FullComparison":
            message = "FullComparison is not implemented: only the fields that the hub sets are compared"
            yield PolicyFinding("spec.strategy.applyStrategy.comparisonOption", message)
        if applying.type == "ServerSideApply" and not applying.server_side_apply_config.force:
            message = "applying without force is not implemented; whenToApply: IfNotDrifted comes closest"
            yield PolicyFinding("spec.strategy.applyStrategy.serverSideApplyConfig.force", message)
        terms = affinity.required.cluster_selector_terms
        named = {rule.name for term in terms for rule in term.property_selector.match_expressions}
        named |= {s.name for each in affinity.preferred if (s := each.preference.property_sorter)}
        for name in sorted(named - _MEASURED):
            message = f"{name} is not measured; it is read from the members' labels"
            yield PolicyFinding("spec.policy.affinity", message)


class ClusterResourcePlacement(ResourcePlacement):
    """Places cluster-wide objects, and namespaces with what they hold, together on members."""

    plural = "clusterresourceplacements"
    short_names = ("crp",)
    columns = _columns("ClusterResourcePlacement")
    namespaced = False

    kind: str = "ClusterResourcePlacement"
