"""Queues on a real hub, in our dialect and in Kube-Queue's."""

from dispatcher.api import names
from dispatcher.controllers.queues.config import KUBE_QUEUE
from dispatcher.controllers.queues.queueunits import QUEUE_UNIT
from dispatcher.kube.resource import POD, PRIORITY_CLASS, RESOURCE_QUOTA
from dispatcher.kube.scheme import FLEET_QUEUE
from queues.quota.kubequeue import SUSPEND
from tests.jobs import GPU, batch, pytorch, spark
from tests.waiting import eventually


def priority_class(user, value, **fields):
    for cluster in ("hub", *user.fleet.members):
        user.create(PRIORITY_CLASS, user.namespace, cluster, value=value, **fields)
    return {"priorityClassName": user.namespace}


def test_a_limit_admits_by_priority_then_age_and_a_job_that_cannot_start_holds_none(user):
    queue = user.queue(limit={GPU: 2})
    urgent = priority_class(user, 100, preemptionPolicy="Never")
    nowhere = user.submit(batch("nowhere", queue=queue, clusters="no-such-label"))
    first = user.submit(batch("first", queue=queue))
    user.reaches(first, "Running")
    old, young = (user.submit(batch(name, queue=queue)) for name in ("old", "young"))
    high = user.submit(batch("high", queue=queue, pod=urgent))
    user.reaches(high, "Queued", reason_code="QuotaExhausted")
    eventually(lambda: user.hub.get(FLEET_QUEUE, queue)["status"]["waiting"] == 4)
    assert user.hub.get(FLEET_QUEUE, queue)["status"]["used"][GPU] == "2"

    user.finish(first)
    user.finish(high)
    user.reaches(old, "Running")

    user.hub.delete(FLEET_QUEUE, queue)
    user.reaches(young, "Queued", reason_code="UnknownQueue")
    user.reaches(old, "Running", attempt=1)
    assert user.dispatch(nowhere).status.phase == "Queued"


def test_an_owner_takes_its_guarantee_back_from_a_borrower(user):
    pool = user.queue("pool", limit={GPU: 16})
    owner, borrower = (user.queue(name, parent=pool, guaranteed={GPU: 8}) for name in ("owner", "borrower"))
    kept = user.submit(pytorch("kept", workers=0, queue=borrower))
    user.reaches(kept, "Running")
    victim = user.submit(
        pytorch("victim", workers=0, queue=borrower, max_failovers=0, behaviour={"shutdown-seconds": 1})
    )
    user.reaches(victim, "Running")

    claimant = user.submit(pytorch("claimant", workers=0, queue=owner))

    user.reaches(claimant, "Running")
    status = user.reaches(victim, "Queued", failovers=0, attempt=2)
    assert "QueuePreempted" in [entry.cause for entry in status.history]
    user.reaches(kept, "Running", attempt=1)
    user.finish(claimant)
    user.reaches(victim, "Running")


def test_a_broken_tree_is_a_condition_and_stops_no_running_job(user):
    queue = user.queue()
    job = user.submit(batch(queue=queue))
    user.reaches(job, "Running")

    user.hub.patch(FLEET_QUEUE, queue, None, {"spec": {"parent": "absent", "limit": {GPU: 0}}})

    valid = eventually(
        lambda: (c := user.hub.get(FLEET_QUEUE, queue)["status"]["conditions"][0])["status"] == "False" and c
    )
    assert valid["reason"] == "MissingParent"
    assert "absent" in valid["message"]
    user.reaches(job, "Running", attempt=1)


def test_executors_beyond_the_admitted_size_need_the_queues_consent(user):
    queue = user.queue(limit={"cpu": 3})
    manifest = spark(executors=1, queue=queue)
    manifest["spec"]["dynamicAllocation"] = {"enabled": True, "minExecutors": 1, "maxExecutors": 4}
    job = user.submit(manifest)
    cluster = user.reaches(job, "Running").cluster

    # As a driver does, ask for more executors like the first.
    first = next(
        pod for pod in user.pods(job, cluster) if pod["metadata"]["labels"][names.ROLE] == "executor"
    )
    for index in (7, 8):
        labels = {
            key: value for key, value in first["metadata"]["labels"].items() if key.startswith(names.GROUP)
        }
        metadata = {"name": f"more-{index}", "namespace": user.namespace, "labels": labels}
        spec = {
            "containers": first["spec"]["containers"],
            "volumes": first["spec"].get("volumes"),
            "schedulingGates": [{"name": names.GATE}],
        }
        user.fleet.api(cluster).create(POD, {"metadata": metadata, "spec": spec})

    def gated():
        return [
            pod["metadata"]["name"] for pod in user.pods(job, cluster) if pod["spec"].get("schedulingGates")
        ]

    eventually(lambda: user.hub.get(FLEET_QUEUE, queue)["status"]["used"]["cpu"] == "3")
    assert gated() == ["more-8"]
    user.hub.patch(FLEET_QUEUE, queue, None, {"spec": {"limit": {"cpu": 4}}})
    eventually(lambda: not gated())


def test_kube_queues_manifests_work_unchanged(user):
    user.create(RESOURCE_QUOTA, user.namespace, spec={"hard": {f"requests.{GPU}": "8"}})
    user.create(KUBE_QUEUE, user.namespace, spec={"queuePolicy": "Priority"})
    consumer = {"kind": "Notebook", "name": "theirs"}
    user.create(QUEUE_UNIT, "theirs", spec={"consumerRef": consumer, "resource": {GPU: "8"}})
    eventually(lambda: user.hub.get(QUEUE_UNIT, "theirs", user.namespace)["status"]["phase"] == "Dequeued")
    manifest = pytorch(workers=0, queue=None)
    manifest["metadata"]["annotations"][SUSPEND] = "true"
    job = user.submit(manifest)

    user.reaches(job, "Queued", reason_code="QuotaExhausted")
    user.hub.delete(QUEUE_UNIT, "theirs", user.namespace)
    status = user.reaches(job, "Running")
    eventually(lambda: SUSPEND not in user.job(job)["metadata"]["annotations"])
    assert SUSPEND not in user.job(job, status.cluster)["metadata"].get("annotations", {})

    user.edit(job, {"metadata": {"annotations": {SUSPEND: "true"}}})
    user.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
    user.reaches(job, "Suspended", queue=status.queue, attempt=2)
