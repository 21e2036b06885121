"""Requests as data, and what their answers mean. The async and the blocking client share all of it."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import urlencode

from pydantic_core import to_json
from tenacity import RetryCallState, retry_if_exception, stop_after_attempt, stop_before_delay

from dispatcher.kube.decoding import parse
from dispatcher.kube.errors import ApiError, Invalid, Json, Unauthorized, Unreachable
from dispatcher.kube.resource import Resource

Params = Mapping[str, object]
Labels = str | Mapping[str, str] | None
Strategy = Literal["merge", "json", "strategic"]
Object = TypeVar("Object")
Body = TypeVar("Body")
Nothing = TypeVar("Nothing")

JSON = "application/json"
METADATA, METADATA_LIST = (
    f"{JSON};as=PartialObjectMetadata{each};g=meta.k8s.io;v=v1" for each in ("", "List")
)
"""Ask for objects without their spec and status."""
FIELD_MANAGER = "fleet-dispatcher"
PAGE_SIZE = 500
CALL_SECONDS = 15.0
LIST_SECONDS = 60.0
ADMISSION_SECONDS = 35.0
"""A webhook may take 30 s, and only then does the API server say which one failed."""

MERGE_PATCH = "application/merge-patch+json"
_PATCH_TYPES = {
    "merge": MERGE_PATCH,
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}
_APPLY = "application/apply-patch+yaml"
# The server reads an apply as YAML, which refuses or folds these characters unless they are escaped.
_NOT_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_REVIEWS = ("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/")


@dataclass(slots=True, repr=False)
class Call:
    """One HTTP request to an API server."""

    method: str
    path: str
    params: Params | None = None
    body: Any = None
    content_type: str = JSON
    accept: str = JSON
    timeout: float | None = None
    """For the whole call, with its retries."""

    @property
    def target(self) -> str:
        if not self.params:
            return self.path
        given = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in self.params.items()
            if value is not None
        }
        return f"{self.path}?{urlencode(given, doseq=True, errors='replace')}" if given else self.path

    @property
    def writes(self) -> bool:
        dry_run = self.params and self.params.get("dryRun")
        return not (self.method == "GET" or dry_run or self.path.startswith(_REVIEWS))

    @property
    def idempotent(self) -> bool:
        return not self.writes or (self.method != "POST" and self.content_type != _PATCH_TYPES["json"])

    def headers(self, common: dict[str, str]) -> dict[str, str]:
        return {**common, "Accept": self.accept, "Content-Type": self.content_type}

    def payload(self) -> bytes | None:
        if self.body is None or isinstance(self.body, bytes):
            return self.body
        try:
            data = to_json(self.body)
        except ValueError:
            raise Invalid(400, "BadRequest", f"the body for {self.path} can't be written as JSON") from None
        if self.content_type == _APPLY:
            return _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()
        return data


def page(
    resource: Resource, namespace: str | None, labels: Labels, fields: str | None, token: str = ""
) -> Call:
    params = _selection(labels, fields) | {"limit": PAGE_SIZE, "continue": token or None}
    return Call("GET", resource.path(namespace), params, timeout=LIST_SECONDS)


def watch(
    resource: Resource, namespace: str | None, labels: Labels, fields: str | None, version: str, seconds: int
) -> Call:
    params = _selection(labels, fields) | {"watch": True, "allowWatchBookmarks": True}
    params |= {"resourceVersion": version, "timeoutSeconds": seconds}
    return Call("GET", resource.path(namespace), params)


def create(
    resource: Resource,
    body: Json,
    subresource: str | None = None,
    dry_run: bool = False,
    *,
    strict: bool = False,
    timeout: float | None = None,
) -> Call:
    """Unless it is `strict`, the server drops the fields that it doesn't know."""
    metadata = body.get("metadata", {})
    path = resource.path(metadata.get("namespace"), metadata["name"] if subresource else None, subresource)
    params = {"dryRun": "All" if dry_run else None, "fieldValidation": "Strict" if strict else None}
    return Call("POST", path, params, body if subresource else typed(resource, body), timeout=timeout)


def replace(resource: Resource, body: Json, subresource: str | None = None) -> Call:
    return Call("PUT", _own_path(resource, body, subresource), None, typed(resource, body))


