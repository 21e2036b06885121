"""The functions that Kubernetes adds to CEL for device selectors.

The CEL library takes no types of ours. So a quantity or a version is bytes with a tag, in one spelling for
each value, which makes `==` right. An optional is a list of one value or none.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

from jobkinds.quantity import exact_quantity

_NUMBER = r"(0|[1-9]\d{0,18})"
_WORDS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?", re.ASCII)
_LOOSE_SEMVER = re.compile(r"v?(\d{1,19})(?:\.(\d{1,19}))?(?:\.(\d{1,19})(.*))?", re.ASCII)
_UPPER, _LOWER = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz"


@lru_cache(maxsize=1024)
def quantity(text: str) -> bytes:
    return _tagged(exact_quantity(text))


@lru_cache(maxsize=1024)
def semver(text: str, normalize: bool = False) -> bytes:
    if normalize and (loose := _LOOSE_SEMVER.fullmatch(text)):
        text = ".".join(str(int(each or 0)) for each in loose.groups()[:3]) + (loose[4] or "")
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version")
    return b"v" + text.partition("+")[0].encode()


def _tagged(amount: Fraction) -> bytes:
    return b"q" + str(amount).encode()


def _amount(value: bytes | int) -> Fraction:
    if isinstance(value, bytes) and not value.startswith(b"q"):
        raise TypeError("a quantity is needed")
    return Fraction(value[1:].decode() if isinstance(value, bytes) else value)


def _precedence(version: bytes) -> tuple[Any, ...]:
    if not (parts := version.startswith(b"v") and _SEMVER.fullmatch(version[1:].decode())):
        raise TypeError("a version is needed")
    words = parts[4].split(".") if parts[4] else ()
    prerelease = [(0, int(each)) if each.isdecimal() else (1, each) for each in words]
    return *map(int, parts.groups()[:3]), not prerelease, prerelease


def _compare(one: bytes, other: bytes) -> int:
    if not (isinstance(one, bytes) and isinstance(other, bytes)):
        raise TypeError("only quantities and versions can be compared so")
    key: Callable[[bytes], Any] = _amount if one.startswith(b"q") else _precedence
    first, second = key(one), key(other)
    return int(first > second) - int(first < second)


def _as_integer(value: bytes) -> int:
    if (amount := _amount(value)).denominator != 1:
        raise ValueError("the quantity is not a whole number")
    return amount.numerator


def _parses(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            return bool(parse(*arguments))
        except ValueError:
            return False

    return check


def _optional_field(holder: Any, name: str) -> list[Any]:
    holders = holder if isinstance(holder, list) else [holder]
    return [each[name] for each in holders if name in each]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity": quantity,
    "isQuantity": _parses(quantity),
    "semver": semver,
    "isSemver": _parses(semver),
    "compareTo": _compare,
    "isGreaterThan": lambda one, other: _compare(one, other) > 0,
    "isLessThan": lambda one, other: _compare(one, other) < 0,
    "add": lambda one, other: _tagged(_amount(one) + _amount(other)),
    "sub": lambda one, other: _tagged(_amount(one) - _amount(other)),
    "sign": lambda value: _compare(value, b"q0"),
    "isInteger": lambda value: _amount(value).denominator == 1,
    "asInteger": _as_integer,
    "asApproximateFloat": lambda value: float(_amount(value)),
    "major": lambda version: _precedence(version)[0],
    "minor": lambda version: _precedence(version)[1],
    "patch": lambda version: _precedence(version)[2],
    "lowerAscii": lambda text: str.translate(text, str.maketrans(_UPPER, _LOWER)),
    "upperAscii": lambda text: str.translate(text, str.maketrans(_LOWER, _UPPER)),
    "trim": lambda text: str.strip(text),
    "indexOf": lambda text, part: str.find(text, part),
    "split": lambda text, separator: str.split(text, separator),
    "optionalField": _optional_field,
    "hasValue": lambda optional: bool(optional),
    "value": lambda optional: optional[0],
    "orValue": lambda optional, default: optional[0] if optional else default,
}
