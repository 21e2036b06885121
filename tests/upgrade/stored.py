"""What is stored on the hub and the members, and what of it has been lost."""

from dispatcher.api import names
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.member import MemberCluster
from dispatcher.api.queue import FleetQueue
from dispatcher.kube.resource import DEPLOYMENT, POD
from dispatcher.kube.scheme import DEPENDENCY_RESOURCES, job_kinds, resource_of
from dispatcher.policies.crds import RECORDS

MODELS = {model.__name__: model for model in (Dispatch, FleetQueue, MemberCluster, *RECORDS)}
# What any write changes, what the clock does, and what is worded for people.
_PASSING = {
    "resourceVersion",
    "generation",
    "lastContact",
    "free",
    "freeNodes",
    "reason",
    "message",
    "remedy",
}


def on_hub(fleet, namespace):
    """By kind and name."""
    return {
        (kind, each["metadata"]["name"]): _without(each, {"managedFields"})
        for kind, model in MODELS.items()
        for each in fleet.api().list(resource_of(model), namespace if model.namespaced else None)
    }


def on_members(fleet, namespace):
    """By member, kind and name: all that would differ if an object were made again, edited or restarted."""
    kinds = [
        POD,
        DEPLOYMENT,
        *(each for each in DEPENDENCY_RESOURCES.values() if each.kind != "ComputeDomain"),
        *(each for each in job_kinds() if each.version != "v2beta1"),
    ]
    return {
        (member, resource.kind, each["metadata"]["name"]): (
            each["metadata"]["uid"],
            each["metadata"].get("generation"),
            each["metadata"].get("deletionTimestamp"),
            each.get("data"),
            [status["restartCount"] for status in each.get("status", {}).get("containerStatuses", ())],
        )
        for member in fleet.members
        for resource in kinds
        for each in fleet.api(member).list(resource, namespace, labels=None if resource == POD else names.HUB)
    }


def as_written_today(stored):
    read = MODELS[stored["kind"]].model_validate(stored)
    return read.to_store() if isinstance(read, Dispatch) else read.to_json()


def lasting(stored):
    return _without(stored, _PASSING)


def lost(before, after, path=""):
    """The paths of what `before` holds and `after` doesn't. It may hold more."""
    if isinstance(before, dict) and isinstance(after, dict):
        return [each for key in before for each in lost(before[key], after.get(key), f"{path}/{key}")]
    if isinstance(before, list) and isinstance(after, list):
        missing = (each for each in before if all(lost(each, other) for other in after))
        return [f"{path}: {each} is not among {after}" for each in missing]
    # A quantity may be written as a number, and is read as text.
    return [] if after in (before, str(before)) else [f"{path}: {before!r} became {after!r}"]


def _without(value, keys):
    if isinstance(value, dict):
        return {key: _without(each, keys) for key, each in value.items() if key not in keys}
    return [_without(each, keys) for each in value] if isinstance(value, list) else value
