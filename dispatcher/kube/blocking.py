"""The synchronous client, for the CLI, notebooks and tests. Its methods are those of Api."""

import builtins
import math
import random
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import urllib3
from tenacity import Retrying
from urllib3.util import create_urllib3_context

from dispatcher.kube import calls
from dispatcher.kube.calls import Call, Labels, Params, Verbs
from dispatcher.kube.decoding import decoder_for, parse, read_page
from dispatcher.kube.errors import ApiError, BadKubeconfig, Expired, Json, NotFound, Unreachable
from dispatcher.kube.kubeconfig import Credentials, read_kubeconfig
from dispatcher.kube.resource import Resource, root_path
from dispatcher.lazy import lazy_imports

with lazy_imports(__name__):
    import kubernetes

T = TypeVar("T")

WATCH_SECONDS = 45


class BlockingApi(Verbs[bytes, Json, None]):
    """A blocking client of one API server. Threads may share it."""

    def __init__(self, credentials: Credentials) -> None:
        self.server, self.namespace = credentials.server, credentials.namespace
        self.timeout = calls.CALL_SECONDS
        self._credentials = credentials
        self._pool: Any = None
        self._tls: Json = {}
        self._refreshing = threading.Lock()
        self._source: tuple[str | Path | None, str | None] | None = None

    @classmethod
    def connect(cls, kubeconfig: Json, context: str | None = None) -> Self:
        return cls(Credentials(kubeconfig, context))

    @classmethod
    def from_environment(cls, path: str | Path | None = None, context: str | None = None) -> Self:
        api = cls.connect(read_kubeconfig(path), context)
        api._source = path, context
        return api

    @property
    def credentials(self) -> Credentials:
        """For an asyncio client beside this one, so that a plug-in runs only once."""
        return self._credentials

    def close(self) -> None:
        if self._pool:
            self._pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def find(self, resource: Resource, name: str, namespace: str | None = None) -> Json | None:
        with suppress(NotFound):
            return self.get(resource, name, namespace)
        return None

    def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: Labels = None,
        fields: str | None = None,
    ) -> builtins.list[Json]:
        return self._snapshot(resource, namespace, labels, fields)[0]

    def pages(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: Labels = None,
        slim: Any = None,
        accept: str = calls.JSON,
        first: int | None = None,
    ) -> Iterator[Iterator[Json]]:
        """A list, a call at a time. The first page may be held to `first` objects, so that it comes soon.

        With `slim`, a TypedDict, only its fields are parsed, of each object that fits it.
        """
        return (items for items, _ in self._pages(resource, namespace, labels, None, slim, accept, first))

    def discover(self, api_version: str) -> builtins.list[Resource]:
        with suppress(NotFound):
            return calls.resources(api_version, parse(self.request("GET", root_path(api_version))))
        return []

    def stream(self, path: str, params: Params | None = None) -> Iterator[bytes]:
        return self._chunks(Call("GET", path, params, accept="*/*"), None)

    def send(self, call: Call) -> bytes:
        return self._retrying(call, lambda response: response.data)

    def watch(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: Labels = None,
        fields: str | None = None,
        timeout: float | None = None,
        seen: Iterable[Json] = (),
        seconds: int = WATCH_SECONDS,
        on_round: Callable[[float | ApiError], None] = lambda outcome: None,
    ) -> Iterator[tuple[str, Json]]:
        """ADDED for each object, then every change, until `timeout`. Outlasts outages once it has listed.

        Of the objects that the caller has `seen`, only what has happened since is told.
        Each request lasts for `seconds`. `on_round` then gets its error, or the time up to which all is told.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        known = {each["metadata"]["uid"]: each for each in seen}
        began, failed = time.time(), False
        items, version = self._snapshot(resource, namespace, labels, fields)
        yield from _differences(known, items)
        on_round(began)
        while (left := deadline - time.monotonic()) > 0:
            try:
                if not version:
                    items, version = self._snapshot(resource, namespace, labels, fields)
                    yield from _differences(known, items)
                # After an outage, a short one soon shows that it is over.
                began, span = time.time(), 1 if failed else math.ceil(min(left, seconds))
                call = calls.watch(resource, namespace, labels, fields, version, span)
                call.timeout = min(left, self.timeout)
                for change, obj in self._events(call, min(left, span + self.timeout)):
                    version = obj["metadata"]["resourceVersion"]
                    if change == "DELETED":
                        known.pop(obj["metadata"]["uid"], None)
                    elif change != "BOOKMARK":
                        known[obj["metadata"]["uid"]] = obj
                    if change != "BOOKMARK":
                        yield change, obj
                failed = False
                on_round(min(time.time(), began + span))
            except Expired:
                version = ""
            except ApiError as error:
                if 0 < error.status < 500 and error.status != 429:
                    raise
                failed = True
                on_round(error)
                time.sleep(max(0, min(random.uniform(0.25, 0.75), deadline - time.monotonic())))

    def _object(self, call: Call) -> Json:
        return parse(self.send(call))

    def _deletion(self, call: Call, absent_ok: bool) -> None:
        with suppress(NotFound) if absent_ok else nullcontext():
            self.send(call)

    def _snapshot(
        self, resource: Resource, namespace: str | None, labels: Labels, fields: str | None
    ) -> tuple[builtins.list[Json], str]:
        items, version = builtins.list[Json](), ""
        for page, page_version in self._pages(resource, namespace, labels, fields):
            items += page
            version = page_version
        return items, version

    def _pages(
        self,
        resource: Resource,
        namespace: str | None,
        labels: Labels,
        fields: str | None,
        slim: Any = None,
        accept: str = calls.JSON,
        first: int | None = None,
    ) -> Iterator[tuple[Iterator[Json], str]]:
        """Each with the list's resourceVersion."""
        token = ""
        while True:
            call = calls.page(resource, namespace, labels, fields, token)
            call.accept = accept
            if first and not token:
                call.params = {**(call.params or {}), "limit": min(first, calls.PAGE_SIZE)}
            items, metadata = _items(resource, self.send(call), slim)
            yield items, metadata.get("resourceVersion", "")
            if not (token := metadata.get("continue", "")):
                return

    def _events(self, call: Call, idle: float) -> Iterator[tuple[str, Json]]:
        lines = calls.LineBuffer()
        for chunk in self._chunks(call, idle):
            for event in map(parse, lines.feed(chunk)):
                if event["type"] == "ERROR":
                    raise ApiError.of_status(event["object"])
                yield event["type"], event["object"]

    def _chunks(self, call: Call, idle: float | None) -> Iterator[bytes]:
        response = self._retrying(call, lambda response: response)
        try:
            if response.connection and response.connection.sock:
                response.connection.sock.settimeout(idle)
            with self._translated():
                yield from response.stream(decode_content=True)
        finally:
            response.close()
            response.release_conn()

    def _retrying(self, call: Call, read: Callable[[urllib3.HTTPResponse], T]) -> T:
        deadline = time.monotonic() + (call.timeout or self.timeout)
        failures: builtins.list[ApiError] = []

        def attempt() -> T:
            if failures:
                raise failures.pop()
            with self._translated():
                return read(self._start(call, max(deadline - time.monotonic(), 0.1)))

        try:
            return attempt()
        except ApiError as error:
            failures.append(error)
        seconds = deadline - time.monotonic()
        policy = calls.retry_policy(call, failures[0], seconds, self._credentials.renewable)
        return Retrying(**policy)(attempt) if policy else attempt()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            timed_out = isinstance(error.__context__, TimeoutError)
            raise calls.network_error(self.server, error, timed_out) from None

    def _start(self, call: Call, seconds: float) -> urllib3.HTTPResponse:
        self._refresh()
        response: urllib3.HTTPResponse = self._pool.urlopen(
            call.method,
            self.server + call.target,
            body=call.payload(),
            headers=call.headers(self._credentials.headers),
            timeout=urllib3.Timeout(total=seconds),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        if response.status < 300:
            return response
        if response.status == 401 and self._credentials.renewable:
            self._credentials.expire()
        elif response.status == 401:
            self._reread()
        raise calls.status_error(call, response.status, response.data, response.headers.get("Retry-After"))

    def _reread(self) -> None:
        """Whoever signs in again gets a new token in their kubeconfig, which later calls then use."""
        if self._source:
            with suppress(BadKubeconfig), self._refreshing:
                latest = Credentials(read_kubeconfig(self._source[0]), self._source[1])
                if latest.server == self.server:
                    latest.refresh()
                    self._credentials = latest

    def _refresh(self) -> None:
        with self._refreshing:
            if self._credentials.stale:
                self._credentials.refresh()
            if self._credentials.tls != self._tls:
                self._pool, self._tls = _pool(self._credentials), self._credentials.tls


def _items(resource: Resource, data: bytes, slim: Any = None) -> tuple[Iterator[Json], Json]:
    """A page's objects, each parsed as it is taken, and its metadata."""
    try:
        page = read_page(data)
    except msgspec.DecodeError:
        raise Unreachable(0, "NotKubernetes", "the server's answer is not a Kubernetes list") from None
    if slim:
        return (decoder_for(slim).read(each)[0] for each in page.items or ()), page.metadata
    return (calls.typed(resource, parse(bytes(each))) for each in page.items or ()), page.metadata


def _pool(credentials: Credentials) -> Any:
    tls = credentials.tls
    if credentials.proxy:  # The package knows the kinds of proxy, and NO_PROXY's networks.
        configuration = kubernetes.client.Configuration()
        configuration.host, configuration.proxy = credentials.server, credentials.proxy
        pool = kubernetes.client.rest.RESTClientObject(configuration).pool_manager
    else:
        pool = urllib3.PoolManager()
    context = _tls_context(tls)
    pool.connection_pool_kw |= {"ssl_context": context, "cert_reqs": context.verify_mode, "maxsize": 32}
    if tls["tls_server_name"]:
        pool.connection_pool_kw["server_hostname"] = tls["tls_server_name"]
    return pool


def _tls_context(tls: Json) -> ssl.SSLContext:
    """Verifies as kubectl does. Python 3.13's strict mode refuses a CA that has no key identifiers."""
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if tls["verify_ssl"] else ssl.CERT_NONE)
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if tls["ssl_ca_cert"]:
            context.load_verify_locations(tls["ssl_ca_cert"])
        else:
            context.load_default_certs()
        if tls["cert_file"]:
            context.load_cert_chain(tls["cert_file"], tls["key_file"])
    except OSError as error:
        raise BadKubeconfig(f"the kubeconfig's certificates can't be loaded: {error}") from None
    return context


def _differences(known: dict[str, Json], items: list[Json]) -> Iterator[tuple[str, Json]]:
    """Brings `known` up to a fresh list, as the events that were missed."""
    fresh = {item["metadata"]["uid"]: item for item in items}
    for uid in known.keys() - fresh.keys():
        yield "DELETED", known.pop(uid)
    for uid, item in fresh.items():
        old, known[uid] = known.get(uid), item
        if old is None or old["metadata"]["resourceVersion"] != item["metadata"]["resourceVersion"]:
            yield "MODIFIED" if old else "ADDED", item
