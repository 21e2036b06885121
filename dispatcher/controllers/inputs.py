"""Watches the hub's objects that jobs are sized from, such as runtimes and claim templates."""

import asyncio
from collections.abc import Callable
from functools import partial

from dispatcher.controllers.index import Index
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.informer import Informer
from dispatcher.kube.optional import until_tried
from dispatcher.kube.resource import Resource
from jobkinds import KINDS
from jobkinds.gang import Json
from jobkinds.inputs import CLAIM_INPUTS, COMPUTE_DOMAIN, InputRef, InputType, as_input, input_name


class InputCache:
    """An informer for each input type of the job kinds. `on_change` gets an input and its namespace."""

    def __init__(self, api: Api, on_change: Callable[[InputRef, str | None], None]) -> None:
        self._on_change = on_change
        self._informers = {
            each: Informer(
                api, Resource(*each), as_input, partial(self._changed, each), optional=each in CLAIM_INPUTS
            )
            for each in KINDS.input_types
        }
        self._domains = Index[tuple[str, str], str]()
        """The names of the ComputeDomains, by their namespace and the template that they generate."""

    @property
    def errors(self) -> dict[Resource, ApiError]:
        return {each.resource: each.error for each in self._informers.values() if each.error}

    async def run(self) -> None:
        await asyncio.gather(*(each.run() for each in self._informers.values()))

    async def tried(self) -> None:
        """Waits until each type is listed or refused. A refusal holds up only the jobs that need the type."""
        await until_tried(self._informers.values)

    def lookup(self, ref: InputRef, namespace: str) -> Json | None:
        name = ref.name
        if ref.type == COMPUTE_DOMAIN:
            name = min(self._domains.get((namespace, name), ()), default="")
        informer = self._informers.get(ref.type)
        return informer.items.get((namespace if ref.type.namespaced else "", name)) if informer else None

    def _changed(self, input_type: InputType, old: Json | None, new: Json | None) -> None:
        metadata = (new or old or {})["metadata"]
        namespace = metadata.get("namespace")
        before, after = ([(namespace, input_name(each))] if each else [] for each in (old, new))
        if input_type == COMPUTE_DOMAIN:
            self._domains.refile(metadata["name"], before, after)
        for _, name in {*before, *after}:
            self._on_change(InputRef(input_type, name), namespace)
