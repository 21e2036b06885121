"""The jobs of each queue and phase, kept up to date so that a scrape needn't read every Dispatch."""

from dispatcher.api.dispatch import Dispatch, Phase
from dispatcher.kube.informer import Key


class JobCounts:
    """Indexes the unfinished Dispatches by queue and phase."""

    def __init__(self) -> None:
        self.jobs: dict[tuple[str, Phase], dict[Key, float]] = {}
        """The unfinished ones, each with when it last began to wait."""
        self.disrupted_at: dict[Key, float] = {}
        """Of those that should be running again."""

    def update(self, old: Dispatch | None, new: Dispatch | None) -> None:
        if old and not old.status.phase.finished:
            group = old.status.queue, old.status.phase
            self.jobs.setdefault(group, {}).pop(old.key, None)
            if not self.jobs[group]:
                del self.jobs[group]
            self.disrupted_at.pop(old.key, None)
        if new and not (status := new.status).phase.finished:
            self.jobs.setdefault((status.queue, status.phase), {})[new.key] = status.waiting_since
            if status.disrupted_at and status.phase is not Phase.SUSPENDED:
                self.disrupted_at[new.key] = status.disrupted_at
