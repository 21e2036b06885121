from dataclasses import replace

import pytest

from dispatcher.planning.snapshot.records import NodeRecord
from jobkinds.devices import CHANNEL_CLASS
from tests.devices import (
    DRIVER,
    OWN,
    allocated,
    claim_template,
    claiming,
    compute_domain,
    device,
    device_class,
    option,
    resource_claim,
    resource_slice,
)
from tests.dispatcher.planning.builders import GPU, apart, demand, layout, node, ours, plan_on, role, thing
from tests.dispatcher.planning.devices.builders import (
    add,
    claimant,
    member_with,
    record,
    taken,
    with_templates,
)

A100 = [device(f"gpu-{n}", "40Gi", productName="NVIDIA A100") for n in range(8)]
MIG = [device(f"mig-{n}", "5Gi", type="mig", parentUUID=f"GPU-{n // 3}") for n in range(6)]
MIG_CLASS = device_class("mig.nvidia.com", f"device.driver == '{DRIVER}' && {OWN}.type == 'mig'")
NIC_CLASS = device_class("rdma.example.com", "device.driver == 'rdma.example.com'")
BIG = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('80Gi')) >= 0"
TAINT = {"key": "broken", "effect": "NoSchedule"}


def nics(on, count=2, **more):
    devices = [device(f"nic-{n}", pci__root=f"r{n}") for n in range(count)]
    return resource_slice(on, devices, driver="rdma.example.com", **more)


def placed(job, member, **options):
    found = plan_on(job, member, 0, **options)
    return layout(found) if hasattr(found, "roles") else (found.code, found.permanent)


def charge(job, member):
    return {name: amount for name, amount in plan_on(job, member, 0).requests.items() if "/" in name}


LATER, NEVER = ("NoDevices", False), ("NoDevices", True)


@pytest.mark.parametrize(
    ("job", "objects", "expected"),
    [
        (claimant(2, option(8)), [resource_slice("a"), resource_slice("b")], {"a": 1, "b": 1}),
        (claimant(1, option(9)), [resource_slice("a"), resource_slice("b")], NEVER),
        (claimant(2, option(4, BIG)), [resource_slice("a", A100), resource_slice("b")], {"b": 2}),
        (claimant(1, option(1)), [resource_slice("a", MIG)], NEVER),
        (claimant(1, option(8)), [resource_slice("a"), taken("a", [3])], LATER),
        (claimant(1, option(8)), [resource_slice("a"), taken("a", [3], adminAccess=True)], {"a": 1}),
        # The fullest node that will do, although its pods ask for nothing else.
        (claimant(1, option(2), cpu=0), [*map(resource_slice, "abc"), taken("b", range(5))], {"b": 1}),
        (claimant(1, option("All")), [resource_slice("a"), taken("a", [0])], LATER),
        (claimant(1, option("All")), [*map(resource_slice, "ab"), taken("a", [0])], {"b": 1}),
        (claimant(2, [option(8, BIG), option(4)]), [resource_slice("a", A100)], {"a": 2}),
        # Only a pool's latest generation counts, and only once all of it is there.
        (
            claimant(1, option(8)),
            [resource_slice("a"), resource_slice("a", 4, name="new", generation=2)],
            NEVER,
        ),
        (claimant(1, option(1)), [resource_slice("a", of=2)], NEVER),
        (
            claimant(1, option(14)),
            [
                resource_slice("a", of=2),
                resource_slice("a", [d | {"name": d["name"] + "x"} for d in A100], name="rest", of=2),
            ],
            {"a": 1},
        ),
        (claimant(1, option(1)), [resource_slice("a", [device("x", fields={"taints": [TAINT]})])], NEVER),
        (
            claimant(1, option(1, tolerations=[{"key": "broken", "operator": "Exists"}])),
            [resource_slice("a", [device("x", fields={"taints": [TAINT]})])],
            {"a": 1},
        ),
        (
            claimant(1, option(1)),
            [resource_slice("a", [device("x", fields={"consumesCounters": [{}]})])],
            NEVER,
        ),
        (
            claimant(2, option(1), labels={"app": "a"}, affinity=apart("kubernetes.io/hostname", app="a")),
            [resource_slice("a"), resource_slice("b", 0), resource_slice("c")],
            {"a": 1, "c": 1},
        ),
    ],
)
def test_pods_go_where_free_devices_match_the_class_and_the_request(job, objects, expected):
    assert placed(job, member_with(*objects)) == expected


