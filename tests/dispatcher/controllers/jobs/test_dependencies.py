"""A job's configuration travels with it."""

from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.kube.resource import (
    CLAIM,
    CONFIGMAP,
    NAMESPACE,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
)
from dispatcher.setup.join import JoinOptions, join
from tests.commands import commands_of, kubeconfig_with, saved
from tests.dispatcher.warnings.builders import IRSA, account, service
from tests.jobs import GPU, batch, spark
from tests.waiting import eventually

EAST = f"{names.CLUSTER}=east"
VOLUMES = [{"name": "a", "configMap": {"name": "settings"}}, {"name": "b", "secret": {"secretName": "token"}}]


def test_it_is_shared_follows_edits_and_goes_with_the_last_job(user, controller):
    east = user.fleet.api("east")
    user.create(CONFIGMAP, "settings", data={"rate": "1"})
    user.create(SECRET, "token", stringData={"token": "hunter2"})
    user.create(SECRET, "registry", stringData={"auth": "hub"})
    user.create(SERVICE_ACCOUNT, "driver", imagePullSecrets=[{"name": "registry"}])
    user.create(
        ROLE, "driver", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get"]}]
    )
    subjects = [{"kind": "ServiceAccount", "name": "driver"}, {"kind": "User", "name": "somebody"}]
    user.create(ROLE_BINDING, "driver", roleRef={"kind": "Role", "name": "driver"}, subjects=subjects)
    pod = {"volumes": VOLUMES, "serviceAccountName": "driver"}
    jobs = [user.submit(batch(name, pod=pod, clusters=EAST)) for name in ("one", "two")]
    for job in jobs:
        user.reaches(job, "Running")

    copies = [(CONFIGMAP, "settings"), (SECRET, "token"), (SECRET, "registry")]
    copies += [(kind, "driver") for kind in (SERVICE_ACCOUNT, ROLE, ROLE_BINDING)]
    present = lambda: [name for kind, name in copies if east.find(kind, name, user.namespace)]  # noqa: E731
    assert len(present()) == 6
    assert [each["name"] for each in east.get(ROLE_BINDING, "driver", user.namespace)["subjects"]] == [
        "driver"
    ]

    user.hub.patch(CONFIGMAP, "settings", user.namespace, {"data": {"rate": "2"}})
    eventually(lambda: east.get(CONFIGMAP, "settings", user.namespace)["data"] == {"rate": "2"})

    user.delete(jobs[0])
    eventually(lambda: not user.dispatch(jobs[0]))
    assert len(present()) == 6
    user.delete(jobs[1])
    eventually(lambda: not user.dispatch(jobs[1]))
    assert present() == []
    assert "hunter2" not in controller.log.read_text()


def test_what_a_member_has_of_its_own_is_used_or_rules_it_out_but_is_never_changed(user):
    user.create(CONFIGMAP, "settings", data={"rate": "1"})
    user.create(SERVICE_ACCOUNT, "cloud")
    for cluster, rate in (("east", "other"), ("west", "1"), ("north", "1")):
        user.create(NAMESPACE, user.namespace, cluster)
        user.create(CONFIGMAP, "settings", cluster, data={"rate": rate})
        user.create(SECRET, "token", cluster, stringData={"token": cluster})
        user.create(SERVICE_ACCOUNT, "cloud", cluster, automountServiceAccountToken=False)
    volumes = [*VOLUMES, {"name": "c", "persistentVolumeClaim": {"claimName": "data"}}]
    job = user.submit(
        batch(pod={"volumes": VOLUMES, "serviceAccountName": "cloud"}, clusters=f"{names.CLUSTER}!=north")
    )
    claimant = user.submit(batch("claimant", pod={"volumes": volumes}))

    user.reaches(job, "Running", cluster="west")
    user.waits_for(claimant, "data")
    assert not user.fleet.api("west").list(CLAIM, user.namespace)
    stuck = user.submit(batch("stuck", pod={"volumes": VOLUMES}, clusters=EAST))
    user.waits_for(stuck, "settings")

    user.delete(job)
    eventually(lambda: not user.dispatch(job))
    for kind, name in ((CONFIGMAP, "settings"), (SECRET, "token"), (SERVICE_ACCOUNT, "cloud")):
        assert "labels" not in user.fleet.api("west").get(kind, name, user.namespace)["metadata"]

    user.fleet.api("east").patch(CONFIGMAP, "settings", user.namespace, {"data": {"rate": "1"}})
    user.reaches(stuck, "Running")


