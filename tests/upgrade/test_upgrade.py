"""Each release runs a fleet, and today's controller takes it over."""

import pytest

from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.kube.resource import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIGMAP,
    CRD,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
)
from dispatcher.kube.scheme import DISPATCH, FLEET_QUEUE
from dispatcher.setup import objects
from dispatcher.setup.admission import admission_policies
from dispatcher.setup.applying import delete_all
from dispatcher.setup.install import install
from dispatcher.setup.join import JoinOptions, join
from tests.commands import commands_of
from tests.dispatcher.controllers.distribution.conftest import Team
from tests.dispatcher.policies import builders as policies
from tests.dispatching import User
from tests.jobs import GPU, batch, pytorch, rayjob, spark, tensorflow
from tests.upgrade import stored
from tests.upgrade.releases import RELEASES, Release
from tests.waiting import eventually

EAST = f"{names.CLUSTER}=east"
CONFIGURED = {
    "serviceAccountName": "trainer",
    "volumes": [
        {"name": "a", "configMap": {"name": "rates"}},
        {"name": "b", "secret": {"secretName": "key"}},
    ],
}
WEB = policies.deployment(replicas=3, volumes=[{"name": "a", "configMap": {"name": "settings"}}])
BANNER = policies.config_map("banner", text="old")
# The first release knew no such job, and so distributed it.
RAY = rayjob("distributed", queue=None, spec={"suspend": True, "shutdownAfterJobFinishes": True})


def uninstall(fleet):
    """So that the release finds no CRD, admission policy or right that came after it."""
    hub, crds = fleet.api(), objects.own_crds()
    delete_all(hub, [*admission_policies(), *objects.user_roles(), *objects.basic_user_rights(), *crds])
    eventually(lambda: not any(hub.find(CRD, each["metadata"]["name"]) for each in crds))
    for api in map(fleet.api, fleet.members):
        for resource in (CLUSTER_ROLE_BINDING, CLUSTER_ROLE, ROLE_BINDING, ROLE):
            for meta in (each["metadata"] for each in api.list(resource)):
                if meta["name"].startswith("fleet-dispatcher-hub-"):
                    api.delete(resource, meta["name"], meta.get("namespace"))


def rejoin(fleet, **options):
    for name in fleet.members:
        join(
            HubClient(fleet.kubeconfig()),
            name,
            fleet.kubeconfig(name),
            JoinOptions(copy_roles=True, **options),
        )


@pytest.fixture(params=RELEASES)
def release(request, user, controller, tmp_path):
    """It has the shared sandbox, which afterwards is as today's `install` and `join` leave it."""
    fleet, release = user.fleet, Release(request.param, user.fleet, tmp_path)
    controller.stop()
    try:
        uninstall(fleet)
        release.run("install")
        for name in fleet.members:
            release.run(
                "join", name, "--member-kubeconfig", fleet.kubeconfig(name), "--copy-roles", "--distribute"
            )
        assert release.has_loaded("dispatcher.setup.install") and release.has_loaded("dispatcher.setup.join")
        assert not release.has_loaded("dispatcher.controllers.run")
        release.start_controller()
        assert release.has_loaded("dispatcher.controllers.run") and release.has_loaded("queues.admission")
        yield release
    finally:
        release.controller.stop()
        install(HubClient(fleet.kubeconfig()))
        rejoin(fleet)


@pytest.fixture
def team(release, user, controller):
    yield (team := Team(user.fleet, user.namespace))
    release.controller.stop()
    controller.start()
    team.clean_up()


