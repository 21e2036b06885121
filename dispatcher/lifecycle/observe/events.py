"""The last thing that a kubelet or an operator said of a pod or a copy, which only an Event tells."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from dispatcher.api.base import epoch
from jobkinds.gang import Json, clipped

_LONGEST_MESSAGE = 400


@dataclass(frozen=True, slots=True)
class LastEvent:
    read_at: float
    reason: str = ""
    """Empty if there is no Event."""
    message: str = ""
    warning: bool = False
    at: float = 0
    """By the member's clock."""

    @classmethod
    def among(cls, events: Iterable[Json], now: float) -> Self:
        """Times are whole seconds. Of a try and its failure in the same second, the failure counts."""
        last = max(events, key=lambda each: (_time(each), each.get("type") == "Warning"), default=None)
        if last is None:
            return cls(now)
        message = clipped(last.get("message", ""), _LONGEST_MESSAGE)
        return cls(now, last.get("reason", ""), message, last.get("type") == "Warning", _time(last))


def _time(event: Json) -> int:
    repeated = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
    return int(epoch(repeated or event.get("eventTime") or event["metadata"]["creationTimestamp"]))
