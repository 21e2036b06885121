"""Roles that run one after another, and the room that one can leave to the next."""

from collections.abc import Mapping
from dataclasses import replace

from jobkinds.gang import Gang, Inheritance, PodSet
from jobkinds.pods import containers_of
from jobkinds.resources import CPU, MEMORY
from jobkinds.shapes import dig

_CHOOSE_NODES = ("nodeSelector", "affinity", "tolerations", "runtimeClassName", "priorityClassName")


def awaited_roles(dependencies: Mapping[str, Mapping[str, bool]]) -> dict[str, tuple[str, ...]]:
    """For each role, all that must have completed before it starts.

    `dependencies` has the earlier roles that each depends on, and whether they must be complete.
    """
    awaited: dict[str, tuple[str, ...]] = {}
    for role, earlier in dependencies.items():
        found = {name for name, complete in earlier.items() if complete}
        found.update(each for name in earlier for each in awaited[name])
        awaited[role] = tuple(name for name in awaited if name in found)
    return awaited


def at_peak(gang: Gang) -> Gang:
    """The gang to find room for. It leaves out the pods that will take over the room of an earlier stage."""
    if not any(podset.awaits_completion for podset in gang.podsets):
        return gang
    unclaimed, podsets = list(gang.podsets), []
    for later in gang.podsets:
        options = ((_inheritance(earlier, later), earlier) for earlier in unclaimed)
        inherits, earlier = max(options, key=lambda each: each[0].pods, default=(None, None))
        if inherits and earlier and inherits.pods:
            unclaimed.remove(earlier)
            later = replace(later, count=later.count - inherits.pods, inherits=inherits)
        podsets.append(later)
    return replace(gang, podsets=tuple(podsets))


def _inheritance(earlier: PodSet, later: PodSet) -> Inheritance:
    # No placeholder can be in that room, so the later role must start the moment that the earlier one ends.
    is_next = {*later.awaits_completion} == {*earlier.awaits_completion, earlier.role} and not later.follows
    if not (is_next and (later.requests or later.claims) and _may_use_nodes_of(earlier, later)):
        return Inheritance(earlier.role, 0, 0)
    fit = [earlier.requests[name] // amount for name, amount in later.requests.items()]
    per_pod = min([*fit, 1] if later.claims else fit)
    return Inheritance(earlier.role, min(later.count, per_pod * earlier.count), per_pod)


def _may_use_nodes_of(earlier: PodSet, later: PodSet) -> bool:
    """Whether any node that suits the earlier role's pods is sure to suit the later one's."""
    before, after = earlier.template["spec"], later.template["spec"]
    alike = all(before.get(field) == after.get(field) for field in _CHOOSE_NODES)
    # A pod tolerates the taints of the devices that it asks for.
    devices = [each.requests.keys() - {CPU, MEMORY, "ephemeral-storage"} for each in (earlier, later)]
    return (
        alike
        and devices[0] == devices[1]
        and later.claims in ((), earlier.claims)
        and _volume_claims(later) <= _volume_claims(earlier)
        and earlier.leader >= later.leader
        and not _minds_other_pods(later)
    )


def _volume_claims(podset: PodSet) -> set[str]:
    volumes = podset.template["spec"].get("volumes", ())
    return {dig(str, volume, "persistentVolumeClaim", "claimName") for volume in volumes} - {""}


def _minds_other_pods(podset: PodSet) -> bool:
    spec = podset.template["spec"]
    ports = (port.get("hostPort") for each in containers_of(spec) for port in each.get("ports", ()))
    rules = spec.get("affinity", {}).keys() - {"nodeAffinity"} or spec.get("topologySpreadConstraints")
    return bool(rules or any(ports))
