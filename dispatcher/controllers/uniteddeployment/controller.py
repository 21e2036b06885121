"""The UnitedDeployment controller, for one cluster that doesn't run OpenKruise."""

import time
from contextlib import nullcontext, suppress

from dispatcher.controllers.discovery import find_kind
from dispatcher.controllers.members.unbound_pods import UnboundPods
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError, Conflict, NotFound
from dispatcher.kube.informer import Informer, Key, namespace_of, strip_managed_fields
from dispatcher.kube.optional import InformerSet
from dispatcher.kube.resource import DEPLOYMENT, STATEFUL_SET, Resource
from dispatcher.kube.supervision import Run, supervise_all
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.policies.model.objects import UNITED, GroupKind, Ref, controller_of
from dispatcher.policies.overrides.copies import differences
from dispatcher.policies.uniteddeployment.model import VERSIONS, WORKLOADS, UnitedDeployment
from dispatcher.policies.uniteddeployment.workloads import OWNER, SUBSET, failed_status, plan, read
from jobkinds.gang import Json
from jobkinds.metadata import labels_of

RESOURCE = Resource(UNITED[0], VERSIONS[0], UnitedDeployment.plural, UNITED[1])
UNITED_CRD = f"{RESOURCE.plural}.{RESOURCE.group}"

_RETRY_SECONDS = 3


class UnitedDeploymentReconciler:
    """Keeps a workload for each subset of the UnitedDeployments that `labels` selects."""

    def __init__(self, api: Api, labels: str, namespace: str | None = None) -> None:
        self._api, self._namespace = api, namespace
        self._queue: WorkQueue[Key] = WorkQueue(tenant=namespace_of)
        self._united = Informer(
            api, RESOURCE, strip_managed_fields, self._on_united, namespace=namespace, labels=labels
        )
        self._children = InformerSet[GroupKind, Json]()
        self._unbound = UnboundPods(api, self._on_pods)

    async def run(self) -> None:
        tasks: dict[str, Run] = {
            "the watch of UnitedDeployments": self._united.run,
            "the watches of subsets": self._children.run,
            "the watch of unbound pods": self._unbound.informer.run,
            "the subsets": self._run,
        }
        await supervise_all(tasks)

    async def _run(self) -> None:
        await self._united.synced.wait()
        for resource in (DEPLOYMENT, STATEFUL_SET):
            self._watch(resource)
        with suppress(ApiError):
            for api_version, kind in WORKLOADS.values():
                await self._informer_of(api_version, kind)
        await self._queue.run(self._reconcile, workers=4)

    def _watch(self, resource: Resource) -> None:
        informer = Informer(
            self._api, resource, strip_managed_fields, self._on_child, namespace=self._namespace, labels=OWNER
        )
        self._children.start((resource.group, resource.kind), informer)

    async def _informer_of(self, api_version: str, kind: str) -> Informer[Json] | None:
        key = api_version.rpartition("/")[0], kind
        if key not in self._children and (resource := await find_kind(self._api, api_version, kind)):
            self._watch(resource)
        return self._children.get(key)

    def _on_united(self, _: Json | None, new: Json | None) -> None:
        if new:
            self._queue.add((new["metadata"]["namespace"], new["metadata"]["name"]))

    def _on_child(self, old: Json | None, new: Json | None) -> None:
        if owner := controller_of(new or old or {}):
            self._queue.add((owner.namespace, owner.name))

    def _on_pods(self, namespace: str) -> None:
        for key in self._united.items:
            if key[0] == namespace:
                self._queue.add(key)

    async def _reconcile(self, key: Key) -> None:
        """The garbage collector removes the workloads of a UnitedDeployment that is deleted."""
        manifest = self._united.items.get(key)
        if manifest is None or manifest["metadata"].get("deletionTimestamp"):
            return
        united, _ = read(manifest)
        informer = await self._informer_of(*united.spec.template.given[:2]) if united else None
        owned = await self._owned(manifest, informer)
        current = (each for of_kind, each in owned if of_kind is informer or united is None)
        live = {labels_of(each).get(SUBSET, ""): each for each in current}
        if united and united.spec.topology.schedule_strategy.type == "Adaptive":
            await self._unbound.informer.wait_for_sync()
        unbound = {name: self._unbound.of(each).values() for name, each in live.items()}
        refused = {name: [*filter(None, times)] for name, times in unbound.items() if any(times)}
        now = time.time()
        result = plan(manifest, live, refused, now)
        status = result.status
        try:
            if united and result.workloads is not None:
                if informer is None:
                    api_version, kind, _ = united.spec.template.given
                    raise NotFound(404, "KindNotServed", f"this cluster doesn't serve {api_version} {kind}")
                await self._apply(informer, result.workloads, owned)
        except Conflict:
            raise
        except ApiError as error:
            status = failed_status(manifest, status, error.reason, str(error), now)
            self._queue.add_after(key, _RETRY_SECONDS)
        if result.requeue_after is not None:
            self._queue.add_after(key, result.requeue_after)
        if (written := status.to_json()) != manifest.get("status"):
            with suppress(NotFound):
                await self._united.replace_status(manifest | {"status": written})

    async def _owned(self, manifest: Json, own: Informer[Json] | None) -> list[tuple[Informer[Json], Json]]:
        """A kind that can't be listed holds up only the UnitedDeployments that use it."""
        uid, informers = manifest["metadata"]["uid"], []
        for each in list(self._children.values()):
            with nullcontext() if each is own else suppress(ApiError):
                informers.append(await each.wait_for_sync())
        children = ((informer, each) for informer in informers for each in informer.items.values())
        return [(informer, each) for informer, each in children if labels_of(each)[OWNER] == uid]

    async def _apply(
        self, informer: Informer[Json], workloads: dict[str, Json], owned: list[tuple[Informer[Json], Json]]
    ) -> None:
        wanted = {Ref.of(each): each for each in workloads.values()}
        for ref, workload in wanted.items():
            live = informer.items.get((ref.namespace, ref.name))
            if live is None or any(differences(workload, live)):
                informer.apply_write(await self._api.apply(informer.resource, workload))
        for of_kind, each in owned:
            if (ref := Ref.of(each)) not in wanted and not each["metadata"].get("deletionTimestamp"):
                await self._api.delete(of_kind.resource, ref.name, ref.namespace, uid=each["metadata"]["uid"])
