"""Which of an attempt's pods a role and an index mean, for logs and for streams."""

from collections.abc import Sequence

from dispatcher.api.kept_log import LogSource
from dispatcher.api.placement import PlacedRole, Placement
from dispatcher.lifecycle.observe.pods import Crash, JobPod, PodStage
from dispatcher.query.objects import Refused
from jobkinds.kind import JobKind


def role_called(
    name: str | None, placement: Placement, kind: JobKind | None, *, for_logs: bool = True
) -> PlacedRole:
    """Without a name, the leader, or whichever role is most like one. Another may have the job's log."""
    output, main = (kind.output_role if for_logs else None, kind.main_role) if kind else (None, None)
    roles = sorted(
        placement.roles,
        key=lambda r: (not r.is_active, r.role != output, not r.leader, not r.count, r.role != main),
    )
    role = next((each for each in roles if each.role.lower() == (name or each.role).lower()), None)
    if role is None:
        known = ", ".join(each.role for each in roles)
        raise Refused(f"the job has no role {name!r}; it has {known}")
    return role


def require_index(index: int, role: PlacedRole, placement: Placement) -> None:
    any_number = role.elastic or role.is_expendable or placement.sequential or not role.is_active
    if index >= role.count and not any_number:
        if len(placement.roles) == 1:
            raise Refused(f"the indexes of its pods end at {role.count - 1}")
        raise Refused(f"the indexes of {role.role} end at {role.count - 1}; name a role for another pod")


def require_container(container: str, pods: Sequence[JobPod]) -> None:
    if not any(container in pod.containers for pod in pods):
        has = ", ".join(pods[0].containers)
        raise Refused(f"{pods[0].name} has no container {container!r}; it has {has}")


def pod_at(index: int, role: PlacedRole, pods: Sequence[JobPod], kind: JobKind | None) -> JobPod | None:
    ranked = sorted((pod for pod in pods if pod.role == role.role), key=_rank)
    indexes = ((kind.pod_index(pod.labels), pod) for pod in reversed(ranked)) if kind else ()
    by_index = {index: pod for index, pod in indexes if index is not None} or dict(enumerate(ranked))
    # Spark numbers its executors from 1, and never uses a number twice.
    return by_index.get(index or (min(by_index, default=0) if role.is_expendable else 0))


def has_started(pod: JobPod, container: str | None = None) -> bool:
    """A container that is named may be an init container, which runs while its pod is pending."""
    return bool(pod.stage is PodStage.RUNNING or pod.finished or pod.crash or (container and pod.node))


def source_of(pod: JobPod, container: str | None, kind: JobKind | None, crash: Crash | None) -> LogSource:
    """`crash` is the one with which the log ends, if it is that container's."""
    container = container or next(iter(pod.containers), None)
    crash = crash if crash and crash.container in (None, container) else None
    return LogSource(
        pod=pod.name,
        uid=pod.uid,
        role=pod.role,
        index=kind.pod_index(pod.labels) if kind else None,
        container=container,
        created=pod.created,
        exit_code=crash.exit_code if crash else None,
        reason=crash.reason if crash else None,
        ended_at=crash.finished or None if crash else None,
    )


def _rank(pod: JobPod) -> tuple[bool, float, str]:
    """A replacement comes before the failed pod that it replaces, and of failed pods the latest is first."""
    failed = pod.stage is PodStage.FAILED
    return failed, -pod.created if failed else pod.created, pod.name
