"""A job is named only to its own namespace."""

import pytest

from queues.model import Preempt
from tests.queues.scenario import Scenario, queue


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        (queue("q"), "BehindClaim"),
        (queue("q", limit=16), "QuotaExhausted"),
        (queue("q", strict_order=True), "StrictOrder"),
    ],
)
@pytest.mark.parametrize(("namespace", "told"), [("theirs", "theirs/secret"), ("mine", "a job of queue q")])
def test_the_job_ahead(spec, code, namespace, told):
    fleet = Scenario(spec, east=4 if spec.limit else 2)
    fleet.submit("running", 8)
    fleet.submit("secret", 16, namespace="theirs")
    fleet.submit("behind", 8, namespace=namespace)

    for obstacles in (fleet.reasons["behind"], fleet.position_of("behind").obstacles):
        assert told in next(each.message for each in obstacles if each.code == code)
        assert ("secret" in repr(obstacles)) == (namespace == "theirs")
    assert "theirs/secret" in repr(fleet.scheduler.position_of("behind", fleet.now, name_all=True))


@pytest.mark.parametrize("claimant", [{"priority": 9}, {"queue": "owner"}])
@pytest.mark.parametrize("namespace", ["theirs", "mine"])
def test_the_job_that_preempts(claimant, namespace):
    fleet = Scenario(queue("q"), queue("owner", guaranteed=8), east=1)
    fleet.submit("victim", 8, namespace=namespace)
    fleet.add("secret", 8, namespace="theirs", **claimant)

    [message] = [each.message for each in fleet.scheduler.cycle(fleet.now) if isinstance(each, Preempt)]

    told = "theirs/secret" if namespace == "theirs" else f"a job of queue {claimant.get('queue', 'q')}"
    assert message.startswith(f"preempted by {told}")
    assert ("secret" in message) == (namespace == "theirs")
