import pytest

from dispatcher.api.enums import GangMode
from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.demand import Need
from dispatcher.planning.model.plan import Plan
from dispatcher.planning.model.podrules import HOSTNAME
from dispatcher.planning.plugins import Plugin
from dispatcher.planning.snapshot.cluster import ExistingObject
from dispatcher.planning.snapshot.records import PodRecord
from jobkinds.kind import Reference
from tests.dispatcher.planning.builders import apart, cluster, demand, near, node, pod, role


def job(name, count=2, gpu=1, rules=apart, **rest):
    labels = {"job-name": name, "run": f"run-of-{name}"}
    podset = role(count, gpu, labels=labels, affinity=rules(HOSTNAME, **{"job-name": name}))
    needs = (Need(Reference("ConfigMap", f"{name}-settings"), "digest"),)
    return demand(podset, key=f"uid-{name}", name=name, **{"labels": labels, "needs": needs, **rest})


def test_a_scheduling_key_ignores_names_and_labels_that_only_tell_jobs_apart():
    assert job("one").scheduling_key == job("two").scheduling_key


@pytest.mark.parametrize(
    "change",
    [
        {"count": 3},
        {"gpu": 2},
        {"rules": near},
        {"namespace": "other"},
        {"mode": GangMode.CHECK},
        {"together": "rack"},
        {"labels": {"kueue.x-k8s.io/queue-name": "q"}},
        {"needs": (Need(Reference("Secret", "only-on-members")),)},
    ],
)
def test_a_scheduling_key_keeps_whatever_matters(change):
    assert job("one", **change).scheduling_key != job("one").scheduling_key


def test_a_scheduling_key_keeps_the_labels_that_a_plug_in_reads():
    plugins = (Plugin("by-run", labels=("run",)),)
    assert job("one", plugins=plugins).scheduling_key != job("two", plugins=plugins).scheduling_key


@pytest.mark.parametrize(
    "rival", [{"affinity": apart(HOSTNAME, run="run-of-one")}, {"labels": {"job-name": "one"}}]
)
def test_a_refusal_that_hangs_on_one_job_is_not_held_against_its_scheduling_key(rival):
    east = cluster(node("n1"), node("n2"), pod("rival", "n1", **rival))
    assert plan(job("one"), [east], 0).obstacles[0].personal
    assert isinstance(plan(job("two"), [east], 0), Plan)


def test_a_name_clash_is_personal_and_a_lack_of_room_is_not():
    east = cluster(
        node("n1"), kinds={"batch/v1/Job"}, inventory={("Job", "default", "one"): ExistingObject(False)}
    )
    assert plan(job("one", kind="batch/v1/Job"), [east], 0).obstacles[0].personal
    assert not plan(job("two", kind="batch/v1/Job"), [east], 0).obstacles[0].personal


def test_a_shared_answer_names_no_other_job():
    east = cluster(node("n1"))
    plan(job("alpha"), [east], 0)
    east.set_pod(PodRecord.from_manifest(pod("tenant", "n1")))
    assert "alpha" not in plan(job("beta"), [east], 0).obstacles[0].message


def test_a_broken_rule_is_an_obstacle():
    broken = demand(role(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}))
    [obstacle] = plan(broken, [cluster(node("n1"))], 0).obstacles
    assert broken.scheduling_key and obstacle.permanent and "topologyKey" in obstacle.message
