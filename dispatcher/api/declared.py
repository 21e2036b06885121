"""DeclaredKind: a kind of job that an admin adds with no code."""

from dispatcher.api.base import AGE, Column, Condition, HubObject, Model
from jobkinds import KINDS
from jobkinds.declared.declaration import Declaration, rules
from jobkinds.gang import Json

SERVED = "Served"
ACCEPTED = "Accepted"


class DeclaredKindStatus(Model):
    conditions: tuple[Condition, ...] = ()
    """`Served` says whether new jobs are taken, and `Accepted` whether the spec as it stands is in force."""
    in_force: Json | None = None
    """The last spec that was accepted. Controllers and commands go by it."""


class DeclaredKind(HubObject):
    """A kind of job that is [declared](declared-kinds.md), and has no code."""

    model_config = rules(
        {
            "rule": "self.metadata.name == self.spec.plural + '.' + self.spec.group",
            "message": "metadata.name must be PLURAL.GROUP, as its CRD's is",
        },
        {
            "rule": f"!(self.metadata.name in {sorted(KINDS.coded_resources)})",
            "fieldPath": ".spec.plural",
            "message": "is built in, and can't be declared",
        },
    )
    plural = "declaredkinds"
    columns = (
        Column(name="Kind", json_path=".spec.kind"),
        Column(name="Served", json_path=f'.status.conditions[?(@.type=="{SERVED}")].status'),
        Column(name="Accepted", json_path=f'.status.conditions[?(@.type=="{ACCEPTED}")].status'),
        AGE,
        Column(name="Message", json_path=f'.status.conditions[?(@.type=="{ACCEPTED}")].message'),
    )

    kind: str = "DeclaredKind"
    spec: Declaration
    status: DeclaredKindStatus = DeclaredKindStatus()
