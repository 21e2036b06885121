"""Which of the hub's bindings give rights to a job's ServiceAccount, and which of those can travel."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from jobkinds.gang import Json
from jobkinds.shapes import dig

Account = tuple[str, str]
"""A namespace and a name. An empty name stands for all of the namespace's accounts."""

GROUP = "rbac.authorization.k8s.io"
BINDING_KINDS = ("RoleBinding", "ClusterRoleBinding")


@dataclass(frozen=True, slots=True)
class RbacBinding:
    """A RoleBinding or a ClusterRoleBinding."""

    kind: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    role_kind: str
    role: str
    named: frozenset[Account]
    """Its subjects of the kind ServiceAccount."""
    accounts: frozenset[Account]
    """Those, and the accounts that it names as a user or a group."""

    @classmethod
    def from_manifest(cls, manifest: Json) -> Self:
        """Takes any shape, since a file's objects have met no schema."""
        namespace, name = (dig(str, manifest, "metadata", key) for key in ("namespace", "name"))
        # A cluster makes its `system:` bindings for itself.
        subjects = [] if name.startswith("system:") else dig(list, manifest, "subjects")
        named = frozenset(
            (dig(str, each, "namespace") or namespace, dig(str, each, "name"))
            for each in subjects
            if dig(str, each, "kind") == "ServiceAccount"
        )
        role = (dig(str, manifest, "roleRef", key) for key in ("kind", "name"))
        labels, accounts = dig(dict, manifest, "metadata", "labels"), named.union(_as_users(subjects))
        return cls(manifest["kind"], namespace, name, labels, next(role), next(role), named, accounts)

    @property
    def head(self) -> Json:
        """As much of its manifest as a placement policy selects by."""
        metadata = {"name": self.name, "namespace": self.namespace, "labels": self.labels}
        return {"apiVersion": f"{GROUP}/v1", "kind": self.kind, "metadata": metadata}

    def binds(self, account: Account) -> bool:
        return account in self.accounts or (account[0], "") in self.accounts

    def can_travel_with(self, account: Account) -> bool:
        """Only a Role is copied, and only for an account that is copied too."""
        in_namespace = (self.role_kind, self.namespace) == ("Role", account[0])
        return in_namespace and account in self.named and account[1] != "default"


def lets_create_pods(role: Json) -> bool:
    asked = {"apiGroups": "", "resources": "pods", "verbs": "create"}
    return any(
        all(any(each in (value, "*") for each in dig(list, rule, field)) for field, value in asked.items())
        for rule in dig(list, role, "rules")
    )


def _as_users(subjects: list[Json]) -> Iterator[Account]:
    for subject in subjects:
        match dig(str, subject, "kind"), dig(str, subject, "name").split(":"):
            case "User", ["system", "serviceaccount", namespace, name]:
                yield namespace, name
            case "Group", ["system", "serviceaccounts", namespace]:
                yield namespace, ""
