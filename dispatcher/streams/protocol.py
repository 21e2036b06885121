"""What passes between a command and the controller.

A stream is a WebSocket in Kubernetes' channel protocol: each message begins with the number of its channel.
The controller hands messages on unread. It writes only to the error channel, to say why it ends a stream.
"""

import json
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.api import names
from dispatcher.api.base import Model
from dispatcher.errors import DispatcherError
from jobkinds.metadata import dig

SERVICE, PORT_NAME = "fleet-dispatcher-streams", "streams"
PROXY_NAME = f"https:{SERVICE}:{PORT_NAME}"
"""The Service's port, as the hub's proxy and its RBAC name it."""
OFF_FOR_THE_HUB = (
    "exec and port-forward are off for this hub; an admin turns them on with the chart's `streams.enabled`"
)
REQUEST_HEADER = "Fleet-Dispatcher-Stream"
"""Holds a StreamRequest. The proxy drops a WebSocket's query, and audit logs would keep it."""
MOST_REQUEST_BYTES = 32 * 1024
CHUNK_BYTES = 32 * 1024
"""The most that a command puts in one message."""
MISSED_CONFIRMATIONS = 3
"""Streams end after this many times `confirm_seconds` without a Query that confirms their right."""

V5, V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
STDIN, STDOUT, STDERR, STATUS, RESIZE = range(5)
HALF_CLOSE = 255
"""Ends the channel that it names. V4 lacks it."""
PORT_DATA, PORT_ERROR = range(2)
PORT_PREFIX_BYTES = 2
"""The kubelet begins each channel of a forwarded port with the port's number."""


@dataclass(frozen=True)
class StreamKind:
    command: str
    """Also the name of its question."""
    subresource: str
    protocols: tuple[str, ...]


EXEC = StreamKind("exec", "exec", (V5, V4))
PORT_FORWARD = StreamKind("port-forward", "portforward", (V4,))
STREAM_KINDS = {each.command: each for each in (EXEC, PORT_FORWARD)}


class StreamRequest(Model):
    """A ticket, with either a command or a port. It has no say in which pod is reached."""

    ticket: str
    command: tuple[str, ...] = ()
    stdin: bool = False
    tty: bool = False
    port: int | None = None

    @property
    def header(self) -> str:
        return json.dumps(self.to_json(), separators=(",", ":"))


class StreamRefusal(StrEnum):
    """Why the controller opens no stream: the `reason` of its Status. Any other is the hub's own."""

    UNKNOWN_TICKET = "UnknownTicket"
    STALE_TICKET = "StaleTicket"
    USED_TICKET = "UsedTicket"
    BAD_REQUEST = "BadStreamRequest"
    TOO_MANY = "TooManyStreams"
    UNAVAILABLE = "PodUnavailable"


class StreamRefused(DispatcherError):
    """The asker sees the message."""

    def __init__(self, reason: StreamRefusal, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def proxy_path(path: str) -> str:
    """Where the hub's API server has that path of the controller's."""
    return f"/api/v1/namespaces/{names.SYSTEM_NAMESPACE}/services/{PROXY_NAME}/proxy/{path}"


def frame(channel: int, data: bytes) -> bytes:
    return bytes([channel]) + data


def failure_frame(kind: StreamKind, message: str) -> bytes:
    """The last message of a stream that fails, as a kubelet would write it."""
    if kind is PORT_FORWARD:
        return frame(PORT_ERROR, message.encode())
    return frame(STATUS, json.dumps({"status": "Failure", "message": message}).encode())


def command_result(data: bytes) -> int | str:
    """From a command's Status: its exit code, or why there is none."""
    try:
        status = json.loads(data)
        if dig(status, "status") == "Success":
            return 0
        causes = dig(status, "details", "causes") or ()
        codes = (int(each["message"]) for each in causes if each.get("reason") == "ExitCode")
        return next(codes, None) or str(status["message"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return "the member ended the command with a status that can't be read"
