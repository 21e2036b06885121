"""What the Scheduler is told, and what it decides."""

from dataclasses import dataclass, field

from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Obstacle, Plan
from dispatcher.planning.model.selectors import Labels
from jobkinds.resources import Resources
from queues.model import Failed, Preempt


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
class FailedTicket:
    """A job whose ticket couldn't be made or used. It waits, with that as its reason."""

    key: str
    queue: str
    namespace: str
    priority: int
    created: float
    error: Exception = field(compare=False)


AnyTicket = Ticket | QuotaTicket | FailedTicket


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
    """The pods that it is charged for, on their nodes. A role's pods beyond its slots have no node yet."""
    serial: int = 0
    usage: Resources | None = None
    """In place of a plan, for an admitted QuotaTicket, which is never preempted."""
    stopping: bool = False
    """It is giving its quota up."""
    preempted_by: str | None = None
    replacement: Plan | None = None
    out_of_reach: bool = False
    """Its member doesn't answer."""


@dataclass(frozen=True, slots=True)
class PodTicket:
    """A gated pod of a job that holds quota."""

    key: str
    """Its job's."""
    demand: Demand
    """Of that one pod."""
    cluster: str
    vacancy: Plan | None = None
    """What the job is already charged for it. None if the job is growing."""
    booked: bool = False
    """The vacancy's room is booked for it too."""


@dataclass(frozen=True, slots=True)
class Grant:
    """The pod may start, and is charged until its job's next Holding, which must count it."""

    plan: Plan
    avoid: tuple[Labels, ...] = ()
    """It must keep off the nodes with any of these labels, which are of flavors that it isn't charged for."""
    booking: Demand | None = None
    """Set when the plan's room is booked under this demand's placement, until the caller unbooks it."""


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


Decision = Place | Admit | Wait | Preempt | Failed


@dataclass(frozen=True, slots=True)
class Standing:
    position: int | None
    """In its own queue, from 1. None if it couldn't be worked out."""
    ahead: tuple[str, ...]
    """The first few of the jobs before it."""
    estimated_start: float | None
    obstacles: tuple[Obstacle, ...]
