"""What distribution watches and runs on one member."""

from collections.abc import Callable
from functools import partial

from dispatcher.api import names
from dispatcher.api.names import SOURCE
from dispatcher.controllers.discovery import find_kind
from dispatcher.controllers.members.cache import MemberCache
from dispatcher.controllers.members.unbound_pods import UnboundPods
from dispatcher.controllers.uniteddeployment.controller import UNITED_CRD, UnitedDeploymentReconciler
from dispatcher.kube.api import Api
from dispatcher.kube.calls import typed
from dispatcher.kube.errors import Conflict, NotFound
from dispatcher.kube.informer import Informer, strip_managed_fields
from dispatcher.kube.optional import InformerSet
from dispatcher.kube.resource import AUTOSCALER, CONFIGMAP, CRD, POD, SECRET, Resource
from dispatcher.kube.slim import SlimPod
from dispatcher.kube.supervision import Run, Tasks, supervise_all
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.ownership import ABSENT
from dispatcher.policies.crds import united_crd
from dispatcher.policies.model.objects import UNITED, GroupKind, Ref, built_in
from dispatcher.policies.overrides.copies import defined_by_us
from dispatcher.policies.overrides.waves import WAVES, releases
from jobkinds.gang import Json
from jobkinds.metadata import dig


class MemberInformers:
    """The informers of a member's copies, CRDs, autoscalers and waiting pods.

    With them run the release of pods that are gated for zone spread, and our UnitedDeployment controller.
    """

    def __init__(
        self,
        member: MemberCache,
        on_object: Callable[[Ref], None],
        on_pods: Callable[[str], None],
        on_kinds: Callable[[], None],
    ) -> None:
        api = member.api
        self.api, self.cluster, self.hub, self._united_task = api, member.cluster, member.hub, Tasks()
        self.definitions = Informer(api, CRD, _definition, self._on_definition, metadata_only=True)
        self.unbound = UnboundPods(api, on_pods)
        self._on_object, self._on_kinds = on_object, on_kinds
        self._copies = InformerSet[GroupKind, Json]()
        self._contents: dict[Ref, Json] = {}
        """The copies that were read whole because only their metadata is watched, each until it changes."""
        self._autoscalers = Informer(api, AUTOSCALER, _scaled, self._on_autoscaler, on_demand=True)
        self._gated = Informer(api, POD, lambda pod: pod, self._on_gated, labels=WAVES, slim=SlimPod)
        self._waves: WorkQueue[str] = WorkQueue(tenant=lambda namespace: namespace)
        self._united_is_current = False

    async def run(self) -> None:
        tasks: dict[str, Run] = {
            "distribution's watches": self._copies.run,
            "the watch of unbound pods": self.unbound.informer.run,
            "the watch of autoscalers": self._autoscalers.run,
            "the UnitedDeployments": self._united_task.run,
            "distribution's watch of CRDs": self.definitions.run,
            "the watch of gated pods": self._gated.run,
            "the release of gated pods": partial(self._waves.run, self._release, workers=2),
        }
        await supervise_all(tasks)

    def may_serve(self, ref: Ref) -> bool:
        """Whether the member has a CRD of the object's group. We bring our own UnitedDeployment."""
        suffix = f".{ref.group}"
        known = built_in(ref.group) or ref.group_kind == UNITED
        return known or any(name.endswith(suffix) for _, name in self.definitions.items)

    async def copies(self, ref: Ref) -> Informer[Json] | None:
        """The informer of our copies of the object's kind. None if the member doesn't serve it."""
        if ref.group_kind not in self._copies:
            resource = await find_kind(self.api, ref.api_version, ref.kind)
            if resource is None:
                return None
            self._copies.start(ref.group_kind, copies_informer(self.api, resource, self.hub, self._on_copy))
        return await self._copies[ref.group_kind].wait_for_sync()

    async def read(self, informer: Informer[Json], ref: Ref) -> Json | None:
        """The whole object on the member, whether it is our copy or not."""
        ours = informer.items.get(key := (ref.namespace, ref.name))
        if known := self._contents.get(ref) if informer.options.metadata_only else ours:
            return known
        found = await self.api.find(informer.resource, ref.name, ref.namespace)
        if found and ours and informer.items.get(key) is ours:
            self._contents[ref] = found
        return found

    async def autoscaled(self, ref: Ref) -> bool:
        """Whether an autoscaler scales the workload. The first call starts the informers of workloads."""
        await self.unbound.informer.wait_for_sync()
        return ref in (await self._autoscalers.wait_for_sync()).items.values()

    async def serve_united(self) -> None:
        """Installs our CRD, or brings it up to date. OpenKruise's own is never replaced."""
        known = (await self.definitions.wait_for_sync()).items.get(("", UNITED_CRD))
        _, ours, version = known or (UNITED_CRD, True, ABSENT)
        if known is None or (ours and not self._united_is_current):
            definition = united_crd()
            definition["metadata"] |= {"labels": {names.HUB: self.hub}, "resourceVersion": version}
            self.definitions.apply_write(await self.api.apply(CRD, definition))
            self._united_is_current = True

    def _on_definition(self, old: tuple[str, bool, str] | None, new: tuple[str, bool, str] | None) -> None:
        name, ours, _ = new or old or ("", False, "")
        if name == UNITED_CRD and not (new and ours):
            self._united_task.stop(UNITED_CRD)
        elif name == UNITED_CRD and UNITED_CRD not in self._united_task:
            reconciler = UnitedDeploymentReconciler(self.api, f"{names.HUB}={self.hub}")
            self._united_task.start(UNITED_CRD, "the UnitedDeployments", reconciler.run)
        for kind, informer in list(self._copies.items()):
            if new is None and name == f"{informer.resource.plural}.{informer.resource.group}":
                self._copies.stop(kind)
        self._on_kinds()

    def _on_copy(self, old: Json | None, new: Json | None) -> None:
        self._contents.pop(ref := Ref.of(new or old or {}), None)
        self._on_object(ref)

    def _on_autoscaler(self, old: Ref | None, new: Ref | None) -> None:
        for ref in filter(None, (old, new)):
            self._on_object(ref)

    def _on_gated(self, old: Json | None, new: Json | None) -> None:
        self._waves.add((new or old or {})["metadata"]["namespace"])

    async def _release(self, namespace: str) -> None:
        await self._gated.wait_for_sync()
        if self.cluster.unavailable:
            self._waves.add_after(namespace, 1)  # Its nodes may not all be known.
            return
        pods = [pod for key, pod in self._gated.items.items() if key[0] == namespace]
        for pod, patch in releases(pods, self.cluster):
            try:
                self._gated.apply_write(await self.api.patch(POD, pod["metadata"]["name"], namespace, patch))
            except (Conflict, NotFound):
                return  # The event that explains it requeues the namespace.


def copies_informer(
    api: Api, resource: Resource, hub: str, on_change: Callable[[Json | None, Json | None], None]
) -> Informer[Json]:
    def decode(obj: Json) -> Json:
        return typed(resource, strip_managed_fields(obj))

    # Jobs share the watch of these and select every object, so it would carry other tenants' data.
    private, labels = resource in (SECRET, CONFIGMAP), f"{names.HUB}={hub},{SOURCE}"
    return Informer(api, resource, decode, on_change, labels=labels, metadata_only=private)


def _definition(crd: Json) -> tuple[str, bool, str]:
    return crd["metadata"]["name"], defined_by_us(crd), crd["metadata"]["resourceVersion"]


def _scaled(autoscaler: Json) -> Ref:
    target = autoscaler["spec"]["scaleTargetRef"]
    group = (dig(target, "apiVersion") or "apps/v1").rpartition("/")[0]
    return Ref(group, target["kind"], autoscaler["metadata"]["namespace"], target["name"])
