"""One end of a WebSocket that carries binary messages, whether we dialled it or accepted it."""

import asyncio
from contextlib import suppress
from time import monotonic
from typing import Self

from aiohttp import ClientWebSocketResponse, WSMsgType, web

# Load balancers drop a connection that has been quiet for a minute.
_HEARTBEAT_SECONDS = 20


class WebSocket:
    """It reads from the network only as messages are taken, so a slow reader slows the writer.

    Leaving its context drops the connection. Only `close` waits until the peer has read everything.
    """

    def __init__(self, socket: ClientWebSocketResponse | web.WebSocketResponse) -> None:
        self._socket, self._closing = socket, False
        self._waiting_since: float | None = None

    async def __aenter__(self) -> Self:
        self._heartbeat = asyncio.create_task(self._keep_alive())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._heartbeat.cancel()
        await self.close(0)

    @property
    def protocol(self) -> str | None:
        socket = self._socket
        return socket.protocol if isinstance(socket, ClientWebSocketResponse) else socket.ws_protocol

    @property
    def silence(self) -> float:
        """For how long `receive` has been waiting."""
        return 0 if self._waiting_since is None else monotonic() - self._waiting_since

    async def receive(self) -> bytes | None:
        """A message, which is empty for a heartbeat, or None once the peer has closed.

        Raises ConnectionError if the peer has gone without that. During our own `close` it never returns.
        """
        self._waiting_since = monotonic()
        try:
            message = await self._socket.receive()
        finally:
            self._waiting_since = None
        if self._closing:
            await asyncio.Future()
        if message.type is WSMsgType.PING:
            with suppress(ConnectionError):
                await self._socket.pong(message.data)
        if message.type in (WSMsgType.BINARY, WSMsgType.PING, WSMsgType.PONG):
            return bytes(message.data) if message.type is WSMsgType.BINARY else b""
        if message.type is WSMsgType.CLOSE:
            return None
        raise ConnectionResetError

    async def send(self, message: bytes) -> None:
        """A peer that has gone is no error here: `receive` tells of that, after its last messages."""
        with suppress(ConnectionError):
            await self._socket.send_bytes(message)

    async def close(self, seconds: float) -> None:
        self._closing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._socket.close()

    async def _keep_alive(self) -> None:
        """A pong needs no answer, which a peer whose reader is slow couldn't give in time."""
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            if self.silence >= _HEARTBEAT_SECONDS:
                with suppress(ConnectionError):
                    await self._socket.pong()
