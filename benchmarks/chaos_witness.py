"""What the members' pods really did, with no word from the controller.

The sandbox's clusters share one etcd, so resourceVersions put the events of all members in one exact order.
The verdicts use that order and no clock, so a watch that lags can neither hide a fault nor invent one.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dispatcher.api import names
from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import POD
from dispatcher.kube.slim import SlimPod
from tests.jobs import GPU


class Pod(NamedTuple):
    member: str
    namespace: str
    name: str
    uid: str
    version: int
    job: str
    owner: str
    """The job's UID, since a name can be used again."""
    attempt: int
    node: str | None
    gpus: int
    phase: str
    deleting: bool

    @property
    def holds_room(self) -> bool:
        """A pod that is being deleted still does."""
        return self.node is not None and self.phase not in ("Succeeded", "Failed")


@dataclass
class Span:
    """The versions between which a pod certainly held its room."""

    pod: Pod
    seen_at: float
    end: float = math.inf

    @property
    def start(self) -> int:
        return self.pod.version


class _PodCache(Informer[Pod]):
    listing = False

    async def absorb_page(self, data: bytes) -> str:
        self.listing = True
        try:
            return await super().absorb_page(data)
        finally:
            self.listing = False


class Witness:
    def __init__(self) -> None:
        self.live: dict[str, Pod] = {}
        self.lost_nodes: dict[str, int] = {}
        """With the version from which their pods count for nothing."""
        self._ending: dict[str, set[str]] = defaultdict(set)
        self._spans: dict[str, Span] = {}
        self._succeeded: dict[tuple[str, int], set[str]] = defaultdict(set)

    def cache(self, member: str, api: Api) -> Informer[Pod]:
        cache = _PodCache(
            api,
            POD,
            lambda pod: _read(member, pod),
            lambda old, new: self.saw(old, new, after_gap=cache.listing),
            labels=f"bench,{names.OWNER}",
            slim=SlimPod,
            final=True,
        )
        return cache

    def saw(self, old: Pod | None, new: Pod | None, after_gap: bool = False) -> None:
        """A deleted pod's last state comes first, with the version of its deletion."""
        if new and new.holds_room:
            self._spans.setdefault(new.uid, Span(new, time.time()))
        elif old and old.holds_room:
            # After a gap in the watch, it may have ended at any time since we last saw it.
            self._spans[old.uid].end = new.version if new and not after_gap else old.version
        if new is None:
            del self.live[old.uid]
            return
        self.live[new.uid] = new
        if new.phase == "Succeeded" and not new.deleting:
            self._succeeded[new.owner, new.attempt].add(new.uid)
            self._ending[new.namespace].add(new.owner)

    def running(self) -> list[Pod]:
        return [pod for pod in list(self.live.values()) if pod.phase == "Running" and not pod.deleting]

    def ending(self, namespace: str) -> set[str]:
        """The jobs that have had a pod succeed."""
        return self._ending[namespace]

    def peak(self, namespaces: Collection[str]) -> list[Pod]:
        """The pods that those namespaces had when they held the most GPUs."""
        spans = [span for span in self._lasting() if span.pod.namespace in namespaces]
        changes = [(span.start, True, span.pod) for span in spans]
        changes += [(self._end(span), False, span.pod) for span in spans]
        held, most = set(), []
        for _, begins, pod in sorted(changes, key=lambda change: change[:2]):
            (held.add if begins else held.remove)(pod)
            if gpus(held) > gpus(most):
                most = sorted(held)
        return most

    def overlaps(self) -> set[str]:
        """Jobs that had pods of two attempts at once, on nodes that weren't lost."""
        by_job = defaultdict(list)
        for span in self._lasting():
            by_job[span.pod.owner].append(span)
        return {
            f"{later.pod.job}, attempts {earlier.pod.attempt} and {later.pod.attempt}"
            for spans in by_job.values()
            for earlier in spans
            for later in spans
            if earlier.pod.attempt < later.pod.attempt and later.start < self._end(earlier)
        }

    def reruns(self, namespace: str, gang: int) -> set[str]:
        finished = {key for key, pods in self._succeeded.items() if len(pods) == gang}
        pods = (span.pod for span in self._spans.values() if span.pod.namespace == namespace)
        return {pod.job for pod in pods if any((pod.owner, n) in finished for n in range(pod.attempt))}

    def whole_at(self, job: str, attempt: int, gang: int) -> float | None:
        times = [
            each.seen_at
            for each in self._spans.values()
            if (each.pod.job, each.pod.attempt) == (job, attempt)
        ]
        return times[gang - 1] if len(times) >= gang else None

    def _end(self, span: Span) -> float:
        return min(span.end, self.lost_nodes.get(span.pod.node, math.inf))

    def _lasting(self) -> list[Span]:
        return [span for span in self._spans.values() if span.start < self._end(span)]


def gpus(pods: Iterable[Pod]) -> int:
    return sum(pod.gpus for pod in pods)


def holders(pods: Iterable[Pod]) -> str:
    held = Counter()
    for pod in pods:
        held[f"{pod.job} ({pod.owner[:8]}, attempt {pod.attempt} on {pod.member})"] += pod.gpus
    return ", ".join(f"{count} by {job}" for job, count in held.items() if count)


def _read(member: str, pod: dict) -> Pod:
    meta, spec, labels = pod["metadata"], pod["spec"], pod["metadata"]["labels"]
    return Pod(
        member=member,
        namespace=meta["namespace"],
        name=meta["name"],
        uid=meta["uid"],
        version=int(meta["resourceVersion"]),
        job=labels["bench"],
        owner=labels[names.OWNER],
        attempt=int(labels[names.ATTEMPT]),
        node=spec.get("nodeName"),
        gpus=sum(int(each["resources"].get("limits", {}).get(GPU, 0)) for each in spec["containers"]),
        phase=pod["status"]["phase"],
        deleting="deletionTimestamp" in meta,
    )
