"""Our image under our chart, on a real node of a hub that has never seen `dispatcher install`."""

import base64
import re
import subprocess
from pathlib import Path

import psutil
import pytest

from dispatcher import Client
from dispatcher.kube.resource import ENDPOINTS, LEASE, NAMESPACE, POD, SECRET
from dispatcher.lifecycle.podsecurity import ENFORCE
from dispatcher.sandbox import Member, Node, Sandbox
from dispatcher.sandbox.description import API_ADDRESS
from dispatcher.sandbox.layout import Layout
from tests.charts.image import build_image
from tests.charts.test_release import SYSTEM, Release, a_team, assert_never_refused
from tests.commands import dispatcher
from tests.jobs import batch, pytorch
from tests.real import log_of, running
from tests.streams import command_line
from tests.waiting import eventually

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.timeout(900)]

REPOSITORY, TAG = "sandbox.local/fleet-dispatcher", "test"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    image = build_image(f"{REPOSITORY}:{TAG}", folder)
    with Sandbox.start(folder / "fleet", [Member("east", (Node("east-1"),))], real=True) as fleet:
        fleet.add_node("hub", Node("hub-1", gpus=0))
        fleet.load_image(image)
        fleet.api().create(NAMESPACE, {"metadata": {"name": SYSTEM, "labels": {ENFORCE: "restricted"}}})
        Release(fleet, folder).install(
            "--wait", image={"repository": REPOSITORY, "tag": TAG}, streams={"enabled": True}
        )
        join = "join", "east", "--member-kubeconfig", fleet.kubeconfig("east"), "--copy-roles", "--streams"
        dispatcher("--kubeconfig", fleet.kubeconfig(), *join)
        # A pod's loopback is its own, so the controller is given the member's address in the hub's network.
        [(key, config)] = fleet.api().get(SECRET, "member-east", SYSTEM)["data"].items()
        inside = base64.b64decode(config).decode().replace("127.0.0.1", API_ADDRESS)
        fleet.api().patch(SECRET, "member-east", SYSTEM, {"stringData": {key: inside}})
        yield Hub(fleet)
        print(*(log_of(fleet.api(), SYSTEM, name)[-3000:] for name in Hub(fleet).pods))


class Hub:
    def __init__(self, fleet):
        self.fleet, self.api = fleet, fleet.api()

    @property
    def pods(self):
        """The status of each one's container."""
        found = self.api.list(POD, SYSTEM)
        return {pod["metadata"]["name"]: pod["status"]["containerStatuses"][0] for pod in found}

    @property
    def leader(self):
        [lease] = self.api.list(LEASE, SYSTEM)
        return next((name for name in self.pods if name in (lease["spec"].get("holderIdentity") or "")), None)

    @property
    def stream_endpoints(self):
        [subset] = self.api.get(ENDPOINTS, "fleet-dispatcher-streams", SYSTEM)["subsets"]
        return [each["targetRef"]["name"] for each in subset["addresses"]]

    def process_of(self, pod):
        family = Layout.load(self.fleet.folder).process().children(recursive=True)
        running = (
            each
            for each in family
            if each.status() != psutil.STATUS_ZOMBIE and "--leader-elect" in each.cmdline()
        )
        # Only root may read another user's variables, but anybody its mounts.
        uid = self.api.get(POD, pod, SYSTEM)["metadata"]["uid"]
        return next(each for each in running if uid in Path(f"/proc/{each.pid}/mountinfo").read_text())

    def shell(self, pod, script):
        kubectl = self.fleet.binary("kubectl"), "--kubeconfig", self.fleet.kubeconfig(), "-n", SYSTEM
        done = subprocess.run(
            [*kubectl, "exec", pod, "--", "sh", "-c", script], capture_output=True, text=True
        )
        return done.stdout + done.stderr

    def execute(self, user, job, *command):
        line = command_line(self.fleet.kubeconfig(), user.namespace, "exec", job, "--", *command)
        return subprocess.check_output(line, text=True, timeout=60)

    def assert_never_refused(self):
        for pod in self.pods:
            metrics = self.api.request("GET", POD.path(SYSTEM, f"{pod}:8080", "proxy/metrics")).decode()
            assert "dispatcher_" in metrics
            assert_never_refused(metrics, log_of(self.api, SYSTEM, pod))


@pytest.fixture(scope="module")
def user(hub):
    return a_team(hub.fleet)


def test_both_pods_pass_their_probes_and_run_confined(hub):
    assert [(each["ready"], each["restartCount"]) for each in hub.pods.values()] == [(True, 0)] * 2
    for pod in hub.pods:
        said = hub.shell(pod, "cat /proc/1/status; touch /tmp/file /file")
        status = dict(re.findall(r"^(\w+):\s+(\S+)", said, re.MULTILINE))
        confinement = [status[name] for name in ("Uid", "Gid", "CapBnd", "NoNewPrivs", "Seccomp")]
        assert confinement == ["65532", "65532", "0" * 16, "1", "2"]
        assert re.findall(r"touch: (.*)", said) == ["/file: Read-only file system"]


def test_a_job_runs_fails_over_and_shows_its_log_within_the_charts_rights(hub, user):
    job = user.submit(running(pytorch(workers=1, gpus=1, pod={"serviceAccountName": "trainer"})))
    user.reaches(job, "Running")
    hub.fleet.evict("east", user.namespace, "train-worker-0")
    user.reaches(job, "Running", attempt=2)

    with Client(hub.fleet.kubeconfig(), namespace=user.namespace) as client:
        eventually(lambda: [line.text for line in client.logs("train")] == ["started"])
    assert hub.execute(user, "train", "sh", "-c", "echo $DISPATCHER_ATTEMPT") == "2\n"
    assert hub.stream_endpoints == [hub.leader]
    hub.assert_never_refused()


def test_the_standby_replaces_a_leader_that_hangs_and_the_kubelet_restarts_that_one(hub, user):
    before = user.submit(running(batch("before", pods=1)))
    user.reaches(before, "Running")
    [pod], leader = user.pods(before, "east"), hub.leader
    [standby] = hub.pods.keys() - {leader}

    hub.process_of(leader).suspend()

    eventually(lambda: hub.leader == standby)
    user.reaches(user.submit(running(batch("after", pods=1), "true")), "Succeeded")
    assert hub.execute(user, "before", "echo", "again") == "again\n" and hub.stream_endpoints == [standby]
    eventually(lambda: not hub.pods[leader]["ready"], timeout=60)
    eventually(lambda: hub.pods[leader]["restartCount"] == 1 and hub.pods[leader]["ready"], timeout=240)
    assert hub.leader == standby and hub.pods[standby]["restartCount"] == 0
    assert [each["metadata"]["uid"] for each in user.pods(before, "east")] == [pod["metadata"]["uid"]]
    hub.assert_never_refused()
