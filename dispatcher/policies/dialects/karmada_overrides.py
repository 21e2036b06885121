"""Karmada's and ACK One's OverridePolicy."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dispatcher.policies.dialects.base import Name, Part, Pointer
from dispatcher.policies.dialects.karmada import ClusterAffinity, KarmadaDocument, KarmadaResourceSelector
from dispatcher.policies.model import spec as compiled
from dispatcher.policies.overrides.overriders import (
    CommandPatch,
    EmbeddedPatch,
    ImagePatch,
    MetadataPatch,
    Operator,
    Patch,
)


class Predicate(Part):
    path: Pointer


class ImageOverrider(Part):
    component: Literal["Registry", "Repository", "Tag"]
    operator: Operator
    value: str = ""
    predicate: Predicate | None = None

    @model_validator(mode="after")
    def _has_a_value(self) -> Self:
        if self.operator != "remove" and not self.value:
            raise ValueError(f"{self.operator} needs a value")
        return self


class CommandArgsOverrider(Part):
    container_name: Name
    operator: Literal["add", "remove"]
    value: tuple[str, ...] = ()


class LabelAnnotationOverrider(Part):
    operator: Operator
    value: dict[str, str]


class InnerPatch(Part):
    sub_path: str = Field(pattern="^/")
    operator: Operator
    value: Any = None


class FieldOverrider(Part):
    field_path: Pointer
    in_json: tuple[InnerPatch, ...] = Field((), alias="json")
    in_yaml: tuple[InnerPatch, ...] = Field((), alias="yaml")

    @model_validator(mode="after")
    def _one_language(self) -> Self:
        if bool(self.in_json) == bool(self.in_yaml):
            raise ValueError("needs either json or yaml")
        return self

    def compile(self) -> EmbeddedPatch:
        written = self.in_json + self.in_yaml
        patches = tuple(Patch(each.operator, each.sub_path, each.value) for each in written)
        return EmbeddedPatch(self.field_path, "JSON" if self.in_json else "YAML", patches)


class Plaintext(Part):
    path: Pointer
    operator: Operator
    value: Any = None


class Overriders(Part):
    """They apply in this order."""

    image_overrider: tuple[ImageOverrider, ...] = ()
    command_overrider: tuple[CommandArgsOverrider, ...] = ()
    args_overrider: tuple[CommandArgsOverrider, ...] = ()
    labels_overrider: tuple[LabelAnnotationOverrider, ...] = ()
    annotations_overrider: tuple[LabelAnnotationOverrider, ...] = ()
    field_overrider: tuple[FieldOverrider, ...] = ()
    plaintext: tuple[Plaintext, ...] = ()

    def compile(self) -> Iterator[compiled.Overrider]:
        for image in self.image_overrider:
            path = image.predicate.path if image.predicate else None
            yield ImagePatch(image.component, image.operator, image.value, path)
        for each in self.command_overrider:
            yield CommandPatch("command", each.container_name, each.operator, each.value)
        yield from (CommandPatch("args", o.container_name, o.operator, o.value) for o in self.args_overrider)
        yield from (MetadataPatch("labels", o.operator, o.value) for o in self.labels_overrider)
        yield from (MetadataPatch("annotations", o.operator, o.value) for o in self.annotations_overrider)
        yield from (each.compile() for each in self.field_overrider)
        yield from (Patch(each.operator, each.path, each.value) for each in self.plaintext)


class RuleWithCluster(Part):
    target_cluster: ClusterAffinity = ClusterAffinity()
    overriders: Overriders

    def compile(self) -> compiled.OverrideRule:
        return compiled.OverrideRule((self.target_cluster.compile(),), tuple(self.overriders.compile()))


class OverridePolicySpec(RuleWithCluster):
    resource_selectors: tuple[KarmadaResourceSelector, ...] = ()
    """None selects everything."""
    override_rules: tuple[RuleWithCluster, ...] = ()
    overriders: Overriders = Overriders()
    """With targetCluster, the older way to write one rule."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.override_rules and self.model_fields_set & {"overriders", "target_cluster"}:
            raise ValueError("has overriders or targetCluster beside overrideRules; move them into a rule")
        return self


class OverridePolicy(KarmadaDocument):
    """Changes objects of its namespace for some members."""

    plural = "overridepolicies"
    short_names = ("op",)
    namespaced = True
    places = False

    kind: str = "OverridePolicy"
    spec: OverridePolicySpec

    def compile(self) -> compiled.OverrideSpec:
        rules = self.spec.override_rules or (self.spec,)
        return compiled.OverrideSpec(tuple(each.compile() for each in rules))


class ClusterOverridePolicy(OverridePolicy):
    """Changes objects of any namespace, or of none, for some members."""

    plural = "clusteroverridepolicies"
    short_names = ("cop",)
    namespaced = False

    kind: str = "ClusterOverridePolicy"
