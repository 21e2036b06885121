"""What a job is told when it asks for room."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from jobkinds.resources import Resources
from queues.backfill.reservations import Claim
from queues.model import Obstacle, Refusal, Spot
from queues.quota.tree import Queue


@dataclass(frozen=True, slots=True)
class Offer:
    spot: Spot | None
    charge: Resources


@dataclass(frozen=True, slots=True)
class Excess:
    """A limit that a job would pass."""

    level: Queue
    resource: str
    charge: Resources
    claim: Claim | None = None
    """Set when only this claim's part of the quota stops it."""

    @property
    def permanent(self) -> bool:
        return self.charge[self.resource] > self.level.limit[self.resource]


@dataclass(frozen=True, slots=True)
class Blocked:
    excesses: tuple[Excess, ...] = ()
    refusal: Refusal | None = None
    """None if the limits alone stop it, or claims do."""
    claims: tuple[Claim, ...] = ()
    """Without which it would fit."""
    personal: bool = False
    """Some member refused this very job, and not its shape."""
    event: Hashable = None
    """Announced when the nodes' answer may have changed."""

    @property
    def claimed(self) -> list[Claim]:
        """The claims in its way, on nodes or on quota."""
        return [*self.claims, *(excess.claim for excess in self.excesses if excess.claim)]

    @property
    def plain_refusal(self) -> Hashable:
        """The kinds of the members' reasons, if those alone block it, and would block any like it."""
        if self.refusal is None or self.excesses or self.personal:
            return None
        return codes_of(self.refusal.values())

    def events(self) -> list[Hashable]:
        """What could change this answer."""
        events: list[Hashable] = [("quota", excess.level.name) for excess in self.excesses]
        events += [claim.scope for claim in self.claimed]
        return [*events, self.event] if self.event else events

    @property
    def permanent(self) -> bool:
        if self.claims or not all(excess.permanent for excess in self.excesses):
            return False
        return self.refusal is None or (bool(self.refusal) and all(map(is_permanent, self.refusal.values())))


def codes_of(refusals: Iterable[tuple[Obstacle, ...]]) -> frozenset[tuple[str, bool]]:
    return frozenset((reason.code, reason.permanent) for reasons in refusals for reason in reasons)


def is_personal(reasons: Collection[Obstacle]) -> bool:
    return any(reason.personal for reason in reasons)


def is_permanent(reasons: Collection[Obstacle]) -> bool:
    return any(reason.permanent for reason in reasons)
