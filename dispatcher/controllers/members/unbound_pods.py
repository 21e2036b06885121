"""The pods that wait for a node, which show where a workload's replicas are stuck."""

from collections.abc import Callable
from dataclasses import dataclass

from dispatcher.api.base import epoch
from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import POD
from dispatcher.kube.slim import SlimPod
from dispatcher.planning.model.selectors import Selector
from dispatcher.policies.model.objects import condition_of
from jobkinds.gang import Json
from jobkinds.metadata import dig, labels_of


@dataclass(frozen=True, slots=True)
class _UnboundPod:
    namespace: str
    name: str
    labels: dict[str, str]
    refused_since: float | None


class UnboundPods:
    """Indexes a cluster's pods that have no node, by namespace."""

    def __init__(self, api: Api, on_change: Callable[[str], None]) -> None:
        self.informer = Informer(
            api, POD, _unbound, self._changed, fields="spec.nodeName=", slim=SlimPod, on_demand=True
        )
        self._by_namespace: dict[str, dict[str, _UnboundPod]] = {}
        self._on_change = on_change

    def of(self, workload: Json) -> dict[str, float | None]:
        """The workload's unbound pods by name, with since when the scheduler has refused each."""
        pods = self._by_namespace.get(workload["metadata"].get("namespace", ""), {})
        try:
            selector = Selector.from_manifest(dig(workload, "spec", "selector") if pods else None)
        except (ValueError, TypeError, AttributeError, KeyError):
            return {}  # A custom resource's `selector` can be anything.
        own = (pod for pod in pods.values() if selector.keys and selector.matches(pod.labels))
        return {pod.name: pod.refused_since for pod in own}

    def _changed(self, old: _UnboundPod | None, new: _UnboundPod | None) -> None:
        if new:
            self._by_namespace.setdefault(new.namespace, {})[new.name] = new
        elif old:
            self._by_namespace.setdefault(old.namespace, {}).pop(old.name, None)
            if not self._by_namespace[old.namespace]:
                del self._by_namespace[old.namespace]
        # Every new pod passes through here. Only one that the scheduler refuses is news.
        for pod in (old, new):
            if pod and pod.refused_since is not None:
                self._on_change(pod.namespace)


def _unbound(pod: Json) -> _UnboundPod | None:
    metadata, scheduled = pod["metadata"], condition_of(pod, "PodScheduled") or {}
    if metadata.get("deletionTimestamp") or dig(pod, "status", "phase") != "Pending":
        return None
    since = scheduled.get("lastTransitionTime") if scheduled.get("reason") == "Unschedulable" else None
    refused_since = epoch(since) if since else None
    return _UnboundPod(metadata["namespace"], metadata["name"], labels_of(pod), refused_since)
