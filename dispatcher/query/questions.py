"""The arguments of each question. They come from users, so the controller reads them through these models."""

from pydantic import Field

from dispatcher.api.base import Model
from dispatcher.query.answers import LogCursor
from jobkinds.gang import Json


class CheckQuestion(Model):
    job: Json


class WhyQuestion(Model):
    namespace: str
    dispatch: str


class LogQuestion(Model):
    dispatch: str
    role: str | None = None
    """Absent means the leader, or else the first role."""
    index: int = Field(0, ge=0)
    container: str | None = None
    tail: int | None = Field(None, ge=0)
    follow: bool = False
    cursor: LogCursor | None = None


class GetQuestion(Model):
    members: tuple[str, ...] = ()
    """Empty means all."""
    name: str | None = None
    selector: str | None = None
    whole: bool = False
    """The objects themselves, instead of a table."""
    wide: bool = False


class PreviewQuestion(Model):
    subjects: tuple[Json, ...]
    context: tuple[Json, ...] = ()
    """The objects and other policies that the asker could read. The answer draws on no others."""


class DrainQuestion(Model):
    cluster: str


class DoctorQuestion(Model):
    probe: bool = True
    """Try the hand-over on each member, with small pods in our own namespace."""
