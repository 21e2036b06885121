"""Keeps the registry's declared kinds in step with the hub's DeclaredKinds, in a standby too."""

from collections.abc import Callable
from typing import NamedTuple

from dispatcher.api.dispatch import Dispatch
from dispatcher.controllers.event_source import EventSource
from dispatcher.controllers.index import Index
from dispatcher.declarations import candidates, name_of, why_not_served
from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer, Key, strip_managed_fields
from dispatcher.kube.optional import OptionalInformers
from dispatcher.kube.scheme import DECLARED_KIND
from dispatcher.lifecycle.dispatch_object import kind_name_of
from jobkinds import KINDS
from jobkinds.declared import DeclaredJobKind
from jobkinds.gang import Json
from jobkinds.kind import JobKind


class StoredKind(NamedTuple):
    """A kind as Dispatches have it, which they do even once its declaration is lost."""

    api_version: str
    kind: str
    name: str

    @staticmethod
    def of(kind: JobKind) -> "StoredKind":
        return StoredKind(kind.api_version, kind.kind, kind.name)


class DeclarationCache:
    """A kind stays in the registry for as long as it has Dispatches, whatever becomes of its declaration."""

    def __init__(self, api: Api, before_change: Callable[[list[DeclaredJobKind]], None]) -> None:
        self.changed = EventSource[str]()
        """Emits the name of a declaration that was written, or whose kind has lost its last job."""
        self.kinds_changed = EventSource[None]()
        """The registry has changed, or which of its kinds take new jobs."""
        self.kinds: dict[str, DeclaredJobKind] = {}
        self.jobs = Index[StoredKind, Key]()
        """The Dispatches of the kinds that have no code."""
        self.kind_by_owner: dict[str, StoredKind] = {}
        self.watch = OptionalInformers(
            api, [DECLARED_KIND], lambda each: Informer(api, each, strip_managed_fields, self._on_declaration)
        )
        self._before_change = before_change
        self._open: set[str] = set()

    @property
    def stored(self) -> dict[str, Json]:
        informer = self.watch.informers.get(DECLARED_KIND)
        return {name: each for (_, name), each in informer.items.items()} if informer else {}

    def takes_new_jobs(self, kind: JobKind) -> bool:
        return not kind.declared or kind.name in self._open

    def undeclared(self) -> list[StoredKind]:
        """The kinds that have Dispatches, and no declaration on the hub."""
        stored = self.stored
        declared = {StoredKind.of(kind) for name, kind in self.kinds.items() if name in stored}
        return sorted(self.jobs.keys() - declared)

    def on_dispatch(self, dispatch: Dispatch, exists: bool) -> None:
        job = dispatch.spec.job
        if (known := KINDS.get(job.api_version, job.kind)) and not known.declared:
            return
        kind = StoredKind(job.api_version, job.kind, kind_name_of(dispatch))
        had_jobs = kind in self.jobs
        if exists:
            self.kind_by_owner[job.uid] = kind
            self.jobs.add(kind, dispatch.key)
        else:
            self.kind_by_owner.pop(job.uid, None)
            self.jobs.discard(kind, dispatch.key)
        if had_jobs != (kind in self.jobs):
            self._refresh()
            for name in self.kinds:
                self.changed.emit(name)

    def _on_declaration(self, old: Json | None, new: Json | None) -> None:
        self._refresh()
        self.changed.emit(name_of(new or old or {}))

    def _refresh(self) -> None:
        kinds = {name: kind for name, kind in self.kinds.items() if StoredKind.of(kind) in self.jobs}
        taking = set()
        for manifest, options, _ in candidates(self.stored.values()):
            name, accepted = name_of(manifest), "inForce" in (manifest.get("status") or {})
            # A hub that is restored from a backup may have lost the status.
            if not (
                options and (accepted or (name not in kinds and StoredKind.of(options[-1]) in self.jobs))
            ):
                continue
            kind, known = options[-1], self.kinds.get(name)
            kinds[name] = known if known and known.declaration == kind.declaration else kind
            if why_not_served(manifest) is None and "deletionTimestamp" not in manifest["metadata"]:
                taking.add(kind.name)
        if (kinds, taking) != (self.kinds, self._open):
            self._before_change(list(kinds.values()))
            self.kinds, self._open = kinds, taking
            KINDS.declare(kinds.values())
            self.kinds_changed.emit(None)
