import pytest

from dispatcher.api import names
from dispatcher.planning.members.planner import explain
from dispatcher.planning.model.demand import Need
from dispatcher.planning.snapshot.cluster import ExistingObject
from jobkinds.kind import Reference
from tests.dispatcher.planning.builders import cluster, demand, node, plan_on, role, thing

SECRET = Reference("Secret", "x")


def code(answer):
    return getattr(answer, "code", None)


@pytest.mark.parametrize(
    ("reference", "on_hub", "there", "expected"),
    [
        (SECRET, "a", None, None),
        (SECRET, None, ExistingObject(False), None),
        (SECRET, "a", ExistingObject(False, "a"), None),
        (SECRET, "a", ExistingObject(True, "stale"), None),
        (SECRET, "a", ExistingObject(False, "b"), "DependencyConflict"),
        (SECRET, "a", ExistingObject(False), "DependencyUnread"),
        (SECRET, None, None, "MissingDependency"),
        (Reference("Secret", "x", optional=True), None, None, None),
        (Reference("Secret", "x", pull_secret=True), "a", ExistingObject(False, "b"), None),
        (Reference("ServiceAccount", "x"), "a", ExistingObject(False, "b"), None),
        (Reference("ServiceAccount", "default"), None, None, None),
        (Reference("PersistentVolumeClaim", "x"), None, None, "MissingClaim"),
        (Reference("PriorityClass", "x"), None, None, "MissingPriorityClass"),
        (Reference("RuntimeClass", "x"), None, None, "MissingRuntimeClass"),
    ],
)
def test_what_a_job_references(reference, on_hub, there, expected):
    east = cluster(node("n"), inventory={(reference.kind, "default", "x"): there} if there else {})
    assert code(plan_on(demand(role(), needs=(Need(reference, on_hub),)), east, 0)) == expected


@pytest.mark.parametrize(
    ("there", "permanent"),
    [
        (ExistingObject(False), True),
        (ExistingObject(True, owner="deleted"), False),
        (ExistingObject(True, owner="job"), None),
    ],
)
def test_a_namesake(there, permanent):
    east = cluster(node("n"), kinds={"batch/v1/Job"}, inventory={("Job", "default", "job"): there})
    assert getattr(plan_on(demand(role(), kind="batch/v1/Job"), east, 0), "permanent", None) is permanent


@pytest.mark.parametrize(
    ("started", "shared", "expected"),
    [
        (None, [], None),
        ("east", [], "DataElsewhere"),
        ("east", ["west"], "DataElsewhere"),
        ("east", ["east", "west"], None),
    ],
)
def test_a_job_that_has_started_stays_with_its_data(started, shared, expected):
    def member(name):
        labels = {names.SHARED: "true"} if name in shared else {}
        return cluster(node("n"), thing("PersistentVolumeClaim", "data", "default", labels), name=name)

    job = demand(role(), needs=(Need(Reference("PersistentVolumeClaim", "data")),), data_cluster=started)
    answers = explain(job, [member("east"), member("west")], 0)
    assert (code(answers["east"]), code(answers["west"])) == (None, expected)
