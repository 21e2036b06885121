"""The controller's cache of the hub: jobs, Dispatches, members, queues, policies and configuration."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from dispatcher.api import names
from dispatcher.api.dispatch import Dispatch, Phase, Reason
from dispatcher.api.member import KUBECONFIG_KEY, MemberCluster
from dispatcher.api.queue import FleetQueue
from dispatcher.controllers.declaration_cache import DeclarationCache
from dispatcher.controllers.event_source import EventSource
from dispatcher.controllers.hub_rbac import RbacCache
from dispatcher.controllers.index import Index
from dispatcher.controllers.inputs import InputCache
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.health import Health
from dispatcher.kube.informer import Informer, Key
from dispatcher.kube.optional import OptionalInformers, until_tried
from dispatcher.kube.resource import NAMESPACE, PRIORITY_CLASS, Resource
from dispatcher.kube.scheme import (
    CONFIG_RESOURCES,
    DISPATCH,
    FLEET_QUEUE,
    MEMBER_CLUSTER,
    job_kinds,
    job_resource,
)
from dispatcher.kube.store import CompressedStore
from dispatcher.lifecycle import dependencies, dispatch_object
from dispatcher.lifecycle.resolve import HubJob, ParsedSpec
from dispatcher.policies.dialects import DIALECTS, Dialect, compile_policy
from dispatcher.policies.index import PolicyIndex
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import Labels, Policy
from jobkinds import KINDS, kind_of
from jobkinds.gang import Gang, Json
from jobkinds.inputs import InputRef
from jobkinds.kind import JobKind, Reference
from jobkinds.metadata import labels_of


@dataclass(frozen=True, slots=True)
class HubPriorityClass:
    name: str
    value: int
    default: bool
    preempts: bool


@dataclass(frozen=True, slots=True, repr=False)
class ConfigObject:
    """A ConfigMap, Secret, ServiceAccount or headless Service, without its content."""

    kind: str
    namespace: str
    name: str
    digest: str
    pull_secrets: tuple[str, ...] = ()
    kubeconfig: str | None = None
    """Only of the Secrets in our own namespace."""
    selector: Mapping[str, str] | None = None
    """A Service's."""


class CachedPolicy(NamedTuple):
    policy: Policy
    status: Json
    version: str


class JobCounts:
    """Indexes the unfinished Dispatches by queue and phase, so that a scrape needn't read every one."""

    def __init__(self) -> None:
        self.jobs: dict[tuple[str, Phase], dict[Key, float]] = {}
        """The unfinished ones, each with when it last began to wait."""
        self.disrupted_at: dict[Key, float] = {}
        """Of those that should be running again."""

    def update(self, old: Dispatch | None, new: Dispatch | None) -> None:
        if old and not old.status.phase.finished:
            group = old.status.queue, old.status.phase
            self.jobs.setdefault(group, {}).pop(old.key, None)
            if not self.jobs[group]:
                del self.jobs[group]
            self.disrupted_at.pop(old.key, None)
        if new and not (status := new.status).phase.finished:
            self.jobs.setdefault((status.queue, status.phase), {})[new.key] = status.waiting_since
            if status.disrupted_at and status.phase is not Phase.SUSPENDED:
                self.disrupted_at[new.key] = status.disrupted_at


