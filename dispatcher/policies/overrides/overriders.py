"""The ways in which an override changes an object."""

import json
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

import jsonpatch
import yaml
from jsonpointer import JsonPointer, JsonPointerException

from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.policies.model.objects import pod_templates
from dispatcher.policies.model.spec import OverrideError, Overrider
from dispatcher.yamlsize import BadDocument, load_yaml
from jobkinds import kind_of, limits
from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import MAX_NAME, OBJECT, POLICY, check_size
from jobkinds.metadata import dig

Operator = Literal["add", "remove", "replace"]

_VARIABLE = re.compile(r"\$\{MEMBER-CLUSTER-(?:NAME|LABEL-KEY-([^}]{0,317}))\}")
_IMAGE = re.compile(
    r"(?:(?P<Registry>localhost|[^/.:]*+[.:][^/]*+)/)?(?P<Repository>[^:@]*)(?:[:@](?P<Tag>.*))?", re.DOTALL
)
_DIGEST = re.compile(r"sha\d+:[0-9a-f]+")


def path_problem(path: str) -> str | None:
    """Why no override may change what is at this path."""
    try:
        parts = JsonPointer(path).parts
    except JsonPointerException:
        return "is not a JSON Pointer, such as /spec/replicas"
    editable = parts[:2] in (["metadata", "labels"], ["metadata", "annotations"])
    if not editable and parts[:1] in ([], ["apiVersion"], ["kind"], ["metadata"], ["status"]):
        return "can't be overridden: kind, status and all metadata but labels and annotations are fixed"
    return None


@dataclass(frozen=True, slots=True, repr=False)
class Patch:
    """One operation of a JSON patch."""

    operator: Operator
    path: str
    value: Any = None
    expands: bool = False
    """The member's name and labels stand in for variables in the value."""

    def __call__(self, obj: Json, cluster: Cluster) -> None:
        value = _expanded(self.value, cluster) if self.expands else deepcopy(self.value)
        try:
            jsonpatch.apply_patch(obj, [{"op": self.operator, "path": self.path, "value": value}], True)
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError):
            lacking = "what would hold it" if self.operator == "add" else "it"
            raise OverrideError(f"can't {self.operator} {self.path}: the object lacks {lacking}") from None


def _expanded(value: Any, cluster: Cluster) -> Any:
    def meaning(match: re.Match[str]) -> str:
        if match[1] is not None and match[1] not in cluster.labels:
            raise OverrideError(f"{cluster.name} has no label {match[1]}")
        return cluster.name if match[1] is None else cluster.labels[match[1]]

    if isinstance(value, dict):
        return {_expanded(key, cluster): _expanded(child, cluster) for key, child in value.items()}
    if isinstance(value, list):
        return [_expanded(child, cluster) for child in value]
    return _VARIABLE.sub(meaning, value) if isinstance(value, str) else value


@dataclass(frozen=True, slots=True, repr=False)
class EmbeddedPatch:
    """Patches a JSON or YAML document that is held in a string, as in a ConfigMap."""

    path: str
    language: Literal["JSON", "YAML"]
    patches: tuple[Patch, ...]

    def __call__(self, obj: Json, cluster: Cluster) -> None:
        text = _text_at(obj, self.path)
        try:
            document = json.loads(text) if self.language == "JSON" else load_yaml(text, POLICY.values)
            check_size(document, POLICY)
        except (BadDocument, InvalidJob) as error:
            cause = error.cause if isinstance(error, BadDocument) else f"it {error.problem}"
            raise OverrideError(f"the document at {self.path} can't be read: {cause}") from None
        except (ValueError, yaml.YAMLError, RecursionError):
            raise OverrideError(f"{self.path} does not hold one {self.language} document") from None
        for patch in self.patches:
            patch(document, cluster)
        if self.language == "JSON":
            text = json.dumps(document, ensure_ascii=False)
        else:
            text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
        Patch("replace", self.path, text)(obj, cluster)


@dataclass(frozen=True, slots=True)
class ImagePatch:
    """Changes one part of the image at a path, or else of every container's image."""

    component: Literal["Registry", "Repository", "Tag"]
    operator: Operator
    value: str
    path: str | None = None

    def __call__(self, obj: Json, cluster: Cluster) -> None:
        if self.path:
            Patch("replace", self.path, self._changed(_text_at(obj, self.path)))(obj, cluster)
            return
        kind = kind_of(obj)
        for holder in (*_containers(obj), *(kind.image_holders(obj) if kind else ())):
            if isinstance(dig(holder, "image"), str):
                holder["image"] = self._changed(holder["image"])

    def _changed(self, image: str) -> str:
        match = _IMAGE.fullmatch(image)
        assert match
        parts = match.groupdict("")
        results = {"add": parts[self.component] + self.value, "replace": self.value, "remove": ""}
        parts[self.component] = results[self.operator]
        name = "/".join(filter(None, (parts["Registry"], parts["Repository"])))
        separator = "@" if _DIGEST.fullmatch(parts["Tag"]) else ":"
        changed = name + separator + parts["Tag"] if parts["Tag"] else name
        if len(changed) > MAX_NAME:
            raise OverrideError(f"an image's name would be longer than {MAX_NAME} characters")
        return changed


@dataclass(frozen=True, slots=True, repr=False)
class CommandPatch:
    """Adds to, or removes from, a container's command or arguments."""

    field: Literal["command", "args"]
    container: str
    operator: Literal["add", "remove"]
    words: tuple[str, ...]

    def __call__(self, obj: Json, cluster: Cluster) -> None:
        named = [each for each in _containers(obj) if each.get("name") == self.container]
        if len(named) * len(self.words) > OBJECT.list_items:
            raise OverrideError(f"it would change more than {OBJECT.list_items:,} words")
        for container in named:
            own = container.get(self.field) or []
            if self.operator == "add":
                container[self.field] = [*own, *self.words]
            elif own:
                unwanted = set(self.words)
                container[self.field] = [word for word in own if word not in unwanted]


@dataclass(frozen=True, slots=True, repr=False)
class MetadataPatch:
    """Changes labels or annotations. Only `add` creates one."""

    field: Literal["labels", "annotations"]
    operator: Operator
    values: dict[str, str]

    def __call__(self, obj: Json, cluster: Cluster) -> None:
        entries = obj["metadata"].setdefault(self.field, {})
        for key, value in self.values.items():
            if self.operator == "remove":
                entries.pop(key, None)
            elif self.operator == "add" or key in entries:
                entries[key] = value


def too_many(steps: Sequence[Overrider], values: int = 1) -> str | None:
    """The limit that these overriders pass, on an object of so many values."""
    if len(steps) > (most := min(limits.MAX_OVERRIDE_STEPS, limits.MAX_OVERRIDE_WORK // values)):
        return f"{len(steps):,} changes, and at most {most} may apply to the object"
    count = sum(isinstance(step, EmbeddedPatch) for step in steps)
    if count > (most := limits.MAX_EMBEDDED_STEPS):
        return f"{count} changes with fieldOverrider, and at most {most} may apply to one object"
    return None


def _containers(obj: Json) -> Iterator[Json]:
    for template in pod_templates(obj):
        yield from template["spec"]["containers"]


def _text_at(obj: Json, path: str) -> str:
    try:
        text = JsonPointer(path).resolve(obj)
    except (JsonPointerException, TypeError):
        text = None
    if not isinstance(text, str):
        raise OverrideError(f"the object has no text at {path}")
    return text
