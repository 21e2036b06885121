"""Runs the scheduling cycle, and keeps its books equal to what the Dispatches say.

The cycle books a placement in memory, so that the next gang sees it, and leaves an offer. Whether the job's
step stores that offer or not, entering the job again makes the books match the hub.
"""

import asyncio
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

from dispatcher.api.dispatch import Placement, Reason
from dispatcher.api.settings import Settings
from dispatcher.controllers.event_source import EventSource
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.queues.config import QueueConfig
from dispatcher.cycle import (
    Admit,
    AnyTicket,
    Decision,
    Failed,
    Holding,
    Place,
    Preempt,
    Scheduler,
    Ticket,
    Wait,
)
from dispatcher.kube.health import Scope, current_health
from dispatcher.lifecycle.actions import Action
from dispatcher.lifecycle.observe.snapshot import JobOnMember, Preemption, SchedulingResult
from dispatcher.lifecycle.placements import placement_of, reasons_of
from dispatcher.lifecycle.reservation.placeholders import sharing_placeholders
from dispatcher.lifecycle.scheduling.accounting import Grants
from dispatcher.lifecycle.scheduling.grants import PodGrants
from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Obstacle, Plan
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.telemetry import Telemetry
from queues.reasons import PLANNING_FAILED

_NO_RULING = SchedulingResult()
# Short cycles let the watches and the Lease have the loop in between.
_TURNS, _CYCLE_SECONDS, _MEMBERS_A_CYCLE = 1000, 0.02, 4
_SLOW_CYCLE_SECONDS, _LONGEST_REST = 0.25, 2
_RETRY_SECONDS = 30
_PLANNING = "planning"


@dataclass(slots=True)
class _Account:
    holdings: dict[str, Holding] = field(default_factory=dict)
    ticket: AnyTicket | None = None
    job_digest: str = ""
    ruling: SchedulingResult = _NO_RULING
    bookings: dict[str, tuple[Cluster, Plan]] = field(default_factory=dict)
    consent: PodGrants | None = None
    retry: asyncio.TimerHandle | None = None
    """Set while it is set aside after a failure."""
    retry_due: bool = False


