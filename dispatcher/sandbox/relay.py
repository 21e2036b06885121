"""A loopback TCP relay before an API server, so that a cluster can be cut off while it keeps running."""

import asyncio
from contextlib import suppress


class Relay:
    """Forwards connections, or swallows their bytes, or refuses them."""

    def __init__(self, port: int, target_port: int) -> None:
        self._port, self._target_port = port, target_port
        self._server: asyncio.Server | None = None
        self._ends: set[asyncio.StreamWriter] = set()
        self._swallowing = False

    async def restore(self) -> None:
        """Connections that lost bytes to the cut are reset, as they would be once a network heals."""
        if self._swallowing:
            self._reset_connections()
        self._swallowing = False
        self._server = self._server or await asyncio.start_server(
            self._serve, "127.0.0.1", self._port, backlog=1024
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
            from_server, server = await asyncio.open_connection("127.0.0.1", self._target_port)
            ends.add(server)
            self._ends |= ends
            answers = asyncio.create_task(self._answer(from_server, client))
            await self._pump(from_client, server)
            answers.cancel()
        except OSError:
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