@pytest.mark.parametrize(("pods", "each", "expected"), [(2, 3, {"a": 2}), (3, 2, NEVER), (1, 4, NEVER)])
def test_a_constraint_keeps_a_claims_devices_alike(pods, each, expected):
    same_gpu = [{"matchAttribute": f"{DRIVER}/parentUUID"}]
    job = claimant(pods, option(each, of="mig.nvidia.com"), constraints=same_gpu)
    assert placed(job, member_with(MIG_CLASS, resource_slice("a", MIG))) == expected


def test_a_constraint_spans_drivers_and_binds_only_the_requests_that_it_names():
    gpus = [device(f"gpu-{n}", pci__root=root) for n, root in enumerate(("r7", "r7", "r1"))]
    member = member_with(NIC_CLASS, resource_slice("a", gpus), nics("a"))

    def job(count, **rule):
        requests = option(count), option(1, of="rdma.example.com")
        return claimant(1, *requests, constraints=[{"matchAttribute": "pci.com/root", **rule}])

    assert [placed(each, member) for each in (job(1), job(2))] == [{"a": 1}, NEVER]
    assert placed(job(2, requests=["r0"]), member) == {"a": 1}


def test_devices_on_a_network_serve_the_nodes_that_reach_them_and_are_given_once():
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]}
    nodes = [node(name, 0, cpu=1, labels={} if name == "a" else {"rack": "1"}) for name in "abcd"]
    member = member_with(*nodes, NIC_CLASS, nics(None, pool="fabric", nodeSelector=rack))
    jobs = [claimant(pods, option(1, of="rdma.example.com")) for pods in (2, 3)]
    assert [placed(job, member) for job in jobs] == [{"b": 1, "c": 1}, ("NoDevices", True)]


def test_roles_that_compete_for_devices_are_packed_together():
    job = demand(role(1, name="Any", **claiming("any")), role(1, name="Big", **claiming("big")))
    job = with_templates(job, claim_template("any", option(8)), claim_template("big", option(8, BIG)))
    found = plan_on(job, member_with(resource_slice("a"), resource_slice("b", A100)), 0)
    assert (layout(found, "Big"), layout(found, "Any")) == ({"a": 1}, {"b": 1})


def test_an_ordinary_request_gets_no_device_of_a_slice_and_is_told_how_to():
    obstacle = plan_on(demand(role(gpu=1)), member_with(resource_slice("a")), 0)
    assert (obstacle.permanent, "by a resource claim" in obstacle.remedy) == (True, True)


def test_the_obstacle_gives_the_numbers():
    member = member_with(*map(resource_slice, "ab"), taken("a", [0, 1]), taken("b", [0], pod="other"))
    assert plan_on(claimant(2, option(7)), member, 0).message == (
        "the nodes have devices for 1 of 2 Worker pods; "
        "each claims 7 of gpu.nvidia.com, of which 13 that match are free, at most 7 on a node"
    )


