"""Kube-Queue's manifests, compiled to the one model of queues.

The names made here contain a colon, which no FleetQueue's can. A malformed object never raises: it becomes
a queue with a fault, which admits nothing and says why.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from jobkinds import KINDS
from jobkinds.gang import Json
from jobkinds.quantity import parse_quantity
from jobkinds.resources import CPU, MEMORY, PODS, Resources
from jobkinds.shapes import dig
from queues.spec import QueueSpec

SUSPEND = "scheduling.x-k8s.io/suspend"
POLICY = "kube-queue/queue-policy"
MAX_JOBS = "kube-queue/max-jobs"
ROOT = "kube-queue:all"
"""The parent of the namespaces' queues, so that a Queue's priority ranks it against those alone."""
DEEPEST = 32


@dataclass(frozen=True, slots=True)
class KubeQueues:
    """The compiled queues, and each namespace's."""

    specs: tuple[QueueSpec, ...] = ()
    routes: Mapping[str, str] = field(default_factory=dict)

    def queue_of(self, namespace: str) -> str | None:
        """None for a namespace with no Queue, ResourceQuota or place in a tree."""
        return self.routes.get(namespace)


@dataclass(frozen=True, slots=True)
class QueueUnit:
    """Another controller's request for quota."""

    namespace: str
    name: str
    priority: int
    requests: Resources
    consumer: tuple[str, str, str]
    """The kind, namespace and name of the job that it stands for."""
    waiting: bool
    holding: bool
    """The unit has been dequeued and hasn't ended."""


def is_suspended(job: Json) -> bool:
    return dig(str, job, "metadata", "annotations", SUSPEND) == "true"


def compile_queues(
    queues: Iterable[Json],
    quotas: Iterable[Json],
    trees: Iterable[Json] = (),
    priority_classes: Mapping[str, int] | None = None,
) -> KubeQueues:
    """A queue for each node of an ElasticQuotaTree, and for each other namespace with a Queue or a quota."""
    classes = priority_classes or {}
    queues_in, quotas_in = _by_namespace(queues), _by_namespace(quotas)
    specs: dict[str, QueueSpec] = {}
    routes: dict[str, str] = {}
    # Only one tree counts, and it belongs in kube-system, where tenants can't write.
    for tree in _by_namespace(trees).get("kube-system", [])[:1]:
        _add_node(dig(dict, tree, "spec", "root"), None, 1, specs, routes)
    for namespace, name in routes.items():
        if specs[name].namespaces == frozenset({namespace}) and namespace in queues_in:
            specs[name] = _ordered(specs[name], _namesake(queues_in[namespace], namespace)[0], classes)
    for namespace in sorted((queues_in.keys() | quotas_in.keys()) - routes.keys()):
        spec = _namespace_queue(namespace, _namesake(quotas_in.get(namespace, []), namespace))
        if namespace in queues_in:
            spec = _ordered(spec, _namesake(queues_in[namespace], namespace)[0], classes)
        specs[ROOT] = QueueSpec(ROOT, namespaces=frozenset())
        specs[spec.name], routes[namespace] = spec, spec.name
    return KubeQueues(tuple(specs.values()), routes)


def is_dequeued(unit: Json) -> bool:
    return dig(dict, unit, "status").get("phase") in ("Dequeued", "Running", "SchedReady", "SchedSucceed")


def read_unit(manifest: Json, priority_classes: Mapping[str, int] | None = None) -> QueueUnit:
    """Raises ValueError, naming the field."""
    spec, namespace = dig(dict, manifest, "spec"), _meta(manifest, "namespace")
    consumer = dig(dict, spec, "consumerRef")
    phase = dig(dict, manifest, "status").get("phase")
    kind = KINDS.name_of(str(consumer.get("apiVersion", "")), str(consumer.get("kind", "")))
    name = str(consumer.get("name", ""))
    holding = is_dequeued(manifest)
    return QueueUnit(
        namespace=namespace,
        name=_meta(manifest, "name"),
        priority=_priority(spec, priority_classes or {}),
        requests=Resources(_amounts(spec.get("resource"), "spec.resource")),
        consumer=(kind, str(consumer.get("namespace") or namespace), name),
        waiting=not holding and phase not in ("Succeed", "Succeeded", "Failed"),
        holding=holding,
    )


