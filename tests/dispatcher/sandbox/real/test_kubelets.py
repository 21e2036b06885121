"""The real sandbox itself: its nodes, network, GPUs and images."""

import gzip
import subprocess
from dataclasses import replace

import psutil
import pytest

from dispatcher.kube.resource import LEASE, NODE, POD, SERVICE
from dispatcher.sandbox import Node, SandboxError
from dispatcher.sandbox.description import GPU, SHARED_STORAGE
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.packages import cache_folder
from dispatcher.sandbox.real import images
from dispatcher.sandbox.real.tools import find_node_tools
from tests.commands import dispatcher
from tests.dispatcher.sandbox.builders import in_phase
from tests.real import log_of, running, shell_pod
from tests.waiting import eventually

pytestmark = pytest.mark.real


@pytest.fixture
def east(clean_fleet):
    return clean_fleet.api("east")


@pytest.fixture
def ns(new_namespace):
    return new_namespace("east", "west")


def output_of(api, pod):
    api.create(POD, pod)
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    eventually(lambda: api.get(POD, name, namespace)["status"]["phase"] in ("Succeeded", "Failed"))
    return log_of(api, namespace, name)


def test_pods_find_each_other_across_nodes_reach_their_api_server_and_nothing_else(fleet, east, ns):
    server = shell_pod(ns, "server", "echo hello >/tmp/index.html; httpd -f -h /tmp", nodeName="east-1")
    server["metadata"]["labels"] = {"app": "server"}
    east.create(POD, server)
    headless = {"clusterIP": "None", "selector": {"app": "server"}}
    east.create(SERVICE, {"metadata": {"name": "server", "namespace": ns}, "spec": headless})
    script = """
        until wget -q -O- http://server 2>/dev/null; do sleep 0.2; done
        nc -w 5 kubernetes.default.svc 443 </dev/null && echo api
        ip route
    """

    hello, api, *routes = output_of(east, shell_pod(ns, "client", script, nodeName="east-2")).splitlines()
    assert (hello, api) == ("hello", "api")
    assert routes and all(route.startswith("10.") for route in routes)


def mounting(pod, path, **options):
    pod["spec"]["volumes"] = [{"name": "host", "hostPath": {"path": str(path)}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "host", "mountPath": "/host", **options}]
    return pod


def test_members_share_one_folder(fleet, east, ns):
    writer = shell_pod(ns, "writer", f"id -u >/host/{ns}", securityContext={"runAsUser": 1000})
    output_of(east, mounting(writer, SHARED_STORAGE))
    reader = mounting(shell_pod(ns, "reader", f"cat /host/{ns}"), SHARED_STORAGE)

    assert output_of(fleet.api("west"), reader) == (fleet.storage / ns).read_text() == "1000\n"


def test_a_pod_can_write_nowhere_else_on_the_machine(east, ns, tmp_path):
    (tmp_path / "data").write_text("kept\n")
    script = f"cat /host/data; rm -f /host/data; touch {cache_folder()}/file"
    east.create(POD, mounting(shell_pod(ns, "writer", script), tmp_path))
    said = output_of(east, mounting(shell_pod(ns, "reader", script), tmp_path, readOnly=True))

    [writer] = in_phase(east, ns, "writer", "Failed")["status"]["containerStatuses"]
    assert writer["state"]["terminated"]["reason"] == "StartError"
    assert ("kept" in said, said.count("Read-only"), (tmp_path / "data").exists()) == (True, 2, True)


def test_it_listens_on_loopback_only_and_mounts_nothing_on_the_machine(fleet):
    supervisor = Layout.load(fleet.folder).process()
    family = {process.pid for process in (supervisor, *supervisor.children(recursive=True))}
    # This lists the machine's own network alone.
    ours = [each for each in psutil.net_connections() if each.pid in family and not each.raddr]

    assert {each.laddr.ip for each in ours} == {"127.0.0.1"}
    assert not [each for each in psutil.disk_partitions(all=True) if "kubelet" in each.mountpoint]


