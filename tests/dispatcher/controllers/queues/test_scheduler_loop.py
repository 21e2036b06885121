"""The scheduler's shell, on a fleet in memory."""

import asyncio
from types import SimpleNamespace

import pytest

from dispatcher.api.settings import Settings
from dispatcher.controllers.queues import scheduler_loop as module
from dispatcher.cycle import workload_of
from dispatcher.kube.health import Health, report_to
from dispatcher.lifecycle.scheduling import cache
from dispatcher.lifecycle.scheduling.accounting import Accounting
from dispatcher.planning.plugins import Plugin
from dispatcher.telemetry import Telemetry
from queues import QueueSpec
from queues.model import PendingWorkload
from tests.dispatcher.planning.builders import GPU, cluster, demand, node, role
from tests.waiting import soon


@pytest.mark.parametrize("where", ["ticket", "planning", "offer"])
def test_a_failure_is_logged_once_takes_nothing_and_is_tried_again(monkeypatch, caplog, where):
    broken, failures, real = {"bad"}, [], cache.placement_of

    def fail(name):
        if name in broken:
            raise RuntimeError("boom")

    def placement_of(*args, job_digest, **options):
        fail(where == "offer" and job_digest)
        return real(*args, job_digest=job_digest, **options)

    monkeypatch.setattr(cache, "placement_of", placement_of)
    monkeypatch.setattr(module, "_RETRY_SECONDS", 0.01)
    plugins = (Plugin("check", lambda choice, _: fail(where == "planning" and choice.demand.name)),)
    east = cluster(node("one"), node("two"))
    fleet = SimpleNamespace(clusters={"east": east})
    quotas = SimpleNamespace(specs=[QueueSpec("q", limit={GPU: 16})])

    async def main():
        report_to(health := Health())
        health.on_failure.append(failures.append)
        scheduling = module.SchedulerLoop(fleet, quotas, Telemetry(), Settings())

        def step(key):
            workload = workload_of(demand(role(1, 8), key=key, plugins=plugins), "q", 0)
            if where == "ticket" and key in broken:
                workload = PendingWorkload(key, "q", "default", 0, 0, error=RuntimeError("boom"))
            scheduling.cache.sync(Accounting(key, workload=workload, job_digest=key))

        scheduling.decided.listen(lambda key: asyncio.get_running_loop().call_soon(step, key))
        step("bad"), step("good")
        running = asyncio.create_task(scheduling.run())
        await soon(lambda: scheduling.cache.result("good").offer and len(failures) > 2)
        assert [each.code for each in scheduling.cache.result("bad").obstacles] == ["PlanningFailed"]
        assert (scheduling.cache.scheduler.report()["q"].usage[GPU], east.free[GPU]) == (8, 8)

        broken.clear()
        await soon(lambda: scheduling.cache.result("bad").offer)
        assert not health.failures
        running.cancel()

    asyncio.run(main())
    assert caplog.text.count("Failed: the planning of") == 1