def test_headless_services_travel_even_if_they_come_late_and_what_stays_is_told(user, tmp_path):
    east, cli = user.fleet.api("east"), commands_of(user)
    job = batch(pod={"subdomain": "peers", "serviceAccountName": "runner"}, clusters=EAST, max_failover=1)
    file = saved(tmp_path, service(), service("ui", headless=False), account(annotations=IRSA), job)
    expected = ["UnknownOption", "CloudIdentity", "ObjectStays"]

    def codes(entry):
        return [each["code"] for each in entry["warnings"]]

    assert codes(cli("check", file, "-o", "json").json[0]) == expected
    assert codes(cli("submit", file, "-o", "json").json[0]) == expected
    job["metadata"]["namespace"] = user.namespace
    user.submitted.append(job := user.job(job))
    user.reaches(job, "Running")
    copy = east.get(SERVICE, "peers", user.namespace)["spec"]
    assert (copy["clusterIP"], copy["selector"]) == ("None", {"job-name": "batch"})
    assert {"key": GPU, "operator": "Exists", "effect": "NoSchedule"} in user.pods(job, "east")[0]["spec"][
        "tolerations"
    ]

    # A viewer may read neither the account nor the Services.
    viewer = commands_of(
        user, kubeconfig_with(user, tmp_path, "viewer", everywhere="fleet-dispatcher-viewer")
    )
    told = viewer("why", "batch", "-o", "json")
    assert codes(told.json) == expected and "without it on east" in told.err

    user.create(SERVICE, "late", spec=service()["spec"])
    user.hub.patch(SERVICE, "peers", user.namespace, {"spec": {"publishNotReadyAddresses": True}})
    specs = lambda: {each["metadata"]["name"]: each["spec"] for each in east.list(SERVICE, user.namespace)}  # noqa: E731
    eventually(
        lambda: specs().keys() == {"peers", "late"} and specs()["peers"].get("publishNotReadyAddresses")
    )
    user.delete(job)
    eventually(lambda: not user.dispatch(job))
    assert specs() == {}


def test_a_driver_waits_for_a_member_where_its_account_has_rights_whose_own_gang_mode_then_counts(user):
    user.create(SERVICE_ACCOUNT, "driver")
    subjects = [{"kind": "ServiceAccount", "name": "driver"}]
    user.create(ROLE_BINDING, "edit", roleRef={"kind": "ClusterRole", "name": "edit"}, subjects=subjects)
    job = spark(executors=1)
    job["spec"]["driver"]["serviceAccount"] = "driver"
    job = user.submit(job)
    assert "ClusterRole edit" in user.reaches(job, "Queued", reason_code="MissingRole").reason

    user.set_member("west", gangMode="Check")
    try:
        hub = HubClient(user.fleet.kubeconfig())
        join(hub, "west", user.fleet.kubeconfig("west"), JoinOptions(copy_roles=True))
        user.create(NAMESPACE, user.namespace, "west")
        user.create(SERVICE_ACCOUNT, "driver", "west")
        placement = user.reaches(job, "Running", cluster="west").placement
    finally:
        user.set_member("west", gangMode=None)
    assert (placement.mode, placement.fallback) == ("Check", "the member's own gangMode is Check")
    assert commands_of(user)("why", "etl").err == ""
