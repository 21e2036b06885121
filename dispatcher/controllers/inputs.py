"""Watches the hub's objects that jobs are sized from, such as runtimes and claim templates."""

import asyncio
from collections.abc import Callable
from functools import partial

from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.informer import Informer
from dispatcher.kube.optional import until_tried
from dispatcher.kube.resource import Resource
from jobkinds import KINDS
from jobkinds.gang import Json
from jobkinds.inputs import InputRef, InputType, as_input


class InputCache:
    """An informer for each input type of the job kinds. `on_change` gets an input and its namespace."""

    def __init__(self, api: Api, on_change: Callable[[InputRef, str | None], None]) -> None:
        self._on_change = on_change
        self._informers = {
            each: Informer(api, Resource(*each), as_input, partial(self._changed, each))
            for each in KINDS.input_types
        }

    @property
    def errors(self) -> dict[Resource, ApiError]:
        return {each.resource: each.error for each in self._informers.values() if each.error}

    async def run(self) -> None:
        await asyncio.gather(*(each.run() for each in self._informers.values()))

    async def tried(self) -> None:
        """Waits until each type is listed or refused. A refusal holds up only the jobs that need the type."""
        await until_tried(self._informers.values)

    def lookup(self, ref: InputRef, namespace: str) -> Json | None:
        return self._informers[ref.type].items.get((namespace if ref.type.namespaced else "", ref.name))

    def _changed(self, input_type: InputType, old: Json | None, new: Json | None) -> None:
        metadata = (new or old or {})["metadata"]
        self._on_change(InputRef(input_type, metadata["name"]), metadata.get("namespace"))
