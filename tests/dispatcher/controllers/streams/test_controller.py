"""Who gets tickets, and for which pod. No stream is opened, so the kubelets may be simulated."""

import asyncio
from contextlib import ExitStack

import pytest

from dispatcher import DispatcherError
from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.client.queries import ask
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import Forbidden
from dispatcher.kube.resource import CONFIGMAP, POD, SERVICE
from dispatcher.query.answers import StreamGrant
from dispatcher.sandbox.description import TRAINING_RUNTIME
from dispatcher.setup.applying import apply_all, delete_all
from dispatcher.setup.builders import manifest, rule
from dispatcher.setup.streams import stream_objects
from dispatcher.streams.protocol import PORT_FORWARD
from tests import jobs
from tests.commands import SEE_JOBS, commands_of, dispatcher, findings, kubeconfig_with
from tests.dispatcher.setup.test_join import may, stored_kubeconfig
from tests.ports import free_port
from tests.streams import debugger, members_with_streams, streams_to
from tests.waiting import eventually

EAST, WEST = (f"{names.CLUSTER}={name}" for name in ("east", "west"))


@pytest.fixture
def turn_on(installed, controller):
    """For the hub and for east."""
    pod = manifest(POD, "controller", spec=jobs.template("main", 0)["spec"])

    def turn_on():
        apply_all(installed.api(), [*stream_objects(), pod])
        undo.callback(delete_all, installed.api(), [pod])
        undo.callback(controller.start)
        undo.enter_context(members_with_streams(installed, "east"))
        controller.start(f"--listen-streams=127.0.0.1:{free_port()}", "--pod=controller")

    with ExitStack() as undo:
        yield turn_on


def grant(job, kubeconfig, **which):
    return asyncio.run(streams_to(job, kubeconfig, **which).ask(tickets=1))


def test_it_takes_the_hubs_switch_the_members_and_a_right_of_its_own(user, turn_on, tmp_path, new_namespace):
    fleet, admin = user.fleet, user.fleet.kubeconfig()
    job, on_west = user.submit(jobs.pytorch(clusters=EAST)), user.submit(jobs.batch(clusters=WEST))
    theirs = jobs.batch("theirs", clusters=EAST)
    theirs["metadata"]["namespace"] = new_namespace("hub")
    for each in (job, on_west, theirs := user.submit(theirs)):
        user.reaches(each, "Running")
    dev = debugger(user, tmp_path)

    def hub_may_exec(member):
        with BlockingApi.connect(stored_kubeconfig(fleet, member)) as api:
            return {
                may(api, verb, f"pods/{each}")
                for verb in ("get", "create")
                for each in ("exec", "portforward")
            }

    def refusals(kubeconfig, name):
        cli = commands_of(user, kubeconfig)
        return [cli("exec", name, "--", "id", code=1).err, cli("port-forward", name, ":80", code=1).err]

    join = "--kubeconfig", admin, "join", "east", "--member-kubeconfig", fleet.kubeconfig("east"), "--streams"
    for said in (*refusals(dev, "train"), dispatcher(*join, code=1).err):
        assert "off for this hub; an admin turns them on with the chart's `streams.enabled`" in said
    assert hub_may_exec("east") == {False} and ("hub", "streams") not in findings(user)

    turn_on()
    assert (hub_may_exec("east"), hub_may_exec("west")) == ({True}, {False})
    assert eventually(lambda: grant(job, dev).pod).name == "train-master-0"
    assert all("off for the member west; an admin" in said for said in refusals(dev, "batch"))

    every_other_right = rule("*", "* pods/log pods/exec pods/portforward"), rule("*", "*", names.GROUP)
    reader = kubeconfig_with(user, tmp_path, "reader", *SEE_JOBS, *every_other_right)
    for said, right in zip(refusals(reader, "train"), ("exec", "portforward"), strict=True):
        assert f"needs the right to create jobs/{right} in that namespace" in said
        assert "the role fleet-dispatcher-debugger" in said

    with pytest.raises(Forbidden, match="in that namespace"):
        grant(theirs, dev)
    hub, about = HubClient(dev), {"dispatch": "job-theirs", "tickets": 1}
    assert not ask(hub, StreamGrant, "exec", about, namespace=user.namespace, user=hub.username()).tickets
    with pytest.raises(Forbidden, match="must be your own name"):
        ask(hub, StreamGrant, "exec", about, namespace=user.namespace, user="admin")
    with pytest.raises(DispatcherError, match="doesn't say who makes it"):
        ask(hub, StreamGrant, "exec", about, namespace=user.namespace)
    for resource, name in ((SERVICE, "fleet-dispatcher:http"), (POD, "controller:8080")):
        with pytest.raises(Forbidden):
            hub.api.request("GET", resource.path(names.SYSTEM_NAMESPACE, name, "proxy/metrics"))

    user.set_member("west", streams=True)
    found = eventually(lambda: (found := findings(user))["west", "rights"]["result"] == "problem" and found)
    assert (
        "pods/exec" in found["west", "rights"]["message"] and "--streams" in found["west", "rights"]["remedy"]
    )
    assert "doesn't reach the controller" in found["hub", "streams"]["message"]
    user.set_member("west", streams=False)

    following = streams_to(job, dev, PORT_FORWARD, ports=[80])
    assert asyncio.run(following.ask()).pod
    user.finish(job)
    assert all("it has Succeeded" in said for said in refusals(dev, "train"))
    user.delete(job)
    user.reaches(user.submit(jobs.pytorch(clusters=EAST)), "Running")
    assert asyncio.run(following.ask()).waiting == "it has been deleted"


