import subprocess
import time

import pytest

from dispatcher.kube.resource import JOB, LEASE, NODE, POD
from dispatcher.sandbox import Node, SandboxError
from tests.dispatcher.sandbox.builders import conditions, in_phase, phases, pod, template
from tests.waiting import eventually


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def last_state(api, ns, act):
    """The pod as its DELETED event has it."""
    events = api.watch(POD, ns, timeout=20)
    next(events)
    act()
    return next(obj for change, obj in events if change == "DELETED")


def test_pods_end_as_their_annotations_say(north, ns):
    north.create(POD, pod(ns, "good", run_seconds=0.1))
    north.create(POD, pod(ns, "bad", exit_code=3))
    north.create(POD, pod(ns, "greedy", oom="true"))
    north.create(POD, pod(ns, "late", {"activeDeadlineSeconds": 1}))
    north.create(POD, pod(ns, "imageless", image_pull_failure="true"))
    north.create(POD, pod(ns, "endless"))
    ends = dict.fromkeys(("bad", "greedy", "late"), "Failed")
    eventually(
        lambda: (
            phases(north, ns) == ends | {"good": "Succeeded", "imageless": "Pending", "endless": "Running"}
        )
    )
    states = {
        one["metadata"]["name"]: one["status"]["containerStatuses"][0]["state"] for one in north.list(POD, ns)
    }
    assert states["bad"]["terminated"]["exitCode"] == 3
    assert states["greedy"]["terminated"]["reason"] == "OOMKilled"
    assert states["imageless"]["waiting"]["reason"] == "ImagePullBackOff"
    assert north.get(POD, "late", ns)["status"]["reason"] == "DeadlineExceeded"


def test_a_crash_under_on_failure_restarts_the_container(fleet, north, ns):
    north.create(POD, pod(ns, spec={"restartPolicy": "OnFailure"}))
    fleet.finish("north", ns, "pod", 2)
    (status,) = in_phase(north, ns, "pod", "Running")["status"]["containerStatuses"]
    assert (status["restartCount"], status["lastState"]["terminated"]["exitCode"]) == (1, 2)
    fleet.finish("north", ns, "pod")
    assert phases(north, ns) == {"pod": "Succeeded"}


def test_the_real_job_controller_completes_a_job(north, ns):
    pods = template(run_seconds=0)
    pods["spec"]["restartPolicy"] = "Never"
    spec = {"parallelism": 2, "completions": 2, "template": pods}
    north.create(JOB, {"metadata": {"name": "job", "namespace": ns}, "spec": spec})
    eventually(lambda: "Complete" in conditions(north.get(JOB, "job", ns)))


def test_an_evicted_pod_takes_its_shutdown_time_and_keeps_the_evidence(fleet, north, ns):
    north.create(POD, pod(ns, shutdown_seconds=0.5))
    in_phase(north, ns, "pod", "Running")
    began = time.monotonic()
    last = last_state(north, ns, lambda: fleet.evict("north", ns, "pod"))
    assert time.monotonic() - began >= 0.5
    assert conditions(last)["DisruptionTarget"]["reason"] == "EvictionByEvictionAPI"
    assert last["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 143


def test_the_real_scheduler_preempts_for_the_rival(fleet, north, ns):
    north.create(POD, pod(ns))
    node = in_phase(north, ns, "pod", "Running")["spec"]["nodeName"]
    last = last_state(north, ns, lambda: fleet.preempt("north", "pod", ns))
    assert conditions(last)["DisruptionTarget"]["reason"] == "PreemptionByScheduler"
    assert eventually(lambda: north.list(POD, "default")[0]["spec"]["nodeName"]) == node


def test_a_reclaim_warns_then_evicts_then_takes_the_node(fleet, north, ns):
    north.create(POD, pod(ns, spec=on("north-3")))
    in_phase(north, ns, "pod", "Running")
    fleet.reclaim("north", "north-3", 1)
    assert north.get(NODE, "north-3")["spec"]["taints"][0]["key"].endswith("/spot-itn")
    assert phases(north, ns) == {"pod": "Running"}
    eventually(lambda: not north.find(NODE, "north-3"))
    assert phases(north, ns) == {}
    fleet.reset("north")
    assert north.get(NODE, "north-3")["spec"] == {}


def test_a_dead_node_renews_no_lease_and_finishes_no_pod(fleet, north, ns):
    def renewed(node):
        return north.get(LEASE, node, "kube-node-lease")["spec"]["renewTime"]

    north.create(POD, pod(ns, spec=on("north-1")))
    in_phase(north, ns, "pod", "Running")
    fleet.kill_node("north", "north-1", marked=True)
    north.delete(POD, "pod", ns)
    dead, alive = renewed("north-1"), {renewed("north-2")}
    eventually(lambda: alive.add(renewed("north-2")) or len(alive) == 3)
    assert (renewed("north-1"), phases(north, ns)) == (dead, {"pod": "Running"})
    assert "Ready" not in conditions(north.get(NODE, "north-1"))
    fleet.revive_node("north", "north-1")
    eventually(lambda: not phases(north, ns))


def test_a_zone_without_stock_binds_pods_and_starts_none(fleet, north, ns):
    fleet.set_nodes("north", [Node("virtual", zone="z", virtual=True)])
    fleet.set_stock("north", "z", False)
    north.create(POD, pod(ns, spec={"tolerations": [{"operator": "Exists"}]}))
    eventually(lambda: north.get(POD, "pod", ns)["status"]["reason"] == "ProviderFailed")
    fleet.set_stock("north", "z", True)
    assert "reason" not in in_phase(north, ns, "pod", "Running")["status"]


def test_logs_come_through_the_real_api_server(fleet, north, ns):
    made = pod(ns)
    made["spec"]["containers"][0]["env"] = [{"name": "DISPATCHER_ATTEMPT", "value": "2"}]
    north.create(POD, made)
    in_phase(north, ns, "pod", "Running")
    command = [fleet.binary("kubectl"), "--kubeconfig", fleet.kubeconfig("north"), "-n", ns, "logs", "pod"]
    command.append(f"--cache-dir={fleet.folder / 'private/kubectl'}")
    assert subprocess.check_output([*command, "--tail=2"], text=True) == "DISPATCHER_ATTEMPT=2\nworking\n"
    followed = north.stream(POD.path(ns, "pod", "log"), {"follow": True})
    assert b"of pod pod started" in next(followed)
    fleet.finish("north", ns, "pod", 4)
    assert b"".join(followed).endswith(b"exited with code 4\n")
    assert (
        north.request("GET", POD.path(ns, "pod", "log"), params={"sinceTime": "2999-01-01T00:00:00Z"}) == b""
    )


def test_unknown_names_are_refused_with_the_known_ones(fleet):
    with pytest.raises(SandboxError, match="no node 'nowhere'; it has north-1, north-2"):
        fleet.reclaim("north", "nowhere")
    with pytest.raises(SandboxError, match="no cluster 'south'; it has hub, east"):
        fleet.cut("south")
    with pytest.raises(SandboxError, match="neither a node nor a pod"):
        fleet.preempt("north", "nothing")
