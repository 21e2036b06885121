"""One namespace's policies and objects hold up nobody else's."""

import pytest

from dispatcher.api import names
from dispatcher.kube.resource import API_SERVICE, CONFIGMAP
from tests.dispatcher.controllers.distribution.conftest import BINDING, Team
from tests.dispatcher.policies.builders import config_map, deployment, propagation, selecting
from tests.waiting import eventually


@pytest.fixture
def careless(team, new_namespace):
    yield (careless := Team(team.fleet, new_namespace("hub")))
    careless.clean_up()


def test_a_wrong_version_and_a_broken_api_stop_only_the_policies_that_name_them(
    team, careless, user, controller
):
    service = {"name": "absent", "namespace": careless.namespace}
    spec = {"group": "broken.example", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    user.create(
        API_SERVICE, "v1.broken.example", spec=spec | {"service": service, "insecureSkipTLSVerify": True}
    )
    web = deployment()
    broken = propagation({"apiVersion": "broken.example/v1", "kind": "Thing"}, name="broken")
    misspelt = propagation(selecting(web) | {"apiVersion": "apps/v9"}, name="misspelt")
    imagined = [{"apiVersion": f"example.com/v{n}", "kind": f"Kind{n}"} for n in range(100)]
    try:
        careless.apply(broken, misspelt, propagation(*imagined, name="imagined"))
        careless.says(broken, "FullySupported", "False", "broken.example/v1")
        team.apply(propagation(web, on=["east"]), web)
        team.runs(web, east=2)

        controller.kill()
        controller.start()
        team.edit(web, {"spec": {"replicas": 3}})
        team.runs(web, east=3)
    finally:
        # No namespace can finish deleting while it is there.
        user.hub.delete(API_SERVICE, "v1.broken.example")


def test_a_binding_that_makes_no_sense_stops_no_other(team, careless):
    source = {
        "group": "",
        "kind": "No Such Kind",
        "namespace": careless.namespace,
        "name": "..",
        "version": "?",
    }
    target = {"cluster": "east", "state": "Bound", "revision": "1"}
    nonsense = {"spec": {"source": source, "resources": [source]}, "status": {"targets": [target]}}
    team.fleet.api().create(
        BINDING, nonsense | {"metadata": {"name": "odd", "namespace": careless.namespace}}
    )
    flood = [config_map(f"flood-{number}") for number in range(30)]
    careless.apply(propagation({"apiVersion": "v1", "kind": "ConfigMap"}), *flood)

    team.apply(propagation(config_map(), on=["east"]), config_map())

    team.is_on(config_map(), "east")
    east = team.fleet.api("east")
    eventually(lambda: len(east.list(CONFIGMAP, careless.namespace, labels=names.HUB)) == len(flood))
