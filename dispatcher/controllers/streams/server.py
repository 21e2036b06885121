"""The port at which the hub's API server hands streams to the controller. Each needs a ticket."""

import logging
import ssl
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from functools import partial
from tempfile import NamedTemporaryFile

from aiohttp import hdrs, web
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from pydantic import ValidationError

from dispatcher.controllers.server import healthz, listening
from dispatcher.controllers.streams.controller import StreamController
from dispatcher.kube.websocket import WebSocket
from dispatcher.streams import protocol
from dispatcher.streams.protocol import StreamRefusal, StreamRefused, StreamRequest

log = logging.getLogger(__name__)

_HTTP_STATUS = {StreamRefusal.BAD_REQUEST: 400, StreamRefusal.TOO_MANY: 429, StreamRefusal.UNAVAILABLE: 409}
# The server's own errors quote a malformed request, which may hold a ticket or a command.
_SILENT = logging.Logger("streams", logging.CRITICAL + 1)


def serving_streams(host: str, port: int, streams: StreamController) -> AbstractAsyncContextManager[None]:
    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/stream", partial(_serve, streams))])
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_SILENT,
        max_field_size=2 * protocol.MOST_REQUEST_BYTES,
        shutdown_timeout=0.1,
    )
    return listening(runner, host, port, _throwaway_tls())


async def _serve(streams: StreamController, request: web.Request) -> web.StreamResponse:
    offered = [each.strip() for each in request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL, "").split(",")]
    try:
        async with streams.open(_read(request), offered) as (session, pod):
            response = web.WebSocketResponse(
                protocols=[pod.protocol or protocol.V4],
                autoping=False,
                compress=False,
                max_msg_size=2 * protocol.CHUNK_BYTES,
                timeout=float("inf"),
            )
            await response.prepare(request)
            async with WebSocket(response) as client:
                await streams.relay(session, client, pod)
            return response
    except StreamRefused as refusal:
        status = {"kind": "Status", "status": "Failure", "reason": refusal.reason, "message": str(refusal)}
        return web.json_response(status, status=_HTTP_STATUS.get(refusal.reason, 403))
    except ConnectionError:
        return web.Response(status=400)  # The client has gone.
    except Exception:
        log.exception("A stream failed")
        raise


def _read(request: web.Request) -> StreamRequest:
    try:
        if web.WebSocketResponse(protocols=protocol.EXEC.protocols).can_prepare(request):
            return StreamRequest.model_validate_json(request.headers[protocol.REQUEST_HEADER])
    except (KeyError, ValidationError):
        pass
    message = "the controller can't read this request; use the same version as the hub"
    raise StreamRefused(StreamRefusal.BAD_REQUEST, message)


def _throwaway_tls() -> ssl.SSLContext:
    """The API server's proxy verifies no certificate, so any keeps streams from eavesdroppers."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, protocol.SERVICE)])
    validity = now - timedelta(days=1), now + timedelta(days=3650)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with NamedTemporaryFile() as file:
        file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        file.write(builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM))
        file.flush()
        context.load_cert_chain(file.name)
    return context
