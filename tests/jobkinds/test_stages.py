"""Which roles wait for which, and which take over the room of an earlier one."""

import pytest

from jobkinds.devices import DeviceClaim
from jobkinds.gang import Gang, PodSet
from jobkinds.resources import Resources
from jobkinds.stages import at_peak, awaited_roles

GPU = "nvidia.com/gpu"
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def role(name, count, gpus, *awaits, spec=None, **traits):
    requests, template = Resources({GPU: gpus, "cpu": 1000 * max(gpus, 1)}), {"spec": spec or {}}
    return PodSet(name, count, requests, template, count, awaits_completion=awaits, **traits)


def test_a_role_awaits_all_that_the_roles_it_depends_on_await():
    found = awaited_roles({"data": {}, "node": {"data": True}, "launcher": {"node": False}, "other": {}})
    assert found == {"data": (), "node": ("data",), "launcher": ("data",), "other": ()}


@pytest.mark.parametrize(
    ("roles", "gpus"),
    [
        ([role("a", 1, 8), role("b", 1, 8)], 16),
        ([role("a", 1, 8), role("b", 1, 8, "a")], 8),
        ([role("a", 1, 8), role("b", 4, 8, "a"), role("c", 2, 8, "a", "b")], 32),
        ([role("a", 1, 8), role("b", 9, 1, "a")], 9),
        ([role("a", 1, 8), role("b", 1, 8, "a"), role("c", 1, 8, "a")], 16),
        ([role("a", 1, 8, spec=CLAIM), role("b", 1, 8, "a", spec=CLAIM)], 8),
        # The later pod is larger, might not suit the node, or wouldn't be there when the room falls free.
        ([role("a", 1, 1), role("b", 1, 8, "a")], 9),
        ([role("a", 1, 8), role("b", 1, 8, "a", spec={"nodeSelector": {"gpu": "H100"}})], 16),
        ([role("a", 1, 8), role("b", 1, 8, "a", spec=CLAIM)], 16),
        ([role("a", 1, 8), role("b", 1, 8, "a", spec={"containers": [{"ports": [{"hostPort": 80}]}]})], 16),
        ([role("a", 1, 8), role("b", 1, 8, "a", leader=True)], 16),
        ([role("a", 1, 8), role("b", 1, 8, "a", follows=True)], 16),
        ([role("a", 1, 8), role("b", 1, 8), role("c", 1, 8, "a", "b")], 24),
    ],
)
def test_the_room_for_a_gang(roles, gpus):
    peak = at_peak(Gang(tuple(roles)))
    assert peak.requests[GPU] == gpus
    assert [each.count + (each.inherits.pods if each.inherits else 0) for each in peak.podsets] == [
        each.count for each in roles
    ]


def test_a_pod_without_a_gpu_takes_no_room_on_a_node_that_has_them():
    assert at_peak(Gang((role("train", 1, 8), role("upload", 1, 0, "train")))).size == 2


@pytest.mark.parametrize(
    ("earlier", "later", "pods"), [("gpus", "gpus", 3), ("gpus", "nics", 5), ("", "gpus", 5)]
)
def test_devices_pass_to_one_later_pod_with_the_same_claims(earlier, later, pods):
    first, second = ({"claims": (DeviceClaim(name),)} if name else {} for name in (earlier, later))
    assert at_peak(Gang((role("a", 2, 8, **first), role("b", 3, 1, "a", **second)))).size == pods
