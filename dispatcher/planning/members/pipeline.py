"""The filters and scores of members that apply to every placement, of a job or of other objects."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.rules import ClusterRules, ClusterSpread, Preference
from dispatcher.planning.model.selectors import untolerated
from dispatcher.planning.plugins import Choice, Plugin
from dispatcher.planning.snapshot.cluster import Cluster
from queues.codes import Code

_SKEW_VIOLATION = 1000


def eligible(choice: Choice, cluster: Cluster) -> Obstacle | None:
    if cluster.unavailable:
        return cluster.unavailable
    if cluster.unschedulable and (choice.demand or cluster.name not in choice.previous):
        return Obstacle(Code.CORDONED, "it is cordoned", f"run `dispatcher uncordon {cluster.name}`")
    return None


def tolerated(choice: Choice, cluster: Cluster) -> Obstacle | None:
    """Filters by taints. Objects that are already on the member need only tolerate NoExecute."""
    staying = choice.demand is None and cluster.name in choice.previous
    effects = ("NoExecute",) if staying else ("NoSchedule", "NoExecute")
    if taint := untolerated(cluster.taints, choice.rules.tolerations, effects):
        return Obstacle(Code.CLUSTER_TAINT, f"it has the taint {taint}", "tolerate it in a placement policy")
    return None


def matches_affinity(choice: Choice, cluster: Cluster) -> Obstacle | None:
    rules = choice.rules
    if obstacle := rules.common.mismatch(cluster):
        return obstacle
    for alternatives in (rules.required, [group.term for group in rules.groups]):
        obstacles = [each for term in alternatives if (each := term.mismatch(cluster))]
        if alternatives and len(obstacles) == len(alternatives):
            return min(obstacles, key=lambda obstacle: obstacle.permanent)
    return None


def affinity_score(choice: Choice, cluster: Cluster) -> float:
    matching = (each for each in choice.rules.preferred if each.selector.matches(cluster.labels))
    return sum(_share(each, choice, cluster) if each.sort_by else each.weight for each in matching)


def _share(preference: Preference, choice: Choice, cluster: Cluster) -> int:
    """The weight in proportion to where the member's property lies between the fleet's extremes."""
    name = preference.sort_by or ""
    if preference not in choice.notes:
        peers = (each for each in choice.fleet.values() if preference.selector.matches(each.labels))
        values = [value for each in peers if (value := each.measure(name)) is not None]
        choice.notes[preference] = min(values, default=0), max(values, default=0)
    least, most = choice.notes[preference]
    if (value := cluster.measure(name)) is None or least == most:
        return 0
    share = preference.weight * (value - least if preference.descending else most - value) / (most - least)
    return int(math.copysign(math.floor(abs(share) + 0.5), share))


def not_chosen(choice: Choice, cluster: Cluster) -> Obstacle | None:
    return Obstacle(Code.ALREADY_CHOSEN, "it already has a copy") if cluster.name in choice.chosen else None


def _skew(spread: ClusterSpread, choice: Choice, cluster: Cluster) -> tuple[int, int]:
    """The skew between the fleet's domains, before and after choosing this member."""
    if (spread, choice.chosen) not in choice.notes:
        fleet = (each.labels for each in choice.fleet.values())
        domains = Counter({labels[spread.key]: 0 for labels in fleet if spread.key in labels})
        chosen = (choice.fleet[name].labels for name in choice.chosen)
        domains.update(labels[spread.key] for labels in chosen if spread.key in labels)
        choice.notes[spread, choice.chosen] = domains
    before: Counter[str] = choice.notes[spread, choice.chosen]
    after = before.copy()
    after[cluster.labels[spread.key]] += 1
    return max(before.values()) - min(before.values()), max(after.values()) - min(after.values())


def keeps_spread(choice: Choice, cluster: Cluster) -> Obstacle | None:
    for spread in choice.rules.spread:
        if spread.strict and spread.key in cluster.labels:
            _, skew = _skew(spread, choice, cluster)
            if skew > (limit := spread.max_skew):
                message = f"it would make the skew over {spread.key} {skew}; at most {limit} is allowed"
                remedy = "add members elsewhere, or allow more"
                return Obstacle(Code.CLUSTER_SPREAD, message, remedy, numbers={"skew": skew, "limit": limit})
    return None


