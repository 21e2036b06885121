"""The request that shows whether a cluster answers, and which cluster it is."""

from dispatcher.api.settings import Settings
from dispatcher.kube.api import Api
from dispatcher.kube.calls import Call
from dispatcher.kube.decoding import parse
from dispatcher.kube.errors import ApiError
from dispatcher.kube.resource import NAMESPACE


async def probe(api: Api, settings: Settings) -> str | None:
    """The UID of kube-system, which is made once and can't be deleted.

    Raises ApiError unless the server answers in time. Being told to slow down is an answer, with no UID.
    """
    params = {"fieldSelector": "metadata.name=kube-system"}
    call = Call("GET", NAMESPACE.path(), params, timeout=settings.probe_seconds)
    try:
        data = await api.send(call, exempt=True)
    except ApiError as error:
        if error.status != 429:
            raise
        return None
    return next((str(each["metadata"]["uid"]) for each in parse(data).get("items") or ()), None)
