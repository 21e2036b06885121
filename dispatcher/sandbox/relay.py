"""Relays of connections: before an API server, so that it can be cut off, and into and out of a network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Endpoint:
    """A TCP port. `new_socket` decides which network namespace it is in."""

    port: int
    host: str = "127.0.0.1"
    new_socket: Callable[[], socket.socket] = socket.socket

    def bind(self) -> socket.socket:
        listener = self.new_socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Accepted connections inherit this. asyncio sets it only on sockets that name their protocol.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind((self.host, self.port))
        return listener

    async def connect(self) -> Streams:
        client = self.new_socket()
        try:
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().sock_connect(client, (self.host, self.port))
        except BaseException:
            client.close()
            raise
        return await asyncio.open_connection(sock=client)

    async def accepts(self) -> bool:
        with suppress(ConnectionRefusedError):
            (await self.connect())[1].close()
            return True
        return False


class Relay:
    """Forwards connections, or swallows their bytes, or refuses them."""

    def __init__(
        self, bind: Callable[[], socket.socket], dial: Callable[[Streams], Awaitable[Streams]]
    ) -> None:
        self._bind, self._dial = bind, dial
        self._server: asyncio.Server | None = None
        self._ends: set[asyncio.StreamWriter] = set()
        self._swallowing = False

    @classmethod
    def between(cls, front: Endpoint, back: Endpoint) -> Self:
        return cls(front.bind, lambda _: back.connect())

    async def restore(self) -> None:
        """Connections that lost bytes to the cut are reset, as they would be once a network heals."""
        if self._swallowing:
            self._reset_connections()
        self._swallowing = False
        self._server = self._server or await asyncio.start_server(
            self._serve, sock=self._bind(), backlog=1024
        )

    async def hang(self) -> None:
        await self.restore()
        self._swallowing = True

    def refuse(self) -> None:
        if self._server:
            self._server.close()
        self._server = None
        self._reset_connections()

    def _reset_connections(self) -> None:
        for end in self._ends:
            end.transport.abort()

    async def _serve(self, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        ends = {client}
        self._ends |= ends
        try:
            from_server, server = await self._dial((from_client, client))
            ends.add(server)
            self._ends |= ends
            answers = asyncio.create_task(self._answer(from_server, client))
            await self._pump(from_client, server)
            answers.cancel()
        except (OSError, EOFError):
            pass
        finally:
            self._ends -= ends
            for end in ends:
                end.close()

    async def _answer(self, from_server: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        await self._pump(from_server, client)
        if not self._swallowing:
            client.close()

    async def _pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(2**16):
                if not self._swallowing:
                    sink.write(data)
                    await sink.drain()
