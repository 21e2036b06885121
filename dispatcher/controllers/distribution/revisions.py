"""The content of each revision that a rollout has on some member, so that drift there can still be repaired.

It may hold Secrets, so it is kept in Secrets, in the system namespace.
"""

import base64
import json
import zlib
from contextlib import suppress

from dispatcher.api import names
from dispatcher.api.names import REVISION
from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, Forbidden
from dispatcher.kube.resource import SECRET
from dispatcher.policies.model.objects import Ref, digest
from jobkinds.gang import Json

Objects = dict[Ref, Json]

_PLACEMENT = f"{names.GROUP}/revision-of"
_PART_BYTES = 900_000


class RevisionStore:
    """Saves and loads the objects of each revision, compressed and split over Secrets."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[Ref, dict[str, Objects | None]] = {}
        self._kept: dict[Ref, set[str]] = {}

    async def save(self, source: Ref, revision: str, objects: Objects) -> None:
        if self._known.get(source, {}).get(revision) is not None:
            return
        packed = zlib.compress(json.dumps(list(objects.values())).encode())
        for index, start in enumerate(range(0, len(packed), _PART_BYTES)):
            metadata = {
                "name": f"revision-{_key(source)}-{revision}-{index:03}",
                "namespace": names.SYSTEM_NAMESPACE,
                "labels": {_PLACEMENT: _key(source), REVISION: revision},
            }
            data = {"part": base64.b64encode(packed[start : start + _PART_BYTES]).decode()}
            with suppress(AlreadyExists):
                await self._api.create(SECRET, {"metadata": metadata, "immutable": True, "data": data})
        self._known.setdefault(source, {})[revision] = objects
        self._kept.pop(source, None)

    async def load(self, source: Ref, revision: str) -> Objects | None:
        """None if somebody deleted the revision. The member then keeps what it has until its turn comes."""
        known = self._known.setdefault(source, {})
        if revision not in known:
            labels = {_PLACEMENT: _key(source), REVISION: revision}
            parts = await self._api.list(SECRET, names.SYSTEM_NAMESPACE, labels=labels)
            packed = b"".join(base64.b64decode(each["data"]["part"]) for each in parts)
            try:
                known[revision] = {Ref.of(each): each for each in json.loads(zlib.decompress(packed))}
            except zlib.error:
                known[revision] = None
        return known[revision]

    async def keep_only(self, source: Ref, revisions: set[str]) -> None:
        if self._kept.get(source) == revisions or not (revisions or source in self._known):
            return
        others = f",{REVISION} notin ({','.join(sorted(revisions))})" if revisions else ""
        labels = f"{_PLACEMENT}={_key(source)}{others}"
        await self._api.delete_all(SECRET, names.SYSTEM_NAMESPACE, labels=labels)
        known = self._known.get(source, {})
        self._known[source] = {revision: each for revision, each in known.items() if revision in revisions}
        self._kept[source] = revisions

    async def forget(self, source: Ref) -> None:
        # A controller that may only steer jobs has no right to these Secrets, and has made none.
        with suppress(Forbidden):
            await self._api.delete_all(SECRET, names.SYSTEM_NAMESPACE, labels={_PLACEMENT: _key(source)})
        self._known.pop(source, None)
        self._kept.pop(source, None)


def _key(source: Ref) -> str:
    return digest([source.group, str(source)])
