"""A submitter gets no more on a member than the hub allows."""

import re
from copy import deepcopy

import pytest

from dispatcher import Client
from dispatcher.api import names
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import Forbidden
from dispatcher.kube.resource import (
    NAMESPACE,
    POD,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    Resource,
)
from dispatcher.kube.scheme import DISPATCH, FLEET_QUEUE, MEMBER_CLUSTER, job_resource
from dispatcher.lifecycle.podsecurity import ENFORCE
from jobkinds import kind_of
from tests.accounts import account_kubeconfig
from tests.jobs import batch, pytorch, spark
from tests.waiting import eventually

EAST = f"{names.CLUSTER}=east"
PRIVILEGED = {"securityContext": {"privileged": True}}
HOST = {"name": "host", "hostPath": {"path": "/data"}}
OVERRIDE = Resource("policy.karmada.io", "v1alpha1", "overridepolicies", "OverridePolicy")
SIDECAR = {"name": "side", "image": "example.com/side"}


def label(api, resource, name, namespace, labels):
    api.patch(resource, name, namespace, {"metadata": {"labels": labels}})


def spark_with(name, conf=None, volumes=(), **executor):
    job = spark(name)
    job["spec"] |= {"sparkConf": conf or {}, "volumes": list(volumes)}
    job["spec"]["executor"] |= deepcopy(executor)
    return job


def dry_runs(hub):
    lines = hub.request("GET", "/metrics").decode().splitlines()
    wanted = re.compile(r'apiserver_request_total\{.*dry_run="All".*resource="pods"')
    return sum(float(line.split()[-1]) for line in lines if wanted.match(line))


def too_much():
    """Jobs that the level `baseline` forbids, with words that the reason must have."""
    apparmor = batch("apparmor")
    annotation = "container.apparmor.security.beta.kubernetes.io/main"
    apparmor["spec"]["template"]["metadata"]["annotations"][annotation] = "unconfined"
    host_template = {"spec": {"hostNetwork": True}}
    in_conf = "spark.kubernetes.executor.volumes.hostPath.host.options.path"
    return [
        (pytorch("pid", pod={"hostPID": True}), "spec.pytorchReplicaSpecs.Master.template", "hostPID"),
        (batch("init", pod={"initContainers": [SIDECAR | PRIVILEGED]}), "spec.template", "privileged"),
        (apparmor, "spec.template", "AppArmor"),
        (spark_with("typed", **PRIVILEGED), "spec.executor", "privileged"),
        (spark_with("side", sidecars=[SIDECAR | PRIVILEGED]), "spec.executor", "privileged"),
        (spark_with("net", template=host_template, hostNetwork=False), "spec.executor", "hostNetwork"),
        (spark_with("vol", volumes=[HOST], volumeMounts=[{"name": "host"}]), "spec.executor", "hostPath"),
        (spark_with("conf", {in_conf: "/data"}), "spec.executor", "hostPath"),
        (
            spark_with("file", {"spark.kubernetes.driver.podTemplateFile": "a"}),
            "sparkConf",
            "podTemplateFile",
        ),
        (spark_with("away", {"spark.kubernetes.namespace": "default"}), "sparkConf", "namespace"),
        # The hub finds it invalid before it looks at the level, which is no pass.
        (pytorch("invalid", pod={"hostPID": True, "dnsPolicy": "Odd"}), "Master.template", "dnsPolicy"),
    ]


