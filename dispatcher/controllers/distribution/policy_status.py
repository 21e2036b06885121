"""Writes each policy's status, and an Event for what is wrong with it."""

import time
from contextlib import suppress
from functools import partial

from dispatcher.controllers.distribution.binding_store import BindingStore
from dispatcher.controllers.distribution.sources import SourceCache
from dispatcher.controllers.events import EventRecorder
from dispatcher.controllers.hub import HubCache, policy_resource
from dispatcher.kube.errors import NotFound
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
    """Sums up a policy's findings and bindings in its status."""

    def __init__(
        self, hub: HubCache, sources: SourceCache, store: BindingStore, events: EventRecorder
    ) -> None:
        self._hub, self._sources, self._store, self._events = hub, sources, store, events
        self._queue: WorkQueue[Ref] = WorkQueue(tenant=lambda policy: policy.namespace)

    async def run(self) -> None:
        await self._queue.run(self._write, workers=4)

    def touch(self, policy: Ref) -> None:
        self._queue.add_after(policy, _GATHER_SECONDS)

    async def _write(self, ref: Ref) -> None:
        if (policy := self._hub.policies.get(ref)) is None:
            return
        cached, now = self._hub.cached_policies[ref], time.time()
        old = cached.status
        scope_of = partial(self._sources.scope_of, ref.namespace)
        findings = [*policy.findings, *selector_findings(policy, scope_of)]
        recorded = self._store.of_policy(ref)
        bindings = [b for b in recorded if b.spec.source == ref or self._sources.get(b.spec.source)]
        status = status_of(policy, findings, bindings, old, now)
        if status == old:
            return
        resource = policy_resource(DIALECTS[ref.group_kind], ref.version)
        # The version makes it fail if somebody has added a condition that we have yet to see.
        patch: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": cached.version},
            {"op": "add", "path": "/status", "value": status},
        ]
        # Karmada's own CRDs have no status, which leaves the Event.
        with suppress(NotFound):
            await self._hub.api.patch(
                resource, ref.name, ref.namespace, patch, strategy="json", subresource="status"
            )
        if self._hub.cached_policies.get(ref) is cached:
            self._hub.cached_policies[ref] = cached._replace(status=status)
        accepted, before = conditions_of(status)["Accepted"], conditions_of(old).get("Accepted", {})
        if accepted["message"] and accepted["message"] != before.get("message"):
            about = {"apiVersion": ref.api_version, "kind": ref.kind, "namespace": ref.namespace}
            about |= {"name": ref.name, "uid": policy.uid}
            reason = "Invalid" if policy.defect else "FieldsWithoutEffect"
            self._events.post(about, reason, accepted["message"], now, warning=True)
