"""Searches for a packing of a whole gang: greedily first, then by bounded backtracking."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, permutations

from dispatcher.planning.nodefit.packing import Packing, PodAssignment, Shortfall, pods_that_fit
from dispatcher.planning.nodefit.pools import CandidatePool, PoolsByRole, total_free
from dispatcher.planning.nodefit.topology import PER_NODE, MaxPerDomain, PodAffinity, TopologySpread
from dispatcher.planning.snapshot.node_index import NodeEntry, NodeInfo, Room, domain_of, level
from dispatcher.planning.snapshot.roles import Role
from jobkinds.resources import Resources

MAX_ORDERS = 6
MAX_FIRST_DOMAINS = 32
SEARCHED_PODS = 48
SEARCHED_NODES = 64
SEARCH_BUDGET = 4000
"""How many nodes the backtracking may look at, for one gang on one member."""


def count_room(needs: Resources, options: Sequence[CandidatePool], enough: int) -> int:
    """How many such pods fit by resources alone, counting no further than `enough`."""
    found, least = 0, level(needs)
    counted: dict[NodeInfo, int] = {}
    for option in options:
        if not pods_that_fit(needs, option.pool.free):
            continue
        for entry in option.pool.nodes(least):
            more = pods_that_fit(needs, entry.room) - counted.get(entry.info, 0)
            if more > 0:
                found += more
                counted[entry.info] = counted.get(entry.info, 0) + more
                if found >= enough:
                    return found
    return found


def has_totals(options: PoolsByRole) -> bool:
    """Whether the pools' free room, added up, covers the whole gang."""
    needs = sum((role.needs * role.count for role in options), Resources())
    return not needs or pods_that_fit(needs, total_free(chain(*options.values()))) > 0


