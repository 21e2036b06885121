from dispatcher.planning.nodefit.fit import fit_pod
from tests.dispatcher.planning.builders import GPU, cluster, demand, layout, node, plan_on, role

AS_ON_GKE = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
FOR_GPUS = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}


def test_pods_tolerate_the_taint_of_each_extended_resource_that_they_ask_for_and_no_other():
    east = cluster(node("gpu", taints=AS_ON_GKE), node("cpu", gpu=0))
    job = demand(role(name="Launcher"), role(2, 4), role(0, 1, name="Later"))
    found = plan_on(job, east, 0)
    assert (layout(found, "Launcher"), layout(found, "Worker")) == ({"cpu": 1}, {"gpu": 2})
    assert [each.tolerations for each in found.roles] == [(), (FOR_GPUS,), (FOR_GPUS,)]
    assert layout(fit_pod(demand(role(1, 1)), east, (), replaces=False)) == {"gpu": 1}

    evicting = cluster(node("gpu", taints=[{"key": GPU, "effect": "NoExecute"}]))
    assert plan_on(demand(role(1, 1)), evicting, 0).code == "NodeTaints"


def test_a_members_own_gang_mode_makes_every_job_fall_back():
    east = cluster(node("n"))
    assert plan_on(demand(role()), east, 0).mode == "Reserve"
    east.unholdable = "it says so"
    found = plan_on(demand(role()), east, 0)
    assert (found.mode, found.fallback) == ("Check", "it says so")
