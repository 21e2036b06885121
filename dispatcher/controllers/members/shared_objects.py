"""The writes to a member that jobs and policies have in common."""

from collections.abc import Mapping
from contextlib import suppress

from dispatcher.api import names
from dispatcher.controllers.members.cache import MemberCache
from dispatcher.kube.api import Api
from dispatcher.kube.calls import typed
from dispatcher.kube.errors import AlreadyExists
from dispatcher.kube.resource import NAMESPACE, Resource
from jobkinds.gang import Json


async def ensure_namespace(member: MemberCache, name: str, labels_on_hub: Mapping[str, str]) -> None:
    """Creates a missing namespace with the hub's Pod Security level. It stays, as others may use it."""
    labels = {k: v for k, v in labels_on_hub.items() if k.startswith("pod-security.kubernetes.io/")}
    await ensure(member, NAMESPACE, name, labels)


async def ensure(member: MemberCache, resource: Resource, name: str, labels: Json, **fields: object) -> None:
    """Creates a cluster-wide object, unless the member has one of that name."""
    informer = member.rules[resource]
    if ("", name) not in informer.items:
        body = {"metadata": {"name": name, "labels": labels | {names.HUB: member.hub}}, **fields}
        with suppress(AlreadyExists):
            informer.apply_write(await member.api.create(resource, typed(resource, body)))


async def release(
    api: Api, resource: Resource, live: Json, left: Json | None, propagation: str = "Background"
) -> Json | None:
    """Replaces `live` with what is `left` to its other users, and returns that. With None, deletes it.

    Another user may come or go at any instant, so either write names the version that was read.
    """
    if left:
        return await api.replace(resource, left)
    meta = live["metadata"]
    where, version = (resource, meta["name"], meta["namespace"]), meta["resourceVersion"]
    await api.delete(*where, uid=meta["uid"], resource_version=version, propagation=propagation)
    return None
