import random
from dataclasses import replace

import pytest

from dispatcher.lifecycle.actions import CreatePlaceholder, DeletePod, Nominate, Release
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.observe.pods import JobPod, PodStage
from dispatcher.lifecycle.observe.snapshot import JobOnMember
from dispatcher.lifecycle.reservation.node_locks import LONGEST_WAIT, NodeLocks

POD = JobPod("pod", "ns", "uid", "job", 1, "role", PodStage.GATED)


def phase(name, *nodes):
    """What a gang on these nodes shows, and asks for, at that point of its start."""
    nominated = [replace(POD, target=node) for node in nodes]
    held = [replace(POD, stage=PodStage.BOUND, placeholder=True, node=node) for node in nodes]
    unbound = [replace(pod, stage=PodStage.UNBOUND) for pod in nominated]
    pods, actions = {
        "hold": ([], [CreatePlaceholder(None, "hold", None, node) for node in nodes]),
        "held": (held, []),
        "nominate": (held, [Nominate(POD, node) for node in nodes]),
        "vacate": (held + nominated, [DeletePod(pod, force=True) for pod in held]),
        "release": (nominated, [Release(pod, pod.target) for pod in nominated]),
        "unbound": (unbound, []),
        "refused": ([replace(pod, pending_reason="no room") for pod in unbound], []),
        "bound": ([], []),
    }[name]
    return actions, JobOnMember(pods=pods)


def goes(locks, job, name, *nodes, now=0):
    actions, site = phase(name, *nodes)
    return locks.admitted(job, actions, site, Deadlines(now)) == actions


@pytest.mark.parametrize(
    ("neighbour", "waiting"),
    [
        ("hold", {"nominate"}),
        ("held", set()),
        ("nominate", {"hold", "release"}),
        ("vacate", {"hold", "release"}),
        ("release", {"nominate"}),
        ("unbound", {"nominate"}),
        ("refused", set()),
    ],
)
@pytest.mark.parametrize("own", ["hold", "nominate", "vacate", "release"])
def test_what_waits_for_a_neighbour(neighbour, waiting, own):
    locks = NodeLocks([].append)
    assert goes(locks, "a", neighbour, "n1")

    assert goes(locks, "elsewhere", own, "n2")
    assert goes(locks, "b", own, "n1", "n3") == (own not in waiting)


def test_a_neighbour_that_waits_for_a_dry_run_holds_nobody_up():
    locks = NodeLocks((woken := []).append)
    assert goes(locks, "a", "hold", "n1") and not goes(locks, "b", "nominate", "n1")

    locks.admitted("a", [], JobOnMember(busy=True, asking=True), Deadlines(0))

    assert woken == ["b"] and goes(locks, "b", "nominate", "n1")


def test_a_stuck_neighbour_holds_a_gang_up_only_briefly():
    locks = NodeLocks([].append)
    goes(locks, "a", "unbound", "n1")

    assert [goes(locks, "b", "nominate", "n1", now=now) for now in (0, 1, LONGEST_WAIT)] == [
        False,
        False,
        True,
    ]
    assert goes(locks, "c", "nominate", "n1", now=60)


@pytest.mark.parametrize("seed", range(30))
def test_gangs_that_step_only_when_called_all_start_and_never_collide(seed):
    chance, locks = random.Random(seed), NodeLocks((requeued := []).append)
    nodes = {job: chance.sample(["n1", "n2", "n3"], chance.randint(1, 2)) for job in "abcdef"}
    ahead = {
        job: ["hold", "unbound", "held", "nominate", "vacate", "release", "unbound", "bound"] for job in nodes
    }
    done, due = dict.fromkeys(nodes, "bound"), set(nodes)

    def occupied(*phases):
        return {node for job in nodes if done[job] in phases for node in nodes[job]}

    while due:
        due.remove(job := chance.choice(sorted(due)))
        passed = goes(locks, job, ahead[job][0], *nodes[job])
        done[job] = ahead[job].pop(0) if passed else "waiting"
        due |= {*requeued, *([job] if passed and ahead[job] else [])}
        requeued.clear()
        assert not occupied("nominate", "vacate") & occupied("hold", "release", "unbound")

    assert not any(ahead.values())
