"""What the Scheduler is told, and what it decides."""

from dataclasses import dataclass

from dispatcher.planning.demand import Demand
from dispatcher.planning.plan import Obstacle, Plan
from jobkinds.resources import Resources
from queues.model import Preempt


@dataclass(frozen=True, slots=True)
class Ticket:
    """A job that wants room. If it also holds some, it is getting a replacement, ahead of all new jobs."""

    demand: Demand
    queue: str
    created: float
    expected_seconds: float | None = None
    """The gang's own deadline serves when this is absent or longer."""
    recovering: bool = False
    """It lost its room to a disruption, and is first in its queue. A preempted job only keeps its age."""
    may_preempt: bool = True


@dataclass(frozen=True, slots=True)
class QuotaTicket:
    """Work that another controller runs: it wants quota and no nodes."""

    key: str
    queue: str
    namespace: str
    priority: int
    created: float
    requests: Resources


@dataclass(frozen=True, slots=True)
class Holding:
    key: str
    queue: str
    namespace: str
    priority: int
    created: float
    started: float
    expected_seconds: float | None = None
    plan: Plan | None = None
    """None for an admitted QuotaTicket, which gives `usage` and is never preempted."""
    serial: int = 0
    usage: Resources | None = None
    """What an elastic job really holds now. None means what the plan says."""
    stopping: bool = False
    preempted_by: str | None = None


@dataclass(frozen=True, slots=True)
class Place:
    """The plan is booked on its Cluster and charged, and the job no longer waits."""

    key: str
    plan: Plan


@dataclass(frozen=True, slots=True)
class Admit:
    """A QuotaTicket is charged, and no longer waits."""

    key: str


@dataclass(frozen=True, slots=True)
class Wait:
    key: str
    obstacles: tuple[Obstacle, ...]


Decision = Place | Admit | Wait | Preempt


@dataclass(frozen=True, slots=True)
class Standing:
    position: int
    """In its own queue, from 1."""
    ahead: tuple[str, ...]
    """The first few of the jobs before it."""
    estimated_start: float | None
    obstacles: tuple[Obstacle, ...]
