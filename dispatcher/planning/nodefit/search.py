"""Looks for a way to lay a whole gang on the nodes on offer: greedily first, then by a bounded search."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, islice, permutations

from dispatcher.planning.nodefit.packing import Packing, Shortfall, Spot, spots, times
from dispatcher.planning.nodefit.pools import Offer, Offers, total_free
from dispatcher.planning.nodefit.topology import PER_NODE, Cap, Even, Near
from dispatcher.planning.snapshot.node_index import Host, Room, domain_of, level
from dispatcher.planning.snapshot.roles import Role
from jobkinds.resources import Resources

MOST_ORDERS = 6
MOST_SEEDS = 32
SEARCHED_PODS = 48
SEARCHED_NODES = 64
SEARCH_BUDGET = 4000
"""Nodes that the search may look at, for one gang on one member."""


def count_room(needs: Resources, offers: Sequence[Offer], keep_off: Collection[str], enough: int) -> int:
    """How many such pods fit by resources alone, counting no further than `enough`."""
    found, least = 0, level(needs)
    counted: dict[Host, int] = {}
    for offer in offers:
        if not times(needs, offer.pool.free):
            continue
        for spot in spots(offer, least, keep_off):
            more = times(needs, spot.room) - counted.get(spot.host, 0)
            if more > 0:
                found += more
                counted[spot.host] = counted.get(spot.host, 0) + more
                if found >= enough:
                    return found
    return found


def has_totals(offers: Offers) -> bool:
    needs = sum((role.needs * role.count for role in offers), Resources())
    return not needs or times(needs, total_free(offer for each in offers.values() for offer in each)) > 0


def search(packing: Packing, offers: Offers) -> Shortfall | None:
    """Leaves the whole gang in the packing, in an order that its affinities allow, or says how far it got."""
    orders = list(_orders(packing, offers))
    shortfall = _greedy(packing, offers, orders[0])
    if shortfall is None or _hopeless(packing, offers):
        return shortfall
    if any(_greedy(packing, offers, order) is None for order in orders[1:]):
        return None
    if sum(role.count for role in offers) <= SEARCHED_PODS:
        packing.seed = None
        rules = [rule for each in packing.rules.values() for rule in each.hard]
        tried = orders if any(isinstance(rule, Near | Even) for rule in rules) else orders[:1]
        if any(_Search(packing, offers, order, SEARCH_BUDGET // len(tried)).run() for order in tried):
            return None
    return shortfall


def most_pods(packing: Packing, role: Role, offers: list[Offer]) -> int:
    """How many of one role's pods can be placed, up to its count."""
    shortfall = _greedy(packing, {role: offers}, [role])
    return shortfall.placed if shortfall else role.count


def _orders(packing: Packing, offers: Offers) -> Iterator[Sequence[Role]]:
    """Big pods first, since small ones fit around them. But a leader gets the best tier."""
    graded = len({offer.grade for each in offers.values() for offer in each}) > 1

    def precedence(role: Role) -> tuple[object, ...]:
        clings = any(isinstance(rule, Near) and not rule.may_be_first for rule in packing.rules[role].hard)
        return clings, not (graded and role.podset.leader), [-each for each in role.level], -role.count

    roles = sorted(offers, key=precedence)
    orders = islice(permutations(roles), MOST_ORDERS) if len(roles) <= 3 else _rotations(roles)
    if any(role.rules.affinity for role in roles):
        # Affinity makes this the order of release too, and followers don't exist before the others run.
        orders = (tuple(sorted(order, key=lambda role: role.podset.follows)) for order in orders)
    return iter(dict.fromkeys(orders))


def _rotations(roles: list[Role]) -> Iterator[tuple[Role, ...]]:
    for start in range(min(len(roles), MOST_ORDERS - 1)):
        yield (*roles[start:], *roles[:start])
    yield tuple(reversed(roles))


def _greedy(packing: Packing, offers: Offers, order: Sequence[Role]) -> Shortfall | None:
    """A group that must stay with its first pod is tried again from another domain."""
    clinging = _unanchored(packing)
    packing.seed, packing.barren = clinging[1].tally if clinging else None, set()
    best: Shortfall | None = None
    for _ in range(MOST_SEEDS):
        shortfall = _fill_all(packing, offers, order)
        if shortfall is None:
            return None
        sown = list(packing.seed.counts) if packing.seed else []
        packing.clear()
        if clinging and best is None:
            packing.barren |= _too_small(*clinging, offers, packing.keep_off)
        best = shortfall if best is None or shortfall.placed > best.placed else best
        if not sown:
            break
        packing.barren.add(sown[0])
    return best


def _fill_all(packing: Packing, offers: Offers, order: Sequence[Role]) -> Shortfall | None:
    packing.blocked_by = None
    for role in order:
        if (placed := packing.fill(role, offers[role])) < role.count:
            beside = (rule.text for rule in packing.rules[role].hard if isinstance(rule, Near))
            return Shortfall(role, placed, packing.blocked_by or next(beside, None))
    return None


def _unanchored(packing: Packing) -> tuple[Role, Near] | None:
    """The narrowest affinity that only the gang's own pods can satisfy."""
    fed = {tally for each in packing.rules.values() for tally in each.feeds}
    found = [
        (role, rule)
        for role, each in packing.rules.items()
        for rule in each.hard
        if isinstance(rule, Near) and rule.tally in fed and not rule.tally.counts
    ]
    return min(found, key=lambda each: each[1].tally.key not in PER_NODE, default=None)


