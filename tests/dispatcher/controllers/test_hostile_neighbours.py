"""Good manifests beside hostile ones on real control planes, through a restart of the controller."""

import json

from dispatcher.api import names
from dispatcher.api.dispatch import Phase
from dispatcher.kube.resource import SERVICE_ACCOUNT
from dispatcher.kube.scheme import DISPATCH, MEMBER_CLUSTER
from dispatcher.manifests import for_submission, load_manifests
from dispatcher.sandbox.description import TRAINING_RUNTIME
from jobkinds import kind_of
from tests import jobs
from tests.dispatching import dispatcher
from tests.hostile import nested
from tests.jobkinds.builders import EXAMPLES, corpus, gang, job_in
from tests.waiting import eventually

# What their authors' clusters have, and the sandbox doesn't.
LACKING = ("MissingDependency", "MissingClaim", "NodeSelector")
RAN = (Phase.RUNNING, Phase.SUCCEEDED)


def with_spec(job, **fields):
    return job | {"spec": job["spec"] | fields}


def hostile_jobs():
    """By the words of each one's refusal."""
    sidecars = [{"name": f"c{n}", "image": "app"} for n in range(101)]
    return {
        "spec.extra: is nested more than 100 levels": with_spec(jobs.pytorch("deep"), extra=nested(250, "a")),
        "spec.extra: has 10,001 items": with_spec(jobs.tensorflow("long"), extra=[0] * 10_001),
        "spec.extra: takes the object past 1 MiB": with_spec(jobs.spark("large"), extra="x" * 2**20),
        "/tiers]: '[[[": jobs.pytorch("brackets", tiers="[" * 3000),
        "/tiers]: '[{": jobs.pytorch("surrogate", tiers='[{"name": "\\ud800"}]'),
        "Worker.replicas: asks for 2,147,483,649 pods": jobs.pytorch("many", workers=2**31),
        "the most that one pod may have": jobs.pytorch("greedy", gpus=10**18),
        "initContainers: has 101 entries": jobs.batch("crowded", pod={"initContainers": sidecars}),
        "spec: must be a mapping": jobs.pytorch("shapeless") | {"spec": "text"},
        "PyTorchJob has no role 'www": with_spec(
            jobs.pytorch("wordy"), pytorchReplicaSpecs={"w" * 10**5: {}}
        ),
    }


def queued(user, path, number):
    """A file's job as its author would submit it, under a name of its own."""
    job = for_submission(job_in(path))
    labels = (job["metadata"].get("labels") or {}) | {names.QUEUE: names.DEFAULT_QUEUE}
    job["metadata"] = {"name": f"good-{number}", "labels": labels}
    return user.submit(with_spec(job, managedBy=names.MANAGED_BY) if job["kind"] == "Job" else job)


def verdict(user, job):
    """Its status, once it runs or has been told what is in its way."""
    status = user.reaches(job)
    # The sandbox has no other scheduler, so such a job's pods are created and never bound.
    unbound = status.phase is Phase.STARTING and "placed by the scheduler" in status.reason
    assert status.phase in RAN or status.phase is Phase.SUSPENDED or status.obstacles or unbound, (
        status.reason
    )
    return status


def beside_hostile_jobs(user, controller, paths):
    """Each path's status. Half are submitted to the running controller, and the rest while it is down."""
    refused = {words: user.submit(job) for words, job in hostile_jobs().items()}
    # Most Spark applications name an account, and run once the hub has it.
    for name in {
        use.name
        for job in map(job_in, paths)
        for use in kind_of(job).references(job, gang(job))
        if use.kind == "ServiceAccount"
    }:
        user.create(SERVICE_ACCOUNT, name)
    half = len(paths) // 2
    good = [queued(user, path, number) for number, path in enumerate(paths[:half])]
    eventually(lambda: all(map(user.dispatch, (*refused.values(), *good))))
    controller.kill()
    good += [queued(user, path, number) for number, path in enumerate(paths[half:], half)]
    controller.start()

    for words, job in refused.items():
        assert words in user.reaches(job, "Queued", reason_code="InvalidJob").reason
    statuses = {
        path: eventually(lambda job=job: verdict(user, job), 60)
        for path, job in zip(paths, good, strict=True)
    }
    listed = json.loads(dispatcher(user.fleet, "get", "-n", user.namespace, "-o", "json").stdout)
    assert len(listed) == len(refused) + len(good)
    return statuses


def test_our_examples_run_beside_hostile_jobs(user, controller):
    for each in (manifest for path in EXAMPLES for manifest in load_manifests(path)):
        if each["kind"] == TRAINING_RUNTIME.kind:
            user.create(TRAINING_RUNTIME, each["metadata"]["name"], spec=each["spec"])
    statuses = beside_hostile_jobs(user, controller, EXAMPLES)
    assert {path.name: status.reason for path, status in statuses.items() if status.phase not in RAN} == {}


def test_real_manifests_are_dispatched_beside_hostile_jobs(shared, user, controller):
    statuses = beside_hostile_jobs(user, controller, list(corpus()))
    assert any(status.phase in RAN for status in statuses.values())
    for path, status in statuses.items():
        if not status.placement:
            assert status.reason_code in LACKING, status.reason
        else:
            placed = [(role.role, role.count) for role in status.placement.roles]
            assert placed == [(each["role"], each["count"]) for each in corpus()[path]["podsets"]]


def test_listings_leave_out_an_object_that_they_cant_read(user):
    never = "2026-01-01T00:00:00+99:99"  # The API server looks only at its form.
    running = user.submit(jobs.batch())
    user.reaches(running, "Running")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "odd", "uid": "odd"}
    user.create(MEMBER_CLUSTER, "odd", spec={"secretRef": {"name": "odd"}, "holdUntil": never})
    user.create(DISPATCH, "job-odd", spec={"job": owner}, status={"finishedAt": never})
    try:
        listed, members = (
            dispatcher(user.fleet, "get", "-n", user.namespace),
            dispatcher(user.fleet, "clusters"),
        )
        examined = dispatcher(user.fleet, "doctor", check=False)
    finally:
        user.hub.delete(DISPATCH, "job-odd", user.namespace)
    assert "batch" in listed.stdout
    assert f"Dispatch {user.namespace}/job-odd can't be read" in listed.stderr
    assert "east" in members.stdout
    assert "MemberCluster odd can't be read" in members.stderr
    assert "east" in examined.stdout
