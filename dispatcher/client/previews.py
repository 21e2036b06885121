"""What the policies of a file would do. The hub's objects are read with the asker's own rights."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import cache

from pydantic import ValidationError
from pydantic_core import to_json

from dispatcher.api.base import Metadata
from dispatcher.client.hub import HubClient
from dispatcher.client.queries import ask
from dispatcher.client.sizing import name_of, title_of
from dispatcher.errors import DispatcherError
from dispatcher.kube.decoding import parse
from dispatcher.kube.errors import ApiError, Forbidden, Invalid, NotFound
from dispatcher.kube.resource import NAMESPACE, Resource
from dispatcher.manifests import for_submission
from dispatcher.policies.dialects import DIALECTS, compile_policy, is_policy
from dispatcher.policies.dialects.base import defects
from dispatcher.policies.index import PolicyIndex
from dispatcher.policies.model.objects import UNITED, Ref, is_cluster_wide
from dispatcher.policies.model.spec import PlacementSpec, Policy
from dispatcher.policies.overrides.copies import dependencies_of, distributable, portable
from dispatcher.policies.preview import Preview, masked, preview, previewable
from jobkinds import KINDS
from jobkinds.gang import Json
from jobkinds.metadata import labels_of

_SERVED = [f"{each.group}/{each.versions[0]} {each.kind}" for each in DIALECTS.values()]
_LARGEST_QUESTION = 2**20


def preview_offline(manifests: list[Json], namespace: str) -> list[Preview]:
    return preview(*_split_subjects([_with_namespace(each, namespace, None) for each in manifests]))


def preview_live(hub: HubClient, manifests: list[Json], namespace: str) -> list[Preview]:
    reader = _HubReader(hub)
    manifests = [_with_namespace(each, namespace, reader.resource_of(each)) for each in manifests]
    subjects, own = _split_subjects(manifests)
    compiled = (compile_policy(each) for each in subjects if is_policy(each))
    policies = [policy for policy in compiled if not policy.defect]
    if not policies:
        return preview(subjects, own)
    question = {"subjects": subjects, "context": [*reader.context(policies, own), *own]}
    if len(to_json(question)) > _LARGEST_QUESTION:
        raise DispatcherError("what it selects is over 1 MiB, too much to preview; check it with --offline")
    scopes = {Ref.of(each).namespace for each in subjects}
    scope = scopes.pop() if len(scopes) == 1 else ""
    previews = ask(hub, list[Preview], "preview", question, namespace=scope)
    return [each.replace(warnings=(*each.warnings, *sorted(reader.gaps))) for each in previews]


def _with_namespace(manifest: Json, namespace: str, resource: Resource | None) -> Json:
    metadata = {k: v for k, v in (manifest.get("metadata") or {}).items() if v is not None}
    metadata |= {"name": name_of(manifest)} if name_of(manifest) else {}
    try:
        Metadata.model_validate(metadata)
    except ValidationError as error:
        raise DispatcherError(f"{title_of(manifest)}: metadata.{next(defects(error))}") from None
    if previewable(manifest) and not is_policy(manifest) and manifest["kind"] != UNITED[1]:
        meant = get_close_matches(f"{manifest['apiVersion']} {manifest['kind']}", _SERVED, 1, 0)[0]
        problem = f"{manifest['apiVersion']} has no such kind here; did you mean {meant}?"
        raise DispatcherError(f"{title_of(manifest)}: {problem}")
    kind, own = manifest["kind"], metadata.pop("namespace", None)
    if resource.namespaced if resource else not is_cluster_wide(kind):
        metadata["namespace"] = own or namespace
    return manifest | {"metadata": metadata}


def _split_subjects(manifests: list[Json]) -> tuple[list[Json], list[Json]]:
    """The policies to report on, and the file's other objects as a member would get them."""
    others = (_as_distributed(each) for each in manifests if not previewable(each))
    return [for_submission(each) for each in manifests if previewable(each)], list(filter(None, others))


def _as_distributed(obj: Json) -> Json | None:
    if KINDS.find(*Ref.of(obj).group_kind) or obj["kind"] == "Namespace" or is_policy(obj):
        return for_submission(obj)
    try:
        result = portable(obj)
    except (KeyError, TypeError, AttributeError):
        remedy = "`kubectl apply --dry-run=server` says how"
        raise DispatcherError(f"{title_of(obj)} is malformed; {remedy}") from None
    return masked(result) if result else None


