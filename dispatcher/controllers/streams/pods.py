"""Finds a stream's pod on its member, makes sure that it is the job's own, and connects to it."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from dispatcher.api.dispatch import Dispatch
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.members.cache import JobObjects
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.kube.api import Api
from dispatcher.kube.calls import Call
from dispatcher.kube.errors import ApiError, Forbidden, Unreachable
from dispatcher.kube.resource import POD
from dispatcher.kube.websocket import WebSocket
from dispatcher.lifecycle.observe.snapshot import RemoteJob
from dispatcher.query.objects import Refused
from dispatcher.query.questions import StreamQuestion
from dispatcher.setup.rights import join_command
from dispatcher.streams import targets
from dispatcher.streams.protocol import EXEC, StreamKind, StreamRefusal, StreamRefused, StreamRequest
from dispatcher.streams.targets import NotRunning, StreamTarget
from jobkinds.gang import Json

_MOST_STRANGERS = 10
_MOST_OWNERS = 5
"""A TrainJob's pod has three above it."""


class TargetPods:
    def __init__(self, hub: HubCache, fleet: MemberManager, silence_seconds: float) -> None:
        self._hub, self._fleet, self._silence_seconds = hub, fleet, silence_seconds

    async def find(self, question: StreamQuestion, dispatch: Dispatch) -> StreamTarget:
        """Raises NotRunning, or Refused if waiting won't help."""
        status = dispatch.status
        if not status.cluster:
            raise NotRunning(f"it is {status.phase}")
        member = self._fleet.members.get(status.cluster)
        if member and (why := _why_off(member)):
            raise Refused(why)
        if not (member and member.api and member.connected):
            raise NotRunning(f"{status.cluster} doesn't answer")
        try:
            return await _own_pod(member.api, question, dispatch, _objects(member, dispatch.spec.job.uid))
        except Unreachable:
            raise NotRunning(f"{status.cluster} doesn't answer") from None
        except Forbidden as error:
            raise Refused(_lacks_right(member, error)) from None

    def why_gone(self, target: StreamTarget) -> str | None:
        """From the caches alone, so that every open stream can ask each second."""
        member = self._fleet.members.get(target.cluster)
        if member is None:
            return f"{target.cluster} has left the fleet"
        if time.time() - (member.probe_state.silent_since or time.time()) > self._silence_seconds:
            return f"{target.cluster} doesn't answer"
        dispatch = self._hub.current_dispatch((target.namespace, target.dispatch))
        pod = _objects(member, target.job).pods.get(target.uid)
        return _why_off(member) or targets.why_gone(target, dispatch, pod)

    @asynccontextmanager
    async def connect(
        self, kind: StreamKind, target: StreamTarget, request: StreamRequest, protocols: Sequence[str]
    ) -> AsyncIterator[WebSocket]:
        """Raises StreamRefused."""
        member = self._fleet.members.get(target.cluster)
        if (why := self.why_gone(target)) or not (member and (api := member.api)):
            raise StreamRefused(StreamRefusal.UNAVAILABLE, why or f"{target.cluster} doesn't answer")
        path = POD.path(target.namespace, target.pod, kind.subresource)
        call = Call("GET", path, _exec_options(target, request) if kind is EXEC else {"ports": request.port})
        async with AsyncExitStack() as stack:
            try:
                # These calls take a name and no UID, so no data passes until we know that it was our pod's.
                await _manifest(api, target.namespace, target.pod, target.uid)
                socket = await stack.enter_async_context(api.websocket(call, protocols))
                await _manifest(api, target.namespace, target.pod, target.uid)
            except Forbidden as error:
                raise StreamRefused(StreamRefusal.UNAVAILABLE, _lacks_right(member, error)) from None
            except (NotRunning, ApiError) as error:
                raise StreamRefused(StreamRefusal.UNAVAILABLE, f"on {target.cluster}, {error}") from None
            yield socket


async def _own_pod(
    api: Api, question: StreamQuestion, dispatch: Dispatch, objects: JobObjects
) -> StreamTarget:
    pods, strangers = targets.attempt_pods(dispatch, objects.pods.values()), list[str]()
    copy, placement = objects.copy, dispatch.status.placement
    if not (copy and placement and copy.serial == placement.serial):
        raise NotRunning(f"it is {dispatch.status.phase}")
    while len(strangers) < _MOST_STRANGERS:
        try:
            pod = targets.choose_pod(question, dispatch, pods)
        except NotRunning as error:
            named = f" ({strangers[0]} has its labels, but the job doesn't own it)" if strangers else ""
            raise NotRunning(f"{error}{named}") from None
        manifest = await _manifest(api, pod.namespace, pod.name, pod.uid)
        if await _is_owned_by(api, copy, manifest["metadata"]):
            target = targets.target_in(pod, question, dispatch)
            targets.require_own_ports(question.ports, manifest)
            targets.require_running(target, manifest)
            return target
        strangers.append(pod.name)
        pods.remove(pod)
    raise Refused(f"too many pods have the job's labels but aren't its own, such as {strangers[0]}")


async def _manifest(api: Api, namespace: str, pod: str, uid: str) -> Json:
    found = await api.find(POD, pod, namespace)
    if found is None or found["metadata"]["uid"] != uid:
        raise NotRunning(f"the pod {pod} has gone")
    return found


async def _is_owned_by(api: Api, copy: RemoteJob, metadata: Json) -> bool:
    for _ in range(_MOST_OWNERS):
        owner = targets.owner_towards(copy, metadata)
        if owner is None or owner["uid"] == copy.uid:
            return owner is not None
        served = (each for each in await api.discover(owner["apiVersion"]) if each.kind == owner["kind"])
        resource = next(served, None)
        found = await api.find(resource, owner["name"], copy.namespace) if resource else None
        if found is None or found["metadata"]["uid"] != owner["uid"]:
            return False
        metadata = found["metadata"]
    return False


def _objects(member: MemberConnection, job: str) -> JobObjects:
    return (member.cache.jobs.get(job) if member.cache else None) or JobObjects()


def _exec_options(target: StreamTarget, request: StreamRequest) -> dict[str, object]:
    # A terminal has one output.
    streams = {"stdin": request.stdin, "stdout": True, "stderr": not request.tty, "tty": request.tty}
    return {"container": target.container, "command": request.command, **streams}


def _why_off(member: MemberConnection) -> str | None:
    if member.record.spec.streams:
        return None
    remedy = "an admin turns them on by repeating its `dispatcher join` with --streams"
    return f"exec and port-forward are off for the member {member.name}; {remedy}"


def _lacks_right(member: MemberConnection, error: ApiError) -> str:
    remedy = f"if the hub lacks a right there, an admin runs `{join_command(member.record)}`"
    return f"{member.name} refuses: {error}; {remedy}"
