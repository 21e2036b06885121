"""Checks a declaration against the kind's CRD, so that it gives no rights over what isn't a job."""

from jobkinds.declared.declaration import Declaration, InvalidDeclaration
from jobkinds.declared.paths import EVERY, joined, steps_of
from jobkinds.gang import Json
from jobkinds.shapes import dig

_ANYTHING = "x-kubernetes-preserve-unknown-fields"


def version_in(crd: Json, version: str) -> Json | None:
    return next(
        (each for each in crd["spec"]["versions"] if each["name"] == version and each["served"]), None
    )


def check_definition(declaration: Declaration, crd: Json) -> None:
    """Raises InvalidDeclaration unless the CRD stores the declared pod templates and status."""
    name, spec = f"the CRD {declaration.resource_name}", crd["spec"]
    if (kind := spec["names"]["kind"]) != declaration.kind:
        raise InvalidDeclaration("spec.kind", f"{name} calls it {kind}", "use that")
    if spec["scope"] != "Namespaced":
        raise InvalidDeclaration("spec.plural", f"{name} is cluster-wide", "declare only kinds of job")
    if (version := version_in(crd, declaration.version)) is None:
        served = ", ".join(each["name"] for each in spec["versions"] if each["served"])
        raise InvalidDeclaration("spec.version", f"{name} doesn't serve it", f"use one of: {served}")
    schema = dig(dict, version, "schema", "openAPIV3Schema")
    for field, path, of_type in _fields(declaration):
        found = _schema_at(schema, path)
        if found is None or found.get("type", of_type) != of_type:
            problem = f"{name} has no {of_type} at {path}"
            raise InvalidDeclaration(f"spec.{field}", problem, "correct the path, or update the CRD")
    status = declaration.status
    state_path = status.phase_path or f"{status.conditions_path}.*.type"
    allowed = (_schema_at(schema, state_path) or {}).get("enum", [])
    for state in ("pending", "running", "suspended", "succeeded", "failed") if allowed else ():
        if (values := getattr(status, state)) and values[0] not in allowed:
            problem = f"{name} doesn't allow {values[0]!r} at {state_path}"
            raise InvalidDeclaration(f"spec.status.{state}", problem, f"begin with one of {allowed}")


def check_status_is_writable(declaration: Declaration, crd: Json) -> None:
    """For the hub's CRD, once it has passed `check_definition`."""
    if "status" not in dig(dict, version_in(crd, declaration.version), "subresources"):
        problem = f"the hub's CRD {declaration.resource_name} has no status subresource"
        raise InvalidDeclaration("spec.status", problem, "add one, or let `install` make a stand-in")


def _fields(declaration: Declaration) -> list[tuple[str, str, str]]:
    """Each field of the declaration that the CRD must bear out, with the path and type that it implies."""
    fields = []
    for index, roles in enumerate(declaration.roles):
        at, role = f"roles[{index}]", joined(roles.path, None if roles.form == "Single" else EVERY)
        fields.append((f"{at}.path", roles.path, "array" if roles.form == "List" else "object"))
        # Without our labels, its pods couldn't be told from others'.
        for inner, of_type in (("spec.containers", "array"), ("metadata.labels", "object")):
            fields.append((f"{at}.templatePath", joined(role, roles.template_path, inner), of_type))
        if roles.replicas_path:
            fields.append((f"{at}.replicasPath", joined(role, roles.replicas_path), "integer"))
    optional = (
        ("suspendPath", declaration.suspend_path, "boolean"),
        ("status.phasePath", declaration.status.phase_path, "string"),
        ("status.conditionsPath", declaration.status.conditions_path, "array"),
    )
    return [*fields, *((field, path, of_type) for field, path, of_type in optional if path)]


def _schema_at(schema: Json, path: str) -> Json | None:
    """Empty where anything may be stored, and None where the API server would prune it."""
    for step in steps_of(path):
        inner = schema.get("items") if step == EVERY else dig(dict, schema, "properties").get(step)
        inner = inner or schema.get("additionalProperties")
        if step == EVERY and not inner:
            # A map's roles may each be spelt out.
            inner = next(iter(dig(dict, schema, "properties").values()), None)
        if not isinstance(inner, dict):
            return {} if inner or schema.get(_ANYTHING) else None
        schema = inner
    return schema
