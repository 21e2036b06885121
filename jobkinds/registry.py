"""The set of job kinds that the dispatcher serves."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain

from jobkinds.inputs import CLAIM_INPUTS, InputType
from jobkinds.kind import JobKind


class KindRegistry:
    """The kinds that have code, then the declared ones. Ask it at each use: a copy would miss a change."""

    def __init__(self, *kinds: JobKind) -> None:
        self._kinds: dict[tuple[str, str], JobKind] = {}
        self._preferred: dict[tuple[str, str], JobKind] = {}
        self._declared: tuple[JobKind, ...] = ()
        self._declared_here = ContextVar[tuple[JobKind, ...]]("declared kinds")
        for kind in kinds:
            self.register(kind)

    def register(self, kind: JobKind) -> None:
        """Of a kind's versions, the first to be registered is preferred."""
        if (kind.api_version, kind.kind) in self._kinds:
            raise ValueError(f"{kind.kind} is already registered in {kind.api_version}")
        if other := next((k for k in self.coded if k.name == kind.name and k.group != kind.group), None):
            raise ValueError(f"{other.group} has a kind {kind.kind} too, so this one must be `qualified`")
        self._preferred.setdefault((kind.group, kind.kind), kind)
        self._kinds[kind.api_version, kind.kind] = kind

    def declare(self, kinds: Iterable[JobKind]) -> None:
        """Replaces the declared kinds of the whole process, as a controller does for its one hub."""
        self._declared = tuple(kinds)

    @contextmanager
    def declaring(self, kinds: Iterable[JobKind]) -> Iterator[None]:
        """The same for one block, since a program may have clients of several hubs."""
        token = self._declared_here.set(tuple(kinds))
        try:
            yield
        finally:
            self._declared_here.reset(token)

    @property
    def coded(self) -> Iterable[JobKind]:
        return self._kinds.values()

    @property
    def declared(self) -> tuple[JobKind, ...]:
        return self._declared_here.get(self._declared)

    def __iter__(self) -> Iterator[JobKind]:
        return chain(self.coded, self.declared)

    def get(self, api_version: str, kind: str) -> JobKind | None:
        if found := self._kinds.get((api_version, kind)):
            return found
        return next(
            (each for each in self.declared if (each.kind, each.api_version) == (kind, api_version)), None
        )

    def find(self, group: str, kind: str) -> JobKind | None:
        """The preferred version of a kind."""
        if found := self._preferred.get((group, kind)):
            return found
        return next((each for each in self.declared if each.kind == kind and each.group == group), None)

    def named(self, word: str) -> JobKind | None:
        """The kind for any spelling that kubectl takes, such as `tfjob` or `jobs.batch`.

        A word that several kinds share means the one whose name has no group.
        """
        name, _, group = word.lower().partition(".")
        spelled = (kind for kind in self if name in (kind.kind.lower(), kind.plural, *kind.short_names))
        fitting = (kind for kind in spelled if group in ("", kind.group, f"{kind.version}.{kind.group}"))
        return min(fitting, key=lambda kind: (kind.declared, kind.qualified), default=None)

    def name_of(self, api_version: str, kind: str) -> str:
        """A job kind's `name`. Any other kind's is just its `kind`."""
        found = self.find(api_version.rpartition("/")[0], kind)
        return found.name if found else kind

    @property
    def names(self) -> set[str]:
        return {kind.name for kind in self}

    @property
    def coded_resources(self) -> set[str]:
        """PLURAL.GROUP of the kinds that have code and of their inputs, none of which can be declared."""
        inputs = {f"{each.plural}.{each.group}" for each in self.input_types}
        return inputs | {f"{kind.plural}.{kind.group}" for kind in self.coded}

    @property
    def job_name_labels(self) -> list[str]:
        """The labels that mark a pod as made by a job's operator."""
        return list(dict.fromkeys(kind.job_name_label for kind in self if kind.job_name_label))

    @property
    def input_types(self) -> list[InputType]:
        return sorted({*CLAIM_INPUTS, *(each for kind in self for each in kind.input_types)})

    @property
    def companion_types(self) -> list[InputType]:
        return sorted({each for kind in self for each in kind.companion_types})
