"""Asks the planner where jobs fit now, and remembers its refusals until the members' room changes."""

from collections.abc import Collection, Container, Hashable
from contextlib import suppress
from dataclasses import dataclass, field

from queues.fitcheck.results import Blocked, codes_of, is_job_specific, is_permanent
from queues.model import Assignment, ObstaclesByMember, PendingWorkload, Planner
from queues.reservations import BackfillReservation
from queues.spec import ResourceFlavor

MAX_IDLE_QUERIES = 1000


@dataclass(eq=False, slots=True)
class FitQuery:
    """Where does a job of this shape fit? It is also the event for which such jobs wait."""

    job: PendingWorkload
    avoid: tuple[ResourceFlavor, ...]
    refusal: ObstaclesByMember = field(default_factory=dict)


class FitCache:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self.members: list[str] = []
        self._queries: dict[tuple[Hashable, tuple[ResourceFlavor, ...]], FitQuery] = {}
        self._blocked_by_reservations: set[tuple[FitQuery, tuple[Assignment, ...]]] = set()
        self._refused_generically: set[Hashable] = set()
        """Shapes that were last refused just as their outline was. One question then serves them all."""

    def reset(self, members: list[str]) -> None:
        self.members = members
        self._queries.clear()
        self._blocked_by_reservations.clear()
        self._refused_generically.clear()

    def forget(self, job: PendingWorkload) -> None:
        self._blocked_by_reservations.clear()
        self._refused_generically.discard(job.cache_key)
        for query in self._queries.values():
            if query.job.cache_key in (job.cache_key, job.namespace_free and job.namespace_free.cache_key):
                query.refusal = {}

    def changed(self, changed: Collection[str], awaited: Container[Hashable]) -> list[FitQuery]:
        """Ask these members again the questions that are awaited. Returns those with news."""
        self._blocked_by_reservations.clear()
        members = [member for member in self.members if member in changed]
        news = []
        for key, query in list(self._queries.items()):
            old = [query.refusal.pop(member, ()) for member in members]
            if query in awaited:
                # Its lines then wake and ask for themselves, so the error lands on the job that causes it.
                with suppress(Exception):
                    self._ask(query, members)
                new = [query.refusal.get(member, ()) for member in members]
                if len(query.refusal) < len(self.members) or codes_of(new) != codes_of(old):
                    news.append(query)
            elif not query.refusal or len(self._queries) > MAX_IDLE_QUERIES:
                del self._queries[key]
        if len(self._refused_generically) > 100 * MAX_IDLE_QUERIES:
            self._refused_generically.clear()
        return news

    def possible_members(self, job: PendingWorkload) -> list[str]:
        """Those not known to be unable ever to hold it."""
        stand_in = (
            job.namespace_free if job.namespace_free and job.cache_key in self._refused_generically else job
        )
        refusal = self._query(stand_in, ()).refusal
        return [member for member in self.members if not is_permanent(refusal.get(member, ()))]

    def find(
        self,
        job: PendingWorkload,
        avoid: tuple[ResourceFlavor, ...],
        reserved: Collection[BackfillReservation],
    ) -> Assignment | Blocked:
        namespace_free = None if job.not_shareable else job.namespace_free
        if namespace_free and job.cache_key in self._refused_generically:
            generic = self._find(namespace_free, avoid, reserved)
            if isinstance(generic, Blocked) and not generic.job_specific:
                return generic
            self._refused_generically.discard(job.cache_key)
        answer = self._find(job, avoid, reserved)
        if namespace_free and isinstance(answer, Blocked) and not answer.job_specific:
            generic = self._find(namespace_free, avoid, reserved)
            if (
                isinstance(generic, Blocked)
                and self._alike(job, namespace_free, avoid)
                and not generic.job_specific
            ):
                self._refused_generically.add(job.cache_key)
                return generic
        return answer

    def _alike(
        self, job: PendingWorkload, namespace_free: PendingWorkload, avoid: tuple[ResourceFlavor, ...]
    ) -> bool:
        mine, generic = self._query(job, avoid).refusal, self._query(namespace_free, avoid).refusal
        return all(codes_of([why]) == codes_of([generic.get(member, ())]) for member, why in mine.items())

    def _query(self, job: PendingWorkload, avoid: tuple[ResourceFlavor, ...]) -> FitQuery:
        key = job.cache_key, avoid
        return self._queries.get(key) or self._queries.setdefault(key, FitQuery(job, avoid))

    def _ask(self, query: FitQuery, members: Collection[str]) -> Assignment | ObstaclesByMember:
        answer = self._planner.fit(query.job, members, avoid=query.avoid)
        if not isinstance(answer, Assignment):
            not_shareable = query.job.not_shareable
            query.refusal |= {
                member: why for member, why in answer.items() if not_shareable or not is_job_specific(why)
            }
        return answer

    def _find(
        self,
        job: PendingWorkload,
        avoid: tuple[ResourceFlavor, ...],
        reserved: Collection[BackfillReservation],
    ) -> Assignment | Blocked:
        query = self._query(job, avoid)
        if len(query.refusal) == len(self.members):
            return Blocked(refusal=query.refusal, event=query)
        query.job = job
        reserved = tuple(
            reservation
            for reservation in reserved
            if reservation.spot and reservation.spot.member not in query.refusal
        )
        taken = tuple(reservation.spot for reservation in reserved if reservation.spot)
        if (query, taken) in self._blocked_by_reservations:
            return Blocked(reserved=reserved, event=query)
        members = [member for member in self.members if member not in query.refusal]
        answer = self._ask(query, members)
        if not isinstance(answer, Assignment):
            job_specific = any(map(is_job_specific, answer.values()))
            return Blocked(refusal=query.refusal | answer, job_specific=job_specific, event=query)
        if any(map(answer.overlaps, taken)):
            answer = self._planner.fit(job, members, taken=taken, avoid=avoid)
        if isinstance(answer, Assignment):
            return answer
        job_specific = any(map(is_job_specific, answer.values()))
        if not job_specific:
            self._blocked_by_reservations.add((query, taken))
        return Blocked(reserved=reserved, job_specific=job_specific, event=query)
