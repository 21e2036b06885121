"""Writes distributed objects to one member."""

from collections.abc import Callable
from functools import partial

from dispatcher import ownership
from dispatcher.api.names import REVISION
from dispatcher.backoff import Backoff
from dispatcher.controllers.distribution.binding_store import BindingStore
from dispatcher.controllers.distribution.member_informers import MemberInformers
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.index import Index
from dispatcher.controllers.members.cache import MemberCache
from dispatcher.controllers.members.shared_objects import ensure_namespace, release
from dispatcher.controllers.podsecurity import violation
from dispatcher.kube.calls import FIELD_MANAGER
from dispatcher.kube.errors import ApiError, Conflict, Forbidden, NotFound
from dispatcher.kube.health import Health, report_to
from dispatcher.kube.informer import Informer, strip_managed_fields
from dispatcher.kube.resource import NAMESPACE, Resource
from dispatcher.kube.scheme import DEPENDENCY_RESOURCES
from dispatcher.kube.supervision import supervise_all
from dispatcher.kube.workqueue import WorkQueue
from dispatcher.lifecycle.podsecurity import level_of
from dispatcher.policies.apply.work import ApplyResult, Work, decide_apply, may_remove
from dispatcher.policies.model.binding import NoteReason
from dispatcher.policies.model.objects import UNITED, Ref, pod_templates, replicas_of
from dispatcher.policies.model.spec import Writing
from dispatcher.policies.overrides.copies import keeping_members_fields
from dispatcher.policies.uniteddeployment.workloads import plan
from jobkinds.gang import Json
from jobkinds.metadata import annotations_of

# A member's webhook can hold each of a namespace's writes for seconds, so none may take all the workers.
_WORKERS, _WORKERS_OF_A_NAMESPACE = 16, 4
_BACKOFF = Backoff(0.25, 15)


