"""Writes each policy's status, and an Event for what is wrong with it."""

import time
from contextlib import suppress
from functools import partial

from dispatcher.controllers.distribution.binding_store import BindingStore
from dispatcher.controllers.distribution.policy_cache import PolicyCache
from dispatcher.controllers.distribution.sources import SourceCache
from dispatcher.controllers.events import EventRecorder
from dispatcher.kube.api import Api
from dispatcher.kube.errors import NotFound
from dispatcher.kube.resource import Resource
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.policies.apply.status import status_of
from dispatcher.policies.dialects import DIALECTS
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.placement.eligibility import selector_findings
from jobkinds.conditions import conditions_of
from jobkinds.gang import Json

# A rollout changes several bindings in a row. One write can carry them all.
_GATHER_SECONDS = 0.2


class PolicyStatusWriter:
    def __init__(
        self,
        api: Api,
        policies: PolicyCache,
        sources: SourceCache,
        store: BindingStore,
        events: EventRecorder,
    ) -> None:
        self._api, self._policies, self._sources, self._store = api, policies, sources, store
        self._events = events
        self._queue: WorkQueue[Ref] = WorkQueue(tenant=lambda policy: policy.namespace)

    async def run(self) -> None:
        await self._queue.run(self._report, workers=4)

    def touch(self, policy: Ref) -> None:
        self._queue.add_after(policy, _GATHER_SECONDS)

    async def _report(self, ref: Ref) -> None:
        if (policy := self._policies.index.get(ref)) is None:
            return
        entry, now = self._policies.entries[ref], time.time()
        old = entry.status
        findings = [
            *policy.findings,
            *selector_findings(policy, partial(self._sources.scope_of, ref.namespace)),
        ]
        bindings = [
            each
            for each in self._store.of_policy(ref)
            if each.spec.source == ref or self._sources.get(each.spec.source)
        ]
        if not policy.defect and any(each.status.policy_generation != policy.generation for each in bindings):
            bindings = []  # What they say is about an earlier version.
        status = status_of(policy, findings, bindings, old, now)
        if status == old:
            return
        model = DIALECTS[ref.group_kind].model
        resource = Resource(ref.group, ref.version, model.plural, ref.kind, model.namespaced)
        # The version makes it fail if somebody has added a condition that we have yet to see.
        patch: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": entry.version},
            {"op": "add", "path": "/status", "value": status},
        ]
        # Karmada's own CRDs have no status, which leaves the Event.
        with suppress(NotFound):
            await self._api.patch(
                resource, ref.name, ref.namespace, patch, strategy="json", subresource="status"
            )
        if self._policies.entries.get(ref) is entry:
            self._policies.entries[ref] = entry._replace(status=status)
        accepted, before = conditions_of(status)["Accepted"], conditions_of(old).get("Accepted", {})
        if accepted["message"] and accepted["message"] != before.get("message"):
            about = {"apiVersion": ref.api_version, "kind": ref.kind, "namespace": ref.namespace}
            about |= {"name": ref.name, "uid": policy.uid}
            reason = "Invalid" if policy.defect else "FieldsWithoutEffect"
            self._events.post(about, reason, accepted["message"], now, warning=True)
