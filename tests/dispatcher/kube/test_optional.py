import asyncio

import pytest

from dispatcher.kube.api import Api
from dispatcher.kube.informer import Informer
from dispatcher.kube.optional import OptionalInformers
from dispatcher.kube.resource import JOB, Resource

ABSENT = Resource("absent.example.com", "v1", "absents", "Absent")


@pytest.mark.parametrize(("resource", "kept"), [(JOB, True), (ABSENT, False)])
def test_a_write_is_applied_only_to_a_kind_that_is_watched(fleet, resource, kept):
    written = {"metadata": {"namespace": "team", "name": "job", "resourceVersion": str(2**62)}}

    async def shown():
        async with await Api.from_environment(fleet.kubeconfig("north")) as api:
            kinds = OptionalInformers(
                api, [JOB, ABSENT], lambda each: Informer(api, each, dict, lambda *_: None)
            )
            running = asyncio.create_task(kinds.run())
            await kinds.synced()
            kinds.apply_write(resource, written)
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            return any(("team", "job") in cache.items for cache in kinds.informers.values())

    assert asyncio.run(shown()) is kept
