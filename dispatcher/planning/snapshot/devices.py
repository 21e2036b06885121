"""A member's devices together with its nodes and our plans: what is promised, and how much there is."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

from dispatcher.planning.devices.cel_syntax import Unjudgeable
from dispatcher.planning.devices.inventory import DeviceInventory
from dispatcher.planning.devices.ledger import DeviceLedger, host_of
from dispatcher.planning.model.plan import RolePlan
from dispatcher.planning.snapshot.assumed import AssumedGang
from dispatcher.planning.snapshot.records import NodeRecord, PodRecord
from jobkinds.devices import DeviceClaim
from jobkinds.resources import Resources

Nodes = Mapping[str, NodeRecord]
_Amounts = tuple[tuple[str, int, int], ...]
"""Each resource, with how many devices it has and how many are free."""


def assume_devices(ledger: DeviceLedger, nodes: Nodes, gangs: Iterable[AssumedGang]) -> None:
    """Takes devices for each planned claim that neither a pod nor a placeholder has been given yet.

    This goes by the claims and not by the pods, since a pod may be seen on its node before its claim is.
    """
    for gang in gangs:
        namespace = gang.assumed.demand.namespace if gang.assumed and gang.assumed.demand else None
        for role in gang.assumed.plan.roles if gang.assumed else ():
            if role.claims:
                with suppress(Unjudgeable):  # The member has changed since it was planned.
                    _assume_role(ledger, nodes, role, gang.pods.values(), namespace)


def _assume_role(
    ledger: DeviceLedger, nodes: Nodes, role: RolePlan, pods: Iterable[PodRecord], namespace: str | None
) -> None:
    def take(claim: DeviceClaim, node: str) -> dict[str, int]:
        host = host_of(ledger.inventory, node, nodes[node].labels if node in nodes else {})
        devices = host.split(next(ledger.allocations([claim], host, ledger.free(host)), 0))
        ledger.toggle(devices)
        return devices

    own = [claim for claim in role.claims if not claim.shared]
    by_classes = {claim.spec.classes: claim for claim in own}
    bound = [pod for pod in pods if pod.node and (pod.role or "").lower() == role.role.lower()]
    given = Counter(
        (claim.classes, pod.node)
        for pod in bound
        for claim in ledger.inventory.by_pod.get(pod.uid, ())
        if claim.claim is None
    )
    for claim in role.claims if namespace and role.slots else ():
        key = namespace or "", claim.source
        there = ledger.inventory.shared.get(key) if claim.shared else None
        if there and there.devices is None and key not in ledger.shared:
            ledger.shared[key] = take(claim, role.slots[0].node)
    missing = []
    for slot in role.slots:
        for claim in own * slot.count:
            if given[claim.spec.classes, slot.node] > 0:
                given[claim.spec.classes, slot.node] -= 1
            else:
                missing.append((claim, slot.node))
    # A pod that landed off the plan uses up a slot all the same.
    off_plan = Counter(classes for classes, _ in given.elements() if classes in by_classes)
    for claim, node in missing:
        off_plan[claim.spec.classes] -= 1
        if off_plan[claim.spec.classes] < 0:
            take(claim, node)


def counted_devices(inventory: DeviceInventory, node: NodeRecord, masks: Mapping[str, int]) -> Resources:
    """Those of the node's devices that are in the masks, by resource.

    A resource that the node also offers to ordinary requests is left out, as it is the same hardware.
    """
    counts: Counter[str] = Counter()
    for devices in inventory.by_node.get(node.name, ()):
        for resource, mask in inventory.resources_in(devices):
            if resource not in node.allocatable:
                counts[resource] += (mask & masks.get(devices.name, 0) & ~devices.uncountable).bit_count()
    return Resources(counts)


class DeviceTotals:
    """The devices of a member's usable nodes. Only the nodes that have changed are counted again."""

    def __init__(self, inventory: DeviceInventory, nodes: Nodes) -> None:
        self._inventory, self._nodes = inventory, nodes
        self._by_node: dict[str, _Amounts] = {}
        self._capacity: Counter[str] = Counter()
        self._free: Counter[str] = Counter()

    def capacity_and_free(self) -> tuple[Resources, Resources]:
        for name in filter(None, self._inventory.stale):
            self._add(self._by_node.pop(name, ()), -1)
            if (node := self._nodes.get(name)) and node.usable and (amounts := self._count(node)):
                self._by_node[name] = amounts
                self._add(amounts, 1)
        self._inventory.stale = set()
        return Resources(self._capacity), Resources(self._free)

    def _add(self, amounts: _Amounts, sign: int) -> None:
        for resource, capacity, free in amounts:
            self._capacity[resource] += sign * capacity
            self._free[resource] += sign * free

    def _count(self, node: NodeRecord) -> _Amounts:
        inventory = self._inventory
        slices = inventory.by_node.get(node.name, ())
        capacity = counted_devices(inventory, node, {each.name: each.everything for each in slices})
        if not capacity:
            return ()
        taken = counted_devices(inventory, node, {each.name: inventory.allocated(each) for each in slices})
        return _once(tuple((name, amount, amount - taken[name]) for name, amount in capacity.items()))


@lru_cache(maxsize=256)
def _once(amounts: _Amounts) -> _Amounts:
    return amounts


def device_usage(
    ledger: DeviceLedger, node: NodeRecord, placeholders: set[str]
) -> tuple[Resources, Resources, Resources]:
    """The node's devices: all of them, those in use, and those that placeholders or plans keep."""
    inventory, used, kept = ledger.inventory, dict[str, int](), dict[str, int]()
    slices = inventory.by_node.get(node.name, ())
    for devices in slices:
        used[devices.name] = inventory.allocated(devices, except_for=placeholders)
        kept[devices.name] = inventory.allocated(devices) & ~used[devices.name]
        kept[devices.name] |= ledger.taken.get(devices.name, 0)
    everything = {each.name: each.everything for each in slices}
    total, in_use, reserved = (counted_devices(inventory, node, masks) for masks in (everything, used, kept))
    return total, in_use, reserved