class _HubReader:
    """Lists, once each, the hub's objects that a preview of policies needs."""

    def __init__(self, hub: HubClient) -> None:
        self.gaps: set[str] = set()
        """What the preview could not take into account."""
        self._api = hub.api
        self._discover, self._list = cache(self._api.discover), cache(self._listed)

    def resource_of(self, manifest: Json) -> Resource | None:
        with suppress(Invalid):
            served = self._discover(manifest["apiVersion"])
            return next((resource for resource in served if resource.kind == manifest["kind"]), None)
        return None

    def context(self, policies: list[Policy], own: list[Json]) -> list[Json]:
        """The hub's objects that the policies select, with their dependencies, namespaces and policies."""
        scopes = {each.ref.namespace for each in policies}
        named = (self._api.find(NAMESPACE, name) or {} for name in scopes)
        spaces = self._list(NAMESPACE, "") if "" in scopes else named
        known = [each for each in (*spaces, *own) if each.get("kind") == "Namespace"]
        index = PolicyIndex(policies, {each["metadata"]["name"]: labels_of(each) for each in known})
        found = {
            Ref.of(obj): obj for p in policies for obj in self._candidates(p, index) if index.selects(p, obj)
        }
        shared = {ref: obj for ref, each in found.items() if (obj := _as_distributed(each))}
        if any(isinstance(each.spec, PlacementSpec) and each.spec.dependencies for each in policies):
            needed = {ref for obj in (*shared.values(), *own) for ref in dependencies_of(obj)}
            listed = (each for ref in needed for each in self._of_kind("v1", ref.kind, ref.namespace))
            dependencies = (each for each in listed if Ref.of(each) in needed)
            shared |= {Ref.of(each): obj for each in dependencies if (obj := _as_distributed(each))}
        used = {"", *scopes, *(Ref.of(each).namespace for each in (*shared.values(), *own))}
        other_policies = [
            for_submission(each)
            for (group, kind), dialect in DIALECTS.items()
            for scope in (used - {""} if dialect.model.namespaced else {""})
            for each in self._of_kind(f"{group}/{dialect.versions[0]}", kind, scope)
        ]
        namespaces = [for_submission(each) for each in known if each["metadata"]["name"] in used]
        return [*namespaces, *other_policies, *shared.values()]

    def _candidates(self, policy: Policy, index: PolicyIndex) -> Iterator[Json]:
        scope = policy.ref.namespace
        if policy.selectors is None:
            yield from self._contents(scope)
        for selector in policy.selectors or ():
            api_version = f"{selector.group}/{selector.version}".lstrip("/")
            yield from self._of_kind(api_version, selector.kind, scope or selector.namespace or "")
            for name, labels in index.namespaces.items() if selector.contents else ():
                if selector.selects(Ref("", "Namespace", "", name), labels, {}):
                    yield from self._contents(name)

    def _contents(self, namespace: str) -> Iterator[Json]:
        groups = parse(self._api.request("GET", "/apis"))["groups"]
        for api_version in ("v1", *(each["preferredVersion"]["groupVersion"] for each in groups)):
            with suppress(ApiError):  # An aggregated API that is down, or a kind that can't be listed.
                wanted = (r for r in self._discover(api_version) if distributable((r.group, r.kind)))
                for objects in (self._list(each, namespace) for each in wanted if each.namespaced):
                    yield from objects

    def _of_kind(self, api_version: str, kind: str, namespace: str) -> list[Json]:
        resource = self.resource_of({"apiVersion": api_version, "kind": kind})
        if resource is None:
            self.gaps.add(f"the hub doesn't serve {kind} in {api_version}")
        return self._list(resource, namespace) if resource else []

    def _listed(self, resource: Resource, namespace: str) -> list[Json]:
        try:
            return self._api.list(resource, namespace or None)
        except Forbidden:
            self.gaps.add(f"you may not list {resource.plural}, so the hub's are left out here")
        except ApiError as error:
            if not (isinstance(error, NotFound) or error.status == 405):
                raise
        return []
