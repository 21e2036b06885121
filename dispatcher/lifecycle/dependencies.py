"""The configuration that travels with a job. Jobs share a member's copy, as `dispatcher.ownership` says."""

from dispatcher import ownership
from dispatcher.lifecycle.digests import digest
from jobkinds.gang import Json

_CONTENT = {
    "ConfigMap": ("data", "binaryData"),
    "Secret": ("type", "data"),
    "ServiceAccount": ("imagePullSecrets", "automountServiceAccountToken"),
    "Role": ("rules",),
    "RoleBinding": ("roleRef", "subjects"),
}


def travels(manifest: Json) -> bool:
    """Whether the object may be copied to a member. A token for the hub must never leave it."""
    return manifest.get("type") != "kubernetes.io/service-account-token"


def content_digest(manifest: Json) -> str:
    return digest(_content(manifest))


def member_copy(source: Json, existing: Json | None, hub: str, owner: str, attempt: int) -> Json:
    """The member's copy of a hub object, with this job among its users.

    Labels and annotations stay behind: they can grant a cloud identity, and those differ between members.
    """
    origin = {key: source["metadata"][key] for key in ("name", "namespace")}
    copy = existing or {"apiVersion": source["apiVersion"], "kind": source["kind"], "metadata": origin}
    if not ownership.used_by_policy(copy):
        copy = {key: value for key, value in copy.items() if key not in _CONTENT[source["kind"]]}
        copy |= _content(source)
    return ownership.with_job(copy, hub, owner, attempt, content_digest(source))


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
