import copy
import json
import random

import pytest

from jobkinds.declared import SUSPEND
from jobkinds.gang import InvalidJob
from jobkinds.kind import Reference, RoleStamp, Stamp
from tests.commands import dispatcher, saved
from tests.jobkinds.builders import DATA, GATE, ROOT, needs_corpus
from tests.jobkinds.declared.builders import (
    LISTED,
    PADDLE,
    VOLCANO,
    declaration,
    declared,
    job_of,
    paddle,
    role,
    task,
    volcano,
)
from tests.jobkinds.declared.test_declaration import places_in
from tests.jobs import GPU, template

FIXED = declared(
    roles=[
        {"form": "Single", "name": "head", "path": "spec", "templatePath": "headPod"},
        {"form": "Single", "name": "rest", "path": "spec.rest", "replicasPath": "scale.n", "optional": True},
    ]
)
HEAD = template("main")
SHIPPED_JOBS = [(VOLCANO, volcano(task("a"), task("b", 2, "a"), maxRetry=2)), (PADDLE, paddle())]


@pytest.mark.parametrize(
    ("kind", "job", "expected"),
    [
        (VOLCANO, volcano(role(), role(replicas=2), task("c")), {"default0": 0, "default1": 2, "c": 1}),
        (
            PADDLE,
            paddle(paddleReplicaSpecs={"worker": role(1, "paddle"), "MASTER": role(1, "paddle")}),
            {"Master": 1, "Worker": 1},
        ),
        (declared(), job_of(declared(), groups=[role(name="z", size=3), role(name="a")]), {"z": 3, "a": 1}),
        (FIXED, job_of(FIXED, headPod=HEAD), {"head": 1}),
        (FIXED, job_of(FIXED, headPod=HEAD, rest=role(scale={"n": 4})), {"head": 1, "rest": 4}),
    ],
)
def test_roles_and_counts(kind, job, expected):
    before, gang = copy.deepcopy(job), kind.gang(job)
    assert [(each.role, each.count) for each in gang.podsets] == list(expected.items())
    assert gang.requests[GPU] == sum(expected.values()) and job == before


@pytest.mark.parametrize(
    ("kind", "job", "error"),
    [
        (VOLCANO, volcano(), "spec.tasks: is missing or empty"),
        (VOLCANO, job_of(VOLCANO, tasks={"a": role()}), "spec.tasks: must be a list"),
        (VOLCANO, volcano("a"), "spec.tasks[0]: must be a mapping"),
        (VOLCANO, volcano(role()), "spec.tasks[0].replicas: asks for no pods"),
        (VOLCANO, volcano(task("a", "2")), "spec.tasks[0].replicas: must be a whole number"),
        (VOLCANO, volcano(task("a", 2, minAvailable=3)), "spec.tasks[0].minAvailable: is out of range"),
        (VOLCANO, volcano({"name": "a"}), "spec.tasks[0].template: is missing"),
        (VOLCANO, volcano(task("a"), task("a")), "spec.tasks[1]: repeats the role a"),
        (VOLCANO, volcano(task("a b")), "spec.tasks[0].name: 'a b' is not a valid name"),
        (VOLCANO, volcano(task("a", 1, "b")), "spec.tasks[0].dependsOn.name: the job has no role 'b'"),
        (VOLCANO, volcano(task("a", 1, "b"), task("b", 1, "a")), "these roles wait for each other"),
        (VOLCANO, volcano(task("a", 1, "a")), "these roles wait for each other"),
        (VOLCANO, volcano(task("worker"), name="n" * 55), "shorten it from 55 to 54"),
        (VOLCANO, volcano(*(task(f"t{n}") for n in range(101))), "spec.tasks: has 101 roles"),
        (VOLCANO, volcano(task("a", gpus="x")), "spec.tasks[0].template.spec.containers[0].resources"),
        (PADDLE, paddle(paddleReplicaSpecs={"PS": role()}), "there is no role 'PS'; use Master or Worker"),
        (PADDLE, paddle(paddleReplicaSpecs={"Worker": role()}), "has no container named 'paddle'"),
        (PADDLE, paddle(runPolicy={"suspend": "yes"}), "spec.runPolicy.suspend: must be a boolean"),
        (PADDLE, paddle(runPolicy=1), "spec.runPolicy: must be a mapping"),
        (FIXED, job_of(FIXED, rest=role()), "spec.headPod: is missing"),
        (FIXED, job_of(FIXED, headPod=HEAD, extra=[role()]), "spec.extra[0].template: defines pods that"),
        (declared(), job_of(declared(), groups=[role()]), "spec.groups[0].name: is missing"),
    ],
)
def test_a_bad_job_is_refused_by_its_field(kind, job, error):
    with pytest.raises(InvalidJob) as caught:
        kind.gang(job)
    assert error in str(caught.value)