class SchedulerLoop:
    def __init__(
        self, fleet: MemberManager, quotas: QueueConfig, telemetry: Telemetry, settings: Settings
    ) -> None:
        self.scheduler = Scheduler(fleet.clusters)
        self.ruled = EventSource[str]()
        self.charged = EventSource[str]()
        """What this job or QueueUnit holds has changed."""
        self._fleet, self._quotas, self._telemetry, self._settings = fleet, quotas, telemetry, settings
        self._accounts: dict[str, _Account] = {}
        self._due = asyncio.Event()
        self._queues_changed = True
        self._roomier: dict[str, None] = {}
        """The members whose change of room the scheduler has yet to hear of."""
        self._last_told: tuple[tuple[Obstacle, ...], tuple[Reason, ...]] = (), ()
        fleet.room_changed.listen(self._on_room)
        quotas.changed.listen(self._on_queues)

    @property
    def pending(self) -> bool:
        return bool(self._roomier) or self.scheduler.pending

    def ruling(self, owner: str) -> SchedulingResult:
        account = self._accounts.get(owner)
        return account.ruling if account else _NO_RULING

    def settle(self, owner: str, ruling: SchedulingResult) -> None:
        """The ruling has been dealt with. One that came since then stays."""
        if (account := self._accounts.get(owner)) and account.ruling is ruling:
            account.ruling = _NO_RULING

    def holds(self, owner: str) -> bool:
        return owner in self._accounts and owner in self._accounts[owner].holdings

    def holders(self) -> list[str]:
        """The jobs that are charged for room on a member."""
        accounts = self._accounts.items()
        return [owner for owner, each in accounts if owner in each.holdings and each.holdings[owner].plan]

    def grants(self, owner: str, placement: Placement | None, sites: Mapping[str, JobOnMember]) -> Grants:
        """Those that the job's holdings must still count."""
        account = self._accounts.get(owner)
        if account is None or account.consent is None:
            return {}
        account.consent.keep_only(sites[placement.cluster].pods_of(placement) if placement else [])
        return account.consent.grants

    def held_back(self, owner: str) -> str:
        account = self._accounts.get(owner)
        return account.consent.gated_reason if account and account.consent else ""

    def consented(
        self, owner: str, placement: Placement, site: JobOnMember, actions: list[Action]
    ) -> list[Action]:
        """For a job that was just entered: the actions, less the releases that its queue refuses."""
        self.prepare()
        account = self._accounts[owner]
        consent = account.consent = account.consent or PodGrants()
        granted = len(consent.grants)
        allowed = consent.filter(self.scheduler, owner, placement, site, actions)
        if len(consent.grants) > granted:
            account.holdings[owner], cluster = _CHARGED, self._fleet.clusters[placement.cluster]
            account.bookings |= {key: (cluster, plan) for key, (_, plan) in consent.bookings.items()}
        if self.scheduler.pending:
            self._due.set()
        return allowed

    def enter(
        self,
        owner: str,
        holdings: Iterable[Holding],
        ticket: AnyTicket | None,
        bookings: Mapping[str, tuple[Demand | None, Plan]] | None = None,
        job_digest: str = "",
    ) -> None:
        """States all that a job holds, wants and has booked."""
        account = self._accounts.setdefault(owner, _Account())
        if account.ruling.offer or account.ruling.admitted:
            return
        held = {each.key: each for each in holdings}
        if (preemption := account.ruling.preemption) and owner in held:
            held[owner] = replace(held[owner], stopping=True, preempted_by=preemption.by)
        self._book(account, {**(bookings or {}), **(account.consent.bookings if account.consent else {})})
        self._hold(owner, account, held)
        if ticket != account.ticket or account.retry_due:
            self.scheduler.want(ticket) if ticket else self.scheduler.unwant(owner)
            self._due.set()
        account.ticket, account.job_digest, account.retry_due = ticket, job_digest, False
        if not (held or ticket or account.bookings):
            del self._accounts[owner]
            current_health().recover((_PLANNING, owner))

    def forget(self, owner: str) -> None:
        if account := self._accounts.get(owner):
            account.ruling, account.consent = _NO_RULING, None
            self.enter(owner, (), None)

    def prepare(self) -> None:
        if self._queues_changed:
            self._queues_changed = False
            self.scheduler.set_queues(self._quotas.specs)

    async def run(self) -> None:
        while True:
            self._due.clear()
            for _ in self.scheduler.groundwork():
                await asyncio.sleep(0)
            self._cycle(began := time.time())
            if self.pending:
                # One job's planning can't be interrupted, so a row of slow ones gets half of the loop's time.
                took = time.time() - began
                await asyncio.sleep(min(took, _LONGEST_REST) if took > _SLOW_CYCLE_SECONDS else 0)
                continue
            wake_at = self.scheduler.wake_at
            with suppress(TimeoutError):
                async with asyncio.timeout(None if wake_at is None else max(wake_at - time.time(), 0.01)):
                    await self._due.wait()

    def _cycle(self, now: float) -> None:
        self.prepare()
        for name in list(islice(self._roomier, _MEMBERS_A_CYCLE)):
            del self._roomier[name]
            self.scheduler.room_changed(name)
        # Timed from the first turn, or putting a thousand lines in order would leave time for only one.
        began = cache(time.monotonic)
        decisions = self.scheduler.cycle(now, _TURNS, lambda: began() + _CYCLE_SECONDS < time.monotonic())
        for decision in decisions:
            if account := self._accounts.get(decision.key):
                self._take(account, decision, now)
        if decisions:
            self._telemetry.cycle_took(time.time() - now)

    def _take(self, account: _Account, decision: Decision, now: float) -> None:
        owner = decision.key
        if isinstance(decision, Failed):
            self._report(owner, account, decision.error)
            return
        try:
            account.ruling = self._rule(account, decision, now)
        except Exception as error:
            if isinstance(decision, Place):
                self._take_back(owner, account)
            if account.ticket:
                self.scheduler.set_aside(account.ticket, error)
        else:
            if all(each.code != PLANNING_FAILED for each in account.ruling.obstacles):
                current_health().recover((_PLANNING, owner))
            self.ruled.emit(owner)

    def _rule(
        self, account: _Account, decision: Wait | Preempt | Admit | Place, now: float
    ) -> SchedulingResult:
        """It changes the account only once nothing more can fail."""
        ticket = account.ticket
        match decision:
            case Wait(_, obstacles):
                return replace(account.ruling, obstacles=self._reasons_of(obstacles))
            case Preempt(owner, by, message):
                account.holdings[owner] = _CHARGED
                return replace(account.ruling, preemption=Preemption(by, message))
            case Admit(owner):
                account.holdings[owner], account.ticket = _CHARGED, None
                return SchedulingResult(admitted=True)
            case Place(owner, plan):
                assert isinstance(ticket, Ticket)
                demand, cluster = ticket.demand, self._fleet.clusters[plan.cluster]
                account.bookings[demand.placement] = cluster, plan
                gang = demand.gang_on(plan.cluster)
                if self._settings.share_placeholders:
                    plan = sharing_placeholders(plan, gang, cluster)
                if gang.unholdable:
                    # Its pods may get no gate, and then only their template can keep them off a flavor.
                    plan = self.scheduler.confined(plan, ticket.queue)
                offer = placement_of(
                    plan,
                    gang,
                    serial=demand.serial,
                    job_digest=account.job_digest,
                    priority=demand.priority,
                    now=now,
                    limited=self.scheduler.is_limited(ticket.queue),
                )
                account.holdings[owner], account.ticket = _CHARGED, None
                return replace(account.ruling, offer=offer, queue=ticket.queue, obstacles=())

    def _take_back(self, owner: str, account: _Account) -> None:
        """What the cycle charged and booked for a placement that can't be offered."""
        before = account.holdings.get(owner)
        if before is None:
            self.scheduler.release(owner)
        elif before is not _CHARGED:
            self.scheduler.hold(before)
        if isinstance(account.ticket, Ticket):
            self._unbook(account, account.ticket.demand.placement)

    def _report(self, owner: str, account: _Account, error: Exception) -> None:
        ticket = account.ticket
        job = f"{ticket.demand.namespace}/{ticket.demand.name}" if isinstance(ticket, Ticket) else owner
        current_health().fail((_PLANNING, owner), Scope.OBJECT, f"the planning of {job}", error)
        if ticket and account.retry is None:
            account.retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._retry, owner, account)

    def _retry(self, owner: str, account: _Account) -> None:
        account.retry, account.retry_due = None, True
        self.ruled.emit(owner)

    def _hold(self, owner: str, account: _Account, held: dict[str, Holding]) -> None:
        if held == account.holdings:
            return
        for key in account.holdings.keys() - held.keys():
            self.scheduler.release(key)
        for key, holding in held.items():
            if holding != account.holdings.get(key):
                self.scheduler.hold(holding)
        account.holdings = held
        self._due.set()
        self.charged.emit(owner)

    def _unbook(self, account: _Account, key: str) -> None:
        cluster, _ = account.bookings.pop(key)
        if cluster.forget(key):
            self._on_room(cluster.name)

    def _reasons_of(self, obstacles: tuple[Obstacle, ...]) -> tuple[Reason, ...]:
        """A whole line of jobs is told the same, one after another."""
        if obstacles != self._last_told[0]:
            self._last_told = obstacles, reasons_of(obstacles)
        return self._last_told[1]

    def _book(self, account: _Account, wanted: Mapping[str, tuple[Demand | None, Plan]]) -> None:
        for key in account.bookings.keys() - wanted.keys():
            self._unbook(account, key)
        for key, (demand, plan) in wanted.items():
            # A Cluster is made anew when credentials change, and an autoscaled plan learns its nodes late.
            current = self._fleet.clusters.get(plan.cluster)
            if current and account.bookings.get(key) != (current, plan):
                current.assume(key, demand, plan)
                account.bookings[key] = current, plan

    def _on_room(self, cluster: str) -> None:
        self._roomier[cluster] = None
        self._due.set()

    def _on_queues(self, _: object) -> None:
        self._queues_changed = True
        self._due.set()


_CHARGED = Holding("", "", "", 0, 0, 0)
"""Stands for what the cycle itself charged. It equals no real holding, so the next one is entered."""
