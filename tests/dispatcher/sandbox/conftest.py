import pytest


@pytest.fixture
def north(fleet):
    yield fleet.api("north")
    fleet.reset("north")


@pytest.fixture
def ns(new_namespace):
    return new_namespace("north")