def spread_score(choice: Choice, cluster: Cluster) -> float:
    score = 0
    for spread in choice.rules.spread:
        if spread.key in cluster.labels:
            before, after = _skew(spread, choice, cluster)
            score -= _SKEW_VIOLATION if after > spread.max_skew else after - before
    return score


# Affinity comes first, so that a member that would never be chosen isn't reported as merely unavailable.
FILTERS = (
    Plugin("cluster-affinity", matches_affinity),
    Plugin("eligibility", eligible),
    Plugin("taints", tolerated),
    Plugin("same-placement", not_chosen),
    Plugin("topology-spread", keeps_spread),
)
PREFERENCE_SCORERS = (
    Plugin("topology-spread", score=spread_score),
    Plugin("cluster-affinity", score=affinity_score),
)
SAME_PLACEMENT = Plugin("same-placement", score=lambda choice, cluster: cluster.name in choice.previous)


def first_obstacle(plugins: Iterable[Plugin], choice: Choice, cluster: Cluster) -> Obstacle | None:
    for plugin in plugins:
        if plugin.filter and (obstacle := plugin.filter(choice, cluster)):
            return replace(obstacle, cluster=cluster.name)
    return None


def scores(plugins: Iterable[Plugin], choice: Choice, cluster: Cluster) -> dict[str, float]:
    return {plugin.name: float(plugin.score(choice, cluster)) for plugin in plugins if plugin.score}


@dataclass(frozen=True, slots=True)
class Selection:
    """The members that `pick` chose, and why it passed over the others."""

    chosen: tuple[str, ...]
    """Best first."""
    obstacles: Mapping[str, Obstacle]
    scores: Mapping[str, Mapping[str, float]]
    group: str | None = None


def pick(
    rules: ClusterRules,
    clusters: Iterable[Cluster],
    now: float,
    *,
    count: int | None = None,
    keep: Iterable[str] = (),
    previous: Iterable[str] = (),
    plugins: Sequence[Plugin] = (),
) -> Selection:
    """The best `count` members, or all that pass. With too few, the most that any one group has.

    Members in `keep` stay chosen even if they no longer pass. Members in `previous` win a tie.
    """
    fleet = {cluster.name: cluster for cluster in clusters}
    kept = tuple(name for name in dict.fromkeys(keep) if name in fleet)[:count]
    choice = Choice(rules, fleet, now, chosen=kept, previous=frozenset(previous))
    tries = []
    for group in rules.groups:
        picked = _pick(replace(choice, rules=replace(rules, groups=(group,))), count, plugins)
        tries.append(replace(picked, group=group.name))
        if len(picked.chosen) >= (1 if count is None else count):
            break
    return max(tries, key=lambda each: len(each.chosen)) if tries else _pick(choice, count, plugins)


def _pick(choice: Choice, count: int | None, plugins: Sequence[Plugin]) -> Selection:
    filters, scorers = (*FILTERS, *plugins), (*PREFERENCE_SCORERS, *plugins, SAME_PLACEMENT)
    wanted = len(choice.fleet) if count is None else count
    parts: dict[str, dict[str, float]] = {}
    while True:
        rest = [cluster for cluster in choice.fleet.values() if cluster.name not in choice.chosen]
        obstacles = {each.name: found for each in rest if (found := first_obstacle(filters, choice, each))}
        passing = {each.name: scores(scorers, choice, each) for each in rest if each.name not in obstacles}
        parts |= passing
        if not passing or len(choice.chosen) >= wanted:
            break
        ranked = sorted(passing, key=lambda name: ([-part for part in passing[name].values()], name))
        # Each pick changes the skew, so a spread is decided one member at a time.
        batch = ranked[: 1 if choice.rules.spread else wanted - len(choice.chosen)]
        choice = replace(choice, chosen=(*choice.chosen, *batch))
    message = f"{wanted} wanted, and others rank higher"
    obstacles |= {name: Obstacle(Code.OUTRANKED, message, cluster=name) for name in passing}
    return Selection(choice.chosen, obstacles, parts)