class HubCache:
    """The informers of the hub that a standby keeps too, with their indexes and the sources of changes."""

    def __init__(self, api: Api, identity: str) -> None:
        self.api, self.identity = api, identity
        self.task_health = Health("the hub")

        self.job_edited, self.job_status_changed = EventSource[HubJob](), EventSource[HubJob]()
        self.dispatch_changed, self.member_changed = EventSource[Dispatch](), EventSource[MemberCluster]()
        self.queue_changed, self.namespace_changed = EventSource[FleetQueue](), EventSource[str]()
        self.priority_changed = EventSource[HubPriorityClass]()
        self.config_changed = EventSource[ConfigObject]()
        self.policy_changed = EventSource[str | None]()
        """Emits the policy's namespace, or None for a cluster-wide one."""

        self.jobs = CompressedStore[Key, HubJob](_pack_job, self._unpack_job)
        """Every job, whether it is ours or not, by the key that its Dispatch would have."""
        self.keys: dict[str, Key] = {}
        """The key of each Dispatch, by the UID that marks its objects on members."""
        self.finished_at: dict[str, float] = {}
        """The end of each finished Dispatch that isn't being deleted, by the same UID."""
        self.job_counts = JobCounts()
        self._by_namespace, self._by_member = Index[str, Key](), Index[str, Key]()
        self.policies = PolicyIndex()
        self.cached_policies: dict[Ref, CachedPolicy] = {}

        store = CompressedStore[Key, Dispatch](_pack_dispatch, Dispatch.model_validate_json)
        self.dispatches = Informer(api, DISPATCH, _dispatch, self._on_dispatch, items=store)
        self.unfinished = store.live
        """The Dispatches to scan. `dispatches.items` has the finished ones too, but packed."""
        on_member = self.member_changed.on_change
        self.members = Informer(api, MEMBER_CLUSTER, MemberCluster.model_validate, on_member)
        self.queues = Informer(api, FLEET_QUEUE, FleetQueue.model_validate, self.queue_changed.on_change)
        self.namespaces = Informer(api, NAMESPACE, _namespace, self._on_namespace, metadata_only=True)
        self.priorities = Informer(api, PRIORITY_CLASS, _priority_class, self.priority_changed.on_change)
        self.configuration = {
            kind: Informer(api, resource, _config_object, self._on_config)
            for kind, resource in CONFIG_RESOURCES.items()
        }
        self._services = Index[tuple[str, ...], str]()
        """The names of the headless ones, by their namespace and one label that they select."""
        self.rbac = RbacCache(api, self._on_rights)
        self.inputs = InputCache(api, self._on_input)
        self.kinds = OptionalInformers(api, job_kinds(), self._job_informer)
        self.declarations = DeclarationCache(api, self._follow_kinds)
        dialects = [policy_resource(each, version) for each in DIALECTS.values() for version in each.versions]
        self._policy_kinds = OptionalInformers(
            api, dialects, lambda resource: Informer(api, resource, _cached_policy, self._on_policy)
        )

    async def run(self) -> None:
        optional = (
            self.declarations.watch.run(),
            self.kinds.run(),
            self.inputs.run(),
            self._policy_kinds.run(),
        )
        await asyncio.gather(*optional, *(each.run() for each in (*self._informers, *self._dispensable)))

    async def synced(self) -> None:
        """A kind of job that can't be listed keeps no other from being dispatched."""
        # These two say which kinds there are.
        await self.dispatches.synced.wait()
        await self.declarations.watch.tried()
        await self.kinds.tried()
        await self.inputs.tried()
        await self._policy_kinds.synced()
        await until_tried(lambda: self._dispensable)
        for informer in self._informers:
            await informer.synced.wait()

    @property
    def errors(self) -> dict[Resource, ApiError]:
        """Why each kind that the controller does without can't be watched."""
        others = {each.resource: each.error for each in self._dispensable if each.error}
        return self.kinds.errors | self.declarations.watch.errors | self.inputs.errors | others

    def namespace_labels(self, name: str) -> Labels:
        return self.policies.namespaces.get(name, {})

    def config_object(self, kind: str, namespace: str, name: str) -> ConfigObject | None:
        return self.configuration[kind].items.get((namespace, name)) if kind in self.configuration else None

    def services_of(self, job: HubJob) -> set[Reference]:
        """The headless Services that the job's pods name as their subdomain, or that select them."""
        items = self.configuration["Service"].items
        if not items or not isinstance(gang := job.sizing.gang, Gang):
            return set()
        labels = {label for podset in gang.podsets for label in labels_of(podset.template).items()}
        candidates = {name for label in labels for name in self._services.get((job.namespace, *label), ())}
        selectors = {name: items[job.namespace, name].selector or {} for name in candidates}
        found = {name for name, each in selectors.items() if dependencies.selects_pods(each, job.kind, gang)}
        subdomains = (each.name for each in job.sizing.references if each.kind == "Service")
        named = {name for name in subdomains if (job.namespace, name) in items}
        return {Reference("Service", name, optional=True) for name in found | named}

    def services_for(self, owner: str) -> set[tuple[str, str, str]]:
        """The same for the unfinished job with this UID, each by its kind, namespace and name."""
        job = self.jobs.live.get(self.keys[owner]) if owner in self.keys else None
        return {(each.kind, job.namespace, each.name) for each in self.services_of(job)} if job else set()

    def credentials(self, member: MemberCluster) -> str | None:
        secret = self.config_object("Secret", names.SYSTEM_NAMESPACE, member.spec.secret_ref.name)
        return secret.kubeconfig if secret else None

    def dispatch_of(self, owner: str) -> Dispatch | None:
        """The Dispatch of the job with this UID."""
        return self.dispatches.items.get(self.keys[owner]) if owner in self.keys else None

    def current_dispatch(self, key: tuple[str, str]) -> Dispatch | None:
        """A job's Dispatch, and never that of an earlier job of the same name."""
        found, source = self.dispatches.items.get(key), self.jobs.get(key)
        return found if found and (source is None or dispatch_object.belongs(found, source)) else None

    def jobs_in(self, namespace: str | None) -> Collection[Key]:
        """The unfinished jobs of a namespace, or of all."""
        return self.jobs.live.keys() if namespace is None else self._by_namespace.get(namespace, ())

    def dispatches_on(self, member: str) -> Collection[Key]:
        """The Dispatches that have something to run or to remove on the member."""
        return self._by_member.get(member, ())

    @property
    def _informers(self) -> list[Informer[Any]]:
        fixed = self.dispatches, self.members, self.queues, self.namespaces, self.priorities
        return [*fixed, *(each for each in self.configuration.values() if each not in self._dispensable)]

    @property
    def _dispensable(self) -> list[Informer[Any]]:
        """An earlier release's role doesn't let the controller watch these."""
        return [self.configuration["Service"], *self.rbac.informers]

    def _on_config(self, old: ConfigObject | None, new: ConfigObject | None) -> None:
        if (either := new or old) and either.kind == "Service":
            self._on_service(old, new)
        self.config_changed.on_change(old, new)

    def _on_service(self, old: ConfigObject | None, new: ConfigObject | None) -> None:
        """A job that the Service selects may not name it."""
        either = new or old
        assert either
        self._services.refile(either.name, _anchor(old), _anchor(new))
        if not self.configuration["Service"].synced.is_set():
            return  # Every job gets a step after the first lists.
        selectors = [each.selector for each in (old, new) if each and each.selector]
        for job in map(self.jobs.live.__getitem__, list(self.jobs_in(either.namespace))):
            gang = job.sizing.gang
            if isinstance(gang, Gang) and any(
                dependencies.selects_pods(each, job.kind, gang) for each in selectors
            ):
                self.job_edited.emit(job)

    def _on_rights(self, namespace: str) -> None:
        self.config_changed.emit(ConfigObject("RoleBinding", namespace, "", ""))

    def _job_informer(self, resource: Resource) -> Informer[HubJob]:
        store = CompressedStore[Key, HubJob](_pack_job, self._unpack_job)
        return Informer(self.api, resource, self._decode_job, self._on_job, items=store)

    def _decode_job(self, manifest: Json) -> HubJob:
        kind = kind_of(manifest)
        assert kind
        return HubJob(kind, manifest, self.inputs.lookup)

    def _unpack_job(self, data: bytes) -> HubJob:
        return self._decode_job(from_json(data))

    def _follow_kinds(self, declared: Collection[JobKind]) -> None:
        """Comes before the registry changes, since a finished job can be unpacked only with its kind."""
        self.kinds.set_resources(map(job_resource, (*KINDS.coded, *declared)))
        for kind in set(declared) - set(KINDS.declared):
            if informer := self.kinds.informers.get(job_resource(kind)):
                informer.relist()

    def _on_input(self, ref: InputRef, namespace: str | None) -> None:
        """Has each job that reads the input sized again."""
        for job in map(self.jobs.live.__getitem__, list(self.jobs_in(namespace))):
            if ref in job.sizing.input_refs:
                job.sizing = ParsedSpec(job.kind, job.manifest, self.inputs.lookup)
                self.job_edited.emit(job)

    def _on_job(self, old: HubJob | None, new: HubJob | None) -> None:
        job = new or old
        assert job
        key = job.key
        if new:
            self.jobs[key] = new
        else:
            self.jobs.pop(key, None)
        self._by_namespace.refile(key, [job.namespace], [job.namespace] if key in self.jobs.live else [])
        if old and new and new.asks_the_same_as(old):
            # The sizing keeps the manifest that it was made from, so the two share their bulk.
            new.sizing, new.manifest["spec"] = old.sizing, old.manifest.get("spec")
            self.job_status_changed.emit(job)
        else:
            self.job_edited.emit(job)

    def _on_dispatch(self, old: Dispatch | None, new: Dispatch | None) -> None:
        dispatch = new or old
        assert dispatch
        key, owner, status = dispatch.key, dispatch.spec.job.uid, dispatch.status
        if new:
            self.keys[owner] = key
        else:
            self.keys.pop(owner, None)
        if new and status.phase.finished and status.finished_at and not new.metadata.deletion_timestamp:
            self.finished_at[owner] = status.finished_at
        else:
            self.finished_at.pop(owner, None)
        self._by_member.refile(key, _members_in_use(old) if old else (), _members_in_use(new) if new else ())
        self.job_counts.update(old, new)
        self.declarations.on_dispatch(dispatch, exists=new is not None)
        self.dispatch_changed.emit(dispatch)

    def _on_namespace(self, old: tuple[str, Labels] | None, new: tuple[str, Labels] | None) -> None:
        name, labels = new or old or ("", {})
        if new:
            self.policies.namespaces[name] = labels
        else:
            self.policies.namespaces.pop(name, None)
        self.namespace_changed.emit(name)

    def _on_policy(self, old: CachedPolicy | None, new: CachedPolicy | None) -> None:
        if new:
            self.policies.put(new.policy)
            self.cached_policies[new.policy.ref] = new
        elif old and self.cached_policies.pop(old.policy.ref, None):
            self.policies.remove(old.policy.ref)
        if (either := new or old) and not (old and new and old.policy == new.policy):
            self.policy_changed.emit(either.policy.ref.namespace or None)