def _too_small(role: Role, rule: Near, offers: Offers, keep_off: Collection[str]) -> set[str | None]:
    """The domains that can't hold a role that stays with itself. The roomiest is still worth a try."""
    if not rule.may_be_first or rule.tally.key in PER_NODE:
        return set()
    by_domain = defaultdict(list)
    for offer in offers[role]:
        by_domain[domain_of(offer.pool.sample, rule.tally.key)].append(offer)
    room = {domain: count_room(role.needs, each, keep_off, role.count) for domain, each in by_domain.items()}
    enough = min(role.count, max(room.values(), default=0))
    small = {domain for domain in room if room[domain] < role.count}
    return small - {next((domain for domain in room if room[domain] >= enough), None)}


def _hopeless(packing: Packing, offers: Offers) -> bool:
    """Quick proofs that no arrangement exists, which spare the search for most gangs that wait."""
    roles = list(offers)
    if len(roles) == 1 and not packing.rules[roles[0]].hard:
        return True  # Greedy is exact here.
    for group in (*combinations(roles, 1), *combinations(roles, 2), *([roles] if len(roles) > 2 else [])):
        smallest = Resources({name: min(role.needs[name] for role in group) for name in group[0].needs})
        pods, usable = sum(role.count for role in group), [offer for role in group for offer in offers[role]]
        if count_room(smallest, list({o.pool: o for o in usable}.values()), packing.keep_off, pods) < pods:
            return True
    return False


class _Search:
    """Depth first, one pod at a time, over the tightest few nodes of each offer."""

    def __init__(self, packing: Packing, offers: Offers, order: Sequence[Role], budget: int) -> None:
        self._packing, self._order, self._budget = packing, order, budget
        size = sum(role.count for role in order)
        self._spots = {role: self._shortlist(role, offers[role], size) for role in order}
        rules = [rule for each in packing.rules.values() for rule in each.hard]
        self._tallies = [rule.tally for rule in rules]
        self._ordered = any(isinstance(rule, Even) for rule in rules)
        self._resources = sorted({name for role in order for name in role.needs})
        self._placed: Counter[tuple[Role, Host]] = Counter()
        self._dead_ends: set[frozenset[tuple[tuple[Role, Host], int]]] = set()

    def _shortlist(self, role: Role, offers: Sequence[Offer], size: int) -> list[Spot]:
        packing = self._packing
        caps = [rule for rule in packing.rules[role].hard if isinstance(rule, Cap)]
        found: list[Spot] = []
        for offer in sorted(offers, key=lambda offer: (offer.grade, -offer.weight, offer.drawbacks)):
            every = spots(offer, role.level, packing.keep_off)
            open_ = (
                each
                for each in every
                if packing.room_for(role, each) and not packing.objection(caps, each.node)
            )
            found += islice(open_, max(size + 8, SEARCHED_NODES // len(offers)))
            if len(found) >= SEARCHED_NODES:
                break
        return found

    def run(self) -> bool:
        return self._place(0, self._order[0].count, 0)

    def _place(self, position: int, left: int, start: int) -> bool:
        if not left:
            return position + 1 == len(self._order) or self._place(
                position + 1, self._order[position + 1].count, 0
            )
        packing, role = self._packing, self._order[position]
        if not self._room_remains(position, left, start):
            return False
        seen = set()
        for index, spot in enumerate(self._spots[role][start:], start):
            self._budget -= 1
            if self._budget < 0:
                return False
            if not packing.room_for(role, spot) or not packing.left_in_tier(spot.offer):
                continue
            if packing.objection(packing.rules[role].hard, spot.node) or (look := self._look(spot)) in seen:
                continue
            seen.add(look)
            # A role's pods are alike, so unless a spread makes their order matter, one order is enough.
            if self._try(role, spot, position, left, 0 if self._ordered else index):
                return True
        return False

    def _try(self, role: Role, spot: Spot, position: int, left: int, start: int) -> bool:
        self._placed[role, spot.host] += 1
        state = frozenset((+self._placed).items())
        if not self._ordered or state not in self._dead_ends:
            self._packing.put(role, spot, 1)
            if self._place(position, left - 1, start):
                return True
            self._packing.undo()
            self._dead_ends.add(state)
        self._placed[role, spot.host] -= 1
        return False

    def _room_remains(self, position: int, left: int, start: int) -> bool:
        for later, role in enumerate(self._order[position:]):
            missing = role.count if later else left
            for spot in self._spots[role][0 if later else start :]:
                missing -= self._packing.room_for(role, spot)
                if missing <= 0:
                    break
            else:
                return False
        return True

    def _look(self, spot: Spot) -> object:
        """Equal for nodes that no later pod could tell apart."""
        taken: Room = self._packing.taken.get(spot.host) or {}
        if any(taken.values()):
            return spot.offer, spot.host
        counts = tuple(
            each.at(spot.node) if each.key in PER_NODE else domain_of(spot.node, each.key)
            for each in self._tallies
        )
        return spot.offer, tuple(spot.room.get(name, 0) for name in self._resources), counts, spot.host.ports
