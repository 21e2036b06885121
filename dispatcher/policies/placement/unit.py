"""What is placed as one, what is known of each member, and what each member gets."""

from dataclasses import dataclass, field
from functools import cached_property

from dispatcher.api.names import REVISION, SOURCE
from dispatcher.lifecycle.observe.member_health import MemberHealth
from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.podrules import PodRules
from dispatcher.planning.nodefit.fit import replicas_that_fit
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.policies.apply.work import ApplyResult
from dispatcher.policies.index import PolicyIndex
from dispatcher.policies.model.binding import TargetCluster, TargetState
from dispatcher.policies.model.objects import Ref, built_in, digest, pod_templates, replicas_of
from dispatcher.policies.model.spec import OverrideError, PlacementSpec, Policy
from dispatcher.policies.overrides.copies import (
    creation_order,
    problem_with,
    valid_templates,
)
from dispatcher.policies.overrides.waves import gated
from jobkinds.copying import marks_of_copy
from jobkinds.gang import Json
from jobkinds.limits import MAX_PODS
from jobkinds.metadata import annotations_of, labels_of

_MOST_COUNTED = 500


@dataclass(frozen=True, slots=True)
class MemberState:
    """What one step of a binding knows of a member."""

    cluster: Cluster
    obstacle: Obstacle | None = None
    """Why the member can't newly take the unit."""
    health: MemberHealth = field(default_factory=MemberHealth)
    result: ApplyResult | None = None
    unbound: dict[str, float | None] = field(default_factory=dict)
    """The unit's pods that have no node, and since when the scheduler has refused each."""

    @property
    def live(self) -> Json | None:
        """The member's copy of an object that is placed by itself."""
        return self.result.live if self.result else None


@dataclass(frozen=True, slots=True)
class Rendering:
    """A unit's copies for one member, after overrides."""

    objects: dict[Ref, Json] = field(default_factory=dict)
    """In the order in which they can be created."""
    overrides: tuple[Ref, ...] = ()
    changed: frozenset[Ref] = frozenset()
    """By those overrides."""
    error: str | None = None
    revision: str = ""


class PlacementUnit:
    """What is placed as one: an object with its dependencies, or all that a ResourcePlacement selects.

    Renderings are cached, so make a new unit when an object, a policy or a member changes.
    """

    def __init__(
        self, index: PolicyIndex, policy: Policy, objects: list[Json], dependencies: list[Json] | None = None
    ) -> None:
        self.index, self.policy = index, policy
        self.spec: PlacementSpec = policy.placement
        self.objects = {Ref.of(each): each for each in objects}
        self.dependencies = {Ref.of(each): each for each in dependencies or ()}
        self.main = None if self.spec.bundled else objects[0]
        self.source = Ref.of(self.main) if self.main else policy.ref
        self.replicas = replicas_of(self.main) if self.main else None
        self._renderings: dict[object, Rendering] = {}

    @cached_property
    def problem(self) -> str | None:
        """Why the unit can't be placed at all. Its copies then stay as they are."""
        problems = map(problem_with, (*self.objects.values(), *self.dependencies.values()))
        return self.policy.defect or next(filter(None, problems), None)

    @property
    def indivisible(self) -> bool:
        """Whether the unit runs pods once, and can't be scaled: a bare Pod, or some operator's job."""
        once = self.source.kind == "Pod" or not built_in(self.source.group)
        return self.replicas is None and once and any(pod_templates(self.main))

    def room(self, cluster: Cluster) -> int:
        """How many more of the unit's pods fit on a member, after that member's overrides."""
        rendering = self.render(cluster, TargetCluster(cluster=cluster.name, replicas=self.replicas))
        if (copy := rendering.objects.get(self.source)) is None:
            return 0
        templates = valid_templates(copy)
        sizable = len(templates) == 1 and (self.replicas is not None or self.source.kind == "Pod")
        if not sizable:
            return MAX_PODS
        # Pods with affinity or spread rules are fitted one at a time, which is too slow for a large member.
        try:
            has_pod_rules = PodRules.from_template(templates[0], self.source.namespace).about_pods
        except ValueError:
            return 0
        enough = min(max(_MOST_COUNTED, self.replicas or 0), MAX_PODS) if has_pod_rules else MAX_PODS
        return replicas_that_fit(cluster, self.source.namespace, templates[0], enough)

    def hold_reason(self, cluster: str) -> str | None:
        """Why nothing may be written to the member for now."""
        suspended = f"{self.policy.ref} suspends dispatching to it" if cluster in self.spec.held_on else None
        return self.index.hold_reason(self.policy) or suspended

    def objects_for(self, cluster: Cluster, target: TargetCluster) -> dict[Ref, Json] | None:
        """The member's copies, if it is bound to the latest revision."""
        if target.state is not TargetState.BOUND or self.policy.defect:
            return None
        rendering = self.render(cluster, target)
        return rendering.objects if rendering.revision == target.revision else None

    def render(self, cluster: Cluster, target: TargetCluster) -> Rendering:
        if self.problem:
            return Rendering(error=self.problem)
        key = (cluster.name, target.replicas, tuple(target.labels.items()))
        if key not in self._renderings:
            try:
                self._renderings[key] = self._render(cluster, target)
            except OverrideError as error:
                self._renderings[key] = Rendering(error=str(error))
        return self._renderings[key]

    def _render(self, cluster: Cluster, target: TargetCluster) -> Rendering:
        objects, overrides, changed = {}, set(), set()
        everything = self.dependencies | self.objects
        for ref in sorted(everything, key=creation_order):
            source = everything[ref]
            if source is self.main and target.replicas is not None:
                source = source | {"spec": (source.get("spec") or {}) | {"replicas": target.replicas}}
            result, used = self.index.override(source, cluster, self.policy.ref)
            overrides.update(used)
            changed.update([ref] if used else [])
            if result is not None:
                objects[ref] = _as_copy(gated(result, cluster), target.labels if ref == self.source else {})
        revision = digest([annotations_of(each)[REVISION] for each in objects.values()])
        return Rendering(objects, tuple(sorted(overrides)), frozenset(changed), revision=revision)


def _as_copy(obj: Json, preserved: dict[str, str]) -> Json:
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace") if key in obj["metadata"]}
    metadata |= marks_of_copy(obj["kind"], labels_of(obj) | preserved, annotations_of(obj))
    metadata["labels"][SOURCE] = obj["metadata"].get("uid", "")
    copy = obj | {"metadata": metadata}
    # The source's UID is in the digest, so that a Secret's value can't be guessed from a binding.
    metadata["annotations"][REVISION] = digest(copy)
    return copy
