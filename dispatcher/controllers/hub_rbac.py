"""The hub's Roles and bindings, as far as they give rights to ServiceAccounts."""

from collections.abc import Callable
from typing import Any

from dispatcher.controllers.index import Index
from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer, Key
from dispatcher.kube.resource import CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING
from dispatcher.lifecycle.rbac import Account, RbacBinding, lets_create_pods
from jobkinds.gang import Json


class RbacCache:
    """Knows through which bindings an account could create pods. `on_change` is given a namespace."""

    def __init__(self, api: Api, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._roles = Informer(api, ROLE, _creator_of_pods, self._on_role)
        bindings = (
            Informer(api, each, _binding, self._on_binding) for each in (ROLE_BINDING, CLUSTER_ROLE_BINDING)
        )
        self.informers: list[Informer[Any]] = [self._roles, *bindings]
        self._bindings: dict[Key, RbacBinding] = {}
        self._by_account = Index[Account, Key]()

    def bindings_to_create_pods(self, account: Account) -> list[RbacBinding]:
        """A ClusterRole isn't read, so any binding to one counts."""
        namespace = account[0]
        keys = {*self._by_account.get(account, ()), *self._by_account.get((namespace, ""), ())}
        found = (self._bindings[key] for key in sorted(keys) if key[0] in ("", namespace))
        return [
            each for each in found if each.role_kind != "Role" or (namespace, each.role) in self._roles.items
        ]

    def _on_role(self, old: Key | None, new: Key | None) -> None:
        if either := new or old:
            self._on_change(either[0])

    def _on_binding(self, old: RbacBinding | None, new: RbacBinding | None) -> None:
        either = new or old
        assert either
        key = either.namespace, either.name
        if new:
            self._bindings[key] = new
        else:
            self._bindings.pop(key, None)
        before, after = (each.accounts if each else frozenset() for each in (old, new))
        self._by_account.refile(key, before, after)
        for namespace in {namespace for namespace, _ in before | after}:
            self._on_change(namespace)


def _creator_of_pods(role: Json) -> Key | None:
    return (role["metadata"]["namespace"], role["metadata"]["name"]) if lets_create_pods(role) else None


def _binding(manifest: Json) -> RbacBinding | None:
    binding = RbacBinding.from_manifest(manifest)
    return binding if binding.accounts else None
