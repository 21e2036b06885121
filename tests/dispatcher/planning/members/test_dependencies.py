import pytest

from dispatcher.api import names
from dispatcher.planning.members.planner import explain, plan
from dispatcher.planning.model.demand import BoundRole, Need
from dispatcher.planning.model.plan import Obstacle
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
        (Reference("Service", "x", optional=True), None, None, None),
        (Reference("Service", "x", optional=True), "a", ExistingObject(False, "a"), None),
        (Reference("Service", "x", optional=True), "a", ExistingObject(False, "b"), "DependencyConflict"),
        (Reference("PersistentVolumeClaim", "x"), None, None, "MissingClaim"),
        (Reference("PersistentVolumeClaim", "x", optional=True), None, None, None),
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


OWN, COPY = ExistingObject(False), ExistingObject(True, "a")
ROLE, CLUSTER_ROLE = (
    BoundRole("Role", "pods", "grant", True),
    BoundRole("ClusterRole", "edit", "grant", False),
)


@pytest.mark.parametrize(
    ("roles", "copies_roles", "there", "remedy"),
    [
        ([ROLE], True, {}, None),
        ([ROLE], False, {}, "--copy-roles"),
        ([ROLE], False, {("ServiceAccount", "driver"): COPY}, "--copy-roles"),
        ([ROLE], False, {("ServiceAccount", "driver"): OWN}, None),
        ([ROLE], False, {("ServiceAccount", "driver"): ExistingObject(True, "a", None, True)}, None),
        ([CLUSTER_ROLE], True, {}, "bind it by name to a Role"),
        ([CLUSTER_ROLE], True, {("ServiceAccount", "driver"): OWN}, None),
        ([CLUSTER_ROLE, ROLE], True, {}, None),
        ([ROLE], True, {("Role", "pods"): OWN}, "rename the hub's Role"),
        ([ROLE], True, {("Role", "pods"): OWN, ("RoleBinding", "grant"): OWN}, None),
        ([], False, {}, None),
    ],
)
def test_a_driver_goes_only_where_its_account_gets_its_role(roles, copies_roles, there, remedy):
    inventory = {(kind, "default", name): each for (kind, name), each in there.items()}
    east = cluster(node("n"), inventory=inventory, copies_roles=copies_roles)
    found = plan_on(
        demand(role(), needs=(Need(Reference("ServiceAccount", "driver"), "a", tuple(roles)),)), east, 0
    )
    assert code(found) == (remedy and "MissingRole")
    assert not remedy or (remedy in found.remedy and found.permanent)


def test_a_member_without_the_right_to_services_comes_last_and_still_serves():
    job = demand(role(), needs=(Need(Reference("Service", "peers", optional=True), "a"),))
    old = cluster(node("n"), unreadable={"Service": Obstacle("MissingRight", "", "", permanent=True)})
    assert plan(job, [old, cluster(node("n"), name="west")], 0).cluster == "west"
    assert plan(job, [old], 0).cluster == "east"
