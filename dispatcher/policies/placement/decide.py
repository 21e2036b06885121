"""One pure step of a binding: take in the members' results, choose members, and roll changes out."""

from collections.abc import Iterator, Mapping

from dispatcher.planning.model.plan import Obstacle
from dispatcher.policies.apply.work import ApplyResult
from dispatcher.policies.model.binding import (
    BindingSetback,
    BindingStatus,
    EvictionCause,
    EvictionTask,
    NoteReason,
    ObjectNote,
    PassedOver,
    Progress,
    ResourceBinding,
    TargetCluster,
    TargetState,
    blocking_reason,
    snapshot_name,
)
from dispatcher.policies.model.objects import Ref, status_count
from dispatcher.policies.model.spec import PlacementSpec, Purge
from dispatcher.policies.overrides.state_preservation import preserved_labels
from dispatcher.policies.placement import failover
from dispatcher.policies.placement.rollout import rollout_waits
from dispatcher.policies.placement.scheduling import ScheduleResult, UnitScheduler
from dispatcher.policies.placement.unit import MemberState, PlacementUnit
from jobkinds.gang import clipped
from jobkinds.metadata import dig

Members = Mapping[str, MemberState]

_MOST_NOTES = 20
_RETRY_SECONDS = 5


def advance(binding: ResourceBinding, unit: PlacementUnit, members: Members, now: float) -> ResourceBinding:
    """The next state of a binding whose unit a policy places."""
    binding = _observed(binding, members, unit.spec, now)
    if unit.problem:
        return _with_summary(binding.replace(spec=binding.spec.replace(policy=unit.policy.ref)), unit.problem)
    status = _rolled_out(_scheduled(binding.status, unit, members, now), unit, members, now)
    placed = unit.objects.keys() | unit.dependencies.keys()
    spec = binding.spec.replace(
        policy=unit.policy.ref,
        resources=tuple(sorted(unit.objects)),
        dependencies=tuple(sorted(unit.dependencies)),
        retired=tuple(sorted({*binding.spec.retired, *binding.placed} - placed)),
        on_policy_deletion=unit.spec.on_policy_deletion,
        on_source_deletion=unit.spec.on_source_deletion,
    )
    return _with_summary(binding.replace(spec=spec, status=status))


def orphan(binding: ResourceBinding, members: Members, now: float) -> ResourceBinding:
    """The next state of a binding whose object no policy selects any more."""
    binding = _observed(binding, members, PlacementSpec(), now)
    unclaimed = binding.replace(spec=binding.spec.replace(policy=None))
    return _with_summary(unclaimed, "no policy selects it, so its copies stay as they are")


def remove_all(binding: ResourceBinding, members: Members, now: float) -> ResourceBinding:
    """The next state of a binding whose source is gone. The binding is over when it has no targets."""
    binding = _observed(binding, members, PlacementSpec(), now)
    written = (each for each in binding.status.targets if each.revision)
    # One that is already being emptied keeps its progress, which says what is in the way.
    reset = (each if each.state is TargetState.REMOVING else each.replace(progress=None) for each in written)
    targets = tuple(each.replace(state=TargetState.REMOVING, waiting=None) for each in reset)
    return _with_summary(binding.replace(status=binding.status.replace(targets=targets)))


def requeue_after(
    binding: ResourceBinding, unit: PlacementUnit, members: Members, now: float
) -> float | None:
    """Seconds until time alone, or room that frees up unannounced, may change the decision."""

    def times() -> Iterator[float]:
        yield from (each.until for each in binding.status.setbacks)
        for target in binding.status.targets:
            if target.eviction and target.eviction.until > now:
                yield target.eviction.until
            if target.progress and target.progress.settling and unit.spec.rollout:
                yield (target.bound_at or 0) + unit.spec.rollout.settle_seconds
            if target.trouble:
                yield target.trouble.due
            if (seconds := unit.spec.deschedule_seconds) is not None:
                yield from (since + seconds for since in members[target.cluster].unbound.values() if since)
        # A namespace or a property may come to a member that "every member" has had to leave out.
        open_ended = unit.spec.bundled and unit.spec.count is None and binding.status.passed_over
        if binding.status.shortfall or open_ended:
            yield now

    return min((time - now if time > now else _RETRY_SECONDS for time in times()), default=None)


