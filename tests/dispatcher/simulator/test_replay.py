import pytest

from dispatcher.simulator.fleet import GPU, NodeGroup, SimulatedFleet, SimulatedMember, sized_for
from dispatcher.simulator.replay import Conditions, PolicyName, Replay
from dispatcher.simulator.results import gpus_in_use, summarise
from dispatcher.simulator.trace import TraceJob
from queues import QueueSpec


def fleet_of(nodes, *queues, spot=False):
    return SimulatedFleet((SimulatedMember(name="east", nodes=(NodeGroup(count=nodes, spot=spot),)),), queues)


def job(submitted, duration, gpus, **rest):
    return TraceJob(f"at-{submitted}", submitted, duration, gpus, -(-gpus // 8), **rest)


@pytest.mark.parametrize(
    ("policy", "starts"),
    [
        (PolicyName.FIFO, [0, 100, 200, 200]),
        (PolicyName.SKIP_AHEAD, [0, 502, 2, 3]),
        (PolicyName.DISPATCHER, [0, 100, 200, 3]),
    ],
)
def test_what_each_policy_lets_past_a_blocked_gang(policy, starts):
    jobs = [
        job(0, 100, 8, expected_seconds=100),
        job(1, 100, 16),
        job(2, 500, 4),
        job(3, 50, 4, expected_seconds=50),
    ]
    assert [run.spells[0][0] for run in Replay(jobs, fleet_of(2), policy).run()] == starts


def test_a_job_sent_by_totals_waits_on_its_member_for_whole_nodes():
    jobs = [job(0, 100, 5), job(1, 200, 5), job(2, 10, 6)]
    assert Replay(jobs, fleet_of(2), PolicyName.SKIP_AHEAD).run()[2].spells == [(100, 110)]


@pytest.mark.parametrize("policy", PolicyName)
def test_a_job_that_can_never_run_is_reported_and_blocks_nobody(policy):
    figures = summarise(policy, Replay([job(0, 10, 64), job(1, 10, 8)], fleet_of(2), policy).run(), 16)
    assert [(left.jobs, left.example) for left in figures.unfinished] == [(1, "at-0")]
    assert (figures.waits.jobs, figures.waits.mean) == (1, 0)


def test_a_preempted_job_loses_the_work_since_its_checkpoint():
    fleet = fleet_of(1, QueueSpec("owner", guaranteed={GPU: 8}))
    jobs = [job(0, 7200, 8), job(2670, 1000, 8, queue="owner")]
    runs = Replay(jobs, fleet, PolicyName.DISPATCHER).run()
    assert [run.spells for run in runs] == [[(0, 2700), (3700, 9100)], [(2700, 3700)]]
    figures = summarise("", runs, 8)
    assert (figures.preemptions, figures.gpu_hours_lost, figures.utilisation) == (1, 2, 1)
    assert (figures.queues["owner"].waits.mean, figures.queues["default"].waits.mean) == (30, 1000)


@pytest.mark.parametrize("policy", PolicyName)
def test_under_reclaims_all_time_held_is_work_done_or_work_lost(policy):
    jobs = [job(number * 900, 9000, (1, 8, 16)[number % 3]) for number in range(15)]

    def replay():
        return Replay(jobs, fleet_of(4, spot=True), policy, Conditions(node_life_seconds=20_000)).run()

    runs = replay()
    assert sum(run.reclaims for run in runs) > 3
    for run in runs:
        assert sum(end - start for start, end in run.spells) == pytest.approx(run.job.duration + run.lost)
    assert max(used for _, used in gpus_in_use(runs)) <= 32
    assert [run.spells for run in replay()] == [run.spells for run in runs]


def test_a_job_that_is_always_reclaimed_gives_up():
    conditions = Conditions(node_life_seconds=60, checkpoint_seconds=0)
    [run] = Replay([job(0, 1e6, 8)], fleet_of(1, spot=True), PolicyName.DISPATCHER, conditions).run()
    assert (run.finished, run.reclaims, run.obstacles[0].code) == (False, 21, "TooManyFailovers")


@pytest.mark.parametrize(("largest", "nodes"), [(8, [4, 3, 2, 1]), (48, [6, 2, 1, 1])])
def test_a_fleet_is_sized_for_the_load_and_the_largest_job(largest, nodes):
    members = sized_for([job(0, 5000, 8), job(1000, 0, largest)], load=0.5)
    assert [member.nodes[0].count for member in members] == nodes
