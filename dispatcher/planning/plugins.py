"""The public interface for third parties' filters and scores, and the loading of installed plug-ins."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from typing import Any, TypeVar

from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.rules import ClusterRules
from dispatcher.planning.snapshot.cluster import Cluster

__all__ = ["Choice", "Cluster", "Obstacle", "Plugin"]

ENTRY_POINTS = "fleet_dispatcher.plugins"

log = logging.getLogger(__name__)
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Choice:
    """The choice of member that a plug-in is asked about. A plug-in must not change what it is given."""

    rules: ClusterRules
    fleet: Mapping[str, Cluster]
    now: float
    demand: Demand | None = None
    """None when what is being placed is not a job."""
    chosen: tuple[str, ...] = ()
    """The members that this decision has already picked."""
    previous: frozenset[str] = frozenset()
    """The members that the job or the objects were on before."""
    notes: dict[object, Any] = field(default_factory=dict)
    """A scratch space that lasts for this choice, like kube-scheduler's CycleState."""


@dataclass(frozen=True, slots=True)
class Plugin:
    """A filter of members, a score for them, or both."""

    name: str
    filter: Callable[[Choice, Cluster], Obstacle | None] | None = None
    score: Callable[[Choice, Cluster], float] | None = None
    """Higher is better. Scores are compared one after another and never added, so their scale is free."""
    labels: tuple[str, ...] = ()
    """The job's labels that the plug-in reads. Jobs that differ only in other labels may share an answer."""


def load_plugins() -> tuple[Plugin, ...]:
    """The installed plug-ins, by name. One that can't be loaded is logged and left out."""
    plugins = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            plugin = entry.load()
            if not isinstance(plugin, Plugin):
                raise TypeError(f"{entry.value} is a {type(plugin).__name__}, not a Plugin")
        except Exception:
            log.exception("The plug-in %s can't be loaded, and is left out", entry.name)
        else:
            plugins.append(guarded(plugin))
    return tuple(plugins)


def guarded(plugin: Plugin) -> Plugin:
    """Wraps a plug-in so that a call that fails has no opinion. The first failure is logged."""
    logged = False

    def guard(
        call: Callable[[Choice, Cluster], _T], valid: Callable[[object], bool], neutral: _T
    ) -> Callable[[Choice, Cluster], _T]:
        def run(choice: Choice, cluster: Cluster) -> _T:
            nonlocal logged
            try:
                answer = call(choice, cluster)
                if not valid(answer):
                    raise TypeError(f"it returned {answer!r}")
            except (Exception, SystemExit):
                if not logged:
                    logged = True
                    log.exception("The plug-in %s failed, and is ignored wherever it does", plugin.name)
                return neutral
            return answer

        return run

    return replace(
        plugin,
        filter=guard(plugin.filter, _is_verdict, None) if plugin.filter else None,
        score=guard(plugin.score, _is_number, 0.0) if plugin.score else None,
    )


def _is_verdict(answer: object) -> bool:
    if not isinstance(answer, Obstacle):
        return answer is None
    texts = answer.code, answer.message, answer.remedy or "", *answer.numbers
    numbers = answer.numbers.values()
    return all(isinstance(each, str) for each in texts) and all(each == int(each) for each in numbers)


def _is_number(answer: object) -> bool:
    return isinstance(answer, int | float) and not math.isnan(answer)
