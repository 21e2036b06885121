"""What `doctor` says of the tasks that crashed, the kinds that aren't watched and the objects skipped."""

from collections.abc import Iterator, Mapping

from dispatcher.kube.errors import ApiError, Forbidden
from dispatcher.kube.health import Failure, Health, Scope
from dispatcher.kube.resource import Resource
from dispatcher.query.answers import DoctorCheck, Finding, Result

_OBJECTS_NAMED = 10
_SEE_THE_LOG = "the controller's log has the traceback"


def failure_findings(
    subject: str, health: Health, unwatched: Mapping[Resource, ApiError], for_rights: str
) -> list[Finding]:
    """`for_rights` is the remedy for a watch that is forbidden."""
    found = _tasks(DoctorCheck("tasks", subject), health)
    for resource, error in unwatched.items():
        message = f"{resource.plural} can't be watched, so jobs that depend on them wait: {error}"
        remedy = for_rights if isinstance(error, Forbidden) else "see that `kubectl get` can list them"
        found.append(DoctorCheck("watches", subject).problem(message, remedy))
    return [*found, *_objects(DoctorCheck("objects", subject), health.failing(Scope.OBJECT))]


def _tasks(check: DoctorCheck, health: Health) -> list[Finding]:
    def crashed(task: Failure, result: Result, state: str) -> Finding:
        times = "once" if task.count == 1 else f"{task.count} times"
        message = f"{task.subject} crashed {times}, and {state}: {task.message}"
        return check.finding(result, message, _SEE_THE_LOG)

    down = [crashed(each, "problem", "is down") for each in health.failing(Scope.TASK)]
    restarted = [crashed(each, "warning", "runs again") for each in health.restarted()]
    return check.or_ok(down + restarted, "none has crashed lately")


def _objects(check: DoctorCheck, failures: list[Failure]) -> Iterator[Finding]:
    for each in failures[:_OBJECTS_NAMED]:
        remedy = "correct it or delete it" if each.reference else _SEE_THE_LOG
        yield check.finding("warning", f"skipped {each.subject}: {each.message}", remedy)
    if (rest := len(failures) - _OBJECTS_NAMED) > 0:
        yield check.finding("warning", f"skipped {rest} more", "the controller's log names each")
