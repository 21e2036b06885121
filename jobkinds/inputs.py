"""Inputs: objects other than the job that its sizing reads, such as a runtime or a claim template."""

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from jobkinds.gang import InvalidJob, Json
from jobkinds.shapes import dig


class InputType(NamedTuple):
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool = True


class InputRef(NamedTuple):
    """Names an input. One of a namespaced type is in the job's own namespace."""

    type: InputType
    name: str


CLAIM_TEMPLATE = InputType("resource.k8s.io", "v1", "resourceclaimtemplates", "ResourceClaimTemplate")
SHARED_CLAIM = InputType("resource.k8s.io", "v1", "resourceclaims", "ResourceClaim")
COMPUTE_DOMAIN = InputType("resource.nvidia.com", "v1beta1", "computedomains", "ComputeDomain")
CLAIM_INPUTS = (CLAIM_TEMPLATE, COMPUTE_DOMAIN)
"""Any kind's pods can name these. They travel with the job, and a hub need not serve them."""


def input_name(manifest: Json) -> str:
    """The name by which a job refers to it. For a ComputeDomain, that of the template that it generates."""
    if manifest.get("kind") == COMPUTE_DOMAIN.kind:
        return dig(str, manifest, "spec", "channel", "resourceClaimTemplate", "name")
    return dig(str, manifest, "metadata", "name")


class MissingInput(InvalidJob):
    """The job names an input that doesn't exist."""


Inputs = Mapping[str, Json]
"""A job's inputs, each under the path of the job's field that names it."""
NO_INPUTS: Inputs = MappingProxyType({})

Lookup = Callable[[InputRef, str], Json | None]
"""Finds an input for a job in the namespace given."""


def nowhere(ref: InputRef, namespace: str) -> Json | None:
    return None


def among(manifests: Iterable[Json], otherwise: Lookup = nowhere) -> Lookup:
    """Looks in the manifests first. A job or an input that states no namespace matches any."""
    named: dict[tuple[str, str, str], list[Json]] = {}
    for each in manifests:
        group = dig(str, each, "apiVersion").rpartition("/")[0]
        named.setdefault((group, dig(str, each, "kind"), input_name(each)), []).append(each)

    def lookup(ref: InputRef, namespace: str) -> Json | None:
        for each in named.get((ref.type.group, ref.type.kind, ref.name), ()):
            own = dig(str, each, "metadata", "namespace")
            if not (ref.type.namespaced and namespace) or own in ("", namespace):
                return each
        return otherwise(ref, namespace)

    return lookup


def as_input(manifest: Json) -> Json:
    """What sizing may read of an object: no status, and of its metadata only names and labels."""
    metadata = dig(dict, manifest, "metadata")
    kept = {name: metadata[name] for name in ("name", "namespace", "labels") if metadata.get(name)}
    return {name: value for name, value in manifest.items() if name != "status"} | {"metadata": kept}
