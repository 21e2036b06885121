"""The controller's probes and metrics."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

_EVERY_ADDRESS = "*"


async def healthz(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


def serving(
    host: str, port: int, ready: Callable[[], bool], refresh: Callable[[], None]
) -> AbstractAsyncContextManager[None]:
    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if ready() else web.Response(status=503, text="caches are filling\n")

    async def metrics(_: web.Request) -> web.Response:
        refresh()
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    return listening(web.AppRunner(app, access_log=None), host, port)


@asynccontextmanager
async def listening(
    runner: web.AppRunner, host: str, port: int, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    await runner.setup()
    try:
        # With no host, it gets a socket for each of IPv4 and IPv6 that the machine has.
        await web.TCPSite(runner, None if host == _EVERY_ADDRESS else host, port, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()
