"""The limits on what we take from files, hubs and members. docs/limits.md has them for users.

Each is far above what real manifests bring. Together they bound the time and memory that one object can
cost, and the size of what we store about it.
"""

import sys
from dataclasses import dataclass
from typing import Any

from jobkinds.gang import InvalidJob


@dataclass(frozen=True, slots=True)
class Size:
    values: int
    """Mappings, lists, keys and scalars."""
    text_bytes: int
    list_items: int


MAX_DEPTH = 100
JOB = Size(values=40_000, text_bytes=2**20, list_items=10_000)
POLICY = Size(values=40_000, text_bytes=2**20, list_items=1_000)
OBJECT = Size(values=200_000, text_bytes=3 * 2**20, list_items=50_000)
"""Of any kind. The largest real ones are CRDs."""

DECLARATION = Size(values=4_000, text_bytes=2**20, list_items=100)

MAX_FILE_BYTES = 10 * 2**20
MAX_FILE_VALUES = 1_000_000
MAX_FILE_OBJECTS = 10_000

MAX_PODS = 20_000
"""Of a gang."""
MAX_ROLES = 100
"""Of a gang."""
MAX_REPLICAS = 1_000_000
"""Of a workload that a policy distributes."""
MAX_AMOUNT = 2**48
"""Of one resource in one pod, in bytes, millicores or devices. A whole gang's then fits in 64 bits."""
MAX_RESOURCES = 32
"""The different resources that one pod asks for."""
MAX_CONTAINERS = 100
MAX_VOLUMES = 500
MAX_HOST_PORTS = 200
MAX_NODE_RULES = 100
"""Tolerations, node selector terms or labels, or the expressions of one selector."""
MAX_POD_RULES = 20
"""One pod's affinity terms and spread constraints, each of which is tried against a member's every pod."""
MAX_POD_EXPRESSIONS = 100
"""In all of their selectors together."""
MAX_NODE_EXPRESSIONS = 400
"""In all of one pod's node selector terms, each of which is tried against a member's every node."""
MAX_COMBINED_TERMS = 10_000
"""Node selector terms, once a pod's own are multiplied by those of its volumes."""
MAX_CLAIMS = 32
"""The resource claims of one pod, and the different claims and templates of one gang."""
MAX_DEVICE_REQUESTS = 32
"""The requests or constraints of one claim, and the options or selectors of one request."""
MAX_CLAIMED_DEVICES = 128
"""Of one request."""
MAX_CLAIM_TEXT = 8192
"""The characters of one claim's requests and constraints, as JSON."""
MAX_GANG_CLAIM_TEXT = 65_536
"""The same for all of a gang's roles, which its Dispatch repeats."""
MAX_DEVICE_OPTIONS = 96
"""The options of all of a gang's requests, and each constraint on one. Each is tried on every node."""
MAX_SELECTOR_TOKENS = 400
MAX_SELECTOR_DEPTH = 12
MAX_SELECTOR_STEPS = 20_000
"""A device selector's tokens, each times the turns of the loops around it."""
MAX_SURVEY_STEPS = 400_000
"""Those of all of a gang's selectors, on all the devices of one member that they can tell apart."""
MAX_TIERS = 20
MAX_TIERS_TEXT = 16_384
MAX_NAME = 512
"""The characters of a name or key."""
MAX_SELECTOR = 4096
"""The characters of a selector in kubectl's syntax."""

MAX_FLAVORS = 100
"""Of one queue."""
MAX_SUBSETS = 100
MAX_OVERRIDE_STEPS = 200
"""The changes that all overrides make to one object for one member."""
MAX_EMBEDDED_STEPS = 10
"""Those of them that parse a document held in a string."""
MAX_OVERRIDE_WORK = 2_000_000
"""Those changes times the object's keys and values."""
MAX_STATE_RULES = 20
MAX_PATH_BRANCHES = 2
"""The wildcards, filters, slices and unions of a JSONPath."""
MAX_PREVIEW_MATCHES = 250_000
"""Resource selectors times objects."""
MAX_PREVIEW_PLACEMENTS = 20_000
"""Selected objects times members."""

_SMALLER = "make it smaller, and keep bulk in a ConfigMap or a volume"
_LARGEST_NUMBER = sys.float_info.max
_STEPS_NAMED = 8


def check_size(value: Any, size: Size, field: str = "") -> int:
    """Returns the number of keys and values. Raises InvalidJob with the field that passes a limit.

    After this check, code may safely recurse over the value, copy it and encode it.
    """
    meter = _SizeCounter(size)
    try:
        meter.add(value, MAX_DEPTH)
    except _TooLarge as excess:
        steps = (f"[{step}]" if type(step) is int else f".{step}" for step in excess.path()[:_STEPS_NAMED])
        where = (field + "".join(steps)).removeprefix(".")
        raise InvalidJob(where or "the object", excess.problem, excess.remedy) from None
    return meter.values


class _TooLarge(Exception):
    def __init__(self, problem: str, remedy: str, *, of_nesting: bool = False) -> None:
        self.problem, self.remedy, self._of_nesting = problem, remedy, of_nesting
        self.steps: list[object] = []
        """From the inside out."""

    def path(self) -> list[object]:
        """The path to the field at fault. For deep nesting, it is cut where it starts to repeat."""
        steps = self.steps[::-1]
        if not self._of_nesting:
            return steps
        repeated = set(steps[MAX_DEPTH // 2 :])
        return steps[: next(index for index, step in enumerate(steps) if step in repeated) or 1]


class _SizeCounter:
    """Walks a value, and raises _TooLarge as soon as it passes a limit."""

    def __init__(self, size: Size) -> None:
        self._size, self.values, self._bytes = size, 1, 0

    def add(self, value: Any, levels: int) -> None:
        if isinstance(value, dict):
            self._enter(2 * len(value), levels)
            self._add_text("".join(map(str, value)))
            items: Any = value.items()
        elif isinstance(value, list | tuple):
            if len(value) > self._size.list_items:
                problem = f"has {len(value):,} items, and a list may have at most {self._size.list_items:,}"
                raise _TooLarge(problem, _SMALLER)
            self._enter(len(value), levels)
            items = enumerate(value)
        elif isinstance(value, str):
            return self._add_text(value)
        elif isinstance(value, int | float) and not abs(value) <= _LARGEST_NUMBER:
            raise _TooLarge("is not a finite number", "correct it, or put it in quotes")
        else:
            return None
        for step, item in items:
            try:
                self.add(item, levels - 1)
            except _TooLarge as excess:
                excess.steps.append(step)
                raise
        return None

    def _enter(self, values: int, levels: int) -> None:
        if not levels:
            problem = f"is nested more than {MAX_DEPTH} levels deep"
            raise _TooLarge(problem, "remove or flatten it", of_nesting=True)
        self.values += values
        if self.values > self._size.values:
            raise _TooLarge(f"takes the object past {self._size.values:,} keys and values", _SMALLER)

    def _add_text(self, text: str) -> None:
        try:
            self._bytes += len(text) if text.isascii() else len(text.encode())
        except UnicodeEncodeError:
            raise _TooLarge("has half of a surrogate pair", "correct its \\u escapes") from None
        if self._bytes > self._size.text_bytes:
            raise _TooLarge(f"takes the object past {self._size.text_bytes // 2**20} MiB of text", _SMALLER)
