"""The policy APIs that the hub serves, and the one way in to their compilers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from dispatcher.policies.dialects import fleet, fleet_overrides, karmada, karmada_overrides
from dispatcher.policies.dialects.base import Document, Selectors, defects, oversize, unknown_fields
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import OverrideSpec, PlacementSpec, Policy, PolicyFinding
from dispatcher.policies.overrides.copies import reserved_namespace
from dispatcher.policies.overrides.overriders import too_many
from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import POLICY, check_size
from jobkinds.metadata import dig


@dataclass(frozen=True, slots=True)
class Dialect:
    """One kind of policy in one API group."""

    group: str
    versions: tuple[str, ...]
    """The first is the one that is stored and watched."""
    model: type[Document]

    @property
    def kind(self) -> str:
        return str(self.model.model_fields["kind"].default)


_KARMADA_MODELS = (
    karmada.PropagationPolicy,
    karmada.ClusterPropagationPolicy,
    karmada_overrides.OverridePolicy,
    karmada_overrides.ClusterOverridePolicy,
)
_KARMADA_GROUPS = karmada.KARMADA, karmada.ACK
_SERVED = (
    *(Dialect(group, ("v1alpha1",), model) for group in _KARMADA_GROUPS for model in _KARMADA_MODELS),
    Dialect(fleet.FLEET, ("v1beta1", "v1"), fleet.ResourcePlacement),
    Dialect(fleet.FLEET, ("v1beta1", "v1"), fleet.ClusterResourcePlacement),
    Dialect(fleet.FLEET, ("v1beta1", "v1", "v1alpha1"), fleet_overrides.ResourceOverride),
    Dialect(fleet.FLEET, ("v1beta1", "v1", "v1alpha1"), fleet_overrides.ClusterResourceOverride),
)
DIALECTS = {(dialect.group, dialect.kind): dialect for dialect in _SERVED}


def is_policy(manifest: Json) -> bool:
    return (str(manifest.get("apiVersion")).rpartition("/")[0], str(manifest.get("kind"))) in DIALECTS


def compile_policy(manifest: Json) -> Policy:
    """Never raises. A policy with a defect still selects what it can, and holds that back."""
    ref = Ref.of(manifest)
    dialect = DIALECTS[ref.group_kind]
    model, metadata = dialect.model, manifest["metadata"]
    selectors: Selectors | None = ()
    written = dig(manifest, "spec", model.selectors_field)
    with suppress(ValidationError, InvalidJob):
        check_size(written, POLICY)
        selectors = model.selectors(written)
    uid, generation = metadata.get("uid", ""), metadata.get("generation", 0)
    policy = partial(Policy, ref, selectors, uid=uid, generation=generation)
    findings = list(_scope_findings(ref, dialect, selectors or ()))
    inert = PlacementSpec(bundled=model.bundles) if model.places else OverrideSpec()
    if excess := oversize(manifest):
        return policy(inert, (excess, *findings))
    try:
        document = model.model_validate({**manifest, "status": {}})
    except ValidationError as error:
        return policy(inert, (*findings, *defects(error)))
    findings += [*unknown_fields(document.spec, "spec"), *document.findings()]
    spec = document.compile()
    for rule in spec.rules if isinstance(spec, OverrideSpec) else ():
        if problem := too_many(rule.steps):
            findings.append(PolicyFinding("spec", f"has a rule that makes {problem}", defect=True))
    findings.sort(key=lambda each: not each.defect)
    return policy(spec, tuple(findings), written=document.written(), history_limit=document.history_limit())


def _scope_findings(ref: Ref, dialect: Dialect, selectors: Selectors) -> Iterator[PolicyFinding]:
    if ref.version not in dialect.versions:
        message = f"is not served; use {dialect.group}/{dialect.versions[0]}"
        yield PolicyFinding("apiVersion", message, defect=True)
    if reserved_namespace(ref.namespace):
        yield PolicyFinding("metadata.namespace", f"nothing in {ref.namespace} is distributed", defect=True)
    for index, selector in enumerate(selectors):
        path = f"spec.{dialect.model.selectors_field}[{index}]"
        named = (selector.name if selector.kind == "Namespace" else selector.namespace) or ""
        if ref.namespace and selector.namespace not in (None, ref.namespace):
            message = f"is {selector.namespace}, but a {ref.kind} selects only from its own, {ref.namespace}"
            yield PolicyFinding(f"{path}.namespace", message, defect=True)
        elif reserved_namespace(named):
            yield PolicyFinding(path, f"selects nothing: {named} is never distributed")
