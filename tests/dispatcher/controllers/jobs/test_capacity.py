"""Tiers, virtual nodes, autoscaling and other tenants' pods, from the plan through to the bound pods."""

import json
from collections import Counter

from dispatcher.api import names
from dispatcher.controllers.jobs.resolver import RESOURCE_POLICY
from dispatcher.kube.resource import POD, PRIORITY_CLASS
from dispatcher.sandbox import Node
from dispatcher.sandbox.description import ZONE
from tests.jobs import GPU, batch, pytorch, template
from tests.waiting import eventually

EAST = f"{names.CLUSTER}=east"
ON_VIRTUAL = {"key": "virtual-kubelet.io/provider", "operator": "Exists"}


def east_has(user, *nodes):
    user.fleet.set_nodes("east", nodes)
    eventually(lambda: user.member_is("east", "Connected")["nodes"] == len(nodes))


def nodes_of(user, job):
    return Counter(pod["spec"]["nodeName"] for pod in user.pods(job, "east") if "nodeName" in pod["spec"])


def test_a_gang_fills_its_tiers_in_order_whoever_states_them(user):
    east_has(
        user,
        Node("paid", labels={"pool": "paid"}),
        Node("spot", 2, spot=True, labels={"pool": "spot"}),
        Node("cloud", 100, virtual=True),
    )
    tiers = [
        {"name": "paid", "nodeSelector": {"pool": "paid"}, "maxPods": 1},
        {"name": "spot", "nodeSelector": {"pool": "spot"}},
        {"name": "virtual", "nodeSelector": {"type": "virtual-kubelet"}, "tolerations": [ON_VIRTUAL]},
    ]
    job = user.submit(
        pytorch(workers=4, gpus=1, clusters=EAST, tiers=json.dumps(tiers), leader_off_spot="true")
    )

    user.reaches(job, "Running", attempt=1)
    assert nodes_of(user, job) == {"paid": 1, "spot": 2, "cloud": 2}
    assert user.node_of("east", "train-master-0") == "paid"

    units = [{"resource": "ecs", "nodeSelector": {"pool": "paid"}, "max": 1}, {"resource": "eci"}]
    user.create(
        RESOURCE_POLICY, "order", spec={"selector": {"app": "ack"}, "strategy": "prefer", "units": units}
    )
    manifest = batch(pods=3, clusters="no-member-yet")
    manifest["spec"]["template"]["metadata"]["labels"] = {"app": "ack"}
    job = user.submit(manifest)
    user.reaches(job, "Queued")
    user.edit(job, {"metadata": {"annotations": {f"{names.GROUP}/clusters": EAST}}})
    user.reaches(job, "Running", attempt=1)
    assert nodes_of(user, job) == {"paid": 1, "cloud": 2}


def test_a_zone_that_fails_to_provide_cannot_break_a_strict_spread(user):
    east_has(user, *(Node(f"zone-{zone}", 101, virtual=True, zone=zone) for zone in "abc"))
    user.fleet.set_stock("east", "c", False)
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"job-name": "batch"}}
    job = user.submit(
        batch(pods=6, clusters=EAST, pod={"tolerations": [ON_VIRTUAL], "topologySpreadConstraints": [spread]})
    )

    # The last of these is released only after the first wave's pods in a and b were seen running.
    eventually(lambda: nodes_of(user, job)["zone-c"] == 2)
    assert nodes_of(user, job) == {"zone-a": 1, "zone-b": 1, "zone-c": 2}
    assert not user.pods(job, "east", placeholders=True)

    user.fleet.set_stock("east", "c", True)
    user.reaches(job, "Running", attempt=1)
    assert set(nodes_of(user, job).values()) == {2}


def test_an_autoscaling_member_is_given_placeholders_that_wait_for_nodes(user):
    east_has(user, Node("small", 1))
    user.set_member("east", autoscaling={"timeoutSeconds": 120})
    job = user.submit(pytorch(workers=1, clusters=EAST))

    eventually(lambda: len(user.pods(job, "east", placeholders=True)) == 2)
    assert "must add nodes" in user.reaches(job, "Reserving").reason
    assert not user.job(job, "east")

    for name in ("new-1", "new-2"):
        user.fleet.add_node("east", Node(name))
    user.reaches(job, "Running", attempt=1)
    assert nodes_of(user, job) == {"new-1": 1, "new-2": 1}


def test_other_tenants_are_preempted_only_for_a_gang_that_then_fits(user, new_namespace):
    east, others = user.fleet.api("east"), new_namespace("east")
    east_has(user, Node("only", 7))
    east.create(POD, template("tenant", 7) | {"metadata": {"name": "tenant", "namespace": others}})
    eventually(lambda: user.member_is("east", "Connected")["free"][GPU] == "0")
    for cluster in ("hub", "east"):
        user.create(PRIORITY_CLASS, user.namespace, cluster, value=1000)
    urgent = {"priorityClassName": user.namespace}

    user.waits_for(user.submit(batch("too-big", pods=2, gpus=4, clusters=EAST, pod=urgent)), "east")
    assert "deletionTimestamp" not in east.get(POD, "tenant", others)["metadata"]

    status = user.reaches(
        user.submit(batch("fits", pods=2, gpus=3, clusters=EAST, pod=urgent)), "Running", attempt=1
    )
    assert status.placement.preempts
    assert not east.find(POD, "tenant", others)
