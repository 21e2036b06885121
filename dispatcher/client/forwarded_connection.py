"""Passes one local TCP connection through one stream."""

import asyncio
from contextlib import suppress

from dispatcher.client.streams import LOST
from dispatcher.errors import DispatcherError
from dispatcher.kube.supervision import until_one_ends
from dispatcher.kube.websocket import WebSocket
from dispatcher.streams import protocol

_ANSWER_SECONDS, _ANSWERED_SECONDS = 10, 0.5
"""The protocol has no half-close. So once the local side has ended, we wait for this much silence from the
pod: the first if it has yet to answer, and the second if it spoke last."""
_CLOSE_SECONDS = 60


async def forward_connection(
    socket: WebSocket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Returns when either side has closed. Raises DispatcherError if the stream fails."""
    answered = True

    async def upload() -> None:
        nonlocal answered
        with suppress(ConnectionError):
            while data := await reader.read(protocol.CHUNK_BYTES):
                answered = False
                await socket.send(protocol.frame(protocol.PORT_DATA, data))
            quiet = _ANSWERED_SECONDS if answered else _ANSWER_SECONDS
            await asyncio.sleep(quiet)
            while socket.silence < quiet:
                await asyncio.sleep(quiet - socket.silence)
        await socket.close(_CLOSE_SECONDS)

    async def download() -> None:
        nonlocal answered
        prefixed = {protocol.PORT_DATA, protocol.PORT_ERROR}
        while (message := await _receive(socket)) is not None:
            if not message:
                continue
            channel, data = message[0], message[1:]
            if channel in prefixed and len(data) == protocol.PORT_PREFIX_BYTES:
                prefixed.remove(channel)
            elif channel == protocol.PORT_ERROR:
                raise DispatcherError(_plainly(data.decode(errors="replace")))
            else:
                answered = True
                writer.write(data)
                await writer.drain()

    with suppress(ConnectionError):  # The local side has gone.
        await until_one_ends(download(), upload())


async def _receive(socket: WebSocket) -> bytes | None:
    try:
        return await socket.receive()
    except ConnectionError:
        raise DispatcherError(LOST) from None


def _plainly(error: str) -> str:
    """The container runtime wraps the usual cause in several lines of IDs."""
    return "nothing in the pod listens there" if "connection refused" in error else error
