"""Why a job can't be placed as it stands."""

from collections.abc import Callable

from dispatcher.api import names
from dispatcher.api.dispatch import Reason
from dispatcher.api.options import JobOptions, annotation
from dispatcher.lifecycle.resolve import HubJob, check_namespace
from dispatcher.planning.model.selectors import Selector
from jobkinds.gang import InvalidJob, Json
from jobkinds.inputs import MissingInput
from queues.codes import Code


class PodSecurityViolation(InvalidJob):
    """The job asks for more than its namespace allows."""


class PodSecurityPending(InvalidJob):
    """The hub hasn't yet judged the job's pods, so the job waits."""


_REFUSAL_CODES: dict[type[InvalidJob], Code] = {
    MissingInput: Code.MISSING_INPUT,
    PodSecurityViolation: Code.POD_SECURITY,
    PodSecurityPending: Code.POD_SECURITY_PENDING,
}


def validate(
    source: HubJob, defaults: JobOptions, check_security: Callable[[], None]
) -> tuple[JobOptions, Reason | None]:
    """The job's options, as far as they can be read, and its first problem."""
    options = defaults
    try:
        options = source.sizing.options(defaults)
        check_namespace(source.namespace)
        source.sizing.valid_gang()
        if source.run_by_the_hub:
            remedy = f"create it with {names.MANAGED_BY} there"
            raise InvalidJob("spec.managedBy", "the hub would run this Job", remedy)
        _check_selector(options.clusters)
        check_security()
    except InvalidJob as error:
        return options, Reason(**refusal(error, Code.INVALID_JOB))
    return options, None


def refusal(error: InvalidJob, otherwise: Code) -> Json:
    """The fields of a Reason or an Obstacle."""
    code = _REFUSAL_CODES.get(type(error), otherwise)
    return {"code": code, "message": str(error), "permanent": not isinstance(error, PodSecurityPending)}


def _check_selector(text: str) -> None:
    try:
        if text:
            Selector.parse(text)
    except ValueError as error:
        field = f"metadata.annotations[{annotation('clusters')}]"
        raise InvalidJob(field, str(error), "write a label selector as for `kubectl -l`") from None
