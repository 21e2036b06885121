"""The settings that name real operators and their CRDs, which the sandbox can't download."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from dispatcher.kube.errors import Json
from dispatcher.kube.resource import CRD
from dispatcher.manifests import BadManifest, load_manifests
from dispatcher.sandbox.description import OPERATED, OPERATORS, SandboxError
from jobkinds.shapes import dig

CRDS_SETTING = "DISPATCHER_SANDBOX_CRDS"


def operator_setting(name: str) -> str:
    return f"DISPATCHER_SANDBOX_{name.upper()}_OPERATOR"


def find_operators() -> dict[str, Path]:
    """The binary of each operator that a setting names."""
    found = {}
    for name in OPERATORS:
        if given := os.environ.get(setting := operator_setting(name)):
            binary = Path(given).expanduser().resolve()
            if not (os.access(binary, os.X_OK) and binary.is_file()):
                problem = "isn't an executable file" if os.access(binary, os.F_OK) else "doesn't exist"
                remedy = f"Name the {name} operator's binary, or unset it for the simulated one"
                raise SandboxError(f"{setting} names {given}, which {problem}. {remedy}")
            found[name] = binary
    return found


def find_crds() -> dict[str, Path]:
    """By the CRD's name, the file that holds it. The setting lists folders, as PATH does."""
    found: dict[str, Path] = {}
    operated = {f"{each.plural}.{each.group}": each for each in OPERATED.values()}
    for given in filter(None, os.environ.get(CRDS_SETTING, "").split(os.pathsep)):
        folder = Path(given).expanduser().absolute()
        if not (os.access(folder, os.R_OK) and folder.is_dir()):
            raise SandboxError(f"{CRDS_SETTING} names {given}, which is not a folder that can be read")
        files = sorted(file for file in folder.iterdir() if file.suffix.lower() in (".yaml", ".yml", ".json"))
        here = {name: file for file in files for name in crds_in(file)}
        if not here.keys() & operated.keys():
            raise SandboxError(f"{CRDS_SETTING} names {given}, which has no CRD of {', '.join(OPERATED)}")
        found = here | found
    for name in found.keys() & operated.keys():
        kind, version = operated[name].kind, operated[name].version
        if version not in _served(crds_in(found[name])[name]):
            raise SandboxError(f"the CRD of {kind} in {found[name]} doesn't serve {version}")
    return found


@cache
def crds_in(file: Path) -> dict[str, Json]:
    try:
        crds = [one for one in load_manifests(file) if one["kind"] == CRD.kind]
    except BadManifest as error:
        raise SandboxError(f"{CRDS_SETTING}: {error}") from None
    return {dig(str, one, "metadata", "name"): one for one in crds}


def _served(crd: Json) -> Iterator[str]:
    try:
        yield from (version["name"] for version in crd["spec"]["versions"] if version["served"])
    except (LookupError, TypeError):
        return
