"""What a binding asks of one member, and what to do about each object there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from dispatcher.api import names
from dispatcher.api.names import ADOPTED, REVISION, SOURCE
from dispatcher.policies.model.binding import ObjectNote, ResourceBinding, TargetCluster, TargetState
from dispatcher.policies.model.objects import Ref, annotations_of, dig, labels_of
from dispatcher.policies.model.spec import PlacementSpec, Purge, Removal, Takeover, Writing
from dispatcher.policies.overrides.copies import differences, holds_data
from jobkinds.gang import Json

ABSENT = "1"
"""A version that no object has. An apply that names it can create an object, and can change none."""


@dataclass(frozen=True, slots=True)
class Work:
    basis: object
    """What it was derived from. A report on an order of another basis says nothing of this one."""
    spec: PlacementSpec
    objects: Mapping[Ref, Json] = field(default_factory=dict)
    watched: tuple[Ref, ...] = ()
    """Only to be reported on."""
    dependencies: frozenset[Ref] = frozenset()
    """The member's own object of such a name will do."""
    removals: Mapping[Ref, bool] = field(default_factory=dict)
    """With whether it goes even if it holds data that was there before us."""
    thorough: bool = False
    """An object is gone only when its pods are."""

    @property
    def refs(self) -> set[Ref]:
        return {*self.objects, *self.watched, *self.removals}


@dataclass(frozen=True, slots=True)
class ApplyResult:
    """What came of a member's latest order."""

    failures: tuple[ObjectNote, ...] = ()
    unavailable: tuple[ObjectNote, ...] = ()
    drift: tuple[ObjectNote, ...] = ()
    untracked: bool = False
    """Some object can't say whether it is available."""
    lingering: frozenset[Ref] = frozenset()
    """To be removed, and still there."""
    live: Json | None = None
    """The member's copy of the object that is placed by itself."""


def basis_of(binding: ResourceBinding, target: TargetCluster) -> object:
    return target.state, target.revision, target.waiting is None, binding.spec.retired


def work_for(
    binding: ResourceBinding,
    target: TargetCluster,
    spec: PlacementSpec,
    objects: Mapping[Ref, Json] | None,
    exists: Callable[[Ref], bool],
) -> Work:
    """`objects` is the target's revision, if it may be written. `exists` says what the hub still has."""
    basis, dependencies = basis_of(binding, target), frozenset(binding.spec.dependencies)
    known = (*binding.placed, *binding.spec.retired)
    if target.state is TargetState.REMOVING:
        thorough = target.eviction is not None and target.eviction.purge is Purge.DIRECTLY
        return Work(basis, spec, removals=_removals(binding, known, exists), thorough=thorough)
    if objects is None or target.state is TargetState.UNSCHEDULED:
        return Work(basis, spec, watched=binding.spec.resources)
    surplus = () if target.waiting else tuple(ref for ref in known if ref not in objects)
    return Work(basis, spec, objects, dependencies=dependencies, removals=_removals(binding, surplus, exists))


def _removals(
    binding: ResourceBinding, refs: tuple[Ref, ...], exists: Callable[[Ref], bool]
) -> dict[Ref, bool]:
    """Data goes only when it was deleted on the hub, or the policy says so in so many words."""
    spec = binding.spec
    told_to = spec.on_policy_deletion is Removal.ALL

    def removal(ref: Ref) -> Removal:
        if spec.source == spec.policy and not exists(spec.source):
            return spec.on_policy_deletion
        if not exists(ref) or (spec.on_source_deletion is Removal.NOTHING and not exists(spec.source)):
            return spec.on_source_deletion
        return Removal.ALL if told_to else Removal.ALL_BUT_DATA

    allowed = {
        ref: (Removal.ALL,) if holds_data(ref) else (Removal.ALL, Removal.ALL_BUT_DATA) for ref in refs
    }
    return {ref: told_to for ref in refs if removal(ref) in allowed[ref]}


class Action(Enum):
    WRITE = auto()
    LEAVE = auto()


@dataclass(frozen=True, slots=True)
class ApplyDecision:
    action: Action
    failure: ObjectNote | None = None
    drift: ObjectNote | None = None


def is_ours(live: Json, hub: str) -> bool:
    """Someone who wipes a copy's labels hasn't made it theirs."""
    return labels_of(live).get(names.HUB, hub if REVISION in annotations_of(live) else None) == hub


