"""Makes job kinds of DeclaredKind objects: the shipped ones, those in files, and those on a hub."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from dispatcher.api import names
from dispatcher.api.declared import ACCEPTED, SERVED
from dispatcher.errors import DispatcherError
from dispatcher.manifests import read_manifests
from jobkinds import KINDS
from jobkinds.conditions import conditions_of
from jobkinds.declared import DeclaredJobKind
from jobkinds.declared.declaration import InvalidDeclaration, read_declaration
from jobkinds.gang import Json, clipped
from jobkinds.shapes import dig

SHIPPED = ("paddle", "volcano")


def shipped_text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.yaml").read_text()


def shipped_manifest(name: str) -> Json:
    return read_manifests(shipped_text(name).encode(), name)[0]


@cache
def shipped_kinds() -> dict[str, DeclaredJobKind]:
    return {name: kind_declared_by(shipped_manifest(name)) for name in SHIPPED}


def is_declaration(manifest: Json) -> bool:
    return manifest.get("kind") == "DeclaredKind" and dig(str, manifest, "apiVersion").startswith(names.GROUP)


def name_of(manifest: Json) -> str:
    return dig(str, manifest, "metadata", "name")


def kind_declared_by(manifest: Json, others: Iterable[DeclaredJobKind] = ()) -> DeclaredJobKind:
    """By its spec. Raises InvalidDeclaration, also if it would be confused with one of `others`."""
    if manifest.get("apiVersion") != names.API_VERSION:
        raise InvalidDeclaration("apiVersion", "is not served", f"use {names.API_VERSION}")
    kind = _kind_from(manifest.get("spec"))
    if name_of(manifest) != (wanted := kind.declaration.resource_name):
        raise InvalidDeclaration("metadata.name", "must be PLURAL.GROUP, as its CRD's is", f"use {wanted}")
    for other in others:
        if (rival := other.declaration.resource_name) == wanted:
            continue
        if (other.group, other.kind.lower()) == (kind.group, kind.kind.lower()):
            raise InvalidDeclaration("spec.kind", f"is declared by {rival} too", "keep one of the two")
        if other.name.lower() == kind.name.lower():
            remedy = f"declare it anew with `qualified: true`, to call it {kind.kind}.{kind.group}"
            raise InvalidDeclaration("spec.qualified", f"{rival} has the name {kind.kind} already", remedy)
    return kind


def kind_in_force(manifest: Json) -> DeclaredJobKind | None:
    """By the last spec that the controller accepted, if any."""
    with suppress(InvalidDeclaration):
        return _kind_from(dig(dict, manifest, "status").get("inForce"))
    return None


def kinds_in(manifests: Iterable[Json]) -> list[DeclaredJobKind]:
    """Raises DispatcherError with a line for each bad declaration."""
    kinds: dict[str, DeclaredJobKind] = {}
    problems = []
    for each in filter(is_declaration, manifests):
        try:
            kinds[name_of(each)] = kind_declared_by(each, kinds.values())
        except InvalidDeclaration as error:
            problems.append(f"DeclaredKind {clipped(name_of(each), 300)}: {error}")
    if problems:
        raise DispatcherError("\n".join(problems))
    return list(kinds.values())


class Candidates(NamedTuple):
    """What a stored declaration may stand for."""

    manifest: Json
    kinds: list[DeclaredJobKind]
    """By its spec, and then by the one in force, as far as each is valid."""
    error: InvalidDeclaration | None
    """Of its spec."""


def candidates(stored: Iterable[Json]) -> list[Candidates]:
    """Of two declarations that would be confused, the one in force wins, or else the older."""
    taken: list[DeclaredJobKind] = []
    found = []
    for manifest in sorted(stored, key=_seniority):
        kinds, error = list(filter(None, [kind_in_force(manifest)])), None
        try:
            kinds.insert(0, kind_declared_by(manifest, taken))
        except InvalidDeclaration as problem:
            error = problem
        taken += kinds[-1:]
        found.append(Candidates(manifest, kinds, error))
    return found


def _seniority(manifest: Json) -> tuple[bool, str, str]:
    in_force = dig(dict, manifest, "status", "inForce")
    return not in_force, dig(str, manifest, "metadata", "creationTimestamp"), name_of(manifest)


def why_not_served(manifest: Json) -> str | None:
    """Why the hub takes no new job of a stored declaration's kind."""
    served = conditions_of(manifest.get("status")).get(SERVED)
    if served is None:
        return "no controller has looked at it yet"
    return None if served["status"] == "True" else dig(str, served, "message")


def why_not_accepted(manifest: Json) -> str | None:
    accepted = conditions_of(manifest.get("status")).get(ACCEPTED, {})
    return dig(str, accepted, "message") if accepted.get("status") == "False" else None


def _kind_from(spec: object) -> DeclaredJobKind:
    declaration = read_declaration(spec)
    if declaration.resource_name in KINDS.coded_resources:
        raise InvalidDeclaration("spec.plural", f"{declaration.resource_name} is built in", "remove this one")
    namesakes = {each.group for each in KINDS.coded if each.kind.lower() == declaration.kind.lower()}
    if declaration.group in namesakes:
        raise InvalidDeclaration("spec.kind", f"{declaration.kind} is built in", "remove this one")
    for each in (each for each in KINDS.coded if each.group == declaration.group):
        for field, words in (("plural", [declaration.plural]), ("shortNames", declaration.short_names)):
            if {each.plural, each.kind.lower(), *each.short_names}.intersection(words):
                raise InvalidDeclaration(f"spec.{field}", f"has a name of {each.kind}'s", "use another")
    return DeclaredJobKind(declaration, qualified=bool(namesakes))
