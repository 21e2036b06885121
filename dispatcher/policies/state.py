"""Carries values from a failed copy's status to its successor, as labels."""

import json
import re

import jsonpath

from dispatcher.policies.spec import Failover
from jobkinds.gang import Json

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)


def _query(path: str) -> jsonpath.JSONPath | jsonpath.CompoundJSONPath:
    """Reads kubectl's spelling, `{.a.b}`."""
    return jsonpath.compile("$" + path.strip().strip("{}").strip().removeprefix("$"), strict=True)


def checked_path(path: str) -> str:
    try:
        _query(path)
    except (jsonpath.JSONPathError, RecursionError):
        raise ValueError("is not a JSONPath into the status, such as {.checkpoint.id}") from None
    return path


def preserved_labels(failover: Failover | None, status: Json | None) -> dict[str, str]:
    """A value that is missing, or that no label could hold, is left out."""
    labels = {}
    for label, path in failover.preserved if failover else ():
        for value in _query(path).findall(status or {})[:1]:
            text = value if isinstance(value, str) else json.dumps(value)
            if value is not None and _LABEL_VALUE.fullmatch(text):
                labels[label] = text
    return labels
