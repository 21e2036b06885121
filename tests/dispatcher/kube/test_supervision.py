import asyncio
from contextlib import suppress

import pytest

from dispatcher.kube import supervision
from dispatcher.kube.health import Health, Scope, current_health, report_to
from dispatcher.kube.supervision import Tasks, isolated, supervise, supervise_all
from tests.waiting import soon


def watched():
    report_to(health := Health("east"))
    health.on_failure.append((counted := []).append)
    return health, counted


async def stop(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("error", [KeyError("x"), RecursionError(), asyncio.CancelledError()])
async def test_a_task_that_raises_is_logged_counted_and_restarted_alone(error, caplog):
    (health, counted), starts = watched(), []

    async def run(name, failures):
        starts.append(name)
        if starts.count(name) <= failures:
            raise error
        await asyncio.Future()

    tasks = {"the flaky": lambda: run("flaky", 2), "the steady": lambda: run("steady", 0)}
    running = asyncio.create_task(supervise_all(tasks))
    await soon(lambda: health.failing(Scope.TASK))
    await soon(health.restarted)
    await stop(running)

    assert starts == ["flaky", "steady", "flaky", "flaky"]
    assert [(each.subject, each.count) for each in health.restarted()] == [("the flaky", 2)]
    assert (len(counted), health.failures) == (2, {})
    assert caplog.text.count("Failed on east: the flaky") == 2


async def test_restarts_back_off_up_to_a_ceiling(monkeypatch):
    pauses = []

    async def pause(seconds):
        pauses.append(seconds)

    async def run():
        assert len(pauses) == 11

    watched()
    monkeypatch.setattr(supervision.asyncio, "sleep", pause)
    await supervise("it", run)
    assert pauses == pytest.approx([0.1 * 2**n for n in range(9)] + [30, 30])


async def test_tasks_report_to_whoever_runs_them_and_end_with_it():
    (health, _), tasks, seen = watched(), Tasks(), []

    async def run():
        seen.append(current_health())
        try:
            await asyncio.Future()
        finally:
            seen.append("ended")

    tasks.start(1, "early", run)
    running = asyncio.create_task(tasks.run())
    await soon(lambda: seen)
    report_to(Health("west"))
    tasks.start(2, "late", run)
    await soon(lambda: len(seen) == 2)
    await stop(running)
    assert seen == [health, health, "ended", "ended"]


async def test_an_object_that_keeps_failing_is_logged_once_and_reported_until_it_succeeds(caplog):
    health, counted = watched()
    for _ in range(3):
        with isolated("key", "Job a/b"):
            raise ValueError("no")
    assert [(each.subject, each.count) for each in health.failing(Scope.OBJECT)] == [("Job a/b", 3)]
    with isolated("key", "Job a/b"):
        pass
    assert (health.failures, len(counted), len(caplog.records)) == ({}, 3, 1)
