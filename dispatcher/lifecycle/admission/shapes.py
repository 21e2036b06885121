"""Which jobs are alike to a member's admission, so that one's dry run can answer for the others."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from dispatcher.lifecycle.digests import digest
from dispatcher.lifecycle.resolve import ParsedSpec
from jobkinds.gang import Json
from jobkinds.kind import Stamp

ANY_NAME = "any-job"
"""Stands for a job's name, in a shape and in the words that a member says of one."""
_SWEPT = ("command", "args", "arguments")
_MENTIONS_VALUES = re.compile(rf"\b(env|{'|'.join(_SWEPT)})\b")


class Shape(NamedTuple):
    exact: str
    """A digest of all of the copy but its name, and what our stamp says of this one attempt."""
    loose: str
    """Also without commands, arguments and variables' values, in which a sweep's jobs differ."""
    scope: str
    """Only its kind and its namespace, by which most webhooks are chosen."""


def shape_of(sizing: ParsedSpec, stamp: Stamp, surroundings: object) -> Shape:
    """`surroundings` is whatever else the answer depends on, such as the member."""
    roles = {role: replace(each, preferred_nodes=()) for role, each in stamp.roles.items()}
    blank = replace(
        stamp, labels=dict.fromkeys(stamp.labels, ""), env=dict.fromkeys(stamp.env, ""), roles=roles
    )
    copy, companions = sizing.member_objects(blank)
    scope = digest([surroundings, copy["apiVersion"], copy["kind"], copy["metadata"]["namespace"]])
    objects = [unnamed(copy), *companions]
    return Shape(digest(["exact", scope, objects]), digest(["loose", scope, _unswept(objects)]), scope)


def unnamed(copy: Json) -> Json:
    """The copy under another name, which its labels and selectors follow."""
    name = copy["metadata"]["name"]

    def renamed(value: Any, field: str) -> Any:
        if isinstance(value, list):
            return [renamed(each, field) for each in value]
        if not isinstance(value, dict):
            return value
        if field in ("labels", "matchLabels"):
            return {key: ANY_NAME if each == name else each for key, each in value.items()}
        return {key: renamed(each, key) for key, each in value.items()}

    result: Json = renamed(copy, "")
    result["metadata"]["name"] = ANY_NAME
    return result


def mentions_swept_field(words: str) -> bool:
    return _MENTIONS_VALUES.search(words) is not None


def _unswept(value: Any, field: str = "") -> Any:
    if isinstance(value, list):
        return [] if field in _SWEPT else [_unswept(each, field) for each in value]
    if isinstance(value, dict):
        return {key: "" if (field, key) == ("env", "value") else _unswept(v, key) for key, v in value.items()}
    return value
