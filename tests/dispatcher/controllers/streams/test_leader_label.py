import asyncio

from dispatcher.api import names
from dispatcher.controllers.streams.leader_label import take_leader_label
from dispatcher.kube.api import Api
from dispatcher.kube.resource import POD
from dispatcher.setup.streams import stream_objects
from tests.jobs import template


def test_the_service_selects_only_the_latest_leader(installed):
    hub, pods, selector = installed.api(), ("first", "second"), stream_objects()[0]["spec"]["selector"]

    async def selected_after_election_of(pod):
        async with await Api.from_environment(installed.kubeconfig()) as api:
            await take_leader_label(api, pod)
        return [each["metadata"]["name"] for each in hub.list(POD, names.SYSTEM_NAMESPACE, labels=selector)]

    for name in pods:
        hub.create(
            POD, template("main", 0) | {"metadata": {"name": name, "namespace": names.SYSTEM_NAMESPACE}}
        )
    try:
        for pod in ("first", "first", "second", "first"):
            assert asyncio.run(selected_after_election_of(pod)) == [pod]
    finally:
        for name in pods:
            hub.delete(POD, name, names.SYSTEM_NAMESPACE)
