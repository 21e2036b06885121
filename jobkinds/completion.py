"""For a job that ends by counting its pods: the counts, and the rules that they are held to."""

from dataclasses import dataclass, replace

from jobkinds.indexes import Indexes

_NONE = Indexes()


@dataclass(frozen=True, slots=True)
class Counts:
    """The pods that have ended, and the indexes that need no further pod."""

    succeeded: int = 0
    failed: int = 0
    completed_indexes: Indexes = _NONE
    failed_indexes: Indexes = _NONE


@dataclass(frozen=True, slots=True)
class CompletionRules:
    """When such a job is done. The fields are a batch Job's."""

    completions: int | None
    """None for a work queue, which gets no new pod once one has succeeded."""
    indexed: bool = False
    backoff_limit: int | None = None
    max_failed_indexes: int | None = None
    success_rules: tuple[tuple[Indexes, int], ...] = ()
    """The job succeeds once so many of those indexes have."""

    def pods_left(self, counts: Counts) -> int | None:
        """How many more pods must succeed, if that is known."""
        if self.completions is None:
            return 0 if counts.succeeded else None
        return max(0, self.completions - counts.succeeded - len(counts.failed_indexes))

    def has_failed(self, counts: Counts) -> bool:
        given_up = len(counts.failed_indexes)
        too_many = _exceeds(counts.failed, self.backoff_limit) or _exceeds(given_up, self.max_failed_indexes)
        return too_many or (given_up > 0 and self.pods_left(counts) == 0)

    def has_succeeded(self, counts: Counts) -> bool:
        early = any(len(counts.completed_indexes & among) >= needed for among, needed in self.success_rules)
        return early or (self.pods_left(counts) == 0 and not counts.failed_indexes)

    def within_range(self, counts: Counts) -> Counts:
        """Without the indexes that an edit has removed, which the API server would refuse."""
        if not self.indexed:
            return counts
        completed, end = counts.completed_indexes.below(self.completions or 0), self.completions or 0
        failed = counts.failed_indexes.below(end) - completed
        return replace(counts, succeeded=len(completed), completed_indexes=completed, failed_indexes=failed)


def _exceeds(count: int, limit: int | None) -> bool:
    return limit is not None and count > limit