def test_a_node_has_the_capacity_described_and_its_gpus_can_fail(fleet, east, ns):
    def command(*arguments):
        return dispatcher(
            "sandbox", "fail-gpu", "east", "east-1", *arguments, "--folder", fleet.folder, code=None
        )

    def allocatable():
        return east.get(NODE, "east-1")["status"]["allocatable"]

    assert [allocatable()[name] for name in ("cpu", "memory", GPU)] == ["96", "768Gi", "8"]
    assert "there is no GPU 8" in command("8").err
    command("3")
    assert allocatable()[GPU] == "7"
    given = output_of(east, shell_pod(ns, "seven", "echo $NVIDIA_VISIBLE_DEVICES", 7, nodeName="east-1"))
    assert given.strip().split(",") == [f"GPU-{index}" for index in (0, 1, 2, 4, 5, 6, 7)]

    command("3", "--silently")
    assert allocatable()[GPU] == "8"
    east.create(POD, shell_pod(ns, "eight", gpus=8, nodeName="east-1"))
    status = in_phase(east, ns, "eight", "Failed")["status"]
    assert (status["reason"], "GPU-3 does not answer" in status["message"]) == (
        "UnexpectedAdmissionError",
        True,
    )


@pytest.mark.slow
def test_a_reclaimed_node_is_turned_off_and_a_frozen_one_stops_renewing_its_lease(fleet, east, ns):
    def kubelets():
        family = Layout.load(fleet.folder).process().children(recursive=True)
        return sorted(each.status() == psutil.STATUS_STOPPED for each in family if each.name() == "kubelet")

    def renewed(node):
        return east.get(LEASE, node, "kube-node-lease")["spec"]["renewTime"]

    east.create(POD, shell_pod(ns, "pod", nodeName="east-2"))
    in_phase(east, ns, "pod", "Running")
    fleet.reclaim("east", "east-2")
    eventually(lambda: kubelets() == [False, False])
    assert not east.list(POD, ns)

    fleet.kill_node("east", "east-1")
    eventually(lambda: kubelets() == [False, True])
    last = renewed("east-1")
    fleet.revive_node("east", "east-1")
    eventually(lambda: renewed("east-1") > last)


@pytest.mark.slow
def test_a_users_archive_reaches_every_node_and_those_added_later(fleet, east, ns, tmp_path):
    base = images.busybox(find_node_tools())
    own = replace(
        base, names=("example.com/own:1",), files={**base.files, "bin/own": "#!/bin/sh\necho own\n"}
    )
    own.write(tmp_path / "own.tar")
    (archive := tmp_path / "own image.tgz").write_bytes(gzip.compress((tmp_path / "own.tar").read_bytes()))

    loaded = dispatcher("sandbox", "load", archive, "--folder", fleet.folder, "-o", "json").json
    fleet.add_node("east", Node("later", gpus=0))

    assert loaded == {"images": ["example.com/own:1"]}
    for node in ("east-1", "later"):
        assert output_of(east, running(shell_pod(ns, node, nodeName=node), "own", own.names[0])) == "own\n"


def test_kubectl_can_exec(fleet, east, ns):
    east.create(POD, shell_pod(ns, "pod"))
    in_phase(east, ns, "pod", "Running")
    command = [
        fleet.binary("kubectl"),
        "--kubeconfig",
        fleet.kubeconfig("east"),
        "-n",
        ns,
        "exec",
        "pod",
        "--",
    ]

    assert subprocess.run([*command, "hostname"], capture_output=True, text=True).stdout == "pod\n"


def test_what_only_a_simulation_can_do_is_refused(fleet, ns):
    with pytest.raises(SandboxError, match="only a simulated pod"):
        fleet.finish("east", ns, "pod")
    with pytest.raises(SandboxError, match="is virtual"):
        fleet.add_node("east", Node("cloud", virtual=True))
