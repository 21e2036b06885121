"""The asyncio client: plain dicts in and out, and nothing raised but ApiError."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from http import HTTPStatus
from pathlib import Path
from time import monotonic
from typing import Any, Self, TypeVar

import aiohttp
from tenacity import AsyncRetrying
from yarl import URL

from dispatcher.kube import calls
from dispatcher.kube.calls import Call, Labels, Params, Verbs
from dispatcher.kube.decoding import parse
from dispatcher.kube.errors import ApiError, BadKubeconfig, Json, NotFound
from dispatcher.kube.kubeconfig import Credentials, read_kubeconfig
from dispatcher.kube.limiter import Limiter
from dispatcher.kube.resource import Resource, root_path
from dispatcher.kube.watch import SharedWatches
from dispatcher.kube.websocket import WebSocket

T = TypeVar("T")

# Each takes a connection, and a TLS handshake costs both sides as much as several calls.
_CALLS_AT_ONCE = 32
# Just under the 90 s after which an API server drops an idle connection.
_KEEP_ALIVE_SECONDS = 80
_LARGEST_MESSAGE = 2**20
_NETWORK_ERRORS = (aiohttp.ClientError, OSError, ValueError)
_NO_TIMEOUT = aiohttp.ClientTimeout()


class Api(Verbs[Coroutine[Any, Any, bytes], Coroutine[Any, Any, Json], Coroutine[Any, Any, None]]):
    """A client of one API server. Make it with `connect` or `from_environment`; neither sends a request."""

    def __init__(self, credentials: Credentials, rate: float | None = None) -> None:
        self.server, self.namespace = credentials.server, credentials.namespace
        # The pool itself is unbounded, so that watches can't starve calls of connections.
        self.limiter = Limiter(_CALLS_AT_ONCE, rate)
        """Streams and the Lease are exempt."""
        self.watches = SharedWatches(self.open)
        self.timeout = calls.CALL_SECONDS
        self.on_error: Callable[[ApiError], None] | None = None
        self.before_write: Callable[[], None] | None = None
        """Called last thing before a write is sent. What it raises reaches the caller."""
        self._credentials = credentials
        self._sessions: builtins.list[aiohttp.ClientSession] = []
        self._tls: Json = {}
        self._refreshing = asyncio.Lock()
        self._answered_at = 0.0

    @classmethod
    async def connect(
        cls, kubeconfig: Json, context: str | None = None, *, rate: float | None = None
    ) -> Self:
        return await cls.of(Credentials(kubeconfig, context), rate)

    @classmethod
    async def of(cls, credentials: Credentials, rate: float | None = None) -> Self:
        api = cls(credentials, rate)
        await api._refresh()
        return api

    @classmethod
    async def from_environment(
        cls, path: str | Path | None = None, context: str | None = None, *, rate: float | None = None
    ) -> Self:
        return await cls.connect(read_kubeconfig(path), context, rate=rate)

    async def close(self) -> None:
        for session in self._sessions:
            await session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def find(self, resource: Resource, name: str, namespace: str | None = None) -> Json | None:
        with suppress(NotFound):
            return await self.get(resource, name, namespace)
        return None

    async def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: Labels = None,
        fields: str | None = None,
    ) -> builtins.list[Json]:
        items, token = [], ""
        while True:
            page = parse(await self.send(calls.page(resource, namespace, labels, fields, token)))
            items += [calls.typed(resource, item) for item in page.get("items") or []]
            if not (token := page.get("metadata", {}).get("continue")):
                return items

    async def discover(self, api_version: str) -> builtins.list[Resource]:
        with suppress(NotFound):
            return calls.resources(api_version, parse(await self.request("GET", root_path(api_version))))
        return []

    async def stream(self, path: str, params: Params | None = None) -> AsyncIterator[bytes]:
        """Chunks as they arrive. Only the start of the answer has a timeout, since a log may be quiet."""
        async with self.open(Call("GET", path, params, accept="*/*")) as chunks:
            async for chunk in chunks:
                yield chunk

    async def send(self, call: Call, *, exempt: bool = False) -> bytes:
        """Returns the answer's body. An exempt call skips the limiter and `before_write`."""
        if exempt:
            return await self._retrying(call, self._read, guarded=False)
        arrived, permit = monotonic(), self.limiter.request()
        try:
            await permit
            # Waiting behind calls that get answers is no timeout, however long the burst.
            if monotonic() - max(arrived, self._answered_at) > (call.timeout or self.timeout):
                raise self._reported(calls.network_error(self.server, TimeoutError(), timed_out=True))
            return await self._retrying(call, self._read, guarded=True)
        finally:
            self.limiter.release(permit)

    @asynccontextmanager
    async def open(self, call: Call, idle: float | None = None) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of an accepted request. Silence for `idle` seconds raises Unreachable."""

        async def chunks() -> AsyncIterator[bytes]:
            while chunk := await self._bounded(response.content.readany(), idle):
                yield chunk

        response = await self._retrying(call, self._start, guarded=False)
        try:
            yield chunks()
        finally:
            response.close()

    @asynccontextmanager
    async def websocket(
        self, call: Call, protocols: Sequence[str], headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[WebSocket]:
        """It is never tried again, since it may start a command."""

        async def upgraded(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            # aiohttp would follow a redirect, and drop the body that says why the server refuses.
            response = await send(request)
            if response.status != HTTPStatus.SWITCHING_PROTOCOLS:
                raise await self._refusal(call, response)
            _read_only_on_demand(response)
            return response

        async with aiohttp.ClientSession(
            connector=(await self._bounded(self._open_session(), self.timeout)).connector,
            connector_owner=False,
            middlewares=[upgraded],
            timeout=_NO_TIMEOUT,
        ) as session:
            connecting = session.ws_connect(
                URL(self.server + call.target, encoded=True),
                protocols=protocols,
                headers={**self._credentials.headers, **(headers or {})},
                proxy=self._credentials.proxy,
                server_hostname=self._tls["tls_server_name"],
                autoping=False,
                max_msg_size=_LARGEST_MESSAGE,
                timeout=aiohttp.ClientWSTimeout(),
            )
            async with WebSocket(await self._bounded(connecting, call.timeout or self.timeout)) as socket:
                yield socket

    async def _object(self, call: Call) -> Json:
        return parse(await self.send(call))

    async def _deletion(self, call: Call, absent_ok: bool) -> None:
        with suppress(NotFound) if absent_ok else nullcontext():
            await self.send(call)

    async def _retrying(self, call: Call, attempt: Callable[[Call, bool], Awaitable[T]], guarded: bool) -> T:
        seconds = call.timeout or self.timeout
        deadline = monotonic() + seconds
        try:
            # Tenacity is set up only after a failure: it would cost as much as the call itself.
            return await self._bounded(attempt(call, guarded), seconds)
        except ApiError as error:
            failures = [error]
        policy = calls.retry_policy(call, failures[0], deadline - monotonic(), self._credentials.renewable)
        if policy is None:
            raise failures.pop()

        async def again() -> T:
            if failures:
                raise failures.pop()
            return await self._bounded(attempt(call, guarded), deadline - monotonic())

        return await AsyncRetrying(**policy)(again)

    async def _bounded(self, step: Awaitable[T], seconds: float | None) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await step
        except ApiError as error:
            failure = error
        except _NETWORK_ERRORS as error:
            failure = calls.network_error(self.server, error, isinstance(error, TimeoutError))
        raise self._reported(failure)

    def _reported(self, error: ApiError) -> ApiError:
        if self.on_error:
            self.on_error(error)
        return error

    async def _read(self, call: Call, guarded: bool) -> bytes:
        async with await self._start(call, guarded) as response:
            return await response.read()

    async def _start(self, call: Call, guarded: bool) -> aiohttp.ClientResponse:
        session = await self._open_session()
        if guarded and self.before_write and call.writes:
            self.before_write()
        response = await session.request(
            call.method,
            URL(self.server + call.target, encoded=True),
            data=call.payload(),
            headers=call.headers(self._credentials.headers),
            allow_redirects=False,
            proxy=self._credentials.proxy,
            server_hostname=self._tls["tls_server_name"],
        )
        self._answered_at = monotonic()
        if response.status < 300:
            return response
        raise await self._refusal(call, response)

    async def _open_session(self) -> aiohttp.ClientSession:
        if self._credentials.stale:
            await self._refresh()
        if self._sessions[-1].closed:
            raise ConnectionAbortedError(0, "the client is closed")
        return self._sessions[-1]

    async def _refusal(self, call: Call, response: aiohttp.ClientResponse) -> ApiError:
        if response.status == 401 and self._credentials.renewable:
            self._credentials.expire()
        async with response:
            retry_after = response.headers.get("Retry-After")
            return calls.status_error(call, response.status, await response.read(), retry_after)

    async def _refresh(self) -> None:
        async with self._refreshing:
            if self._credentials.stale:
                await asyncio.to_thread(self._credentials.refresh)
            if self._credentials.tls != self._tls:
                # An earlier session stays open for the watches that still use it.
                self._sessions.append(_session(self._credentials.tls))
                self._tls = self._credentials.tls


def _read_only_on_demand(response: aiohttp.ClientResponse) -> None:
    """uvloop reads ahead of a paused TLS connection, and drops all of that if the peer then hangs up."""
    transport = response.connection and response.connection.transport
    if set_limits := getattr(transport, "set_read_buffer_limits", None):
        set_limits(high=1, low=0)


def _session(tls: Json) -> aiohttp.ClientSession:
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.client.rest import RESTClientObject

    class Transport(RESTClientObject):  # type: ignore[misc]
        def _create_connector(self) -> aiohttp.TCPConnector:
            return aiohttp.TCPConnector(ssl=self.ssl_context, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)

    configuration = Configuration()
    for name, value in tls.items():
        setattr(configuration, name, value)
    configuration.disable_strict_ssl_verification = True  # As in kubectl: many clusters' CAs lack key IDs.
    configuration.client_session_kwargs = {
        "trust_env": False,  # It would look for proxies and .netrc in a thread, on every request.
        "timeout": _NO_TIMEOUT,
        "read_bufsize": 2**17,  # Bounds how long one busy watch keeps the loop.
        "cookie_jar": aiohttp.DummyCookieJar(),
    }
    try:
        session: aiohttp.ClientSession = Transport(configuration)._create_pool_manager()
    except OSError as error:
        raise BadKubeconfig(f"the kubeconfig's certificates can't be loaded: {error}") from None
    return session
