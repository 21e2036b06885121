"""Reads parts of an object of any kind, however it is shaped."""

from typing import Any

from jobkinds.gang import Json


def dig(value: Any, *path: str) -> Any:
    """What is at the path, or None. A custom resource may hold anything anywhere."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def labels_of(obj: Json) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def annotations_of(obj: Json) -> dict[str, str]:
    return dig(obj, "metadata", "annotations") or {}
