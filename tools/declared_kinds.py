"""What the chart needs to give a declared kind its rights: the objects of `install`, with blanks in them."""

import json

from dispatcher.declarations import shipped_kinds
from dispatcher.setup import declared, objects
from jobkinds import KINDS
from jobkinds.declared import DeclaredJobKind
from jobkinds.declared.declaration import GROUP, KIND, LABEL, LOWER_NAME, RESERVED_GROUPS, DeclaredPods
from jobkinds.gang import Json

_NAMES = ("group", "version", "kind", "plural")


def _blank_kind(label: str | None) -> DeclaredJobKind:
    blanks: Json = {name: f"@{name.upper()}@" for name in _NAMES}
    blanks |= {"pods": DeclaredPods().model_copy(update={"job_name_label": label}), "short_names": ()}
    return DeclaredJobKind(shipped_kinds()["volcano"].declaration.model_copy(update=blanks))


def blanks(kept: Json) -> Json:
    """`kept` has the annotations of what must outlast the release."""
    kind, labelled = _blank_kind(None), _blank_kind("@LABEL@")
    before = {role["metadata"]["name"]: role["rules"] for role in objects.user_roles()}
    with KINDS.declaring([kind]):
        added = {
            name: [each for each in role["rules"] if each not in before[name]]
            for role in objects.user_roles()
            for name in [role["metadata"]["name"]]
        }

    def keep(manifests: list[Json]) -> list[Json]:
        return [each | {"metadata": each["metadata"] | {"annotations": kept}} for each in manifests]

    parts = {
        "crd": keep([declared.stand_in_crd(kind)])[0],
        "policy": keep(declared.pods_policy(kind)),
        "policyWithLabel": keep(declared.pods_policy(labelled)),
        "grant": declared.controller_grant(kind),
        "userRules": added,
    }
    return {
        "shipped": {name: each.declaration.to_json() for name, each in shipped_kinds().items()},
        "builtIn": sorted(KINDS.coded_resources),
        "objects": json.loads(json.dumps(parts)),
    }


def values_schema() -> Json:
    """A shipped kind's name, or a declaration's spec, of which the chart reads only these fields."""

    def text(pattern: str) -> Json:
        return {"type": "string", "pattern": pattern}

    reserved = "|".join(group.replace(".", r"\.") for group in RESERVED_GROUPS)
    fields = {
        "group": text(GROUP) | {"not": {"pattern": rf"(^|\.)({reserved})$"}},
        "version": text(LOWER_NAME),
        "kind": text(KIND),
        "plural": text(LOWER_NAME),
        "shortNames": {"type": "array", "items": text(LOWER_NAME)},
        "pods": {"type": "object", "properties": {"jobNameLabel": text(LABEL)}},
    }
    spec = {"type": "object", "required": list(_NAMES), "properties": fields}
    return {"type": "array", "items": {"anyOf": [{"enum": list(shipped_kinds())}, spec]}}
