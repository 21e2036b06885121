"""The configuration that travels with a job.

Jobs share a copy. Each marks its use with a label of its own, written against the object's version, so the
last to leave knows that it is the last, with no count kept anywhere else. A placement policy that wants the
same object is one more user, marked by its source label. While that is there, the content is the policy's.
"""

from collections.abc import Mapping

from dispatcher.api import names
from dispatcher.api.names import ADOPTED, REVISION, SOURCE
from dispatcher.lifecycle.digests import digest
from dispatcher.policies.model.objects import annotations_of, dig, labels_of
from jobkinds.gang import Json

_USER = f"{names.GROUP}/used-by-"
_CONTENT = {
    "ConfigMap": ("data", "binaryData"),
    "Secret": ("type", "data"),
    "ServiceAccount": ("imagePullSecrets", "automountServiceAccountToken"),
    "Role": ("rules",),
    "RoleBinding": ("roleRef", "subjects"),
}


def travels(manifest: Json) -> bool:
    """A token for the hub must never leave it."""
    return manifest.get("type") != "kubernetes.io/service-account-token"


def content_digest(manifest: Json) -> str:
    return digest(_content(manifest))


def users_of(labels: Mapping[str, str]) -> frozenset[str]:
    return frozenset(key.removeprefix(_USER) for key in labels if key.startswith(_USER))


def is_ours(manifest: Json, hub: str) -> bool:
    """Whether a job or a policy of this hub put it on the member."""
    labels = labels_of(manifest)
    return labels.get(names.HUB) == hub and (SOURCE in labels or bool(users_of(labels)))


def supplied(source: Json, existing: Json | None, hub: str, owner: str, attempt: int) -> Json:
    """The member's copy of a hub object, with this job among its users.

    Labels and annotations stay behind: they can grant a cloud identity, and those differ between members.
    """
    origin = {key: source["metadata"][key] for key in ("name", "namespace")}
    copy = existing or {"apiVersion": source["apiVersion"], "kind": source["kind"], "metadata": origin}
    if SOURCE not in labels_of(copy):
        copy = _without(copy, *_CONTENT[source["kind"]]) | _content(source)
    first_user = {names.HUB: hub, names.OWNER: owner, names.ATTEMPT: str(attempt)}
    return _marked(
        copy,
        first_user | labels_of(copy) | {f"{_USER}{owner}": str(attempt)},
        annotations_of(copy) | {names.DIGEST: content_digest(source)},
    )


def without_user(existing: Json, owner: str) -> Json | None:
    """None when nobody else uses it."""
    labels, annotations = _without(labels_of(existing), f"{_USER}{owner}"), annotations_of(existing)
    if users := users_of(labels):
        heir = min(users)
        labels |= {names.OWNER: heir, names.ATTEMPT: labels[f"{_USER}{heir}"]}
        return _marked(existing, labels, annotations)
    if SOURCE not in labels:
        return None
    return _marked(
        existing, _without(labels, names.OWNER, names.ATTEMPT), _without(annotations, names.DIGEST)
    )


def without_policy(existing: Json, manager: str) -> Json:
    """What is left to the jobs that use it. It has no digest, so they bring it back to the hub's content."""

    def policys(part: str) -> set[str]:
        """The keys that nobody but the policy wrote."""
        applied, others = set[str](), {names.HUB}
        for entry in existing["metadata"].get("managedFields", ()):
            keys = dig(entry, "fieldsV1", "f:metadata", f"f:{part}") or ()
            by_policy = (entry.get("manager"), entry["operation"]) == (manager, "Apply")
            (applied if by_policy else others).update(key.removeprefix("f:") for key in keys)
        return applied - others

    return _marked(
        existing,
        _without(labels_of(existing), SOURCE, *policys("labels")),
        _without(annotations_of(existing), REVISION, ADOPTED, names.DIGEST, *policys("annotations")),
    )


def fields_for_policy(existing: Json, manager: str) -> list[Json]:
    """Its `managedFields`, with the content that jobs wrote counted as applied.

    An apply removes only what nobody else wrote, so a key that the hub drops would otherwise stay for ever.
    """
    entries, fields = existing["metadata"].get("managedFields", ()), dict[str, Json]()
    ours = [entry for entry in entries if entry.get("manager") == manager]
    for entry in ours:
        fields = _union(fields, _without(entry["fieldsV1"], "f:metadata"))
    others = [entry for entry in entries if entry not in ours]
    return others + [entry | {"operation": "Apply", "fieldsV1": fields} for entry in ours[:1]]


def bindings_for(account: str, namespace: str, bindings: list[Json]) -> list[Json]:
    """The RoleBindings that give a ServiceAccount a Role, cut down to the namespace's own accounts."""

    def accounts(binding: Json) -> list[Json]:
        subjects = (each for each in binding.get("subjects") or () if each["kind"] == "ServiceAccount")
        return [each for each in subjects if each.get("namespace", namespace) == namespace]

    return [
        binding | {"subjects": accounts(binding)}
        for binding in bindings
        if binding["roleRef"]["kind"] == "Role" and any(each["name"] == account for each in accounts(binding))
    ]


def _content(manifest: Json) -> Json:
    return {
        key: manifest[key] for key in _CONTENT[manifest["kind"]] if manifest.get(key) not in (None, {}, [])
    }


def _marked(manifest: Json, labels: Json, annotations: Json) -> Json:
    return manifest | {"metadata": manifest["metadata"] | {"labels": labels, "annotations": annotations}}


def _without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def _union(one: Json, other: Json) -> Json:
    return one | {key: _union(one.get(key, {}), fields) for key, fields in other.items()}
