"""Reading and writing the `conditions` of a status."""

from jobkinds.gang import Json
from jobkinds.kind import STALE, Outcome, State
from jobkinds.shapes import dig

_MIRRORED = {
    *("Created", "Running", "Restarting", "Suspended", "Succeeded", "Failed"),
    *("SuccessCriteriaMet", "Complete", "Completed", "FailureTarget", STALE),
}


def conditions_of(status: Json | None) -> dict[str, Json]:
    """A status's conditions, by type."""
    listed = dig(list, status, "conditions")
    return {dig(str, condition, "type"): condition for condition in listed if isinstance(condition, dict)}


def true_conditions(status: Json | None) -> dict[str, Json]:
    return {name: item for name, item in conditions_of(status).items() if item.get("status") == "True"}


def condition(name: str, holds: bool, reason: str, message: str) -> Json:
    # The API server omits empty text, and a status unlike the stored one would be written for ever.
    return without_empty({"type": name, "status": str(holds), "reason": reason, "message": message})


def dated(conditions: list[Json], previous: Json, now: str, update_field: str = "") -> list[Json]:
    """Adds the times to conditions, keeping those of the previous status wherever nothing has changed.

    Other people's conditions stay, and come first, since `kubectl get` shows the last.
    """
    earlier = conditions_of(previous)
    result = [each for name, each in earlier.items() if name not in _MIRRORED]
    for new in conditions:
        old = earlier.get(new["type"], {})
        same_status = old.get("status") == new["status"]
        same_words = same_status and all(old.get(part) == new.get(part) for part in ("reason", "message"))
        transition = dig(str, old, "lastTransitionTime") if same_status else ""
        update = dig(str, old, update_field) if same_words else ""
        updated = {update_field: update or now} if update_field else {}
        result.append({**new, "lastTransitionTime": transition or now, **updated})
    return result


def start_time(previous: Json, copy_status: Json | None, verdict: Outcome, now: str) -> str:
    """When the job's first attempt started, or "" if none has."""
    begun = verdict.state.terminal or verdict.state is State.RUNNING
    return dig(str, previous, "startTime") or dig(str, copy_status, "startTime") or (now if begun else "")


def without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
