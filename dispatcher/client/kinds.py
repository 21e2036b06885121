"""The declared kinds that a command goes by: a hub's, a file's, or the shipped ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dispatcher.api.base import Model
from dispatcher.client.hub import HubClient
from dispatcher.client.sizing import title_of
from dispatcher.declarations import (
    candidates,
    is_declaration,
    kinds_in,
    name_of,
    shipped_kinds,
    why_not_accepted,
    why_not_served,
)
from dispatcher.errors import DispatcherError
from dispatcher.kube.errors import Forbidden, NotFound
from dispatcher.kube.scheme import DECLARED_KIND
from dispatcher.policies.dialects import is_policy
from dispatcher.policies.model.objects import built_in
from jobkinds import KINDS, kind_of
from jobkinds.declared import DeclaredJobKind
from jobkinds.gang import Json
from jobkinds.shapes import dig

Unserved = dict[str, str]
"""By a kind's name, why the hub takes no new job of it."""


class KindSummary(Model):
    """One row of `dispatcher kinds`."""

    name: str
    api_version: str | None = None
    declaration: str | None = None
    served: bool = True
    problem: str | None = None


def kind_summaries(hub: HubClient) -> list[KindSummary]:
    summaries = [KindSummary(name=kind.name, api_version=kind.api_version) for kind in KINDS.coded]
    for manifest, options, error in candidates(declarations_on(hub)):
        unserved = why_not_served(manifest)
        summary = KindSummary(
            name=options[-1].name if options else dig(str, manifest, "spec", "kind"),
            api_version=options[-1].api_version if options else None,
            declaration=name_of(manifest),
            served=unserved is None,
            problem=why_not_accepted(manifest) or (str(error) if error else unserved),
        )
        summaries.append(summary)
    return summaries


def declarations_on(hub: HubClient) -> list[Json]:
    with suppress(Forbidden, NotFound):  # As on a hub that an earlier release installed.
        return hub.api.list(DECLARED_KIND)
    return []


@contextmanager
def kinds_of(hub: HubClient) -> Iterator[Unserved]:
    """Within it, the registry has the kinds that the hub declares now, served or not."""
    kinds, unserved = [], {}
    for manifest, options, _ in candidates(declarations_on(hub)):
        kinds += options[-1:]
        if options and (why := why_not_served(manifest)):
            unserved[options[-1].name] = f"{options[-1].name} is declared, but isn't served: {why}"
    with KINDS.declaring(kinds):
        yield unserved


def known_offline(manifests: list[Json]) -> list[DeclaredJobKind]:
    """Those of the manifests, which may replace shipped ones. Raises DispatcherError for a bad one."""
    given = kinds_in(manifests)
    replaced = {(kind.group, kind.kind) for kind in given}
    return [*given, *(kind for kind in shipped_kinds().values() if (kind.group, kind.kind) not in replaced)]


@contextmanager
def kinds_for(manifests: list[Json], hub: Callable[[], HubClient]) -> Iterator[None]:
    """As `kinds_of`, to check or submit manifests. It connects only if one may be of a declared kind."""
    if not any(map(_may_be_declared, manifests)):
        kinds_in(manifests)
        yield
        return
    with kinds_of(hub()) as unserved:
        _refuse_unserved_jobs(manifests, unserved)
        yield


def _may_be_declared(manifest: Json) -> bool:
    kind, group = kind_of(manifest), manifest["apiVersion"].rpartition("/")[0]
    return kind.declared if kind else not (built_in(group) or is_declaration(manifest))


def _refuse_unserved_jobs(manifests: list[Json], unserved: Unserved) -> None:
    """A job that only `check --offline` knows would wait on the hub for ever."""
    shipped = {kind.declaration.resource_name: name for name, kind in shipped_kinds().items()}
    undeclared = {(kind.api_version, kind.kind): kind for kind in known_offline(manifests)}
    # Beside a policy or a real job, it may be an object that is meant to be copied to members as it is.
    distributable = any(kind_of(each) or is_policy(each) for each in manifests)
    problems = []
    for each in manifests:
        if served := kind_of(each):
            problems += [f"{title_of(each)}: {unserved[served.name]}"] if served.name in unserved else []
        elif (kind := undeclared.get((each["apiVersion"], each["kind"]))) and not distributable:
            command = f"dispatcher install --kind {shipped.get(kind.declaration.resource_name, 'FILE')}"
            problem = f"the hub doesn't take {kind.name} as a job; an admin can declare it with `{command}`"
            problems.append(f"{title_of(each)}: {problem}")
    if problems:
        raise DispatcherError("\n".join(problems))
