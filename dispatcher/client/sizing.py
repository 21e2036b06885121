"""What the jobs of a file ask for. It needs no cluster."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike, fspath

from pydantic_core import to_json

from dispatcher.api.options import JobOptions, annotation
from dispatcher.client.errors import DispatcherError
from dispatcher.manifests import BadManifest, load_manifests, read_manifests
from dispatcher.planning.selectors import Selector
from jobkinds import KINDS, kind_of
from jobkinds.gang import Gang, InvalidJob, Json
from jobkinds.kind import JobKind
from jobkinds.resources import CPU, MEMORY

Source = str | PathLike[str] | Json | Iterable[Json]
"""The path of a YAML or JSON file, a manifest, or several."""


@dataclass(frozen=True)
class SizedJob:
    manifest: Json
    kind: JobKind
    gang: Gang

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
        return {"kind": self.kind.kind, "name": name_of(self.manifest), "podsets": podsets}


def name_of(manifest: Json) -> str:
    metadata = manifest.get("metadata") or {}
    return str(metadata.get("name") or metadata.get("generateName") or "")


def title_of(manifest: Json) -> str:
    return f"{manifest['kind']} {name_of(manifest)}".strip()


def manifests_in(source: Source) -> list[Json]:
    try:
        if isinstance(source, str | PathLike):
            return load_manifests(fspath(source))
        # Read like a file, so that they meet the same checks and the caller's own stay unchanged.
        items = [source] if isinstance(source, dict) else list(source)
        return read_manifests(to_json({"apiVersion": "v1", "kind": "List", "items": items}), "the manifest")
    except BadManifest as error:
        raise DispatcherError(str(error)) from None


def size_jobs(manifests: list[Json]) -> list[SizedJob]:
    """Raises DispatcherError with a line for each bad job, or if there is no job at all."""
    sized, problems = [], []
    for manifest in manifests:
        try:
            if kind := kind_of(manifest):
                sized.append(SizedJob(manifest, kind, kind.gang(manifest)))
                _check_options(manifest)
        except InvalidJob as error:
            problems.append(f"{title_of(manifest)}: {error}")
    if problems:
        raise DispatcherError("\n".join(problems))
    if not sized:
        found = ", ".join(sorted({f"{each['kind']} ({each['apiVersion']})" for each in manifests})[:5])
        kinds = ", ".join(f"{kind.kind} ({kind.api_version})" for kind in KINDS)
        raise DispatcherError(f"found no job{f', only {found}' if found else ''}; a job is one of {kinds}")
    return sized


def _check_options(manifest: Json) -> None:
    options = JobOptions().overridden_by(manifest["metadata"].get("annotations") or {})
    try:
        Selector.parse(options.clusters)
    except ValueError as error:
        raise InvalidJob(
            f"metadata.annotations[{annotation('clusters')}]", str(error), "write it as for `kubectl get -l`"
        ) from None
