"""The commands that reach into a job's pod: `exec` and `port-forward`."""

from __future__ import annotations

import os
import re
import sys
from contextlib import aclosing, suppress
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher.cli.session import JobName, PodIndex, PodRole, Session
from dispatcher.cli.text import note, say
from dispatcher.errors import DispatcherError
from dispatcher.lazy import lazy_imports

with lazy_imports(__name__):
    import asyncio

    from dispatcher.cli import terminal
    from dispatcher.client import port_forward as forwarding
    from dispatcher.client import remote_command, streams
    from dispatcher.query import questions
    from dispatcher.streams import protocol

_PORTS = re.compile(r"(?:(\d{0,5}):)?(\d{1,5})", re.ASCII)


def execute(
    session: Session,
    job: JobName,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="It runs without a shell.")],
    stdin: Annotated[bool, Option("--stdin", "-i", help="Pass standard input to it.")] = False,
    tty: Annotated[bool, Option("--tty", "-t", help="Give it a terminal. Needs -i.")] = False,
    role: PodRole = None,
    index: PodIndex = 0,
    container: Annotated[str | None, Option("--container", "-c", help="Instead of the main one.")] = None,
) -> None:
    if None in (sys.stdout, sys.stderr) or (stdin and sys.stdin is None):
        # Its descriptor would by now be some connection's.
        raise DispatcherError("a standard stream is closed; redirect it to /dev/null instead")
    if tty and not (stdin and os.isatty(0) and os.name == "posix"):
        note("it gets no terminal: -t needs -i, and input that is a POSIX terminal")
        tty = False
    wanted = remote_command.RemoteCommand(command, stdin, tty)
    which = {"role": role, "index": index, "container": container}
    reached = streams.JobStreams(session.hub, session.locate([job])[0].job, protocol.EXEC, **which)

    async def run() -> int:
        if not tty:
            return await remote_command.run_command(reached, wanted, note)
        async with aclosing(terminal.raw_terminal()) as sizes:
            return await remote_command.run_command(reached, wanted, note, sizes)

    if code := asyncio.run(run()):
        say(f"command terminated with exit code {code}", err=True)
        raise typer.Exit(code if 0 < code < 256 else 255)


def port_forward(
    session: Session,
    job: JobName,
    ports: Annotated[
        list[str], Argument(metavar="[LOCAL:]PORT...", help="Such as 6006, 8080:6006, or :6006 for any.")
    ],
    role: PodRole = None,
    index: PodIndex = 0,
    container: Annotated[
        str | None, Option("--container", "-c", help="Wait for this one to run, instead of the main one.")
    ] = None,
) -> None:
    if len(ports) > questions.MOST_PORTS:
        raise typer.BadParameter(f"at most {questions.MOST_PORTS} ports are forwarded at once")
    mappings = [forwarding.PortMapping(*parse_ports(each)) for each in ports]
    which = {
        "role": role,
        "index": index,
        "container": container,
        "ports": [each.remote for each in mappings],
    }
    reached = streams.JobStreams(session.hub, session.locate([job])[0].job, protocol.PORT_FORWARD, **which)

    def on_listening(address: str, mapping: forwarding.PortMapping) -> None:
        listener = {"address": address.strip("[]"), "localPort": mapping.local, "port": mapping.remote}
        if not session.emit(listener, streamed=True):
            say(f"Forwarding from {address}:{mapping.local} -> {mapping.remote}")
        sys.stdout.flush()

    with suppress(KeyboardInterrupt):
        asyncio.run(forwarding.PortForwarder(reached, mappings, on_listening, note).run())


def parse_ports(text: str) -> tuple[int, int]:
    """The local port, which is 0 for any, and the pod's."""
    if found := _PORTS.fullmatch(text):
        remote = int(found[2])
        local = remote if found[1] is None else int(found[1] or 0)
        if remote and max(local, remote) < 2**16:
            return local, remote
    raise typer.BadParameter(f"{text!r} is not [LOCAL:]PORT, with numbers from 1 to 65535")
