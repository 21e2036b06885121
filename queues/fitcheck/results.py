"""What a job is told when it asks for room."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues.model import Assignment, Obstacle, ObstaclesByMember
from queues.quota.tree import Queue
from queues.reservations import BackfillReservation


@dataclass(frozen=True, slots=True)
class Admissible:
    spot: Assignment | None
    charge: Resources


@dataclass(frozen=True, slots=True)
class LimitExceeded:
    """A limit that a job would pass."""

    level: Queue
    resource: str
    charge: Resources
    reservation: BackfillReservation | None = None
    """Set when only this claim's part of the quota stops it."""

    @property
    def permanent(self) -> bool:
        return self.charge[self.resource] > self.level.limit[self.resource]


@dataclass(frozen=True, slots=True)
class Blocked:
    excesses: tuple[LimitExceeded, ...] = ()
    refusal: ObstaclesByMember | None = None
    """None if the limits alone stop it, or claims do."""
    reserved: tuple[BackfillReservation, ...] = ()
    """Without which it would fit."""
    job_specific: bool = False
    """Some member refused this very job, and not its shape."""
    event: Hashable = None
    """Announced when the nodes' answer may have changed."""

    @property
    def reservations_in_way(self) -> list[BackfillReservation]:
        """The claims in its way, on nodes or on quota."""
        return [*self.reserved, *(excess.reservation for excess in self.excesses if excess.reservation)]

    @property
    def plain_refusal(self) -> Hashable:
        """The kinds of the members' reasons, if those alone block it, and would block any like it."""
        if self.refusal is None or self.excesses or self.job_specific:
            return None
        return codes_of(self.refusal.values())

    def events(self) -> list[Hashable]:
        """What could change this answer."""
        events: list[Hashable] = [("quota", excess.level.name) for excess in self.excesses]
        events += [reservation.scope for reservation in self.reservations_in_way]
        return [*events, self.event] if self.event else events

    @property
    def permanent(self) -> bool:
        if self.reserved or not all(excess.permanent for excess in self.excesses):
            return False
        return self.refusal is None or (bool(self.refusal) and all(map(is_permanent, self.refusal.values())))


def codes_of(refusals: Iterable[tuple[Obstacle, ...]]) -> frozenset[tuple[str, bool]]:
    return frozenset((reason.code, reason.permanent) for reasons in refusals for reason in reasons)


def is_job_specific(reasons: Collection[Obstacle]) -> bool:
    return any(reason.personal for reason in reasons)


def is_permanent(reasons: Collection[Obstacle]) -> bool:
    return any(reason.permanent for reason in reasons)
