"""Hands one stream's messages on in both directions, until either side ends it or a rule does."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from dispatcher.kube.supervision import until_one_ends
from dispatcher.kube.websocket import WebSocket
from dispatcher.streams.protocol import failure_frame
from dispatcher.streams.sessions import StreamSession

_REVIEW_SECONDS = 0.5
_CLOSE_SECONDS = 10


class StreamRelay:
    """It holds one message for each direction, and takes the next only when that one has been sent."""

    def __init__(
        self,
        session: StreamSession,
        client: WebSocket,
        pod: WebSocket,
        *,
        idle_seconds: float,
        pace: Callable[[int], Awaitable[None]],
        why_over: Callable[[], str | None],
    ) -> None:
        self._session, self._client, self._pod = session, client, pod
        self._idle_seconds, self._pace, self._why_over = idle_seconds, pace, why_over
        self._active_at = monotonic()

    async def run(self) -> None:
        problem = await until_one_ends(self._from_client(), self._from_pod(), self._review())
        await self._pod.close(0)
        await until_one_ends(self._finish(problem), self._until_lapsed())

    async def _from_client(self) -> None:
        if await self._pump(self._client, self._pod):
            await self._pod.close(_CLOSE_SECONDS)

    async def _from_pod(self) -> str | None:
        if await self._pump(self._pod, self._client):
            return None
        return self._why_over() or f"the controller lost its connection to {self._session.target.cluster}"

    async def _pump(self, source: WebSocket, sink: WebSocket) -> bool:
        """False if the source went without closing."""
        try:
            while (message := await source.receive()) is not None:
                await self._pace(len(message))
                if message:
                    self._active_at = monotonic()
                    await sink.send(message)
        except ConnectionError:
            return False
        return True

    async def _review(self) -> str:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            if why := self._why_over():
                return why
            if monotonic() > self._session.expires:
                return "the command stopped confirming its right to the stream"
            if monotonic() - self._active_at > self._idle_seconds:
                return f"the stream was idle for {self._idle_seconds:g} s, which is the hub's limit"

    async def _finish(self, problem: str | None) -> None:
        """Waits for the client, since the hub's proxy drops what it still holds once we hang up."""
        if problem:
            await self._client.send(failure_frame(self._session.kind, problem))
        await self._client.close(self._idle_seconds)

    async def _until_lapsed(self) -> None:
        began = monotonic()
        await asyncio.sleep(_REVIEW_SECONDS)
        while monotonic() < min(self._session.expires, began + self._idle_seconds):
            await asyncio.sleep(_REVIEW_SECONDS)
