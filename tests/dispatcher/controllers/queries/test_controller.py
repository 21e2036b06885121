"""Questions that need a member's data, asked with hub credentials only."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dispatcher import Client, DispatcherError
from dispatcher.api import names
from dispatcher.client.fleet import FleetClient
from dispatcher.client.hub import HubClient
from dispatcher.client.queries import ask
from dispatcher.kube.errors import Forbidden
from dispatcher.kube.resource import ADMISSION_BINDING, SECRET
from dispatcher.kube.scheme import resource_of
from dispatcher.query.answers import Outlook
from dispatcher.query.objects import POLICY, Query
from dispatcher.setup.admission import admission_policies, unenforced_policies
from dispatcher.setup.applying import apply_all
from dispatcher.setup.builders import rule
from tests import jobs
from tests.commands import SEE_JOBS, commands_of, kubeconfig_with
from tests.waiting import eventually

ON_EAST = f"{names.CLUSTER}=east"


def test_a_log_is_followed_across_a_failover_and_a_restart(user, controller, tmp_path):
    reader = kubeconfig_with(user, tmp_path, "reader", *SEE_JOBS, rule("get", "pods/log"))
    job, lines = user.submit(jobs.pytorch(workers=3)), []

    def follow():
        for line in Client(reader, namespace=user.namespace).logs("train", follow=True):
            lines.append((line.attempt, line.text))

    with ThreadPoolExecutor() as pool:
        following = pool.submit(follow)
        try:
            first = user.reaches(job, "Running").cluster
            eventually(lambda: (1, "working") in lines)
            user.fleet.reclaim(first, user.node_of(first, "train-worker-0"))
            second = user.reaches(job, "Running", attempt=2).cluster
            eventually(lambda: (2, "working") in lines)
            worker = commands_of(user, reader)("logs", "train", "--role", "worker", "--index", "2").out
            assert "train-worker-2" in worker
            controller.kill()
            user.fleet.finish(second, user.namespace, "train-master-0")
            controller.start()
            following.result(40)
        finally:
            user.delete(job)
    assert len(lines) == len(set(lines))
    assert [attempt for attempt, text in lines if text.startswith("exited with code")] == [1, 2]
    assert (2, f"DISPATCHER_CLUSTER={second}") in lines


def test_the_hubs_rbac_decides_who_learns_what(user, tmp_path, new_namespace):
    user.reaches(user.submit(jobs.pytorch(workers=3, clusters=ON_EAST)), "Running")
    secretive = jobs.pytorch("secret-project", workers=3, clusters=ON_EAST)
    secretive["metadata"]["namespace"] = new_namespace("hub")
    for job in (secretive, jobs.pytorch("mine", workers=3, clusters=ON_EAST)):
        user.reaches(user.submit(job), "Queued")
    viewer = kubeconfig_with(user, tmp_path, "viewer", *SEE_JOBS, rule("list", "pods nodes"))
    cli, hub = commands_of(user, viewer), HubClient(viewer)

    assert "needs the right to get pods/log" in cli("logs", "train", code=1).err
    assert "behind 1 other job" in cli("why", "mine").out
    assert "behind pytorchjob/secret-project" in commands_of(user)("why", "mine").out
    assert [row[:2] for row in cli("get", "po", "train-master-0", "-M").rows] == [
        ["CLUSTER", "NAME"],
        ["east", "train-master-0"],
    ]
    for refused in (("get", "pods", "-A", "-M"), ("get", "secrets", "-M"), ("get", "nodes", "-M")):
        assert "needs the right to list" in cli(*refused, code=1).err
    with pytest.raises(Forbidden):
        hub.api.list(resource_of(Query))

    # A client of one's own can name one scope and ask about another.
    theirs = {"namespace": secretive["metadata"]["namespace"], "dispatch": "pytorchjob-secret-project"}
    with pytest.raises(DispatcherError, match="another namespace"):
        ask(hub, Outlook, "why", theirs, namespace=user.namespace)
    with pytest.raises(DispatcherError, match="belong to no namespace"):
        ask(hub, list, "get", namespace=user.namespace, resource="nodes")

    try:
        user.hub.delete(ADMISSION_BINDING, POLICY)
        eventually(lambda: unenforced_policies(user.hub))
        assert "doesn't enforce the admission policy" in cli("logs", "train", code=1).err
    finally:
        apply_all(user.hub, admission_policies())
        eventually(lambda: not unenforced_policies(user.hub))


def test_surveys_of_the_members(user):
    cli, value = commands_of(user), base64.b64encode(b"hunter2").decode()
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"data": {"password": value}})}
    metadata = {"namespace": "default", "annotations": applied}
    user.create(SECRET, "login", "west", metadata=metadata, data={"password": value})
    listed = cli("get", "secret/login", "-m", "west", "-n", "default", "-o", "json")
    assert (listed.json[0]["items"][0]["keys"], value in listed.out) == (["password"], False)
    assert "join --distribute" in cli("get", "deploy", "-m", "east", code=1).err

    for name in ("a", "b"):
        user.reaches(
            user.submit(jobs.pytorch(name, workers=1, clusters=f"{names.CLUSTER}!=north")), "Running"
        )
    (home,) = {job["cluster"] for job in cli("get", "-o", "json").json}
    other = ({"east", "west"} - {home}).pop()
    nodes = FleetClient(HubClient(user.fleet.kubeconfig())).nodes()
    assert [(node.used, node.free) for node in nodes if node.cluster == home] == [(8, 0)] * 4

    user.reaches(user.submit(jobs.batch(pods=1, clusters=f"{names.CLUSTER}={other}")), "Running")
    for _ in range(2):  # A rehearsal leaves nothing booked.
        moves = cli("drain", home, "--dry-run", "-o", "json").json
        assert [(move["job"], move.get("to")) for move in moves] == [
            ("pytorchjob/a", other),
            ("pytorchjob/b", None),
        ]
    assert {job["cluster"] for job in cli("get", "pytorchjobs", "-o", "json").json} == {home}