def policy_resource(dialect: Dialect, version: str) -> Resource:
    return Resource(dialect.group, version, dialect.model.plural, dialect.kind, dialect.model.namespaced)


def _anchor(service: ConfigObject | None) -> list[tuple[str, ...]]:
    """The label to index a Service by. Each job of a sweep may have one, so a label with a name is best."""
    indexes = {kind.index_label for kind in KINDS}
    labels = [each for each in (service.selector or {}).items() if each[0] not in indexes] if service else []
    best = max(labels, key=lambda each: (each[0].endswith("name"), len(each[1])), default=None)
    return [(service.namespace, *best)] if service and best else []


def _members_in_use(dispatch: Dispatch) -> Collection[str]:
    """Where a job has finished, its copy just stays until the job is deleted."""
    status = dispatch.status
    if status.last_crash:
        return {*status.visited, status.last_crash.cluster}
    if status.phase.finished and status.placement and not dispatch.metadata.deletion_timestamp:
        return set(status.visited) - {status.placement.cluster}
    return status.visited


def _dispatch(manifest: Json) -> Dispatch:
    if obstacles := (status := manifest.get("status") or {}).get("obstacles"):
        manifest = manifest | {"status": status | {"obstacles": _obstacles(to_json(obstacles))}}
    return Dispatch.model_validate(manifest)


