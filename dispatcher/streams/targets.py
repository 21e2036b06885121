"""Which pod a stream may reach: one of its job's current attempt, and only while that lasts."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from dispatcher.api.base import epoch
from dispatcher.api.dispatch import Dispatch
from dispatcher.joblogs.pods import pod_at, require_container, require_index, role_called
from dispatcher.lifecycle.dispatch_object import kind_of
from dispatcher.lifecycle.observe.pods import JobPod
from dispatcher.lifecycle.observe.snapshot import RemoteJob
from dispatcher.query.objects import Refused
from dispatcher.query.questions import StreamQuestion
from jobkinds.gang import Json
from jobkinds.words import pod_of


@dataclass(frozen=True)
class StreamTarget:
    namespace: str
    dispatch: str
    job: str
    """The UID that marks the job's pods."""
    cluster: str
    attempt: int
    pod: str
    uid: str
    container: str


class NotRunning(Exception):
    """There is nothing to reach now, but there may be later."""


def attempt_pods(dispatch: Dispatch, pods: Iterable[JobPod]) -> list[JobPod]:
    """Of the pods on its member that have the job's label, those that claim to be of this attempt."""
    placement, namespace = dispatch.status.placement, dispatch.key[0]
    current = (pod for pod in pods if placement and pod.serial == placement.serial)
    return [pod for pod in current if pod.namespace == namespace and not (pod.placeholder or pod.gone)]


def choose_pod(question: StreamQuestion, dispatch: Dispatch, pods: list[JobPod]) -> JobPod:
    """Raises Refused for a role or index that the job lacks, and NotRunning."""
    placement, kind = dispatch.status.placement, kind_of(dispatch)
    assert placement
    role = role_called(question.role, placement, kind, for_logs=False)
    require_index(question.index, role, placement)
    if (pod := pod_at(question.index, role, pods, kind)) is None:
        raise NotRunning(f"it has no {pod_of(role.role)} {question.index} on {placement.cluster}")
    return pod


def target_in(pod: JobPod, question: StreamQuestion, dispatch: Dispatch) -> StreamTarget:
    """Raises Refused for a container that it lacks, and NotRunning."""
    placement = dispatch.status.placement
    assert placement
    container = question.container or pod.containers[0]
    require_container(container, [pod])
    if pod.finished:
        raise NotRunning(f"its pod {pod.name} has ended")
    attempt = dispatch.spec.job.uid, placement.cluster, placement.attempt
    return StreamTarget(pod.namespace, dispatch.name, *attempt, pod.name, pod.uid, container)


def why_gone(target: StreamTarget, dispatch: Dispatch | None, pod: JobPod | None) -> str | None:
    """None while the target is still a living pod of its job's current attempt."""
    if dispatch is None or dispatch.spec.job.uid != target.job:
        return "the job has been deleted"
    status, placement = dispatch.status, dispatch.status.placement
    if status.phase.finished:
        return f"the job has {status.phase}"
    if placement is None or (placement.cluster, placement.attempt) != (target.cluster, target.attempt):
        return f"attempt {target.attempt} on {target.cluster} is over"
    if not (pod and pod.alive and attempt_pods(dispatch, [pod])):
        return f"the pod {target.pod} has {'ended' if pod and pod.finished else 'gone'}"
    return None


def require_running(target: StreamTarget, pod: Json) -> None:
    """Raises NotRunning. An init container runs while its pod is pending."""
    status = pod.get("status", {})
    containers = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    state: Json = next((each["state"] for each in containers if each["name"] == target.container), {})
    if "running" not in state:
        why = "".join(f": {each['reason']}" for each in state.values() if each.get("reason"))
        raise NotRunning(f"the container {target.container} of {target.pod} isn't running{why}")


def require_own_ports(ports: Collection[int], pod: Json) -> None:
    """Raises Refused. On its node's network, a pod's localhost also has the ports of the node and others."""
    if not pod["spec"].get("hostNetwork"):
        return
    containers = (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))
    declared = {port["containerPort"] for each in containers for port in each.get("ports", ())}
    if others := set(ports) - declared:
        raise Refused(
            f"{pod['metadata']['name']} is on its node's network, so only the ports that its containers "
            f"declare are forwarded, and {min(others)} isn't one"
        )


def owner_towards(copy: RemoteJob, metadata: Json) -> Json | None:
    """The reference to follow from an object to the job's copy: the copy itself, or the object's controller.

    Anybody on a member can put our labels on a pod, and an owner too, but can't change when it was made.
    """
    if epoch(metadata["creationTimestamp"]) < copy.created:
        return None
    owners = metadata.get("ownerReferences", ())
    to_copy = (each for each in owners if each["uid"] == copy.uid)
    return next(to_copy, None) or next((each for each in owners if each.get("controller")), None)
