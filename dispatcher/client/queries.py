"""Puts a question to the controller, by way of a Query on the hub."""

import json
import secrets
import threading
import time
from contextlib import suppress
from typing import TypeVar

from pydantic import TypeAdapter

from dispatcher.api.base import Metadata, Model
from dispatcher.client.hub import HubClient
from dispatcher.errors import ControllerUnavailable, DispatcherError
from dispatcher.kube.calls import Call
from dispatcher.kube.decoding import parse
from dispatcher.kube.errors import ApiError, Forbidden
from dispatcher.kube.resource import Resource
from dispatcher.kube.scheme import resource_of
from dispatcher.query.answers import Listing
from dispatcher.query.objects import ANSWER_SECONDS, Query, QuerySpec
from dispatcher.query.questions import GetQuestion
from dispatcher.query.sealing import OneTimeKey
from jobkinds.gang import Json

T = TypeVar("T")

BRIEF_SECONDS = 1.5
"""How long a command that works without the controller waits for a sign of it."""
_NOTICE_SECONDS = 4
"""A controller that runs answers a question, or says that it is at work on it, well within this."""
_QUERIES = resource_of(Query)
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Abandoned(Exception):
    """The asker no longer wants the answer."""


def ask(
    hub: HubClient,
    shape: type[T],
    question: str,
    given: Model | Json | None = None,
    patience: float | None = None,
    /,
    *,
    stop: threading.Event | None = None,
    urgent: bool = True,
    **scope: str,
) -> T:
    """Returns the answer as a `shape`. The scope has further fields of the Query, such as `namespace`.

    `patience` is how many seconds to wait for a sign of the controller. Raises Abandoned once `stop` is set.
    An answer that isn't `urgent` is looked for less often.
    """
    key, arguments = OneTimeKey(), given.to_json() if isinstance(given, Model) else given or {}
    spec = QuerySpec(question=question, arguments=arguments, public_key=key.public, **scope)
    query = Query(metadata=Metadata(name=secrets.token_hex(16)), spec=spec)
    try:
        with hub.installed():
            hub.api.create(_QUERIES, query.to_json())
    except Forbidden as error:
        raise Forbidden(error.status, error.reason, error.message.rpartition("denied request: ")[2]) from None
    try:
        reply = json.loads(
            key.open(_sealed_answer(hub, query.name, patience or _NOTICE_SECONDS, stop, urgent))
        )
    finally:
        with suppress(ApiError):  # The controller sweeps what stays.
            hub.api.delete(_QUERIES, query.name)
    if "refusal" in reply:
        raise DispatcherError(reply["refusal"])
    return TypeAdapter(shape).validate_python(reply["answer"])


def _sealed_answer(
    hub: HubClient, name: str, patience: float, stop: threading.Event | None, urgent: bool
) -> str:
    """Waits for the answer by polling, since the right to watch one Query would show everybody's."""
    # Only the pauses count: when the hub or this machine is slow, so is the controller.
    waited, (pause, longest) = 0.0, (0.01, 0.25) if urgent else (1, 1)
    while True:
        time.sleep(pause)
        if stop and stop.is_set():
            raise Abandoned
        waited += pause
        query = hub.find(Query, name)
        if query and query.status.answer:
            return query.status.answer
        if not query or waited > (ANSWER_SECONDS + 5 if query.status.accepted else patience):
            remedy = "see that `dispatcher run` or the chart's Deployment is running"
            raise ControllerUnavailable(f"no controller answers; {remedy}")
        pause = min(pause * 1.5, longest)


def list_on_members(hub: HubClient, kind: str, namespace: str | None, question: GetQuestion) -> list[Listing]:
    """The members' objects of a kind. Needs the right to list it on the hub. None is every namespace."""
    resource = _resource_called(hub, kind)
    scope = {"namespace": namespace if namespace and resource.namespaced else "", "group": resource.group}
    return ask(hub, list[Listing], "get", question, stop=None, urgent=True, resource=resource.plural, **scope)


def _resource_called(hub: HubClient, word: str) -> Resource:
    """The resource for any name that kubectl takes. One that the hub lacks is `plural.group`."""
    name, _, wanted_group = word.lower().partition(".")
    for root in ("/api", "/apis"):
        for group in parse(hub.api.send(Call("GET", root, accept=_DISCOVERY))).get("items") or ():
            group_name = group["metadata"].get("name", "")
            entries = (entry for version in group["versions"] for entry in version.get("resources") or ())
            for entry in entries:
                spellings = (entry["resource"], entry["singularResource"], *entry.get("shortNames", ()))
                if name in spellings and wanted_group in ("", group_name):
                    return Resource(group_name, "", entry["resource"], "", entry["scope"] == "Namespaced")
    return Resource(wanted_group, "", name, "")
