"""Reads a file's jobs and works out their gangs, which needs no cluster."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from os import PathLike, fspath
from typing import Self

from pydantic_core import PydanticSerializationError, to_json

from dispatcher.api.options import JobOptions, annotation
from dispatcher.errors import DispatcherError
from dispatcher.manifests import BadManifest, load_manifests, read_manifests
from dispatcher.planning.model.selectors import Selector
from jobkinds import KINDS, kind_of
from jobkinds.claims import with_claims
from jobkinds.devices import DeviceClaim
from jobkinds.gang import Gang, InvalidJob, Json, clipped
from jobkinds.inputs import Inputs, Lookup, among, nowhere
from jobkinds.kind import JobKind
from jobkinds.limits import MAX_FILE_BYTES, MAX_FILE_OBJECTS, MAX_FILE_VALUES, OBJECT, Size, check_size
from jobkinds.resources import CPU, MEMORY
from jobkinds.shapes import dig

Source = str | PathLike[str] | Json | Iterable[Json]
"""The path of a YAML or JSON file, a manifest, or several."""

_AS_A_FILE = Size(MAX_FILE_VALUES, MAX_FILE_BYTES, OBJECT.list_items)


@dataclass(frozen=True)
class SizedJob:
    manifest: Json
    kind: JobKind
    gang: Gang
    inputs: Inputs

    @classmethod
    def of(cls, manifest: Json, kind: JobKind, lookup: Lookup) -> Self:
        """Raises InvalidJob."""
        inputs, namespace = kind.find_inputs(manifest, lookup), dig(str, manifest, "metadata", "namespace")
        gang, of_claims = with_claims(kind.gang(manifest, inputs), lookup, namespace)
        return cls(manifest, kind, gang, {**inputs, **of_claims})

    def to_json(self) -> Json:
        podsets = [
            {
                "role": podset.role,
                "count": podset.count,
                "cpu_milli": podset.requests[CPU],
                "memory_bytes": podset.requests[MEMORY],
                "extended": {name: amount for name, amount in sorted(podset.requests.items()) if "/" in name},
            }
            for podset in self.gang.podsets
        ]
        sized: Json = {"kind": self.kind.kind, "name": name_of(self.manifest), "podsets": podsets}
        claims = [_claim(podset.role, claim) for podset in self.gang.podsets for claim in podset.claims]
        sized |= {"devices": claims} if claims else {}
        reason = self.gang.rigidity_reason
        return sized | ({"rigid": not self.gang.independent, "rigidityReason": reason} if reason else {})


def _claim(role: str, claim: DeviceClaim) -> Json:
    """Each request is a list of its options. A null count means all, and null requests are unknown."""
    requests = [
        [{"deviceClass": option.device_class, "count": option.count} for option in request]
        for request in claim.spec.requests
    ]
    known = claim.devices is not None
    return {
        "role": role,
        "claim": claim.source,
        "shared": claim.shared,
        "requests": requests if known else None,
    }


def name_of(manifest: Json) -> str:
    metadata = manifest.get("metadata") or {}
    return str(metadata.get("name") or metadata.get("generateName") or "")


def title_of(manifest: Json) -> str:
    kind = KINDS.name_of(dig(str, manifest, "apiVersion"), manifest["kind"])
    return clipped(f"{kind} {name_of(manifest)}".strip(), 300)


def manifests_in(source: Source) -> list[Json]:
    try:
        if isinstance(source, str | PathLike):
            return load_manifests(fspath(source))
        # Read like a file, so that they meet the same checks and the caller's own stay unchanged.
        items = [source] if isinstance(source, dict) else list(islice(source, MAX_FILE_OBJECTS + 1))
        listed = {"apiVersion": "v1", "kind": "List", "items": items}
        check_size(listed, _AS_A_FILE)
        return read_manifests(to_json(listed), "the manifest")
    except BadManifest as error:
        raise DispatcherError(str(error)) from None
    except (InvalidJob, PydanticSerializationError) as error:
        raise DispatcherError(f"the manifest: {error}") from None


def size_jobs(manifests: list[Json], on_hub: Lookup = nowhere) -> list[SizedJob]:
    """Raises DispatcherError with a line for each bad job, or if there is no job at all.

    A job's inputs come from the manifests, or else from `on_hub`.
    """
    sized, problems, lookup = [], [], among(manifests, on_hub)
    for manifest in manifests:
        try:
            if kind := kind_of(manifest):
                sized.append(SizedJob.of(manifest, kind, lookup))
                _check_options(manifest)
        except InvalidJob as error:
            problems.append(f"{title_of(manifest)}: {error}")
    if problems:
        raise DispatcherError("\n".join(problems))
    if not sized:
        others = sorted({f"{each['kind']} ({each['apiVersion']})" for each in manifests})
        found = clipped(", ".join(others[:5]))
        kinds = ", ".join(f"{kind.kind} ({kind.api_version})" for kind in KINDS)
        raise DispatcherError(f"found no job{f', only {found}' if found else ''}; a job is one of {kinds}")
    return sized


def _check_options(manifest: Json) -> None:
    annotations = manifest["metadata"].get("annotations") or {}
    options = JobOptions().overridden_by({key: text for key, text in annotations.items() if text is not None})
    try:
        Selector.parse(options.clusters)
    except ValueError as error:
        field = f"metadata.annotations[{annotation('clusters')}]"
        raise InvalidJob(field, str(error), "write it as for `kubectl get -l`") from None