def test_each_kinds_own_pods_are_reached_and_no_strangers(user, turn_on):
    turn_on()
    admin, east, small = user.fleet.kubeconfig(), user.fleet.api("east"), {"gpus": 1, "clusters": EAST}
    user.create(TRAINING_RUNTIME, "torch", spec=jobs.runtime())
    pods_by_role = [
        (jobs.pytorch(**small), {None: "train-master-0", "worker": "train-worker-0"}),
        (jobs.batch(**small), {None: "batch-"}),
        (jobs.jobset(clusters=EAST), {None: "set-worker-0-0"}),
        (jobs.trainjob(**small), {None: "tune-node-0-0"}),
        (jobs.rayjob(**small), {None: "-head", "gpu": "-gpu-worker", "submitter": "ray-"}),
        (jobs.spark(clusters=EAST), {None: "etl-driver", "executor": "-exec-1"}),
    ]
    submitted = [(user.submit(job), pods) for job, pods in pods_by_role]
    for job, pods in submitted:
        for role, name in pods.items():
            assert name in eventually(lambda job=job, role=role: grant(job, admin, role=role).pod).name

    # Spark's executors come and go, so any number may be asked for.
    spark, decoy = submitted[-1][0], user.create(CONFIGMAP, "decoy", "east")["metadata"]
    [real] = (pod for pod in user.pods(spark, "east") if pod["metadata"]["name"].endswith("-exec-1"))
    driver = next(each for each in real["metadata"]["ownerReferences"] if each.get("controller"))
    impostors = {
        7: [],
        8: [driver | {"apiVersion": "v1", "kind": "ConfigMap", "name": "decoy", "uid": decoy["uid"]}],
        9: [driver | {"uid": decoy["uid"]}],
    }
    spec = jobs.template("main", 0, nodeName=real["spec"]["nodeName"])["spec"]
    for index, owners in impostors.items():
        labels = real["metadata"]["labels"] | {"spark-exec-id": str(index)}
        name, finalizers = f"stranger-{index}", ["example.com/stay"]
        user.create(
            POD,
            name,
            "east",
            metadata={"labels": labels, "ownerReferences": owners, "finalizers": finalizers},
            spec=spec,
        )

        def passed_over(index=index, name=name):
            answer = grant(spark, admin, role="executor", index=index)
            if answer.pod:
                raise RuntimeError(f"{answer.pod.name} was granted")
            assert f"{name} has its labels, but the job doesn't own it" in answer.waiting
            return True

        try:
            eventually(passed_over)
        finally:
            east.patch(POD, name, user.namespace, {"metadata": {"finalizers": None}})
            east.delete(POD, name, user.namespace, grace=0)
