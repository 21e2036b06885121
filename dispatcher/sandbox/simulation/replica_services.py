"""The headless Services of Kubeflow jobs, one for each replica."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, Json
from dispatcher.kube.informer import Key
from dispatcher.kube.resource import SERVICE
from dispatcher.sandbox.simulation.objects import ObjectCache, key_of
from dispatcher.sandbox.simulation.replica_roles import ReplicaRole
from dispatcher.sandbox.simulation.replicas import LABEL, service_for

_AT_A_TIME = 20
"""Each new Service brings another reconcile, so a big gang's status needn't wait for them all."""


class ReplicaServices:
    """Knows the Services by the job that they are labelled with, whoever owns them."""

    def __init__(self, api: Api) -> None:
        self.cache = ObjectCache(api, SERVICE)
        self._api = api
        self._by_job: dict[tuple[str, Key], dict[str, Json]] = {}
        self.cache.listeners.append(self._changed)

    def of(self, job: Json) -> dict[str, Json]:
        return dict(self._by_job.get((f"{job['kind'].lower()}-controller", key_of(job)), {}))

    async def keep(self, job: Json, roles: list[ReplicaRole]) -> None:
        present = self.of(job)
        wanted = {name: (role, index) for role in roles for index, name in enumerate(role.pods)}
        await self.delete(job, present.keys() - wanted.keys())
        for name in islice((name for name in wanted if name not in present), _AT_A_TIME):
            with suppress(AlreadyExists):
                self.cache.apply_write(await self._api.create(SERVICE, service_for(job, *wanted[name])))

    async def delete(self, job: Json, names: Iterable[str]) -> None:
        for name in self.of(job).keys() & names:
            await self._api.delete(SERVICE, name, job["metadata"]["namespace"])

    def _changed(self, old: Json | None, new: Json | None) -> None:
        for service in filter(None, (old, new)):
            (namespace, name), labels = key_of(service), service["metadata"].get("labels", {})
            job = labels.get(f"{LABEL}operator-name", ""), (namespace, labels.get(f"{LABEL}job-name", ""))
            services = self._by_job.setdefault(job, {})
            if service is new:
                services[name] = service
            else:
                services.pop(name, None)
            if not services:
                del self._by_job[job]
