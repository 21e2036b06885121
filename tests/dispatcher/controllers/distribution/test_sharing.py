"""What a policy has in common with jobs and with other people's controllers."""

import time

import pytest

from dispatcher.api import names
from dispatcher.api.base import timestamp
from dispatcher.api.names import SOURCE
from dispatcher.kube.resource import EVENT, NAMESPACE
from dispatcher.ownership import jobs_using
from tests.dispatcher.controllers.distribution.conftest import BINDING
from tests.dispatcher.policies.builders import (
    config_map,
    deployment,
    fleet_selector,
    placement,
    propagation,
    resource_override,
    thing,
    weights,
)
from tests.jobs import batch, pytorch
from tests.waiting import eventually

RBAC = "rbac.authorization.k8s.io/v1"
EAST = f"{names.CLUSTER}=east"
ON_EAST = {"placementType": "PickFixed", "clusterNames": ["east"]}
SETTINGS = config_map(rate="1", old="1")
SHARED = (
    SETTINGS,
    thing("v1", "Secret", "login", data={"token": "aHVudGVyMg=="}),
    thing("v1", "ServiceAccount", "driver", annotations={"example.com/role": "reader"}),
    thing(RBAC, "Role", "driver", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]),
    thing(
        RBAC,
        "RoleBinding",
        "driver",
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "driver"},
        subjects=[{"kind": "ServiceAccount", "name": "driver"}],
    ),
)
POD = {
    "serviceAccountName": "driver",
    "volumes": [
        {"name": "a", "configMap": {"name": "settings"}},
        {"name": "b", "secret": {"secretName": "login"}},
    ],
}
KEEP = "example.com/keep"
AUDITED = {"type": "example.com/Audited", "status": "True", "reason": "Seen"}


@pytest.mark.parametrize("leaves_first", ["job", "policy"])
@pytest.mark.parametrize("comes_first", ["job", "policy"])
def test_what_a_job_and_a_policy_both_want_stays_until_both_are_gone(team, user, comes_first, leaves_first):
    policy = placement(*SHARED, **ON_EAST)
    team.apply(thing("v1", "Namespace", team.namespace, None), cluster="east")
    team.apply(*SHARED)

    def copies():
        return [each["metadata"] for obj in SHARED if (each := team.find(obj, "east"))]

    def marks():
        return [(bool(jobs_using({"metadata": each})), SOURCE in each["labels"]) for each in copies()]

    def data():
        return team.find(SETTINGS, "east")["data"]

    if comes_first == "policy":
        team.apply(policy)
        eventually(lambda: len(copies()) == len(SHARED))
    user.reaches(job := user.submit(batch(pod=POD, clusters=EAST)), "Running")
    team.apply(policy)
    eventually(lambda: marks() == [(True, True)] * len(SHARED))
    uids = [each["uid"] for each in copies()]

    # The content is the policy's, even where a job wrote it first.
    team.apply(resource_override(SETTINGS, {"op": "add", "path": "/data/home", "value": "east"}))
    team.apply(config_map(rate="2"))
    eventually(lambda: data() == {"rate": "2", "home": "east"})

    def job_leaves():
        user.delete(job)
        eventually(lambda: not user.dispatch(job))

    def policy_leaves():
        team.delete(policy)
        eventually(lambda: not team.bindings())

    first, last = (job_leaves, policy_leaves) if leaves_first == "job" else (policy_leaves, job_leaves)
    first()
    assert [each["uid"] for each in copies()] == uids
    assert marks() == [(leaves_first != "job", leaves_first == "job")] * len(SHARED)
    if leaves_first == "policy":
        eventually(lambda: data() == {"rate": "2"})
        assert "example.com/role" not in copies()[2]["annotations"]
    last()
    assert copies() == []


