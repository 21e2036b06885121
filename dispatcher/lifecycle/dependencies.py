"""The configuration that travels with a job. Jobs share a member's copy, as `dispatcher.ownership` says."""

from collections.abc import Mapping

from dispatcher import ownership
from dispatcher.lifecycle.digests import digest
from jobkinds.gang import Gang, Json
from jobkinds.kind import JobKind
from jobkinds.shapes import dig

TOKEN_TYPE = "kubernetes.io/service-account-token"
_CONTENT = {
    "ConfigMap": ("data", "binaryData"),
    "Secret": ("type", "data"),
    "ServiceAccount": ("imagePullSecrets", "automountServiceAccountToken"),
    "Service": ("spec",),
    "ResourceClaimTemplate": ("spec",),
    "ComputeDomain": ("spec",),
    "Role": ("rules",),
    "RoleBinding": ("roleRef", "subjects"),
}


def travels(manifest: Json) -> bool:
    """Whether the object may be copied to a member. A token for the hub must never leave it.

    A Service with an address, or with endpoints that somebody keeps by hand, belongs to its own cluster.
    """
    if manifest["kind"] == "Service":
        return dig(str, manifest, "spec", "clusterIP") == "None" and bool(selector_of(manifest))
    return manifest.get("type") != TOKEN_TYPE


def selector_of(service: Json) -> dict[str, str]:
    return dig(dict, service, "spec", "selector")


def selects_pods(selector: Mapping[str, str], kind: JobKind, gang: Gang) -> bool:
    """Whether a Service's selector matches some of the job's pods. A template lacks its pods' index."""
    wanted = {key: value for key, value in selector.items() if key != kind.index_label}
    labels = (dig(dict, podset.template, "metadata", "labels") for podset in gang.podsets)
    return bool(wanted) and any(wanted.items() <= each.items() for each in labels)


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
    if manifest["kind"] == "Service":
        return {"spec": _service_spec(manifest["spec"])}
    return {
        key: manifest[key] for key in _CONTENT[manifest["kind"]] if manifest.get(key) not in (None, {}, [])
    }


def _service_spec(spec: Json) -> Json:
    """What decides a headless Service's names. Its addresses and their families are each cluster's own."""
    kept = {key: spec[key] for key in ("selector", "ports", "publishNotReadyAddresses") if spec.get(key)}
    if spec.get("ipFamilyPolicy", "SingleStack") != "SingleStack":
        kept["ipFamilyPolicy"] = "PreferDualStack"
    return kept | ({"clusterIP": "None"} if spec.get("clusterIP") == "None" else {})
