"""CustomResourceDefinitions, generated from the models.

Kubernetes accepts only a *structural* subset of JSON Schema: no references, no unions, one type a node.
"""

import json

from dispatcher.api.base import HubObject
from jobkinds.gang import Json

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_INT_OR_STRING = "x-kubernetes-int-or-string"
_KEPT = {
    *("type", "format", "enum", "required", "pattern", "minimum", "maximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}


def crd(model: type[HubObject], categories: tuple[str, ...] = ("fleet",)) -> Json:
    """The group, version and kind are the defaults of the model's `api_version` and `kind`."""
    group, version = model.model_fields["api_version"].default.split("/")
    definition = _definition(
        group,
        model.model_fields["kind"].default,
        model.plural,
        model.namespaced,
        {
            "name": version,
            "schema": {"openAPIV3Schema": _root_schema(model)},
            "subresources": {"status": {}} if model.status_subresource else {},
            "additionalPrinterColumns": [column.to_json() for column in model.columns],
        },
    )
    definition["spec"]["names"] |= {"shortNames": list(model.short_names), "categories": list(categories)}
    return definition


def schemaless_crd(api_version: str, kind: str, plural: str, namespaced: bool = True) -> Json:
    """Stores a kind of somebody else's, whatever its fields are."""
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", **_ANYTHING}}
    return _definition(
        group, kind, plural, namespaced, {"name": version, "schema": schema, "subresources": {"status": {}}}
    )


def _definition(group: str, kind: str, plural: str, namespaced: bool, version: Json) -> Json:
    metadata: Json = {"name": f"{plural}.{group}"}
    if group.endswith((".k8s.io", ".kubernetes.io")):
        # The API server refuses a CRD in these groups without a word on its approval.
        metadata["annotations"] = {"api-approved.kubernetes.io": "unapproved, stores another project's kind"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"kind": kind, "listKind": f"{kind}List", "plural": plural, "singular": kind.lower()},
            "versions": [{"served": True, "storage": True, **version}],
        },
    }


def _root_schema(model: type[HubObject]) -> Json:
    schema = model.model_json_schema(by_alias=True)
    root = _structural(schema, schema.get("$defs", {}), frozenset())
    text = {"type": "string"}
    root["properties"] |= {"apiVersion": text, "kind": dict(text), "metadata": {"type": "object"}}
    if required := [name for name in root.pop("required", ()) if name != "metadata"]:
        root["required"] = required
    return root


def _structural(node: Json, definitions: Json, enclosing: frozenset[str]) -> Json:
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        if name in enclosing:
            return {"type": "object", **_ANYTHING}  # A schema can't recurse.
        return _structural(definitions[name] | _without(node, "$ref"), definitions, enclosing | {name})
    if choices := node.get("anyOf") or node.get("oneOf"):
        return _structural(_one_of(choices) | _without(node, "anyOf", "oneOf"), definitions, enclosing)

    result = _constraints(node) | _description(node)
    if properties := node.get("properties"):
        result["properties"] = {
            name: _structural(child, definitions, enclosing) for name, child in properties.items()
        }
    others = node.get("additionalProperties", not properties)
    if node.get("type") == "object" and others:
        typed = isinstance(others, dict) and not properties
        result |= (
            {"additionalProperties": _structural(others, definitions, enclosing)} if typed else _ANYTHING
        )
    if node.get("type") == "array":
        result["items"] = _structural(node.get("items", {}), definitions, enclosing)
    if "type" not in result and _INT_OR_STRING not in result:
        result |= _ANYTHING
    return result


def _one_of(choices: list[Json]) -> Json:
    """An optional field is simply one that isn't required."""
    real = [choice for choice in choices if choice.get("type") != "null"]
    if len(real) == 1:
        return real[0]
    return {_INT_OR_STRING: True} if {choice.get("type") for choice in real} == {"integer", "string"} else {}


def _constraints(node: Json) -> Json:
    result = {key: value for key, value in node.items() if key in _KEPT or key.startswith("x-kubernetes-")}
    if "const" in node:
        result["enum"] = [node["const"]]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            result |= {bound: node[exclusive], exclusive: True}
    return result


def _description(node: Json) -> Json:
    """A default is only described: in the schema it would be written into every stored object for good."""
    words = [node["description"]] if node.get("description") else []
    default = node.get("default")
    if isinstance(default, str | int | float) and default:
        words.append(f"Default: {json.dumps(default)}.")
    return {"description": " ".join(words)} if words else {}


def _without(node: Json, *keys: str) -> Json:
    return {key: value for key, value in node.items() if key not in keys}
