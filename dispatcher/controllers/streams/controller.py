"""Answers requests for streams with tickets, and opens a stream for each ticket that comes back."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from time import monotonic
from weakref import WeakValueDictionary

from dispatcher.api.base import epoch
from dispatcher.api.settings import StreamSettings
from dispatcher.controllers.events import EventRecorder, job_reference
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.streams.leader_label import keep_leader_label
from dispatcher.controllers.streams.pods import TargetPods
from dispatcher.controllers.streams.relay import StreamRelay
from dispatcher.kube.errors import ApiError
from dispatcher.kube.limiter import current_tenant
from dispatcher.kube.websocket import WebSocket
from dispatcher.query.answers import StreamGrant, StreamPod
from dispatcher.query.objects import NEW_JOB_SECONDS, Query, Refused
from dispatcher.query.questions import StreamQuestion
from dispatcher.streams.pacing import StreamPacer
from dispatcher.streams.protocol import EXEC, STREAM_KINDS, StreamRefusal, StreamRefused, StreamRequest
from dispatcher.streams.sessions import StreamSession, StreamSessions, require_fresh_query
from dispatcher.streams.targets import NotRunning, StreamTarget

log = logging.getLogger(__name__)

_STOPPING_SECONDS = 1
"""How long open streams may delay the hand-over to a standby."""


class StreamController:
    def __init__(
        self, hub: HubCache, fleet: MemberManager, events: EventRecorder, settings: StreamSettings, pod: str
    ) -> None:
        self.sessions = StreamSessions(settings)
        self._hub, self._events, self._settings, self._own_pod = hub, events, settings, pod
        self._pods = TargetPods(hub, fleet, settings.confirm_seconds)
        self._pacer = StreamPacer(settings.bytes_per_second)
        self._pacing = WeakValueDictionary[str, asyncio.Lock]()
        self._recording = WeakValueDictionary[str, asyncio.Lock]()
        self._stopping = False

    async def run(self) -> None:
        """Has the hub send streams here, and tells the open ones when this process stops leading."""
        try:
            await keep_leader_label(self._hub.api, self._own_pod)
        except asyncio.CancelledError:
            self._stopping, deadline = True, monotonic() + _STOPPING_SECONDS
            while self.sessions.open_streams and monotonic() < deadline:
                await asyncio.sleep(0.02)
            raise

    async def grant(self, query: Query) -> StreamGrant:
        """Raises Refused."""
        spec, question = query.spec, StreamQuestion.model_validate(query.spec.arguments)
        kind, key = STREAM_KINDS[spec.question], (spec.namespace, question.dispatch)
        require_fresh_query(epoch(query.metadata.creation_timestamp or ""), time.time())
        if not spec.user:
            raise Refused("the request doesn't say who makes it; update the hub's CRDs, and this command")
        answer = partial(StreamGrant, confirm_seconds=self._settings.confirm_seconds)
        if not (question.job or key in self._hub.jobs):
            await asyncio.sleep(NEW_JOB_SECONDS)
        dispatch = self._hub.current_dispatch(key)
        if dispatch is None or question.job not in ("", dispatch.spec.job.uid):
            gone = bool(question.job) or key not in self._hub.jobs
            return answer(waiting="it has been deleted" if gone else "it isn't dispatched", finished=gone)
        answer = partial(answer, job=dispatch.spec.job.uid)
        if dispatch.status.phase.finished:
            return answer(waiting=f"it has {dispatch.status.phase}", finished=True)
        session = self.sessions.find(question.session, kind, spec.user, spec.namespace, monotonic())
        if session is None or self._pods.why_gone(session.target):
            try:
                target = await self._pods.find(question, dispatch)
            except NotRunning as error:
                return answer(waiting=str(error))
            session = StreamSession(kind, spec.user, target, question.ports)
        tickets, target = self.sessions.confirm(session, question.tickets, monotonic()), session.target
        pod = StreamPod(name=target.pod, cluster=target.cluster, attempt=target.attempt)
        return answer(pod=pod, session=session.id, tickets=tickets)

    @asynccontextmanager
    async def open(
        self, request: StreamRequest, protocols: Sequence[str]
    ) -> AsyncIterator[tuple[StreamSession, WebSocket]]:
        """Connects to the ticket's pod, in one of the client's protocols. Raises StreamRefused."""
        session = self.sessions.redeem(request, monotonic())
        try:
            kind, target = session.kind, session.target
            current_tenant.set((target.namespace, kind.command))
            if not (common := [each for each in kind.protocols if each in protocols]):
                raise StreamRefused(StreamRefusal.BAD_REQUEST, f"{kind.command} speaks {kind.protocols[0]}")
            await self._pace(self._turn_of(target), None)
            if why := self._why_over(target):
                raise StreamRefused(StreamRefusal.UNAVAILABLE, why)
            await self._record(session, request.port)
            async with self._pods.connect(kind, target, request, common) as pod:
                yield session, pod
        finally:
            self.sessions.release(request, session)

    async def relay(self, session: StreamSession, client: WebSocket, pod: WebSocket) -> None:
        await StreamRelay(
            session,
            client,
            pod,
            idle_seconds=self._settings.idle_seconds,
            pace=partial(self._pace, self._turn_of(session.target)),
            why_over=partial(self._why_over, session.target),
        ).run()

    def _why_over(self, target: StreamTarget) -> str | None:
        return "the hub's controller is restarting" if self._stopping else self._pods.why_gone(target)

    def _turn_of(self, target: StreamTarget) -> asyncio.Lock:
        """A namespace books one message at a time, so its many streams get no more than another's one."""
        return self._pacing.setdefault(target.namespace, asyncio.Lock())

    async def _pace(self, turn: asyncio.Lock, size: int | None) -> None:
        async with turn:
            now = monotonic()
            if delay := self._pacer.delay(size, now, busy=self._events.bursts.is_fast(now)):
                await asyncio.sleep(delay)

    async def _record(self, session: StreamSession, port: int | None) -> None:
        """Nothing is opened until its Event is stored."""
        target = session.target
        async with self._recording.setdefault(session.id, asyncio.Lock()):
            if not session.needs_event(port, monotonic()):
                return
            if (job := self._hub.jobs.get((target.namespace, target.dispatch))) is None:
                raise StreamRefused(StreamRefusal.UNAVAILABLE, "the job has been deleted")
            if session.kind is EXEC:
                reason, what = "Exec", f"ran a command in the container {target.container}"
            else:
                reason, what = "PortForward", f"forwarded port {port}"
            message = f"{session.user} {what} of {target.pod} on {target.cluster}, attempt {target.attempt}"
            try:
                await self._events.record(job_reference(job), reason, message, time.time())
            except ApiError as error:
                message = f"each use must be recorded, and the hub takes no Event: {error}"
                raise StreamRefused(StreamRefusal.UNAVAILABLE, message) from None
            session.recorded_at[port] = monotonic()
            log.info("%s/%s: %s", job.namespace, job.name, message)
