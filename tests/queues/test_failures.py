"""An error in the work for one job sets that job aside, and no other."""

import random
from dataclasses import replace

import pytest

from dispatcher.planning.plugins import Plugin
from tests.queues.scenario import GPU, Scenario, queue
from tests.queues.test_properties import use


def tolerant(*queues, **members):
    fleet = Scenario(*queues, **members)
    fleet.failed = []
    return fleet


def failing(when):
    def check(choice, cluster):
        if when(choice.demand.name):
            raise RuntimeError("about other/secret")

    return (Plugin("failing", check),)


@pytest.mark.parametrize("strict", [False, True])
def test_the_job_waits_with_a_reason_and_those_like_it_run(strict):
    fleet, plugins = tolerant(queue("q", strict_order=strict), east=2), failing(lambda name: name == "j0")
    for number in range(3):
        fleet.add(f"j{number}", 8, plugins=plugins)
    fleet.settle()

    assert (fleet.failed, fleet.codes("j0"), fleet.started) == (["j0"], ["PlanningFailed"], ["j1", "j2"])
    assert fleet.position_of("j0").obstacles == fleet.reasons["j0"]
    assert "secret" not in repr(fleet.reasons)


def test_it_is_planned_again_when_it_is_wanted_afresh():
    broken = {"job"}
    fleet = tolerant(east=1)
    fleet.submit("job", 8, plugins=failing(broken.__contains__))
    broken.clear()
    fleet.want(fleet.submitted["job"])
    fleet.settle()
    assert fleet.started == ["job"]


def test_a_job_that_cannot_be_read_gets_a_reason_too():
    fleet = tolerant(east=1)
    fleet.submit("unreadable", 8, plugins=(Plugin("odd", labels=(1, "a")),))
    fleet.submit("healthy", 8)
    assert (fleet.codes("unreadable"), fleet.started) == (["PlanningFailed"], ["healthy"])


def test_a_claimant_that_begins_to_fail_gives_up_its_claim():
    broken = set()
    fleet = tolerant(east=2)
    fleet.fill("old", 2, 8)
    fleet.submit("gang", 16, plugins=failing(broken.__contains__))
    fleet.submit("small", 8)
    broken.add("gang")

    assert [each.code for each in fleet.position_of("gang").obstacles] == ["PlanningFailed"]
    fleet.finish("old0")

    assert (fleet.codes("gang"), fleet.started[-1]) == (["PlanningFailed"], "small")


@pytest.mark.parametrize("seed", range(25))
def test_the_charges_add_up_whichever_fit_fails(seed):
    chance, trouble = random.Random(seed), {"rate": 0.15}
    plugins = failing(lambda name: name.startswith("bad") and chance.random() < trouble["rate"])
    queues = queue("top", limit=32), queue("a", "top", 16), queue("b", "top", 8), queue("c", limit=16)
    fleet = tolerant(*queues, east=["h100"] * 3, west=["a100"] * 2)
    for number in range(40):
        if fleet.running and chance.random() < 0.3:
            fleet.stop_victims() if fleet.stopping else fleet.finish(chance.choice(list(fleet.running)))
        elif chance.random() < 0.1:
            fleet.restart()
        else:
            bad, size = chance.random() < 0.5, chance.choice([2, 8, 8, 16])
            traits = {"priority": chance.choice([0, 0, 5]), "plugins": plugins if bad else ()}
            fleet.submit(f"{'bad' if bad else 'good'}{number}", size, chance.choice("abc"), **traits)
        for spec in queues:
            assert fleet.used(spec.name) == use(fleet, spec.name)[GPU] <= spec.limit.get(GPU, 32)
        assert all(fleet.reasons[key] for key in fleet.waiting)
    while fleet.running:
        fleet.finish(next(iter(fleet.running)))

    assert fleet.failed
    assert all(key.startswith("bad") for key in [*fleet.failed, *fleet.waiting])
    assert sum(cluster.free[GPU] for cluster in fleet.clusters.values()) == 40
    trouble["rate"] = 0
    for pending in list(fleet.waiting.values()):
        fleet.want(replace(pending))
    fleet.settle()
    while fleet.running:
        fleet.finish(next(iter(fleet.running)))
    assert fleet.waiting == {}
