"""Short ways to write the objects that `install` and `join` make."""

from collections.abc import Iterable
from typing import Any

from dispatcher.api import names
from dispatcher.kube.resource import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING, Resource
from jobkinds import KINDS
from jobkinds.gang import Json

READ, WATCH = "get list watch", "list watch"
EVERYBODY = {"apiGroup": CLUSTER_ROLE.group, "kind": "Group", "name": "system:authenticated"}

Rights = dict[str | None, list[Json]]
"""RBAC rules by namespace. Those under None hold everywhere."""


def manifest(resource: Resource, name: str, namespace: str = names.SYSTEM_NAMESPACE, **fields: Any) -> Json:
    metadata = {"name": name, "labels": {"app.kubernetes.io/part-of": "fleet-dispatcher"}}
    if resource.namespaced:
        metadata["namespace"] = namespace
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}


def rule(verbs: str, resources: str, group: str = "") -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def job_rules(verbs: str) -> list[Json]:
    groups = {kind.group for kind in KINDS}
    plurals = {group: sorted({kind.plural for kind in KINDS if kind.group == group}) for group in groups}
    return [rule(verbs, " ".join(plurals[group]), group) for group in sorted(groups)]


def input_rules(verbs: str) -> list[Json]:
    return [rule(verbs, each.plural, each.group) for each in KINDS.input_types]


def grant(name: str, subject: Json, rules: Iterable[Json], namespace: str | None = None) -> list[Json]:
    """A role and its binding, in one namespace or in all."""
    role, binding = (ROLE, ROLE_BINDING) if namespace else (CLUSTER_ROLE, CLUSTER_ROLE_BINDING)
    reference = {"apiGroup": role.group, "kind": role.kind, "name": name}
    return [
        manifest(role, name, namespace or "", rules=list(rules)),
        manifest(binding, name, namespace or "", roleRef=reference, subjects=[subject]),
    ]


def grants(name: str, subject: Json, rights: Rights) -> list[Json]:
    return [each for namespace, rules in rights.items() for each in grant(name, subject, rules, namespace)]
