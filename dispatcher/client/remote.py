"""Objects of any kind on the members, as the controller reads them for us."""

from dispatcher.client.hub import HubClient
from dispatcher.client.queries import ask
from dispatcher.kube.calls import Call
from dispatcher.kube.decoding import parse
from dispatcher.kube.resource import Resource
from dispatcher.query.answers import Listing
from dispatcher.query.questions import GetQuestion

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def list_on_members(hub: HubClient, kind: str, namespace: str | None, question: GetQuestion) -> list[Listing]:
    """Needs the right to list that kind in that namespace on the hub. None means every namespace."""
    resource = _resource_called(hub, kind)
    scope = {"namespace": namespace if namespace and resource.namespaced else "", "group": resource.group}
    return ask(hub, list[Listing], "get", question, resource=resource.plural, **scope)


def _resource_called(hub: HubClient, word: str) -> Resource:
    """The resource for any name that kubectl takes. One that the hub lacks is `plural.group`."""
    name, _, wanted_group = word.lower().partition(".")
    for root in ("/api", "/apis"):
        for group in parse(hub.api.send(Call("GET", root, accept=_DISCOVERY))).get("items") or ():
            group_name = group["metadata"].get("name", "")
            entries = (entry for version in group["versions"] for entry in version.get("resources") or ())
            for entry in entries:
                spellings = (entry["resource"], entry["singularResource"], *entry.get("shortNames", ()))
                if name in spellings and wanted_group in ("", group_name):
                    return Resource(group_name, "", entry["resource"], "", entry["scope"] == "Namespaced")
    return Resource(wanted_group, "", name, "")
