"""Which kinds a cluster can list and watch."""

from contextlib import suppress

from dispatcher.kube.api import Api
from dispatcher.kube.calls import resources
from dispatcher.kube.decoding import parse
from dispatcher.kube.errors import NotFound
from dispatcher.kube.resource import CRD, Resource, root_path
from dispatcher.policies.model.objects import GroupKind, built_in
from jobkinds.metadata import dig


async def watchable(api: Api, api_version: str) -> list[Resource]:
    with suppress(NotFound):
        entries = parse(await api.request("GET", root_path(api_version))).get("resources") or ()
        return resources(api_version, {"resources": [each for each in entries if "watch" in each["verbs"]]})
    return []


async def find_kind(api: Api, api_version: str, kind: str) -> Resource | None:
    return next((each for each in await watchable(api, api_version) if each.kind == kind), None)


async def namespaced_kinds(api: Api, defined: set[str]) -> list[Resource]:
    """Built-in and custom kinds, each in its preferred version. `defined` are the groups that have a CRD."""
    groups = parse(await api.request("GET", "/apis"))["groups"]
    versions, found = ["v1"], dict[GroupKind, Resource]()
    for group in groups:
        if (name := group["name"]) in defined or (built_in(name) and not name.endswith("metrics.k8s.io")):
            versions += (version["groupVersion"] for version in group["versions"])
    for api_version in versions:
        for resource in await watchable(api, api_version):
            found.setdefault((resource.group, resource.kind), resource)
    return [each for each in found.values() if each.namespaced]


async def is_defined(api: Api, definitions: list[str], kind: str) -> bool:
    """Whether one of these CRDs defines the kind. Discovery can lack a kind while an API server starts."""
    for name in definitions:
        if dig(await api.find(CRD, name), "spec", "names", "kind") == kind:
            return True
    return False
