"""Divides a workload's replicas among members."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

Counts = Mapping[str, int]


def apportion(amount: int, weights: Counts, descending: bool = False) -> dict[str, int]:
    """Webster's method: each unit goes to the largest weight / (2 * given + 1).

    Ties go to the one given fewer, then by name. Workloads differ in `descending`, so that their odd
    replicas don't all land on one member.
    """
    names = sorted((name for name, weight in weights.items() if weight > 0), reverse=descending)
    if not names:
        return {}
    # Everyone is sure of this much, which leaves a few units a member however large the amount is.
    total = sum(weights[name] for name in names)
    given = [max(0, amount - len(names)) * weights[name] // total for name in names]

    def claim(index: int) -> tuple[Fraction, int, int]:
        return -Fraction(weights[names[index]], 2 * given[index] + 1), given[index], index

    claims = sorted(map(claim, range(len(names))))
    for _ in range(amount - sum(given)):
        index = claims[0][2]
        given[index] += 1
        heapq.heapreplace(claims, claim(index))
    return {name: count for name, count in zip(names, given, strict=True) if count}


def by_weight(
    replicas: int, weights: Counts, ceilings: Counts | None = None, descending: bool = False
) -> dict[str, int] | None:
    """What a member's ceiling turns away goes to the others. None when all are at theirs."""
    weights = dict(weights) if any(weights.values()) else dict.fromkeys(weights, 1)
    full: dict[str, int] = {}
    while True:
        shares = apportion(replicas - sum(full.values()), weights, descending)
        over = {name: most for name, most in (ceilings or {}).items() if shares.get(name, 0) > most}
        if not over:
            result = dict(Counter(full) + Counter(shares))
            return result if sum(result.values()) == replicas else None
        full |= over
        weights = {name: weight for name, weight in weights.items() if name not in over}


def by_room(
    replicas: int,
    tiers: Sequence[Sequence[str]],
    free: Counts,
    current: Counts,
    aggregated: bool = False,
    descending: bool = False,
) -> dict[str, int] | None:
    """Fills tiers in order and empties them in reverse. None when there is too little room.

    `free` is how many more fit. Only the difference from `current` is placed, so nothing that runs moves.
    """
    held = [{name: current[name] for name in tier if current.get(name)} for tier in tiers]
    missing = replicas - sum(sum(counts.values()) for counts in held)
    result: dict[str, int] = {}
    for tier, counts in list(zip(tiers, held, strict=True))[:: 1 if missing >= 0 else -1]:
        if missing >= 0:
            room = {name: free.get(name, 0) for name in tier}
            change = min(missing, sum(room.values()))
            weights = _fewest(change, room, counts, descending) if aggregated else room
            result |= Counter(counts) + Counter(apportion(change, weights, descending))
        else:
            change = max(missing, -sum(counts.values()))
            left = sum(counts.values()) + change
            weights = _fewest(left, counts, counts, descending) if aggregated else counts
            result |= apportion(left, weights, descending)
        missing -= change
    return None if missing else result


def _fewest(amount: int, weights: Counts, in_use: Counts, descending: bool) -> dict[str, int]:
    """The shortest list that covers the amount, starting with the members in use."""
    kept: dict[str, int] = {}
    by_name = sorted(weights, reverse=descending)
    for name in sorted(by_name, key=lambda name: (name not in in_use, -weights[name])):
        if sum(kept.values()) >= amount:
            break
        kept[name] = weights[name]
    return kept
