"""A release's whole life, on a hub of its own that has never seen `dispatcher install`.

The hub has no nodes, so the chart's pods never run. A process stands in for them, with their ServiceAccount,
arguments and settings.
"""

import json
import re

import pytest
import yaml

from dispatcher import Client
from dispatcher.api import names
from dispatcher.api.crd import schemaless_crd
from dispatcher.declarations import shipped_manifest
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import Forbidden, Invalid
from dispatcher.kube.resource import (
    CLUSTER_ROLE,
    CONFIGMAP,
    CRD,
    DEPLOYMENT,
    NAMESPACE,
    POD,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    Resource,
)
from dispatcher.kube.scheme import DECLARED_KIND, DISPATCH, FLEET_QUEUE, KEPT_LOG, job_resource
from dispatcher.lifecycle.podsecurity import ENFORCE
from dispatcher.sandbox import Sandbox, member
from tests.accounts import account_kubeconfig
from tests.commands import dispatcher
from tests.dispatching import SETTINGS, ControllerProcess, User
from tests.helm import helm
from tests.jobkinds.declared.builders import VOLCANO, task, volcano
from tests.jobs import batch, pytorch, template
from tests.waiting import eventually
from tools.generated import CHART, ROOT

NAME = SYSTEM = names.SYSTEM_NAMESPACE
POLICY = Resource("policy.karmada.io", "v1alpha1", "propagationpolicies", "PropagationPolicy")


def assert_never_refused(metrics, log):
    """For lack of a right. A member's admission may not yet know a PriorityClass that we have just made."""
    log, too_early = re.subn(r".*no PriorityClass with name fleet-dispatcher-.*", "", log)
    assert not re.findall(r".*(?:forbidden|Traceback).*", log)
    refusals = re.findall(r'api_errors_total\{cluster="(.*)",code="40[13]".* (\S+)', metrics)
    assert not refusals or (too_early and [cluster for cluster, _ in refusals] == ["east"]), refusals


class Release:
    def __init__(self, fleet, folder):
        self.fleet, self.hub, self.folder = fleet, fleet.api(), folder
        self.controller = ControllerProcess(None, folder)

    def helm(self, *arguments, **options):
        return helm("--namespace", SYSTEM, *arguments, kubeconfig=self.fleet.kubeconfig(), **options)

    def install(self, *flags, **values):
        chart = NAME, ROOT / CHART, "--create-namespace"
        self.helm("upgrade", "--install", *chart, *flags, values={"settings": SETTINGS} | values)

    def run_controller(self):
        pod = self.hub.get(DEPLOYMENT, NAME, SYSTEM)["spec"]["template"]["spec"]
        command, *flags = pod["containers"][0]["args"]
        (mounted,) = self.hub.get(CONFIGMAP, pod["volumes"][0]["configMap"]["name"], SYSTEM)["data"].items()
        assert command == "run"
        assert f"--config={pod['containers'][0]['volumeMounts'][0]['mountPath']}/{mounted[0]}" in flags
        self.controller.stop()
        self.controller.kubeconfig = account_kubeconfig(
            self.fleet, SYSTEM, pod["serviceAccountName"], self.folder
        )
        # The tests give their own file, and an address on loopback.
        kept = [flag for flag in flags if not flag.startswith(("--config=", "--listen="))]
        self.controller.start(*kept, **yaml.safe_load(mounted[1]))

    def assert_never_refused(self):
        assert_never_refused(self.controller.get("/metrics"), self.controller.log.read_text())

    @property
    def identity(self):
        return self.hub.get(CONFIGMAP, names.IDENTITY_CONFIGMAP, SYSTEM)["data"]["id"]


@pytest.fixture
def release(tmp_path):
    with Sandbox.start(tmp_path / "fleet", [member("east")]) as fleet:
        release = Release(fleet, tmp_path)
        yield release
        release.controller.stop()
        print(release.controller.log.exists() and release.controller.log.read_text()[-3000:])


def a_team(fleet):
    """A namespace with a Pod Security level, and an account whose Role and Secret must travel."""
    user = User(fleet, "team")
    user.create(NAMESPACE, "team", metadata={"labels": {ENFORCE: "baseline"}})
    user.create(SECRET, "pull", stringData={"key": "value"})
    user.create(SERVICE_ACCOUNT, "trainer", imagePullSecrets=[{"name": "pull"}])
    user.create(ROLE, "trainer", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}])
    subjects = [{"kind": "ServiceAccount", "name": "trainer", "namespace": "team"}]
    user.create(ROLE_BINDING, "trainer", roleRef={"kind": "Role", "name": "trainer"}, subjects=subjects)
    return user


def propagate(user, name, api_version, kind):
    user.create(
        POLICY, name, spec={"resourceSelectors": [{"apiVersion": api_version, "kind": kind, "name": name}]}
    )


