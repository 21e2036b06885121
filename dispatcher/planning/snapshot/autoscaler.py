"""What a member could grow to: the ceilings that its autoscaler publishes, and what its admin has stated."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from dispatcher.api.autoscaling import NodeGroupSpec, ProvisioningClass
from dispatcher.planning.model.node_groups import NODES, ScalableGroup
from dispatcher.planning.model.selectors import EVERYTHING, ParsedTaint, Requirement, Selector
from dispatcher.planning.snapshot.node_index import accelerators
from dispatcher.planning.snapshot.records import NodeRecord
from jobkinds.gang import Json, clipped
from jobkinds.limits import MAX_AMOUNT
from jobkinds.quantity import parse_quantity, parse_resources
from jobkinds.resources import Resources

NODE_POOL = "karpenter.sh/nodepool"
_ONE_NODE = Resources({NODES: 1})
_INCLUSIVE = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}


@dataclass(frozen=True, slots=True)
class AutoscalerState:
    """All that is known of one member's autoscaler."""

    request: ProvisioningClass | None = None
    """Set if its admin has named a class, and we can create such requests there."""
    stated: Sequence[NodeGroupSpec] = ()
    node_pools: Sequence[ScalableGroup] = ()
    status_groups: Sequence[ScalableGroup] = ()

    def groups(self, nodes: Collection[NodeRecord]) -> list[ScalableGroup]:
        """The groups that may add nodes. With nothing known, that is one with no name and no ceiling."""
        pools = [replace(each, registered=_taken(nodes, {NODE_POOL: each.name})) for each in self.node_pools]
        if self.stated:
            return [self._described(spec, pools, nodes) for spec in self.stated]
        return [*pools, *self.status_groups] or [ScalableGroup("")]

    def _described(
        self, spec: NodeGroupSpec, pools: list[ScalableGroup], nodes: Collection[NodeRecord]
    ) -> ScalableGroup:
        shape = Resources({name: _capped(name, amount) for name, amount in spec.allocatable.items()})
        group = next((each for each in pools if each.name == spec.name), None)
        if group is None and (named := [each for each in self.status_groups if self._owner(each) is spec]):
            group = _joined(spec.name, named)
        if group is None:
            alike = [
                node for node in nodes if not shape or accelerators(node.allocatable) == accelerators(shape)
            ]
            group = ScalableGroup(spec.name, registered=_taken(alike, spec.labels))
        limits = dict(group.limits)
        if spec.max_nodes is not None:
            limits[NODES] = min(spec.max_nodes, limits.get(NODES, spec.max_nodes))
        taints = (*group.taints, *(ParsedTaint.from_manifest(each.to_json()) for each in spec.taints))
        labels = (group.labels or EVERYTHING) & Selector.of(spec.labels) if spec.labels else group.labels
        return replace(group, labels=labels, taints=taints, shape=shape, limits=limits)

    def _owner(self, group: ScalableGroup) -> NodeGroupSpec | None:
        """Clouds wrap a group's name in their own words. Of `gpu` and `gpu-spot`, the longer has it."""
        within = (spec for spec in self.stated if spec.name in group.name)
        return max(within, key=lambda spec: len(spec.name), default=None)


def _capped(resource: str, quantity: object) -> int:
    """The schemas see to a quantity's form, and not to its size."""
    try:
        return parse_quantity(resource, quantity)
    except ValueError:
        return MAX_AMOUNT


def _taken(nodes: Collection[NodeRecord], labels: Mapping[str, str]) -> Resources:
    own = (node for node in nodes if labels.items() <= node.labels.items() and not node.virtual)
    return sum((node.allocatable + _ONE_NODE for node in own), Resources())


def _joined(name: str, groups: Sequence[ScalableGroup]) -> ScalableGroup:
    """A cloud's pool is often one group in each zone. While others can grow, a paused one has no headroom."""
    paused = groups[0].paused if all(each.paused for each in groups) else None
    launched = sum(each.limits[NODES] if each.paused else each.launched[NODES] for each in groups)
    return ScalableGroup(
        name,
        limits={NODES: sum(each.limits[NODES] for each in groups)},
        registered=sum((each.registered for each in groups), Resources()),
        launched=Resources({NODES: launched}),
        paused=paused,
    )


def node_pool_group(pool: Json) -> ScalableGroup | None:
    """None for a NodePool that adds no node for a pod, as one with a fixed size. Raises ValueError."""
    name, spec, status = pool["metadata"]["name"], pool.get("spec") or {}, pool.get("status") or {}
    if spec.get("replicas") is not None or "deletionTimestamp" in pool["metadata"]:
        return None
    template = spec.get("template") or {}
    labels = {**((template.get("metadata") or {}).get("labels") or {}), NODE_POOL: name}
    node = template.get("spec") or {}
    ready = next((each for each in status.get("conditions") or () if each.get("type") == "Ready"), None)
    return ScalableGroup(
        name,
        Selector.of(labels) & Selector.all_of(map(_requirement, node.get("requirements") or ())),
        tuple(map(ParsedTaint.from_manifest, node.get("taints") or ())),
        limits={key: _capped(key, amount) for key, amount in (spec.get("limits") or {}).items()},
        launched=parse_resources(status.get("resources")),
        paused="is not ready" if ready and ready.get("status") != "True" else None,
    )


def _requirement(manifest: Json) -> Requirement:
    if manifest.get("operator") in _INCLUSIVE:
        operator, shift = _INCLUSIVE[manifest["operator"]]
        manifest = manifest | {"operator": operator, "values": [int(manifest["values"][0]) + shift]}
    if manifest.get("operator") == "NotIn" and not manifest.get("values"):
        manifest = manifest | {"operator": "Exists"}
    return Requirement.from_manifest(manifest)


def status_groups(status: object) -> tuple[ScalableGroup, ...]:
    """The groups in Cluster Autoscaler's parsed status. Before 1.30 that was prose, and has none."""
    listed = status.get("nodeGroups") if isinstance(status, dict) else None
    return tuple(map(_status_group, listed or ()))


def _status_group(group: Json) -> ScalableGroup:
    health, scale_up = group["health"], group.get("scaleUp") or {}
    registered = ((health.get("nodeCounts") or {}).get("registered") or {}).get("total") or 0
    paused = "is unhealthy" if "Unhealthy" in (health.get("status"), scale_up.get("status")) else None
    if scale_up.get("status") == "Backoff":
        code = (scale_up.get("backoffInfo") or {}).get("errorCode")
        paused = clipped("is backing off" + (f" after {code}" if code else ""))
    return ScalableGroup(
        str(group["name"]).rpartition("/")[2],  # On GCE it is a URL.
        limits={NODES: int(health["maxSize"])},
        registered=Resources({NODES: int(registered)}),
        launched=Resources({NODES: int(health.get("cloudProviderTarget") or 0)}),
        paused=paused,
    )
