"""Runs the scheduling cycle, and keeps its books equal to what the Dispatches say.

The cycle books a placement in memory, so that the next gang sees it, and leaves an offer. Whether the job's
step stores that offer or not, entering the job again makes the books match the hub.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

from dispatcher.api.dispatch import Reason
from dispatcher.api.settings import Settings
from dispatcher.controllers.fleet import Fleet
from dispatcher.controllers.hub import Changes
from dispatcher.controllers.quotas import Quotas
from dispatcher.cycle import Admit, Decision, Holding, Place, Preempt, QuotaTicket, Scheduler, Ticket, Wait
from dispatcher.lifecycle.placements import placement_of, reasons_of
from dispatcher.lifecycle.situation import Preemption, Ruling
from dispatcher.planning.cluster import Cluster
from dispatcher.planning.demand import Demand
from dispatcher.planning.placeholders import sharing_placeholders
from dispatcher.planning.plan import Obstacle, Plan
from dispatcher.telemetry import Telemetry
from jobkinds.resources import Resources

log = logging.getLogger(__name__)

_NO_RULING = Ruling()
# Short cycles let the watches and the Lease have the loop in between.
_TURNS, _CYCLE_SECONDS, _MEMBERS_A_CYCLE = 1000, 0.02, 4


@dataclass(slots=True)
class _Account:
    holding: Holding | None = None
    ticket: Ticket | QuotaTicket | None = None
    job_digest: str = ""
    ruling: Ruling = _NO_RULING
    bookings: dict[str, tuple[Cluster, Plan]] = field(default_factory=dict)


class Scheduling:
    def __init__(self, fleet: Fleet, quotas: Quotas, telemetry: Telemetry, settings: Settings) -> None:
        self.scheduler = Scheduler(fleet.clusters)
        self.ruled = Changes[str]()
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

    def ruling(self, owner: str) -> Ruling:
        account = self._accounts.get(owner)
        return account.ruling if account else _NO_RULING

    def settle(self, owner: str, ruling: Ruling) -> None:
        """The ruling has been dealt with. One that came since then stays."""
        if (account := self._accounts.get(owner)) and account.ruling is ruling:
            account.ruling = _NO_RULING

    def holds(self, owner: str) -> bool:
        return owner in self._accounts and self._accounts[owner].holding is not None

    def holders(self) -> list[str]:
        """The jobs that are charged for room on a member."""
        return [owner for owner, each in self._accounts.items() if each.holding and each.holding.plan]

    def grant(self, owner: str, extra: Resources) -> bool:
        granted = self.holds(owner) and self.scheduler.grant(owner, extra)
        if granted:
            self._accounts[owner].holding = _CHARGED
        return granted

    def enter(
        self,
        owner: str,
        holding: Holding | None,
        ticket: Ticket | QuotaTicket | None,
        bookings: Mapping[str, tuple[Demand | None, Plan]] | None = None,
        job_digest: str = "",
    ) -> None:
        """States all that a job holds, wants and has booked."""
        account = self._accounts.setdefault(owner, _Account())
        if account.ruling.offer or account.ruling.admitted:
            return
        self._book(account, bookings or {})
        if holding is not account.holding and holding != account.holding:
            self.scheduler.hold(holding) if holding else self.scheduler.release(owner)
            self._due.set()
        if ticket != account.ticket:
            self.scheduler.want(ticket) if ticket else self.scheduler.unwant(owner)
            self._due.set()
        account.holding, account.ticket, account.job_digest = holding, ticket, job_digest
        if not (holding or ticket or account.bookings):
            del self._accounts[owner]

    def forget(self, owner: str) -> None:
        self.settle(owner, self.ruling(owner))
        self.enter(owner, None, None)

    def prepare(self) -> None:
        if self._queues_changed:
            self._queues_changed = False
            self.scheduler.set_queues(self._quotas.specs)

    async def run(self) -> None:
        while True:
            self._due.clear()
            try:
                for _ in self.scheduler.groundwork():
                    await asyncio.sleep(0)
                self._cycle(time.time())
            except Exception:
                log.exception("A scheduling cycle failed")
                await asyncio.sleep(1)
            if self.pending:
                await asyncio.sleep(0)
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
                account.ruling = self._rule(account, decision, now)
                self.ruled(None, decision.key)
        if decisions:
            self._telemetry.cycle_took(time.time() - now)

    def _rule(self, account: _Account, decision: Decision, now: float) -> Ruling:
        ticket = account.ticket
        match decision:
            case Wait(_, obstacles):
                return replace(account.ruling, obstacles=self._reasons_of(obstacles))
            case Preempt(_, by, message):
                account.holding = _CHARGED
                return replace(account.ruling, preemption=Preemption(by, message))
            case Admit():
                account.holding, account.ticket = _CHARGED, None
                return Ruling(admitted=True)
            case Place(_, plan):
                assert isinstance(ticket, Ticket)
                demand, account.holding, account.ticket = ticket.demand, _CHARGED, None
                account.bookings[demand.placement] = self._fleet.clusters[plan.cluster], plan
                gang = demand.gang_on(plan.cluster)
                if self._settings.share_placeholders:
                    plan = sharing_placeholders(plan, gang, self._fleet.clusters[plan.cluster])
                offer = placement_of(
                    plan,
                    gang,
                    serial=demand.serial,
                    job_digest=account.job_digest,
                    priority=demand.priority,
                    now=now,
                )
                return replace(account.ruling, offer=offer, obstacles=())

    def _reasons_of(self, obstacles: tuple[Obstacle, ...]) -> tuple[Reason, ...]:
        """A whole line of jobs is told the same, one after another."""
        if obstacles != self._last_told[0]:
            self._last_told = obstacles, reasons_of(obstacles)
        return self._last_told[1]

    def _book(self, account: _Account, wanted: Mapping[str, tuple[Demand | None, Plan]]) -> None:
        for key in account.bookings.keys() - wanted.keys():
            cluster, _ = account.bookings.pop(key)
            if cluster.unbook(key):
                self._on_room(cluster.name)
        for key, (demand, plan) in wanted.items():
            # A Cluster is made anew when credentials change, and an autoscaled plan learns its nodes late.
            current = self._fleet.clusters.get(plan.cluster)
            if current and account.bookings.get(key) != (current, plan):
                current.book(key, demand, plan)
                account.bookings[key] = current, plan

    def _on_room(self, cluster: str) -> None:
        self._roomier[cluster] = None
        self._due.set()

    def _on_queues(self, _: object) -> None:
        self._queues_changed = True
        self._due.set()


_CHARGED = Holding("", "", "", 0, 0, 0)
"""Stands for what the cycle itself charged. It equals no real holding, so the next one is entered."""