def _observed(binding: ResourceBinding, members: Members, spec: PlacementSpec, now: float) -> ResourceBinding:
    """Takes in the members' results. One that has left the fleet keeps what it has, and is forgotten."""
    targets, cleared = [], set(binding.spec.retired)
    for target in binding.status.targets:
        if (member := members.get(target.cluster)) is None:
            continue
        result = member.result
        if result and _is_emptied(target, result):
            continue
        if target.revision:
            done = result and not target.waiting and target.state is not TargetState.UNSCHEDULED
            cleared = cleared - result.lingering if result and done else set()
        targets.append(target.replace(progress=_progress(target, member, binding.spec.source, spec, now)))
    setbacks = tuple(each for each in binding.status.setbacks if each.until > now)
    retired = tuple(each for each in binding.spec.retired if each not in cleared)
    status = binding.status.replace(targets=tuple(targets), setbacks=setbacks)
    return binding.replace(spec=binding.spec.replace(retired=retired), status=status)


def _is_emptied(target: TargetCluster, result: ApplyResult) -> bool:
    if target.eviction and target.eviction.purge is Purge.NEVER and target.state is TargetState.UNSCHEDULED:
        return result.live is None
    return target.state is TargetState.REMOVING and not result.lingering


def _progress(
    target: TargetCluster, member: MemberState, source: Ref, spec: PlacementSpec, now: float
) -> Progress | None:
    result, live = member.result, member.live
    if target.revision is None:
        return None
    if member.cluster.unavailable:
        message = "the member is not available"
        silent = ObjectNote(resource=source, reason=NoteReason.MEMBER_UNAVAILABLE, message=message)
        applied = target.progress is not None and target.progress.applied
        return Progress(revision=target.revision, applied=applied, failures=(silent,))
    if result is None:
        return target.progress
    healthy = not (result.failures or result.unavailable)
    settled_at = (target.bound_at or 0) + (spec.rollout.settle_seconds if spec.rollout else 0)
    settling = healthy and result.untracked and now < settled_at
    return Progress(
        revision=target.revision,
        applied=not result.failures,
        available=healthy and not settling,
        settling=settling,
        ready_replicas=status_count(live, "readyReplicas") if live and target.replicas else None,
        failures=tuple(result.failures or result.unavailable)[:_MOST_NOTES],
        drift=tuple(result.drift)[:_MOST_NOTES],
    )


def _scheduled(status: BindingStatus, unit: PlacementUnit, members: Members, now: float) -> BindingStatus:
    """Chooses the members and their replicas, after the evictions that are due."""
    scheduler = UnitScheduler(unit, status, members, now)
    pending = failover.pending_evictions(scheduler)
    due = {name: each for name, each in pending.items() if each.timer.due <= now}
    scheduled, evicted = failover.evict(scheduler, due)
    scheduled, crowded = failover.deschedule(scheduler, scheduled)

    causes = {name: each.timer.cause for name, each in evicted.items()}
    causes |= dict.fromkeys(crowded, EvictionCause.UNSCHEDULABLE)
    setbacks = {each.cluster: each for each in status.setbacks} | {
        name: BindingSetback(cluster=name, cause=cause, until=round(now) + failover.SETBACK_SECONDS)
        for name, cause in causes.items()
        if cause in (EvictionCause.UNHEALTHY, EvictionCause.UNSCHEDULABLE)
    }
    timers = {name: each.timer for name, each in pending.items()}
    obstacles = sorted(scheduled.obstacles.items())[:_MOST_NOTES]
    status = status.replace(
        targets=tuple(each.replace(trouble=timers.get(each.cluster)) for each in status.targets),
        policy_generation=unit.policy.generation,
        shortfall=scheduled.shortfall,
        passed_over=tuple(_passed_over(name, obstacle) for name, obstacle in obstacles),
        setbacks=tuple(setbacks.values()),
    )
    if scheduled.shares is None:
        return status
    targets = _retargeted(status, scheduled, evicted, members, now)
    return status.replace(
        targets=tuple(sorted(targets, key=lambda each: each.cluster)),
        policy_snapshot=snapshot_name(unit.policy),
        group=scheduled.group,
        weights_digest=scheduled.weights_digest,
    )


