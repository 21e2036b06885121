"""Who may open streams to which pod, and how many may be open.

A session is one person's use of one pod. It begins with a Query, which the hub's RBAC has let through, and
lapses unless further Queries confirm it. Each stream takes one of its tickets.
"""

import secrets
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from dispatcher.api.settings import StreamSettings
from dispatcher.query.objects import Refused
from dispatcher.sharing import FairSlots
from dispatcher.streams.protocol import (
    EXEC,
    MISSED_CONFIRMATIONS,
    StreamKind,
    StreamRefusal,
    StreamRefused,
    StreamRequest,
)
from dispatcher.streams.targets import StreamTarget

_MOST_TICKETS = 256
_OLDEST_QUERY_SECONDS = 60
_EVENT_SECONDS = 600
"""A forward that is in use gets an Event this often, since Events expire."""


@dataclass(slots=True)
class _Ticket:
    expires: float
    used: bool = False


@dataclass(eq=False, repr=False)
class StreamSession:
    kind: StreamKind
    user: str
    target: StreamTarget
    ports: tuple[int, ...]
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    expires: float = 0
    tickets: OrderedDict[str, _Ticket] = field(default_factory=OrderedDict)
    recorded_at: dict[int | None, float] = field(default_factory=dict)
    """When each port last got an Event."""

    def needs_event(self, port: int | None, now: float) -> bool:
        """Each command gets one. A web page makes many connections, so those share theirs."""
        last = self.recorded_at.get(port)
        return self.kind is EXEC or last is None or now - last > _EVENT_SECONDS


def require_fresh_query(created: float, now: float) -> None:
    """Raises Refused. A Query may have waited for a controller, and its asker's right been taken since."""
    if (age := now - created) > _OLDEST_QUERY_SECONDS:
        remedy = "try again, and if this lasts, set the clocks of the hub and its controller"
        raise Refused(f"the request is stale, having been made {age:.0f} s ago; {remedy}")


class StreamSessions:
    """They are only in memory, so no ticket outlasts the controller that issued it."""

    def __init__(self, settings: StreamSettings) -> None:
        self._settings = settings
        self._sessions = OrderedDict[str, StreamSession]()
        """The next to lapse is first."""
        self._slots = FairSlots[str](settings.total)
        self.open_streams = Counter[str]()
        """By namespace."""

    def find(self, id: str, kind: StreamKind, user: str, namespace: str, now: float) -> StreamSession | None:
        """Only if it is that person's, and for what their right has just been checked."""
        session = self._live(id, now)
        theirs = session and (session.kind, session.user, session.target.namespace) == (kind, user, namespace)
        return session if theirs else None

    def confirm(self, session: StreamSession, tickets: int, now: float) -> list[str]:
        """Begins or extends the session, and returns that many new tickets."""
        seconds = self._settings.confirm_seconds
        session.expires = now + MISSED_CONFIRMATIONS * seconds
        self._sessions[session.id] = session
        self._sessions.move_to_end(session.id)
        while next(iter(self._sessions.values())).expires <= now:
            self._sessions.popitem(last=False)
        issued = [f"{session.id}.{secrets.token_hex(16)}" for _ in range(tickets)]
        session.tickets.update((each, _Ticket(now + seconds)) for each in issued)
        while len(session.tickets) > _MOST_TICKETS:
            session.tickets.popitem(last=False)
        return issued

    def redeem(self, request: StreamRequest, now: float) -> StreamSession:
        """Uses up the ticket, and takes a slot until `release`. Raises StreamRefused, and does neither."""
        session = self._live(request.ticket.partition(".")[0], now)
        if session is None or (ticket := session.tickets.get(request.ticket)) is None:
            why = "it is too old, or the controller has restarted since"
            raise StreamRefused(StreamRefusal.UNKNOWN_TICKET, f"the request's ticket is unknown: {why}")
        if ticket.used:
            raise StreamRefused(StreamRefusal.USED_TICKET, "the request's ticket has been used already")
        if ticket.expires <= now:
            message = f"the request is stale: a ticket is good for {self._settings.confirm_seconds:g} s"
            raise StreamRefused(StreamRefusal.STALE_TICKET, message)
        _require_covered(request, session)
        self._take_slot(request.ticket, session.target.namespace)
        ticket.used = True
        return session

    def release(self, request: StreamRequest, session: StreamSession) -> None:
        self._slots.release(request.ticket)
        self.open_streams -= Counter([session.target.namespace])

    def _live(self, id: str, now: float) -> StreamSession | None:
        session = self._sessions.get(id)
        return session if session and session.expires > now else None

    def _take_slot(self, ticket: str, namespace: str) -> None:
        if self.open_streams[namespace] >= (most := self._settings.per_namespace):
            message = f"the namespace {namespace} has {most} open streams, which is the most; end some"
            raise StreamRefused(StreamRefusal.TOO_MANY, message)
        self._slots.request(ticket, namespace)
        if self._slots.grant() is None:
            self._slots.release(ticket)
            message = f"the controller has all the streams that it takes, and {namespace} has its share"
            raise StreamRefused(StreamRefusal.TOO_MANY, message)
        self.open_streams[namespace] += 1


def _require_covered(request: StreamRequest, session: StreamSession) -> None:
    if session.kind is EXEC:
        covered, what = request.command and not request.port, "a command"
    else:
        covered, what = request.port in session.ports and not request.command, "the ports that were asked for"
    if not covered:
        raise StreamRefused(StreamRefusal.BAD_REQUEST, f"the request's ticket is only for {what}")
