"""A member's objects of the kinds that travel with jobs. We watch metadata, and read few of them whole."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any, NamedTuple

from dispatcher import ownership
from dispatcher.api import names
from dispatcher.controllers.index import Index
from dispatcher.kube.api import Api
from dispatcher.kube.errors import Forbidden
from dispatcher.kube.informer import Informer
from dispatcher.kube.optional import OptionalInformers
from dispatcher.kube.resource import RESOURCE_CLAIM_TEMPLATE, Resource
from dispatcher.kube.scheme import CONFIG_RESOURCES, DEPENDENCY_RESOURCES, OPTIONAL_RESOURCES, ROLE_RESOURCES
from dispatcher.kube.supervision import supervise_all
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle import dependencies
from dispatcher.planning.snapshot.cluster import Cluster, ExistingObject
from jobkinds.gang import Json
from jobkinds.metadata import annotations_of, labels_of

ObjectName = tuple[str, str, str]
"""Kind, namespace and name."""


class _ConfigItem(NamedTuple):
    name: ObjectName
    version: str
    digest: str | None
    """None for an object that no job uses."""
    users: frozenset[str]
    withheld: bool = False
    """The member's own, and not marked as shared with the fleet."""
    token_of: str | None = None
    """The ServiceAccount whose token this Secret holds."""
    ours: bool = True
    """A job or a policy put it there."""
    distributed: bool = False


class ConfigCache:
    """Which configuration a member has, whose it is, and which jobs use it."""

    def __init__(
        self,
        api: Api,
        cluster: Cluster,
        hub: str,
        copy_roles: bool,
        tracked: Container[ObjectName],
        on_job: Callable[[str], None],
        on_room: Callable[[], None],
    ) -> None:
        self.used_by = Index[str, ObjectName]()
        """The objects that each job uses, by its UID."""
        self._api, self._cluster, self._hub, self._on_job, self._on_room = api, cluster, hub, on_job, on_room
        always = CONFIG_RESOURCES | (ROLE_RESOURCES if copy_roles else {})
        self._by_kind = {kind: self._informer(resource) for kind, resource in always.items()}
        self._by_kind[RESOURCE_CLAIM_TEMPLATE.kind] = self._informer(RESOURCE_CLAIM_TEMPLATE, optional=True)
        self.optional = OptionalInformers(api, OPTIONAL_RESOURCES.values(), self._informer)
        self._tracked = tracked
        """If the member has its own object of such a name, the planner learns its digest."""
        self._unread: WorkQueue[ObjectName] = WorkQueue(tenant=lambda name: name[1])

    @property
    def informers(self) -> list[Informer[Any]]:
        return [*self._by_kind.values(), *self.optional.all_informers]

    async def run(self) -> None:
        watches = {f"the {kind}s": informer.run for kind, informer in self._by_kind.items()}
        reading = partial(self._unread.run, self._read, workers=4)
        watches["the optional kinds"] = self.optional.run
        await supervise_all(watches | {"the comparison of configuration": reading})

    def track_digest(self, name: ObjectName) -> None:
        """Reads the member's own object of a name that has just become tracked."""
        if name in self._cluster.inventory:
            self._unread.add(name)

    def withholds_account(self, namespace: str, name: str) -> bool:
        """Whether the ServiceAccount is the member's own, and not shared with the fleet."""
        accounts = self._by_kind["ServiceAccount"]
        item = accounts.items.get((namespace, name))
        return accounts.error is not None or (item is not None and item.withheld)

    def token_of(self, namespace: str, secret: str) -> str | None:
        item = self._by_kind["Secret"].items.get((namespace, secret))
        return item.token_of if item else None

    def apply_write(self, manifest: Json) -> None:
        if resource := OPTIONAL_RESOURCES.get(manifest["kind"]):
            self.optional.apply_write(resource, manifest)
        else:
            self._by_kind[manifest["kind"]].apply_write(manifest)

    def forget_job(self, owner: str) -> None:
        """The job has released its objects. The watch takes a moment to show those that were deleted."""
        if self.used_by.pop(owner, None):
            self._on_job(owner)

    def may_copy(self, name: ObjectName) -> bool:
        """False if the member has its own of that name, or was joined before Services travelled."""
        informer = self._by_kind.get(name[0]) or self.optional.informers.get(OPTIONAL_RESOURCES[name[0]])
        if informer is None:
            return True
        item = informer.items.get(name[1:])
        return (item is None or item.ours) and not (
            name[0] == "Service" and isinstance(informer.error, Forbidden)
        )

    def _informer(self, resource: Resource, *, optional: bool = False) -> Informer[_ConfigItem]:
        decode = partial(self._decode, resource.kind)
        return Informer(self._api, resource, decode, self._on_change, metadata_only=True, optional=optional)

    def _decode(self, kind: str, manifest: Json) -> _ConfigItem:
        meta = manifest["metadata"]
        name = kind, meta["namespace"], meta["name"]
        version, annotations = meta["resourceVersion"], annotations_of(manifest)
        ours = ownership.is_ours(manifest, self._hub)
        distributed = ours and ownership.used_by_policy(manifest)
        if ours and (users := ownership.jobs_using(manifest)):
            return _ConfigItem(
                name, version, annotations.get(names.DIGEST, ""), users, distributed=distributed
            )
        withheld = not ours and labels_of(manifest).get(names.SHARED) != "true"
        account = annotations.get("kubernetes.io/service-account.name")
        return _ConfigItem(name, version, None, frozenset(), withheld, account, ours, distributed)

    def _on_change(self, old: _ConfigItem | None, new: _ConfigItem | None) -> None:
        item = new or old
        assert item
        before, after = (each.users if each else frozenset() for each in (old, new))
        self.used_by.refile(item.name, before - after, after - before)
        if new:
            self._cluster.inventory[item.name] = ExistingObject(
                new.digest is not None, new.digest, None, new.distributed
            )
        else:
            self._cluster.inventory.pop(item.name, None)
        if item.name in self._tracked:
            self._unread.add(item.name)
        opened = old is None or new is None or old.withheld != new.withheld
        # Operators make a Service for each pod, and a job never waits for one that the hub lacks.
        awaited = item.name in self._tracked or (item.digest is None and item.name[0] != "Service")
        if opened and awaited:
            self._on_room()
        rewritten = old and new and old.digest != new.digest
        for owner in before | after if rewritten else before ^ after:
            self._on_job(owner)

    async def _read(self, name: ObjectName) -> None:
        kind, namespace, object_name = name
        item = self._by_kind[kind].items.get((namespace, object_name))
        if item is None or item.digest is not None:
            return
        manifest = await self._api.find(DEPENDENCY_RESOURCES[kind], object_name, namespace)
        if manifest and self._by_kind[kind].items.get((namespace, object_name)) is item:
            digest = dependencies.content_digest(manifest)
            self._cluster.inventory[name] = ExistingObject(False, digest, None, item.distributed)
            self._on_room()
