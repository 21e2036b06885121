"""Copies and mirrored statuses, as a real API server judges them."""

from dataclasses import replace

import pytest

from dispatcher.kube.errors import ApiError
from dispatcher.kube.resource import CRD, JOB, Resource
from dispatcher.manifests import load_manifests
from jobkinds import kind_of
from tests.jobkinds.builders import DATA, EXAMPLES, copy_of, corpus, job_in, needs_corpus, pytorch
from tests.jobkinds.histories import at, histories
from tests.waiting import eventually

GROUP = "job-kinds.example.com"
MANAGED_BY = "example.com/tests"
NEWER_CRDS = [
    path for name in ("jobsets", "trainjobs", "rayjobs") for path in DATA.glob(f"newer-crds/*_{name}.yaml")
]


@pytest.fixture(scope="module")
def operators_crds(fleet):
    """The operators' own, under a group that nothing else in the fleet watches."""
    hub, names = fleet.api(), []
    for path in [*sorted((DATA / "crds").glob("*.yaml")), *NEWER_CRDS]:
        (crd,) = load_manifests(path)
        names.append(f"{crd['spec']['names']['plural']}.{GROUP}")
        crd["spec"]["names"].pop("shortNames", None)
        hub.create(CRD, crd | {"metadata": {"name": names[-1]}, "spec": crd["spec"] | {"group": GROUP}})
    for name in names:
        eventually(lambda name=name: is_established(hub.get(CRD, name)))
    yield
    for name in names:
        hub.delete(CRD, name)


def is_established(crd):
    conditions = crd["status"]["conditions"] or ()
    return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)


def resource_of(job):
    kind = kind_of(job)
    resource = Resource(kind.group, kind.version, kind.plural, kind.kind)
    return resource if resource == JOB else replace(resource, group=GROUP)


def create_strictly(hub, job, namespace):
    resource = resource_of(job)
    body = job | {"apiVersion": resource.api_version, "metadata": job["metadata"] | {"namespace": namespace}}
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    hub.request("POST", resource.path(namespace), params=params, body=body)


def replay(hub, job, namespace):
    """Every status must be stored exactly as it is written, or it would be written again and again."""
    kind, resource = kind_of(job), resource_of(job)
    metadata = {"generateName": "job-", "namespace": namespace}
    for history in histories(job):
        stored = hub.create(resource, job | {"apiVersion": resource.api_version, "metadata": metadata})
        for minute, (copy_status, verdict) in enumerate(history, 10):
            status = kind.mirror(stored, copy_status, verdict, at(minute))
            if status != stored.get("status", {}):
                stored = hub.replace(resource, stored | {"status": status}, subresource="status")
            assert stored.get("status", {}) == status
        hub.delete(resource, stored["metadata"]["name"], namespace)


@needs_corpus
@pytest.mark.usefixtures("operators_crds")
def test_the_operators_crds_accept_copies_and_statuses(fleet, new_namespace):
    hub, namespace = fleet.api(), new_namespace("hub")
    with pytest.raises(ApiError, match="unknown field"):
        create_strictly(hub, pytorch(cleanPodPolicy="All"), namespace)
    for job in map(job_in, [*EXAMPLES, *corpus()]):
        create_strictly(hub, copy_of(job), namespace)
        create_strictly(hub, copy_of(job, gate=None), namespace)
    for job in map(job_in, EXAMPLES):
        if job["kind"] != "Job":
            replay(hub, job, namespace)


def test_a_managed_job_can_be_copied_and_takes_the_status_of_several_attempts(fleet, new_namespace):
    hub, namespace = fleet.api(), new_namespace("hub")
    job = job_in(next(path for path in EXAMPLES if path.name == "job.yaml"))
    job["spec"]["managedBy"] = MANAGED_BY
    stored = hub.create(JOB, job | {"metadata": {"name": "stored", "namespace": namespace}})
    create_strictly(fleet.api("east"), copy_of(stored), "default")
    replay(hub, job, namespace)
