import asyncio
import inspect
from contextlib import asynccontextmanager

import pytest
import uvloop

from dispatcher.kube.api import Api


@pytest.fixture
def ns(new_namespace):
    return new_namespace("north")


@pytest.fixture
def north(fleet):
    """A client that a cut doesn't affect."""
    yield fleet.api("north")
    fleet.restore("north")


@pytest.fixture
def connected(fleet):
    """An async client of north, through its relay, and a way to run tasks for as long as it lasts."""

    @asynccontextmanager
    async def connect(direct=False):
        tasks = []
        async with await Api.from_environment(fleet.kubeconfig("north", direct=direct)) as api:
            try:
                yield api, lambda work: tasks.append(asyncio.create_task(work))
            finally:
                for task in tasks:
                    assert task.cancel(), f"ended early: {task!r}"
                await asyncio.gather(*tasks, return_exceptions=True)

    return connect


def pytest_pyfunc_call(pyfuncitem):
    if inspect.iscoroutinefunction(test := pyfuncitem.obj):
        uvloop.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
        return True
    return None
