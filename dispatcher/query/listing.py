"""Lists one kind on one member, for `dispatcher get -M`."""

from dispatcher.kube.api import Api
from dispatcher.kube.calls import JSON, Call, parse, typed
from dispatcher.kube.errors import ApiError, Forbidden, NotFound
from dispatcher.kube.resource import SECRET, Resource
from dispatcher.query.answers import Listing
from dispatcher.query.objects import QuerySpec, Refused
from dispatcher.query.questions import GetQuestion
from jobkinds.gang import Json

MOST_OBJECTS = 2000

_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_SECRET_METADATA = ("name", "namespace", "uid", "creationTimestamp", "labels")


async def list_on(api: Api, cluster: str, query: QuerySpec, question: GetQuestion) -> Listing:
    try:
        resource = await _resource(api, query.group, query.resource)
        if query.namespace and not resource.namespaced:
            # A right within one namespace says nothing about the whole cluster's objects.
            raise Refused(f"{resource.plural} belong to no namespace; ask with -A")
        params = {
            "labelSelector": question.selector,
            "fieldSelector": question.name and f"metadata.name={question.name}",
            "limit": MOST_OBJECTS,
        }
        call = Call("GET", resource.path(query.namespace), params, accept=JSON if question.whole else _TABLE)
        found = parse(await api.send(call))
    except Forbidden:
        return Listing(
            cluster=cluster, error="the hub may not list these there; that takes `join --distribute`"
        )
    except ApiError as error:
        return Listing(cluster=cluster, error=str(error))
    if question.whole:
        listing = Listing(
            cluster=cluster, items=tuple(_shown(resource, each) for each in found["items"] or ())
        )
    else:
        listing = _table(cluster, found, question.wide, resource.namespaced and not query.namespace)
    if found["metadata"].get("continue"):
        return listing.replace(error=f"these are only the first {MOST_OBJECTS}; narrow them with -n or -l")
    return listing


async def _resource(api: Api, group: str, plural: str) -> Resource:
    """Only by its exact name, which is what the asker's right was checked for."""
    versions = ["v1"]
    if group:
        groups = parse(await api.request("GET", "/apis"))["groups"]
        versions = [v["groupVersion"] for each in groups if each["name"] == group for v in each["versions"]]
    for version in versions:
        for resource in await api.discover(version):
            if resource.plural == plural:
                return resource
    raise NotFound(404, "NotFound", f"it serves no {plural}{group and '.'}{group}")


def _shown(resource: Resource, item: Json) -> Json:
    item = typed(resource, item)
    item["metadata"].pop("managedFields", None)
    if resource != SECRET:
        return item
    # Annotations go too, since kubectl keeps the whole of what it applied in one.
    metadata = {key: item["metadata"][key] for key in _SECRET_METADATA if key in item["metadata"]}
    keys = sorted(item.get("data") or ())
    return typed(resource, {"metadata": metadata, "type": item.get("type"), "keys": keys})


def _table(cluster: str, table: Json, wide: bool, with_namespaces: bool) -> Listing:
    definitions = table["columnDefinitions"]
    shown = [at for at, column in enumerate(definitions) if wide or not column.get("priority")]

    def cells(row: Json) -> tuple[str, ...]:
        namespace = (row["object"]["metadata"]["namespace"],) if with_namespaces else ()
        return *namespace, *("" if row["cells"][at] is None else str(row["cells"][at]) for at in shown)

    columns = (*(["Namespace"] if with_namespaces else []), *(definitions[at]["name"] for at in shown))
    return Listing(cluster=cluster, columns=columns, rows=tuple(map(cells, table["rows"] or ())))
