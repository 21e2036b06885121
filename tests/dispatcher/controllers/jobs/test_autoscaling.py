"""Members that add nodes, through the sandbox's Cluster Autoscaler and Karpenter."""

import pytest

from dispatcher.api import names
from dispatcher.api.enums import GangMode
from dispatcher.client.hub import HubClient
from dispatcher.kube.resource import NODE, POD_TEMPLATE, PROVISIONING_REQUEST
from dispatcher.lifecycle.reservation.provisioning import CONSUMES
from dispatcher.sandbox import Autoscaler, Node, ScalingGroup
from dispatcher.sandbox.description import ZONE
from dispatcher.sandbox.simulation.autoscaler import ATOMIC, CHECK_CAPACITY
from dispatcher.setup.doctor import run_checks
from tests.jobs import pytorch
from tests.waiting import eventually

NEW = {"pool": "new"}
ON_NEW_NODES = {"nodeSelector": NEW}


def group(name="gpu", most=2, zone=None, **fields):
    return ScalingGroup(Node(name, zone=zone, labels=NEW), most, **fields)


def grows(user, member, *groups, request=None, **settings):
    """Returns once the controller knows the groups, and that the member takes any such request."""
    user.fleet.autoscale(member, Autoscaler(groups, **settings))
    user.set_member(member, autoscaling={"provisioningRequest": request})
    how = "a ProvisioningRequest asks" if request else "unschedulable pods ask"
    said = f"{how} for nodes, of {', '.join(each.name for each in groups)}"
    hub = HubClient(user.fleet.kubeconfig())
    eventually(lambda: (member, said) in [(each.subject, each.message) for each in run_checks(hub, False)])


def asked_of(user, member):
    kinds = PROVISIONING_REQUEST, POD_TEMPLATE
    return [each for kind in kinds for each in user.fleet.api(member).list(kind, names.SYSTEM_NAMESPACE)]


def new_nodes(user, member):
    return user.fleet.api(member).list(NODE, labels=NEW)


def test_a_request_brings_all_of_a_gangs_nodes_at_once_across_a_restart(user, controller):
    request = {"className": ATOMIC, "parameters": {"ValidUntilSeconds": "900"}}
    grows(user, "east", group(), request=request, boot_seconds=2)
    job = user.submit(pytorch(workers=1, pod=ON_NEW_NODES))

    placeholders = eventually(lambda: len(found := user.pods(job, "east", placeholders=True)) == 2 and found)
    controller.kill()
    asked, *templates = asked_of(user, "east")
    assert asked["spec"] == {
        "provisioningClassName": ATOMIC,
        "parameters": request["parameters"],
        "podSets": [{"count": 1, "podTemplateRef": {"name": each["metadata"]["name"]}} for each in templates],
    }
    assert {pod["metadata"]["annotations"][CONSUMES] for pod in placeholders} == {asked["metadata"]["name"]}
    assert not user.job(job, "east")

    controller.start()
    assert user.reaches(job, "Running", attempt=1).placement.serial == 1
    assert len(new_nodes(user, "east")) == 2
    user.finish(job)
    eventually(lambda: not asked_of(user, "east"))


def test_a_request_that_fails_is_withdrawn_and_free_room_ends_the_wait_for_the_next(user):
    grows(user, "east", group(), request={"className": CHECK_CAPACITY, "parameters": {"noRetry": "true"}})
    grows(user, "west", group(in_stock=False), request={"className": ATOMIC})
    job = user.submit(pytorch(workers=1, pod=ON_NEW_NODES, gang_mode=GangMode.CHECK))

    eventually(lambda: "not yet granted" in user.reaches(job, "Reserving", cluster="west").reason)
    eventually(lambda: not asked_of(user, "east"))
    for name in ("found-1", "found-2"):
        user.fleet.add_node("north", Node(name, labels=NEW))

    status = user.reaches(job, "Running", cluster="north", attempt=1)
    assert [each.cause for each in status.history if each.cause] == ["ProvisioningFailed", "RoomFound"]
    eventually(lambda: not asked_of(user, "west"))


@pytest.mark.parametrize("mode", GangMode)
def test_karpenter_adds_nodes_in_one_zone_and_only_within_its_limits(user, mode):
    grows(user, "east", group("a", 1, "east-a"), group("b", 2, "east-b"), karpenter=True, boot_seconds=1)
    zonal = user.submit(pytorch("zonal", workers=1, pod=ON_NEW_NODES, together=ZONE, gang_mode=mode))
    user.reaches(zonal, cluster="east")
    second = user.submit(pytorch("second", workers=1, pod=ON_NEW_NODES))
    typo = user.submit(pytorch("typo", workers=0, gpus=80))

    assert not user.waits_for(second, "can't add enough nodes").obstacles[0].permanent
    assert all(each.permanent for each in user.waits_for(typo, "more than 16 GPUs").obstacles)
    user.reaches(zonal, "Running", attempt=1)
    assert [node["metadata"]["labels"][ZONE] for node in new_nodes(user, "east")] == ["east-b"] * 2
    for pod in user.pods(zonal, "east"):
        assert "east-b" in str(pod["spec"]["affinity"]), "a replacement would stay in the zone too"
