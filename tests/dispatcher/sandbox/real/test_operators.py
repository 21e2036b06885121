"""How an operator's binary is run, shown with a stand-in, since the project has no real one."""

import json
import socket
import sys
from pathlib import Path

import pytest
import yaml

from dispatcher.api.crd import schemaless_crd
from dispatcher.kube.resource import CRD
from dispatcher.sandbox import Member, Sandbox, SandboxError
from dispatcher.sandbox.description import API_ADDRESS
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.operator_settings import CRDS_SETTING, operator_setting
from tests.dispatcher.sandbox.test_fleet import alive
from tests.waiting import eventually

pytestmark = pytest.mark.real

MEMBERS = [Member("east", kinds=("MPIJob",))]
# Not the virtual environment's Python, which an operator wouldn't see in a checkout under /tmp.
_STAND_IN = f"""#!{Path(sys.executable).resolve()}
import json, os, signal, socket, sys
port = int(dict(flag.split("=") for flag in sys.argv[1:])["--webhook-server-port"])
socket.create_connection(("{API_ADDRESS}", 443)).close()
seen = {{"port": port, "flags": sys.argv[1:], "tmp": os.listdir("/tmp")}}
print(json.dumps(seen), flush=True)
with socket.create_server(("127.0.0.1", port)):
    signal.pause()
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    def make(text):
        (binary := tmp_path / "operator").write_text(text)
        binary.chmod(0o755)
        monkeypatch.setenv(operator_setting("training"), str(binary))
        monkeypatch.delenv(operator_setting("spark"), raising=False)
        return tmp_path / "fleet"

    return make


def test_it_runs_apart_from_the_machine_is_restarted_by_a_reset_and_ends_with_the_sandbox(
    stand_in, tmp_path, monkeypatch
):
    crd = schemaless_crd("kubeflow.org/v1", "MPIJob", "mpijobs")
    crd["spec"]["names"]["shortNames"] = ["given"]
    (tmp_path / "crd.yaml").write_text(yaml.safe_dump(crd))
    monkeypatch.setenv(CRDS_SETTING, str(tmp_path))
    with Sandbox.start(stand_in(_STAND_IN), MEMBERS) as fleet:
        supervisor, log = Layout.load(fleet.folder).process(), fleet.log("east-training-operator")
        seen = json.loads(log.read_text())
        [operator] = (one for one in supervisor.children() if "--enable-scheme=MPIJob" in one.cmdline())

        assert fleet.real_operators == ("training",)
        assert fleet.api("east").get(CRD, "mpijobs.kubeflow.org")["spec"]["names"]["shortNames"] == ["given"]
        assert "--enable-scheme=TFJob" not in seen["flags"]
        assert "kubeconfig" in seen["tmp"]
        assert not Path(f"/proc/{operator.pid}/root/tmp").samefile("/tmp")
        with socket.create_server(("127.0.0.1", seen["port"])):  # On the machine, the port is still free.
            pass

        operator.kill()
        eventually(lambda: not alive([operator]))
        fleet.reset()
        eventually(lambda: len(log.read_text().splitlines()) == 2)
        family = [supervisor, *supervisor.children(recursive=True)]
    eventually(lambda: not alive(family))


def test_one_that_stops_is_quoted(stand_in):
    folder = stand_in("#!/bin/sh\necho unknown flag; exit 2\n")

    with pytest.raises(SandboxError, match=r"(?s)east-training-operator stopped with status 2.*unknown flag"):
        Sandbox.start(folder, MEMBERS)
