"""What a Dispatch means for the scheduler's books: the quota that it holds and the room that it books."""

from collections.abc import Mapping

from dispatcher.api.dispatch import DispatchStatus, Placement
from dispatcher.cycle import Holding
from dispatcher.lifecycle.intake import HubJob
from dispatcher.lifecycle.placements import plan_of
from dispatcher.lifecycle.pods import Stage
from dispatcher.lifecycle.situation import Job, Site
from dispatcher.planning.demand import Demand
from dispatcher.planning.plan import Plan
from jobkinds.resources import PODS, Resources


def holding_of(
    owner: str, source: HubJob, job: Job, status: DispatchStatus, sites: Mapping[str, Site]
) -> Holding | None:
    placement, departure = status.placement, status.departure
    if placement is None:
        return None
    site, finished = sites.get(placement.cluster), status.phase.finished
    # A finished job's last pods still take room that the next one is counting on.
    if finished and not (site and site.standing.connected and _has_pods(placement, site)):
        return None
    bounds = (job.options.expected_seconds, job.gang.deadline_seconds if job.gang else None)
    return Holding(
        key=owner,
        queue=status.queue,
        namespace=source.namespace,
        priority=placement.priority,
        created=source.seniority(status),
        started=placement.started_at or placement.placed_at,
        expected_seconds=min((bound for bound in bounds if bound), default=None),
        plan=plan_of(placement),
        serial=placement.serial,
        usage=_real_usage(placement, site) if site else None,
        stopping=finished or bool(departure and departure.stopping_since),
        preempted_by=departure.by if departure else None,
    )


def bookings_of(
    owner: str, source: HubJob, job: Job, status: DispatchStatus
) -> dict[str, tuple[Demand | None, Plan]]:
    """A placement is booked until its pods run, and from then on they count for themselves."""
    stopping = status.departure and status.departure.stopping_since
    current = None if stopping or status.phase.finished else status.placement

    def demand(placement: Placement) -> Demand | None:
        if job.gang is None or placement.job_digest != job.digest:
            return None
        return Demand(owner, placement.serial, namespace=source.namespace, name=source.name, gang=job.gang)

    booked = (each for each in (current, status.next) if each and not each.running_at)
    return {f"{owner}/{each.serial}": (demand(each), plan_of(each)) for each in booked}


def _has_pods(placement: Placement, site: Site) -> bool:
    return any(pod.alive and not site.health_under(pod).lost for pod in site.gang_of(placement))


def _real_usage(placement: Placement, site: Site) -> Resources | None:
    """None where the plan tells it."""
    if not (
        placement.running_at and site.standing.connected and any(role.elastic for role in placement.roles)
    ):
        return None
    released = [pod for pod in site.gang_of(placement) if pod.alive and pod.stage is not Stage.GATED]
    counts = {
        role.role: max(role.min_count, sum(pod.role == role.role for pod in released))
        if role.elastic
        else role.count
        for role in placement.roles
    }
    return sum(
        (role.size * counts[role.role] for role in placement.roles), Resources({PODS: sum(counts.values())})
    )
