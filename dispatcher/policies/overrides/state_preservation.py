"""Carries values from a failed copy's status to its successor, as labels."""

import json
import re
from itertools import islice

import jsonpath

from dispatcher.policies.model.spec import Failover
from jobkinds.gang import Json
from jobkinds.limits import MAX_NAME, MAX_PATH_BRANCHES

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_BRANCH = re.compile(r"\.\.|[*?:,]")
_UNBOUNDED = re.compile(r"(match|search)\s*\(|\?.*\$", re.DOTALL)


def _query(path: str) -> jsonpath.JSONPath | jsonpath.CompoundJSONPath:
    """Reads kubectl's spelling, `{.a.b}`."""
    return jsonpath.compile("$" + path.strip().strip("{}").strip().removeprefix("$"), strict=True)


def checked_path(path: str) -> str:
    """Each branch multiplies the work of a query, and a regular expression's has no bound."""
    bare = _QUOTED.sub("", path[: MAX_NAME + 1])
    if len(path) > MAX_NAME or len(_BRANCH.findall(bare)) > MAX_PATH_BRANCHES:
        raise ValueError(f"may have at most {MAX_NAME} characters, and {MAX_PATH_BRANCHES} of .. * ? : and ,")
    if _UNBOUNDED.search(bare):
        raise ValueError("may have neither a regular expression, nor $ in a filter")
    try:
        _query(path)
    except (jsonpath.JSONPathError, RecursionError, OverflowError):
        raise ValueError("is not a JSONPath into the status, such as {.checkpoint.id}") from None
    return path


def _first(path: str, status: Json) -> list[object]:
    try:
        return [match.obj for match in islice(_query(path).finditer(status), 1)]
    except jsonpath.JSONPathError:  # As for a status that is nested too deeply.
        return []


def preserved_labels(failover: Failover | None, status: Json | None) -> dict[str, str]:
    """A value that is missing, or that no label could hold, is left out."""
    labels = {}
    for label, path in failover.preserved if failover else ():
        for value in _first(path, status or {}):
            text = value if isinstance(value, str) else json.dumps(value)
            if value is not None and _LABEL_VALUE.fullmatch(text):
                labels[label] = text
    return labels
