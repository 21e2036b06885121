"""What the dialects' models are built from, and how their faults are put into words."""

import difflib
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from dispatcher.api import base
from dispatcher.api.base import AGE, Column, HubObject, Model
from dispatcher.planning.model import selectors
from dispatcher.policies.model.spec import OverrideSpec, PlacementSpec, PolicyFinding, ResourceSelector
from dispatcher.policies.overrides.overriders import path_problem
from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import POLICY, check_size
from jobkinds.metadata import dig

_LARGEST_COUNT = 2**31 - 1
Count = Annotated[int, Field(ge=0, le=_LARGEST_COUNT)]
Selectors = tuple[ResourceSelector, ...]
Name = Annotated[str, Field(min_length=1)]

_MOST_FINDINGS = 100
_SHAPES = {"model_type": "a mapping", "dict_type": "a mapping", "tuple_type": "a list", "string_type": "text"}
_GIVEN: dict[type, str] = {list: "a list", dict: "a mapping", str: "text"}


def _amount(value: int | str) -> int | str:
    if isinstance(value, int) and 0 <= value <= _LARGEST_COUNT:
        return value
    if isinstance(value, str) and value.endswith("%") and value[:-1].isdecimal() and int(value[:-1]) <= 100:
        return value
    raise ValueError("must be a count, or a percentage up to 100%")


def _changeable(path: str) -> str:
    if problem := path_problem(path):
        raise ValueError(f"{path[:100]!r} {problem}")
    return path


Amount = Annotated[int | str, AfterValidator(_amount)]
Pointer = Annotated[str, AfterValidator(_changeable)]


class Part(Model):
    # Unknown fields are kept, here and on the hub, so that they can be reported.
    model_config = ConfigDict(extra="allow", populate_by_name=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class LabelSelectorRequirement(Part):
    key: Name
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} takes {'no' if self.values else 'one or more'} values")
        return self


class LabelSelector(Part):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()

    def compile(self) -> selectors.Selector:
        return selectors.Selector.from_manifest(self.to_json())


class PolicyToleration(Part):
    key: str = ""
    operator: Literal["Equal", "Exists"] | None = None
    value: str = ""
    effect: base.Effect | None = None

    def compile(self) -> selectors.ParsedToleration:
        """With neither key nor operator, it can only mean every taint of its effect."""
        operator = self.operator or ("Equal" if self.key else "Exists")
        return selectors.ParsedToleration.from_manifest(self.to_json() | {"operator": operator})


class Document(HubObject):
    """A policy as its author wrote it."""

    places: ClassVar[bool]
    """False for an override."""
    bundles: ClassVar[bool] = False
    selectors_field: ClassVar[str] = "resourceSelectors"
    columns: ClassVar[tuple[Column, ...]] = (
        Column(name="Accepted", json_path='.status.conditions[?(@.type=="Accepted")].status'),
        AGE,
        Column(name="Message", json_path='.status.conditions[?(@.type=="Accepted")].message'),
    )

    spec: Part
    status: Json = {}

    @classmethod
    def selectors(cls, written: Any) -> Selectors | None:
        """Stands alone, so that a policy with a defect elsewhere still holds back what it selects."""
        raise NotImplementedError

    def compile(self) -> PlacementSpec | OverrideSpec:
        raise NotImplementedError

    def findings(self) -> Iterator[PolicyFinding]:
        """What is wrong, or without effect, beyond what the model itself can tell."""
        return iter(())

    def written(self) -> Json:
        return {}

    def history_limit(self) -> int:
        return 10


def oversize(manifest: Json) -> PolicyFinding | None:
    """Comes before anything else reads a policy."""
    metadata = {part: dig(manifest, "metadata", part) for part in ("labels", "annotations")}
    try:
        check_size({"metadata": metadata, "spec": manifest.get("spec")}, POLICY)
    except InvalidJob as error:
        return PolicyFinding.of(error)
    return None


def defects(error: ValidationError) -> Iterator[PolicyFinding]:
    """Never quotes the input: an override's values may be secret."""
    errors = error.errors(include_url=False)
    enclosing = {each["loc"][:length] for each in errors for length in range(len(each["loc"]))}
    for each in errors[:_MOST_FINDINGS]:
        location = each["loc"]
        if location in enclosing:
            continue  # A list that is too short only because its entries were refused.
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        message = each["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if each["type"] in _SHAPES:
            given = _GIVEN.get(type(each["input"]))
            message = f"must be {_SHAPES[each['type']]}" + (f", not {given}" if given else "")
            message += "; put it in quotes" if each["type"] == "string_type" and not given else ""
        elif each["type"] in ("missing", "too_short"):
            message = "is required" if each["type"] == "missing" else "must not be empty"
        yield PolicyFinding(path.removeprefix("."), message, defect=True)


def unknown_fields(value: Any, path: str) -> list[PolicyFinding]:
    found = list(islice(_unknown_fields(value, path), _MOST_FINDINGS + 1))
    if len(found) <= _MOST_FINDINGS:
        return found
    message = f"has more than {_MOST_FINDINGS} unknown fields, such as {found[0].field}"
    return [PolicyFinding(path, message, defect=True)]


def _unknown_fields(value: Any, path: str) -> Iterator[PolicyFinding]:
    """A near miss of a known field is a defect: without `clusterNames`, say, every member would match."""
    if isinstance(value, tuple):
        for index, child in enumerate(value):
            yield from _unknown_fields(child, f"{path}[{index}]")
    elif isinstance(value, BaseModel):
        known = {info.alias or name: name for name, info in type(value).model_fields.items()}
        for key in value.model_extra or ():
            if close := difflib.get_close_matches(key[:100], known, 1, 0.87):
                yield PolicyFinding(f"{path}.{key}", f"is not a field; did you mean {close[0]}?", defect=True)
            else:
                yield PolicyFinding(f"{path}.{key}", "is not implemented, and has no effect")
        for alias, name in known.items():
            yield from _unknown_fields(getattr(value, name), f"{path}.{alias}")
