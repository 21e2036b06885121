"""Finds the pods that a selector matches, and the anti-affinity terms that match a pod, without a scan."""

from collections import Counter
from collections.abc import Iterator

from dispatcher.planning.model.podrules import PodTerm
from dispatcher.planning.model.selectors import Labels, Selector
from dispatcher.planning.snapshot.records import PodKey, PodRecord

Anchor = tuple[str, str | None] | None
"""A label that every match of a selector has, with its value if known. None if there is no such label."""

Pods = dict[PodKey, PodRecord]


def anchors_of(selector: Selector) -> list[Anchor]:
    anchor = selector.anchor
    if anchor is None:
        return [None]
    return [(anchor.key, value) for value in anchor.values] or [(anchor.key, None)]


def anchors_in(labels: Labels) -> list[Anchor]:
    return [None, *labels.items(), *((key, None) for key in labels)]


class PodIndex:
    """The pods that take room on a member. A label is indexed once a gang selects by it."""

    def __init__(self) -> None:
        self.pods: Pods = {}
        self.priorities: Counter[int] = Counter()
        """How many pods have each priority, of those that the member's scheduler might preempt for us."""
        self._by_label: dict[str, dict[str, Pods]] = {}
        self._anti_affinity: dict[Anchor, dict[PodTerm, Pods]] = {}

    def add(self, key: PodKey, pod: PodRecord) -> None:
        self.pods[key] = pod
        if not pod.placement and not pod.resident:
            self.priorities[pod.priority] += 1
        for label, by_value in self._by_label.items():
            if label in pod.labels:
                by_value.setdefault(pod.labels[label], {})[key] = pod
        for term in pod.anti_affinity:
            for anchor in anchors_of(term.selector):
                self._anti_affinity.setdefault(anchor, {}).setdefault(term, {})[key] = pod

    def remove(self, key: PodKey) -> None:
        pod = self.pods.pop(key)
        if not pod.placement and not pod.resident:
            self.priorities[pod.priority] -= 1
        for label, by_value in self._by_label.items():
            if (value := pod.labels.get(label)) is not None:
                del by_value[value][key]
                if not by_value[value]:
                    del by_value[value]
        for term in set(pod.anti_affinity):
            for anchor in set(anchors_of(term.selector)):
                terms = self._anti_affinity[anchor]
                del terms[term][key]
                if not terms[term]:
                    del terms[term]
                if not terms:
                    del self._anti_affinity[anchor]

    def matching(self, selector: Selector) -> Iterator[PodRecord]:
        anchor = selector.anchor
        if anchor is None:
            groups = [self.pods]
        else:
            by_value = self._indexed(anchor.key)
            values = dict.fromkeys(anchor.values or by_value)
            groups = [by_value[value] for value in values if value in by_value]
        return (pod for group in groups for pod in group.values() if selector.matches(pod.labels))

    def anti_affinity_to(
        self, namespace: str, namespace_labels: Labels, labels: Labels
    ) -> list[tuple[PodTerm, Pods]]:
        """The anti-affinity terms that select such a pod, each with the pods that carry the term."""
        if not self._anti_affinity:
            return []
        return [
            (term, pods)
            for anchor in anchors_in(labels)
            for term, pods in self._anti_affinity.get(anchor, {}).items()
            if term.selects(namespace, namespace_labels, labels)
        ]

    def _indexed(self, label: str) -> dict[str, Pods]:
        if label not in self._by_label:
            by_value = self._by_label[label] = {}
            for key, pod in self.pods.items():
                if label in pod.labels:
                    by_value.setdefault(pod.labels[label], {})[key] = pod
        return self._by_label[label]
