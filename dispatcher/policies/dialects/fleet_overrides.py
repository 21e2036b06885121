"""Azure Fleet's ResourceOverride."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dispatcher.planning.model.rules import ClusterTerm
from dispatcher.planning.model.selectors import EVERYTHING
from dispatcher.policies.dialects.base import Name, Part, Pointer
from dispatcher.policies.dialects.fleet import ClusterSelector, FleetDocument, ResourceSelectorTerm
from dispatcher.policies.model import spec as compiled
from dispatcher.policies.overrides.overriders import Operator, Patch


class JsonPatch(Part):
    op: Operator
    path: Pointer
    value: Any = None


class FleetOverrideRule(Part):
    cluster_selector: ClusterSelector | None = None
    """An absent one matches no member, and an empty one every member."""
    override_type: Literal["JSONPatch", "Delete"] = "JSONPatch"
    json_patch_overrides: tuple[JsonPatch, ...] = ()

    @model_validator(mode="after")
    def _patches_suit_the_type(self) -> Self:
        if bool(self.json_patch_overrides) == (self.override_type == "Delete"):
            needs = "takes no" if self.json_patch_overrides else "needs"
            raise ValueError(f"{self.override_type} {needs} jsonPatchOverrides")
        return self

    def compile(self) -> compiled.OverrideRule:
        terms: tuple[ClusterTerm, ...] = ()
        if self.cluster_selector:
            terms = tuple(each.compile() for each in self.cluster_selector.cluster_selector_terms)
            terms = terms or (ClusterTerm(EVERYTHING),)
        patches = self.json_patch_overrides
        steps = tuple(Patch(each.op, each.path, each.value, expands=True) for each in patches)
        return compiled.OverrideRule(terms, steps, withholds=self.override_type == "Delete")


class FleetOverridePolicy(Part):
    override_rules: tuple[FleetOverrideRule, ...] = Field(min_length=1)


class PlacementRef(Part):
    name: Name
    scope: Literal["Cluster", "Namespaced"] = "Cluster"


class FleetOverrideSpec(Part):
    placement: PlacementRef | None = None
    policy: FleetOverridePolicy


class ResourceOverrideSpec(FleetOverrideSpec):
    resource_selectors: tuple[ResourceSelectorTerm, ...] = Field(min_length=1)


class ClusterResourceOverrideSpec(FleetOverrideSpec):
    cluster_resource_selectors: tuple[ResourceSelectorTerm, ...] = Field(min_length=1)


class _Override(FleetDocument):
    places = False

    spec: FleetOverrideSpec

    def compile(self) -> compiled.OverrideSpec:
        rules, under = tuple(each.compile() for each in self.spec.policy.override_rules), self.spec.placement
        if under is None:
            return compiled.OverrideSpec(rules)
        namespace = self.metadata.namespace if under.scope == "Namespaced" else None
        return compiled.OverrideSpec(rules, (namespace or "", under.name))


class ResourceOverride(_Override):
    """Changes objects of its namespace for some members."""

    plural = "resourceoverrides"
    short_names = ("ro",)
    namespaced = True

    kind: str = "ResourceOverride"
    spec: ResourceOverrideSpec


class ClusterResourceOverride(_Override):
    """Changes cluster-wide objects, or a namespace and what it holds, for some members."""

    plural = "clusterresourceoverrides"
    short_names = ("cro",)
    selectors_field = "clusterResourceSelectors"

    kind: str = "ClusterResourceOverride"
    spec: ClusterResourceOverrideSpec