@pytest.mark.sandbox
def test_install_failover_upgrade_uninstall_and_reinstall(release):
    fleet, hub, east = release.fleet, release.hub, release.fleet.api("east")
    theirs = schemaless_crd("kubeflow.org/v1", "TFJob", "tfjobs")
    theirs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "the operator's own"
    theirs = json.loads(hub.request("POST", CRD.path(), params={"fieldManager": "operator"}, body=theirs))
    elsewhere = helm("install", NAME, ROOT / CHART, kubeconfig=fleet.kubeconfig(), check=False)
    assert "--namespace fleet-dispatcher" in elsewhere.stderr

    release.install()
    hub.patch(NAMESPACE, SYSTEM, None, {"metadata": {"labels": {ENFORCE: "restricted"}}})
    pod = hub.get(DEPLOYMENT, NAME, SYSTEM)["spec"]["template"]
    hub.create(POD, pod | {"metadata": {"name": "restricted", "namespace": SYSTEM}}, dry_run=True)
    release.run_controller()
    identity = release.identity
    join = "join", "east", "--member-kubeconfig", fleet.kubeconfig("east"), "--copy-roles", "--distribute"
    dispatcher("--kubeconfig", fleet.kubeconfig(), *join)

    user, memory = a_team(fleet), names.node_memory_name("east")
    user.member_is("east", "Connected")
    fleet.kill_node("east", "east-1", marked=True)
    eventually(lambda: hub.find(CONFIGMAP, memory, SYSTEM))
    fleet.revive_node("east", "east-1")
    queue = user.queue()
    job = user.submit(pytorch(workers=1, pod={"serviceAccountName": "trainer"}, queue=queue))
    propagate(user, "steered", "batch/v1", "Job")
    steered = user.submit(batch("steered", gpus=0, behaviour={"run-seconds": 1}, queue=None))
    brief = pytorch("brief", workers=0, gpus=0, behaviour={"run-seconds": 0}, queue=queue)
    brief = user.submit(brief | {"spec": brief["spec"] | {"runPolicy": {"ttlSecondsAfterFinished": 0}}})
    user.reaches(job, "Running")
    user.reaches(steered, "Succeeded")
    eventually(lambda: not user.job(brief))
    fleet.reclaim("east", user.node_of("east", "train-worker-0"))
    user.reaches(job, "Running", attempt=2)
    eventually(lambda: user.job(job)["status"]["conditions"] and user.events(job))
    eventually(lambda: hub.get(FLEET_QUEUE, queue)["status"]["running"] == 1)
    assert east.get(ROLE_BINDING, "trainer", "team") and east.get(SECRET, "pull", "team")
    with Client(fleet.kubeconfig(), namespace="team") as client:
        assert list(client.logs("train"))
    eventually(lambda: hub.list(KEPT_LOG, "team"))
    eventually(lambda: "until" in hub.get(CONFIGMAP, memory, SYSTEM)["data"]["nodes.json"])
    release.assert_never_refused()
    with BlockingApi.from_environment(release.controller.kubeconfig) as account:
        with pytest.raises((Forbidden, Invalid), match="only in a dry run"):
            account.create(POD, template("main") | {"metadata": {"name": "real", "namespace": "team"}})
        with pytest.raises(Forbidden):
            account.list(DEPLOYMENT)

    hub.delete(FLEET_QUEUE, names.DEFAULT_QUEUE)
    pods = {each["metadata"]["uid"] for each in user.pods(job, "east")}
    settings = SETTINGS | {"retentionSeconds": 0}
    release.install(distribution={"enabled": True}, declaredKinds=["volcano"], settings=settings)
    release.run_controller()
    hub.create(DECLARED_KIND, shipped_manifest("volcano"))
    declared = volcano(task("main", gpus=0))
    declared["spec"]["tasks"][0]["template"] = template(
        "main", 0, behaviour={"run-seconds": 0}, restartPolicy="Never"
    )
    declared["metadata"] |= {"namespace": "team", "labels": {names.QUEUE: queue}}
    hub.create(job_resource(VOLCANO), declared)
    user.create(CONFIGMAP, "spread", data={"key": "value"})
    propagate(user, "spread", "v1", "ConfigMap")
    eventually(lambda: east.find(CONFIGMAP, "spread", "team") and not user.job(steered))
    eventually(lambda: not hub.list(job_resource(VOLCANO)))
    assert not hub.find(FLEET_QUEUE, names.DEFAULT_QUEUE)
    release.assert_never_refused()

    old = hub.get(SECRET, "member-east", SYSTEM)["data"]
    east.delete(SECRET, f"fleet-dispatcher-hub-{identity}", SYSTEM)
    dispatcher("--kubeconfig", fleet.kubeconfig(), *join)
    assert hub.get(SECRET, "member-east", SYSTEM)["data"] != old
    user.reaches(user.submit(batch("rotated", queue=queue)), "Running")

    release.controller.stop()
    release.helm("uninstall", NAME)
    assert not hub.find(DEPLOYMENT, NAME, SYSTEM) and not hub.find(CLUSTER_ROLE, f"{NAME}-controller")
    assert user.job(job) and user.dispatch(job) and hub.find(FLEET_QUEUE, queue)

    # Its roles are now those of `dispatcher install`, as on a hub that began with that command.
    dispatcher("--kubeconfig", fleet.kubeconfig(), "install")
    release.install("--take-ownership", "--force-conflicts")
    assert release.identity == identity
    assert hub.get(CRD, "tfjobs.kubeflow.org")["spec"] == theirs["spec"]
    assert hub.find(DEPLOYMENT, NAME, SYSTEM) and user.dispatch(job).status.attempt == 2
    assert {each["metadata"]["uid"] for each in user.pods(job, "east")} == pods

    hub.delete(CONFIGMAP, names.IDENTITY_CONFIGMAP, SYSTEM)
    assert hub.list(DISPATCH)
    assert "has lost the ConfigMap" in dispatcher("--kubeconfig", fleet.kubeconfig(), *join, code=1).err
