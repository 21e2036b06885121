"""Runs a command in one of a job's pods, between this process's own input and output."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import NoReturn

from dispatcher.client.streams import LOST, JobStreams
from dispatcher.errors import DispatcherError
from dispatcher.kube.errors import ApiError, Forbidden, Unauthorized
from dispatcher.kube.supervision import until_one_ends
from dispatcher.kube.websocket import WebSocket
from dispatcher.query.answers import StreamGrant
from dispatcher.streams import protocol
from dispatcher.streams.protocol import StreamRequest, frame

_DESCRIPTORS = {protocol.STDOUT: 1, protocol.STDERR: 2}
_TICKET_BYTES = 100
_RUNTIME_PREAMBLE = "unable to start container process: "
"""It ends the lines of IDs in which runc wraps the cause, such as a missing program."""


@dataclass(frozen=True)
class RemoteCommand:
    """Raises DispatcherError for words that can't be sent."""

    words: Sequence[str]
    stdin: bool = False
    tty: bool = False

    def __post_init__(self) -> None:
        try:
            "".join(self.words).encode()
        except UnicodeEncodeError:
            raise DispatcherError("the command isn't valid UTF-8, which a kubelet needs") from None
        if len(self.request("").header) + _TICKET_BYTES > protocol.MOST_REQUEST_BYTES:
            limit, remedy = f"{protocol.MOST_REQUEST_BYTES // 1024} KiB", "send a script to `sh` with -i"
            raise DispatcherError(f"the command is longer than {limit}; {remedy}")

    def request(self, ticket: str) -> StreamRequest:
        return StreamRequest(ticket=ticket, command=self.words, stdin=self.stdin, tty=self.tty)


async def run_command(
    streams: JobStreams,
    command: RemoteCommand,
    on_note: Callable[[str], None],
    sizes: AsyncIterator[os.terminal_size] | None = None,
) -> int:
    """Returns its exit code. `sizes` has the terminal's size and each change, and begins when it runs."""
    grant = await streams.ask(tickets=1)
    if grant.pod is None:
        raise DispatcherError(f"{streams.job} has no pod to run that in: {grant.waiting}")
    async with streams.open(command.request(grant.tickets[0])) as socket:

        async def beside() -> int:
            inputs = [_resize(socket, sizes)] if sizes else []
            inputs += [_send_input(streams, socket, on_note)] if command.stdin else []
            await asyncio.gather(*inputs)
            return await asyncio.Future[int]()

        return await until_one_ends(
            _write_output(streams, socket), _keep_confirming(streams, grant), beside()
        )


async def _write_output(streams: JobStreams, socket: WebSocket) -> int:
    """Writes in a thread, so that a pager's pause stops neither the input nor the confirmations."""
    with suppress(ConnectionResetError):
        while (message := await socket.receive()) is not None:
            if len(message) < 2:
                continue
            if message[0] == protocol.STATUS:
                if isinstance(result := protocol.command_result(message[1:]), str):
                    raise DispatcherError(result.rpartition(_RUNTIME_PREAMBLE)[2])
                return result
            if descriptor := _DESCRIPTORS.get(message[0]):
                await streams.in_thread(partial(_write_all, descriptor, message[1:]))
    raise DispatcherError(f"{LOST}; the command may still be running")


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


async def _send_input(streams: JobStreams, socket: WebSocket, on_note: Callable[[str], None]) -> None:
    while data := await streams.in_thread(partial(os.read, 0, protocol.CHUNK_BYTES)):
        await socket.send(frame(protocol.STDIN, data))
    if socket.protocol == protocol.V5:
        await socket.send(frame(protocol.HALF_CLOSE, bytes([protocol.STDIN])))
    else:
        on_note("the command isn't told that its input has ended: that takes Kubernetes 1.30 on the member")


async def _resize(socket: WebSocket, sizes: AsyncIterator[os.terminal_size]) -> None:
    async for size in sizes:
        wanted = {"Width": size.columns, "Height": size.lines}
        await socket.send(frame(protocol.RESIZE, json.dumps(wanted).encode()))


async def _keep_confirming(streams: JobStreams, grant: StreamGrant) -> NoReturn:
    """The controller tells of all else on the stream itself, but can't if it hangs or is cut off."""
    confirmed, pause = monotonic(), grant.confirm_seconds
    while True:
        await asyncio.sleep(pause)
        try:
            await streams.ask(grant.session, urgent=False)
            confirmed, pause = monotonic(), grant.confirm_seconds
        except (Forbidden, Unauthorized):
            raise
        except (DispatcherError, ApiError) as error:
            if monotonic() - confirmed > protocol.MISSED_CONFIRMATIONS * grant.confirm_seconds:
                raise DispatcherError(f"{error}; the command may still be running") from None
            pause = grant.confirm_seconds / 5
