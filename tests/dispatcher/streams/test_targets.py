from dataclasses import replace
from types import SimpleNamespace

import pytest

from dispatcher.api.base import timestamp
from dispatcher.api.dispatch import Dispatch, DispatchStatus
from dispatcher.lifecycle.observe.pods import PodStage
from dispatcher.query.objects import Refused
from dispatcher.query.questions import StreamQuestion
from dispatcher.streams import targets
from dispatcher.streams.targets import NotRunning, StreamTarget
from tests.dispatcher.joblogs.test_selection import GANG, PLACED, pod

RUNNING = DispatchStatus(phase="Running", cluster="east", placement=PLACED)
LEADER = GANG[0]
TARGET = StreamTarget("ns", "train", "job", "east", 1, "m-0", "m-0", "main")


def dispatch(status=RUNNING, uid="job"):
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "train", "uid": uid}
    return Dispatch(metadata={"name": "train", "namespace": "ns"}, spec={"job": job}, status=status)


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except (Refused, NotRunning) as error:
        return f"{type(error).__name__}: {error}"


NO_LEADER = "NotRunning: it has no m pod 0 on east"


@pytest.mark.parametrize(
    ("pods", "question", "answer"),
    [
        (GANG, {}, TARGET),
        (GANG, {"container": "side"}, replace(TARGET, container="side")),
        (GANG, {"role": "W", "index": 1}, replace(TARGET, pod="w-1", uid="w-1")),
        ([pod("m-late", created=5), *GANG], {}, TARGET),
        (GANG, {"container": "x"}, "Refused: m-0 has no container 'x'; it has main, side"),
        (GANG, {"role": "x"}, "Refused: the job has no role 'x'; it has m, w"),
        (GANG, {"index": 1}, "Refused: the indexes of m end at 0; name a role for another pod"),
        ([pod("m-0", PodStage.SUCCEEDED)], {}, "NotRunning: its pod m-0 has ended"),
        ([replace(LEADER, serial=2)], {}, NO_LEADER),
        ([replace(LEADER, namespace="other")], {}, NO_LEADER),
        ([replace(LEADER, placeholder=True)], {}, NO_LEADER),
        ([LEADER.vanished()], {}, NO_LEADER),
    ],
)
def test_the_pod_is_one_of_the_current_attempt(pods, question, answer):
    asked, own = StreamQuestion(dispatch="train", **question), targets.attempt_pods(dispatch(), pods)
    found = outcome(lambda: targets.target_in(targets.choose_pod(asked, dispatch(), own), asked, dispatch()))
    assert found == answer


@pytest.mark.parametrize(
    ("job", "now", "why"),
    [
        (dispatch(), LEADER, None),
        (None, LEADER, "the job has been deleted"),
        (dispatch(uid="namesake"), LEADER, "the job has been deleted"),
        (dispatch(DispatchStatus(phase="Failed", placement=PLACED)), LEADER, "the job has Failed"),
        (dispatch(RUNNING.replace(placement=PLACED.replace(attempt=2))), LEADER, "attempt 1 on east is over"),
        (dispatch(DispatchStatus(phase="Suspended")), LEADER, "attempt 1 on east is over"),
        (dispatch(RUNNING.replace(placement=PLACED.replace(serial=2))), LEADER, "the pod m-0 has gone"),
        (dispatch(), replace(LEADER, stage=PodStage.FAILED), "the pod m-0 has ended"),
        (dispatch(), LEADER.vanished(), "the pod m-0 has gone"),
        (dispatch(), None, "the pod m-0 has gone"),
    ],
)
def test_a_stream_lasts_no_longer_than_its_pods_place_in_the_job(job, now, why):
    assert targets.why_gone(TARGET, job, now) == why


@pytest.mark.parametrize(
    ("field", "state", "why"),
    [
        ("containerStatuses", {"running": {}}, None),
        ("initContainerStatuses", {"running": {}}, None),
        ("containerStatuses", {"waiting": {"reason": "CrashLoopBackOff"}}, ": CrashLoopBackOff"),
        ("initContainerStatuses", {"terminated": {"reason": "Completed"}}, ": Completed"),
        ("ephemeralContainerStatuses", {"running": {}}, ""),
    ],
)
def test_the_container_must_run(field, state, why):
    manifest = {
        "status": {field: [{"name": "side", "state": {"running": {}}}, {"name": "main", "state": state}]}
    }
    expected = None if why is None else f"NotRunning: the container main of m-0 isn't running{why}"
    assert outcome(targets.require_running, TARGET, manifest) == expected


@pytest.mark.parametrize(
    ("host_network", "ports", "allowed"),
    [(False, [10248], True), (True, [80, 81], True), (True, [80, 10248], False)],
)
def test_a_pod_on_its_nodes_network_gives_no_way_to_the_nodes_ports(host_network, ports, allowed):
    containers = {"containers": [{}, {"ports": [{"containerPort": 80}]}]}
    spec = {"hostNetwork": host_network, "initContainers": [{"ports": [{"containerPort": 81}]}], **containers}
    said = outcome(targets.require_own_ports, ports, {"metadata": {"name": "m-0"}, "spec": spec})
    assert said is None if allowed else "10248 isn't one" in said


COPY, CONTROLLER, OTHER = {"uid": "copy"}, {"uid": "set", "controller": True}, {"uid": "other"}


@pytest.mark.parametrize(
    ("created", "owners", "followed"),
    [
        (100, [OTHER, CONTROLLER, COPY], COPY),
        (100, [OTHER, CONTROLLER], CONTROLLER),
        (100, [OTHER], None),
        (100, [], None),
        (99, [COPY], None),
    ],
)
def test_owners_lead_to_the_copy_only_from_what_was_made_after_it(created, owners, followed):
    metadata = {"creationTimestamp": timestamp(created), "ownerReferences": owners}
    assert targets.owner_towards(SimpleNamespace(uid="copy", created=100), metadata) == followed
