"""A member that lacks a right, loses its MemberCluster, or gets a second one."""

import base64
import shlex
from contextlib import contextmanager

import pytest

from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.kube.resource import CLUSTER_ROLE, CONFIGMAP, JOB, SECRET
from dispatcher.kube.scheme import MEMBER_CLUSTER
from dispatcher.setup.join import JoinOptions, join
from tests import jobs
from tests.commands import commands_of, findings
from tests.waiting import eventually

ON_EAST = f"{names.CLUSTER}=east"


def rejoin(user, name="east"):
    join(HubClient(user.fleet.kubeconfig()), name, user.fleet.kubeconfig(name), JoinOptions(copy_roles=True))


@contextmanager
def without_rights_to(user, controller, *resources):
    """As if east had been joined by a release that didn't need them."""
    east, name = (
        user.fleet.api("east"),
        f"fleet-dispatcher-hub-{HubClient(user.fleet.kubeconfig()).identity()}",
    )
    rules = [
        rule | {"resources": kept}
        for rule in east.get(CLUSTER_ROLE, name)["rules"]
        if (kept := [each for each in rule["resources"] if each not in resources])
    ]
    controller.kill()
    east.patch(CLUSTER_ROLE, name, None, {"rules": rules})
    try:
        controller.start()
        yield
    finally:
        rejoin(user)


def uids(user, job, cluster="east"):
    return sorted(pod["metadata"]["uid"] for pod in user.pods(job, cluster))


def test_pods_that_are_listed_before_their_nodes_and_their_job_stay_charged(user, controller):
    queue = user.queue(maxRunning=1)
    old = user.submit(jobs.batch("old", queue=queue, clusters=ON_EAST))
    user.reaches(old, "Running")

    with without_rights_to(user, controller, "nodes", "jobs"):
        user.member_is("east", "BadCredentials")
        user.delete(old)
        eventually(lambda: user.dispatch(old).metadata.deletion_timestamp)
        new = user.submit(jobs.batch("new", queue=queue, clusters=f"{names.CLUSTER}=west"))
        user.reaches(new, "Queued", reason_code="QuotaExhausted")
        # The deletion has had its step by the time that a later job is answered.
        user.reaches(user.submit(jobs.batch("later", queue=queue)), "Queued", reason_code="QuotaExhausted")
        assert not user.pods(new, "west")

    user.reaches(new, "Running")


def test_a_forbidden_watch_costs_only_the_jobs_that_depend_on_it(user, controller):
    user.hub.patch(MEMBER_CLUSTER, "east", None, {"metadata": {"labels": {"region": "eu"}}})
    user.create(CONFIGMAP, "settings")
    running = user.submit(jobs.tensorflow("running", clusters=ON_EAST))
    user.reaches(running, "Running")
    before, volumes = uids(user, running), [{"name": "a", "configMap": {"name": "settings"}}]

    with without_rights_to(user, controller, "tfjobs", "configmaps", "events", "runtimeclasses"):
        dependent = [
            user.submit(jobs.tensorflow(clusters=ON_EAST)),
            user.submit(jobs.batch("mounts", pod={"volumes": volumes}, clusters=ON_EAST)),
        ]
        user.finish(user.submit(jobs.batch("plain", clusters=ON_EAST)))
        for job, kind in zip(dependent, ("tfjobs", "configmaps"), strict=True):
            assert "dispatcher join" in user.waits_for(job, f"may not watch {kind}").reason
        user.reaches(running, "Running", reason_code="BadCredentials", attempt=1)
        eventually(
            lambda: ["east", "Ready,Degraded"] in [row[:2] for row in commands_of(user)("clusters").rows]
        )

        found = findings(user)
        assert found["east", "watches"]["remedy"] == found["east", "rights"]["remedy"]
        command = found["east", "rights"]["remedy"].split("`")[1]
        commands_of(user)(
            *shlex.split(command.replace("ADMIN_KUBECONFIG", str(user.fleet.kubeconfig("east"))))[1:]
        )

        for job in (*dependent, running):
            user.reaches(job, "Running", reason_code="Running", attempt=1)
        assert uids(user, running) == before
        member = user.hub.get(MEMBER_CLUSTER, "east")
        assert (member["spec"]["copyRoles"], member["metadata"]["labels"]["region"]) == (True, "eu")
        eventually(lambda: "Degraded" not in commands_of(user)("clusters").out)


def test_without_the_right_to_watch_crds_a_member_still_runs_batch_jobs(user, controller):
    with without_rights_to(user, controller, "customresourcedefinitions"):
        user.reaches(user.submit(jobs.batch(clusters=ON_EAST)), "Running")
        job = user.submit(jobs.pytorch(gpus=1, clusters=ON_EAST))
        user.waits_for(job, "may not watch pytorchjobs")
    user.reaches(job, "Running")


def test_without_the_right_to_watch_pods_a_member_is_of_no_use(user, controller):
    with without_rights_to(user, controller, "pods"):
        assert "pods is forbidden" in user.member_is("east", "BadCredentials")["conditions"][0]["message"]