def test_volcanos_pods_get_the_jobs_scheduler_and_priority():
    gang = VOLCANO.gang(volcano(task("a"), priorityClassName="gold"))
    assert "scheduler volcano" in gang.unholdable
    assert gang.priority_class == gang.podsets[0].template["spec"]["priorityClassName"] == "gold"
    assert not VOLCANO.gang(volcano(task("a"), schedulerName="default-scheduler")).unholdable


def test_a_task_follows_only_tasks_that_have_pods():
    tasks = (
        task("late", 1, "first"),
        task("first", 4, minAvailable=2),
        task("none", 0),
        task("free", 1, "none"),
    )
    podsets = VOLCANO.gang(volcano(*tasks)).podsets
    assert [(each.follows, each.min_count) for each in podsets] == [
        (True, 1),
        (False, 2),
        (False, 0),
        (False, 1),
    ]


@pytest.mark.parametrize(("fewest", "warned"), [(1, True), (2, False), (3, False)])
def test_a_minimum_warns_only_below_the_first_stage(fewest, warned):
    job = volcano(task("a", 2), task("b", 1, "a"), minAvailable=fewest)
    assert [each.field for each in VOLCANO.ignored_fields(job, VOLCANO.gang(job))] == [
        "spec.minAvailable"
    ] * warned


def test_roles_can_await_completion():
    kind = declared(roles=[LISTED | {"dependsOnPath": "after", "dependsUntil": "Completed"}])
    groups = [role(name="c", after=["b"]), role(name="b", after=["a"]), role(name="a")]
    podsets = kind.gang(job_of(kind, groups=groups)).podsets
    assert [each.awaits_completion for each in podsets] == [("a", "b"), ("a",), ()]
    assert not any(each.follows for each in podsets)


def test_claims_outside_templates_are_references():
    job = volcano(task("a"), volumes=[{"volumeClaimName": "data"}, {"volumeClaim": {}}])
    assert VOLCANO.references(job, VOLCANO.gang(job)) == {Reference("PersistentVolumeClaim", "data")}


def test_a_copy_is_stamped_and_lacks_what_belongs_to_the_hub():
    policy = {"suspend": False, "ttlSecondsAfterFinished": 5, "managedBy": "a/b", "backoffLimit": 1}
    stamp = Stamp({"attempt": "2"}, {"N": "2"}, GATE, {"Worker": RoleStamp({"role": "Worker"})})
    spec = PADDLE.member_copy(paddle(runPolicy=policy), stamp)["spec"]
    worker = spec["paddleReplicaSpecs"]["Worker"]["template"]
    assert spec["runPolicy"] == {"backoffLimit": 1}
    assert worker["metadata"]["labels"] == {"attempt": "2", "role": "Worker"}
    assert worker["spec"]["schedulingGates"] == [{"name": GATE}]


