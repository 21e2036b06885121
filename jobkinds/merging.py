"""Kubernetes' strategic merge patch, for pod templates."""

from typing import Any

_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes", "imagePullSecrets"), "name"),
    **dict.fromkeys(("schedulingGates", "resourceClaims"), "name"),
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}


def merged(base: Any, patch: Any, field: str = "") -> Any:
    """Mappings merge, and a null deletes. A list merges by its merge key, or else is replaced."""
    if isinstance(patch, dict):
        result = dict(base) if isinstance(base, dict) and patch.get("$patch") != "replace" else {}
        for key, value in patch.items():
            if value is None or (isinstance(value, dict) and value.get("$patch") == "delete"):
                result.pop(key, None)
            elif not key.startswith("$"):
                result[key] = merged(result.get(key), value, key)
        return result
    key = _MERGE_KEYS.get(field)
    if not (key and isinstance(patch, list) and all(isinstance(each, dict) for each in patch)):
        return patch
    items = list(base) if isinstance(base, list) and {"$patch": "replace"} not in patch else []
    for change in (each for each in patch if key in each):
        index = next((i for i, item in enumerate(items) if item.get(key) == change[key]), len(items))
        if change.get("$patch") == "delete":
            del items[index : index + 1]
        else:
            items[index : index + 1] = [merged(items[index] if index < len(items) else None, change)]
    return items
