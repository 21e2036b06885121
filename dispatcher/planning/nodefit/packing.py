"""A gang's pods laid on nodes, tentatively. The cluster itself is never changed."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heapreplace
from itertools import chain, takewhile
from typing import NamedTuple

from dispatcher.planning.model.podrules import Port
from dispatcher.planning.model.tiers import Tier
from dispatcher.planning.nodefit.pools import Offer
from dispatcher.planning.nodefit.topology import PER_NODE, Even, Near, RoleRules, Rule, Tally
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.node_index import Host, Level, Room, domain_of, level
from dispatcher.planning.snapshot.records import Node
from dispatcher.planning.snapshot.roles import Role
from jobkinds.resources import Resources

_UNLIMITED = 1 << 62


class Spot(NamedTuple):
    """A node, as one offer has it."""

    offer: Offer
    host: Host
    node: Node
    room: Room


class Step(NamedTuple):
    role: Role
    spot: Spot
    pods: int


@dataclass(frozen=True, slots=True)
class Shortfall:
    """How far a role got, and the rule that last turned a node with room away."""

    role: Role
    placed: int
    rule: str | None = None


def times(needs: Resources, room: Room, taken: Room | None = None) -> int:
    """How many of these pods the room holds."""
    most = _UNLIMITED
    for name, amount in needs.items():
        fit = (room.get(name, 0) - (taken.get(name, 0) if taken else 0)) // amount
        if fit < most:
            if fit <= 0:
                return 0
            most = fit
    return most


def spots(offer: Offer, least: Level, keep_off: Collection[str]) -> Iterator[Spot]:
    for host, room in offer.pool.hosts(least):
        if host.node and host.name not in keep_off:
            yield Spot(offer, host, host.node, room)


class Packing:
    def __init__(
        self, cluster: Cluster, rules: dict[Role, RoleRules], tiers: Sequence[Tier], keep_off: Collection[str]
    ) -> None:
        self.cluster, self.rules, self.tiers, self.keep_off = cluster, rules, tiers, keep_off
        self.steps: list[Step] = []
        self.taken: dict[Host, Counter[str]] = {}
        self.blocked_by: str | None = None
        self.seed: Tally | None = None
        """The tally of a group that stays with its first pod, which must not go to a `barren` domain."""
        self.barren: set[str | None] = set()
        self._ports: dict[Host, list[Port]] = {}
        self._in_tier: Counter[int] = Counter()

    def put(self, role: Role, spot: Spot, pods: int) -> None:
        self.steps.append(Step(role, spot, pods))
        self._count(role, spot, pods)
        if role.rules.ports:
            self._ports.setdefault(spot.host, []).extend(role.rules.ports)

    def undo(self) -> None:
        role, spot, pods = self.steps.pop()
        self._count(role, spot, -pods)
        if role.rules.ports:
            del self._ports[spot.host][-len(role.rules.ports) :]

    def clear(self) -> None:
        while self.steps:
            self.undo()

    def _count(self, role: Role, spot: Spot, pods: int) -> None:
        if spot.host not in self.taken:
            self.taken[spot.host] = Counter()
        taken = self.taken[spot.host]
        for name, amount in role.needs.items():
            taken[name] += amount * pods
        self._in_tier[spot.offer.grade.tier] += pods
        for tally in self.rules[role].feeds:
            tally.add(spot.node, pods)

    def room_for(self, role: Role, spot: Spot) -> int:
        """How many more of the role's pods the node's resources and ports allow."""
        count = times(role.needs, spot.room, self.taken.get(spot.host))
        if count and role.rules.ports:
            bound = () if spot.offer.view.outlook.empty else spot.host.ports
            for port in role.rules.ports:
                if any(map(port.clashes, (*bound, *self._ports.get(spot.host, ())))):
                    self.blocked_by = f"{role.name}'s host port {port.number}"
                    return 0
            return 1
        return count

    def left_in_tier(self, offer: Offer) -> int:
        tier = self.tiers[offer.grade.tier] if self.tiers else None
        if tier is None or tier.cap is None:
            return _UNLIMITED
        if not (left := tier.cap - self._in_tier[offer.grade.tier]):
            self.blocked_by = f"the cap of {tier.cap} on the tier {tier.name}"
        return left

    def objection(self, rules: Sequence[Rule], node: Node) -> Rule | None:
        for rule in rules:
            if not rule.allows(node):
                self.blocked_by = rule.text
                return rule
        return None

    def sows_in_vain(self, role: Role, node: Node) -> bool:
        seed = self.seed
        if seed is None or seed.counts or seed not in self.rules[role].feeds:
            return False
        return domain_of(node, seed.key) in self.barren

    def fill(self, role: Role, offers: Sequence[Offer]) -> int:
        """Places as many of the role's pods as it can, each on the best node left. Returns how many."""
        rules = self.rules[role]
        if rules.hard or rules.soft or self.seed:
            return self._fill_by_rules(role, [_Source(self, role, offer) for offer in offers])
        return self._fill_by_room(role, offers)

    def _fill_by_room(self, role: Role, offers: Sequence[Offer]) -> int:
        """With no rules between pods, a node's rank never changes, so the pools are simply merged."""
        streams = [spots(offer, role.level, self.keep_off) for offer in offers]
        firsts = ((index, next(stream, None)) for index, stream in enumerate(streams))
        heap = [(_rank(spot, 0), index, spot) for index, spot in firsts if spot]
        heapify(heap)
        left = role.count
        while left and heap:
            _, index, spot = heap[0]
            allowed = self.left_in_tier(spot.offer)
            if pods := min(left, allowed, self.room_for(role, spot)):
                self.put(role, spot, pods)
                left -= pods
            if allowed and (following := next(streams[index], None)):
                heapreplace(heap, (_rank(following, 0), index, following))
            else:
                heappop(heap)
        return role.count - left

    def _fill_by_rules(self, role: Role, sources: list[_Source]) -> int:
        for placed in range(role.count):
            heads = [(head, source) for source in sources if (head := source.head())]
            if not heads:
                return placed
            spot, source = min(heads, key=lambda each: _rank(each[0], self.cost(role, each[0].node)))
            self.put(role, spot, 1)
            source.used()
            sources = [each for each in sources if not each.spent]
        return role.count

    def cost(self, role: Role, node: Node) -> int:
        return sum(weight * tally.at(node) for weight, tally in self.rules[role].soft)


