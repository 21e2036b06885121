import pytest

from jobkinds import kind_of
from jobkinds.kind import Reference, Stamp, State
from tests.jobkinds.builders import copy_of, gang, refusal, roles
from tests.jobkinds.histories import conditions
from tests.jobs import jobset, replicated

KIND, LISTED = kind_of(jobset()), "spec.replicatedJobs"
IN_ORDER = {"startupPolicy": {"startupPolicyOrder": "InOrder"}}


def unsized(name, **job):
    role = replicated(name)
    spec = role["template"]["spec"]
    return {"name": name, "template": {"spec": {"template": spec["template"], **job}}}


@pytest.mark.parametrize(
    ("role", "pods", "sequential"),
    [
        (unsized("a"), 1, False),
        (unsized("a", parallelism=3), 3, False),
        (unsized("a", completions=3), 1, True),
        (unsized("a", parallelism=5, completions=2) | {"replicas": 3}, 6, False),
    ],
)
def test_a_roles_pods(role, pods, sequential):
    assert (gang(jobset(role)).size, gang(jobset(role)).sequential) == (pods, sequential)


@pytest.mark.parametrize(
    ("after_a", "after_b", "spec", "stages"),
    [
        (None, None, None, [("", False)] * 3),
        (None, None, IN_ORDER, [("", False), ("", True), ("", True)]),
        ({"a": "Complete"}, {"b": "Complete"}, None, [("", False), ("a", False), ("ab", False)]),
        ({"a": "Complete"}, {"b": "Ready"}, None, [("", False), ("a", False), ("a", True)]),
        ({"a": "Ready"}, {"a": "Complete"}, None, [("", False), ("", True), ("a", False)]),
    ],
)
def test_what_each_role_waits_for(after_a, after_b, spec, stages):
    job = jobset(replicated("a"), replicated("b", after=after_a), replicated("c", after=after_b), spec=spec)
    assert [("".join(each.awaits_completion), each.follows) for each in gang(job).podsets] == stages


def test_nothing_waits_for_a_role_without_pods():
    job = jobset(replicated("a", replicas=0), replicated("b", after={"a": "Complete"}))
    assert roles(job)["b"].awaits_completion == ()


def test_the_one_pod_that_decides_success_is_the_leader():
    job = jobset(replicated("a"), replicated("b", 2), spec={"successPolicy": {"targetReplicatedJobs": ["a"]}})
    assert [each.leader for each in gang(job).podsets] == [True, False]


def test_exclusive_topology_cant_be_reserved():
    job = jobset()
    job["metadata"]["annotations"]["alpha.jobset.sigs.k8s.io/exclusive-topology"] = "pool"
    assert "exclusive-topology" in gang(job).unholdable


@pytest.mark.parametrize(
    ("job", "field", "words"),
    [
        (jobset(replicated("a"), replicated("a")), f"{LISTED}[1].name", "its own name"),
        (
            jobset(replicated("a", after={"b": "Ready"}), replicated("b")),
            f"{LISTED}[0].dependsOn",
            "no earlier",
        ),
        (
            jobset(replicated("a"), replicated("b", after={"a": "Done"})),
            f"{LISTED}[1].dependsOn[0].status",
            "Ready",
        ),
        (jobset(replicated("my role")), f"{LISTED}[0].name", "not a valid name"),
        (jobset(replicated("a", replicas=0)), LISTED, "no pods"),
        (jobset(spec={"replicatedJobs": []}), LISTED, "no pods"),
        (jobset(*(replicated(f"r{n}") for n in range(101))), LISTED, "at most 100"),
        (jobset(replicated("worker", 11), name="a" * 46), "metadata.name", "from 46 to 45"),
    ],
)
def test_a_mistake_is_named(job, field, words):
    assert refusal(job).field == field and words in str(refusal(job))


def test_what_jobset_makes_itself_need_not_be_on_the_member():
    volumes = [{"name": n, "persistentVolumeClaim": {"claimName": n}} for n in ("scratch-set", "data")]
    claims = {"volumeClaimPolicies": [{"templates": [{"metadata": {"name": "scratch"}}]}]}
    job = jobset(replicated("a", volumes=volumes, subdomain="set"), spec=claims)
    assert KIND.references(job, gang(job)) == {Reference("PersistentVolumeClaim", "data")}
    assert [each.field for each in KIND.ignored_fields(job, gang(job))] == ["spec.volumeClaimPolicies[0]"]


def test_the_copy_keeps_only_the_restarts_that_are_left_and_its_jobs_pass_for_no_copy():
    role = replicated("a", job={"ttlSecondsAfterFinished": 0})
    role["template"]["metadata"] = {"labels": {"fleet-dispatcher.dev/owner": "another", "team": "x"}}
    job = jobset(
        role, spec={"failurePolicy": {"maxRestarts": 3}, "ttlSecondsAfterFinished": 5, "suspend": True}
    )
    spec = KIND.member_copy(job, Stamp({}, {}, restarts=2))["spec"]
    assert spec.keys() == {"replicatedJobs", "failurePolicy"} and spec["failurePolicy"] == {"maxRestarts": 1}
    (copied,) = (each["template"] for each in spec["replicatedJobs"])
    assert copied["metadata"]["labels"] == {"team": "x"} and "ttlSecondsAfterFinished" not in copied["spec"]


def test_pods_are_numbered_through_a_roles_jobs():
    (role,) = copy_of(jobset(replicated("a", 4, replicas=3)))["spec"]["replicatedJobs"]
    labels = role["template"]["spec"]["template"]["metadata"]["labels"]
    assert KIND.pod_index(labels) is None
    assert KIND.pod_index(labels | {"jobset.sigs.k8s.io/job-index": "2", KIND.index_label: "1"}) == 9


@pytest.mark.parametrize(
    ("status", "restarts"),
    [({"restarts": 0}, None), ({"restarts": 1}, 0), ({"restarts": 1, "restartsCountTowardsMax": 1}, 1)],
)
def test_only_some_restarts_count(status, restarts):
    assert KIND.outcome(jobset() | {"status": status}).restarts == restarts


def test_a_job_that_restarts_its_containers_may_delete_the_pod_that_crashed():
    job = jobset(replicated("a"), replicated("b", restartPolicy="OnFailure", job={"backoffLimit": 2}))
    outcome = KIND.outcome(job | {"status": conditions("Failed")})
    assert (outcome.state, outcome.restart_limit, outcome.hides_crash) == (State.FAILED, 2, True)
    assert not KIND.outcome(jobset() | {"status": conditions("Failed")}).hides_crash