def may_remove(ref: Ref, live: Json, hub: str, told_to: bool) -> bool:
    inherited = holds_data(ref) and ADOPTED in annotations_of(live)
    return labels_of(live).get(names.HUB) == hub and SOURCE in labels_of(live) and (told_to or not inherited)


def apply_body(copy: Json, live: Json | None, hub: str) -> Json:
    """The body to apply. Its version makes the write fail if the object is not as it was seen."""
    version = live["metadata"]["resourceVersion"] if live else ABSENT
    adopted = live is not None and (SOURCE not in labels_of(live) or ADOPTED in annotations_of(live))
    metadata = copy["metadata"] | {
        "labels": labels_of(copy) | {names.HUB: hub},
        "annotations": annotations_of(copy) | ({ADOPTED: "true"} if adopted else {}),
        "resourceVersion": version,
    }
    return copy | {"metadata": metadata}


def decide_apply(
    work: Work, copy: Json, live: Json | None, hub: str, rival: str | None = None
) -> ApplyDecision:
    """`rival` names another binding that has the first claim on the object there."""
    ref, spec = Ref.of(copy), work.spec

    def note(reason: str, message: str) -> ObjectNote:
        return ObjectNote(resource=ref, reason=reason, message=message)

    if live is None:
        if spec.writing is Writing.NEVER:
            return ApplyDecision(Action.LEAVE, drift=note("Missing", "is missing"))
        return (
            ApplyDecision(Action.LEAVE, note("Waiting", f"is left to {rival}"))
            if rival
            else ApplyDecision(Action.WRITE)
        )
    if live["metadata"].get("deletionTimestamp"):
        return ApplyDecision(Action.LEAVE, note("Terminating", "is being deleted there"))
    paths = list(differences(_content(copy), live))
    drift = note("Drifted", f"differs at {', '.join(paths[:5])}") if paths else None
    if spec.writing is Writing.NEVER:
        return ApplyDecision(Action.LEAVE, drift=drift)
    if rival:
        clashes = paths and ref not in work.dependencies
        return ApplyDecision(
            Action.LEAVE, note("Conflict", f"is placed differently by {rival}") if clashes else None
        )
    if not is_ours(live, hub):
        refusal = _refusal(spec, copy, live, bool(paths))
        # A member's own ServiceAccount carries its cloud identity, and its own claim holds its data.
        theirs = ref in work.dependencies and (
            refusal or ref.kind in ("ServiceAccount", "PersistentVolumeClaim")
        )
        if theirs or refusal:
            return ApplyDecision(
                Action.LEAVE,
                None if theirs else note("NotTakenOver", refusal or ""),
                None if theirs else drift,
            )
        return ApplyDecision(Action.WRITE)
    marked = SOURCE in labels_of(live) and names.HUB in labels_of(live)
    if not marked or annotations_of(live).get(REVISION) != annotations_of(copy)[REVISION]:
        return ApplyDecision(Action.WRITE)
    if drift and spec.writing is Writing.UNLESS_DRIFTED:
        return ApplyDecision(Action.LEAVE, drift, drift)
    return ApplyDecision(Action.WRITE if drift else Action.LEAVE)


def _content(copy: Json) -> Json:
    """Without our own marks."""
    labels = {key: value for key, value in labels_of(copy).items() if key != SOURCE}
    annotations = {key: value for key, value in annotations_of(copy).items() if key != REVISION}
    return copy | {"metadata": {"labels": labels, "annotations": annotations}}


def _refusal(spec: PlacementSpec, copy: Json, live: Json, differs: bool) -> str | None:
    own = annotations_of(copy).get(spec.takeover_annotation or "", "")
    takeover = {"overwrite": Takeover.ALWAYS, "abort": Takeover.NEVER}.get(own, spec.takeover)
    if names.HUB in labels_of(live):
        return "belongs to another hub"
    if takeover is Takeover.NEVER:
        return "already exists there and is not ours; delete it, or let the policy take it over"
    if takeover is Takeover.IF_SAME and differs:
        return "already exists there and differs, so it is not taken over"
    if dig(live, "metadata", "ownerReferences") and not spec.shares_ownership:
        return "has an owner there, and the policy doesn't allow co-ownership"
    return None
