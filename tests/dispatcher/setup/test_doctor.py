import asyncio
from types import SimpleNamespace

from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.controllers.queries.doctor import MemberDoctor
from dispatcher.controllers.queries.handover_probe import HandOverProbe
from dispatcher.kube.api import Api
from dispatcher.kube.health import Health
from dispatcher.kube.resource import ADMISSION_BINDING, CLUSTER_ROLE, JOB, NAMESPACE, POD
from dispatcher.query.questions import DoctorQuestion
from dispatcher.sandbox.description import PAUSE_IMAGE
from dispatcher.setup.admission import admission_policies, unenforced_policies
from dispatcher.setup.applying import apply_all
from dispatcher.setup.dry_run_policy import dry_run_policy
from tests import jobs
from tests.commands import commands_of
from tests.waiting import eventually


def problems(cli):
    findings = cli("doctor", "-o", "json", "--no-probe", code=1).json
    return {
        (each["subject"], each["check"]): each["message"] for each in findings if each["result"] == "problem"
    }


def test_missing_rights_and_a_hub_that_runs_jobs_are_found(user):
    cli, west = commands_of(user), user.fleet.api("west")
    role = west.get(CLUSTER_ROLE, f"fleet-dispatcher-hub-{HubClient(user.fleet.kubeconfig()).identity()}")
    name, rules = role["metadata"]["name"], role["rules"]
    local = jobs.batch("local", queue=None)
    del local["spec"]["managedBy"]
    user.create(JOB, "local", spec=local["spec"] | {"suspend": True})
    user.hub.patch(NAMESPACE, user.namespace, None, {"metadata": {"labels": {names.QUEUE: "default"}}})
    try:
        west.patch(
            CLUSTER_ROLE, name, None, {"rules": [r for r in rules if r["resources"] != ["pods/status"]]}
        )
        west.delete(ADMISSION_BINDING, name)
        user.hub.delete(ADMISSION_BINDING, "fleet-dispatcher-jobs")
        eventually(lambda: unenforced_policies(user.hub))
        assert eventually(lambda: ("west", "dry-runs") in (found := problems(cli)) and found) == {
            ("west", "dry-runs"): "no admission policy limits the hub's right to create pods to dry runs",
            ("west", "rights"): "the hub may not patch pods/status",
            ("hub", "admission"): "it doesn't enforce the admission policy fleet-dispatcher-jobs",
            ("hub", "hub-runs-nothing"): f"the hub itself runs the Job {user.namespace}/local",
        }
    finally:
        west.patch(CLUSTER_ROLE, name, None, {"rules": rules})
        apply_all(west, dry_run_policy(name))
        apply_all(user.hub, admission_policies())


def test_a_job_that_runs_twice_is_found(user):
    job = user.submit(jobs.batch(pods=1, clusters=f"{names.CLUSTER}=east"))
    user.reaches(job, "Running")
    (pod,) = user.pods(job, "east")
    labels = {key: value for key, value in pod["metadata"]["labels"].items() if key.startswith(names.GROUP)}
    stale = {
        "namespace": "default",
        "labels": labels | {names.PLACEMENT: "99"},
        "finalizers": ["example.com/stuck"],
    }
    spec = jobs.template("main", 0, nodeName="west-1", terminationGracePeriodSeconds=60)["spec"]
    user.fleet.kill_node("west", "west-1")
    user.create(POD, "stale", "west", metadata=stale, spec=spec)
    try:
        assert "on east and west" in problems(commands_of(user))["fleet", "duplicates"]
    finally:
        user.fleet.api("west").patch(POD, "stale", "default", {"metadata": {"finalizers": None}})
        user.fleet.api("west").delete(POD, "stale", "default", grace=0)
        user.fleet.revive_node("west", "west-1")


def test_the_probe_fails_where_a_nomination_holds_no_room(installed):
    class Unheeded(HandOverProbe):
        async def _nominate(self, pod):
            pass

    async def failure():
        async with await Api.from_environment(installed.kubeconfig("east")) as api:
            return await Unheeded(api, "test", "east-1", PAUSE_IMAGE).failure()

    assert "gave a rival the room" in asyncio.run(failure())


def test_quota_held_by_a_job_that_has_no_place_is_found():
    """Only a fault in the controller can cause this, so its state is made up."""
    empty = {
        "keys": {},
        "unfinished": {},
        "dispatch_of": {}.get,
        "declarations": SimpleNamespace(undeclared=list),
    }
    context = SimpleNamespace(
        hub=SimpleNamespace(**empty, task_health=Health(), errors={}),
        fleet=SimpleNamespace(members={}, job_on_members=lambda owner: {}),
        scheduler_loop=SimpleNamespace(cache=SimpleNamespace(holders=lambda: ["1234"])),
    )
    findings = asyncio.run(MemberDoctor(context).findings(DoctorQuestion()))
    assert [(each.check, each.result) for each in findings] == [
        ("tasks", "ok"),
        ("duplicates", "ok"),
        ("quota", "problem"),
    ]