@pytest.mark.parametrize(("limit", "used", "left"), [(None, 0, None), (None, 1, 2), (0, 1, 2), (2, 5, 1)])
def test_a_copy_gets_the_retries_that_are_left(limit, used, left):
    copied = VOLCANO.member_copy(volcano(task("a"), maxRetry=limit), Stamp({}, {}, restarts=used))
    assert copied["spec"].get("maxRetry") == left


def test_without_a_field_an_annotation_suspends():
    assert PADDLE.suspend_patch(True) == {"spec": {"runPolicy": {"suspend": True}}}
    job = volcano(task("a"))
    job["metadata"] |= VOLCANO.suspend_patch(True)["metadata"]
    assert VOLCANO.suspended(job) and not VOLCANO.suspended(volcano(task("a")))
    assert SUSPEND not in json.dumps(VOLCANO.member_copy(job, Stamp({}, {})))


@pytest.mark.parametrize(("kind", "whole"), SHIPPED_JOBS)
def test_any_damage_to_a_job_is_refused_or_harmless(kind, whole):
    dice, sized = random.Random(kind.name), 0
    for _ in range(500):
        job = copy.deepcopy(whole)
        holder, key = dice.choice(list(places_in(job)))
        holder[key] = dice.choice([None, 1, -1.5, True, "", "a", [], [None], [[]], {}, {"a": None}])
        kind.outcome(job), kind.suspended(job), kind.ttl_seconds(job)
        try:
            gang = kind.gang(job)
        except InvalidJob:
            continue
        sized += 1
        assert kind.gang(kind.member_copy(job, Stamp({}, {}))).requests == gang.requests
        assert all(kind.security_template(job, each)[0].endswith(".template") for each in gang.podsets)
        kind.references(job, gang), list(kind.ignored_fields(job, gang))
    assert 20 < sized < 400


class TestOfflineCheck:
    @needs_corpus
    def test_real_volcano_jobs_need_no_declaration(self):
        expected = json.loads((DATA / "newer-jobs" / "expected.json").read_text())
        names = [name for name in expected if name.startswith("volcano-sh-volcano/")]
        assert names
        for name in names:
            [sized] = dispatcher("check", "--offline", "-o", "json", DATA / "newer-jobs" / name).json
            assert {key: sized[key] for key in expected[name]} == expected[name]

    def test_the_examples(self):
        files = sorted((ROOT / "examples" / "declared-kinds").iterdir())
        sized = dispatcher("check", "--offline", "-o", "json", *files).json
        counts = {each["kind"]: [podset["count"] for podset in each["podsets"]] for each in sized}
        assert counts == {"Rollout": [1, 16], "PaddleJob": [2], "Job": [1, 2]}

    def test_a_declaration_in_any_file_counts_and_replaces_a_shipped_one(self, tmp_path):
        roles = [LISTED | {"path": "spec.tasks", "defaultReplicas": 7}]
        own = declaration("batch.volcano.sh", "Job", "jobs", version="v1alpha1", roles=roles)
        (other := tmp_path / "kind.json").write_text(json.dumps(own))
        result = dispatcher("check", "--offline", saved(tmp_path, volcano(task("a"))), other)
        assert "Job.batch.volcano.sh job: 7 pods" in result.out

    def test_a_declaration_alone_is_checked(self, tmp_path):
        assert "valid" in dispatcher("check", "--offline", saved(tmp_path, declaration())).out
        result = dispatcher("check", "--offline", saved(tmp_path, declaration(roles=[])), code=1)
        assert "DeclaredKind runs.ml.example.com: spec.roles: is missing" in result.err

    def test_the_annotation_warns_only_where_it_is_ignored(self, tmp_path):
        jobs = volcano(task("a")), paddle("ignoring")
        for job in jobs:
            job["metadata"]["annotations"] = {SUSPEND: "true"}
        [warning] = dispatcher("check", "--offline", saved(tmp_path, *jobs)).err.splitlines()
        assert "PaddleJob ignoring" in warning
