"""Serves the page on loopback, to whoever has its address."""

import json
import re
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qsl

from dispatcher.client import ApiError, DispatcherError
from dispatcher.client.jobs import Job
from dispatcher.errors import JobNotFound
from dispatcher.ui.live import LiveFleet

# Any port, since a tunnel may change it. Another name would be a web page that has pointed its own at us.
_OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_JSON, _TEXT = "application/json", "text/plain"
_HEADERS = {
    # With trusted types, the browser itself refuses to read any string as markup.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class PageServer(ThreadingHTTPServer):
    def __init__(self, source: LiveFleet, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.source = source
        # Loopback is open to a machine's other users, and the page reads with its owner's credentials.
        self.root = f"/{secrets.token_urlsafe(16)}/"
        self.url = f"http://127.0.0.1:{self.server_port}{self.root}"
        folder = files("dispatcher.ui") / "page"
        self.page = {each.name: each.read_text("utf-8") for each in folder.iterdir()}


class _Handler(BaseHTTPRequestHandler):
    """Answers requests that have our host name and the secret path."""

    server: PageServer

    def do_GET(self) -> None:
        try:
            status, media, text = self._answer()
        except (DispatcherError, ApiError) as error:
            status = HTTPStatus.NOT_FOUND if isinstance(error, JobNotFound) else HTTPStatus.BAD_GATEWAY
            media, text = _TEXT, str(error)
        body = text.encode(errors="replace")
        self.send_response(status)
        sized = {"Content-Type": f"{media}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | sized).items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # A closed tab.
            self.end_headers()
            self.wfile.write(body)

    def _answer(self) -> tuple[HTTPStatus, str, str]:
        root, source = self.server.root, self.server.source
        if not _OUR_HOST.fullmatch(self.headers.get("Host", "")):
            return HTTPStatus.FORBIDDEN, _TEXT, "This page is served to 127.0.0.1 and localhost only."
        if not secrets.compare_digest(self.path[: len(root)].encode(), root.encode()):
            return HTTPStatus.FORBIDDEN, _TEXT, "Open the whole address that `dispatcher ui` printed."
        path, _, query = self.path.removeprefix(root).partition("?")
        given = dict(parse_qsl(query))
        match path or "index.html":
            case "jobs":
                return HTTPStatus.OK, _JSON, source.jobs.since(given.get("since", ""))
            case "fleet":
                return HTTPStatus.OK, _JSON, json.dumps(source.fleet())
            case "job" if given.keys() == Job.model_fields.keys():
                return HTTPStatus.OK, _JSON, json.dumps(source.job(Job.model_validate(given)))
            case name if name in self.server.page:
                return HTTPStatus.OK, _TYPES.get(name.rpartition(".")[2], _TEXT), self.server.page[name]
        return HTTPStatus.NOT_FOUND, _TEXT, "There is no such page."

    def log_message(self, format: str, *args: object) -> None:
        """Logs nothing, since each line would hold the secret path."""
