"""The set of job kinds that the dispatcher serves."""

from collections.abc import Iterator

from jobkinds.inputs import InputType
from jobkinds.kind import JobKind


class KindRegistry:
    """The job kinds, in order of registration. Ask it at each use: a copy would miss a later kind."""

    def __init__(self, *kinds: JobKind) -> None:
        self._kinds: dict[tuple[str, str], JobKind] = {}
        self._by_name: dict[str, JobKind] = {}
        for kind in kinds:
            self.register(kind)

    def register(self, kind: JobKind) -> None:
        """Of a kind's versions, the first to be registered is preferred."""
        if (kind.api_version, kind.kind) in self._kinds:
            raise ValueError(f"{kind.kind} is already registered in {kind.api_version}")
        if (other := self._by_name.setdefault(kind.kind, kind)).group != kind.group:
            clash = f"{other.group} has a kind {kind.kind} too"
            raise ValueError(f"{clash}, so their Dispatches would share names")
        self._kinds[kind.api_version, kind.kind] = kind

    def __iter__(self) -> Iterator[JobKind]:
        return iter(self._kinds.values())

    def get(self, api_version: str, kind: str) -> JobKind | None:
        return self._kinds.get((api_version, kind))

    def find(self, group: str, kind: str) -> JobKind | None:
        """The preferred version of a kind."""
        found = self._by_name.get(kind)
        return found if found and found.group == group else None

    def named(self, word: str) -> JobKind | None:
        """The kind for any spelling that kubectl takes, such as `tfjob` or `jobs.batch`."""
        name, _, group = word.lower().partition(".")
        spelled = (kind for kind in self if name in (kind.kind.lower(), kind.plural, *kind.short_names))
        return next((kind for kind in spelled if group in ("", kind.group)), None)

    @property
    def names(self) -> set[str]:
        return set(self._by_name)

    @property
    def job_name_labels(self) -> list[str]:
        """The labels that mark a pod as made by a job's operator."""
        return list(dict.fromkeys(kind.job_name_label for kind in self if kind.job_name_label))

    @property
    def input_types(self) -> list[InputType]:
        return sorted({each for kind in self for each in kind.input_types})
