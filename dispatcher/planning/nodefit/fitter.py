"""One gang on one member: tries ever worse grades of nodes, and turns the first packing into a plan."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from dispatcher.api.enums import GangMode
from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Obstacle, Plan, RolePlan, Slot
from dispatcher.planning.model.podrules import ZONE
from dispatcher.planning.model.selectors import ANY_NODE, NodeRule, Selector, Toleration
from dispatcher.planning.model.tiers import Tier
from dispatcher.planning.model.waves import strict_skew
from dispatcher.planning.nodefit.packing import Packing, Shortfall, Step
from dispatcher.planning.nodefit.pools import Grade, Offers, label_keys, offers_for, total_free
from dispatcher.planning.nodefit.reasons import why_not
from dispatcher.planning.nodefit.search import has_totals, search
from dispatcher.planning.nodefit.topology import Reach, Topology
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.node_index import Outlook, accelerators, level
from dispatcher.planning.snapshot.roles import Role

UNPINNABLE = "its topology spread, with minDomains or nodeAffinityPolicy Ignore, would refuse pinned pods"


@dataclass(frozen=True, slots=True)
class Fit:
    plan: Plan
    grade: Grade = Grade()  # noqa: RUF009 - a tuple
    stranded: int = 0
    """Accelerators left over on the whole nodes that it breaks into."""


class Site:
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

    def autoscaled(self) -> Fit:
        fallback = self.fallback or (UNPINNABLE if self.minds_pinning else None)
        # Where the pods go is not known, so whatever has affinity follows what has none.
        stages = {role: 2 * role.podset.follows + bool(role.rules.affinity) for role in self.roles}
        # The plan repeats the nodeSelector, which tells the queues what flavors the new nodes can't be.
        roles = [self._role_plan(role, [], _selected(role), stages.get(role, 0)) for role in self.all_roles]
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


def _selected(role: Role) -> NodeRule:
    return NodeRule.of(Selector.of(role.spec.get("nodeSelector")))


def _any_of(tiers: Sequence[Tier]) -> tuple[NodeRule, tuple[Toleration, ...]]:
    nodes = NodeRule.of(*(tier.selector for tier in tiers)) if tiers else ANY_NODE
    return nodes, tuple(each for tier in tiers for each in tier.tolerations)


def _stages(order: list[Role]) -> dict[Role, int]:
    """Pod affinity holds for the order in which the roles were placed, so they are released in that order."""
    terms = [term for role in order for term in role.rules.affinity]
    selected = [{role for role in order if term.selector.matches(role.rules.labels)} for term in terms]
    equals = len({role.rules.affinity for role in order}) == 1 and all(
        len(each) == len(order) for each in selected
    )
    if equals or not any(selected):
        return {role: int(role.podset.follows) for role in order}
    return {role: index for index, role in enumerate(order)}


def _stranded(steps: list[Step]) -> int:
    left: dict[str, int] = {}
    for role, spot, pods in steps:
        if spot.offer.view.entries[spot.host].whole and not spot.node.virtual:
            left[spot.node.name] = left.get(spot.node.name, accelerators(spot.room)) - role.level[0] * pods
    return sum(left.values())
