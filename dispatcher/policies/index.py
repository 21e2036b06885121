"""All of the hub's policies: which one claims an object, and what each member's version of it is."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace

import yaml

from dispatcher.planning.model.rules import ClusterGroup, ClusterRules
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import (
    Division,
    Failover,
    Labels,
    OverrideError,
    Overrider,
    OverrideSpec,
    PlacementSpec,
    Policy,
)
from dispatcher.policies.overrides.copies import RBAC, reserved_namespace
from dispatcher.policies.overrides.overriders import too_many
from dispatcher.policies.overrides.state_preservation import preserved_labels
from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import OBJECT, check_size
from jobkinds.metadata import dig, labels_of


@dataclass(frozen=True, slots=True)
class JobPlacementRules:
    """What a policy means for a job, which goes whole to one member whatever the policy says of replicas."""

    policy: Ref
    rules: ClusterRules
    held: str | None = None
    """Why the job may not be placed."""
    failover: Failover | None = None

    def state_labels(self, status: Json | None) -> dict[str, str]:
        """The labels for the next attempt's copy, given the last one's status."""
        return preserved_labels(self.failover, status)


class PolicyIndex:
    """The hub's policies by namespace, and the questions that take more than one of them to answer."""

    def __init__(
        self, policies: Iterable[Policy] = (), namespaces: Mapping[str, Labels] | None = None
    ) -> None:
        self.namespaces: dict[str, Labels] = dict(namespaces or {})
        """The labels of the hub's namespaces."""
        self._by_namespace: dict[str, dict[Ref, Policy]] = {}
        for policy in policies:
            self.put(policy)

    def __iter__(self) -> Iterator[Policy]:
        return (policy for in_namespace in self._by_namespace.values() for policy in in_namespace.values())

    def get(self, ref: Ref) -> Policy | None:
        return self._by_namespace.get(ref.namespace, {}).get(ref)

    def put(self, policy: Policy) -> None:
        self._by_namespace.setdefault(policy.ref.namespace, {})[policy.ref] = policy

    def remove(self, ref: Ref) -> None:
        in_namespace = self._by_namespace[ref.namespace]
        del in_namespace[ref]
        if not in_namespace:
            del self._by_namespace[ref.namespace]

    def selects(self, policy: Policy, obj: Json) -> bool:
        ref = Ref.of(obj)
        return policy.specificity(ref, labels_of(obj), self.namespaces.get(ref.namespace, {})) is not None

    def claim(self, obj: Json, holder: Ref | None = None) -> Policy | None:
        """The one policy that places this object by itself. Its holder keeps it unless preempted."""
        rivals = [policy for policy in self._placing(obj) if not policy.placement.bundled]
        held = next((policy for policy in rivals if policy.ref == holder), None)
        if held is None:
            return rivals[0] if rivals else None
        challengers = (each for each in rivals if each.placement.preempts and _rank(each) < _rank(held))
        return next(challengers, held)

    def bundles(self, obj: Json) -> list[Policy]:
        """The policies that place this object together with others."""
        return [policy for policy in self._placing(obj) if policy.placement.bundled]

    def places(self, obj: Json) -> bool:
        return bool(self._by_namespace and self._placing(obj))

    def needing(self, namespace: str) -> list[Policy]:
        """The policies that go only to members that have this namespace."""
        policies = self._by_namespace.get(namespace, {}).values()
        return [p for p in policies if isinstance(p.spec, PlacementSpec) and p.spec.needs_namespace]

    def hold_reason(self, policy: Policy) -> str | None:
        """Why nothing may be written to members for the policy."""
        for name in policy.placement.needs_overrides:
            overrides = (
                each for each in self._in_scope_of(policy.ref) if isinstance(each.spec, OverrideSpec)
            )
            if not any(each.ref.name == name for each in overrides):
                return f"{policy.ref} waits for the override policy {name}"
        return policy.defect or policy.placement.held

    def job_rules(self, job: Json) -> JobPlacementRules | None:
        """What the best policy that selects the job means for it. None when there is none."""
        policy = next(iter(self._placing(job)), None) if self._by_namespace else None
        if policy is None:
            return None
        spec = policy.placement
        weighted = spec.weights if spec.division is Division.STATIC else ()
        rules = replace(
            spec.rules,
            exclude=(*spec.rules.exclude, *spec.held_on),
            required=spec.rules.required or tuple(term for term, weight in weighted if weight),
            groups=tuple(ClusterGroup(group.name, term) for group in spec.groups for term in group.tiers),
        )
        failover = spec.failover
        if spec.cluster_failover and (preserved := spec.cluster_failover.preserved):
            failover = failover or Failover(0)
            failover = replace(failover, preserved=(*preserved, *failover.preserved))
        nowhere = f"{policy.ref} asks for no members" if spec.count == 0 else None
        return JobPlacementRules(policy.ref, rules, self.hold_reason(policy) or nowhere, failover)

    def overrides(self, obj: Json) -> bool:
        return bool(self._by_namespace and self._overriding(obj))

    def overridden(self, job: Json, cluster: Cluster) -> Json:
        """The job as this member would get it: the very same object if nothing applies. Raises InvalidJob."""
        if not self.overrides(job):
            return job
        rules = self.job_rules(job)
        try:
            result, _ = self.override(job, cluster, rules.policy if rules else None)
        except OverrideError as error:
            raise InvalidJob(f"overrides for {cluster.name}", str(error), "correct the override") from None
        if result is None:
            raise InvalidJob(f"overrides for {cluster.name}", "one withholds the job", "use another member")
        return result

    def override(self, obj: Json, cluster: Cluster, under: Ref | None) -> tuple[Json | None, list[Ref]]:
        """The member's version, or None if it is withheld, and what made it so. Raises OverrideError."""
        result, used, applied = obj, [], list[Overrider]()
        for policy in self._overriding(obj):
            assert isinstance(policy.spec, OverrideSpec)
            if policy.defect:
                raise OverrideError(policy.defect)
            if policy.spec.placement not in (None, under and (under.namespace, under.name)):
                continue
            rules = [rule for rule in policy.spec.rules if any(term.matches(cluster) for term in rule.terms)]
            if not rules:
                continue
            if policy.ref.namespace and Ref.of(obj).group == RBAC:
                # The hub checked that whoever wrote it held those rights. It can't check a patch.
                raise OverrideError(
                    f"{policy.ref} selects {Ref.of(obj)}, which only a cluster-wide override may change"
                )
            used.append(policy.ref)
            if any(rule.withholds for rule in rules):
                return None, used
            steps = [step for rule in rules for step in rule.steps]
            applied += steps
            try:
                if problem := too_many(applied, _size(result)):
                    raise OverrideError(f"the overrides make {problem}")
                result = _editable(obj) if result is obj else result
                _apply(steps, result, cluster)
            except OverrideError as error:
                raise OverrideError(f"{policy.ref} fails on {Ref.of(obj)}: {error}") from None
        return result, used

    def _in_scope_of(self, ref: Ref) -> Iterator[Policy]:
        for namespace in {"", ref.namespace}:
            yield from self._by_namespace.get(namespace, {}).values()

    def _selecting(self, obj: Json, overrides: bool) -> Iterator[tuple[Policy, int]]:
        ref, labels = Ref.of(obj), labels_of(obj)
        if reserved_namespace(ref.namespace):
            return
        for policy in self._in_scope_of(ref):
            if isinstance(policy.spec, OverrideSpec) == overrides:
                specificity = policy.specificity(ref, labels, self.namespaces.get(ref.namespace, {}))
                if specificity is not None:
                    yield policy, specificity

    def _placing(self, obj: Json) -> list[Policy]:
        """The placement policies that select the object, best first."""
        found = list(self._selecting(obj, overrides=False))
        found.sort(key=lambda f: (_rank(f[0]), -f[1], f[0].ref.name, f[0].ref))
        return [policy for policy, _ in found]

    def _overriding(self, obj: Json) -> list[Policy]:
        """The override policies that select the object, in the order in which they apply."""
        found = list(self._selecting(obj, overrides=True))
        found.sort(key=lambda f: (bool(f[0].ref.namespace), f[1], f[0].ref.name, f[0].ref))
        # A policy for a whole namespace isn't meant for its Roles, and mustn't fail on them.
        grants = Ref.of(obj).group == RBAC
        return [policy for policy, closeness in found if closeness or not (grants and policy.ref.namespace)]


def _rank(policy: Policy) -> tuple[bool, int]:
    return not policy.ref.namespace, -policy.placement.priority


def _apply(steps: list[Overrider], obj: Json, cluster: Cluster) -> None:
    for step in steps:
        try:
            step(obj, cluster)
        except (TypeError, AttributeError, LookupError, RecursionError, yaml.YAMLError):
            raise OverrideError("what it changes doesn't have the shape that it expects") from None
        _check_metadata(obj)
    _size(obj)


def _size(obj: Json) -> int:
    try:
        return check_size(obj, OBJECT)
    except InvalidJob as error:
        raise OverrideError(str(error)) from None


def _editable(obj: Json) -> Json:
    """A copy in which a patch can add a first label or annotation."""
    result = deepcopy(obj)
    for part in ("labels", "annotations"):
        result["metadata"][part] = result["metadata"].get(part) or {}
    return result


def _check_metadata(obj: Json) -> None:
    for field in ("labels", "annotations"):
        part = dig(obj, "metadata", field)
        if part is not None and not (isinstance(part, dict) and all(type(v) is str for v in part.values())):
            raise OverrideError(f"its {field} must all be text; put the value in quotes")
