"""The API calls behind each of the core's actions, for one job on one member."""

from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from dispatcher.api import names
from dispatcher.api.dispatch import Placement
from dispatcher.api.settings import Settings
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.jobs.dependencies import TWIN_PREFIX, DependencySyncer
from dispatcher.controllers.jobs.resolver import JobResolver
from dispatcher.controllers.members.cache import MemberCache
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, ApiError, Forbidden, Invalid, NotFound
from dispatcher.kube.resource import POD
from dispatcher.kube.scheme import job_resource
from dispatcher.lifecycle import actions as do
from dispatcher.lifecycle.observe.pods import JobPod
from dispatcher.lifecycle.placements import owner_labels, pod_overrides, role_plan_of
from dispatcher.lifecycle.reservation.placeholders import placeholder, release_patch
from dispatcher.lifecycle.resolve import HubJob, ParsedSpec
from dispatcher.planning.model.plan import RolePlan
from jobkinds.gang import InvalidJob, Json

_LOG_LINES, _LOG_BYTES = 20, 2000


@dataclass(frozen=True, slots=True)
class JobContext:
    """The job that a batch of actions is for."""

    owner: str
    source: HubJob | None = None
    carried_labels: dict[str, str] | None = None
    start_seconds: int = 0


class MemberActions:
    def __init__(
        self,
        hub: HubCache,
        intake: JobResolver,
        settings: Settings,
        member: MemberConnection,
        api: Api,
        view: MemberCache,
        subject: JobContext,
    ) -> None:
        self.owner = subject.owner
        self._hub, self._intake, self._settings, self._subject = hub, intake, settings, subject
        self._member, self._api, self._view = member, api, view
        self._supplier = DependencySyncer(hub, api, view, subject.owner, member.record.spec.copy_roles)
        self._role_plans: dict[tuple[int, str], RolePlan] = {}

    async def perform(self, action: do.Action) -> None:
        match action:
            case do.CreatePlaceholder(placement):
                await self._unless_refused(placement, self._create_placeholder(action))
            case do.CreateCopy(placement):
                await self._unless_refused(placement, self._create_copy(placement))
            case do.UpdateDependencies(placement, outdated):
                await self._supplier.supply(outdated, placement.attempt)
            case do.Nominate(pod, node):
                await self._patch(pod, {"status": {"nominatedNodeName": node}}, "status")
            case do.Release(pod, node, near, avoid):
                await self._patch(pod, release_patch(pod.spec, node, names.GATE, near=near, avoid=avoid))
            case do.DeletePod(pod, force):
                await self._api.delete(POD, pod.name, pod.namespace, uid=pod.uid, grace=0 if force else None)
            case do.DeleteCopy(copy):
                where = job_resource(copy.kind), copy.name, copy.namespace
                await self._api.delete(*where, uid=copy.uid, resource_version=copy.version)
            case do.ReleaseDependencies():
                await self._supplier.drop()
            case do.ReadLastLines(pod):
                self._view.objects_of(self.owner).last_lines[pod.uid] = await self._last_lines(pod)
        if deletion := deletion_in(action):
            self._view.objects_of(self.owner).deleted.add(deletion)

    async def _unless_refused(self, placement: Placement, creation: Awaitable[None]) -> None:
        """A member that says no is something for the core to decide about, and not to try again."""
        try:
            await creation
        except (Forbidden, Invalid, NotFound, InvalidJob) as error:
            # Admission reads a cache, which can lack the class that we made a moment ago.
            if f"no PriorityClass with name {TWIN_PREFIX}" in str(error):
                raise
            self._view.objects_of(self.owner).refusals[placement.serial] = f"it was refused: {error}"

    @property
    def _source(self) -> HubJob:
        assert self._subject.source
        return self._subject.source

    @cached_property
    def _manifest(self) -> Json:
        """As this member gets it."""
        return self._intake.manifest_for(self._source, self._view.cluster)

    @cached_property
    def _sizing(self) -> ParsedSpec:
        return self._source.sizing_of(self._manifest)

    async def _create_placeholder(self, action: do.CreatePlaceholder) -> None:
        placement, role = action.placement, action.role
        templates = {podset.role: podset.template for podset in self._sizing.valid_gang().podsets}
        if (key := (placement.serial, role.role)) not in self._role_plans:
            self._role_plans[key] = role_plan_of(role)
        template = templates[role.role]
        waits = self._member.health.autoscale_seconds if placement.autoscaled else 0
        pod = placeholder(
            self._role_plans[key],
            template,
            action.node,
            name=action.name,
            labels=owner_labels(self._hub.identity, self.owner, placement) | {names.ROLE: role.role},
            priority_class=await self._supplier.priority_class(template, placement),
            image=self._settings.pause_image,
            deadline_seconds=int(waits + self._subject.start_seconds + self._settings.reserve_seconds),
            pods=action.pods,
            namespace=self._source.namespace,
            templates=templates,
        )
        self._view.pods.apply_write(await self._api.create(POD, pod))

    async def _create_copy(self, placement: Placement) -> None:
        source = self._source
        await self._intake.security.admit(source, self._manifest, self._view.cluster)
        await self._supplier.namespace(source.namespace)
        await self._supply(placement)
        marked = pod_overrides(self._hub.identity, self.owner, placement, self._subject.carried_labels or {})
        resource = job_resource(source.kind)
        try:
            created = await self._api.create(resource, source.kind.member_copy(self._manifest, marked))
        except AlreadyExists:
            # Either an earlier try of ours, whose answer was lost, or a stranger's.
            created = await self._api.get(resource, source.name, source.namespace)
            if created["metadata"].get("labels", {}).get(names.OWNER) != self.owner:
                raise Invalid(409, "AlreadyExists", f"another {resource.kind} has that name") from None
        self._view.kinds.apply_write(resource, created)

    async def _supply(self, placement: Placement) -> None:
        source, references = self._source, self._sizing.references
        on_hub = (need.reference for need in self._intake.needs(source.namespace, references) if need.digest)
        await self._supplier.supply(
            {(each.kind, source.namespace, each.name) for each in on_hub}, placement.attempt
        )

    async def _patch(self, pod: JobPod, patch: Json, subresource: str | None = None) -> None:
        # A replacement has the same name, and the UID makes the API server refuse it.
        patch = patch | {"metadata": patch.get("metadata", {}) | {"uid": pod.uid}}
        self._view.pods.apply_write(
            await self._api.patch(POD, pod.name, pod.namespace, patch, subresource=subresource)
        )

    async def _last_lines(self, pod: JobPod) -> str:
        assert pod.crash
        params = {"tailLines": str(_LOG_LINES), "previous": str(pod.crash.restarted).lower()}
        params |= {"container": pod.crash.container} if pod.crash.container else {}
        with suppress(ApiError):
            text = await self._api.request(
                "GET", POD.path(pod.namespace, pod.name, "log"), params=params, timeout=3
            )
            return text[-_LOG_BYTES:].decode(errors="replace")
        return ""


def deletion_in(action: do.Action) -> tuple[str, bool] | None:
    if isinstance(action, do.DeletePod):
        return action.pod.uid, action.force
    return (action.copy.uid, False) if isinstance(action, do.DeleteCopy) else None
