"""The fixed words that hub objects hold. Their values are released, and never change."""

from enum import StrEnum


class GangMode(StrEnum):
    RESERVE = "Reserve"
    CHECK = "Check"