def test_the_hubs_level_holds_on_a_member_whose_namespace_has_none(user):
    hub, east, namespace = user.hub, user.fleet.api("east"), user.namespace
    user.create(NAMESPACE, namespace, "east")
    user.create(RESOURCE_QUOTA, "none", spec={"hard": {"pods": "0"}})
    calls = dry_runs(hub)
    free = user.submit(batch("free", pod={"hostPID": True}, clusters=EAST))
    user.reaches(free, "Running")
    assert dry_runs(hub) == calls

    label(hub, NAMESPACE, namespace, None, {ENFORCE: "baseline"})
    host_pid = {"plaintext": [{"path": "/spec/template/spec/hostPID", "operator": "add", "value": True}]}
    selectors = [{"apiVersion": "batch/v1", "kind": "Job", "name": "patched"}]
    rules = [{"targetCluster": {"clusterNames": ["east"]}, "overriders": host_pid}]
    user.create(OVERRIDE, "patched", spec={"resourceSelectors": selectors, "overrideRules": rules})
    refused = [(user.submit(job), *words) for job, *words in too_much()]
    for job, field, word in refused:
        reason = user.reaches(job, "Queued", reason_code="PodSecurity").reason
        assert field in reason and word in reason
        assert not user.left_behind(job)
    user.reaches(free, "Running", attempt=1)
    with Client(user.fleet.kubeconfig(), namespace=namespace) as client:
        (outlook,) = client.check([batch(pod={"hostIPC": True})])
    assert [each.code for each in outlook.obstacles] == ["PodSecurity"]

    calls = dry_runs(hub)
    for job in [user.submit(pytorch(f"plain-{index}", gpus=1, clusters=EAST)) for index in range(3)]:
        user.reaches(job, "Running")
    assert dry_runs(hub) == calls + 1

    user.create(SERVICE_ACCOUNT, "strong", "east")
    token = {"annotations": {"kubernetes.io/service-account.name": "strong"}}
    user.create(SECRET, "token", "east", type="kubernetes.io/service-account-token", metadata=token)
    mount = {"volumes": [{"name": "token", "secret": {"secretName": "token"}}]}
    mounter = user.submit(batch("mounter", pod=mount, clusters=EAST))
    borrower = user.submit(batch("borrower", pod={"serviceAccountName": "strong"}, clusters=EAST))
    patched = user.submit(batch("patched", clusters=EAST))
    driver = user.submit(spark("driver", clusters=EAST))

    def stopped_by(job, code):
        eventually(lambda: code in [each.code for each in user.reaches(job).obstacles])

    stopped_by(patched, "PodSecurity")
    stopped_by(driver, "WeakerPodSecurity")
    label(east, NAMESPACE, namespace, None, {ENFORCE: "baseline"})
    user.reaches(driver, "Running")
    stopped_by(borrower, "ServiceAccountNotShared")
    stopped_by(mounter, "ServiceAccountNotShared")
    label(east, SERVICE_ACCOUNT, "strong", namespace, {names.SHARED: "true"})
    user.reaches(borrower, "Running")

    label(hub, NAMESPACE, namespace, None, {ENFORCE: None})
    assert user.reaches(refused[0][0], "Running").cluster != "east"


def test_a_submitter_has_one_namespace_and_the_queues_that_are_open_to_it(user, new_namespace, tmp_path):
    other = new_namespace("hub")
    theirs = user.queue(namespaces=[other])
    user.create(SERVICE_ACCOUNT, "alice")
    user.create(
        ROLE_BINDING,
        "alice",
        roleRef={"kind": "ClusterRole", "name": "fleet-dispatcher-submitter"},
        subjects=[{"kind": "ServiceAccount", "name": "alice", "namespace": user.namespace}],
    )
    kubeconfig = account_kubeconfig(user.fleet, user.namespace, "alice", tmp_path)
    api, jobs = BlockingApi.from_environment(kubeconfig), job_resource(kind_of(batch()))

    def create(manifest, namespace=user.namespace):
        manifest["metadata"]["namespace"] = namespace
        user.submitted.append(api.create(jobs, manifest))
        return user.submitted[-1]

    with api, Client(kubeconfig) as client:
        job = create(batch())
        assert client.wait("batch", until="Running", timeout=30).cluster
        user.reaches(create(batch("theirs", queue=theirs)), "Queued", reason_code="NamespaceNotAllowed")
        mount = {"volumes": [{"name": "it", "secret": {"secretName": "member-east"}}]}
        user.reaches(create(batch("mount", pod=mount)), "Queued", reason_code="MissingDependency")

        here, dispatch = user.namespace, user.dispatch(job).name
        beyond = [
            lambda: create(batch(), other),
            lambda: create(batch(), names.SYSTEM_NAMESPACE),
            lambda: api.list(DISPATCH, other),
            lambda: api.list(DISPATCH),
            lambda: api.get(SECRET, "member-east", names.SYSTEM_NAMESPACE),
            lambda: api.list(SECRET, here),
            lambda: api.patch(DISPATCH, dispatch, here, {"status": {"queue": theirs}}),
            lambda: api.patch(jobs, "batch", here, {"status": {"active": 9}}, subresource="status"),
            lambda: api.patch(FLEET_QUEUE, theirs, None, {"spec": {"namespaces": None}}),
            lambda: api.patch(MEMBER_CLUSTER, "east", None, {"spec": {"unschedulable": True}}),
            lambda: label(api, NAMESPACE, here, None, {ENFORCE: "privileged"}),
            lambda: api.create(SERVICE_ACCOUNT, {"metadata": {"name": "more", "namespace": here}}),
            lambda: api.create(POD, {"metadata": {"name": "pod", "namespace": here}}, dry_run=True),
        ]
        for attempt in beyond:
            with pytest.raises(Forbidden, match="cannot"):
                attempt()
