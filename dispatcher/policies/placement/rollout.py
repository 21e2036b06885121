"""Which members may change now: be written to for the first time, be updated, or be emptied."""

from collections.abc import Collection, Mapping, Sequence

from dispatcher.policies.model.binding import TargetCluster, TargetState
from dispatcher.policies.model.spec import Purge, Rollout


def rollout_waits(
    targets: Sequence[TargetCluster], latest: Mapping[str, str], rollout: Rollout | None, now: float
) -> dict[str, str]:
    """Why each member that lacks its `latest` revision, or is no longer chosen, must wait."""
    behind = [each.cluster for each in targets if latest.get(each.cluster, each.revision) != each.revision]
    waits = _evictions(targets, behind, now)
    return _rolling(targets, latest, behind, rollout) | waits if rollout else waits


def _evictions(targets: Sequence[TargetCluster], behind: Collection[str], now: float) -> dict[str, str]:
    waits: dict[str, str] = {}
    succeeded = not behind and all(each.available for each in targets if each.chosen)
    for target in targets:
        if (eviction := target.eviction) is None:
            continue
        if eviction.purge is Purge.DIRECTLY:
            waits |= dict.fromkeys(behind, f"the copy on {target.cluster} must be gone first")
        elif eviction.purge is Purge.NEVER:
            waits[target.cluster] = "its copy stays until somebody deletes it"
        elif not succeeded and now < eviction.until:
            waits[target.cluster] = "its copy stays until the others are available"
    return waits


def _rolling(
    targets: Sequence[TargetCluster], latest: Collection[str], behind: Collection[str], rollout: Rollout
) -> dict[str, str]:
    wanted = sum(each.chosen for each in targets)
    present = [each for each in targets if each.state is not TargetState.SCHEDULED]
    serving = [each for each in present if each.available and each.state is not TargetState.REMOVING]
    may_lose = len(serving) - (wanted - _count(rollout.max_unavailable, wanted))
    may_add = wanted + _count(rollout.max_surge, wanted) - len(present)
    awaited = [each.cluster for each in targets if each.chosen and not each.available]
    halted = f"maxUnavailable allows no more until {', '.join(awaited[:5]) or 'another member'} is available"
    # While the latest revision is failing elsewhere, a member that is briefly unavailable must not get it.
    in_doubt = may_lose < 0 and any(name in latest and name not in behind for name in awaited)

    waits = {}
    leaving = [each for each in targets if each.state is TargetState.UNSCHEDULED]
    for target in (*leaving, *(each for each in targets if each.cluster in behind)):
        if target.state is TargetState.SCHEDULED:
            may_add -= 1
            if may_add < 0:
                waits[target.cluster] = "maxSurge allows no more until an old member is emptied"
        elif not _failing(target) or (in_doubt and target.chosen):
            may_lose -= target.available
            if may_lose < 0:
                waits[target.cluster] = halted
    return waits


def _failing(target: TargetCluster) -> bool:
    """A failing member serves nobody, so it may be changed. That lets a fix reach a halted rollout."""
    return target.progress is not None and not (target.progress.available or target.progress.settling)


def _count(amount: int | str, members: int) -> int:
    """A percentage rounds up."""
    return amount if isinstance(amount, int) else -(-members * int(amount.removesuffix("%")) // 100)
