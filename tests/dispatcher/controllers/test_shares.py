"""One namespace's flood keeps nobody else waiting. The order is tested here, and the times in a benchmark."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from dispatcher.api import names
from dispatcher.kube.errors import Invalid
from dispatcher.kube.resource import ADMISSION_BINDING, ADMISSION_POLICY, JOB, POD
from dispatcher.kube.scheme import DISPATCH, resource_of
from dispatcher.lifecycle.reservation.limiter import GANGS
from dispatcher.query.objects import Query
from dispatcher.query.sealing import OneTimeKey
from dispatcher.setup.admission import deny_policy
from tests import jobs
from tests.commands import commands_of
from tests.waiting import eventually

ON_EAST = f"{names.CLUSTER}=east"


def flood(user, namespace, count, **options):
    for number in range(count):
        job = jobs.batch(f"flood-{number}", pods=1, gpus=0, clusters=ON_EAST, **options)
        job["metadata"]["namespace"] = namespace
        job["spec"]["template"]["spec"]["containers"][0]["resources"] = {}
        user.submit(job)
    eventually(
        lambda: sum("placement" in each["status"] for each in user.hub.list(DISPATCH, namespace)) == count
    )


@pytest.fixture
def careless(user, new_namespace):
    """Another namespace, whose pods east refuses, though not in the dry run that would spare it the flood."""
    name, east = new_namespace("hub", "east"), user.fleet.api("east")
    only_dry_runs = f"request.namespace != '{name}' || request.dryRun && object.metadata.name != 'probe'"
    policy, binding = deny_policy(name, POD, ["CREATE"], {"expression": only_dry_runs})
    user.create(ADMISSION_POLICY, name, "east", spec=policy["spec"])
    user.create(ADMISSION_BINDING, name, "east", spec=binding["spec"])
    probe = {"metadata": {"name": "probe", "namespace": name}, "spec": jobs.template("main")["spec"]}

    def in_force():
        try:
            east.create(POD, probe, dry_run=True)
        except Invalid:
            return True

    eventually(in_force)
    yield name
    user.set_member("east", requestsPerSecond=None)
    user.hub.delete_all(JOB, name, labels=None)
    eventually(lambda: not user.hub.list(DISPATCH, name), timeout=90)


@pytest.mark.parametrize(("mode", "rate"), [("Reserve", None), ("Check", 4)])
def test_a_job_starts_before_the_flood_that_came_first_has_reached_the_member(user, careless, mode, rate):
    size = 8 * GANGS
    user.set_member("east", requestsPerSecond=rate)
    flood(user, careless, size, gang_mode=mode)

    user.reaches(user.submit(jobs.batch(pods=1, clusters=ON_EAST)), "Running")

    assert len(user.fleet.api("east").list(JOB, careless)) < size - GANGS


def test_a_flood_of_questions_is_refused_and_nobody_elses(user, new_namespace):
    user.reaches(user.submit(jobs.batch(pods=1)), "Running")
    queries, key, other = resource_of(Query), OneTimeKey(), new_namespace("hub")
    quiet = jobs.batch("quiet")
    quiet["metadata"]["namespace"], quiet["spec"]["suspend"] = other, True
    user.reaches(user.submit(quiet), "Suspended")
    # Following a log that never begins keeps a question open for a long time.
    arguments = {"dispatch": "job-quiet", "follow": True}
    spec = {"question": "logs", "namespace": other, "arguments": arguments, "publicKey": key.public}

    def ask(number):
        user.hub.create(
            queries, {"metadata": {"name": f"{other}-{number}", "labels": {"flood": other}}, "spec": spec}
        )

    def refused():
        answers = (each.get("status", {}).get("answer") for each in user.hub.list(queries))
        return any(b"too many" in key.open(each) for each in answers if each)

    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(ask, range(700)))
        eventually(refused)
        assert "DISPATCHER_CLUSTER" in commands_of(user)("logs", "batch").out
    finally:
        user.hub.delete_all(queries, None, labels={"flood": other})
