import pytest

from dispatcher.api.enums import GangMode
from dispatcher.cycle import Scheduler, workload_of
from queues import QueueSpec
from tests.dispatcher.planning.builders import cluster, demand, node, role


def admitted(job, member, **options):
    scheduler = Scheduler({member.name: member}, **options)
    scheduler.set_queues([QueueSpec("q")])
    scheduler.want(workload_of(job, "q", 0))
    [decision] = scheduler.cycle(0)
    return decision.plan


@pytest.mark.parametrize(
    ("podset", "machine", "mode", "shared"),
    [
        (role(4, 1), node("n1"), GangMode.RESERVE, True),
        (role(4, 1), node("n1", pods=36), GangMode.RESERVE, True),
        (role(4, 1), node("n1", pods=35), GangMode.RESERVE, False),
        (role(1, 1), node("n1"), GangMode.RESERVE, False),
        (role(4, 1, follows=True), node("n1"), GangMode.RESERVE, False),
        (role(4, 1), node("n1"), GangMode.CHECK, False),
    ],
)
def test_pods_share_a_placeholder_only_where_it_holds_as_well(podset, machine, mode, shared):
    assert admitted(demand(podset, mode=mode), cluster(machine)).roles[0].slots[0].shared == shared


def test_every_role_on_the_node_counts_against_its_spare_pod_slots():
    found = admitted(demand(role(4, 1), role(1, 1, name="Master")), cluster(node("n1", pods=36)))
    assert not any(slot.shared for each in found.roles for slot in each.slots)


def test_sharing_can_be_turned_off():
    found = admitted(demand(role(4, 1)), cluster(node("n1")), share_placeholders=False)
    assert not found.roles[0].slots[0].shared