def submit_jobs(user: User):
    """By name, once each is in its phase."""
    user.create(CONFIGMAP, "rates", data={"rate": "1"})
    user.create(SECRET, "key", stringData={"key": "value"})
    user.create(SERVICE_ACCOUNT, "trainer")
    user.create(ROLE, "trainer", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}])
    subjects = [{"kind": "ServiceAccount", "name": "trainer"}]
    user.create(ROLE_BINDING, "trainer", roleRef={"kind": "Role", "name": "trainer"}, subjects=subjects)
    # Every node has it, since a release may charge a pod for its planned node and not for its real one.
    amd = {"name": "amd", "nodeLabels": {"kubernetes.io/arch": "amd64"}}
    root = user.queue("root", guaranteed={GPU: 8}, limit={GPU: 40, "amd": 30}, flavors=[amd])
    wide = user.queue("wide", parent=root, guaranteed={GPU: 4}, weight=2, defaults={"maxFailovers": 5})
    narrow = user.queue("narrow", parent=root, limit={GPU: 2}, namespaces=[user.namespace])

    elastic = pytorch("elastic", 2, 1, master=False, restart="OnFailure", queue=wide)
    elastic["spec"]["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": 4, "rdzvBackend": "c10d"}
    suspended = batch("suspended", queue=wide)
    suspended["spec"]["suspend"] = True
    running = [
        pytorch("reserved", 1, 1, pod=CONFIGURED, queue=wide, clusters=EAST),
        tensorflow("checked", 1, pod=CONFIGURED, queue=wide, gang_mode="Check"),
        spark("etl", queue=wide),
        elastic,
        batch("holder", queue=narrow),
        *(batch(name, queue=wide) for name in ("moved", "succeeded", "failed")),
    ]
    jobs = {each["metadata"]["name"]: user.submit(each) for each in (*running, suspended)}
    for each in running:
        user.reaches(jobs[each["metadata"]["name"]], "Running")
    user.waits_for(jobs.setdefault("waiting", user.submit(batch("waiting", queue=narrow))), narrow)
    user.reaches(jobs["suspended"], "Suspended")
    user.finish(jobs["succeeded"])
    cluster, pod = a_pod_of(user, jobs["failed"])
    user.fleet.finish(cluster, user.namespace, pod, exit_code=3)
    fails_over(user, jobs["moved"])
    user.reaches(jobs["failed"], "Failed")
    eventually(
        lambda: not any(pod["status"]["phase"] == "Running" for pod in user.pods(jobs["failed"], cluster))
    )
    eventually(lambda: charges(user)[wide]["running"] == 5 and charges(user)[narrow]["waiting"] == 1)
    return jobs


def distribute(team: Team):
    divided = policies.propagation(
        WEB, divide=policies.weights(east=2, west=1), on=["east", "west"], propagateDeps=True
    )
    image = policies.patch("/spec/template/spec/containers/0/image", "example.com/web:west")
    rolling = {"rollingUpdate": {"maxUnavailable": 1, "unavailablePeriodSeconds": 0}}
    fixed = policies.placement(BANNER, strategy=rolling, placementType="PickFixed", clusterNames=["east"])
    home = policies.resource_override(
        BANNER, {"op": "add", "path": "/data/home", "value": "${MEMBER-CLUSTER-NAME}"}
    )
    overrides = policies.override(WEB, on=["west"], plaintext=[image]), home
    team.apply(*overrides, divided, fixed, policies.config_map(), WEB, BANNER)
    team.apply(policies.propagation(RAY, name="ray", on=["east", "west"]), RAY)
    team.is_on(RAY, "east", "west")
    team.runs(WEB, east=2, west=1)
    team.says(divided, "Available")
    team.says(fixed, "ResourcePlacementAvailable")


def a_pod_of(user, job):
    cluster = user.reaches(job, "Running").cluster
    return cluster, user.pods(job, cluster)[0]["metadata"]["name"]


def fails_over(user, job):
    attempt, (cluster, pod) = user.reaches(job, "Running").attempt, a_pod_of(user, job)
    user.fleet.evict(cluster, user.namespace, pod)
    user.reaches(job, "Running", attempt=attempt + 1)
    eventually(lambda: len(user.left_behind(job)) == 1)


def charges(user):
    return {
        queue["metadata"]["name"]: {
            key: queue["status"].get(key) for key in ("used", "borrowed", "running", "waiting")
        }
        for queue in user.hub.list(FLEET_QUEUE)
        if queue["metadata"]["name"].startswith(user.namespace)
    }


