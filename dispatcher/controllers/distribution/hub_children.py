"""Removes what the hub's own controllers started for a workload before a policy selected it."""

from dispatcher.kube.api import Api
from dispatcher.kube.resource import POD, REPLICA_SET
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.policies.admission import distributed_workloads
from dispatcher.policies.model.binding import ResourceBinding
from dispatcher.policies.model.objects import Ref, controller_of


class HubChildCleaner:
    """Deletes a workload's pods and ReplicaSets once a member has it. Admission refuses new ones."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._owners: dict[str, set[Ref]] = {}
        self._queue: WorkQueue[str] = WorkQueue(tenant=lambda namespace: namespace)

    async def run(self) -> None:
        await self._queue.run(self._sweep, workers=4)

    def on_binding(self, old: ResourceBinding | None, new: ResourceBinding | None) -> None:
        for ref in distributed_workloads(new) - distributed_workloads(old):
            self._owners.setdefault(ref.namespace, set()).add(ref)
            self._queue.add_after(ref.namespace, 0.2)

    async def _sweep(self, namespace: str) -> None:
        owners = set(self._owners.get(namespace, ()))
        for resource in (REPLICA_SET, POD) if owners else ():
            for child in await self._api.list(resource, namespace):
                if controller_of(child) in owners:
                    meta = child["metadata"]
                    await self._api.delete(resource, meta["name"], namespace, uid=meta["uid"])
        if left := self._owners.pop(namespace, set()) - owners:
            self._owners[namespace] = left
