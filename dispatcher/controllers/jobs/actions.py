"""The API calls behind each of the core's actions, for one job on one member."""

from collections.abc import Awaitable
from functools import cached_property

from dispatcher.api import names
from dispatcher.api.dispatch import Placement
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.jobs import evidence
from dispatcher.controllers.jobs.dependencies import TWIN_PREFIX, DependencySyncer
from dispatcher.controllers.jobs.resolver import JobResolver
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.kube.errors import AlreadyExists, Forbidden, Invalid, NotFound
from dispatcher.kube.resource import POD
from dispatcher.kube.scheme import job_resource
from dispatcher.lifecycle import actions as do
from dispatcher.lifecycle.observe.pods import JobPod, lost_node_patch
from dispatcher.lifecycle.observe.snapshot import JobSnapshot, MemberRefusal, RemoteJob, ResolvedJob
from dispatcher.lifecycle.placements import owner_labels, pod_overrides
from dispatcher.lifecycle.reservation.placeholders import placeholder, release_patch
from dispatcher.lifecycle.resolve import ParsedSpec
from dispatcher.planning.model.plan import RolePlan
from jobkinds.copying import resume_patch
from jobkinds.gang import InvalidJob, Json


class MemberActions:
    """Performs one step's actions on one member, and applies each response to the member's cache."""

    def __init__(
        self, hub: HubCache, resolver: JobResolver, member: MemberConnection, snapshot: JobSnapshot
    ) -> None:
        assert member.api and member.cache
        self.owner, self._snapshot, self._hub, self._resolver = snapshot.owner, snapshot, hub, resolver
        self._member, self._api, self._cache = member, member.api, member.cache
        self._dependencies = DependencySyncer(hub, member.cache, self.owner, member.record.spec.copy_roles)

    async def perform(self, action: do.Action) -> None:
        match action:
            case do.CreatePlaceholder(placement):
                await self._unless_refused(placement, self._create_placeholder(action))
            case do.CreateCopy(placement):
                await self._unless_refused(placement, self._create_copy(action))
            case do.ResumeCopy(placement, copy, status):
                await self._unless_refused(placement, self._resume(copy, status))
            case do.UpdateDependencies(placement, outdated):
                await self._dependencies.sync(outdated, placement.attempt)
            case do.Nominate(pod, node):
                await self._patch(pod, {"status": {"nominatedNodeName": node}}, "status")
            case do.Release(pod, node, near, avoid):
                await self._patch(pod, release_patch(pod.spec, node, names.GATE, near=near, avoid=avoid))
            case do.DeletePod(pod, force):
                await self._api.delete(POD, pod.name, pod.namespace, uid=pod.uid, grace=0 if force else None)
            case do.FailPod(pod):
                await self._patch(pod, lost_node_patch(), "status")
            case do.DeleteCopy(copy):
                where = job_resource(copy.kind), copy.name, copy.namespace
                await self._api.delete(*where, uid=copy.uid, resource_version=copy.version)
            case do.ReleaseDependencies():
                await self._dependencies.release()
            case do.ReadLastLines(pod):
                lines = await evidence.last_lines(self._api, pod)
                self._cache.objects_of(self.owner).record_last_lines(pod, lines)
            case do.ReadEvents(namespace, uid):
                event = await evidence.last_event(self._api, namespace, uid)
                self._cache.objects_of(self.owner).events[uid] = event
        if deletion := do.deletion_in(action):
            self._cache.objects_of(self.owner).deleted.add(deletion)

    async def _unless_refused(self, placement: Placement, creation: Awaitable[None]) -> None:
        """A refusal is recorded for the next step to decide about. Any other error is retried."""
        try:
            await creation
        except (Forbidden, Invalid, NotFound, InvalidJob) as error:
            # Admission reads a cache, which can lack the class that we made a moment ago.
            if f"no PriorityClass with name {TWIN_PREFIX}" in str(error):
                raise
            refusal = MemberRefusal(f"it was refused: {error}")
            self._cache.objects_of(self.owner).refusals[placement.serial] = refusal

    @property
    def _job(self) -> ResolvedJob:
        assert self._snapshot.job
        return self._snapshot.job

    @cached_property
    def _manifest(self) -> Json:
        """The job after this member's overrides."""
        return self._resolver.manifest_for(self._job.source, self._cache.cluster)

    @cached_property
    def _sizing(self) -> ParsedSpec:
        return self._job.source.sizing_of(self._manifest)

    async def _create_placeholder(self, action: do.CreatePlaceholder) -> None:
        placement, role = action.placement, action.role
        templates = {podset.role: podset.template for podset in self._sizing.valid_gang().podsets}
        template, settings = templates[role.role], self._snapshot.settings
        waits = self._member.health.autoscale_seconds if placement.autoscaled else 0
        pod = placeholder(
            RolePlan(role.role, role.count, role.size, (), role.tolerations, role.node_terms),
            template,
            action.node,
            name=action.name,
            labels=owner_labels(self._hub.identity, self.owner, placement) | {names.ROLE: role.role},
            priority_class=await self._dependencies.placeholder_class(template, placement),
            image=settings.pause_image,
            deadline_seconds=int(waits + self._job.options.start_timeout_seconds + settings.reserve_seconds),
            pods=action.pods,
            namespace=self._job.source.namespace,
            templates=templates,
        )
        self._cache.pods.apply_write(await self._api.create(POD, pod))

    async def _create_copy(self, action: do.CreateCopy) -> None:
        source, placement = self._job.source, action.placement
        await self._resolver.security.admit(source, self._manifest, self._cache.cluster)
        await self._dependencies.ensure_namespace(source.namespace)
        needs = self._resolver.needs(source.namespace, self._sizing.references)
        on_hub = {
            (each.reference.kind, source.namespace, each.reference.name) for each in needs if each.digest
        }
        await self._dependencies.sync(on_hub, placement.attempt)
        marked = pod_overrides(self._hub.identity, self.owner, placement, action.carried_labels)
        resource = job_resource(source.kind)
        try:
            created = await self._api.create(resource, source.kind.member_copy(self._manifest, marked))
        except AlreadyExists:
            # Either an earlier try of ours, whose answer was lost, or a stranger's.
            created = await self._api.get(resource, source.name, source.namespace)
            if created["metadata"].get("labels", {}).get(names.OWNER) != self.owner:
                raise Invalid(409, "AlreadyExists", f"another {resource.kind} has that name") from None
        self._cache.kinds.apply_write(resource, created)

    async def _patch(self, pod: JobPod, patch: Json, subresource: str | None = None) -> None:
        # A replacement has the same name, and the UID makes the API server refuse it.
        patch = patch | {"metadata": patch.get("metadata", {}) | {"uid": pod.uid}}
        written = await self._api.patch(POD, pod.name, pod.namespace, patch, subresource=subresource)
        self._cache.pods.apply_write(written)

    async def _resume(self, copy: RemoteJob, status: Json) -> None:
        """The version makes sure that the copy is still suspended, and so has no counts of its own."""
        where = job_resource(copy.kind), copy.name, copy.namespace
        seed = {"metadata": {"resourceVersion": copy.version}, "status": status}
        await self._api.patch(*where, seed, subresource="status")
        resumed = await self._api.patch(*where, resume_patch(copy.kind, copy.uid))
        self._cache.kinds.apply_write(where[0], resumed)
