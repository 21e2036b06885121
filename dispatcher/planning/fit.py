"""Whether, and on which nodes, a gang fits one member."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from dispatcher.planning.cluster import Cluster
from dispatcher.planning.demand import Demand
from dispatcher.planning.dependencies import over_quota, pods_within_quota
from dispatcher.planning.index import EMPTY, NOW, Outlook, accelerators, level
from dispatcher.planning.offers import Grade, Offers, label_keys, offers_for, total_free
from dispatcher.planning.packing import Packing, Shortfall, Step
from dispatcher.planning.plan import GangMode, Obstacle, Plan, RolePlan, Slot
from dispatcher.planning.podrules import ZONE
from dispatcher.planning.reasons import why_not
from dispatcher.planning.roles import Refused, Role, roles_on
from dispatcher.planning.search import has_totals, most_pods, search
from dispatcher.planning.selectors import ANY_NODE, Labels, NodeRule, Selector, Toleration
from dispatcher.planning.tiers import Tier
from dispatcher.planning.topology import Reach, Topology, is_personal
from dispatcher.planning.waves import strict_skew
from jobkinds.gang import MAX_PODS, Gang, Json, PodSet
from jobkinds.pods import effective_requests

UNPINNABLE = "its topology spread, with minDomains or nodeAffinityPolicy Ignore, would refuse pinned pods"
_MOST_REMEMBERED = 4096


class Way(IntEnum):
    """How the room is come by. Each is tried on every member before the next is on any."""

    FREE = 0
    PREEMPT = 1
    AUTOSCALE = 2


@dataclass(frozen=True, slots=True)
class Fit:
    plan: Plan
    grade: Grade = Grade()  # noqa: RUF009 - a tuple
    stranded: int = 0
    """Accelerators left over on the whole nodes that it breaks into."""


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
    if way is Way.PREEMPT and not any(cluster.census.priorities.values()):
        return None
    try:
        personal = is_personal(cluster, demand, demand.pod_rules(cluster.name))
    except ValueError as error:
        return Obstacle("InvalidRule", str(error), "correct the pod template", cluster.name, permanent=True)
    shunned = tuple(tuple(labels.items()) for labels in avoid)
    key = demand.shape, way, frozenset(keep_off), shunned, cluster.autoscaling, personal and demand.key
    if key not in cluster.memo:
        answer = _fit(demand, cluster, way, keep_off, avoid)
        if isinstance(answer, Obstacle):
            answer = replace(answer, cluster=cluster.name, personal=personal)
            if demand.name and answer.code == "PodRules":
                # The answer serves the whole shape, so it must not name this job.
                answer = replace(answer, message=answer.message.replace(f"={demand.name} ", "=<job> "))
        if len(cluster.memo) > _MOST_REMEMBERED:
            cluster.memo.clear()
        cluster.memo[key] = answer
    remembered: Fit | Obstacle | None = cluster.memo[key]
    return remembered


def _fit(
    demand: Demand, cluster: Cluster, way: Way, keep_off: Collection[str], avoid: Sequence[Labels]
) -> Fit | Obstacle | None:
    try:
        roles = roles_on(cluster.name, cluster.catalog, demand, avoid)
    except Refused as refused:
        return refused.obstacle if way is Way.FREE else None
    site = _Site(demand, cluster, roles, keep_off)
    quota = over_quota(demand, cluster, site.roles)
    if way is not Way.FREE:
        return None if quota else site.preempting() if way is Way.PREEMPT else site.autoscaled()
    answer = quota or site.attempt(NOW) or site.obstacle(NOW)
    if isinstance(answer, Fit) or answer.permanent:
        return answer
    for role in site.roles:
        for rule in role.rules.about_pods:
            cluster.await_pods(rule.selector)
    return _never(demand, cluster) or answer


def _never(demand: Demand, cluster: Cluster) -> Obstacle | None:
    """The obstacle that would stand even if the member were empty."""
    if cluster.autoscaling:
        return None
    if demand.shape not in cluster.empty_memo:
        if len(cluster.empty_memo) > _MOST_REMEMBERED:
            cluster.empty_memo.clear()
        site = _Site(
            replace(demand, mode=GangMode.CHECK), cluster, roles_on(cluster.name, cluster.catalog, demand)
        )
        obstacle = None if site.attempt(EMPTY) else replace(site.obstacle(EMPTY), permanent=True)
        cluster.empty_memo[demand.shape] = obstacle
    remembered: Obstacle | None = cluster.empty_memo[demand.shape]
    return remembered


class _Site:
    """One gang on one member."""

    def __init__(
        self, demand: Demand, cluster: Cluster, roles: list[Role], keep_off: Collection[str] = ()
    ) -> None:
        self.demand, self.cluster, self.keep_off = demand, cluster, keep_off
        self.all_roles, self.roles = roles, [role for role in roles if role.count]
        self.keys = label_keys(demand, self.roles)
        self.shortfall: Shortfall | None = None
        reasons = (demand.gang_on(cluster.name).unholdable, *(role.unholdable for role in roles))
        self.fallback = next(filter(None, reasons), None)
        self.minds_pinning = any(each.minds_pinning for role in roles for each in role.rules.spreads)

    def offers(self, *outlooks: Outlook) -> Offers:
        views = [self.cluster.view(self.keys, outlook) for outlook in outlooks]
        return {
            role: [offer for view in views for offer in offers_for(role, view, self.demand)]
            for role in self.roles
        }

    def obstacle(self, outlook: Outlook) -> Obstacle:
        view = self.cluster.view(self.keys, outlook)
        return why_not(self.demand, view, self.offers(outlook), self.keep_off, self.shortfall)

    def preempting(self) -> Fit | None:
        priority = min((role.priority.value for role in self.roles), default=0)
        lower = any(count and each < priority for each, count in self.cluster.census.priorities.items())
        if not lower or not all(role.priority.preempts for role in self.roles):
            return None
        return self.attempt(NOW, Outlook(below=priority))

    def autoscaled(self) -> Fit:
        fallback = self.fallback or (UNPINNABLE if self.minds_pinning else None)
        # Where the pods go is not known, so whatever has affinity follows what has none.
        stages = {role: 2 * role.podset.follows + bool(role.rules.affinity) for role in self.roles}
        roles = [self._role_plan(role, [], ANY_NODE, stages.get(role, 0)) for role in self.all_roles]
        return Fit(replace(self._plan(roles, fallback), autoscaled=True))

    def attempt(self, *outlooks: Outlook) -> Fit | None:
        if not self.roles:
            return Fit(
                self._plan([self._role_plan(role, [], ANY_NODE, 0) for role in self.all_roles], self.fallback)
            )
        offers = self.offers(*outlooks)
        pinned = self.demand.mode is GangMode.RESERVE and not self.fallback
        found = self._best(offers, outlooks, pinned, self.fallback)
        if found is None and pinned and self.minds_pinning:
            return self._best(offers, outlooks, False, UNPINNABLE)
        return found

    def _best(
        self, offers: Offers, outlooks: Sequence[Outlook], pinned: bool, fallback: str | None
    ) -> Fit | None:
        grades = sorted({offer.grade for own in offers.values() for offer in own})
        for grade in (each for each in grades if each.preempts == (len(outlooks) > 1)):
            within = {role: [offer for offer in own if offer.grade <= grade] for role, own in offers.items()}
            for confined, scope in self._scopes(within):
                packing = self.packing(confined, outlooks[-1], pinned)
                self.shortfall = search(packing, scope)
                if self.shortfall is None:
                    return self._found(packing.steps, confined, fallback)
        return None

    def _scopes(self, offers: Offers) -> Iterator[tuple[NodeRule, Offers]]:
        """All the offers or, for a gang that stays together, each domain's, the fullest domain first."""
        scopes = [(ANY_NODE, offers)]
        if key := self.demand.together:
            domains: dict[str, Offers] = defaultdict(lambda: {role: [] for role in offers})
            for role, own in offers.items():
                for offer in own:
                    domains[offer.pool.sample.labels[key]][role].append(offer)

            def rank(domain: str) -> tuple[object, ...]:
                every = [offer for own in domains[domain].values() for offer in own]
                return -max(offer.weight for offer in every), level(total_free(every)), domain

            scopes = [
                (NodeRule.of(Selector.of({key: each})), domains[each]) for each in sorted(domains, key=rank)
            ]
        return (scope for scope in scopes if all(scope[1].values()) and has_totals(scope[1]))

    def packing(self, confined: NodeRule, outlook: Outlook, pinned: bool) -> Packing:
        nodes, tolerations = _any_of(self.demand.tiers)
        reach = {
            role: Reach(role.nodes & nodes & confined, role.tolerations + tolerations) for role in self.roles
        }
        view = self.cluster.view(self.keys, outlook)
        topology = Topology(self.cluster, self.demand, reach, view, outlook, pinned)
        return Packing(self.cluster, topology.of, self.demand.tiers, self.keep_off)

    def _found(self, steps: list[Step], confined: NodeRule, fallback: str | None) -> Fit:
        by_role: dict[Role, list[Step]] = defaultdict(list)
        for step in steps:
            by_role[step.role].append(step)
        stages = _stages(list(by_role))
        roles = [
            self._role_plan(role, by_role[role], confined, stages.get(role, 0)) for role in self.all_roles
        ]
        grade = max(step.spot.offer.grade for step in steps)
        return Fit(replace(self._plan(roles, fallback), preempts=grade.preempts), grade, _stranded(steps))

    def _plan(self, roles: list[RolePlan], fallback: str | None) -> Plan:
        if fallback and self.demand.mode is GangMode.RESERVE:
            return Plan(self.cluster.name, GangMode.CHECK, tuple(roles), fallback)
        return Plan(self.cluster.name, self.demand.mode, tuple(roles))

    def _role_plan(self, role: Role, steps: list[Step], confined: NodeRule, stage: int) -> RolePlan:
        counts: Counter[str] = Counter()
        for step in steps:
            counts[step.spot.node.name] += step.pods
        nodes = self.cluster.nodes
        slots = tuple(
            Slot(name, n, nodes[name].virtual, nodes[name].labels.get(ZONE)) for name, n in counts.items()
        )
        tiers = self.demand.tiers
        if tiers and steps and not role.rules.spreads:
            # Worse tiers stay closed to it, unless that would change the domains of a spread.
            tiers = tiers[: 1 + max(step.spot.offer.grade.tier for step in steps)]
        in_tiers, tolerations = _any_of(tiers)
        added = dict.fromkeys(role.added_tolerations + tolerations)
        return RolePlan(
            role.name,
            role.count,
            role.requests,
            slots,
            tuple(each.to_manifest() for each in added if each not in role.rules.tolerations),
            (role.added_nodes & in_tiers & confined).to_manifest(),
            strict_skew(role.podset.template) if any(slot.virtual for slot in slots) else None,
            stage,
        )


def _any_of(tiers: Sequence[Tier]) -> tuple[NodeRule, tuple[Toleration, ...]]:
    nodes = NodeRule.of(*(tier.selector for tier in tiers)) if tiers else ANY_NODE
    return nodes, tuple(each for tier in tiers for each in tier.tolerations)


def _stages(order: list[Role]) -> dict[Role, int]:
    """Pod affinity holds for the order in which the roles were placed, so they are released in that order."""
    terms = {role.rules.affinity for role in order}
    alike = len(terms) == 1 and all(
        len({term.selector.matches(role.rules.labels) for role in order}) == 1
        for term in order[0].rules.affinity
    )
    return {role: int(role.podset.follows) if alike else index for index, role in enumerate(order)}


def _stranded(steps: list[Step]) -> int:
    left: dict[str, int] = {}
    for role, spot, pods in steps:
        if spot.offer.view.entries[spot.host].whole and not spot.node.virtual:
            left[spot.node.name] = left.get(spot.node.name, accelerators(spot.room)) - role.level[0] * pods
    return sum(left.values())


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
    site = _Site(demand, cluster, [role])
    return most_pods(site.packing(ANY_NODE, NOW, pinned=False), role, site.offers(NOW)[role])
