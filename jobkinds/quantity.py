"""Kubernetes quantities, such as `500m` and `4Gi`, to whole numbers and back."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from jobkinds.resources import CPU, MEMORY, Resources

_LARGEST = 2**63 - 1
_LONGEST = 64
_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL = {"E": 10**18, "P": 10**15, "T": 10**12, "G": 10**9, "M": 10**6, "k": 10**3}
_FRACTIONAL = {"m": Fraction(1, 10**3), "u": Fraction(1, 10**6), "n": Fraction(1, 10**9)}
_SUFFIXES: dict[str, int | Fraction] = {**_BINARY, **_DECIMAL, **_FRACTIONAL}
_QUANTITY = re.compile(
    rf"(?P<number>[+-]?(?:\d+\.?\d*|\.\d+))(?:[eE](?P<exponent>[+-]?\d{{1,3}})|(?P<suffix>{'|'.join(_SUFFIXES)}))?",
    re.ASCII,
)


def parse_quantity(name: str, quantity: object) -> int:
    """Millicores for CPU, whole units for the rest, rounded up as Kubernetes does. Raises ValueError."""
    if isinstance(quantity, bool) or not isinstance(quantity, str | int | float):
        raise ValueError("a quantity is a number or text")
    text = str(quantity)
    if len(text) > _LONGEST:
        raise ValueError(f"{text[:16]!r}... is too long for a quantity")
    return _parse(text, 1000 if name == CPU else 1)


def exact_quantity(text: str) -> Fraction:
    """Raises ValueError."""
    match = _QUANTITY.fullmatch(text.strip()) if len(text) <= _LONGEST else None
    if not match:
        raise ValueError(f"{text[:_LONGEST]!r} is not a Kubernetes quantity")
    unit = _SUFFIXES[match["suffix"]] if match["suffix"] else Fraction(10) ** int(match["exponent"] or 0)
    return Fraction(match["number"]) * unit


@lru_cache(maxsize=8192)
def _parse(text: str, scale: int) -> int:
    amount = exact_quantity(text)
    if amount < 0:
        raise ValueError(f"{text!r} is negative")
    if amount > _LARGEST:
        raise ValueError(f"{text!r} is too large")
    return math.ceil(amount * scale)


def format_quantity(name: str, amount: int) -> str:
    """The shortest usual spelling that parses back to exactly this amount."""
    if name == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if not amount or not _counts_bytes(name):
        return str(amount)
    units = (_BINARY | _DECIMAL).items()
    exact = [f"{amount // unit}{suffix}" for suffix, unit in units if amount % unit == 0]
    return min([*exact, str(amount)], key=lambda text: len(text.rstrip("i")))


def _counts_bytes(name: str) -> bool:
    return name == MEMORY or name.endswith("storage") or name.startswith("hugepages-")


def parse_resources(quantities: Mapping[str, object] | None) -> Resources:
    return Resources({name: parse_quantity(name, quantity) for name, quantity in (quantities or {}).items()})


def format_resources(resources: Resources) -> dict[str, str]:
    return {name: format_quantity(name, amount) for name, amount in sorted(resources.items())}
