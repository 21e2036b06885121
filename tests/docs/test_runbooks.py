"""Runs the runbooks' own commands in the sandbox, each with the fault that its page describes."""

import os
import re
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from dispatcher.api import names
from dispatcher.kube.resource import NAMESPACE, POD
from dispatcher.kube.scheme import DISPATCH, MEMBER_CLUSTER
from tests import jobs
from tests.commands import commands_of, dispatcher, kubeconfig_with
from tests.waiting import eventually

RUNBOOKS = Path(__file__).parents[2] / "docs" / "runbooks"
FOR_ADMINS = ("install", "join", "leave")


class Runbook:
    """Its blocks of commands, to be run in order."""

    def __init__(self, page, fleet, operator):
        self._fleet, self._operator = fleet, operator
        self.blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)

    def step(self):
        """What the next block prints."""
        return "".join(map(self._run, self.blocks.pop(0).splitlines()))

    def _run(self, line):
        program, *arguments = map(os.path.expandvars, shlex.split(line, comments=True))
        code = int(line.endswith("# exits 1"))
        if program == "dispatcher":
            who = () if arguments[0] in FOR_ADMINS else ("--kubeconfig", self._operator)
            return dispatcher(*who, *arguments, code=code).out
        result = subprocess.run([self._fleet.binary(program), *arguments], capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        return result.stdout


@pytest.fixture
def runbook(request, user, monkeypatch, tmp_path):
    """The page that the test is named after. All of it must be run."""
    variables = {
        "KUBECONFIG": user.fleet.kubeconfig(),
        "KUBECACHEDIR": tmp_path.parent / "kubectl",
        "MEMBER_KUBECONFIG": user.fleet.kubeconfig("north"),
        "CLUSTER": "north",
        "NAMESPACE": user.namespace,
        "JOB": "pytorchjob/train",
        "STALL_SECONDS": 2,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    page = RUNBOOKS / f"{request.node.name.removeprefix('test_').replace('_', '-')}.md"
    failures = request.session.testsfailed
    operator = kubeconfig_with(user, tmp_path, "on-call", everywhere="fleet-dispatcher-operator")
    yield (book := Runbook(page, user.fleet, operator))
    assert not book.blocks or request.session.testsfailed > failures


def running_on_north(user, manifest):
    """But free to move."""
    annotation = f"{names.GROUP}/clusters"
    manifest["metadata"]["annotations"][annotation] = f"{names.CLUSTER}=north"
    user.reaches(job := user.submit(manifest), "Running")
    user.edit(job, {"metadata": {"annotations": {annotation: None}}})
    return job


def test_every_page_has_its_test():
    pages = {page.stem.replace("-", "_") for page in RUNBOOKS.glob("*.md")} - {"README"}
    assert pages and all(f"test_{page}" in globals() for page in pages)


def test_spot_wave(runbook, user):
    job = running_on_north(user, jobs.pytorch(workers=3))
    user.fleet.reclaim("north", "north-3")
    user.reaches(job, "Running", attempt=2)
    assert "lost in 1 move" in runbook.step()
    runbook.step()
    late = user.submit(jobs.batch(clusters=f"{names.CLUSTER}=north"))
    eventually(lambda: "cordoned" in user.reaches(late, "Queued").reason)
    runbook.step()
    user.reaches(late, "Running")


def test_bad_node(runbook, user, monkeypatch):
    job = running_on_north(user, jobs.pytorch(workers=1))
    monkeypatch.setenv("NODE", node := user.node_of("north", "train-worker-0"))
    user.fleet.fail_gpu("north", node, 3, condition="GpuMemWatch")
    broken_at, status = time.time(), user.reaches(job, "Running", attempt=2, failovers=1, retries=0)
    [left] = (each for each in status.history if each.event == "Disrupted")
    assert (left.cause, left.node) == ("NodeFault", node) and left.at > broken_at
    assert re.search(rf"{node} +Faulty +7 +1 .*GpuMemWatch(.*\n)+.*ongoing", runbook.step())
    runbook.step()
    user.fleet.repair_gpu("north", node)
    eventually(lambda: commands_of(user)("nodes", f"north/{node}").rows[1][2] == "Cordoned")
    assert re.search(rf"{node} uncordoned\n(.*\n)+north +{node} +\w+ +8 +1 ", runbook.step())
    eventually(lambda: commands_of(user)("nodes", f"north/{node}").rows[1][2] == "Suspect")
    assert re.search(r"north +nodes +ok", runbook.step())


def test_member_unreachable(runbook, user):
    job = running_on_north(user, jobs.pytorch(cluster_loss_seconds=60))
    user.fleet.cut("north", refuse=True)
    user.member_is("north", "Unreachable")
    assert re.search(r"north +Unreachable.*\n(.*\n)*.* train ", runbook.step())
    runbook.step()
    until = user.hub.get(MEMBER_CLUSTER, "north")["spec"]["holdUntil"]
    eventually(lambda: f"moves at {until}" in user.dispatch(job).status.reason)
    user.fleet.restore("north")
    user.member_is("north", "Connected")
    runbook.step()
    user.reaches(job, "Running", attempt=1, cluster="north")


def test_member_gone(runbook, user):
    job = running_on_north(user, jobs.pytorch(on_cluster_loss="Wait"))
    user.fleet.cut("north", refuse=True)
    user.member_is("north", "Unreachable")
    try:
        assert "train" in runbook.step()
        runbook.step()
        assert user.reaches(job, "Running", attempt=2).cluster != "north"
        runbook.step()
        assert not user.hub.find(MEMBER_CLUSTER, "north")
    finally:
        user.fleet.restore("north")
        dispatcher("join", "north", "--member-kubeconfig", user.fleet.kubeconfig("north"), "--copy-roles")
    eventually(lambda: not user.job(job, "north"))


def test_planned_maintenance(runbook, user):
    job = running_on_north(user, jobs.pytorch())
    assert "1 job would move now, and 0 would stay" in runbook.step()
    runbook.step()
    assert "Running" not in [pod["status"]["phase"] for pod in user.pods(job, "north")]
    user.reaches(job, "Running", attempt=2, failovers=0)
    checks = {tuple(line.split()[:3]) for line in runbook.step().splitlines()}
    assert {("north", "hand-over", "ok"), ("west", "rights", "ok"), ("fleet", "duplicates", "ok")} <= checks
    assert not user.fleet.api("north").list(POD, names.SYSTEM_NAMESPACE)


def test_job_stuck(runbook, user):
    job = user.submit(jobs.pytorch(clusters="region=mars"))
    user.reaches(job, "Queued")
    assert runbook.step().count("(never)") == 3
    user.edit(job, {"metadata": {"annotations": {f"{names.GROUP}/clusters": None}}})
    first = user.reaches(job, "Running").cluster
    assert re.search(r"train-worker-1 (.*\n)+working", runbook.step())
    runbook.step()
    assert user.reaches(job, "Running", attempt=2).cluster != first


def test_job_hangs(runbook, user):
    job = running_on_north(user, jobs.pytorch(gpus=1, behaviour={"log-seconds": 0.2}))
    for pod in user.pods(job, "north"):
        user.fleet.hang("north", user.namespace, pod["metadata"]["name"])
    assert "Running on north" in runbook.step()
    # These need containers, so the tests of streams run them.
    assert all(line.startswith("dispatcher exec ") for line in runbook.blocks.pop(0).splitlines())
    runbook.step()
    user.reaches(job, "Running", attempt=2, failovers=1)
    assert re.search(r"Stalled .*progress-pattern for 2 s(.*\n)+.*\n  step \d+", runbook.step())


def test_controller_down(runbook, user, controller, new_namespace):
    job, spare = running_on_north(user, jobs.pytorch()), new_namespace("hub")
    controller.kill()
    user.hub.delete(NAMESPACE, spare)
    user.fleet.finish("north", user.namespace, "train-master-0")
    assert re.search(r"no controller answers(.*\n)+.* train .* Running", runbook.step())
    runbook.step()
    eventually(lambda: not user.hub.find(NAMESPACE, spare))
    controller.start()
    runbook.step()
    user.reaches(job, "Succeeded", attempt=1)


def test_hub_restored(runbook, user, controller):
    kept, forgotten = running_on_north(user, jobs.batch()), running_on_north(user, jobs.pytorch())
    controller.kill()
    user.hub.patch(DISPATCH, "pytorchjob-train", user.namespace, {"metadata": {"finalizers": None}})
    user.hub.delete(DISPATCH, "pytorchjob-train", user.namespace)
    user.delete(forgotten)
    runbook.step()
    controller.start()
    assert f"PyTorchJob {user.namespace}/train is ours, but the hub doesn't know" in runbook.step()
    assert len(user.pods(forgotten, "north")) == 3
    runbook.step()
    user.reaches(kept, "Running", attempt=1)
    eventually(lambda: not user.left_behind(forgotten))
