"""Whether, and on which nodes, a gang fits one member. Answers are kept for as long as they hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any, TypeVar

from dispatcher.api.enums import GangMode
from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.flavors import is_satisfiable
from dispatcher.planning.model.plan import Obstacle, Plan
from dispatcher.planning.model.selectors import ANY_NODE, Labels
from dispatcher.planning.nodefit.dependencies import over_quota, pods_within_quota
from dispatcher.planning.nodefit.fitter import Fit, Site
from dispatcher.planning.nodefit.search import most_pods
from dispatcher.planning.nodefit.topology import is_personal
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.hints import Want
from dispatcher.planning.snapshot.node_index import EMPTY, NOW, Outlook
from dispatcher.planning.snapshot.quota import LimitRange, Quota
from dispatcher.planning.snapshot.roles import Refused, priority_class, roles_on
from jobkinds.gang import Gang, Json, PodSet
from jobkinds.limits import MAX_PODS
from jobkinds.pods import effective_requests

_MOST_REMEMBERED = 4096
_T = TypeVar("_T")


class Way(IntEnum):
    """How the room is come by. Each is tried on every member before the next is on any."""

    FREE = 0
    PREEMPT = 1
    AUTOSCALE = 2


def fit(
    demand: Demand,
    cluster: Cluster,
    way: Way = Way.FREE,
    keep_off: Collection[str] = (),
    avoid: Sequence[Labels] = (),
) -> Fit | Obstacle | None:
    """None when a last resort is not open here, so that the obstacle to the plain way stands."""
    if way is Way.AUTOSCALE and (not cluster.autoscaling or demand.together or keep_off):
        return None  # Placeholders that are not pinned can't be kept to one domain, nor off any node.
    if way is Way.PREEMPT and not _outranks_a_tenant(demand, cluster):
        return None
    try:
        personal = is_personal(cluster, demand, demand.pod_rules(cluster.name))
    except ValueError as error:
        return Obstacle("InvalidRule", str(error), "correct the pod template", cluster.name, permanent=True)

    def work_out() -> Fit | Obstacle | None:
        try:
            site = Site(demand, cluster, roles_on(cluster.name, cluster.catalog, demand, avoid), keep_off)
            answer = _in_free_room(site, avoid) if way is Way.FREE else _last_resort(site, way)
        except Refused as refused:
            answer = refused.obstacle
        return (
            replace(answer, cluster=cluster.name, personal=personal)
            if isinstance(answer, Obstacle)
            else answer
        )

    key = (
        _likeness(demand, cluster),
        way,
        frozenset(keep_off),
        _hashable(avoid),
        cluster.autoscaling,
        personal and demand.key,
    )
    return _remembered(cluster.memo, key, work_out)


def _likeness(demand: Demand, cluster: Cluster) -> Hashable:
    """Hundreds of teams ask for the same few gangs, and share an answer unless their namespace tells."""
    namespace, catalog = demand.namespace, cluster.catalog
    labels = catalog.namespace_labels(namespace)
    tells = (
        bool(catalog.all(Quota, namespace))
        or bool(catalog.all(LimitRange, namespace))
        or any(
            rules.claims or rules.about_pods or cluster.census.repelling(namespace, labels, rules.labels)
            for rules in demand.pod_rules(cluster.name)
        )
    )
    return demand.footprint, namespace if tells else None


def _hashable(avoid: Sequence[Labels]) -> Hashable:
    return tuple(tuple(labels.items()) for labels in avoid)


def _remembered(memo: dict[Hashable, Any], key: Hashable, work_out: Callable[[], _T]) -> _T:
    if key not in memo:
        if len(memo) > _MOST_REMEMBERED:
            memo.clear()
        memo[key] = work_out()
    answer: _T = memo[key]
    return answer


def _outranks_a_tenant(demand: Demand, cluster: Cluster) -> bool:
    gang = demand.gang_on(cluster.name)
    classes = [priority_class(podset, cluster.catalog)[1] for podset in gang.podsets if podset.count]
    priority = min((each.value for each in classes), default=0)
    lower = any(count and each < priority for each, count in cluster.census.priorities.items())
    return lower and all(each.preempts for each in classes)


def _in_free_room(site: Site, avoid: Sequence[Labels]) -> Fit | Obstacle:
    demand, cluster = site.demand, site.cluster
    answer = over_quota(demand, cluster, site.roles) or site.attempt(NOW)
    if isinstance(answer, Fit) or (answer and answer.permanent):
        return answer
    if not cluster.autoscaling:
        key = _likeness(demand, cluster), _hashable(avoid)
        if never := _remembered(cluster.empty_memo, key, lambda: _even_when_empty(site)):
            return never
    for role in site.roles:
        cluster.await_room(Want(role.needs, role.nodes, NOW))
        for rule in role.rules.about_pods:
            cluster.await_pods(rule.selector)
    return answer or site.obstacle(NOW)


def _even_when_empty(now: Site) -> Obstacle | None:
    site = Site(replace(now.demand, mode=GangMode.CHECK), now.cluster, now.all_roles)
    return None if site.attempt(EMPTY) else replace(site.obstacle(EMPTY), permanent=True)


def _last_resort(site: Site, way: Way) -> Fit | Obstacle | None:
    if quota := over_quota(site.demand, site.cluster, site.roles):
        return quota
    if way is Way.AUTOSCALE:
        return site.autoscaled() if all(is_satisfiable(role.nodes) for role in site.roles) else None
    outlook = Outlook(below=min((role.priority.value for role in site.roles), default=0))
    found = site.attempt(NOW, outlook)
    for role in () if found else site.roles:
        site.cluster.await_room(Want(role.needs, role.nodes, outlook))
    return found


def fit_pod(demand: Demand, cluster: Cluster, avoid: Sequence[Labels], *, replaces: bool) -> Plan | None:
    """Where one pod goes that the member has admitted already. The plan has no node if it may wait for one.

    Left to wait, a pod evicts whatever has a lower priority, and takes the next room that comes free. So it
    may only if it can evict none of ours, and either replaces a pod or could make the member add a node.
    """
    site = Site(demand, cluster, roles_on(cluster.name, cluster.catalog, demand, avoid))
    if found := site.attempt(NOW):
        return found.plan
    [role] = site.roles
    spec = role.podset.template["spec"]
    evicts = spec.get("preemptionPolicy") != "Never" and cluster.has_ours_below(spec.get("priority") or 0)
    waits = cluster.autoscaling or (replaces and not avoid)
    return site.autoscaled().plan if waits and not evicts and is_satisfiable(role.nodes) else None


def replicas_that_fit(cluster: Cluster, namespace: str, template: Json, limit: int = MAX_PODS) -> int:
    """How many more pods of this template the member could start now, up to `limit`. Raises ValueError."""
    requests = effective_requests(template.get("spec") or {})
    demand = Demand(namespace=namespace, gang=Gang((PodSet("replica", 1, requests, template, 1),)))
    try:
        [role] = roles_on(cluster.name, cluster.catalog, demand)
    except Refused:
        return 0
    role = replace(
        role, podset=replace(role.podset, count=pods_within_quota(namespace, cluster, role, limit))
    )
    if not role.count:
        return 0
    site = Site(demand, cluster, [role])
    return most_pods(site.packing(ANY_NODE, NOW, pinned=False), role, site.offers(NOW)[role])
