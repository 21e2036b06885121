"""The nodes on which a role's pods can have their volumes."""

from collections.abc import Iterator
from typing import NamedTuple

from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.podrules import EphemeralVolume, PodRules
from dispatcher.planning.model.selectors import ANY_NODE, NodeRule
from dispatcher.planning.snapshot.objects import ClusterObjects, StorageClass, Volume, VolumeClaim
from jobkinds.gang import PodSet
from jobkinds.limits import MAX_NODE_RULES
from queues.codes import Code


class VolumeRule(NamedTuple):
    nodes: NodeRule
    unbound: str | None = None
    """Names the claim, if the member has yet to choose where its volume goes."""


def volume_rules(
    podset: PodSet, rules: PodRules, namespace: str, objects: ClusterObjects
) -> Iterator[VolumeRule | Obstacle]:
    claims, classes = objects.all(VolumeClaim, namespace), objects.all(StorageClass)
    yield from (_of_claim(name, claims[name], objects) for name in rules.claims if name in claims)
    yield from (_of_ephemeral(volume, objects) for volume in rules.ephemeral_volumes)
    yield from (VolumeRule(classes[name].nodes) for name in podset.claim_classes if name in classes)


def _of_claim(name: str, claim: VolumeClaim, objects: ClusterObjects) -> VolumeRule | Obstacle:
    if claim.volume and not claim.pending:
        volume = objects.all(Volume).get(claim.volume)
        return VolumeRule(volume.nodes if volume else ANY_NODE)
    storage = objects.all(StorageClass).get(claim.storage_class or "")
    if claim.volume or not claim.storage_class or (storage and not storage.waits_for_pod):
        return Obstacle(Code.CLAIM_UNBOUND, f"the claim {name} is not bound to a volume", "provide one")
    return VolumeRule(storage.nodes if storage else ANY_NODE, f"the claim {name}")


def _of_ephemeral(volume: EphemeralVolume, objects: ClusterObjects) -> VolumeRule | Obstacle:
    """Each pod gets a new claim, which the class provides for, or else a volume that an admin has made."""
    name = objects.default_storage_class() if volume.storage_class is None else volume.storage_class
    storage, claim = objects.all(StorageClass).get(name), f"the claim of the ephemeral volume {volume.name}"
    if storage and storage.provisions:
        return VolumeRule(storage.nodes, claim)
    made = [each for each in objects.all(Volume).values() if each.storage_class == name]
    if not (storage or made):
        lacks = f"StorageClass {name}" if name else "default StorageClass, nor a volume of no class,"
        message = f"it has no {lacks} for the ephemeral volume {volume.name}"
        remedy = "create it on this member, or name another class"
        return Obstacle(Code.MISSING_STORAGE_CLASS, message, remedy, permanent=True)
    if not any(each.available for each in made):
        message = f"no PersistentVolume is available for the ephemeral volume {volume.name}"
        return Obstacle(Code.CLAIM_UNBOUND, message, f"provide one of the class {name!r}")
    terms = tuple(dict.fromkeys(term for each in made for term in each.nodes.terms))
    # The rule is stored and added to every pod, so a long one is left to the member's scheduler.
    usable = len(terms) <= MAX_NODE_RULES and ANY_NODE.terms[0] not in terms
    return VolumeRule(NodeRule(terms) if usable else storage.nodes if storage else ANY_NODE, claim)