@pytest.mark.parametrize(
    ("requests", "mapping", "expected"),
    [
        ([option(3)], {}, {GPU: 6}),
        ([option(1), option(2)], {}, {GPU: 6}),
        ([option("All")], {}, {GPU: 16}),
        ([[option(1, BIG), option(2)]], {}, {GPU: 4}),
        ([option(1, of="mig.nvidia.com")], {}, {GPU: 2}),
        ([option(1, of="mig.nvidia.com")], {"mig.nvidia.com": "nvidia.com/mig"}, {"nvidia.com/mig": 2}),
        ([option(1, of="other-name")], {}, {GPU: 2}),
        ([option(1, of="rdma.example.com")], {}, {"rdma.example.com.deviceclass.resource.k8s.io/devices": 2}),
        ([option(1, of="rdma.example.com")], {"rdma.example.com": "example.com/nic"}, {"example.com/nic": 2}),
        ([option(1, of="extended")], {}, {"example.com/link": 2}),
    ],
)
def test_two_pods_are_charged_for_what_they_could_be_given(requests, mapping, expected):
    classes = [
        device_class("other-name"),
        device_class(
            "extended", "device.driver == 'rdma.example.com'", extendedResourceName="example.com/link"
        ),
    ]
    slices = resource_slice("a"), resource_slice("b", 4), resource_slice("c", MIG), nics("c")
    member = member_with(MIG_CLASS, NIC_CLASS, *classes, *slices)
    member.objects.devices.mapping = {**member.objects.devices.mapping, **mapping}
    assert charge(claimant(2, *requests), member) == expected


@pytest.mark.parametrize(
    ("job", "code", "words"),
    [
        (claimant(1, option(1, of="tpu")), "MissingDeviceClass", "no DeviceClass tpu"),
        (claimant(1, [option(1), option(1, of="tpu")]), "MissingDeviceClass", "no DeviceClass tpu"),
        (claimant(1, option(1, adminAccess=True)), "UnjudgedClaim", "admin access"),
        (claimant(1, option(1, capacity={"requests": {"memory": "1Gi"}})), "UnjudgedClaim", "a share"),
        (claimant(1, option(2), constraints=[{"distinctAttribute": "a/b"}]), "UnjudgedClaim", "distinctAttr"),
        (claimant(1, option(1, f"{OWN}.brand == 'x'")), "UnjudgedClaim", "has no 'brand'"),
        (
            claimant(1, *[option()] * 25, constraints=[{"matchAttribute": "a/b"}] * 3),
            "UnjudgedClaim",
            "past 96",
        ),
        (claimant(1, option("All", "false")), "UnjudgedClaim", "how many"),
        (claimant(1, option(1, of="rdma.example.com")), "UnjudgedClaim", "charged as"),
        (with_templates(demand(role(**claiming("gone")))), "MissingDependency", "neither here nor"),
        (with_templates(demand(role(**claiming(shared=["gone"])))), "MissingClaim", "default/gone"),
    ],
)
def test_what_cannot_be_judged_is_an_obstacle_even_where_nodes_could_be_added(job, code, words):
    member = member_with(NIC_CLASS, resource_slice("a"), autoscaling=True)
    obstacle = plan_on(job, member, 0, last_resorts=True)
    assert (obstacle.code, obstacle.permanent, words in obstacle.message) == (code, True, True)


def test_a_selector_that_tells_too_many_devices_apart_is_refused_and_others_are_not():
    member = member_with(*(resource_slice(f"n{n}") for n in range(500)))
    by_uuid = claimant(1, option(1, f"{OWN}.uuid == 'GPU-n3-3'"))
    assert "too long" in plan_on(by_uuid, member, 0).message
    assert placed(claimant(1, option(8, BIG)), member) == {"n0": 1}
    assert placed(by_uuid, member_with(*(resource_slice(f"n{n}") for n in range(50)))) == {"n3": 1}


def test_a_members_own_template_serves_if_the_hub_has_none_or_an_equal_one():
    member = member_with(resource_slice("a"), claim_template("gpus", option(4)))
    assert charge(with_templates(demand(role(2, **claiming("gpus")))), member) == {GPU: 8}
    assert placed(claimant(2, option(4, allocationMode="ExactCount")), member) == {"a": 2}
    assert placed(claimant(2, option(1)), member) == ("DependencyConflict", True)


def test_each_pod_of_a_compute_domain_needs_a_channel():
    channels = [resource_slice(on, [device("channel-0")], driver="compute-domain.nvidia.com") for on in "ab"]
    member = member_with(
        device_class(CHANNEL_CLASS, "device.driver == 'compute-domain.nvidia.com'"), *channels
    )
    job = with_templates(demand(role(2, **claiming("channel"))), compute_domain("nvlink", "channel"))
    assert placed(job, member) == {"a": 1, "b": 1}
    assert GPU not in charge(job, member)