def undisturbed_by(change, user, team, controller):
    """Today's controller starts after the change, and leaves all as it was."""
    fleet, namespace = user.fleet, user.namespace
    on_hub, on_members, charged = (
        stored.on_hub(fleet, namespace),
        stored.on_members(fleet, namespace),
        charges(user),
    )
    for each in on_hub.values():
        assert not stored.lost(each, stored.as_written_today(each))

    change()
    # What the new controller says of the queues must be its own count.
    for name in charged:
        user.hub.patch(
            FLEET_QUEUE, name, None, {"status": {"used": None, "running": 99}}, subresource="status"
        )
    controller.start()

    # Once new work has come and gone, it has looked at all the old.
    user.finish(canary := user.submit(batch("canary")))
    note = policies.config_map("note")
    team.apply(policies.propagation(note, name="note"), note)
    team.is_on(note, *fleet.members)
    user.delete(canary)
    team.delete(note)
    eventually(lambda: not user.dispatch(canary) and "configmap-note" not in team.bindings())

    def hub_is_whole():
        assert charges(user) == charged
        assert stored.lost(stored.lasting(on_hub), stored.on_hub(fleet, namespace)) == []
        return True

    eventually(hub_is_whole)
    assert stored.on_members(fleet, namespace) == on_members
    assert user.hub.find(DISPATCH, "rayjob-distributed", namespace) is None


def still_reads(release, user):
    """The release's command line, against what today's controller has written."""
    phases = {
        each["spec"]["job"]["name"]: each["status"]["phase"]
        for each in user.hub.list(DISPATCH, user.namespace)
    }
    scope = "-n", user.namespace
    assert {each["name"]: each["phase"] for each in release.json(*scope, "get")} == phases
    assert "Disrupted" in release.run(*scope, "history", "moved")
    assert "east" in release.run(*scope, "why", "reserved")
    assert "reserved-master-0" in release.run(*scope, "logs", "reserved")
    for command, listed in (("queues", charges(user)), ("clusters", user.fleet.members)):
        assert set(listed) <= set(release.run(command).split())


@pytest.mark.timeout(420)
def test_todays_controller_takes_over(release, user, team, controller):
    fleet, jobs = user.fleet, submit_jobs(user)
    distribute(team)
    lasting = {
        key: state
        for key, state in stored.on_members(fleet, user.namespace).items()
        if key[2].startswith(("reserved", "etl", "elastic"))
    }

    # First only the controller is replaced: the CRDs and the members' rights are the release's.
    undisturbed_by(release.controller.stop, user, team, controller)
    assert "Traceback" not in release.controller.log.read_text()
    before = user.dispatch(jobs["holder"]).to_store()["status"]
    user.finish(jobs["holder"])
    after = user.dispatch(jobs["holder"]).to_store()["status"]
    assert stored.lost(before["history"], after["history"]) == []
    user.reaches(jobs["waiting"], "Running", attempt=1)
    fails_over(user, jobs["moved"])
    still_reads(release, user)

    def upgrade_the_rest():
        controller.stop()
        install(HubClient(fleet.kubeconfig()))
        rejoin(fleet, distribute=True)

    undisturbed_by(upgrade_the_rest, user, team, controller)
    commands_of(user)("resume", "suspended")
    user.finish(jobs["suspended"])
    fails_over(user, jobs["checked"])
    team.apply(policies.propagation(new := rayjob("new", 1, 1, queue=None), name="new"))
    user.finish(jobs.setdefault("new", user.submit(new)))
    assert [name.split("-")[1] for name in team.bindings() if name.startswith("rayjob")] == ["distributed"]
    team.apply(policies.config_map("banner", text="new"))
    eventually(lambda: team.find(BANNER, "east")["data"] == {"text": "new", "home": "east"})
    still_reads(release, user)
    assert lasting.items() <= stored.on_members(fleet, user.namespace).items()

    for job in jobs.values():
        user.delete(job)
    team.delete(WEB, BANNER, RAY)
    eventually(lambda: not stored.on_members(fleet, user.namespace))
    eventually(lambda: not user.hub.list(DISPATCH, user.namespace))
    eventually(lambda: not any(each["used"] or each["running"] for each in charges(user).values()))