def _passed_over(cluster: str, obstacle: Obstacle) -> PassedOver:
    message = "; ".join(filter(None, (obstacle.message, obstacle.remedy)))
    return PassedOver(cluster=cluster, reason=obstacle.code, message=clipped(message))


def _retargeted(
    status: BindingStatus,
    scheduled: ScheduleResult,
    evicted: dict[str, failover.PendingEviction],
    members: Members,
    now: float,
) -> Iterator[TargetCluster]:
    shares, known = scheduled.shares or {}, {each.cluster: each for each in status.targets}
    preserved: dict[str, str] = {}
    for name, pending in evicted.items():
        preserved |= preserved_labels(pending.failover, dig(members[name].live, "status"))
    for name, replicas in shares.items():
        target = known.get(name) or TargetCluster(cluster=name, labels=preserved)
        if not target.chosen:
            target = target.replace(state=TargetState.BOUND, eviction=None, progress=None, labels=preserved)
        yield target.replace(replicas=replicas)
    for name, target in known.items():
        if name in shares or target.revision is None:
            continue
        if cause := evicted.get(name):
            until = round(now + cause.failover.grace_seconds, 3)
            task = EvictionTask(cause=cause.timer.cause, purge=cause.failover.purge, until=until)
            target = target.replace(eviction=task)
        yield target.replace(state=TargetState.UNSCHEDULED, trouble=None) if target.chosen else target


def _rolled_out(status: BindingStatus, unit: PlacementUnit, members: Members, now: float) -> BindingStatus:
    """Moves each member whose turn it is to the latest revision, or begins to empty it."""
    waits, latest = {}, {}
    for target in status.targets:
        name, cluster = target.cluster, members[target.cluster].cluster
        if target.state is not TargetState.REMOVING and (held := unit.hold_reason(name)):
            waits[name] = held
        elif target.chosen and cluster.unavailable:
            waits[name] = "the member is not available"
        elif target.chosen:
            latest[name] = unit.render(cluster, target)
            if error := latest[name].error:
                waits[name] = error
    revisions = {name: each.revision for name, each in latest.items() if name not in waits}
    waits = rollout_waits(status.targets, revisions, unit.spec.rollout, now) | waits

    def stepped(target: TargetCluster) -> TargetCluster:
        name = target.cluster
        failed = name in latest and latest[name].error is not None
        waiting = None if target.state is TargetState.REMOVING else waits.get(name)
        target = target.replace(waiting=waiting, override_failed=failed)
        if target.waiting:
            return target
        if target.state is TargetState.UNSCHEDULED:
            return target.replace(state=TargetState.REMOVING, progress=None)
        if revisions.get(name, target.revision) != target.revision:
            target = target.replace(
                state=TargetState.BOUND, revision=latest[name].revision, bound_at=round(now, 3), progress=None
            )
        return target.replace(overrides=latest[name].overrides) if name in latest else target

    return status.replace(targets=tuple(map(stepped, status.targets)))


def _with_summary(binding: ResourceBinding, headline: str | None = None) -> ResourceBinding:
    status = binding.status
    chosen = [each for each in status.targets if each.chosen]
    shortfall = status.shortfall
    if shortfall and status.passed_over:
        passed_over = "; ".join(f"{each.cluster}: {each.message}" for each in status.passed_over[:3])
        shortfall += f" ({passed_over})"
    blockers = [f"{each.cluster}: {blocker}" for each in status.targets if (blocker := blocking_reason(each))]
    shares = (each.cluster + ("" if each.replicas is None else f"={each.replicas}") for each in chosen)
    available = bool(chosen) and all(each.available and not each.waiting for each in chosen)
    message = clipped(headline or shortfall or "; ".join(blockers[:3]), 4000)
    summary = status.replace(clusters=",".join(shares), available=available, message=message)
    return binding.replace(status=summary)
