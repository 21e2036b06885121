import pytest

from dispatcher.api import names
from dispatcher.api.base import timestamp
from dispatcher.api.settings import Settings
from dispatcher.lifecycle.observe.events import LastEvent
from dispatcher.lifecycle.observe.pods import JobPod
from dispatcher.lifecycle.observe.signals import Signals
from jobkinds.resources import Resources


def ended(code, at=10, reason="Error", **more):
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": timestamp(at), **more}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def pod(phase, main, *, last=None, sidecar=None, **metadata):
    labels = {names.OWNER: "job", names.PLACEMENT: "1"}
    meta = {"name": "p", "namespace": "ns", "uid": "u", "labels": labels, "creationTimestamp": timestamp(0)}
    status = {
        "phase": phase,
        "containerStatuses": [{"name": "main", "state": main, "lastState": last or {}}],
        "initContainerStatuses": [{"name": "sidecar", "state": sidecar}] if sidecar else [],
    }
    manifest = {"metadata": meta | metadata, "spec": {"nodeName": "n"}, "status": status}
    return JobPod.from_manifest(manifest, Resources(), Signals(Settings()))


@pytest.mark.parametrize("sidecar_ends", [10, 11])
def test_the_crash_is_the_containers_that_failed_and_not_the_sidecars_that_was_then_killed(sidecar_ends):
    crash = pod("Failed", ended(3), sidecar=ended(143, sidecar_ends)).crash
    assert (crash.container, crash.exit_code) == ("main", 3)


@pytest.mark.parametrize(
    ("found", "cause", "words"),
    [
        (
            pod("Pending", waiting("ImagePullBackOff", "Back-off")),
            "ImagePullFailed",
            "(ImagePullBackOff: Back-off)",
        ),
        (
            pod("Pending", waiting("PodInitializing"), sidecar=waiting("InvalidImageName")),
            "ImagePullFailed",
            "Invalid",
        ),
        (
            pod("Pending", waiting("CreateContainerConfigError", "no key")),
            "ContainerNotCreated",
            "main (Create",
        ),
        (
            pod(
                "Running",
                waiting("CrashLoopBackOff"),
                last=ended(128, reason="StartError", message="no file"),
            ),
            "ContainerNotCreated",
            "StartError: no file",
        ),
        (pod("Pending", waiting("ContainerCreating")), None, ""),
        (pod("Running", waiting("CrashLoopBackOff"), last=ended(1)), None, ""),
    ],
)
def test_why_a_container_cant_start(found, cause, words):
    failure = found.cant_start or (None, "")
    assert failure[0] == cause and words in failure[1]


@pytest.mark.parametrize(("finished", "counts"), [(9, True), (10, False), (25, False)])
def test_a_clean_exit_that_we_find_already_being_deleted_counts_by_its_own_times(finished, counts):
    asked_at_10 = {"deletionTimestamp": timestamp(40), "deletionGracePeriodSeconds": 30}
    found = pod("Succeeded", ended(0, finished), **asked_at_10).merged_with(None, 50)
    assert found.really_succeeded is counts


def test_the_last_event_is_the_failure_if_it_came_in_the_second_of_the_try():
    def event(reason, kind, at):
        return {"reason": reason, "type": kind, "lastTimestamp": timestamp(at)}

    first_try = [event("Failed", "Warning", 5), event("Pulling", "Normal", 5)]
    assert LastEvent.among(first_try, 9).reason == "Failed"
    assert LastEvent.among([event("Pulling", "Normal", 6), *first_try], 9).reason == "Pulling"
