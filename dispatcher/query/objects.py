"""Query: one question to the controller, which lives on the hub until its asker has read the answer.

Anybody may try to create one, and an admission policy lets through only those whom the hub's RBAC gives the
right in RIGHTS. Only admins may list them, their names are random, and only the asker can open an answer.
"""

from dataclasses import dataclass

from pydantic import Field

from dispatcher.api import names
from dispatcher.api.base import AGE, Column, HubObject, Metadata, Model
from jobkinds.gang import Json
from jobkinds.limits import MAX_NAME

POLICY = "fleet-dispatcher-queries"
ANSWER_SECONDS = 45
"""The longest that the controller works on one question."""
NEW_JOB_SECONDS = 1
"""How long a question about an unknown job waits, since it may have overtaken that job."""


@dataclass(frozen=True)
class RequiredRight:
    """The right on the hub that a question needs."""

    verb: str
    group: str | None
    resource: str | None
    """With `group`, None stands for the kind that the question is about."""
    subresource: str = ""
    namespaced: bool = True


RIGHTS = {
    "check": RequiredRight("get", names.GROUP, "dispatches"),
    "preview": RequiredRight("get", names.GROUP, "dispatches"),
    "why": RequiredRight("get", names.GROUP, "dispatches"),
    "logs": RequiredRight("get", "", "pods", "log"),
    "excerpts": RequiredRight("get", "", "pods", "log"),
    "exec": RequiredRight("create", names.STREAMS_GROUP, "jobs", "exec"),
    "port-forward": RequiredRight("create", names.STREAMS_GROUP, "jobs", "portforward"),
    "usage": RequiredRight("list", names.GROUP, "dispatches"),
    "lines": RequiredRight("list", names.GROUP, "dispatches"),
    "get": RequiredRight("list", None, None),
    "queues": RequiredRight("list", names.GROUP, "fleetqueues", namespaced=False),
    "nodes": RequiredRight("list", names.GROUP, "memberclusters", namespaced=False),
    "node-health": RequiredRight("list", names.GROUP, "memberclusters", namespaced=False),
    "drain": RequiredRight("list", names.GROUP, "dispatches", namespaced=False),
    "doctor": RequiredRight("patch", names.GROUP, "memberclusters", namespaced=False),
}


class QuerySpec(Model):
    question: str = Field(max_length=32)
    namespace: str = Field("", max_length=63)
    """Where the asker's right was checked, and all that the answer may draw on. Empty means everywhere."""
    group: str = Field("", max_length=253)
    resource: str = Field("", max_length=253)
    """With `group`, the kind that `get` asks about."""
    user: str = Field("", max_length=MAX_NAME)
    """Who asks, where that is recorded. The admission policy lets through no name but the asker's own."""
    arguments: Json = {}
    public_key: str = Field(max_length=64)
    """The asker's one-time X25519 key."""


class QueryStatus(Model):
    accepted: bool = False
    """The controller is at work on an answer that takes a while."""
    answer: str | None = None
    """Sealed to the asker's key."""


class Query(HubObject):
    """A question from the command line or the Python API to the controller. It lasts for seconds."""

    plural = "queries"
    columns = (
        Column(name="Question", json_path=".spec.question"),
        Column(name="Scope", json_path=".spec.namespace"),
        AGE,
    )

    kind: str = "Query"
    spec: QuerySpec
    status: QueryStatus = QueryStatus()


def forbidden_query() -> Json:
    """A Query that the admission policy always refuses. A dry run of it shows that the policy works."""
    spec = QuerySpec(question="forbidden", public_key="")
    return Query(metadata=Metadata(name="probe"), spec=spec).to_json()


class Refused(Exception):
    """The controller won't or can't answer. The asker sees the message."""
