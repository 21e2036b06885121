"""What `doctor` says of the tasks that crashed, the kinds that aren't watched and the objects skipped."""

from collections.abc import Iterator, Mapping

from dispatcher.kube.errors import ApiError, Forbidden
from dispatcher.kube.health import Failure, Health, Scope
from dispatcher.kube.resource import Resource
from dispatcher.query.answers import Finding, findings_or_ok

_OBJECTS_NAMED = 10
_SEE_THE_LOG = "the controller's log has the traceback"


def failure_findings(
    subject: str, health: Health, unwatched: Mapping[Resource, ApiError], for_rights: str
) -> list[Finding]:
    """`for_rights` is the remedy for a watch that is forbidden."""
    watches = [
        Finding(
            check="watches",
            subject=subject,
            result="problem",
            message=f"{resource.plural} can't be watched, so jobs that depend on them wait: {error}",
            remedy=for_rights if isinstance(error, Forbidden) else "see that `kubectl get` can list them",
        )
        for resource, error in unwatched.items()
    ]
    return [
        *findings_or_ok(list(_tasks(subject, health)), "tasks", subject, "none has crashed lately"),
        *watches,
        *_objects(subject, health.failing(Scope.OBJECT)),
    ]


def _tasks(subject: str, health: Health) -> Iterator[Finding]:
    finding = Finding(check="tasks", subject=subject, result="problem", message="", remedy=_SEE_THE_LOG)
    for each in health.failing(Scope.TASK):
        yield finding.replace(message=f"{each.subject} crashed {_times(each)}, and is down: {each.message}")
    for each in health.restarted():
        message = f"{each.subject} crashed {_times(each)}, and runs again: {each.message}"
        yield finding.replace(result="warning", message=message)


def _objects(subject: str, failures: list[Failure]) -> Iterator[Finding]:
    finding = Finding(check="objects", subject=subject, result="warning", message="")
    for each in failures[:_OBJECTS_NAMED]:
        remedy = "correct it or delete it" if each.reference else _SEE_THE_LOG
        yield finding.replace(message=f"skipped {each.subject}: {each.message}", remedy=remedy)
    if (rest := len(failures) - _OBJECTS_NAMED) > 0:
        yield finding.replace(message=f"skipped {rest} more", remedy="the controller's log names each")


def _times(failure: Failure) -> str:
    return "once" if failure.count == 1 else f"{failure.count} times"
