"""Asks the controller for a job's pod, and opens streams to it through the hub's API server."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from time import monotonic
from typing import TypeVar

from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.client.jobs import Job
from dispatcher.client.queries import ask
from dispatcher.errors import DispatcherError
from dispatcher.kube.api import Api
from dispatcher.kube.calls import Call
from dispatcher.kube.errors import ApiError, Forbidden, NotFound, Unauthorized
from dispatcher.kube.websocket import WebSocket
from dispatcher.query.answers import StreamGrant
from dispatcher.query.questions import StreamQuestion
from dispatcher.streams import protocol
from dispatcher.streams.protocol import StreamKind, StreamRefusal, StreamRefused, StreamRequest

T = TypeVar("T")

LOST = "the connection through the hub was lost, as happens when its controller restarts"
_ROUTING_SECONDS, _RETRY_SECONDS = 5, 0.2
"""The hub takes a moment to learn of a new leader's pod."""
_OPENING_SECONDS = 60
"""The controller waits for the member meanwhile, and should be the one to say that it doesn't answer."""


class JobStreams:
    """One command's streams to one job."""

    def __init__(self, hub: HubClient, job: Job, kind: StreamKind, **which: object) -> None:
        self.hub, self.job, self._kind, self._user = hub, job, kind, hub.username()
        self.question = StreamQuestion(dispatch=names.dispatch_name(job.kind, job.name), **which)

    async def in_thread(self, call: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.hub.begin(call))

    async def ask(self, session: str = "", tickets: int = 0, *, urgent: bool = True) -> StreamGrant:
        """Proves our right, which keeps that session alive. Raises Forbidden once we have lost it."""
        question = self.question.replace(session=session, tickets=tickets)
        scope = {"namespace": self.job.namespace, "user": self._user}
        grant = await self.in_thread(
            partial(
                ask, self.hub, StreamGrant, self._kind.command, question, stop=None, urgent=urgent, **scope
            )
        )
        self.question = self.question.replace(job=self.question.job or grant.job)
        return grant

    @asynccontextmanager
    async def open(self, request: StreamRequest) -> AsyncIterator[WebSocket]:
        """Raises StreamRefused, or DispatcherError if the controller isn't reached."""
        async with AsyncExitStack() as stack:
            api = await stack.enter_async_context(await Api.of(self.hub.api.credentials))
            call, socket = Call("GET", protocol.proxy_path("stream"), timeout=_OPENING_SECONDS), None
            headers, deadline = {protocol.REQUEST_HEADER: request.header}, monotonic() + _ROUTING_SECONDS
            # A ticket works only once, so trying it again can't run a command twice.
            while socket is None:
                try:
                    socket = await stack.enter_async_context(
                        api.websocket(call, self._kind.protocols, headers)
                    )
                except ApiError as error:
                    misrouted = error.status >= 500 or error.reason == StreamRefusal.UNKNOWN_TICKET
                    if not misrouted or monotonic() > deadline:
                        raise _explained(error) from None
                    await asyncio.sleep(_RETRY_SECONDS)
            yield socket


def _explained(error: ApiError) -> Exception:
    if error.reason in tuple(StreamRefusal):
        return StreamRefused(StreamRefusal(error.reason), error.message)
    if isinstance(error, Forbidden | NotFound):
        return DispatcherError(protocol.OFF_FOR_THE_HUB)
    if isinstance(error, Unauthorized) or not error.status:
        return error
    remedy = "it must reach the controller's pods, and whatever stands before it must pass WebSockets"
    return DispatcherError(f"the hub's API server opens no stream to the controller ({error}); {remedy}")
