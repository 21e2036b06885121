"""Listens on loopback, and gives each connection a stream to the pod that the job has now."""

import asyncio
import errno
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from time import monotonic
from typing import NamedTuple

from dispatcher.backoff import Backoff
from dispatcher.client.forwarded_connection import forward_connection
from dispatcher.client.streams import JobStreams
from dispatcher.errors import DispatcherError
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError, Forbidden, Json, Unauthorized
from dispatcher.kube.informer import Informer
from dispatcher.kube.scheme import DISPATCH
from dispatcher.kube.supervision import until_one_ends
from dispatcher.query.answers import StreamGrant, StreamPod
from dispatcher.query.questions import MOST_TICKETS
from dispatcher.streams.protocol import StreamRefusal, StreamRefused, StreamRequest

_FRESH_SECONDS = 5
"""How long a burst of connections goes on one answer, and so how soon a removed right stops new ones."""
_ASKING_SECONDS = 0.5
"""The least time between two questions that find no pod."""
_QUEUE_SECONDS = 30
"""How long a connection waits while its namespace has all the streams that it may."""
_BACKOFF = Backoff(0.25, 30)


class PortMapping(NamedTuple):
    local: int
    """0 takes a free one."""
    remote: int


class PortForwarder:
    def __init__(
        self,
        streams: JobStreams,
        mappings: Sequence[PortMapping],
        on_listening: Callable[[str, PortMapping], None],
        on_note: Callable[[str], None],
    ) -> None:
        self._streams, self._mappings = streams, mappings
        self._on_listening, self._on_note = on_listening, on_note
        self._grant = StreamGrant(confirm_seconds=1)
        self._tickets: list[str] = []
        self._answered_at, self._state = 0.0, ""
        self._asking, self._outdated = asyncio.Lock(), asyncio.Event()
        self._connections: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Returns when the job ends. Raises if there is nothing to forward to, or our right is removed."""
        grant = await self._streams.ask()
        if grant.finished:
            raise DispatcherError(f"{self._streams.job} has no pod to forward to: {grant.waiting}")
        async with AsyncExitStack() as stack:
            listening = [each for mapping in self._mappings for each in await self._listen(mapping, stack)]
            for address, mapping in listening:
                self._on_listening(address, mapping)
            self._take(grant)
            try:
                await until_one_ends(self._follow(), self._watch_job())
            finally:
                for task in self._connections:
                    task.cancel()
                await asyncio.gather(*self._connections, return_exceptions=True)

    async def _listen(self, mapping: PortMapping, stack: AsyncExitStack) -> list[tuple[str, PortMapping]]:
        """On both families, as `localhost` may mean either."""
        bound, accept = list[tuple[str, PortMapping]](), partial(self._accept, mapping.remote)
        for host, shown in (("127.0.0.1", "127.0.0.1"), ("::1", "[::1]")):
            try:
                server = await asyncio.start_server(accept, host, mapping.local, backlog=1024)
            except OSError as error:
                if bound and error.errno != errno.EADDRINUSE:
                    continue  # The machine has no IPv6.
                why = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
                remedy = f"choose another as LOCAL:{mapping.remote}, or a free one as :{mapping.remote}"
                raise DispatcherError(f"can't listen on {shown}:{mapping.local}: {why}; {remedy}") from None
            stack.callback(server.close)
            for each in server.sockets:
                mapping = mapping._replace(local=each.getsockname()[1])
                bound.append((shown, mapping))
        return bound

    async def _follow(self) -> None:
        """Confirms our right, and asks for the pod again whenever it may have changed."""
        misses = 0
        while not self._grant.finished:
            misses = 0 if self._grant.pod else misses + 1
            pause = min(self._grant.confirm_seconds, _BACKOFF.delay(misses) if misses else float("inf"))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outdated.wait(), pause)
                misses = 0
            await asyncio.sleep(self._answered_at + _ASKING_SECONDS - monotonic())
            self._outdated.clear()
            async with self._asking:
                await self._ask(tickets=0)

    async def _watch_job(self) -> None:
        def progress(dispatch: Json) -> object:
            return [dispatch.get("status", {}).get(field) for field in ("phase", "attempt")]

        def on_change(old: object, new: object) -> None:
            if old != new:
                self._outdated.set()

        hub, namespace = self._streams.hub, self._streams.job.namespace
        if not await self._streams.in_thread(
            partial(hub.may, "watch", DISPATCH.group, DISPATCH.plural, namespace)
        ):
            await asyncio.Future()  # The next confirmation or connection finds the change.
        async with await Api.of(hub.api.credentials) as api:
            fields = f"metadata.name={self._streams.question.dispatch}"
            await Informer(api, DISPATCH, progress, on_change, namespace=namespace, fields=fields).run()

    async def _ask(self, tickets: int) -> None:
        """Only a removed right is raised. All else may pass, as a restart of the controller does."""
        try:
            self._take(await self._streams.ask(self._grant.session, tickets))
        except (Forbidden, Unauthorized):
            raise
        except (DispatcherError, ApiError) as error:
            self._take(self._grant.replace(pod=None, tickets=(), waiting=str(error)))

    def _take(self, grant: StreamGrant) -> None:
        self._grant, self._tickets, self._answered_at = grant, list(grant.tickets), monotonic()
        job = self._streams.job
        if grant.pod:
            state = f"connections go to {_named(grant.pod)}"
        else:
            state = f"{job} {'is over' if grant.finished else 'is out of reach for now'}: {grant.waiting}"
        if state != self._state:
            self._on_note(state)
        self._state = state

    async def _ticket(self) -> str | None:
        async with self._asking:
            age = monotonic() - self._answered_at
            if self._grant.pod is None and age < _ASKING_SECONDS:
                return None
            if not self._tickets or age > min(_FRESH_SECONDS, self._grant.confirm_seconds / 2):
                await self._ask(MOST_TICKETS)
            return self._tickets.pop() if self._tickets else None

    def _accept(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(task := asyncio.create_task(self._serve(port, reader, writer)))
        task.add_done_callback(self._connections.discard)

    async def _serve(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await self._forward(port, reader, writer)
        except (DispatcherError, ApiError) as error:
            self._on_note(f"a connection to port {port} failed: {error}")
            self._outdated.set()
        finally:
            writer.close()

    async def _forward(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        deadline, refusals, asked_anew = monotonic() + _QUEUE_SECONDS, 0, False
        while ticket := await self._ticket():
            try:
                async with self._streams.open(StreamRequest(ticket=ticket, port=port)) as socket:
                    return await forward_connection(socket, reader, writer)
            except StreamRefused as refusal:
                if refusal.reason is StreamRefusal.TOO_MANY and monotonic() < deadline:
                    await asyncio.sleep(min(_BACKOFF.delay(refusals := refusals + 1), 2))
                elif refusal.reason is StreamRefusal.TOO_MANY or asked_anew:
                    raise
                else:  # The tickets in hand may be for a pod or a controller that has just gone.
                    self._tickets, asked_anew = [], True
        raise DispatcherError(self._grant.waiting)


def _named(pod: StreamPod) -> str:
    return f"{pod.name} on {pod.cluster}, attempt {pod.attempt}"
