"""The configuration that travels with a job.

Jobs share a copy. Each marks its use with a label of its own, written against the object's version, so the
last to leave knows that it is the last, with no count kept anywhere else.
"""

from collections.abc import Mapping

from dispatcher.api import names
from dispatcher.lifecycle.digests import digest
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


def supplied(source: Json, existing: Json | None, hub: str, owner: str, attempt: int) -> Json:
    """The member's copy of a hub object, with this job among its users.

    Labels and annotations stay behind: they can grant a cloud identity, and those differ between members.
    """
    origin = source["metadata"]
    meta = existing["metadata"] if existing else {"name": origin["name"], "namespace": origin["namespace"]}
    first_user = {names.HUB: hub, names.OWNER: owner, names.ATTEMPT: str(attempt)}
    meta = meta | {
        "labels": first_user | meta.get("labels", {}) | {f"{_USER}{owner}": str(attempt)},
        "annotations": meta.get("annotations", {}) | {names.DIGEST: content_digest(source)},
    }
    return {"apiVersion": source["apiVersion"], "kind": source["kind"], "metadata": meta, **_content(source)}


def without_user(existing: Json, owner: str) -> Json | None:
    """None when nobody else uses it."""
    labels = {key: value for key, value in existing["metadata"]["labels"].items() if key != f"{_USER}{owner}"}
    if not (users := users_of(labels)):
        return None
    heir = min(users)
    labels |= {names.OWNER: heir, names.ATTEMPT: labels[f"{_USER}{heir}"]}
    return existing | {"metadata": existing["metadata"] | {"labels": labels}}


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
