import json
import subprocess
import sys

import psutil
import pytest
from typer.testing import CliRunner

from dispatcher.cli.sandbox import app
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import Unreachable
from dispatcher.kube.resource import NODE, POD, SECRET
from dispatcher.sandbox import Member, Sandbox, SandboxError
from dispatcher.sandbox.binaries import SETTING
from dispatcher.sandbox.layout import Layout
from tests.dispatcher.sandbox.builders import in_phase, pod
from tests.waiting import eventually

SERVERS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")


def alive(processes):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, processes))


def test_everything_listens_on_loopback(fleet):
    supervisor = Layout.load(fleet.folder).process()
    sockets = [one for process in (supervisor, *supervisor.children()) for one in process.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_token_secret_is_filled(north, ns):
    metadata = {
        "name": "token",
        "namespace": ns,
        "annotations": {"kubernetes.io/service-account.name": "default"},
    }
    north.create(SECRET, {"metadata": metadata, "type": "kubernetes.io/service-account-token"})
    eventually(lambda: north.get(SECRET, "token", ns)["data"].keys() >= {"token", "ca.crt"})


def test_a_cut_member_keeps_running_its_pods(fleet, north, ns):
    def command(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--folder", str(fleet.folder), "-o", "json"])
        return json.loads(result.stdout)

    with BlockingApi.from_environment(fleet.kubeconfig("north")) as outside:
        assert command("cut", "north") == {"member": "north", "cut": True}
        with pytest.raises(Unreachable):
            outside.request("GET", "/version", timeout=0.2)
        north.create(POD, pod(ns, run_seconds=0))
        in_phase(north, ns, "pod", "Succeeded")
        command("cut", "north", "--restore")
        command("reclaim", "north", "north-4", "--notice", "0")
        assert outside.find(NODE, "north-4") is None


def test_the_simulation_outlasts_a_frozen_server(fleet, north, ns):
    north.create(POD, pod(ns, run_seconds=0.3))
    fleet.freeze("north")
    with pytest.raises(Unreachable):
        north.request("GET", "/version", timeout=0.5)
    fleet.thaw("north")
    in_phase(north, ns, "pod", "Succeeded")


def test_a_folder_in_use_is_refused(fleet):
    with pytest.raises(SandboxError, match="already running"):
        Sandbox.start(fleet.folder)


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Programs that only run a shell command, for what happens before a control plane answers."""

    def make(command):
        for name in SERVERS:
            (tmp_path / name).write_text(f"#!/bin/sh\n{command}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv(SETTING, str(tmp_path))
        return tmp_path / "fleet"

    return make


@pytest.mark.parametrize("victim", ["owner", "supervisor"])
def test_no_process_outlives_a_killed(victim, stand_ins):
    start = "import sys; from dispatcher.sandbox import Sandbox; Sandbox.start(sys.argv[1], [])"
    owner = psutil.Popen(
        [sys.executable, "-c", start, stand_ins("exec sleep 100")], stderr=subprocess.DEVNULL
    )
    try:
        eventually(lambda: [child.name() for child in owner.children(recursive=True)].count("sleep") == 2)
        family = owner.children(recursive=True)
        (owner if victim == "owner" else owner.children()[0]).kill()
        eventually(lambda: not alive(family))
    finally:
        owner.kill()
        owner.wait()


def test_a_program_that_fails_is_quoted_and_down_spares_other_files(stand_ins):
    folder = stand_ins("echo no such flag; exit 2")
    with pytest.raises(SandboxError, match=r"(?s)etcd stopped with status 2.*no such flag"):
        Sandbox.start(folder, [])
    (folder / "notes.txt").touch()
    assert CliRunner().invoke(app, ["down", "--folder", str(folder)]).exit_code == 0
    assert [file.name for file in folder.iterdir()] == ["notes.txt"]


def test_bad_requests_are_refused_before_anything_starts(tmp_path, monkeypatch):
    monkeypatch.setenv(SETTING, str(tmp_path))
    for members, words in [
        ([], "lacks etcd"),
        ([Member("hub")], "can't name a member"),
        ([Member("../east")], "can't name a member"),
        ([Member("east", kinds=("FlinkJob",))], "no operator is simulated for FlinkJob"),
    ]:
        with pytest.raises(SandboxError, match=words):
            Sandbox.start(tmp_path, members)
    (tmp_path / "logs").mkdir()
    with pytest.raises(SandboxError, match="is not a sandbox's"):
        Sandbox.start(tmp_path)
    result = CliRunner().invoke(app, ["cut", "east", "--folder", str(tmp_path)])
    assert (result.exit_code, "there is no sandbox" in result.stderr) == (1, True)
