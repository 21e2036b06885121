"""Patient on silence: a member that doesn't answer, or refuses our credentials."""

import base64
import time

import yaml

from dispatcher.api import names
from dispatcher.api.base import epoch, timestamp
from dispatcher.kube.resource import SECRET
from dispatcher.kube.scheme import MEMBER_CLUSTER
from tests.jobs import batch, pytorch
from tests.waiting import eventually


def prefers(user, manifest, cluster):
    """Runs the job on that member, yet leaves it free to move."""
    manifest["metadata"]["annotations"][f"{names.GROUP}/clusters"] = f"{names.CLUSTER}={cluster}"
    job = user.submit(manifest)
    user.reaches(job, "Running", cluster=cluster)
    return user.edit(job, {"metadata": {"annotations": {f"{names.GROUP}/clusters": None}}})


def test_each_job_on_a_silent_member_follows_its_own_policy(user, controller):
    hasty = prefers(user, batch("hasty", cluster_loss_seconds=4), "east")
    patient = prefers(user, batch("patient", cluster_loss_seconds=3600), "east")
    careful = prefers(user, batch("careful", cluster_loss_seconds=0, on_cluster_loss="Wait"), "east")
    pinned = user.submit(batch("pinned", cluster_loss_seconds=0, clusters=f"{names.CLUSTER}=east"))
    user.reaches(pinned, "Running")

    user.fleet.cut("east")
    since = user.member_is("east", "Unreachable")["silentSince"]
    controller.kill()
    controller.start()

    assert user.reaches(user.submit(batch("new")), "Running").cluster != "east"
    moved = user.reaches(hasty, "Running", attempt=2)
    assert user.member_is("east", "Unreachable")["silentSince"] == since
    assert "confirm-lost" in user.reaches(careful, "Running", reason_code="MemberSilent", attempt=1).reason
    user.reaches(pinned, "Recovering", attempt=1)
    # What the abandoned attempt says of itself no longer counts.
    user.end_pods(hasty, "east")

    user.fleet.restore("east")
    eventually(lambda: user.left_behind(hasty) == [moved.cluster])
    user.reaches(hasty, "Running", attempt=2)
    for job in (patient, careful, pinned):
        user.reaches(job, "Running", reason_code="Running", attempt=1, failovers=0)


def test_a_hold_stays_the_move_and_a_persons_word_makes_it(user):
    job = prefers(user, pytorch(cluster_loss_seconds=0), "east")
    doomed = prefers(user, batch("doomed"), "east")
    user.set_member("east", holdUntil=timestamp(time.time() + 3600))

    user.fleet.cut("east", refuse=True)
    user.reaches(job, "Running", reason_code="MemberSilent", attempt=1)
    since = user.member_is("east", "Unreachable")["silentSince"][:19]
    for each in (job, doomed):
        eventually(
            lambda each=each: f"stale since {since}" in user.job(each)["status"]["conditions"][0]["message"]
        )
    user.delete(doomed)
    assert "waiting for east" in user.reaches(doomed, reason_code="Deleting").reason
    # Its name is free again at once, although the member can't be cleaned yet.
    reborn = user.submit(batch("doomed"))
    user.reaches(reborn, "Running", attempt=1)
    assert user.dispatch(job).status.departure is None

    user.set_member("east", confirmedLostAt=timestamp(time.time(), "milliseconds"))
    assert user.reaches(job, "Running", attempt=2).cluster != "east"
    eventually(lambda: "stale" not in str(user.job(job)["status"]))

    user.fleet.restore("east")
    eventually(lambda: not user.left_behind(doomed))


def test_when_most_members_fall_silent_together_nothing_moves(user):
    job = prefers(user, batch(cluster_loss_seconds=1), "east")

    user.fleet.cut("east", refuse=True)
    user.fleet.cut("west", refuse=True)

    user.reaches(job, "Running", reason_code="HubSuspect", attempt=1)
    # A failover goes ahead of any new job, so one that was due would have begun before this one runs.
    overdue = epoch(user.member_is("east", "Unreachable")["silentSince"]) + 1
    eventually(lambda: time.time() > overdue)
    assert user.reaches(user.submit(batch("later")), "Running").cluster == "north"
    assert [entry.event for entry in user.dispatch(job).status.history][-1] == "Running"

    user.fleet.restore("west")
    assert user.reaches(job, "Running", attempt=2).cluster != "east"


def test_bad_credentials_are_reported_as_that_and_new_ones_need_no_restart(user, controller):
    job = prefers(user, batch(cluster_loss_seconds=0), "east")
    name = user.hub.get(MEMBER_CLUSTER, "east")["spec"]["secretRef"]["name"]
    good = user.hub.get(SECRET, name, names.SYSTEM_NAMESPACE)["data"]
    config = yaml.safe_load(base64.b64decode(good["kubeconfig"]))
    config["users"][0]["user"]["token"] = "a-revoked-token"

    try:
        user.hub.patch(
            SECRET, name, names.SYSTEM_NAMESPACE, {"stringData": {"kubeconfig": yaml.dump(config)}}
        )
        user.member_is("east", "BadCredentials")
        user.reaches(job, "Running", reason_code="BadCredentials", attempt=1)
    finally:
        user.hub.patch(SECRET, name, names.SYSTEM_NAMESPACE, {"data": good})

    user.reaches(job, "Running", reason_code="Running", attempt=1)
    assert "a-revoked-token" not in controller.log.read_text()
