"""What a simulated autoscaler decides: which new nodes of which groups would hold some pods."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dispatcher.kube.errors import Json
from dispatcher.planning.model.podrules import PodRules
from dispatcher.planning.model.selectors import untolerated
from dispatcher.planning.snapshot.records import NodeRecord, PodRecord
from dispatcher.sandbox.description import Node, ScalingGroup
from jobkinds.resources import PODS, Resources

_ONE_POD = Resources({PODS: 1})


@dataclass(slots=True)
class _Host:
    node: NodeRecord
    pods: list[PodRecord] = field(default_factory=list)

    @property
    def free(self) -> Resources:
        return self.node.allocatable - sum((pod.requests + _ONE_POD for pod in self.pods), Resources())


class SchedulingSimulation:
    """Tries pods on a member's nodes, and on new ones. It knows sizes, selectors, taints and pod affinity."""

    def __init__(self, nodes: Iterable[Json], pods: Iterable[Json]) -> None:
        records = map(NodeRecord.from_manifest, nodes)
        self._hosts = {each.name: _Host(each) for each in records if each.usable}
        for pod in map(PodRecord.from_manifest, pods):
            if pod.node in self._hosts and not pod.finished:
                self._hosts[pod.node].pods.append(pod)
        self.added: list[tuple[ScalingGroup, Node]] = []

    def schedule(self, pod: Json, groups: Sequence[ScalingGroup], headroom: Mapping[str, int]) -> bool:
        """Puts the pod on a node with room, or else on a new one of the first group that could hold it."""
        record = PodRecord.from_manifest(pod)
        rules = PodRules.from_template(pod, record.namespace)
        if host := next((each for each in self._hosts.values() if self._fits(record, rules, each)), None):
            host.pods.append(record)
            return True
        taken = Counter(group.name for group, _ in self.added)
        for group in (each for each in groups if taken[each.name] < headroom[each.name]):
            node = replace(group.node, name=f"{group.name}-new-{len(self.added)}")
            host = _Host(NodeRecord.from_manifest(node.manifest(0)))
            if self._fits(record, rules, host):
                host.pods.append(record)
                self._hosts[node.name] = host
                self.added.append((group, node))
                return True
        return False

    def _fits(self, pod: PodRecord, rules: PodRules, host: _Host) -> bool:
        node = host.node
        if not rules.nodes.matches(node.name, node.labels) or untolerated(node.taints, rules.tolerations):
            return False
        for term in rules.affinity:
            peers = (h for h in self._hosts.values() if any(term.selector.matches(p.labels) for p in h.pods))
            domains = {each.node.labels.get(term.key) for each in peers}
            is_first = not domains and term.selector.matches(pod.labels) and term.key in node.labels
            if not (is_first or node.labels.get(term.key) in domains):
                return False
        return (pod.requests + _ONE_POD).fits_in(host.free)
