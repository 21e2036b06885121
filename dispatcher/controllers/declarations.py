"""Reviews each DeclaredKind, writes its status, and keeps it for as long as its kind has jobs."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from dispatcher.api import names
from dispatcher.api.declared import DeclaredKindStatus
from dispatcher.controllers.declaration_cache import StoredKind
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.queries.access import missing_rights
from dispatcher.declarations import Candidates, candidates, name_of
from dispatcher.declarations.review import INSTALL, KindProblem, PlacedJob, disturbance, in_use, next_status
from dispatcher.kube.errors import Conflict, Forbidden, NotFound
from dispatcher.kube.resource import ADMISSION_BINDING, ADMISSION_POLICY, CRD
from dispatcher.kube.scheme import DECLARED_KIND, job_resource
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.setup.declared import controller_rules, object_name, pods_policy
from jobkinds.declared import DeclaredJobKind
from jobkinds.declared.declaration import InvalidDeclaration
from jobkinds.declared.definition import check_definition, check_status_is_writable
from jobkinds.gang import Json

# Nothing that we watch tells of new rights.
_SECONDS_BY_REASON, _PROBLEM_SECONDS, _SETTLED_SECONDS = {"NotInstalled": 2, "Starting": 0.5}, 10, 60


class DeclarationReconciler:
    """`distributed` says whether policies have placed objects of a group and kind, or None if unknown."""

    def __init__(
        self, hub: HubCache, fleet: MemberManager, distributed: Callable[[tuple[str, str]], bool | None]
    ) -> None:
        self._hub, self._fleet, self._distributed = hub, fleet, distributed
        self._cache = hub.declarations
        self._queue: WorkQueue[str] = WorkQueue()
        self._checked: dict[str, object] = {}
        """The version of each CRD and the spec that it last bore out, since a CRD is large."""

    async def run(self) -> None:
        for name in self._cache.stored:
            self._queue.add(name)
        # One worker, so that two namesakes are never accepted at once.
        await self._queue.run(self._reconcile, workers=1)

    def on_change(self, name: str) -> None:
        self._queue.add(name)

    async def _reconcile(self, name: str) -> None:
        found = next(
            (c for c in candidates(self._cache.stored.values()) if name_of(c.manifest) == name), None
        )
        if found is None:
            self._queue.forget(name)
            self._checked.pop(name, None)
            return
        manifest, serving = found.manifest, self._cache.kinds.get(name)
        deleted = "deletionTimestamp" in manifest["metadata"]
        of_serving = (self._in_use if deleted else self._unwatched)(serving) if serving else None
        with suppress(Conflict, NotFound):  # The change brings another step.
            if deleted and not of_serving:
                await self._set_finalizer(manifest, False)
                return
            of_spec = await self._review(found, serving)
            if not (of_spec or deleted):
                manifest = await self._set_finalizer(manifest, True)
            old = DeclaredKindStatus.model_validate(manifest.get("status") or {})
            status = next_status(old, manifest["spec"], of_spec, of_serving, time.time()).to_json()
            if status != old.to_json():
                written = await self._hub.api.replace(
                    DECLARED_KIND, manifest | {"status": status}, subresource="status"
                )
                self._cache.watch.apply_write(DECLARED_KIND, written)
            problem = of_spec or of_serving
            seconds = (
                _SECONDS_BY_REASON.get(problem.reason, _PROBLEM_SECONDS) if problem else _SETTLED_SECONDS
            )
            self._queue.add_after(name, seconds)

    async def _review(self, found: Candidates, serving: DeclaredJobKind | None) -> KindProblem | None:
        if found.error:
            return KindProblem("Invalid", str(found.error))
        kind = found.kinds[0]
        for stored in self._cache.jobs:
            same_kind = (stored.api_version.partition("/")[0], stored.kind) == (kind.group, kind.kind)
            if (same_kind or stored.name == kind.name) and stored != StoredKind.of(kind):
                field = "version" if same_kind and stored.name == kind.name else "qualified"
                there = f"the hub still has jobs of {stored.name} in {stored.api_version}"
                return KindProblem("Invalid", f"spec.{field}: {there}; declare it as it was, or delete them")
        try:
            if missing := await self._missing(kind):
                return KindProblem("NotInstalled", f"{missing}; {INSTALL}")
        except InvalidDeclaration as error:
            return KindProblem("Invalid", str(error))
        if serving:
            edited = serving.declaration != kind.declaration
            return disturbance(serving, kind, self._placed(serving)) if edited else None
        if (distributed := self._distributed((kind.group, kind.kind))) is None:
            return KindProblem(
                "Starting", "the controller has yet to list what placement policies have placed"
            )
        if distributed:
            problem = "placement policies distribute objects of this kind, which would run again as jobs"
            return KindProblem("Distributed", f"{problem}; delete those objects first")
        return None

    async def _missing(self, kind: DeclaredJobKind) -> str | None:
        """What `install` has yet to make. Raises InvalidDeclaration if the hub's CRD is of something else."""
        api, name = self._hub.api, kind.declaration.resource_name
        checking = self._hub.kinds.definitions.items.get(("", name)), kind.declaration
        if checking[0] is None or self._checked.get(name) != checking:
            if (crd := await api.find(CRD, name)) is None:
                return f"the hub lacks the CRD {name}"
            check_definition(kind.declaration, crd)
            check_status_is_writable(kind.declaration, crd)
            self._checked[name] = checking
        if rights := await missing_rights(api, {None: controller_rules(kind)}):
            return f"the controller may not {', '.join(rights)}"
        with suppress(Forbidden):
            policy = await api.find(ADMISSION_POLICY, object_name(kind))
            current = policy and policy["spec"]["validations"] == pods_policy(kind)[0]["spec"]["validations"]
            if current and await api.find(ADMISSION_BINDING, object_name(kind)):
                return None
        return "no admission policy keeps its pods off the hub"

    def _placed(self, kind: DeclaredJobKind) -> Iterator[PlacedJob]:
        for key in self._cache.jobs.get(StoredKind.of(kind), ()):
            dispatch, job = self._hub.unfinished.get(key), self._hub.jobs.live.get(key)
            if dispatch and job and (placement := dispatch.status.placement):
                member = self._fleet.job_on_members(dispatch.spec.job.uid, [placement.cluster])[
                    placement.cluster
                ]
                runs = any(pod.alive for pod in member.pods_of(placement))
                yield PlacedJob(
                    job.manifest, job.sizing.gang, member.copy.status if member.copy and runs else None
                )

    def _unwatched(self, kind: DeclaredJobKind) -> KindProblem | None:
        error = self._hub.kinds.errors.get(job_resource(kind))
        if isinstance(error, Forbidden):
            return KindProblem("NotInstalled", f"the controller may not watch its jobs; {INSTALL}")
        return None

    def _in_use(self, kind: DeclaredJobKind) -> KindProblem | None:
        """A member that doesn't answer may still have the copy of a job that has been replaced."""
        unclean = (
            member.name
            for member in self._fleet.members.values()
            if (member.cache and member.cache.has_copies_of(kind))
            or (member.record.status.unwanted and not member.connected)
        )
        return in_use(len(self._cache.jobs.get(StoredKind.of(kind), ())), unclean)

    async def _set_finalizer(self, manifest: Json, wanted: bool) -> Json:
        metadata = manifest["metadata"]
        others = [each for each in metadata.get("finalizers", ()) if each != names.FINALIZER]
        if wanted == (names.FINALIZER in metadata.get("finalizers", ())):
            return manifest
        finalizers = [*others, names.FINALIZER] if wanted else others
        patch = {"metadata": {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}}
        return await self._hub.api.patch(DECLARED_KIND, metadata["name"], None, patch)