def _rank(spot: Spot, cost: int) -> tuple[object, ...]:
    offer = spot.offer
    return offer.grade, -offer.weight, cost, offer.drawbacks, offer.view.entries[spot.host].level


class _Source:
    """One offer's nodes, for a role with rules between pods. Each node is taken from the pool only once."""

    def __init__(self, packing: Packing, role: Role, offer: Offer) -> None:
        self._packing, self._role, self._offer = packing, role, offer
        rules = packing.rules[role]
        # Another pod's term may use a label that the view doesn't sort by.
        alike = [rule for rule in rules.hard if rule.tally.key in offer.view.keys]
        self._pool_rules = alike
        self._node_rules = [rule for rule in rules.hard if not any(rule is each for each in alike)]
        self._evens = [rule for rule in self._node_rules if isinstance(rule, Even)]
        self._crowding = [tally for weight, tally in rules.soft if weight > 0 and tally.key in PER_NODE]
        self._fresh = self._candidates()
        self._current: Spot | None = None
        self._later: deque[Spot] = deque()
        """Nodes that a spread wants left alone for now."""
        self._stuck_at: list[int] | None = None
        self.spent = False

    def _candidates(self) -> Iterator[Spot]:
        packing, offer, role = self._packing, self._offer, self._role
        beside = next((rule.tally for rule in self._node_rules if isinstance(rule, Near)), None)
        if beside is None:
            return spots(offer, role.level, packing.keep_off)
        if beside.counts:
            return self._among(list(beside.nodes))
        # The first pod of a group that shares one node should leave room for the rest of its role.
        whole_role = role.needs * role.count
        roomy = (
            each for each in spots(offer, level(whole_role), packing.keep_off) if times(whole_role, each.room)
        )
        return takewhile(
            lambda _: not beside.counts, chain(roomy, spots(offer, role.level, packing.keep_off))
        )

    def _among(self, names: list[str]) -> Iterator[Spot]:
        offer = self._offer
        for host in map(self._packing.cluster.host, names):
            entry = offer.view.entries[host]
            if offer.view.pools[entry.likeness] is offer.pool and host.name not in self._packing.keep_off:
                yield Spot(offer, host, entry.node, entry.room)

    def head(self) -> Spot | None:
        """The best node that can take a pod now."""
        packing, role, sample = self._packing, self._role, self._offer.pool.sample
        if packing.seed and packing.seed.key not in PER_NODE and packing.sows_in_vain(role, sample):
            return None
        if not packing.left_in_tier(self._offer):
            return None
        if objection := packing.objection(self._pool_rules, sample):
            self.spent = not isinstance(objection, Even)  # Only a spread relents as more pods are placed.
            return None
        while spot := self._current or next(self._fresh, None):
            self._current = None
            if not packing.room_for(role, spot) or packing.sows_in_vain(role, spot.node):
                continue
            objection = packing.objection(self._node_rules, spot.node)
            if objection is None and not any(tally.at(spot.node) for tally in self._crowding):
                self._current = spot
                return spot
            if objection is None or isinstance(objection, Even):
                self._later.append(spot)
                self._stuck_at = None
        return self._revisit()

    def _revisit(self) -> Spot | None:
        floors = [rule.floor for rule in self._evens]
        if floors == self._stuck_at:
            return None
        for _ in range(len(self._later)):
            spot = self._later.popleft()
            if not self._packing.room_for(self._role, spot):
                continue
            if not self._packing.objection(self._node_rules, spot.node):
                self._later.appendleft(spot)
                return spot
            self._later.append(spot)
        self._stuck_at, self.spent = floors, not self._later
        return None

    def used(self) -> None:
        if self._current is None:
            self._later.rotate(-1)
