import subprocess
import sys

import psutil
import pytest

from dispatcher.kube.resource import POD
from dispatcher.sandbox import Member, Node, Sandbox
from dispatcher.sandbox.description import SHARED_STORAGE
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.user_namespace import temporary_namespace
from tests.commands import dispatcher
from tests.dispatcher.sandbox.builders import in_phase
from tests.dispatcher.sandbox.test_fleet import alive
from tests.real import shell_pod
from tests.waiting import eventually


@pytest.mark.parametrize("command", [("sandbox", "up"), ("demo",)])
def test_without_the_tools_it_says_so_at_once_and_names_the_simulated_sandbox(command, tmp_path, monkeypatch):
    for name in ("PATH", "XDG_CACHE_HOME", "DISPATCHER_SANDBOX"):
        monkeypatch.setenv(name, str(tmp_path))

    said = dispatcher(*command, "--real", code=1).err

    assert "real kubelets need Linux user namespaces" in said and "`dispatcher sandbox up`" in said
    assert not list(tmp_path.iterdir())


@pytest.mark.real
def test_where_the_kernel_allows_no_user_namespaces_it_says_so(tmp_path):
    forbid = "echo 0 >/proc/sys/user/max_user_namespaces"  # The limit belongs to the namespace that we made.
    up = sys.executable, "-m", "dispatcher", "sandbox", "up", "--real", "--folder", tmp_path / "fleet"
    with temporary_namespace() as enter:
        done = subprocess.run([*enter, "sh", "-c", f'{forbid} && exec "$@"', "sh", *up], capture_output=True)

    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert b"this machine refuses them" in done.stderr and b"The simulated sandbox" in done.stderr


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize("ending", ["down", "kill -9"])
def test_no_process_mount_or_file_outlives_it_even_in_a_long_path(ending, tmp_path):
    folder, mounts = tmp_path / ("a long name " * 9) / "fleet", psutil.disk_partitions(all=True)
    with Sandbox.start(folder, [Member("east", (Node("east-1"),), kinds=())], real=True) as fleet:
        script = "mkdir -m 700 /shared/own; touch /shared/own/file; exec sleep 1000"
        pod = shell_pod("default", "pod", script, securityContext={"runAsUser": 1000})
        pod["spec"]["volumes"] = [{"name": "shared", "hostPath": {"path": SHARED_STORAGE}}]
        pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "shared", "mountPath": "/shared"}]
        fleet.api("east").create(POD, pod)
        in_phase(fleet.api("east"), "default", "pod", "Running")
        eventually((fleet.storage / "own").exists)
        supervisor = Layout.load(folder).process()
        family = supervisor.children(recursive=True)
        assert {"kubelet", "containerd", "coredns"} <= {each.name() for each in family}

        if ending == "kill -9":
            supervisor.kill()
            eventually(lambda: not alive(family))
        dispatcher("sandbox", "down", "--folder", folder)

        assert not alive(family) and not folder.exists()
        assert psutil.disk_partitions(all=True) == mounts