def _namespace_queue(namespace: str, quotas: list[Json]) -> QueueSpec:
    spec = QueueSpec(f"kube-queue:ns:{namespace}", ROOT, namespaces=frozenset({namespace}), preempts=False)
    limit: dict[str, int] = {}
    for quota in quotas:
        where = f"ResourceQuota {_meta(quota, 'name')}: spec.hard"
        try:
            for name, amount in _amounts(dig(dict, quota, "spec").get("hard"), where).items():
                limit[name] = min(amount, limit.get(name, amount))
        except ValueError as error:
            return replace(spec, fault=str(error))
    max_running = limit.pop(MAX_JOBS, None)
    return replace(spec, limit=limit, max_running=max_running)


def _ordered(spec: QueueSpec, queue: Json, classes: Mapping[str, int]) -> QueueSpec:
    """The spec with a Queue's priority and policy."""
    stated = dig(dict, queue, "spec")
    label = dig(dict, queue, "metadata", "labels").get(POLICY)
    policy = stated.get("queuePolicy") or label or "Priority"
    try:
        if policy not in ("Priority", "FIFO", "Block", "Round"):
            raise ValueError(f"spec.queuePolicy is {policy!r}, not Priority, FIFO, Block or Round")
        priority = _priority(stated, classes)
    except ValueError as error:
        return replace(spec, fault=f"Queue {_meta(queue, 'name')}: {error}")
    strict = "Block" in (policy, label)
    return replace(spec, priority=priority, by_priority=policy != "FIFO", strict_order=strict)


def _add_node(
    node: Json, parent: str | None, depth: int, specs: dict[str, QueueSpec], routes: dict[str, str]
) -> None:
    given = node.get("name")
    name = f"kube-queue:tree:{given if given and isinstance(given, str) else len(specs)}"
    fault = None
    if name in specs:
        name, fault = f"{name}:{len(specs)}", f"the ElasticQuotaTree has two nodes named {given!r}"
    children = dig(list, node, "children")
    if children and depth >= DEEPEST:
        children, fault = [], f"the ElasticQuotaTree is more than {DEEPEST} levels deep"
    try:
        guaranteed, limit = _amounts(node.get("min"), "min"), _amounts(node.get("max"), "max")
    except ValueError as error:
        guaranteed, limit, fault = {}, {}, f"the ElasticQuotaTree's {error}"
    guaranteed.pop(MAX_JOBS, None)
    max_running = limit.pop(MAX_JOBS, None)
    listed = dig(list, node, "namespaces")
    namespaces = frozenset(n for n in listed if isinstance(n, str) and n not in routes)
    routes.update(dict.fromkeys(sorted(namespaces), name))
    spec = QueueSpec(name, parent, guaranteed, limit, namespaces=namespaces, preempts=False, fault=fault)
    specs[name] = replace(spec, max_running=max_running)
    for child in children:
        _add_node(dig(dict, child), name, depth + 1, specs, routes)


def _amounts(quantities: object, where: str) -> dict[str, int]:
    """By the name that pods request. What pods don't request, such as Services, is left out."""
    if quantities is not None and not isinstance(quantities, dict):
        raise ValueError(f"{where} is not a map of quantities")
    amounts: dict[str, int] = {}
    for key, quantity in (quantities or {}).items():
        if name := _resource(str(key)):
            try:
                amount = parse_quantity(name, quantity)
            except ValueError as error:
                raise ValueError(f"{where}[{key}]: {error}") from None
            amounts[name] = min(amount, amounts.get(name, amount))
    return amounts


def _resource(key: str) -> str | None:
    if key == "count/pods":
        return PODS
    # A device's request always equals its limit.
    name = key.removeprefix("limits.") if "/" in key else key
    name = name.removeprefix("requests.")
    if name in (CPU, MEMORY, PODS, "ephemeral-storage") or name.startswith("hugepages-"):
        return name
    return name if "/" in name and not name.startswith("count/") and ".storage.k8s.io/" not in name else None


def _priority(spec: Json, classes: Mapping[str, int]) -> int:
    priority = spec.get("priority")
    if priority is None:
        return classes.get(str(spec.get("priorityClassName")), 0)
    if isinstance(priority, bool) or not isinstance(priority, int):
        raise ValueError(f"spec.priority is {priority!r}, not a whole number")
    return priority


def _namesake(manifests: list[Json], namespace: str) -> list[Json]:
    """The manifest named after its namespace or, if there is none, all of them."""
    return [manifest for manifest in manifests if _meta(manifest, "name") == namespace] or manifests


def _by_namespace(manifests: Iterable[Json]) -> dict[str, list[Json]]:
    found = defaultdict(list)
    for manifest in sorted(manifests, key=lambda manifest: _meta(manifest, "name")):
        found[_meta(manifest, "namespace")].append(manifest)
    return dict(found)


def _meta(manifest: Json, key: str) -> str:
    return str(dig(dict, manifest, "metadata").get(key) or ("default" if key == "namespace" else ""))
