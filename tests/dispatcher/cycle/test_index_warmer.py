from dispatcher.cycle import Scheduler, workload_of
from dispatcher.planning.snapshot import node_index
from queues import QueueSpec
from queues.model import Admit, Wait
from tests.dispatcher.planning.builders import cluster, demand, node, role


def test_a_new_label_is_indexed_one_member_at_a_time_and_not_in_the_cycle(monkeypatch):
    members = {name: cluster(node(f"{name}-1", labels={"pool": "a"}), name=name) for name in ("east", "west")}
    scheduler, sortings = Scheduler(members), []
    scheduler.set_queues([QueueSpec("q")])
    list(scheduler.warm_indexes())
    sort = node_index.PoolIndex
    monkeypatch.setattr(node_index, "PoolIndex", lambda *by: sortings.append(by) or sort(*by))

    for age, (name, gpus) in enumerate({"fits": 8, "never": 16}.items()):
        scheduler.want(
            workload_of(demand(role(1, gpus, nodeSelector={"pool": "a"}), key=name), "q", age, None)
        )

    assert [len(sortings) for _ in scheduler.warm_indexes()] == [2, 4]
    assert [type(decision) for decision in scheduler.cycle(0)] == [Admit, Wait]
    assert len(sortings) == 4


def test_no_label_is_indexed_in_the_cycle_however_many_come_at_once(monkeypatch):
    labels = {f"label-{number}": "a" for number in range(14)}
    scheduler = Scheduler({"east": cluster(node("one", len(labels), labels=labels))})
    scheduler.set_queues([QueueSpec("q")])
    built, build, admitted = [], node_index.PoolIndex, []
    monkeypatch.setattr(node_index, "PoolIndex", lambda *by: built.append(by[0]) or build(*by))
    for age, key in enumerate(labels):
        scheduler.want(workload_of(demand(role(1, 1, nodeSelector={key: "a"}), key=key), "q", age))

    while scheduler.pending:
        list(scheduler.warm_indexes())
        built.clear()
        admitted += [each.key for each in scheduler.cycle(0) if isinstance(each, Admit)]
        assert built == []

    assert admitted == list(labels)


def test_a_caller_that_warms_nothing_still_gets_every_decision():
    labels = {f"label-{number}": "a" for number in range(8)}
    scheduler = Scheduler({"east": cluster(node("one", labels=labels))})
    scheduler.set_queues([QueueSpec("q")])
    for age, key in enumerate(labels):
        scheduler.want(workload_of(demand(role(1, 1, nodeSelector={key: "a"}), key=key), "q", age))

    assert [each.key for _ in labels for each in scheduler.cycle(0)] == list(labels)
