"""Putting our objects on a cluster, and waiting for them to take effect."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from tenacity import RetryError, Retrying, retry_if_result, stop_after_delay, wait_exponential

from dispatcher.errors import DispatcherError
from dispatcher.kube import resource as resources
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import AlreadyExists
from dispatcher.kube.resource import Resource
from jobkinds.gang import Json

T = TypeVar("T")

_BUILT_IN = {each.kind: each for each in vars(resources).values() if isinstance(each, Resource)}
_TIMEOUT_SECONDS = 60


def apply_all(api: BlockingApi, manifests: Iterable[Json]) -> None:
    for each in manifests:
        api.apply(_BUILT_IN[each["kind"]], each)


def delete_all(api: BlockingApi, manifests: Iterable[Json]) -> None:
    for each in manifests:
        api.delete(_BUILT_IN[each["kind"]], each["metadata"]["name"], each["metadata"].get("namespace"))


def create_once(api: BlockingApi, resource: Resource, manifest: Json) -> None:
    with suppress(AlreadyExists):
        api.create(resource, manifest)


def wait_for(condition: Callable[[], T | None], otherwise: str, seconds: int = _TIMEOUT_SECONDS) -> T:
    retrying = Retrying(
        retry=retry_if_result(lambda result: not result),
        wait=wait_exponential(0.02, max=0.25),
        stop=stop_after_delay(seconds),
    )
    try:
        result = retrying(condition)
    except RetryError:
        raise DispatcherError(f"after {seconds} s, {otherwise}") from None
    assert result
    return result