def test_a_shared_claim_is_charged_once_and_brings_its_pods_to_one_node():
    claim = resource_claim("eight", option(8))
    job = with_templates(demand(*(role(2, cpu=8, name=name, **claiming(shared=["eight"])) for name in "AB")))
    member = member_with(claim, *map(resource_slice, "abc"), taken("b", [0]))
    member.set_node(NodeRecord.from_manifest(node("a", 0, cpu=24)))

    found = plan_on(job, member, 0)
    assert (layout(found), found.requests[GPU], found.by_node["c"][GPU]) == ({"c": 4}, 8, 8)

    member.assume(job.placement, job, found)
    assert placed(claimant(2, option(8), key="other"), member) == LATER
    assert placed(replace(job, key="twin"), member) == {"c": 4}
    member.forget(job.placement)

    add(member, allocated(claim, "b", range(1, 8), pods=["somebody"], of_a_pod=False))
    assert placed(job, member) == {"b": 4}


def test_planned_devices_count_once_from_the_plan_until_the_pod_is_gone():
    member, job = member_with(resource_slice("a")), claimant(1, option(3))
    found = plan_on(job, member, 0)

    def free():
        return next(
            n for n in range(8, 0, -1) if placed(claimant(1, option(n), key="next"), member) == {"a": 1}
        )

    member.assume(job.placement, job, found)
    assert free() == 5
    for name, devices in (("placeholder", range(3)), ("pod", range(4, 7))):
        pod, claim = ours(name, "a", 0, placeholder=name == "placeholder"), record(taken("a", devices, name))
        member.set_pod(pod)
        assert free() == 5
        member.update_devices(None, claim)
        assert free() == 5
        assert placed(claimant(1, option(8), key="next"), member, ending=["job"]) == {"a": 1}
        assert member.update_devices(claim, None)
        assert free() == 5
        member.remove_pod(pod)
    member.forget(job.placement)
    assert free() == 8


def test_a_job_that_was_refused_while_devices_counted_twice_is_woken():
    member, job = member_with(resource_slice("a")), claimant(1, option(4))
    member.assume(job.placement, job, plan_on(job, member, 0))
    assert not member.update_devices(None, record(taken("a", range(4), "pod")))
    assert placed(claimant(1, option(4), key="next"), member) == LATER

    assert member.set_pod(ours("pod", "a", 0))
    assert placed(claimant(1, option(4), key="next"), member) == {"a": 1}


def test_totals_follow_slices_claims_and_nodes_and_count_no_gpu_twice():
    member = member_with(*map(resource_slice, "ab"), claim := taken("a", range(3)))

    def totals():
        return member.capacity[GPU], member.free[GPU]

    assert totals() == (16, 13)
    assert [(use.devices[GPU], use.used[GPU]) for use in member.usage()] == [(8, 3), (8, 0)]
    member.set_node(NodeRecord.from_manifest(node("b", 8)))
    assert totals() == (16, 13)
    member.update_devices(record(claim), None)
    assert totals() == (16, 16)
    member.set_node(NodeRecord.from_manifest(node("a", 0, unschedulable=True)))
    assert totals() == (8, 8)
    member.set_node(NodeRecord.from_manifest(node("a", 0)))
    member.update_devices(record(resource_slice("a")), record(resource_slice("a", 7, generation=2)))
    assert totals() == (15, 15)


def test_a_members_resource_quota_counts_claimed_devices():
    hard = {f"{DRIVER}.deviceclass.resource.k8s.io/devices": "6"}
    member = member_with(resource_slice("a"), thing("ResourceQuota", "gpus", "default", spec={"hard": hard}))
    assert [placed(claimant(2, option(n)), member) for n in (3, 4)] == [{"a": 2}, ("MemberQuota", True)]
