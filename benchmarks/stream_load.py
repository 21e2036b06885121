"""Many commands in one process, each with its own session: an interpreter each would fill the machine."""

import asyncio
import sys

from dispatcher.client.hub import HubClient
from dispatcher.client.jobs import Job
from dispatcher.client.streams import JobStreams
from dispatcher.streams import protocol
from dispatcher.streams.protocol import EXEC, StreamRequest

_TYPING_SECONDS = 5


async def hold(hub: HubClient, job: Job, stalled: bool, opened: asyncio.Barrier) -> None:
    """Has a line echoed now and then, or, if it is `stalled`, asks for endless output and reads none."""
    streams = JobStreams(hub, job, EXEC)
    grant = await streams.ask(tickets=1)
    command = ["cat", "/dev/zero"] if stalled else ["cat"]
    async with streams.open(StreamRequest(ticket=grant.tickets[0], command=command, stdin=True)) as socket:

        async def confirm() -> None:
            while True:
                await asyncio.sleep(grant.confirm_seconds)
                await streams.ask(grant.session, urgent=False)

        async def type_lines() -> None:
            while not stalled:
                await socket.send(protocol.frame(protocol.STDIN, b"ls\n"))
                while not (echo := await socket.receive())[1:]:
                    pass
                assert echo == protocol.frame(protocol.STDOUT, b"ls\n"), echo
                await asyncio.sleep(_TYPING_SECONDS)

        await asyncio.gather(opened.wait(), confirm(), type_lines())


async def run(kubeconfig: str, job: Job, count: int, stalled: bool) -> None:
    hub, opened = HubClient(kubeconfig), asyncio.Barrier(count + 1)
    async with asyncio.TaskGroup() as tasks:
        for _ in range(count):
            tasks.create_task(hold(hub, job, stalled, opened))
            await asyncio.sleep(0.1)
        await opened.wait()
        print("open", flush=True)


def main() -> None:
    kubeconfig, namespace, name, count, mode = sys.argv[1:]
    asyncio.run(
        run(kubeconfig, Job(kind="Job", name=name, namespace=namespace), int(count), mode == "stalled")
    )
