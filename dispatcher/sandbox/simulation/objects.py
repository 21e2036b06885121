"""Small readers of API objects, and the cache that the simulations keep them in."""

import time
from collections.abc import Callable

from dispatcher.api.base import timestamp
from dispatcher.kube.api import Api
from dispatcher.kube.errors import Json
from dispatcher.kube.informer import Informer, Key
from dispatcher.kube.resource import Resource

Listener = Callable[[Json | None, Json | None], None]


class ObjectCache(Informer[Json]):
    """Whole objects, with any number of listeners."""

    def __init__(self, api: Api, resource: Resource) -> None:
        super().__init__(api, resource, _without_managed_fields, self._announce)
        self.listeners: list[Listener] = []

    def _announce(self, old: Json | None, new: Json | None) -> None:
        for listener in self.listeners:
            listener(old, new)


def _without_managed_fields(obj: Json) -> Json:
    obj["metadata"].pop("managedFields", None)
    return obj


def key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def stamp() -> str:
    return timestamp(time.time())


def eviction(namespace: str, name: str) -> Json:
    return {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}}


def phase(pod: Json) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))


def finished(pod: Json) -> bool:
    return phase(pod) in ("Succeeded", "Failed")


def deleting(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def exit_code(pod: Json) -> int | None:
    states = (status["state"] for status in pod.get("status", {}).get("containerStatuses", []))
    return next((state["terminated"]["exitCode"] for state in states if "terminated" in state), None)


def owned_by(owner: Json, controller: bool = True) -> list[Json]:
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return [reference | {"controller": True, "blockOwnerDeletion": True} if controller else reference]


def owner_named(obj: Json, kind: str) -> str | None:
    owners = obj["metadata"].get("ownerReferences", ())
    return next((each["name"] for each in owners if each["kind"] == kind), None)


def holds(status: Json, condition: str) -> bool:
    return any((each["type"], each["status"]) == (condition, "True") for each in status.get("conditions", ()))


def set_condition(status: Json, name: str, value: bool, reason: str, message: str) -> None:
    """Only a change of its value replaces a condition."""
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    if conditions.get(name, {}).get("status") != str(value):
        said = {"type": name, "status": str(value), "reason": reason, "message": message}
        status["conditions"] = list((conditions | {name: said | {"lastTransitionTime": stamp()}}).values())
