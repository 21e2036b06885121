"""A real API server's words, and what we make of them."""

import asyncio
from pathlib import Path

from dispatcher.api import names
from dispatcher.controllers.members.dry_runs import try_job_anywhere
from dispatcher.kube.api import Api
from dispatcher.kube.resource import JOB, LIMIT_RANGE, NAMESPACE, RESOURCE_QUOTA
from dispatcher.lifecycle.admission.objections import Ground
from dispatcher.lifecycle.resolve import HubJob
from dispatcher.manifests import load_manifests
from jobkinds import kind_of
from jobkinds.gang import Gang
from jobkinds.kind import Stamp
from tests import jobs
from tests.waiting import eventually

EXAMPLES = Path(__file__).parents[4] / "examples"


def on_hub(job, namespace):
    given = {"namespace": namespace, "uid": "1234", "creationTimestamp": "2026-01-01T00:00:00Z"}
    return HubJob(kind_of(job), job | {"metadata": {"name": "generated", **job["metadata"], **given}})


def objections(fleet, sources):
    async def ask():
        async with await Api.from_environment(fleet.kubeconfig("north", direct=True)) as api:
            asked = (try_job_anywhere(api, each, copy_of(each)) for each in sources)
            return await asyncio.gather(*asked)

    return asyncio.run(ask())


def copy_of(source):
    gate = None if source.sizing.gang.unholdable else names.GATE
    return source.kind.member_copy(source.manifest, Stamp({"owner": "1234"}, {"ATTEMPT": "1"}, gate))


def refused_among(fleet, folder):
    files = sorted(folder.rglob("*.yaml"))
    found = [(file, on_hub(job, "default")) for file in files for job in load_manifests(file) if kind_of(job)]
    sized = [(file, job) for file, job in found if isinstance(job.sizing.gang, Gang)]
    assert len(sized) > 5
    answers = objections(fleet, [job for _, job in sized])
    return {file.name for (file, _), each in zip(sized, answers, strict=True) if each and each.is_verdict}


def test_none_of_our_examples_is_refused(installed):
    assert not refused_among(installed, EXAMPLES)


def test_of_other_peoples_jobs_only_a_broken_one_is_refused(installed, shared):
    # A toleration's key has a stray quote.
    assert refused_among(installed, shared / "data/jobs") == {"spark-app-without-webhook.yaml"}


def test_only_what_the_job_could_never_satisfy_is_a_verdict(installed, new_namespace):
    north = installed.api("north")
    plain, baseline, limited, demanding, full = (new_namespace("north") for _ in range(5))

    def create(resource, namespace, **fields):
        return north.create(resource, {"metadata": {"name": "it", "namespace": namespace}, **fields})

    level = {"pod-security.kubernetes.io/enforce": "baseline"}
    north.patch(NAMESPACE, baseline, None, {"metadata": {"labels": level}})
    create(LIMIT_RANGE, limited, spec={"limits": [{"type": "Pod", "max": {"cpu": "2"}}]})
    create(RESOURCE_QUOTA, demanding, spec={"hard": {"limits.cpu": "8"}})
    create(RESOURCE_QUOTA, full, spec={"hard": {"pods": "0"}})
    create(JOB, plain, spec=jobs.batch()["spec"])
    spark = jobs.spark()
    spark["spec"]["driver"]["template"] = {"spec": {"nodeSelecter": {}}}
    privileged = {"hostPID": True, "serviceAccountName": "later"}
    cases = [
        (jobs.batch(), plain, None),
        (jobs.pytorch(pod={"serviceAccountName": "later"}), plain, None),
        (jobs.batch(), "absent", None),
        (jobs.batch("it"), plain, (Ground.CIRCUMSTANCE, False)),
        (jobs.batch(), full, (Ground.CIRCUMSTANCE, False)),
        (spark, plain, (Ground.IGNORED_FIELD, False)),
        (jobs.pytorch(pod={"nodeSelecter": {}}), "absent", (Ground.INVALID, True)),
        (jobs.batch(pod=privileged), baseline, (Ground.NAMESPACE_RULE, True)),
        (jobs.batch(), limited, (Ground.NAMESPACE_RULE, True)),
        (jobs.batch(), demanding, (Ground.NAMESPACE_RULE, True)),
    ]

    def as_expected():
        answers = objections(installed, [on_hub(job, namespace) for job, namespace, _ in cases])
        assert [each and (each.ground, each.is_verdict) for each in answers] == [each[2] for each in cases]
        return True

    try:
        eventually(as_expected, timeout=10)
        assert not north.find(NAMESPACE, "absent")
    finally:
        north.delete(JOB, "it", plain)
