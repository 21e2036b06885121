"""Allocates a UnitedDeployment's replicas to its ordered subsets."""

from collections.abc import Sequence
from dataclasses import dataclass

Amount = int | str
"""A count, or a percentage of the total such as "50%"."""


@dataclass(frozen=True, slots=True)
class SubsetState:
    """A subset's bounds, and the replicas that it has now."""

    name: str
    replicas: Amount | None = None
    minimum: Amount | None = None
    maximum: Amount | None = None
    current: int = 0
    ready: int = 0
    unschedulable: bool = False


@dataclass(frozen=True, slots=True)
class Allocation:
    counts: dict[str, int] | None
    """None when the subsets contradict each other, and what runs should stay as it is."""
    problem: str = ""
    """Why there are no counts, or why they fall short of the total."""


def allocate(total: int, subsets: Sequence[SubsetState], adaptive: bool = False) -> Allocation:
    bounded = any(subset.minimum is not None or subset.maximum is not None for subset in subsets)
    if not (bounded or adaptive):
        return _share(total, subsets)
    if stated := next((subset for subset in subsets if subset.replicas is not None), None):
        other = "minReplicas or maxReplicas" if bounded else "the Adaptive strategy"
        return Allocation(None, f"{stated.name} sets replicas, which can't be used with {other}")
    return _fill(total, subsets, adaptive)


def _count(amount: Amount, total: int) -> int:
    """A percentage rounds half up."""
    return amount if isinstance(amount, int) else (total * int(amount.removesuffix("%")) + 50) // 100


def _share(total: int, subsets: Sequence[SubsetState]) -> Allocation:
    """Stated counts first. The others share the rest evenly."""
    counts = {each.name: _count(each.replicas, total) for each in subsets if each.replicas is not None}
    stated = sum(counts.values())
    others = sorted((each for each in subsets if each.replicas is None), key=lambda s: (s.current, s.name))
    problem = f"the subsets' replicas add up to {stated}, but spec.replicas is {total}"
    if stated > total:
        return Allocation(None, f"{problem}; lower them or raise it")
    if stated < total and not others:
        # OpenKruise refuses this, yet Alibaba's manual prints such a manifest, running its stated counts.
        # Those are run only where nothing runs above them: a slip in an edit must not take pods away.
        harmless = all(each.current <= counts[each.name] for each in subsets)
        remedy = f"set it to {stated}, or leave one subset's replicas out"
        return Allocation(counts if harmless else None, f"{problem}; {remedy}")
    if others:
        share, spare = divmod(total - stated, len(others))
        counts |= {each.name: share + (rank < spare) for rank, each in enumerate(reversed(others))}
    return Allocation({each.name: counts[each.name] for each in subsets})


def _fill(total: int, subsets: Sequence[SubsetState], adaptive: bool) -> Allocation:
    """Minimums in order, then up to the maximums in order."""
    if all(subset.maximum is not None for subset in subsets):
        return Allocation(None, "every subset has maxReplicas; leave it out of one, which takes the rest")
    bounds = {}
    for subset in subsets:
        least = _count(subset.minimum or 0, total)
        most = max(total, least) if subset.maximum is None else _count(subset.maximum, total)
        if least > most:
            return Allocation(None, f"{subset.name} has minReplicas {least} above its maxReplicas {most}")
        if adaptive:
            least = max(least, min(subset.ready, most))
            most = least if subset.unschedulable else most
        bounds[subset.name] = least, most
    counts, left = dict.fromkeys(bounds, 0), total
    for step in (0, 1):
        for name, bound in bounds.items():
            more = min(left, bound[step] - counts[name])
            counts[name] += more
            left -= more
    if left:
        # Every subset is full or unschedulable. The rest wait in the last open-ended one, in plain sight.
        counts[next(each.name for each in reversed(subsets) if each.maximum is None)] += left
    return Allocation(counts)
