"""A namespace's ResourceQuota and LimitRange, as the API server applies them to a new pod."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from dispatcher.planning.model.selectors import Requirement, Selector
from jobkinds.gang import Json
from jobkinds.pods import containers_of, effective_limits, effective_requests
from jobkinds.quantity import format_quantity, parse_quantity, parse_resources
from jobkinds.resources import CPU, MEMORY, PODS, Resources

_MUST_BE_STATED = {
    f"{prefix}{name}": (part, name)
    for prefix, part in (("", "requests"), ("requests.", "requests"), ("limits.", "limits"))
    for name in (CPU, MEMORY)
}


def resource_of(entry: str) -> str:
    """The resource that a quota's entry counts: `cpu` for `limits.cpu`."""
    return entry.removeprefix("requests.").removeprefix("limits.")


@dataclass(frozen=True, slots=True)
class PodCharge:
    """What one pod costs, by the names that a quota uses, and the quota scopes that it is in."""

    amounts: Resources
    scopes: Mapping[str, str]

    @classmethod
    def of(cls, spec: Json, requests: Resources) -> PodCharge:
        limits = effective_limits(spec)
        amounts = {PODS: 1, "count/pods": 1}
        amounts |= {name: amount for name, amount in requests.items() if "/" not in name}
        amounts |= {f"requests.{name}": amount for name, amount in requests.items()}
        amounts |= {f"limits.{name}": amount for name, amount in limits.items() if "/" not in name}
        sized = any(name in requests or name in limits for name in (CPU, MEMORY))
        scopes = {
            "NotBestEffort" if sized else "BestEffort": "",
            "NotTerminating" if spec.get("activeDeadlineSeconds") is None else "Terminating": "",
        }
        if spec.get("priorityClassName"):
            scopes["PriorityClass"] = spec["priorityClassName"]
        return cls(Resources(amounts), scopes)


@dataclass(frozen=True, slots=True)
class Quota:
    """A ResourceQuota."""

    hard: Mapping[str, int]
    used: Mapping[str, int]
    scope: Selector

    @classmethod
    def from_manifest(cls, manifest: Json) -> Quota:
        def amounts(entries: Json) -> dict[str, int]:
            return {name: parse_quantity(resource_of(name), amount) for name, amount in entries.items()}

        spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
        expressions = (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
        scopes = [Requirement(name, "Exists") for name in spec.get("scopes") or ()]
        scopes += [Requirement.from_manifest({**each, "key": each["scopeName"]}) for each in expressions]
        return cls(
            amounts(spec.get("hard") or {}), amounts(status.get("used") or {}), Selector.all_of(scopes)
        )

    def total(self, pods: Iterable[tuple[PodCharge, int]]) -> Resources:
        covered = (charge.amounts * count for charge, count in pods if self.scope.matches(charge.scopes))
        return sum(covered, Resources())

    def unstated(self, spec: Json) -> str | None:
        """A CPU or memory entry that some container leaves out, for which the pod would be refused."""
        if spec.get("resources"):
            return None
        for entry in sorted(self.hard.keys() & _MUST_BE_STATED):
            part, name = _MUST_BE_STATED[entry]
            if any(name not in _resources(container)[part] for container in containers_of(spec)):
                return entry
        return None


def _resources(container: Json) -> Json:
    """A container's requests and limits. As in the API, a limit stands in for a missing request."""
    stated = container.get("resources") or {}
    limits = stated.get("limits") or {}
    return {"requests": {**limits, **(stated.get("requests") or {})}, "limits": limits}


@dataclass(frozen=True, slots=True)
class LimitRange:
    """A LimitRange: the defaults that it fills in, and the pods that it refuses."""

    items: tuple[Json, ...]

    @classmethod
    def from_manifest(cls, manifest: Json) -> LimitRange:
        return cls(tuple((manifest.get("spec") or {}).get("limits") or ()))

    def defaulted(self, spec: Json) -> Json:
        def fill(container: Json) -> Json:
            resources = _resources(container)
            for item in reversed(self._of_type("Container")):
                limits = {**(item.get("max") or {}), **(item.get("default") or {})}
                requests = {**(item.get("min") or {}), **limits, **(item.get("defaultRequest") or {})}
                resources["requests"] = requests | resources["requests"]
                resources["limits"] = limits | resources["limits"]
            return {**container, "resources": resources}

        return spec | {part: [*map(fill, spec.get(part) or ())] for part in ("initContainers", "containers")}

    def violations(self, spec: Json) -> Iterator[str]:
        """Why a pod with its defaults filled in would be refused."""
        for container in containers_of(spec):
            resources = _resources(container)
            requests, limits = parse_resources(resources["requests"]), parse_resources(resources["limits"])
            subject = f"container {container.get('name')}"
            for name, limit in limits.items():
                if requests[name] > limit:
                    asked, default = format_quantity(name, requests[name]), format_quantity(name, limit)
                    yield f"{subject} requests {asked} of {name}, above the default limit of {default}"
            for item in self._of_type("Container"):
                yield from _out_of_range(subject, item, requests, limits)
        for item in self._of_type("Pod"):
            yield from _out_of_range("the pod", item, effective_requests(spec), effective_limits(spec))

    def _of_type(self, kind: str) -> list[Json]:
        return [item for item in self.items if item.get("type") == kind]


def _out_of_range(subject: str, item: Json, requests: Resources, limits: Resources) -> Iterator[str]:
    for name, least in parse_resources(item.get("min")).items():
        if requests[name] < least:
            asked = format_quantity(name, requests[name])
            yield f"{subject} requests {asked} of {name}, under the minimum of {item['min'][name]}"
    for name, most in (item.get("max") or {}).items():
        if name not in limits:
            yield f"{subject} has no {name} limit, and the maximum is {most}"
        elif (largest := max(limits[name], requests[name])) > parse_quantity(name, most):
            yield f"{subject} may use {format_quantity(name, largest)} of {name}, over the maximum of {most}"
    for name, ratio in (item.get("maxLimitRequestRatio") or {}).items():
        thousandths = parse_quantity(CPU, ratio)
        if not limits[name] or limits[name] * 1000 > requests[name] * thousandths:
            yield f"{subject} needs a {name} limit of at most {ratio} times its request"
