"""Tentative allocations on top of a member's real ones. The inventory itself is never changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from dispatcher.planning.devices.allocation import DeviceCandidates, Requests, allocate
from dispatcher.planning.devices.inventory import DeviceInventory
from dispatcher.planning.devices.slices import DeviceSlice, field_of
from dispatcher.planning.model.selectors import Labels, ParsedToleration, untolerated
from jobkinds.devices import DeviceClaim, DeviceOption

Devices = dict[str, int]
"""Some devices, as a mask for each slice."""


class DeviceHost(NamedTuple):
    """The slices that one node can use, side by side in one mask."""

    slices: Sequence[tuple[DeviceSlice, int]]
    """Each with the position of its first device."""
    reachable: int
    local: int

    @property
    def uncountable(self) -> int:
        return sum(each.uncountable << shift for each, shift in self.slices)

    def joined(self, masks: Mapping[str, int]) -> int:
        return sum(masks.get(each.name, 0) << shift for each, shift in self.slices) & self.reachable

    def split(self, mask: int) -> Devices:
        return {each.name: own for each, shift in self.slices if (own := mask >> shift & each.everything)}

    def groups(self, attribute: str) -> tuple[int, ...]:
        """The devices that share each value of an attribute. One that lacks it is in no group."""
        field, found = field_of("attributes", "", attribute), dict[str, int]()
        for each, shift in self.slices:
            for n, value in each.values(field):
                found[repr(value)] = found.get(repr(value), 0) | 1 << (shift + n)
        return tuple(found.values())


def host_of(inventory: DeviceInventory, node: str, labels: Labels) -> DeviceHost:
    slices, shift = [], 0
    for each in inventory.by_node.get(node, ()):
        slices.append((each, shift))
        shift += len(each.devices)
    reachable = local = (1 << shift) - 1
    for each in inventory.by_node.get(None, ()):
        if mask := sum(1 << n for n, rule in enumerate(each.reach) if rule.matches(node, labels)):
            slices.append((each, shift))
            reachable |= mask << shift
            shift += len(each.devices)
    return DeviceHost(slices, reachable, local)


class DeviceLedger:
    """Which devices are taken. With `empty` no real allocation counts, nor ever one for `gone` pods alone."""

    def __init__(
        self, inventory: DeviceInventory, *, empty: bool = False, gone: frozenset[str] = frozenset()
    ) -> None:
        self.inventory, self._empty, self._gone = inventory, empty, gone
        self.taken: Devices = {}
        self.shared: dict[tuple[str, str], Devices] = {}
        """The shared claims that it has allocated, by namespace and name."""
        self._allocated: Devices = {}
        self._surveyed: dict[DeviceOption, Mapping[str, int]] = {}

    def fork(self) -> DeviceLedger:
        other = DeviceLedger(self.inventory, empty=self._empty, gone=self._gone)
        other.taken, other.shared, other._allocated = dict(self.taken), dict(self.shared), self._allocated
        return other

    def free(self, host: DeviceHost) -> int:
        taken = (
            (self._unavailable(each) | self.taken.get(each.name, 0)) << shift for each, shift in host.slices
        )
        return host.reachable & ~sum(taken)

    def _unavailable(self, devices: DeviceSlice) -> int:
        if (mask := self._allocated.get(devices.name)) is None:
            allocated = 0 if self._empty else self.inventory.allocated(devices, except_for=self._gone)
            mask = self._allocated[devices.name] = allocated | devices.uncountable
        return mask

    def matching(self, option: DeviceOption, host: DeviceHost) -> int:
        """The node's devices that could meet the option, free or not. Raises Unjudgeable."""
        if option not in self._surveyed:
            known = self.inventory.classes.get(option.device_class)
            masks = self.inventory.survey(known.selectors + option.selectors).masks if known else {}
            self._surveyed[option] = masks
        mask = host.joined(self._surveyed[option])
        for each, shift in host.slices:
            for n, taints in enumerate(each.taints, shift):
                if untolerated(taints, _tolerations(option)):
                    mask &= ~(1 << n)
        return mask

    def _requests(self, claims: Sequence[DeviceClaim], host: DeviceHost) -> Requests:
        attributes = {name for claim in claims for each in claim.spec.options for _, name in each.matched}
        groups = {name: host.groups(name) for name in attributes}

        def candidates(number: int, option: DeviceOption) -> DeviceCandidates:
            constraints = tuple(((number, rule), groups[name]) for rule, name in option.matched)
            return DeviceCandidates(self.matching(option, host), option.count, constraints)

        return tuple(
            tuple(candidates(number, option) for option in request)
            for number, claim in enumerate(claims)
            for request in claim.spec.requests
        )

    def allocations(self, claims: Sequence[DeviceClaim], host: DeviceHost, free: int) -> Iterator[int]:
        """The devices that one pod after another would get, for as long as there are enough."""
        requests = self._requests(claims, host)
        while (taken := allocate(requests, free)) is not None:
            free ^= taken
            yield taken

    def toggle(self, devices: Devices) -> None:
        """Takes free devices, or gives back those that it took."""
        for name, mask in devices.items():
            self.taken[name] = self.taken.get(name, 0) ^ mask


@lru_cache(maxsize=256)
def _tolerations(option: DeviceOption) -> tuple[ParsedToleration, ...]:
    return tuple(ParsedToleration.from_manifest(dict(each)) for each in option.tolerations)