@lru_cache(maxsize=1024)
def _obstacles(data: bytes) -> tuple[Reason, ...]:
    """Obstacles are most of a waiting job's Dispatch, and similar jobs share them, so each is held once."""
    return tuple(map(Reason.model_validate, from_json(data)))


def _pack_dispatch(dispatch: Dispatch) -> bytes | None:
    return to_json(dispatch.to_json()) if dispatch.status.phase.finished else None


def _pack_job(job: HubJob) -> bytes | None:
    return to_json(job.manifest) if job.kind.outcome(job.manifest).state.terminal else None


def _namespace(manifest: Json) -> tuple[str, Labels]:
    return manifest["metadata"]["name"], labels_of(manifest)


def _cached_policy(manifest: Json) -> CachedPolicy:
    version = manifest["metadata"]["resourceVersion"]
    return CachedPolicy(compile_policy(manifest), manifest.get("status") or {}, version)


def _priority_class(manifest: Json) -> HubPriorityClass:
    default, preempts = manifest.get("globalDefault", False), manifest.get("preemptionPolicy") != "Never"
    return HubPriorityClass(manifest["metadata"]["name"], manifest["value"], default, preempts)


def _config_object(manifest: Json) -> ConfigObject | None:
    namespace, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
    if not dependencies.travels(manifest):
        return None
    digest, ours = dependencies.content_digest(manifest), namespace == names.SYSTEM_NAMESPACE
    pull_secrets = tuple(each["name"] for each in manifest.get("imagePullSecrets") or () if each.get("name"))
    kubeconfig = (manifest.get("data") or {}).get(KUBECONFIG_KEY) if ours else None
    selector = dependencies.selector_of(manifest) or None
    return ConfigObject(manifest["kind"], namespace, name, digest, pull_secrets, kubeconfig, selector)
