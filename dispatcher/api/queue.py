"""FleetQueue: a share of the whole fleet."""

from pydantic import Field

import queues
from dispatcher.api.base import AGE, Column, Condition, HubObject, Model, Quantity
from dispatcher.api.options import JobOptions
from jobkinds.quantity import parse_quantity


class Flavor(Model):
    """A resource counted only on some nodes, such as one model of GPU."""

    name: str = Field(min_length=1)
    """A key for `guaranteed` and `limit`, here and in the queues below."""
    resource: str = "nvidia.com/gpu"
    node_labels: dict[str, str] = Field(min_length=1)


class FleetQueueSpec(Model):
    parent: str | None = None
    """The queue whose quota this one shares with its siblings."""
    guaranteed: dict[str, Quantity] = {}
    """What the queue can always get back from borrowers, by resource or flavor."""
    limit: dict[str, Quantity] = {}
    """The most that it may use, by resource or flavor. What isn't named is unlimited."""
    weight: float = Field(1, gt=0, le=1_000_000)
    """Its share of what is idle, against its siblings'."""
    namespaces: tuple[str, ...] | None = None
    """Who may use it. Absent means all."""
    max_running: int | None = Field(None, ge=0)
    """The most jobs that may hold quota at once."""
    strict_order: bool = False
    """No job passes one that waits ahead of it."""
    flavors: tuple[Flavor, ...] = ()
    defaults: JobOptions = JobOptions()
    """For jobs that lack the annotation."""


class FleetQueueStatus(Model):
    conditions: tuple[Condition, ...] = ()
    used: dict[str, Quantity] = {}
    borrowed: dict[str, Quantity] = {}
    running: int = 0
    waiting: int = 0


class FleetQueue(HubObject):
    """A share of the whole fleet."""

    plural = "fleetqueues"
    short_names = ("fq",)
    columns = (
        Column(name="Parent", json_path=".spec.parent"),
        Column(name="Valid", json_path='.status.conditions[?(@.type=="Valid")].status'),
        Column(name="Running", json_path=".status.running", type="integer"),
        Column(name="Waiting", json_path=".status.waiting", type="integer"),
        Column(name="Limit", json_path=".spec.limit"),
        Column(name="Used", json_path=".status.used"),
        AGE,
    )

    kind: str = "FleetQueue"
    spec: FleetQueueSpec = FleetQueueSpec()
    status: FleetQueueStatus = FleetQueueStatus()

    def to_spec(self) -> queues.QueueSpec:
        spec = self.spec
        try:
            guaranteed, limit, fault = _amounts(spec.guaranteed), _amounts(spec.limit), None
        except ValueError as error:
            guaranteed, limit, fault = {}, {}, str(error)
        return queues.QueueSpec(
            name=self.name,
            parent=spec.parent or None,
            guaranteed=guaranteed,
            limit=limit,
            weight=spec.weight,
            namespaces=None if spec.namespaces is None else frozenset(spec.namespaces),
            max_running=spec.max_running,
            strict_order=spec.strict_order,
            flavors=tuple(queues.Flavor(each.name, each.resource, each.node_labels) for each in spec.flavors),
            fault=fault,
        )


def _amounts(quantities: dict[str, str]) -> dict[str, int]:
    return {name: parse_quantity(name, quantity) for name, quantity in quantities.items()}