class Verbs(ABC, Generic[Body, Object, Nothing]):
    """The calls that both clients offer. The asyncio one returns coroutines, and the blocking one values."""

    @abstractmethod
    def send(self, call: Call) -> Body: ...

    @abstractmethod
    def _object(self, call: Call) -> Object:
        """Sends the call, and parses the answer."""

    @abstractmethod
    def _deletion(self, call: Call, absent_ok: bool) -> Nothing: ...

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: Any = None,
        timeout: float | None = None,
    ) -> Body:
        return self.send(Call(method, path, params, body, accept=f"{JSON}, */*", timeout=timeout))

    def get(self, resource: Resource, name: str, namespace: str | None = None) -> Object:
        return self._object(Call("GET", resource.path(namespace, name)))

    def create(
        self,
        resource: Resource,
        body: Json,
        *,
        subresource: str | None = None,
        dry_run: bool = False,
        strict: bool = False,
        timeout: float | None = None,
    ) -> Object:
        return self._object(create(resource, body, subresource, dry_run, strict=strict, timeout=timeout))

    def replace(self, resource: Resource, body: Json, *, subresource: str | None = None) -> Object:
        return self._object(replace(resource, body, subresource))

    def patch(
        self,
        resource: Resource,
        name: str,
        namespace: str | None,
        patch: Json | list[Json],
        *,
        strategy: Strategy = "merge",
        subresource: str | None = None,
    ) -> Object:
        path = resource.path(namespace, name, subresource)
        return self._object(Call("PATCH", path, None, patch, _PATCH_TYPES[strategy]))

    def apply(self, resource: Resource, body: Json, *, force: bool = True) -> Object:
        params: Params = {"fieldManager": FIELD_MANAGER, "force": force}
        return self._object(Call("PATCH", _own_path(resource, body), params, typed(resource, body), _APPLY))

    def delete(
        self,
        resource: Resource,
        name: str,
        namespace: str | None = None,
        *,
        uid: str | None = None,
        resource_version: str | None = None,
        grace: int | None = None,
        propagation: str = "Background",
    ) -> Nothing:
        """An absent object is fine. One with another UID or version raises Conflict."""
        options: Json = {"gracePeriodSeconds": grace, "propagationPolicy": propagation}
        options["preconditions"] = {"uid": uid, "resourceVersion": resource_version}
        return self._deletion(Call("DELETE", resource.path(namespace, name), None, options), absent_ok=True)

    def delete_all(
        self, resource: Resource, namespace: str | None, *, labels: Labels, grace: int | None = None
    ) -> Nothing:
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        path, params = resource.path(namespace), _selection(labels, None)
        return self._deletion(Call("DELETE", path, params, options, timeout=LIST_SECONDS), absent_ok=False)


def _own_path(resource: Resource, body: Json, subresource: str | None = None) -> str:
    metadata = body.get("metadata", {})
    return resource.path(metadata.get("namespace"), metadata.get("name", ""), subresource)


def _selection(labels: Labels, fields: str | None) -> dict[str, object]:
    if isinstance(labels, Mapping):
        labels = ",".join(f"{name}={value}" for name, value in labels.items())
    return {"labelSelector": labels or None, "fieldSelector": fields or None}


def typed(resource: Resource, obj: Json) -> Json:
    """Adds the type, which the items of a list lack and the body of a custom resource needs."""
    return obj if "kind" in obj else {"apiVersion": resource.api_version, "kind": resource.kind, **obj}


def resources(api_version: str, listing: Json) -> list[Resource]:
    group, _, version = api_version.rpartition("/")
    return [
        Resource(group, version, entry["name"], entry["kind"], entry["namespaced"])
        for entry in listing.get("resources") or []
        if "/" not in entry["name"]
    ]


def status_error(call: Call, code: int, data: bytes, retry_after: str | None) -> ApiError:
    """The error for an answer that isn't a success."""
    try:
        status = parse(data)
    except ApiError:
        status = {}
    phrase = next((known.phrase for known in HTTPStatus if known == code), f"HTTP {code}")
    message = status.get("message") or f"{phrase}: {call.method} {call.path}"
    if call.body and "/secrets" in call.path and code not in (401, 403, 404, 409, 429):
        # The server quotes what it couldn't accept.
        fields = [cause.get("field", "") for cause in (status.get("details") or {}).get("causes", [])]
        message = f"{phrase}: {call.method} {call.path} {' '.join(fields)}".strip()
    wait = float(retry_after) if retry_after and retry_after.isdecimal() else None
    return ApiError.of(code, status.get("reason") or phrase.replace(" ", ""), message, wait)


def network_error(server: str, error: Exception, timed_out: bool) -> Unreachable:
    """The error for no answer. Only the system's own words are quoted: a client's may include headers."""
    if timed_out:
        return Unreachable(0, "Timeout", f"{server} did not answer in time")
    cause: BaseException | None = error
    detail = "the connection was lost"
    while cause:
        if isinstance(cause, OSError) and cause.strerror:
            detail = "connection refused" if isinstance(cause, ConnectionRefusedError) else cause.strerror
        cause = cause.__cause__ or cause.__context__
    return Unreachable(0, "Unreachable", f"can't reach {server}: {detail}")


def retry_policy(call: Call, first: ApiError, seconds: float, renewable: bool) -> dict[str, Any] | None:
    """Arguments for tenacity after a call's first failure, or None if it must not be sent again."""

    def transient(error: BaseException) -> bool:
        if not isinstance(error, ApiError) or error.reason == "BadKubeconfig":
            return False
        if isinstance(error, Unauthorized):
            return renewable and error is first
        if not call.writes and "failed calling webhook" in error.message:
            return False  # It is the answer to a dry run, and may have taken the webhook's whole timeout.
        # The server does nothing with a request that it answers with 429, so any call can be repeated.
        return error.status == 429 or (call.idempotent and error.status in (0, 500, 502, 503, 504))

    def pause(state: RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None) or 0
        return asked + random.uniform(0.025, 0.05) * 3.0 ** min(state.attempt_number - 1, 3)

    if not transient(first):
        return None
    stop = stop_after_attempt(10 if first.status == 429 else 4) | stop_before_delay(seconds)
    return {"retry": retry_if_exception(transient), "wait": pause, "stop": stop, "reraise": True}


class LineBuffer:
    """Reassembles the lines of a stream from chunks of any size."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        return lines
