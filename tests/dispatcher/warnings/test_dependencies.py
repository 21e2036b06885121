"""What the hub's objects and the members add to, and take from, the warnings."""

import pytest

from dispatcher.planning.model.demand import Need
from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.snapshot.cluster import ExistingObject
from dispatcher.warnings.dependencies import of_dependencies
from dispatcher.warnings.model import listed
from dispatcher.warnings.surroundings import Surroundings, summary
from jobkinds import kind_of
from tests import jobs
from tests.dispatcher.planning.builders import cluster, demand, node, plan_on, thing
from tests.dispatcher.warnings.builders import IRSA, account, beside, binding, role, service

READ = frozenset(["Service", "Role", "RoleBinding", "ClusterRoleBinding"])


def told(job, on_hub, *members, **rest):
    on_hub = [summary(each | {"metadata": {"namespace": "default"} | each["metadata"]}) for each in on_hub]
    around = Surroundings("default", **{"on_hub": on_hub, "read_on_hub": READ, "members": members} | rest)
    return list(map(str, listed(of_dependencies(kind_of(job), job, kind_of(job).gang(job), around))))


def having(name, kind, object_name, ours=False, **rest):
    return cluster(name=name, inventory={(kind, "default", object_name): ExistingObject(ours)}, **rest)


def driven():
    job = jobs.spark()
    job["spec"]["driver"]["serviceAccount"] = "runner"
    return job


def test_an_identity_is_missed_only_where_the_member_has_no_account_of_its_own():
    job, on_hub = jobs.batch(pod={"serviceAccountName": "runner"}), [account(annotations=IRSA)]
    east, west = (
        having("east", "ServiceAccount", "runner"),
        having("west", "ServiceAccount", "runner", ours=True),
    )
    assert told(job, on_hub, east) == []
    [warning] = told(job, on_hub, east, west, cluster(name="north"))
    assert "eks.amazonaws.com/role-arn" in warning and "without it on west, north;" in warning


@pytest.mark.parametrize(
    ("on_hub", "copies_roles", "words"),
    [
        ([role(), binding()], True, None),
        ([role(), binding()], False, "doesn't get the Role pods on east: Roles aren't copied there"),
        ([binding()], True, "the hub has no such Role"),
        ([], True, "no Role on the hub lets it create pods"),
        ([role(verbs=["get"]), binding()], True, "no Role on the hub lets it create pods"),
    ],
)
def test_a_drivers_rights(on_hub, copies_roles, words):
    found = told(driven(), [account(), *on_hub], cluster(copies_roles=copies_roles))
    assert [words in each for each in found] == ([True] if words else [])
    assert told(driven(), [account(), *on_hub], having("east", "ServiceAccount", "runner")) == []


def test_nothing_is_said_of_rights_that_could_not_be_read():
    assert told(driven(), [account()], read_on_hub=frozenset()) == []


def test_a_claim_that_no_member_has():
    job = jobs.batch(pod={"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]})
    assert told(job, [], cluster(), cluster(thing("PersistentVolumeClaim", "data", "default"))) == []
    assert "neither it nor its data travels, and it is missing on east" in told(job, [], cluster())[0]


def test_a_service_that_old_rights_keep_behind():
    job, old = jobs.batch(pod={"subdomain": "peers"}), {"Service": Obstacle("MissingRight", "", "")}
    assert told(job, [service()], cluster()) == []
    assert told(job, [], having("east", "Service", "peers")) == []
    assert "repeat `dispatcher join`" in told(job, [service()], cluster(unreadable=old))[0]
    [warning] = told(job, [], cluster(), services_unwatched=True, read_on_hub=frozenset())
    assert "upgrade the chart" in warning


def test_the_hubs_objects_count_only_if_they_select_the_pods():
    def budget(name):
        return beside(
            "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"job-name": name}}}
        )

    on_hub = [
        budget("batch"),
        budget("other"),
        service("web", {"app": "web"}, False),
        service("ui", None, False),
    ]
    subjects = [each.partition(":")[0] for each in told(jobs.batch(), on_hub)]
    assert subjects == ["Service ui", "PodDisruptionBudget batch"]


def test_a_claim_that_spark_creates_needs_only_its_class():
    job, option = (
        jobs.spark(),
        "spark.kubernetes.executor.volumes.persistentVolumeClaim.spark-local-dir-a.options",
    )
    job["spec"]["sparkConf"] = {f"{option}.storageClass": "ssd", f"{option}.sizeLimit": "9Gi"}
    job["spec"]["volumes"] = [
        {"name": "spark-local-dir-a", "persistentVolumeClaim": {"claimName": "OnDemand"}}
    ]
    job["spec"]["executor"]["volumeMounts"] = [{"name": "spark-local-dir-a", "mountPath": "/spill"}]
    assert told(job, [], cluster(thing("StorageClass", "ssd"))) == []
    assert [each.partition(":")[0] for each in told(job, [], cluster())] == ["StorageClass ssd"]

    gang = kind_of(job).gang(job)
    needs = tuple(map(Need, kind_of(job).references(job, gang)))
    assert plan_on(demand(*gang.podsets, needs=needs), cluster(node("n")), 0).nodes == {"n"}
