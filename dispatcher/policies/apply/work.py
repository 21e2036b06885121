"""What a binding asks of one member, and what to do about each object there."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from dispatcher import ownership
from dispatcher.api.names import ADOPTED, REVISION, SOURCE
from dispatcher.policies.apply.health import available, why_unavailable
from dispatcher.policies.model.binding import (
    NoteReason,
    ObjectNote,
    ResourceBinding,
    TargetCluster,
    TargetState,
)
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import PlacementSpec, Purge, Removal, Takeover, Writing
from dispatcher.policies.overrides.copies import differences, holds_data
from jobkinds.gang import Json
from jobkinds.metadata import annotations_of, dig, labels_of


@dataclass(frozen=True, slots=True)
class Work:
    """What one member is to hold and to lose for one binding."""

    basis: object
    """The part of the binding that it was made from. A result of another basis says nothing of this Work."""
    spec: PlacementSpec
    objects: Mapping[Ref, Json] = field(default_factory=dict)
    watched: tuple[Ref, ...] = ()
    """Only to be reported on."""
    dependencies: frozenset[Ref] = frozenset()
    """The member's own object of such a name will do."""
    removals: Mapping[Ref, bool] = field(default_factory=dict)
    """Each with whether it goes even if it holds data that was there before us."""
    thorough: bool = False
    """An object counts as removed only when its pods are gone."""

    @property
    def refs(self) -> set[Ref]:
        return {*self.objects, *self.watched, *self.removals}


@dataclass(slots=True)
class ApplyResult:
    """What came of a Work, gathered object by object."""

    failures: list[ObjectNote] = field(default_factory=list)
    unavailable: list[ObjectNote] = field(default_factory=list)
    drift: list[ObjectNote] = field(default_factory=list)
    untracked: bool = False
    """Some object can't say whether it is available."""
    unwatched: bool = field(default=False, compare=False)
    """Some object isn't ours, so no watch tells of its changes."""
    lingering: set[Ref] = field(default_factory=set)
    """To be removed, and still there."""
    live: Json | None = None
    """The member's copy of the object that is placed by itself."""

    def fail(self, ref: Ref, reason: str, message: str) -> None:
        self.failures.append(ObjectNote(resource=ref, reason=reason, message=message))

    def observe(self, ref: Ref, live: Json, source: Ref) -> None:
        """Records whether a member's copy is available."""
        self.live = live if ref == source else self.live
        is_available = available(live)
        self.untracked |= is_available is None
        if is_available is False:
            note = ObjectNote(resource=ref, reason=NoteReason.NOT_AVAILABLE, message=why_unavailable(live))
            self.unavailable.append(note)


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
    known = binding.known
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

    drops_data, drops_others = (Removal.ALL,), (Removal.ALL, Removal.ALL_BUT_DATA)
    return {ref: told_to for ref in refs if removal(ref) in (drops_data if holds_data(ref) else drops_others)}


@dataclass(frozen=True, slots=True)
class ApplyDecision:
    """Whether to write an object, and what to report of it."""

    write: bool = False
    failure: ObjectNote | None = None
    drift: ObjectNote | None = None


def first_claim(bindings: Iterable[ResourceBinding], ref: Ref, cluster: str) -> ResourceBinding | None:
    """Of the bindings that place an object, the one whose version this member gets."""

    def rank(binding: ResourceBinding) -> tuple[bool, bool, str, Ref]:
        spec, created = binding.spec, binding.metadata.creation_timestamp or ""
        return spec.policy is None, ref in spec.dependencies, created, spec.source

    present = TargetState.BOUND, TargetState.UNSCHEDULED
    wanting = [each for each in bindings if (target := each.target(cluster)) and target.state in present]
    return wanting[0] if len(wanting) == 1 else min(wanting, key=rank, default=None)


def may_remove(ref: Ref, live: Json, hub: str, even_adopted_data: bool) -> bool:
    adopted_data = holds_data(ref) and ADOPTED in annotations_of(live)
    placed = ownership.is_ours(live, hub) and ownership.used_by_policy(live)
    return placed and (even_adopted_data or not adopted_data)


def decide_apply(
    work: Work, copy: Json, live: Json | None, hub: str, rival: str | None = None
) -> ApplyDecision:
    """What to do about one object. `rival` names another binding that has the first claim on it there."""
    ref, spec = Ref.of(copy), work.spec

    def note(reason: NoteReason, message: str) -> ObjectNote:
        return ObjectNote(resource=ref, reason=reason, message=message)

    if live is None:
        if spec.writing is Writing.NEVER:
            return ApplyDecision(drift=note(NoteReason.MISSING, "is missing"))
        if rival:
            return ApplyDecision(failure=note(NoteReason.WAITING, f"is left to {rival}"))
        return ApplyDecision(write=True)
    if live["metadata"].get("deletionTimestamp"):
        return ApplyDecision(failure=note(NoteReason.TERMINATING, "is being deleted there"))
    paths = list(differences(_content(copy), live))
    drift = note(NoteReason.DRIFTED, f"differs at {', '.join(paths[:5])}") if paths else None
    if spec.writing is Writing.NEVER:
        return ApplyDecision(drift=drift)
    if rival:
        conflict = note(NoteReason.CONFLICT, f"is placed differently by {rival}")
        return ApplyDecision(failure=conflict if paths and ref not in work.dependencies else None)
    ours = ownership.is_ours(live, hub)
    if not (ours or ownership.was_placed_by_policy(live, hub)):
        refusal = _takeover_refusal(spec, copy, live, hub, bool(paths))
        # A member's own ServiceAccount carries its cloud identity, and its own claim holds its data.
        if ref in work.dependencies and (refusal or ref.kind in ("ServiceAccount", "PersistentVolumeClaim")):
            return ApplyDecision()
        if refusal:
            return ApplyDecision(failure=note(NoteReason.NOT_TAKEN_OVER, refusal), drift=drift)
        return ApplyDecision(write=True)
    current = annotations_of(live).get(REVISION) == annotations_of(copy)[REVISION]
    if not (ours and ownership.used_by_policy(live) and current):
        return ApplyDecision(write=True)
    if drift and spec.writing is Writing.UNLESS_DRIFTED:
        return ApplyDecision(failure=drift, drift=drift)
    return ApplyDecision(write=drift is not None)


def _content(copy: Json) -> Json:
    """The copy without our own labels and annotations."""
    labels = {key: value for key, value in labels_of(copy).items() if key != SOURCE}
    annotations = {key: value for key, value in annotations_of(copy).items() if key != REVISION}
    return copy | {"metadata": {"labels": labels, "annotations": annotations}}


def _takeover_refusal(spec: PlacementSpec, copy: Json, live: Json, hub: str, differs: bool) -> str | None:
    own = annotations_of(copy).get(spec.takeover_annotation or "", "")
    takeover = {"overwrite": Takeover.ALWAYS, "abort": Takeover.NEVER}.get(own, spec.takeover)
    if ownership.is_another_hubs(live, hub):
        return "belongs to another hub"
    if takeover is Takeover.NEVER:
        return "already exists there and is not ours; delete it, or let the policy take it over"
    if takeover is Takeover.IF_SAME and differs:
        return "already exists there and differs, so it is not taken over"
    if dig(live, "metadata", "ownerReferences") and not spec.shares_ownership:
        return "has an owner there, and the policy doesn't allow co-ownership"
    return None
