from typing import Any, Literal

import pytest
from pydantic import ConfigDict, Field

from dispatcher.api.base import HubObject, Model, Quantity
from dispatcher.api.crd import crd, schemaless_crd
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.member import MemberCluster
from dispatcher.api.queue import FleetQueue
from jobkinds.gang import Json

ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


class Tree(Model):
    children: tuple["Tree", ...] = ()


class Open(Model):
    model_config = ConfigDict(extra="allow")
    known: str


class Spec(Model):
    optional_text: str | None = None
    positive: int = Field(3, gt=0)
    """How many."""
    fixed: Literal["Only"]
    either: int | str = 0
    anything: Any = None
    mixed: list[str] | bool = False
    document: Json = {}
    amounts: dict[str, Quantity] = {}
    tree: Tree | None = None
    open: Open | None = None


class Sample(HubObject):
    plural = "samples"
    namespaced = True

    api_version: str = "example.com/v2"
    kind: str = "Sample"
    spec: Spec


def schema(model):
    return crd(model)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("optionalText", {"type": "string"}),
        (
            "positive",
            {
                "type": "integer",
                "minimum": 0,
                "exclusiveMinimum": True,
                "description": "How many. Default: 3.",
            },
        ),
        ("fixed", {"type": "string", "enum": ["Only"]}),
        ("either", {"x-kubernetes-int-or-string": True}),
        ("anything", ANYTHING),
        ("mixed", ANYTHING),
        ("document", {"type": "object", **ANYTHING}),
        (
            "tree",
            {
                "type": "object",
                "properties": {"children": {"type": "array", "items": {"type": "object", **ANYTHING}}},
            },
        ),
        (
            "open",
            {
                "type": "object",
                "required": ["known"],
                "properties": {"known": {"type": "string"}},
                **ANYTHING,
            },
        ),
    ],
)
def test_a_field_becomes_a_structural_schema(field, expected):
    assert schema(Sample)["properties"]["spec"]["properties"][field] == expected


def test_the_group_and_scope_come_from_the_model():
    definition = crd(Sample)
    assert definition["metadata"] == {"name": "samples.example.com"}
    assert (definition["spec"]["scope"], definition["spec"]["versions"][0]["name"]) == ("Namespaced", "v2")
    assert schema(Sample)["required"] == ["spec"]
    assert schema(Sample)["properties"]["metadata"] == {"type": "object"}


def nodes(node):
    yield node
    for child in (*node.get("properties", {}).values(), node.get("items"), node.get("additionalProperties")):
        if child:
            yield from nodes(child)


@pytest.mark.parametrize("model", [MemberCluster, FleetQueue, Dispatch])
def test_no_default_is_frozen_into_stored_objects(model):
    assert not any(node.keys() & {"default", "$ref", "anyOf", "title"} for node in nodes(schema(model)))


def test_a_dispatch_is_written_whole():
    subresources = {
        model: crd(model)["spec"]["versions"][0]["subresources"] for model in (Dispatch, FleetQueue)
    }
    assert subresources == {Dispatch: {}, FleetQueue: {"status": {}}}


def test_a_protected_group_gets_the_annotation_that_the_api_server_demands():
    spark = schemaless_crd("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications")
    assert spark["metadata"]["annotations"]["api-approved.kubernetes.io"].startswith("unapproved")
