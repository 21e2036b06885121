import os
import uuid
from pathlib import Path

import pytest

from dispatcher.kube.resource import NAMESPACE, SERVICE_ACCOUNT
from dispatcher.sandbox import DEFAULT_MEMBERS, Sandbox, member
from tests.waiting import eventually

pytest_plugins = ["tests.dispatching"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "fleet" in item.fixturenames:
            item.add_marker(pytest.mark.sandbox)


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """The one sandbox that the tests share: a hub, east, west and north."""
    if folder := os.environ.get("DISPATCHER_TEST_FLEET"):
        sandbox = Sandbox.attach(folder)
    else:
        sandbox = Sandbox.start(tmp_path_factory.mktemp("fleet"), (*DEFAULT_MEMBERS, member("north")))
    with sandbox:
        yield sandbox


@pytest.fixture
def clean_fleet(fleet):
    """The fleet, whose faults, workloads and nodes are reset after the test."""
    yield fleet
    fleet.reset()


@pytest.fixture
def new_namespace(fleet):
    """Makes a namespace of a fresh name on the clusters given, ready for pods."""

    def make(*clusters):
        name = f"test-{uuid.uuid4().hex[:8]}"
        for api in map(fleet.api, clusters):
            api.create(NAMESPACE, {"metadata": {"name": name}})
            eventually(lambda api=api: api.find(SERVICE_ACCOUNT, "default", name))
        return name

    return make


@pytest.fixture(scope="session")
def shared():
    """Other people's manifests and data, in a folder beside the checkout."""
    folder = Path(__file__).parent.parent.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder
