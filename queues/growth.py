"""Whether one more pod of a job that holds quota may start, and which flavors it must keep off."""

from collections.abc import Collection
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues import reasons
from queues.fitcheck.checker import FitChecker
from queues.model import Assignment, FurtherPod, Obstacle, Planner
from queues.quota.usage import QuotaUsage, WorkloadInfo
from queues.reservations import BackfillReservation
from queues.spec import ResourceFlavor


@dataclass(frozen=True, slots=True)
class Granted:
    spot: Assignment
    avoid: tuple[ResourceFlavor, ...]
    """The limited flavors that it isn't charged for."""


class Growth:
    def __init__(self, planner: Planner, usage: QuotaUsage, checker: FitChecker) -> None:
        self._planner, self._usage, self._checker = planner, usage, checker

    def grant(
        self, info: WorkloadInfo, pod: FurtherPod, reserved: Collection[BackfillReservation]
    ) -> Granted | Obstacle:
        """Charges the pod, in place of its vacancy."""
        queue, usage = info.queue, self._usage
        paid = usage.cost(queue, pod.vacancy, info.labels) if pod.vacancy else Resources()
        # A claim keeps nothing from a pod that takes another's place.
        taken = [] if pod.vacancy else [reservation.spot for reservation in reserved if reservation.spot]
        avoid: list[ResourceFlavor] = []
        spot = pod.vacancy if pod.booked else self._planner.fit_pod(pod, taken=taken)
        while spot:
            cost = usage.cost(queue, spot, info.labels)
            # A vacancy may be on a flavor that the job had left, so only its other amounts are the job's own.
            asked = [n for n in cost if cost[n] > paid[n] or (n in queue.flavors and not pod.booked)]
            after = Resources({name: info.charge[name] + cost[name] - paid[name] for name in asked})
            excess = self._checker.excess(pod.key, queue, after, reserved)
            if excess is None:
                usage.add(info, cost - paid)
                unpaid = (f for f in queue.limited_flavors if f.resource in cost and f.name not in cost)
                return Granted(spot, tuple(unpaid))
            flavor = queue.flavors.get(excess.resource)
            if flavor is None or flavor in avoid or pod.booked:
                return reasons.pods_over_limit(excess)
            avoid.append(flavor)
            if not (spot := self._planner.fit_pod(pod, taken=taken, avoid=avoid)):
                return reasons.pods_over_limit(excess)
        return reasons.pods_without_room(pod.member)
