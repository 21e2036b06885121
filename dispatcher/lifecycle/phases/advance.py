"""What to record about a job next. The shell stores it, and only then asks `work` what follows from it.

The rules look at the present situation and not at events, so a lost, late or repeated event, or a crash
between any two writes, leaves nothing to recover from.
"""

from dispatcher.api.dispatch import DispatchStatus, Entry, Phase, PlacedRole, Placement
from dispatcher.api.enums import GangMode
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.observe.snapshot import JobSnapshot, ResolvedJob
from dispatcher.lifecycle.phases.eviction import depart, give_way
from dispatcher.lifecycle.phases.reasons import explain
from dispatcher.lifecycle.phases.reserving import accept_offer, reserve
from dispatcher.lifecycle.phases.running import supervise
from dispatcher.lifecycle.phases.status_builder import StatusBuilder


def advance(
    status: DispatchStatus, seen: JobSnapshot, clock: Deadlines
) -> tuple[DispatchStatus, list[Entry]]:
    """The new status, which is the same object if nothing changed, and what its history gained."""
    if seen.job is None:
        return status, []
    step = StatusBuilder(status, seen.job, seen, clock)
    arriving = _arrive, _adopt, _follow_rename, _take_ruling, _copy_patience
    for rule in (*arriving, supervise, give_way, depart, reserve, _wait, explain):
        if not step.status.phase.finished:
            rule(step)
    _forget_clean_members(step)
    # One rule may undo another's change, as for a refused job's obstacle, and that is worth no write.
    return status if step.status is status or step.status == status else step.status, step.entries


def wants_room(status: DispatchStatus, job: ResolvedJob | None, clock: Deadlines) -> bool:
    if job is None or job.suspended or job.problem or status.phase.finished or status.next:
        return False
    departure = status.departure
    # A victim gives its quota up before it asks for any again.
    if status.placement and (departure is None or departure.final or departure.by):
        return False
    return status.not_before is None or clock.reached(status.not_before)


def _arrive(step: StatusBuilder) -> None:
    if not step.status.history:
        step.note("Queued", f"Queued in {step.job.queue}")
    if step.status.placement is None:
        step.set(queue=step.job.queue)


def _adopt(step: StatusBuilder) -> None:
    """A copy newer than any placement on record proves that the hub was restored from a backup."""
    status, gang = step.status, step.job.gang
    for cluster, site in step.seen.sites.items():
        if (copy := site.copy) and copy.serial > step.status.placements and gang and not copy.deleting:
            placement = Placement(
                serial=copy.serial,
                attempt=copy.attempt,
                cluster=cluster,
                mode=GangMode.CHECK,
                roles=tuple(PlacedRole.of(podset, podset.requests) for podset in gang.podsets),
                sequential=gang.sequential,
                job_digest=step.job.digest,
                placed_at=step.now,
                started_at=step.now,
            )
            step.set(phase=Phase.STARTING, placement=placement, next=None, departure=None, cluster=cluster)
            step.set(
                attempt=copy.attempt,
                placements=copy.serial,
                visited=tuple(sorted({*status.visited, cluster})),
            )
            step.note("Adopted", f"Found attempt {copy.attempt} on {cluster}, which the hub had no record of")


def _follow_rename(step: StatusBuilder) -> None:
    """Its member was removed, and another shows this very attempt: one cluster, joined by a new name."""
    placement = step.status.placement
    if placement is None or not step.site(placement).standing.removed:
        return
    for cluster, site in step.seen.sites.items():
        if site.copy_of(placement):
            status = step.status
            step.amend_placement(cluster=cluster)
            step.set(cluster=cluster, visited=tuple(sorted({*status.visited, cluster})))
            step.set(
                data_cluster=cluster if status.data_cluster == placement.cluster else status.data_cluster
            )
            step.note(
                "Adopted", f"Found attempt {placement.attempt} on {cluster}, which was {placement.cluster}"
            )


def _take_ruling(step: StatusBuilder) -> None:
    ruling = step.seen.ruling
    if not wants_room(step.status, step.job, step.clock):
        step.set(obstacles=())
    elif ruling.offer and ruling.queue in (None, step.status.queue):
        accept_offer(step, ruling.offer)
    elif ruling.obstacles:
        step.set(obstacles=ruling.obstacles)


def _copy_patience(step: StatusBuilder) -> None:
    """Once the job is deleted, only its placement can say how long to wait for a silent member."""
    if step.status.placement:
        options = step.job.options
        step.amend_placement(
            waits_for_member=options.on_cluster_loss == "Wait", loss_seconds=options.cluster_loss_seconds
        )


def _wait(step: StatusBuilder) -> None:
    if step.status.placement:
        return
    suspended = step.job.suspended
    if suspended != (step.status.phase is Phase.SUSPENDED):
        step.note(
            *(("Suspended", "Suspended by its owner") if suspended else ("Resumed", "Resumed by its owner"))
        )
    step.set(phase=Phase.SUSPENDED if suspended else Phase.QUEUED, cluster=None, queue=step.job.queue)


def _forget_clean_members(step: StatusBuilder) -> None:
    status, sites = step.status, step.seen.sites
    in_use = {placement.cluster for placement in (status.placement, status.next) if placement}
    step.set(
        visited=tuple(
            name for name in status.visited if name in in_use or (name in sites and not sites[name].clean)
        ),
        setbacks=tuple(
            each for each in status.setbacks if not (each.barred and step.clock.reached(each.until))
        ),
    )
