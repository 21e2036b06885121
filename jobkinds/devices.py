"""What a pod's resource claims ask for. Claimed devices appear in none of its requests."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from jobkinds.resources import Resources

CHANNEL_CLASS = "compute-domain-default-channel.nvidia.com"
"""Of the NVLink channel that each pod of a ComputeDomain claims."""

_JUDGED = {"name", "deviceClassName", "selectors", "allocationMode", "count", "tolerations"}


@dataclass(frozen=True, slots=True)
class DeviceOption:
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    device_class: str
    selectors: tuple[str, ...]
    count: int | None
    """None for all of a node's devices that match."""
    tolerations: tuple[tuple[tuple[str, Any], ...], ...] = ()
    matched: tuple[tuple[int, str], ...] = ()
    """The claim's constraints that bind it: each one's number, and the attribute that must be equal."""


@dataclass(frozen=True, slots=True)
class ClaimSpec:
    requests: tuple[tuple[DeviceOption, ...], ...]
    """Each with its options, the preferred one first."""
    unjudged: str | None = None
    """What it asks for that we can neither count nor charge."""

    @property
    def options(self) -> list[DeviceOption]:
        return [option for request in self.requests for option in request]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(option.device_class for option in self.options)


@dataclass(frozen=True, slots=True)
class DeviceClaim:
    """An entry of a pod's `resourceClaims`."""

    source: str
    """The ResourceClaimTemplate that gives each pod a claim or, if `shared`, the one ResourceClaim of all."""
    shared: bool = False
    devices: str | None = None
    """Its requests and constraints, as canonical JSON. None while they are unknown."""
    config: str = ""
    """A digest of what it tells its drivers."""
    domain: str | None = None
    """The ComputeDomain from which a member's driver makes the template."""
    charge: Resources = field(default_factory=Resources)
    """What a queue pays for it. Until it is `resolved`, the least that any member could ask."""
    resolved: bool = False
    """It has been read and charged for one member."""

    @property
    def spec(self) -> ClaimSpec:
        return claim_spec(self.devices or "{}")

    @property
    def title(self) -> str:
        return f"ResourceClaim{'' if self.shared else 'Template'} {self.source}"


def claim_charges(groups: Iterable[tuple[Iterable[DeviceClaim], int]]) -> list[Resources]:
    """What each group of so many pods pays for its claims. The first to use a shared claim pays for it."""
    paid: set[str] = set()
    charges = []
    for claims, pods in groups:
        total = Resources()
        for claim in claims if pods else ():
            if not claim.shared:
                total += claim.charge * pods
            elif claim.source not in paid:
                paid.add(claim.source)
                total += claim.charge
        charges.append(total)
    return charges


def covering(planned: tuple[DeviceClaim, ...], given: tuple[DeviceClaim, ...]) -> tuple[DeviceClaim, ...]:
    """A pod's planned claims, and whatever it was really given beyond them."""
    if not given:
        return planned
    paid, cost = (sum((c.charge for c in each if not c.shared), Resources()) for each in (planned, given))
    shared = {claim.source for claim in planned if claim.shared}
    more = [claim for claim in given if claim.shared and claim.source not in shared]
    if excess := (cost | paid) - paid:
        more.append(DeviceClaim("", charge=excess, resolved=True))
    return *planned, *more


@lru_cache(maxsize=1024)
def claim_spec(devices: str) -> ClaimSpec:
    parsed = json.loads(devices)
    constraints, requests = parsed.get("constraints", ()), []
    unknown = {name for each in constraints for name in each} - {"requests", "matchAttribute"}
    for request in parsed.get("requests", ()):
        unknown |= request.keys() - {"name", "exactly", "firstAvailable"}
        options = []
        for each in request.get("firstAvailable") or [request["exactly"]]:
            unknown |= each.keys() - _JUDGED
            names = {request["name"], f"{request['name']}/{each.get('name')}"}
            matched = tuple(
                (number, rule.get("matchAttribute", ""))
                for number, rule in enumerate(constraints)
                if names.intersection(rule.get("requests") or names)
            )
            selectors = tuple(selector["cel"]["expression"] for selector in each.get("selectors", ()))
            tolerations = tuple(tuple(toleration.items()) for toleration in each.get("tolerations", ()))
            options.append(
                DeviceOption(each["deviceClassName"], selectors, each.get("count"), tolerations, matched)
            )
        requests.append(tuple(options))
    return ClaimSpec(tuple(requests), min(unknown, default=None))