class Applier:
    """Carries out each source's Work on one member, and again whenever one of its objects changes there."""

    def __init__(
        self,
        hub: HubCache,
        member: MemberCache,
        store: BindingStore,
        on_result: Callable[[Ref], None],
        on_kinds: Callable[[], None],
    ) -> None:
        self.informers = MemberInformers(member, self.touch_object, self._on_pods, on_kinds)
        self.member, self._api, self._cluster = member, member.api, member.cluster
        self._hub, self._store, self._on_result = hub, store, on_result
        self._works: dict[Ref, Work] = {}
        self._results: dict[Ref, tuple[Work, ApplyResult]] = {}
        self._sources_by_object = Index[Ref, Ref]()
        self._applied: dict[Ref, tuple[str, str]] = {}
        """The revision last applied to each object, and the version that it then had."""
        self._failures: dict[Ref, int] = {}
        self._queue: WorkQueue[Ref] = WorkQueue(lambda source: source.namespace, _WORKERS_OF_A_NAMESPACE)

    async def run(self, health: Health) -> None:
        report_to(health)
        works = partial(self._queue.run, self._sync, _WORKERS)
        await supervise_all({"distribution's watches": self.informers.run, "distribution's writes": works})

    def assign(self, source: Ref, work: Work | None) -> None:
        if (old := self._works.get(source)) == work:
            return
        before, after = (each.refs if each else set() for each in (old, work))
        self._sources_by_object.refile(source, before, ())
        for ref in before:
            if ref not in self._sources_by_object:
                self._applied.pop(ref, None)
        self._sources_by_object.refile(source, (), after)
        self._failures.pop(source, None)
        if work is None:
            del self._works[source]
            self._results.pop(source, None)
        else:
            self._works[source] = work
            self._queue.add(source)

    def result(self, source: Ref, basis: object) -> ApplyResult | None:
        """The result of the source's latest Work, if that had this basis."""
        work, result = self._results.get(source, (None, None))
        return result if work and work.basis == basis else None

    def owes_result(self, source: Ref) -> bool:
        return source not in self._results and not self._cluster.unavailable

    def touch_object(self, ref: Ref) -> None:
        for source in self._sources_by_object.get(ref, ()):
            self._queue.add(source)

    def touch_all(self) -> None:
        for source in self._works:
            self._queue.add(source)

    def _on_pods(self, namespace: str) -> None:
        for source in self._works:
            if source.namespace == namespace:
                self._on_result(source)

    async def _sync(self, source: Ref) -> None:
        if (work := self._works.get(source)) is None or self._cluster.unavailable:
            return
        result, crash = ApplyResult(), None
        steps = [(self._apply, ref) for ref in work.objects] + [(self._check, ref) for ref in work.watched]
        steps += [(self._remove, ref) for ref in reversed([*work.removals])]
        for step, ref in steps:
            try:
                await step(source, work, ref, result)
            except Conflict:
                raise
            except Exception as error:
                reason, crash = (error.reason, crash) if isinstance(error, ApiError) else ("", error)
                result.fail(ref, reason or NoteReason.FAILED, f"failed: {error}"[:500])
                result.lingering.update([ref] if ref in work.removals else [])
            if self._works.get(source) is not work:
                return
        if result.failures or result.unwatched:
            self._failures[source] = self._failures.get(source, 0) + 1
            self._queue.add_after(source, _BACKOFF.delay(self._failures[source]))
        else:
            self._failures.pop(source, None)
        if self._results.get(source) != (work, result):
            self._results[source] = work, result
            self._on_result(source)
        if crash:
            raise crash  # The other objects are done, and the queue reports this.

    async def _apply(self, source: Ref, work: Work, ref: Ref, result: ApplyResult) -> None:
        if ref.group_kind == UNITED and work.spec.writing is not Writing.NEVER:
            await self.informers.serve_united()
        if (informer := await self.informers.copies(ref)) is None:
            raise NotFound(404, "KindNotServed", f"the member doesn't serve {ref.api_version} {ref.kind}")
        copy, live = work.objects[ref], await self.informers.read(informer, ref)
        autoscaled = replicas_of(copy) is not None and await self.informers.autoscaled(ref)
        copy = keeping_members_fields(copy, live, autoscaled) if live else copy
        first = self._store.first_claim(ref, self._cluster.name)
        rival = f"{first.kind} {first.name}" if first and first.spec.source != source else None
        decision = decide_apply(work, copy, live, self._hub.identity, rival)
        # If the member stores a value in another form than ours, it would seem to drift for ever.
        state = (annotations_of(copy)[REVISION], live["metadata"]["resourceVersion"] if live else "")
        if decision.write and self._applied.get(ref) != state:
            live = await self._write(informer, work, copy, live)
            self._applied[ref] = state[0], live["metadata"]["resourceVersion"]
        result.failures += filter(None, [decision.failure])
        result.drift += filter(None, [decision.drift])
        result.unwatched |= live is None or not ownership.used_by_policy(live)
        if live and not decision.failure and work.spec.writing is not Writing.NEVER:
            result.observe(ref, live, source)

    async def _write(self, informer: Informer[Json], work: Work, copy: Json, live: Json | None) -> Json:
        await _check_pod_security(self._hub, copy)
        namespace = copy["metadata"].get("namespace")
        if namespace and not work.spec.needs_namespace:
            await ensure_namespace(self.member, namespace, self._hub.namespace_labels(namespace))
        if live and ownership.jobs_using(live) and not ownership.used_by_policy(live):
            # Only jobs have used it so far. It isn't in our informer, so it was read with its managedFields.
            live = await self._api.replace(informer.resource, ownership.handed_to_policy(live, FIELD_MANAGER))
        body = ownership.with_policy(copy, live, self._hub.identity)
        written = strip_managed_fields(await self._api.apply(informer.resource, body))
        informer.apply_write(written)
        return written

    async def _check(self, source: Ref, work: Work, ref: Ref, result: ApplyResult) -> None:
        """Reports on an object that may not be written now."""
        informer = await self.informers.copies(ref)
        if live := informer and informer.items.get((ref.namespace, ref.name)):
            result.observe(ref, live, source)
        else:
            result.fail(ref, NoteReason.MISSING, "is not there")

    async def _remove(self, source: Ref, work: Work, ref: Ref, result: ApplyResult) -> None:
        informer = await self.informers.copies(ref)
        live = informer.items.get((ref.namespace, ref.name)) if informer else None
        if not (informer and live and may_remove(ref, live, self._hub.identity, work.removals[ref])):
            return
        first = self._store.first_claim(ref, self._cluster.name)
        if first and first.spec.source != source:
            return  # Another binding still uses it, and removes it when it is done.
        if informer.resource == NAMESPACE and self.member.has_jobs_in(ref.name):
            result.fail(ref, NoteReason.IN_USE, "stays until its jobs there are gone")
            result.lingering.add(ref)
            return
        if not live["metadata"].get("deletionTimestamp"):
            await self._release(informer.resource, ref, live, "Foreground" if work.thorough else "Background")
        if work.thorough and ref == source:
            result.lingering.add(ref)

    async def _release(self, resource: Resource, ref: Ref, live: Json, propagation: str) -> None:
        """Deletes the object, unless jobs use it too. The last of those jobs then deletes it."""
        uid = live["metadata"]["uid"]
        if resource not in DEPENDENCY_RESOURCES.values():
            await self._api.delete(resource, ref.name, ref.namespace, uid=uid, propagation=propagation)
            return
        fresh = await self._api.find(resource, ref.name, ref.namespace)
        if fresh and fresh["metadata"]["uid"] == uid and ownership.used_by_policy(fresh):
            left = ownership.without_policy(fresh, FIELD_MANAGER)
            await release(self._api, resource, fresh, left, propagation)


async def _check_pod_security(hub: HubCache, copy: Json) -> None:
    """Raises Forbidden if the copy breaks the Pod Security level that its namespace has on the hub.

    The hub judges only pods, and none of these runs there, so this is a dry run.
    """
    ref = Ref.of(copy)
    if level_of(hub.namespace_labels(ref.namespace)) is None:
        return
    # A subset's patch can change anything in the pod.
    workloads = [*(plan(copy, {}, {}, 0).workloads or {}).values()] if ref.group_kind == UNITED else [copy]
    for template in pod_templates(workloads):
        try:
            problem = await violation(hub.api, ref.namespace, template)
        except (KeyError, TypeError, AttributeError):
            problem = "its pod template is malformed"
        if problem:
            raise Forbidden(403, "PodSecurity", f"by its namespace's level on the hub: {problem}")
