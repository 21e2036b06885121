"""The arguments of each question. They come from users, so the controller reads them through these models."""

from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field, FiniteFloat, ValidationInfo, field_validator, model_validator

from dispatcher.api.base import Model
from dispatcher.query.answers import LogCursor, LogPlace
from dispatcher.query.objects import Refused
from dispatcher.usage.entries import UsageKey
from dispatcher.warnings.model import MOST_OBJECTS
from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import OBJECT, check_size
from jobkinds.podshape import METADATA
from jobkinds.shapes import Required, Shape, conform, short_text

USAGE_FIELDS = UsageKey._fields
MOST_PERIODS = 200
MOST_PORTS, MOST_TICKETS = 32, 32
_NAMED: Shape = {
    **dict.fromkeys(("apiVersion", "kind"), Required(short_text)),
    "metadata": {**METADATA, **dict.fromkeys(("name", "generateName", "namespace", "uid"), short_text)},
}


class Question(Model):
    """The arguments of a question. Parsing raises Refused, with the field, for those past a limit."""

    @model_validator(mode="before")
    @classmethod
    def _within_limits(cls, arguments: Any) -> Any:
        try:
            check_size(arguments, OBJECT, "spec.arguments")
        except InvalidJob as error:
            raise Refused(str(error)) from None
        return arguments


def _as_stored(obj: Json, path: str) -> Json:
    """Checks an object's type and metadata, as an API server would have if it were stored."""
    head = {key: obj.get(key) for key in ("apiVersion", "kind")} | {"metadata": obj.get("metadata") or {}}
    try:
        return obj | dict(conform(head, _NAMED, f"spec.arguments.{path}"))
    except InvalidJob as error:
        raise Refused(str(error)) from None


class OutlookQuestion(Question):
    """Says which parts of an Outlook are wanted. A controller of the first release gives no warnings."""

    fit: bool = True
    warnings: bool = False


class CheckQuestion(OutlookQuestion):
    job: Json
    inputs: tuple[Json, ...] = ()
    """What the job is sized from, where that may not be on the hub yet."""
    beside: tuple[Json, ...] = Field((), max_length=MOST_OBJECTS)
    """Summaries of the file's other objects, for the warnings."""

    @field_validator("job")
    @classmethod
    def _well_named(cls, job: Json) -> Json:
        return _as_stored(job, "job")


class WhyQuestion(OutlookQuestion):
    namespace: str
    dispatch: str


class LogQuestion(Question):
    dispatch: str
    role: str | None = None
    """Absent means the leader, or else the first role."""
    index: int = Field(0, ge=0)
    container: str | None = None
    tail: int | None = Field(None, ge=0)
    follow: bool = False
    cursor: LogCursor | None = None
    """Where the clients of earlier releases go on from. They give no `place`."""
    all_pods: bool = False
    attempt: int | None = Field(None, ge=1)
    previous: bool = False
    place: LogPlace | None = None


class ExcerptsQuestion(Question):
    """For the text of logs that a job's history leaves out."""

    dispatch: str


class StreamQuestion(Question):
    """For `exec` and `port-forward`. A command isn't in it, since a Query is stored."""

    dispatch: str
    job: str = ""
    """From the last answer, so that a later job of the same name is never reached."""
    role: str | None = None
    index: int = Field(0, ge=0)
    container: str | None = None
    ports: tuple[Annotated[int, Field(ge=1, le=65535)], ...] = Field((), max_length=MOST_PORTS)
    session: str = ""
    """From the last answer. It goes on for as long as its pod does."""
    tickets: int = Field(0, ge=0, le=MOST_TICKETS)


class GetQuestion(Question):
    members: tuple[str, ...] = ()
    """Empty means all."""
    name: str | None = None
    selector: str | None = None
    whole: bool = False
    """The objects themselves, instead of a table."""
    wide: bool = False


class PreviewQuestion(Question):
    subjects: tuple[Json, ...]
    context: tuple[Json, ...] = ()
    """The objects and other policies that the asker could read. The answer draws on no others."""

    @field_validator("subjects", "context")
    @classmethod
    def _well_named(cls, objects: tuple[Json, ...], info: ValidationInfo) -> tuple[Json, ...]:
        return tuple(_as_stored(each, f"{info.field_name}[{index}]") for index, each in enumerate(objects))


class UsageQuestion(Question):
    by: tuple[str, ...] = Field((), max_length=len(USAGE_FIELDS))
    since: FiniteFloat | None = None
    until: FiniteFloat | None = None
    edges: tuple[FiniteFloat, ...] = ()
    """The bounds of adjoining periods, instead of `since` and `until`. Days may differ in length."""

    @field_validator("edges")
    @classmethod
    def _rising(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if edges and not (2 <= len(edges) <= MOST_PERIODS + 1 and all(a < b for a, b in pairwise(edges))):
            raise Refused(f"usage is told for 1 to {MOST_PERIODS} periods, each later than the one before")
        return edges

    @field_validator("by")
    @classmethod
    def _known(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        if not set(fields).issubset(USAGE_FIELDS):
            raise Refused(f"this controller groups usage only by {', '.join(USAGE_FIELDS)}")
        return fields


class DrainQuestion(Question):
    cluster: str


class NodesQuestion(Question):
    cluster: str | None = None
    node: str | None = None
    troubled: bool = False
    """Only those with something against them."""


class DoctorQuestion(Question):
    probe: bool = True
    """Try the hand-over on each member, with small pods in our own namespace."""
