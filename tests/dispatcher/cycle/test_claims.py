"""The admission cycle, for jobs that claim devices."""

from dispatcher.cycle import Scheduler, workload_of
from queues import QueueSpec, ResourceFlavor
from queues.model import Admit
from tests.devices import option, resource_slice
from tests.dispatcher.planning.builders import GPU, layout, node
from tests.dispatcher.planning.devices.builders import claimant, member_with


def test_claimed_gpus_count_against_a_flavor_and_are_kept_off_one_that_is_spent():
    nodes = [node(name, 0, labels={"model": "rare"} if name in "ab" else {}) for name in "abc"]
    scheduler = Scheduler({"east": member_with(*nodes, *map(resource_slice, "abc"))})
    rare = ResourceFlavor("rare", GPU, {"model": "rare"})
    scheduler.set_queues([QueueSpec("team", limit={"rare": 8}, flavors=(rare,))])
    for created in range(3):
        scheduler.want(workload_of(claimant(1, option(8), key=f"job-{created}"), "team", created))

    plans = []
    while scheduler.pending:
        list(scheduler.warm_indexes())
        plans += [each.plan for each in scheduler.cycle(10) if isinstance(each, Admit)]

    usage = scheduler.report()["team"].usage
    assert (list(map(layout, plans)), usage["rare"], usage[GPU]) == ([{"a": 1}, {"c": 1}], 8, 16)
    [role] = scheduler.confined(plans[1], "team").roles
    assert not role.node_rule.matches("b", {"model": "rare"})
