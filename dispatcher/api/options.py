"""How a job asks to be treated: its annotations, over its queue's defaults."""

import json
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from dispatcher.api import names
from dispatcher.api.base import Model, Toleration
from dispatcher.planning.plan import GangMode
from jobkinds.gang import InvalidJob

_YEAR = 365 * 24 * 3600
_FromJson = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)


class Tier(Model):
    """A kind of capacity. A gang fills its tiers in order."""

    model_config = ConfigDict(extra="forbid")

    name: str
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    """Added to the pods, so that they may use these nodes."""
    max_pods: int | None = Field(None, ge=0)
    """The most pods of one gang that go here."""


class JobOptions(Model):
    """Each is also an annotation of the job, in kebab case: `fleet-dispatcher.dev/gang-mode`."""

    gang_mode: GangMode = GangMode.RESERVE
    """Reserve holds the room on the member first. Check fits and books it on the hub only."""
    clusters: str = ""
    """A label selector over members, in kubectl's syntax."""
    cluster_tolerations: Annotated[tuple[Toleration, ...], _FromJson] = ()
    """The members' taints that the job tolerates."""
    on_cluster_loss: Literal["Relaunch", "Wait"] = "Relaunch"
    """Wait moves the job off a silent member only after `dispatcher confirm-lost`."""
    cluster_loss_seconds: int = Field(120, ge=0, le=_YEAR)
    """How long its member may be silent before the job is relaunched."""
    max_failovers: int = Field(20, ge=0, le=1_000_000)
    """The job fails at the disruption after this many moves."""
    expected_seconds: int | None = Field(None, gt=0, le=_YEAR)
    """How long it should run, for backfill and wait estimates."""
    start_timeout_seconds: int = Field(600, gt=0, le=_YEAR)
    """How long its pods may take to be created, bound and started before it is tried elsewhere."""
    tiers: Annotated[tuple[Tier, ...], _FromJson] = ()
    """Kinds of capacity to fill in order."""
    leader_off_spot: bool = False
    """Keeps the Master, Chief, Launcher or driver off spot nodes."""
    together: str | None = None
    """A node label, such as a zone or a rack, whose value all of the gang's nodes must share."""

    def overridden_by(self, annotations: Mapping[str, str]) -> Self:
        """Raises InvalidJob for a value that makes no sense."""
        given = {_FIELDS[key]: value for key, value in annotations.items() if key in _FIELDS}
        if not given:
            return self
        try:
            return self.model_validate(dict(self) | given)
        except ValidationError as error:
            first = error.errors()[0]
            field = _BY_ALIAS.get(str(first["loc"][0]), str(first["loc"][0]))
            raise InvalidJob(
                f"metadata.annotations[{annotation(field)}]",
                f"{given[field][:80]!r} is not valid: {first['msg']}",
                "correct it or remove it",
            ) from None


def annotation(field: str) -> str:
    return f"{names.GROUP}/{field.replace('_', '-')}"


_FIELDS = {annotation(field): field for field in JobOptions.model_fields}
_BY_ALIAS = {info.alias: field for field, info in JobOptions.model_fields.items()}
