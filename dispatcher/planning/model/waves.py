"""Strict spread on virtual nodes.

A virtual node accepts any pod and only then asks its zone for an instance. If the zone has none, the pods in
the other zones would run with a skew that the job forbade. So a pod is released only when the skew would hold
even if every pod not yet created elsewhere never came.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from dispatcher.planning.model.podrules import ZONE
from jobkinds.gang import Json

_OPT_OUTS = {
    "k8s.aliyun.com/eci-schedule-strategy": "VSwitchOrdered",
    "k8s.aliyun.com/eci-fail-strategy": "fail-fast",
}


def strict_skew(template: Json) -> int | None:
    """The skew between zones that pods of this template must keep on virtual nodes, if any."""
    annotations = (template.get("metadata") or {}).get("annotations") or {}
    if any(annotations.get(key) == value for key, value in _OPT_OUTS.items()):
        return None
    skews = (
        int(constraint.get("maxSkew") or 1)
        for constraint in (template.get("spec") or {}).get("topologySpreadConstraints") or ()
        if constraint.get("topologyKey") == ZONE and constraint.get("whenUnsatisfiable") != "ScheduleAnyway"
    )
    return min(skews, default=None)


def releasable(
    pending: Sequence[str], assigned: Mapping[str, int], created: Mapping[str, int], max_skew: int
) -> list[int]:
    """The indexes of the pods that may go now.

    `pending` has the zone of each pod that is still gated. `assigned` counts the released pods by zone, and
    `created` those of them that really exist.
    """
    counts = Counter(assigned)
    zones = {*pending, *assigned, *created}
    floors = {zone: min((created.get(other, 0) for other in zones - {zone}), default=None) for zone in zones}
    released = []
    for index, zone in enumerate(pending):
        floor = floors[zone]
        if floor is None or counts[zone] + 1 - floor <= max_skew:
            counts[zone] += 1
            released.append(index)
    if released or any(count > created.get(zone, 0) for zone, count in counts.items()):
        return released
    # Nothing is under way, so waiting can't help: the plan is uneven because other pods even it out.
    return [min(range(len(pending)), key=lambda index: counts[pending[index]])] if pending else []