@pytest.fixture
def on_east(user):
    """Runs jobs there, yet leaves them free to move. East is joined again afterwards."""

    def run(name, **options):
        job = user.submit(jobs.batch(name, clusters=ON_EAST, **options))
        user.reaches(job, "Running")
        return user.edit(job, {"metadata": {"annotations": {f"{names.GROUP}/clusters": None}}})

    yield run
    user.hub.delete(MEMBER_CLUSTER, "second")
    rejoin(user)
    user.member_is("east", "Connected")
    for job in user.submitted:
        eventually(lambda job=job: len(user.left_behind(job)) <= 1)


def test_deleting_a_membercluster_is_a_silence_and_restoring_it_ends_that(user, controller, on_east):
    careful = on_east("careful", on_cluster_loss="Wait", cluster_loss_seconds=0)
    patient, hasty = on_east("patient"), on_east("hasty", cluster_loss_seconds=3)
    before = uids(user, careful)

    user.hub.delete(MEMBER_CLUSTER, "east")
    user.reaches(careful, "Running", reason_code="MemberRemoved")
    controller.kill()
    controller.start()
    moved = user.reaches(hasty, "Running", attempt=2)

    assert "confirm-lost east" in user.reaches(careful, "Running", attempt=1).reason
    assert "confirm-lost east" in findings(user)["east", "contact"]["remedy"]
    rejoin(user)
    for job in (careful, patient):
        user.reaches(job, "Running", reason_code="Running", attempt=1, cluster="east")
    assert uids(user, careful) == before
    eventually(lambda: user.left_behind(hasty) == [moved.cluster])


def test_a_job_deleted_while_its_membercluster_is_gone_is_charged_and_then_cleaned_up(
    user, controller, on_east
):
    queue = user.queue(limit={jobs.GPU: 2})
    doomed = on_east("doomed", queue=queue)
    hasty = on_east("hasty", on_cluster_loss="Wait", cluster_loss_seconds=1)
    user.hub.delete(MEMBER_CLUSTER, "east")
    user.reaches(doomed, "Running", reason_code="MemberRemoved")

    user.delete(doomed)
    user.delete(hasty)
    eventually(lambda: not user.dispatch(hasty))
    controller.kill()
    controller.start()

    user.waits_for(successor := user.submit(jobs.batch("successor", queue=queue)), "limit")
    rejoin(user)
    user.reaches(successor, "Running")
    eventually(lambda: not user.left_behind(doomed))
    # Nothing is left that knows of it, so it is an orphan.
    user.fleet.api("east").delete(JOB, "hasty", user.namespace)
    eventually(lambda: not user.left_behind(hasty))


def test_the_pods_of_a_job_whose_name_was_reused_stay_charged_when_their_membercluster_goes(user, on_east):
    queue = user.queue(limit={jobs.GPU: 2})
    first = on_east("reused", queue=queue)
    user.fleet.cut("east", refuse=True)
    user.member_is("east", "Unreachable")
    user.delete(first)
    user.waits_for(second := user.submit(jobs.batch("reused", queue=queue)), "limit")

    user.hub.delete(MEMBER_CLUSTER, "east")

    # It is placed by a later cycle than the one that would have let the other in.
    user.reaches(user.submit(jobs.batch("later")), "Running")
    assert user.dispatch(second).status.phase == "Queued"
    user.fleet.restore("east")
    rejoin(user)
    user.reaches(second, "Running")
    eventually(lambda: not user.left_behind(first))


@pytest.mark.parametrize(
    ("deleted", "command"),
    [
        (True, ["confirm-lost", "east"]),
        (True, ["leave", "east", "--force"]),
        (False, ["leave", "east", "--force"]),
    ],
)
def test_a_persons_word_moves_the_jobs_of_a_member_that_is_gone(user, controller, on_east, deleted, command):
    job = on_east("careful", on_cluster_loss="Wait")
    controller.kill()
    if deleted:
        user.hub.delete(MEMBER_CLUSTER, "east")

    commands_of(user)(*command)
    controller.start()

    assert user.reaches(job, "Running", attempt=2, failovers=0).cluster != "east"


def test_a_second_name_for_a_cluster_is_refused_until_the_first_is_gone(user, controller, on_east):
    job = on_east("train", on_cluster_loss="Wait")
    before = uids(user, job)

    user.create(MEMBER_CLUSTER, "second", spec={"secretRef": {"name": "member-east"}})

    for _ in ("while it runs", "after a restart"):
        assert "the member east" in user.member_is("second", "Duplicate")["conditions"][0]["message"]
        pinned = user.submit(jobs.batch(f"pinned-{len(user.submitted)}", clusters=f"{names.CLUSTER}=second"))
        user.waits_for(pinned, "second name")
        user.delete(pinned)
        controller.kill()
        controller.start()
    user.hub.delete(MEMBER_CLUSTER, "east")
    user.reaches(job, "Running", reason_code="Running", cluster="second", attempt=1)
    assert uids(user, job) == before
    user.end_pods(job, "east")
    user.reaches(job, "Succeeded", attempt=1)
    user.delete(job)
    eventually(lambda: not user.dispatch(job))


def test_the_hub_is_refused_as_a_member(user):
    data = {"kubeconfig": base64.b64encode(user.fleet.kubeconfig().read_bytes()).decode()}
    user.create(SECRET, "itself", metadata={"namespace": names.SYSTEM_NAMESPACE}, data=data)
    user.create(MEMBER_CLUSTER, "itself", spec={"secretRef": {"name": "itself"}})

    assert "the hub" in user.member_is("itself", "Duplicate")["conditions"][0]["message"]
