"""MemberCluster: a cluster that runs our jobs."""

from enum import StrEnum

from pydantic import Field

from dispatcher.api.autoscaling import Autoscaling as Autoscaling
from dispatcher.api.base import AGE, Column, Condition, HubObject, Model, Quantity, Taint, Time
from dispatcher.api.enums import GangMode
from dispatcher.api.placement import Placement

KUBECONFIG_KEY = "kubeconfig"
DEGRADED = "Degraded"
"""The condition that tells of crashed tasks, unwatched kinds and skipped objects."""


class Contact(StrEnum):
    """Whether a member answers: the reason of its Ready condition."""

    CONNECTING = "Connecting"
    CONNECTED = "Connected"
    SILENT = "Unreachable"
    REFUSED = "BadCredentials"
    DUPLICATE = "Duplicate"


class SecretRef(Model):
    name: str = Field(min_length=1)
    """A Secret in the system namespace, with the key `kubeconfig`."""


class NodeOverride(Model):
    """What a person has said of one node. The member's own Node is never edited."""

    cordoned: bool = False
    """None of our new work goes there."""
    uncordoned_at: Time | None = None
    """Each new value ends the node's rest."""
    forget: bool = False
    """Its faults from before then no longer count."""


class MemberClusterSpec(Model):
    secret_ref: SecretRef
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    """No new work goes here."""
    drain: bool = False
    """Its jobs leave, each once there is room for it elsewhere."""
    hold_until: Time | None = None
    """Until then, its silence moves no job."""
    confirmed_lost_at: Time | None = None
    """When a person vouched that nothing runs here. It counts for that one silence."""
    autoscaling: Autoscaling | None = None
    """It adds nodes for pending pods, so it is tried, last, even when it has no room."""
    gang_mode: GangMode | None = None
    """With Check, no job's room is held here, as where the operators hand every job to a gang scheduler."""
    copy_roles: bool = False
    """The Roles bound to a job's ServiceAccount travel with it, as a Spark driver needs."""
    distribute: bool = False
    """Its credentials have the wide rights that placement policies need."""
    streams: bool = False
    """`exec` and `port-forward` may reach its pods."""
    requests_per_second: float | None = Field(None, gt=0)
    """The most that we send to its API server."""
    nodes: dict[str, NodeOverride] = {}
    """By name."""


class Leftover(Model):
    """A deleted job's last attempt, which its queue is charged for until the pods are gone."""

    owner: str
    queue: str
    placement: Placement


class MemberClusterStatus(Model):
    conditions: tuple[Condition, ...] = ()
    last_contact: Time | None = None
    """Renewed every minute, and exact while it is silent."""
    silent_since: Time | None = None
    version: str | None = None
    kinds: tuple[str, ...] = ()
    """The job kinds that it serves, as `apiVersion/Kind`."""
    capacity: dict[str, Quantity] = {}
    free: dict[str, Quantity] = {}
    nodes: int = 0
    free_nodes: int = 0
    """Nodes that are wholly free."""
    orphans: tuple[str, ...] = ()
    """Running copies of ours that no Dispatch accounts for, as `Kind namespace/name`. They are left alone."""
    unwanted: tuple[str, ...] = ()
    """The UIDs of deleted jobs whose Dispatch had to go before this member could be cleaned."""
    leftovers: tuple[Leftover, ...] = ()
    """Those of them that were placed here."""


class MemberCluster(HubObject):
    """A cluster that runs the hub's jobs."""

    plural = "memberclusters"
    short_names = ("mc",)
    columns = (
        Column(name="Ready", json_path='.status.conditions[?(@.type=="Ready")].status'),
        Column(name="Reason", json_path='.status.conditions[?(@.type=="Ready")].reason'),
        Column(name="Cordoned", json_path=".spec.unschedulable", type="boolean"),
        Column(name="Nodes", json_path=".status.nodes", type="integer"),
        Column(name="Free-Nodes", json_path=".status.freeNodes", type="integer"),
        Column(name="Version", json_path=".status.version", priority=1),
        AGE,
    )

    kind: str = "MemberCluster"
    spec: MemberClusterSpec
    status: MemberClusterStatus = MemberClusterStatus()

    @property
    def ready(self) -> Condition | None:
        return self.condition("Ready")

    def condition(self, name: str) -> Condition | None:
        return next((each for each in self.status.conditions if each.type == name), None)
