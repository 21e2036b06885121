"""Which objects on a member are ours, and for whom they are there. Jobs and policies share this one rule.

Everything that we create on a member has the hub's label. An attempt's job and pods also name their
placement. Any other object names its users: each job with a label of its own, and a policy with the source
label. Users write against the object's version, so the last to leave knows that it is the last, with no
count kept anywhere else. While a policy uses an object, the content is the policy's.
"""

from dispatcher.api import names
from jobkinds.gang import Json
from jobkinds.metadata import annotations_of, dig, labels_of

ABSENT = "1"
"""A version that no object has. An apply that names it can create an object, and can change none."""

_USED_BY = f"{names.GROUP}/used-by-"


def is_ours(obj: Json, hub: str) -> bool:
    """Whether a job or a policy of this hub may change the object.

    A cluster-wide object, such as a namespace, serves everybody, so it needs no user.
    """
    in_use = used_by_policy(obj) or bool(jobs_using(obj)) or "namespace" not in obj["metadata"]
    return in_use and labels_of(obj).get(names.HUB) == hub


def is_of_an_attempt(obj: Json, hub: str) -> bool:
    """Whether a pod or a job belongs to one of this hub's placements."""
    labels = obj["metadata"].get("labels") or {}
    return labels.get(names.HUB) == hub and labels.get(names.PLACEMENT, "").isdecimal()


def is_another_hubs(obj: Json, hub: str) -> bool:
    return labels_of(obj).get(names.HUB, hub) != hub


def was_placed_by_policy(obj: Json, hub: str) -> bool:
    """True also of a copy whose labels somebody has wiped, which the policy then puts back."""
    return names.REVISION in annotations_of(obj) and not is_another_hubs(obj, hub)


def used_by_policy(obj: Json) -> bool:
    return names.SOURCE in labels_of(obj)


def jobs_using(obj: Json) -> frozenset[str]:
    """Their UIDs."""
    return frozenset(key.removeprefix(_USED_BY) for key in labels_of(obj) if key.startswith(_USED_BY))


def with_job(obj: Json, hub: str, owner: str, attempt: int, digest: str) -> Json:
    """The object with this job among its users. `digest` is that of the hub's content."""
    first_user = {names.HUB: hub, names.OWNER: owner, names.ATTEMPT: str(attempt)}
    labels = first_user | labels_of(obj) | {f"{_USED_BY}{owner}": str(attempt)}
    return _with_metadata(obj, labels, annotations_of(obj) | {names.DIGEST: digest})


def without_job(obj: Json, owner: str) -> Json | None:
    """The object as the job leaves it to the other users. None if there are none."""
    labels, annotations = _without(labels_of(obj), f"{_USED_BY}{owner}"), annotations_of(obj)
    if heir := min(jobs_using(obj) - {owner}, default=None):
        labels |= {names.OWNER: heir, names.ATTEMPT: labels[f"{_USED_BY}{heir}"]}
        return _with_metadata(obj, labels, annotations)
    if not used_by_policy(obj):
        return None
    labels = _without(labels, names.OWNER, names.ATTEMPT)
    return _with_metadata(obj, labels, _without(annotations, names.DIGEST))


def with_policy(copy: Json, live: Json | None, hub: str) -> Json:
    """The body that a policy applies. Its version makes the write fail unless the object is still `live`."""
    adopted = live is not None and (not used_by_policy(live) or names.ADOPTED in annotations_of(live))
    annotations = annotations_of(copy) | ({names.ADOPTED: "true"} if adopted else {})
    body = _with_metadata(copy, labels_of(copy) | {names.HUB: hub}, annotations)
    body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"] if live else ABSENT
    return body


def without_policy(obj: Json, manager: str) -> Json | None:
    """The object as the policy leaves it to the jobs that use it. None if there are none.

    It has no digest, so the jobs bring it back to the hub's content.
    """

    def written_only_by_policy(part: str) -> set[str]:
        applied, others = set[str](), {names.HUB}
        for entry in obj["metadata"].get("managedFields", ()):
            keys = dig(entry, "fieldsV1", "f:metadata", f"f:{part}") or ()
            by_policy = (entry.get("manager"), entry["operation"]) == (manager, "Apply")
            (applied if by_policy else others).update(key.removeprefix("f:") for key in keys)
        return applied - others

    if not jobs_using(obj):
        return None
    annotations = names.REVISION, names.ADOPTED, names.DIGEST, *written_only_by_policy("annotations")
    labels = _without(labels_of(obj), names.SOURCE, *written_only_by_policy("labels"))
    return _with_metadata(obj, labels, _without(annotations_of(obj), *annotations))


def handed_to_policy(obj: Json, manager: str) -> Json:
    """The object with the content that jobs wrote counted as applied, in its `managedFields`.

    An apply removes only what nobody else wrote, so a key that the hub drops would otherwise stay for ever.
    """
    entries, fields = obj["metadata"].get("managedFields", ()), dict[str, Json]()
    ours = [entry for entry in entries if entry.get("manager") == manager]
    for entry in ours:
        fields = _union(fields, _without(entry["fieldsV1"], "f:metadata"))
    managed = [entry for entry in entries if entry not in ours]
    managed += [entry | {"operation": "Apply", "fieldsV1": fields} for entry in ours[:1]]
    return obj | {"metadata": obj["metadata"] | {"managedFields": managed}}


def _with_metadata(obj: Json, labels: Json, annotations: Json) -> Json:
    return obj | {"metadata": obj["metadata"] | {"labels": labels, "annotations": annotations}}


def _without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def _union(one: Json, other: Json) -> Json:
    return one | {key: _union(one.get(key, {}), fields) for key, fields in other.items()}