def test_a_policy_deletes_a_namespace_only_once_the_jobs_in_it_are_gone(team, user):
    selector = fleet_selector(thing("v1", "Namespace", team.namespace, None), selectionScope="NamespaceOnly")
    deleting = {"deleteStrategy": {"propagationPolicy": "Delete"}}
    team.apply(policy := placement(selector, name=team.namespace, wide=True, strategy=deleting, **ON_EAST))
    east = team.fleet.api("east")
    eventually(lambda: east.find(NAMESPACE, team.namespace))
    user.reaches(job := user.submit(batch(clusters=EAST)), "Running")

    team.delete(policy)
    eventually(lambda: "InUse" in str(team.bindings()))
    assert "deletionTimestamp" not in east.get(NAMESPACE, team.namespace)["metadata"]

    user.delete(job)
    eventually(lambda: not team.bindings())
    namespace = east.find(NAMESPACE, team.namespace)
    assert namespace is None or "deletionTimestamp" in namespace["metadata"]


def test_a_persons_word_moves_replicas_as_it_moves_jobs_while_the_hub_is_suspect(team, user):
    web = deployment(replicas=2)
    team.apply(propagation(web, on=["east", "north"], divide=weights(east=1, north=1)), web)
    team.runs(web, east=1, north=1)
    job = user.submit(batch(cluster_loss_seconds=3600, clusters=EAST))
    user.reaches(job, "Running")
    for name in ("east", "west"):
        team.fleet.cut(name, refuse=True)
    user.reaches(job, "Running", reason_code="HubSuspect")

    user.set_member("east", confirmedLostAt=timestamp(time.time(), "milliseconds"))

    eventually(lambda: team.find(web, "north")["spec"]["replicas"] == 2)


@pytest.mark.parametrize("wide", [False, True])
def test_a_policy_gets_an_event_as_a_job_does(team, wide):
    # A cluster-wide policy would also take what other tests have left under a common name.
    absent = config_map(team.namespace)
    team.apply(policy := propagation(absent, name=team.namespace, wide=wide, schedulerName="other"))
    about = f"involvedObject.uid={team.find(policy)['metadata']['uid']}"
    [event] = eventually(lambda: team.fleet.api().list(EVENT, fields=about))
    assert (event["type"], event["reason"]) == ("Warning", "FieldsWithoutEffect")
    assert event["metadata"]["namespace"] == ("default" if wide else team.namespace)


def test_other_peoples_labels_on_a_binding_survive_its_changes_and_its_end(team):
    hub, address = team.fleet.api(), (BINDING, "configmap-settings", team.namespace)
    team.apply(policy := propagation(SETTINGS, on=["east"]), SETTINGS)
    team.is_on(SETTINGS, "east")
    theirs = {"labels": {KEEP: "1"}, "annotations": {KEEP: "1"}, "finalizers": [KEEP, names.FINALIZER]}
    hub.patch(*address, {"metadata": theirs})

    # Even deleted, it serves for as long as they hold it.
    for member in ("west", "north"):
        team.edit(policy, {"spec": {"placement": {"clusterAffinity": {"clusterNames": [member]}}}})
        team.is_on(SETTINGS, member)
        assert theirs.items() <= hub.get(*address)["metadata"].items()
        hub.delete(*address)

    team.delete(SETTINGS)
    eventually(lambda: hub.get(*address)["metadata"]["finalizers"] == [KEEP])
    assert not team.holders(SETTINGS) and not team.bindings()[address[1]].targets
    hub.patch(*address, {"metadata": {"finalizers": None}})


def test_other_peoples_conditions_on_a_policy_and_on_jobs_stay(team, user):
    hub = team.fleet.api()

    def audit(obj):
        add = [{"op": "add", "path": "/status/conditions/0", "value": AUDITED}]
        hub.patch(*team.address(obj), add, strategy="json", subresource="status")

    def types(obj):
        return [each["type"] for each in team.find(obj)["status"]["conditions"]]

    team.apply(policy := propagation(SETTINGS, on=["east"]))
    team.says(policy, "Accepted")
    audit(policy)
    team.apply(SETTINGS)
    team.says(policy, "Available")
    assert AUDITED["type"] in types(policy)

    for manifest, end in ((batch(), "Complete"), (pytorch(gpus=1), "Succeeded")):
        user.reaches(job := user.submit(manifest), "Running")
        eventually(lambda job=job: team.find(job)["status"]["startTime"])
        hub.patch(*team.address(job), {"status": {"conditions": [AUDITED]}}, subresource="status")
        user.finish(job)
        eventually(lambda job=job, end=end: types(job)[-1] == end)
        assert types(job)[0] == AUDITED["type"]
