"""What the controller answers. These are also the shapes of `-o json`."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import Field, FiniteFloat

from dispatcher.api.base import Model, Time
from dispatcher.api.dispatch import Reason
from dispatcher.api.enums import GangMode
from dispatcher.api.kept_log import LogSource
from dispatcher.api.node_history import PastFault
from dispatcher.warnings.model import JobWarning
from jobkinds.gang import Json

NodeState = Literal["Ready", "Cordoned", "NotReady", "Reclaiming"]
Result = Literal["ok", "warning", "problem", "skipped"]


class Fit(Model):
    """Whether one member has room for a gang now."""

    cluster: str
    fits: bool
    obstacle: Reason | None = None
    mode: GangMode | None = None
    nodes: int = 0
    note: str | None = None
    """What the fit depends on, such as preemption, or why the mode isn't the one asked for."""


class Outlook(Model):
    """Why a job waits, where it would fit, and its place in line."""

    queue: str = ""
    obstacles: tuple[Reason, ...] = ()
    """The job's own obstacles and its queue's. The members' are in `members`."""
    members: tuple[Fit, ...] = ()
    position: int | None = None
    """The job's place in its queue, from 1."""
    ahead: tuple[str, ...] = ()
    """The nearest jobs ahead, as far as the asker may see them."""
    estimated_start: Time | None = None
    """Absent when unknown."""
    warnings: tuple[JobWarning, ...] = ()

    @property
    def never(self) -> bool:
        """Whether the job can't run however long it waits."""
        nowhere = all(fit.obstacle and fit.obstacle.permanent for fit in self.members)
        return nowhere or any(reason.permanent for reason in self.obstacles)


class PlaceInLine(NamedTuple):
    namespace: str
    dispatch: str
    rank: int
    """Among its queue's jobs in the answer, from 0."""
    position: int | None
    """As in its Outlook. Only the first few have one."""


class LogCursor(Model):
    """A position in a pod's log, just after the last line read."""

    pod_uid: str
    time: str = ""
    """The latest of the kubelet's stamps so far."""
    repeats: int = 0
    """How many lines have been read, from the first with that stamp on."""
    checksum: int | None = None
    """Of the last line."""
    tail: int | None = Field(None, ge=0)
    """If nothing has been read, it begins this many lines from the end."""
    restarts: int | None = None
    """The pod's, when its log was last opened."""
    created: FiniteFloat = 0
    done: bool = False


class LogPlace(Model):
    """How far a reader has come. The asker hands it back, so any controller can go on from there."""

    job: str = ""
    """Its UID."""
    attempt: int | None = None
    began: str = ""
    """With `horizon`, a point in the order of the pods' creation. This is the newest at the first page."""
    horizon: str = ""
    cursors: tuple[LogCursor, ...] = ()


class PageSource(LogSource):
    cluster: str
    kept: bool = False
    """Its lines come from the tail that the hub has kept."""


class LogPage(Model):
    """Lines of one attempt and, unless all pods were asked for, of one pod."""

    lines: tuple[str, ...] = ()
    times: tuple[str, ...] = ()
    origins: tuple[int, ...] = ()
    """For each line, its index in `sources`."""
    sources: tuple[PageSource, ...] = ()
    """Also those whose logs have just ended with no more lines."""
    attempt: int | None = None
    place: LogPlace | None = None
    """The controllers of earlier releases give none, but `pod`, `cluster` and `cursor`."""
    pod: str | None = None
    cluster: str | None = None
    cursor: LogCursor | None = None
    more: bool = False
    """The next page is ready."""
    finished: bool = False
    """Nothing follows this page."""
    waiting: str | None = None
    """Why there is no log to read now."""
    notes: tuple[str, ...] = ()


class Listing(Model):
    """Objects of one kind on one member, with the columns that its API server gives kubectl."""

    cluster: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    items: tuple[Json, ...] = ()
    error: str | None = None


class Relocation(Model):
    """Where a job would go if its member were drained now."""

    namespace: str
    job: str
    to: str | None = None
    obstacles: tuple[Reason, ...] = ()


class NodeGpus(Model):
    cluster: str
    name: str
    total: int
    used: int
    """By running pods, whoever's they are."""
    reserved: int
    """Held for gangs that are about to start."""
    state: NodeState
    spot: bool = False
    zone: str | None = None

    @property
    def free(self) -> int:
        return max(0, self.total - self.used - self.reserved)


class NodeReport(Model):
    """A node's health, and what is remembered of it."""

    cluster: str
    name: str
    state: str
    """The first to hold of Unknown, Absent, Faulty, NotReady, Reclaiming, Cordoned, Rested and Suspect. If
    none does, Ready."""
    reason: str | None = None
    cordoned: bool = False
    """By `dispatcher cordon`."""
    taken_last: bool = False
    gpus: int = 0
    """Those that are allocatable."""
    faults: tuple[PastFault, ...] = ()
    failed_jobs: int = 0
    """The different jobs that have failed there since one last succeeded."""
    rested_until: Time | None = None


class NodeReports(Model):
    nodes: tuple[NodeReport, ...] = ()
    omitted: int = 0


class Finding(Model):
    """The result of one of `doctor`'s checks."""

    check: str
    subject: str
    """`hub`, `fleet` or a member."""
    result: Result
    message: str
    remedy: str | None = None


class DoctorCheck(NamedTuple):
    """One check of one subject, which makes that check's findings."""

    name: str
    subject: str

    def finding(self, result: Result, message: str, remedy: str | None = None) -> Finding:
        return Finding(check=self.name, subject=self.subject, result=result, message=message, remedy=remedy)

    def problem(self, message: str, remedy: str | None = None) -> Finding:
        return self.finding("problem", message, remedy)

    def or_ok(self, found: Iterable[Finding], all_well: str) -> list[Finding]:
        return list(found) or [self.finding("ok", all_well)]


class UsageSum(NamedTuple):
    """A list and no mapping, so that thousands fit in one answer."""

    names: tuple[str, ...]
    gpu_hours: float
    lost_gpu_hours: float
    cost: float | None
    unpriced_gpu_hours: float


class UsageAnswer(Model):
    sums: tuple[UsageSum, ...]
    notes: tuple[str, ...] = ()
    began: Time
    periods: tuple[tuple[float, ...], ...] | None = None
    """If the question has `edges`: for each of the sums, its GPU-hours in each period."""


class StreamPod(Model):
    name: str
    cluster: str
    attempt: int


class StreamGrant(Model):
    """Either a pod, with tickets for streams to it, or why there is none."""

    job: str = ""
    pod: StreamPod | None = None
    session: str = ""
    tickets: tuple[str, ...] = Field((), repr=False)
    confirm_seconds: float
    """How soon to ask again."""
    waiting: str | None = None
    finished: bool = False
    """There never will be one."""
