"""What a file alone shows, through `check --offline`."""

import time

import pytest

from tests import jobs
from tests.commands import dispatcher, saved
from tests.dispatcher.warnings.builders import IRSA, account, beside, binding, role, service
from tools.generated import ROOT

AS_RUNNER, PEERS = {"serviceAccountName": "runner"}, {"subdomain": "peers"}
TOKEN = beside(
    "v1", "Secret", "token", type="kubernetes.io/service-account-token", data={"token": "aHVudGVy"}
)
DATA = {"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]}
FENCE = beside("networking.k8s.io/v1", "NetworkPolicy", "fence", spec={"podSelector": {}})
GROUP = {"kind": "Group", "name": "system:serviceaccounts:default"}


def policy(obj):
    selector = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
    spec = {"resourceSelectors": [selector], "placement": {}}
    return beside("policy.karmada.io/v1alpha1", "PropagationPolicy", "all", spec=spec)


def checked(folder, *manifests):
    return dispatcher("check", "--offline", "-o", "json", saved(folder, *manifests))


def warned(entry):
    return [f"{each['code']} {each['subject']}" for each in entry.get("warnings", ())]


@pytest.mark.parametrize(
    ("pod", "others", "expected"),
    [
        (AS_RUNNER, [account(annotations=IRSA)], ["CloudIdentity ServiceAccount runner"]),
        (
            AS_RUNNER,
            [account(labels={"azure.workload.identity/use": "true"})],
            ["CloudIdentity ServiceAccount runner"],
        ),
        (
            AS_RUNNER,
            [account(annotations={"cloud.example/iam-role": "a"})],
            ["CloudIdentity ServiceAccount runner"],
        ),
        (AS_RUNNER, [account(annotations={"meta.helm.sh/release-name": "a"}, labels={"role": "b"})], []),
        (AS_RUNNER, [account(annotations=IRSA, namespace="elsewhere")], []),
        (AS_RUNNER, [account(annotations=IRSA), policy(account())], []),
        ({}, [account(annotations=IRSA)], []),
        (
            {},
            [account("default", annotations={"iam.gke.io/gcp-service-account": "a"})],
            ["CloudIdentity ServiceAccount default"],
        ),
        (AS_RUNNER, [account(), role(), binding()], []),
        (AS_RUNNER, [account(), binding(to="ClusterRole")], ["RightsStay RoleBinding grant"]),
        (AS_RUNNER, [binding("ClusterRoleBinding", "ClusterRole")], ["RightsStay ClusterRoleBinding grant"]),
        (AS_RUNNER, [role(), binding(subject=GROUP)], ["RightsStay RoleBinding grant"]),
        (AS_RUNNER, [role(), binding(subject={"kind": "User", "name": "ann"})], []),
        (
            {"volumes": [{"name": "a", "secret": {"secretName": "token"}}]},
            [TOKEN],
            ["TokenStays Secret token"],
        ),
        (DATA, [beside("v1", "PersistentVolumeClaim", "data")], ["ObjectStays PersistentVolumeClaim data"]),
        (DATA, [], []),
        (
            {"priorityClassName": "gold"},
            [beside("scheduling.k8s.io/v1", "PriorityClass", "gold")],
            ["ObjectStays PriorityClass gold"],
        ),
        ({}, [FENCE], ["ObjectStays NetworkPolicy fence"]),
        ({}, [FENCE, policy(FENCE)], []),
        ({}, [beside("scheduling.volcano.sh/v1beta1", "PodGroup", "g")], ["ObjectStays PodGroup g"]),
        (
            {},
            [beside("v1", "Namespace", "a"), beside("fleet-dispatcher.dev/v1alpha1", "FleetQueue", "q")],
            [],
        ),
        ({}, [beside("v1", "ConfigMap", "for-later")], []),
        (PEERS, [service()], []),
        (PEERS, [], ["NoHeadlessService Service peers"]),
        (PEERS, [service(headless=False)], ["NoHeadlessService Service peers"]),
        (PEERS, [service(selector={})], ["NoHeadlessService Service peers"]),
        (PEERS, [service(selector={"job-name": "typo"})], ["NoHeadlessService Service peers"]),
        ({}, [service(selector={"job-name": "batch", "batch.kubernetes.io/job-completion-index": "0"})], []),
        ({}, [service(selector={"app": "etcd"})], ["ObjectStays Service peers"]),
        ({}, [service(headless=False)], ["ObjectStays Service peers"]),
    ],
)
def test_what_stays_behind(tmp_path, pod, others, expected):
    job = jobs.batch(pod=pod)
    job["metadata"]["namespace"] = "default"
    result = checked(tmp_path, job, *others)
    assert warned(result.json[0]) == expected
    assert result.err.count("warning: Job batch: ") == len(expected)
    assert "secret-name" not in result.out + result.err and "aHVudGVy" not in result.out + result.err


def test_an_object_concerns_the_jobs_that_use_it_and_is_told_once(tmp_path):
    claim = beside("v1", "PersistentVolumeClaim", "data")
    result = checked(tmp_path, jobs.batch(), jobs.batch("other", pod=DATA), service(), claim, FENCE)
    fence = "ObjectStays NetworkPolicy fence"
    assert list(map(warned, result.json)) == [[fence], ["ObjectStays PersistentVolumeClaim data", fence]]
    assert result.err.count("fence") == 1 and "Job batch and 1 more: " in result.err


@pytest.mark.parametrize("junk", [7, "text", [[]], {"a": {"b": []}}, [{"kind": [], "name": {}}]])
def test_malformed_objects_are_no_failure(tmp_path, junk):
    kinds = ("Service", "NetworkPolicy", "PodDisruptionBudget", "Role", "RoleBinding", "ServiceAccount")
    specs = (junk, {"clusterIP": "None", "selector": junk, "podSelector": {"matchExpressions": junk}})
    for spec in specs:
        body = {"spec": spec, "rules": junk, "subjects": junk, "roleRef": junk}
        others = [
            beside("v1", kind, "runner", {"labels": junk, "annotations": junk}, **body) for kind in kinds
        ]
        job = jobs.batch(pod=AS_RUNNER | {"subdomain": "runner"})
        assert "NoHeadlessService Service runner" in warned(checked(tmp_path, job, *others).json[0])


def test_a_sweep_with_a_service_for_each_job_is_quick_and_quiet(tmp_path):
    names = [f"run-{number}" for number in range(1000)]
    manifests = [jobs.batch(name, pod={"subdomain": name}) for name in names]
    started = time.process_time()
    assert checked(tmp_path, *manifests, *(service(name, {"job-name": name}) for name in names)).err == ""
    assert time.process_time() - started < 20


@pytest.mark.parametrize("folder", ["jobs", "checkpointing", "sandbox", "policies"])
def test_our_examples_give_none(folder):
    for path in sorted((ROOT / "examples" / folder).glob("*.yaml")):
        assert "warning" not in dispatcher("check", "--offline", path, code=None).err, path
