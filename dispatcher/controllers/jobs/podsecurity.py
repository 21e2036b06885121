"""Holds a job to its namespace's Pod Security level, by asking the hub's own admission in a dry run."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from dispatcher.controllers.event_source import EventSource
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.podsecurity import violation
from dispatcher.kube.errors import ApiError
from dispatcher.lifecycle import podsecurity
from dispatcher.lifecycle.digests import digest
from dispatcher.lifecycle.resolve import HubJob, ParsedSpec
from dispatcher.lifecycle.validation import PodSecurityPending, PodSecurityViolation
from dispatcher.planning.plugins import Choice, Cluster, Obstacle, Plugin
from dispatcher.planning.snapshot.objects import Namespace
from jobkinds.gang import InvalidJob, Json

_RETRY_SECONDS = 2
_MOST_VERDICTS = 20_000

_VerdictKey = tuple[str, ...]


class _Access(NamedTuple):
    """How a job could come by a ServiceAccount: by its name, or by a Secret that holds its token."""

    accounts: frozenset[str]
    secrets: frozenset[str]


class PodSecurityChecker:
    """Caches the hub's verdict on each shape of pod, and keeps jobs off members with a weaker level."""

    def __init__(self, hub: HubCache, fleet: MemberManager) -> None:
        self.changed = EventSource[str]()
        """This namespace's jobs should be reviewed again."""
        self._hub, self._fleet = hub, fleet
        self._verdicts: dict[_VerdictKey, str | None] = {}
        self._failures: dict[_VerdictKey, str] = {}
        self._pods: WeakKeyDictionary[ParsedSpec, list[tuple[str, str, Json]]] = WeakKeyDictionary()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """A lock for each namespace, so that like jobs cost one call."""

    def level(self, namespace: str) -> str | None:
        return podsecurity.level_of(self._hub.namespace_labels(namespace))

    async def review(self, source: HubJob, manifest: Json) -> None:
        """Asks the hub what `check` needs. `manifest` is the job's own, or the result of overrides."""
        for _, key, template in self._probes(source, manifest):
            if not self._answered(key):
                async with self._locks.setdefault(source.namespace, asyncio.Lock()):
                    if not self._answered(key):
                        await self._ask(key, source.namespace, template)

    def check(self, source: HubJob, manifest: Json) -> None:
        """Raises PodSecurityViolation, or PodSecurityPending while a verdict is missing."""
        level = self.level(source.namespace)
        try:
            source.kind.check_security(manifest, level)
        except InvalidJob as error:
            raise PodSecurityViolation(error.field, error.problem, error.remedy) from None
        for field, key, _ in self._probes(source, manifest):
            if key not in self._verdicts:
                why = self._failures.get(key, "it is being asked")
                problem = f"the hub hasn't yet judged it by the level {level}: {why}"
                raise PodSecurityPending(field, problem, "wait")
            if verdict := self._verdicts[key]:
                remedy = "change that, or ask for a namespace that allows it"
                raise PodSecurityViolation(field, verdict, remedy)

    async def admit(self, source: HubJob, manifest: Json, cluster: Cluster) -> None:
        """Checks again just before a copy is made, in case anything has changed. Raises InvalidJob."""
        await self.review(source, manifest)
        self.check(source, manifest)
        namespace, level = source.namespace, self.level(source.namespace)
        if level and (obstacle := self._obstacle(namespace, level, _access(source, manifest), cluster)):
            raise PodSecurityViolation("metadata.namespace", obstacle.message, obstacle.remedy)

    def filters(self, source: HubJob, overridden: dict[str, Json]) -> tuple[Plugin, ...]:
        """The planner's filter that refuses members on which the job could exceed its level."""
        if not (level := self.level(source.namespace)):
            return ()
        usual = _access(source, source.manifest)
        others = {name: _access(source, manifest) for name, manifest in overridden.items()}
        return (Plugin("pod-security", _Filter(self._obstacle, source.namespace, level, usual, others)),)

    def _obstacle(self, namespace: str, level: str, access: _Access, cluster: Cluster) -> Obstacle | None:
        member = self._fleet.members.get(cluster.name)
        if not (member and member.cache):
            return None
        config = member.cache.config
        tokens = filter(None, (config.token_of(namespace, secret) for secret in access.secrets))
        if not (accounts := access.accounts.union(tokens)):
            return None
        there = cluster.objects.all(Namespace).get(namespace)
        labels = there.labels if there else None
        withheld = partial(config.withholds_account, namespace)
        return podsecurity.unsafe_on_member(namespace, level, accounts, labels, withheld)

    def _probes(self, source: HubJob, manifest: Json) -> Iterator[tuple[str, _VerdictKey, Json]]:
        if not (level := self.level(source.namespace)):
            return
        own = manifest is source.manifest
        if (pods := self._pods.get(source.sizing) if own else None) is None:
            podsets = source.sizing_of(manifest).valid_gang().podsets
            templates = (source.kind.security_template(manifest, podset) for podset in podsets)
            pods = [(field, digest(podsecurity.probe_of(each)), each) for field, each in templates]
            if own:
                self._pods[source.sizing] = pods
        version = self._hub.namespace_labels(source.namespace).get(f"{podsecurity.ENFORCE}-version", "")
        for field, shape, template in pods:
            yield field, (source.namespace, level, version, shape), template

    def _answered(self, key: _VerdictKey) -> bool:
        return key in self._verdicts or key in self._failures

    async def _ask(self, key: _VerdictKey, namespace: str, template: Json) -> None:
        try:
            self._verdicts[key] = await violation(self._hub.api, namespace, template)
        except ApiError as error:
            self._failures[key] = str(error)
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._retry, key, namespace)
        if len(self._verdicts) > _MOST_VERDICTS:
            del self._verdicts[next(iter(self._verdicts))]

    def _retry(self, key: _VerdictKey, namespace: str) -> None:
        del self._failures[key]
        self.changed.emit(namespace)


@dataclass(frozen=True)
class _Filter:
    """A plug-in's filter. It is a value, not a closure, so an unchanged job's demand stays equal."""

    obstacle: Callable[[str, str, _Access, Cluster], Obstacle | None]
    namespace: str
    level: str
    usual: _Access
    overridden: dict[str, _Access]

    def __call__(self, _: Choice, cluster: Cluster) -> Obstacle | None:
        access = self.overridden.get(cluster.name, self.usual)
        return self.obstacle(self.namespace, self.level, access, cluster)


def _access(source: HubJob, manifest: Json) -> _Access:
    sizing = source.sizing_of(manifest)
    return _Access(
        source.kind.service_accounts(manifest, sizing.valid_gang()),
        frozenset(each.name for each in sizing.references if each.kind == "Secret"),
    )
