"""Filters members by whether a job's claims can be read there, and its templates put there."""

from dispatcher.planning.devices.resolution import is_same_template, missing_template
from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.plugins import Choice
from dispatcher.planning.snapshot.cluster import Cluster
from jobkinds.claims import claims_of
from jobkinds.devices import DeviceClaim
from queues.codes import Code

_KINDS = ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate")


def takes_claims(choice: Choice, cluster: Cluster) -> Obstacle | None:
    if (demand := choice.demand) is None or not (claims := claims_of(demand.gang_on(cluster.name))):
        return None
    kinds = (*_KINDS, *("ComputeDomain" for claim in claims if claim.domain))
    found = [*map(cluster.unreadable.get, kinds), *(_our_copy(claim, demand, cluster) for claim in claims)]
    return next(filter(None, found), None)


def _our_copy(claim: DeviceClaim, demand: Demand, cluster: Cluster) -> Obstacle | None:
    """A template that we copied is there only for the jobs that it was copied for."""
    there = None if claim.shared else cluster.objects.devices.templates.get((demand.namespace, claim.source))
    if there is None or there.users is None:
        return None
    if claim.devices is None:
        return missing_template(claim, demand.namespace)
    if not is_pinned_by_others(claim, demand.namespace, demand.key, cluster):
        return None
    message = f"other jobs there run with an earlier version of the {claim.title}"
    remedy = "wait until they end, or give the new version another name"
    return Obstacle(Code.DEPENDENCY_CONFLICT, message, remedy, personal=True)


def is_pinned_by_others(claim: DeviceClaim, namespace: str, owner: str, cluster: Cluster) -> bool:
    """Whether our copy of the template differs, and another job could yet make a pod from it.

    That job was charged for the copy as it is, so the copy must not change under it.
    """
    there = cluster.objects.devices.templates.get((namespace, claim.source))
    if there is None or is_same_template(claim, there.claim):
        return False
    return any(user != owner and cluster.has_job(user) for user in there.users or ())
