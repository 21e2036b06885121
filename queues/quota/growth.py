"""Whether one more pod of a job that holds quota may start, and which flavors it must keep off."""

from collections.abc import Collection
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues import reasons
from queues.backfill.reservations import Claim
from queues.fit import Room
from queues.model import FurtherPod, Obstacle, Planner, Spot
from queues.quota.spec import Flavor
from queues.quota.usage import Account, Ledger


@dataclass(frozen=True, slots=True)
class Granted:
    spot: Spot
    avoid: tuple[Flavor, ...]
    """The limited flavors that it isn't charged for."""


class Growth:
    def __init__(self, planner: Planner, ledger: Ledger, room: Room) -> None:
        self._planner, self._ledger, self._room = planner, ledger, room

    def grant(self, account: Account, pod: FurtherPod, claims: Collection[Claim]) -> Granted | Obstacle:
        """Charges the pod, in place of its vacancy."""
        queue, ledger = account.queue, self._ledger
        paid = ledger.cost(queue, pod.vacancy, account.labels) if pod.vacancy else Resources()
        # A claim keeps nothing from a pod that takes another's place.
        taken = [] if pod.vacancy else [claim.spot for claim in claims if claim.spot]
        avoid: list[Flavor] = []
        spot = pod.vacancy if pod.booked else self._planner.fit_pod(pod, taken=taken)
        while spot:
            cost = ledger.cost(queue, spot, account.labels)
            # A vacancy may be on a flavor that the job had left, so only its other amounts are the job's own.
            asked = [n for n in cost if cost[n] > paid[n] or (n in queue.flavors and not pod.booked)]
            after = Resources({name: account.charge[name] + cost[name] - paid[name] for name in asked})
            excess = self._room.excess(pod.key, queue, after, claims)
            if excess is None:
                ledger.add(account, cost - paid)
                unpaid = (f for f in queue.limited_flavors if f.resource in cost and f.name not in cost)
                return Granted(spot, tuple(unpaid))
            flavor = queue.flavors.get(excess.resource)
            if flavor is None or flavor in avoid or pod.booked:
                return reasons.pods_over_limit(excess)
            avoid.append(flavor)
            if not (spot := self._planner.fit_pod(pod, taken=taken, avoid=avoid)):
                return reasons.pods_over_limit(excess)
        return reasons.pods_without_room(pod.member)
