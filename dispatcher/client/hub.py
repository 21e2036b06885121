"""The hub's API server, in terms of our own models."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from dispatcher.api import names
from dispatcher.api.base import HubObject
from dispatcher.errors import DispatcherError
from dispatcher.kube.access import ACCESS_REVIEW, access_review
from dispatcher.kube.calls import typed
from dispatcher.kube.decoding import describe
from dispatcher.kube.errors import Forbidden, NotFound
from dispatcher.kube.resource import CONFIGMAP, Resource
from dispatcher.kube.scheme import DISPATCH, resource_of
from dispatcher.lazy import lazy_imports
from jobkinds.gang import Json
from jobkinds.inputs import CLAIM_INPUTS, COMPUTE_DOMAIN, SHARED_CLAIM, InputRef, among

with lazy_imports(__name__):
    from dispatcher.kube import blocking

log = logging.getLogger(__name__)

T = TypeVar("T", bound=HubObject)
Given = TypeVar("Given")
Found = TypeVar("Found")

CALLS_AT_ONCE = 8

_WHO_AM_I = Resource("authentication.k8s.io", "v1", "selfsubjectreviews", "SelfSubjectReview", False)


def readable(model: type[T], item: Json) -> T | None:
    """The item as a model, or None with a warning, so that one bad object doesn't end a listing."""
    try:
        return model.model_validate(item)
    except ValidationError as error:
        name = "/".join(filter(None, map(item["metadata"].get, ("namespace", "name"))))
        why = describe(error, secret=False)
        log.warning("warning: the %s %s can't be read, and is left out: %s", model.__name__, name, why)
        return None


class HubClient:
    """A blocking client of the hub, which it finds as kubectl finds a cluster."""

    def __init__(self, kubeconfig: str | Path | None = None, context: str | None = None) -> None:
        self.api = blocking.BlockingApi.from_environment(kubeconfig, context)
        self._turns = threading.Semaphore(CALLS_AT_ONCE)

    def begin(self, call: Callable[[], Found]) -> Future[Found]:
        """Makes a call in the background. With an executor, Ctrl-C would wait for a silent hub."""
        outcome = Future[Found]()
        outcome.set_running_or_notify_cancel()  # It can't be stopped, so it takes no cancellation.

        def run() -> None:
            with self._turns:
                try:
                    outcome.set_result(call())
                except Exception as error:
                    outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return outcome

    def at_once(self, call: Callable[[Given], Found], items: Sequence[Given]) -> list[Found]:
        """Makes a call for each item, several at a time, since on a distant hub each is mostly waiting."""
        return [each.result() for each in [self.begin(partial(call, item)) for item in items]]

    def all(self, model: type[T], namespace: str | None = None) -> list[T]:
        return list(self.each(model, namespace))

    def each(self, model: type[T], namespace: str | None = None) -> Iterator[T]:
        """Holds only a page at a time."""
        with self.installed():
            for page in self.api.pages(resource_of(model), namespace):
                yield from (each for item in page if (each := readable(model, item)))

    def find(self, model: type[T], name: str, namespace: str | None = None) -> T | None:
        found = self.api.find(resource_of(model), name, namespace)
        return model.model_validate(found) if found else None

    def require_jobs(self, namespace: str | None) -> None:
        """Raises DispatcherError if this is no hub, and Forbidden if the caller may not list its jobs."""
        with self.installed():
            self.api.list(DISPATCH, namespace, fields="metadata.name=none")

    def may(self, verb: str, group: str, resource: str, namespace: str | None) -> bool:
        review = self.api.create(ACCESS_REVIEW, access_review(verb, group, resource, namespace))
        return bool(review["status"]["allowed"])

    def find_input(self, ref: InputRef, namespace: str) -> Json | None:
        if ref.type not in (*CLAIM_INPUTS, SHARED_CLAIM):
            return self.api.find(Resource(*ref.type), ref.name, namespace)
        # A job can do without these on the hub, and the controller reads them for itself.
        with suppress(NotFound, Forbidden):
            if ref.type != COMPUTE_DOMAIN:
                return self.api.find(Resource(*ref.type), ref.name, namespace)
            domains = self.api.list(resource := Resource(*ref.type), namespace)
            return among(typed(resource, each) for each in domains)(ref, namespace)
        return None

    def username(self) -> str:
        """The name by which the hub knows the caller."""
        return str(self.api.create(_WHO_AM_I, {"metadata": {}})["status"]["userInfo"]["username"])

    def identity(self) -> str:
        with self.installed():
            identity = self.api.get(CONFIGMAP, names.IDENTITY_CONFIGMAP, names.SYSTEM_NAMESPACE)
        return str(identity["data"]["id"])

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Turns NotFound into "this is not a hub", for calls that a real hub never answers so."""
        try:
            yield
        except NotFound:
            raise DispatcherError(
                f"{self.api.server} is not a hub; choose the hub with --kubeconfig or --context, "
                "or make it one with `dispatcher install`"
            ) from None
