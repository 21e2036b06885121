"""Karmada's and ACK One's OverridePolicy."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dispatcher.policies.dialects.base import Document, Name, Part, Pointer
from dispatcher.policies.dialects.karmada import KARMADA, ClusterAffinity, ResourceSelector, compile_selectors
from dispatcher.policies.model import spec as compiled
from dispatcher.policies.model.spec import Step
from dispatcher.policies.overrides.overriders import Embedded, Image, Marks, Operator, Patch, Words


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


class WordsOverrider(Part):
    container_name: Name
    operator: Literal["add", "remove"]
    value: tuple[str, ...] = ()


class MarksOverrider(Part):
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

    def compile(self) -> Embedded:
        patches = tuple(
            Patch(each.operator, each.sub_path, each.value) for each in self.in_json + self.in_yaml
        )
        return Embedded(self.field_path, "JSON" if self.in_json else "YAML", patches)


class Plaintext(Part):
    path: Pointer
    operator: Operator
    value: Any = None


class Overriders(Part):
    """They apply in this order."""

    image_overrider: tuple[ImageOverrider, ...] = ()
    command_overrider: tuple[WordsOverrider, ...] = ()
    args_overrider: tuple[WordsOverrider, ...] = ()
    labels_overrider: tuple[MarksOverrider, ...] = ()
    annotations_overrider: tuple[MarksOverrider, ...] = ()
    field_overrider: tuple[FieldOverrider, ...] = ()
    plaintext: tuple[Plaintext, ...] = ()

    def compile(self) -> Iterator[Step]:
        for image in self.image_overrider:
            path = image.predicate.path if image.predicate else None
            yield Image(image.component, image.operator, image.value, path)
        yield from (Words("command", o.container_name, o.operator, o.value) for o in self.command_overrider)
        yield from (Words("args", o.container_name, o.operator, o.value) for o in self.args_overrider)
        yield from (Marks("labels", o.operator, o.value) for o in self.labels_overrider)
        yield from (Marks("annotations", o.operator, o.value) for o in self.annotations_overrider)
        yield from (each.compile() for each in self.field_overrider)
        yield from (Patch(each.operator, each.path, each.value) for each in self.plaintext)


class OverrideRule(Part):
    target_cluster: ClusterAffinity = ClusterAffinity()
    overriders: Overriders

    def compile(self) -> compiled.OverrideRule:
        return compiled.OverrideRule((self.target_cluster.compile(),), tuple(self.overriders.compile()))


class OverrideSpec(OverrideRule):
    resource_selectors: tuple[ResourceSelector, ...] = ()
    """None selects everything."""
    override_rules: tuple[OverrideRule, ...] = ()
    overriders: Overriders = Overriders()
    """With targetCluster, the older way to write one rule."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.override_rules and self.model_fields_set & {"overriders", "target_cluster"}:
            raise ValueError("has overriders or targetCluster beside overrideRules; move them into a rule")
        return self


class OverridePolicy(Document):
    """Changes objects of its namespace for some members."""

    plural = "overridepolicies"
    short_names = ("op",)
    namespaced = True
    places = False

    api_version: str = f"{KARMADA}/v1alpha1"
    kind: str = "OverridePolicy"
    spec: OverrideSpec

    @classmethod
    def selectors(cls, written: Any) -> tuple[compiled.ResourceSelector, ...] | None:
        return compile_selectors(written) or None

    def compile(self) -> compiled.OverrideSpec:
        return compiled.OverrideSpec(
            tuple(each.compile() for each in self.spec.override_rules or (self.spec,))
        )


class ClusterOverridePolicy(OverridePolicy):
    """Changes objects of any namespace, or of none, for some members."""

    plural = "clusteroverridepolicies"
    short_names = ("cop",)
    namespaced = False

    kind: str = "ClusterOverridePolicy"