def search(packing: Packing, options: PoolsByRole) -> Shortfall | None:
    """Packs the whole gang, in an order that its affinities allow, or returns how far it got."""
    orders = list(_orders(packing, options))
    shortfall = _greedy(packing, options, orders[0])
    if shortfall is None or _provably_unfit(packing, options):
        return shortfall
    if any(_greedy(packing, options, order) is None for order in orders[1:]):
        return None
    if sum(role.count for role in options) <= SEARCHED_PODS:
        packing.first_domain = None
        order_matters = any(isinstance(rule, PodAffinity | TopologySpread) for rule in packing.hard_rules)
        tried = orders if order_matters else orders[:1]
        if any(_Backtracker(packing, options, order, SEARCH_BUDGET // len(tried)).run() for order in tried):
            return None
    return shortfall


def most_pods(packing: Packing, role: Role, options: list[CandidatePool]) -> int:
    """How many of one role's pods can be placed, up to its count."""
    shortfall = _greedy(packing, {role: options}, [role])
    return shortfall.placed if shortfall else role.count


def _orders(packing: Packing, options: PoolsByRole) -> Iterator[Sequence[Role]]:
    """The orders in which to try the roles. Big pods go first, unless a leader needs the best tier."""
    ranked = len({option.rank for each in options.values() for option in each}) > 1

    def precedence(role: Role) -> tuple[object, ...]:
        hard = packing.rules[role].hard
        needs_other_role = any(isinstance(rule, PodAffinity) and not rule.may_be_first for rule in hard)
        leads = ranked and role.podset.leader
        return needs_other_role, not leads, [-each for each in role.level], -role.count

    roles = sorted(options, key=precedence)
    orders = islice(permutations(roles), MAX_ORDERS) if len(roles) <= 3 else _rotations(roles)
    if any(role.rules.affinity for role in roles):
        # Affinity makes this the order of release too, and followers don't exist before the others run.
        orders = (tuple(sorted(order, key=lambda role: role.podset.follows)) for order in orders)
    return iter(dict.fromkeys(orders))


def _rotations(roles: list[Role]) -> Iterator[tuple[Role, ...]]:
    for start in range(min(len(roles), MAX_ORDERS - 1)):
        yield (*roles[start:], *roles[:start])
    yield tuple(reversed(roles))


def _greedy(packing: Packing, options: PoolsByRole, order: Sequence[Role]) -> Shortfall | None:
    """Fills role by role. Pods that must share their first pod's domain are retried from another domain."""
    self_affinity = _self_affinity(packing)
    packing.first_domain, packing.failed_domains = self_affinity[1].counter if self_affinity else None, set()
    best: Shortfall | None = None
    for _ in range(MAX_FIRST_DOMAINS):
        shortfall = _fill_all(packing, options, order)
        if shortfall is None:
            return None
        started_in = list(packing.first_domain.counts) if packing.first_domain else []
        packing.clear()
        if self_affinity and best is None:
            packing.failed_domains |= _too_small(*self_affinity, options)
        best = shortfall if best is None or shortfall.placed > best.placed else best
        if not started_in:
            break
        packing.failed_domains.add(started_in[0])
    return best


def _fill_all(packing: Packing, options: PoolsByRole, order: Sequence[Role]) -> Shortfall | None:
    packing.blocked_by = None
    for role in order:
        if (placed := packing.fill(role, options[role])) < role.count:
            beside = (rule.text for rule in packing.rules[role].hard if isinstance(rule, PodAffinity))
            return Shortfall(role, placed, packing.blocked_by or next(beside, None))
    return None


def _self_affinity(packing: Packing) -> tuple[Role, PodAffinity] | None:
    """The narrowest affinity that only the gang's own pods can satisfy."""
    updated = {counter for each in packing.rules.values() for counter in each.updates}
    found = [
        (role, rule)
        for role, each in packing.rules.items()
        for rule in each.hard
        if isinstance(rule, PodAffinity) and rule.counter in updated and not rule.counter.counts
    ]
    return min(found, key=lambda each: each[1].counter.key not in PER_NODE, default=None)


def _too_small(role: Role, rule: PodAffinity, options: PoolsByRole) -> set[str | None]:
    """The domains too small for a role whose pods must share one. The roomiest is still worth a try."""
    if not rule.may_be_first or rule.counter.key in PER_NODE:
        return set()
    by_domain = defaultdict(list)
    for option in options[role]:
        by_domain[domain_of(option.pool.sample, rule.counter.key)].append(option)
    room = {domain: count_room(role.needs, each, role.count) for domain, each in by_domain.items()}
    enough = min(role.count, max(room.values(), default=0))
    small = {domain for domain in room if room[domain] < role.count}
    return small - {next((domain for domain in room if room[domain] >= enough), None)}


def _provably_unfit(packing: Packing, options: PoolsByRole) -> bool:
    """Quick proofs that no packing exists, which save the search for most gangs that wait."""
    roles = list(options)
    if len(roles) == 1 and not packing.rules[roles[0]].hard:
        return True  # Greedy is exact here.
    for group in (*combinations(roles, 1), *combinations(roles, 2), *([roles] if len(roles) > 2 else [])):
        smallest = Resources({name: min(role.needs[name] for role in group) for name in group[0].needs})
        pods = sum(role.count for role in group)
        by_pool = {option.pool: option for role in group for option in options[role]}
        if count_room(smallest, list(by_pool.values()), pods) < pods:
            return True
    return False


class _Backtracker:
    """A depth-first search, one pod at a time, over the tightest few nodes of each pool."""

    def __init__(self, packing: Packing, options: PoolsByRole, order: Sequence[Role], budget: int) -> None:
        self._packing, self._order, self._budget = packing, order, budget
        size = sum(role.count for role in order)
        self._moves = {role: self._shortlist(role, options[role], size) for role in order}
        self._counters = [rule.counter for rule in packing.hard_rules]
        self._ordered = any(isinstance(rule, TopologySpread) for rule in packing.hard_rules)
        self._resources = sorted({name for role in order for name in role.needs})
        self._placed: Counter[tuple[Role, NodeInfo]] = Counter()
        self._dead_ends: set[frozenset[tuple[tuple[Role, NodeInfo], int]]] = set()

    def _shortlist(self, role: Role, options: Sequence[CandidatePool], size: int) -> list[PodAssignment]:
        packing = self._packing
        caps = [rule for rule in packing.rules[role].hard if isinstance(rule, MaxPerDomain)]
        found: list[PodAssignment] = []
        for option in sorted(options, key=lambda option: (option.rank, -option.weight, option.drawbacks)):
            usable = (
                PodAssignment(role, option, entry, 1)
                for entry in option.pool.nodes(role.level)
                if packing.room_for(role, entry) and not packing.failing_rule(caps, entry.node)
            )
            found += islice(usable, max(size + 8, SEARCHED_NODES // len(options)))
            if len(found) >= SEARCHED_NODES:
                break
        return found

    def run(self) -> bool:
        return self._place(0, self._order[0].count, 0)

    def _place(self, position: int, left: int, start: int) -> bool:
        if not left:
            position += 1
            return position == len(self._order) or self._place(position, self._order[position].count, 0)
        packing, role = self._packing, self._order[position]
        if not self._room_remains(position, left, start):
            return False
        seen, hard = set(), packing.rules[role].hard
        for index, move in enumerate(self._moves[role][start:], start):
            self._budget -= 1
            if self._budget < 0:
                return False
            _, option, entry, _ = move
            if not packing.room_for(role, entry) or not packing.left_in_tier(option):
                continue
            if packing.failing_rule(hard, entry.node):
                continue
            if (signature := self._signature(option, entry)) in seen:
                continue
            seen.add(signature)
            # A role's pods are alike, so unless a spread makes their order matter, one order is enough.
            if self._try(move, position, left, 0 if self._ordered else index):
                return True
        return False

    def _try(self, move: PodAssignment, position: int, left: int, start: int) -> bool:
        self._placed[move.role, move.entry.info] += 1
        state = frozenset((+self._placed).items())
        if not self._ordered or state not in self._dead_ends:
            self._packing.put(*move)
            if self._place(position, left - 1, start):
                return True
            self._packing.undo()
            self._dead_ends.add(state)
        self._placed[move.role, move.entry.info] -= 1
        return False

    def _room_remains(self, position: int, left: int, start: int) -> bool:
        for later, role in enumerate(self._order[position:]):
            missing = role.count if later else left
            for move in self._moves[role][0 if later else start :]:
                missing -= self._packing.room_for(role, move.entry)
                if missing <= 0:
                    break
            else:
                return False
        return True

    def _signature(self, option: CandidatePool, entry: NodeEntry) -> object:
        """A value that is equal for nodes that no later pod could tell apart."""
        taken: Room = self._packing.taken.get(entry.info) or {}
        if any(taken.values()):
            return option, entry.info
        counts = tuple(
            each.at(entry.node) if each.key in PER_NODE else domain_of(entry.node, each.key)
            for each in self._counters
        )
        room = tuple(entry.room.get(name, 0) for name in self._resources)
        return option, room, counts, entry.info.ports, self._packing.traits(entry)
