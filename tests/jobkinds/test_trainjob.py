from copy import deepcopy

import pytest

from jobkinds import kind_of
from jobkinds.gang import InvalidJob
from jobkinds.inputs import among
from jobkinds.kind import Outcome, Reference, RoleStamp, Stamp, State
from tests.jobkinds.builders import GATE, SPOT
from tests.jobkinds.histories import at, conditions
from tests.jobs import GPU, runtime, step, trainjob

KIND = kind_of(trainjob())
MPI = step("launcher"), step("node", None, pods=5)
CHANGE = {"nodeSelector": {"pool": "a"}, "serviceAccountName": "tuner"}
OWN_TOLERATION = {"key": "own", "operator": "Exists"}


def inputs(job, spec=None, kind="TrainingRuntime", name="torch"):
    manifest = {
        "apiVersion": KIND.api_version,
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec or runtime(),
    }
    return KIND.find_inputs(job, among([manifest]))


def roles(job, spec=None):
    return {each.role: each for each in KIND.gang(job, inputs(job, spec)).podsets}


def on_member(job, spec=None, name="torch", placement="1"):
    stamp = Stamp({"placement": placement}, {"ATTEMPT": "2"}, GATE, {"node": RoleStamp(tolerations=(SPOT,))})
    copy, (own,) = KIND.member_objects(job, stamp, inputs(job, spec, name=name))
    return copy, own


def patch(pod, role="node"):
    roles = [{"name": role, "template": {"spec": {"template": {"spec": pod}}}}]
    return {"runtimePatches": [{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": roles}}}}]}


def with_trainer(**trainer):
    return trainjob(spec={"trainer": trainer})


@pytest.mark.parametrize(
    ("spec", "nodes", "counts"),
    [
        (runtime(policy={"numNodes": 3, "torch": {}}), None, [3]),
        (runtime(policy={"jax": {}}), None, [1]),
        (runtime(), 4, [4]),
        (runtime(step("data", "dataset-initializer", pods=2), step("node", replicas=9)), 4, [2, 4]),
        (runtime(*MPI, policy={"mpi": {}}), None, [1, 5]),
        (runtime(*MPI, policy={"mpi": {}}), 3, [1, 3]),
        (runtime(*MPI, policy={"mpi": {"runLauncherAsNode": True}}), 3, [1, 2]),
        (runtime(*MPI, policy={"mpi": {"runLauncherAsNode": True}}), 1, [1, 1]),
    ],
)
def test_each_roles_pods(spec, nodes, counts):
    assert [each.count for each in roles(with_trainer(numNodes=nodes), spec).values()] == counts


@pytest.mark.parametrize(("as_node", "gpus"), [(False, [4, 1]), (True, [4, 4])])
def test_resources_reach_an_mpi_node_only_when_its_launcher_is_one(as_node, gpus):
    spec = runtime(*MPI, policy={"mpi": {"runLauncherAsNode": as_node}})
    assert [each.requests[GPU] for each in roles(trainjob(), spec).values()] == gpus


def test_resources_merge_with_the_runtimes_whether_the_members_release_merges_or_replaces():
    spec = runtime()
    (container,) = spec["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"][
        "containers"
    ]
    container["resources"]["requests"][GPU] = 1
    assert dict(roles(trainjob(), spec)["node"].requests) == {"cpu": 1000, "memory": 2**30, GPU: 4}
    merged = {"requests": {"cpu": "1", "memory": "1Gi", GPU: 4}, "limits": {GPU: 4}}
    assert on_member(trainjob(), spec)[0]["spec"]["trainer"]["resourcesPerNode"] == merged


@pytest.mark.parametrize(
    "written",
    [
        {"podSpecOverrides": [{"targetJobs": [{"name": "node"}], **CHANGE}]},
        {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], "spec": CHANGE}]},
        patch(CHANGE),
    ],
    ids=["2.0", "2.1", "2.2"],
)
def test_each_releases_form_of_patch_goes_into_the_runtime_on_the_member(written):
    job, spec = trainjob(spec=written), runtime(step("node", tolerations=[OWN_TOLERATION]))
    before = deepcopy((job, spec))
    copy, own = on_member(job, spec)
    assert (job, spec) == before
    assert copy["spec"].keys() == {"runtimeRef", "trainer"}
    assert (copy["spec"]["runtimeRef"]["kind"], copy["spec"]["runtimeRef"]["name"]) == (
        own["kind"],
        own["metadata"]["name"],
    )
    pod = KIND.gang(copy, KIND.find_inputs(copy, among([own]))).podsets[0].template["spec"]
    assert CHANGE.items() <= pod.items()
    assert (pod["tolerations"], pod["schedulingGates"]) == ([OWN_TOLERATION, SPOT], [{"name": GATE}])


def test_each_placements_runtime_has_its_own_name_which_still_names_a_torchtune_model():
    job = trainjob(runtime=(name := "torchtune-llama3.2-1b"))
    first, second = (on_member(job, name=name, placement=each)[1]["metadata"]["name"] for each in "12")
    assert first != second and first.split("-")[1:] == ["llama3.2", "1b"]


@pytest.mark.parametrize(
    ("of_runtime", "of_job", "copied"),
    [("auto", None, None), (2, None, 2), (2, "auto", None), ("auto", 8, 8)],
)
def test_the_number_of_processes_takes_the_form_that_every_release_reads(of_runtime, of_job, copied):
    copy, own = on_member(
        with_trainer(numProcPerNode=of_job), runtime(policy={"torch": {"numProcPerNode": of_runtime}})
    )
    assert (copy["spec"]["trainer"].get("numProcPerNode"), own["spec"]["mlPolicy"]) == (copied, {"torch": {}})


def test_the_job_cant_replace_our_variables():
    env = [{"name": "ATTEMPT", "value": "9"}, {"name": "RATE", "value": "3"}]
    assert on_member(with_trainer(env=env))[0]["spec"]["trainer"]["env"] == env[1:]


def test_the_secrets_that_the_job_itself_names_are_references():
    key = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "wandb", "key": "key"}}}
    job = trainjob(spec={"trainer": {"env": [key]}, "initializer": {"model": {"secretRef": {"name": "hf"}}}})
    gang = KIND.gang(job, inputs(job, runtime(step("model-initializer", "model-initializer"), step("node"))))
    assert KIND.references(job, gang) == {Reference("Secret", "wandb"), Reference("Secret", "hf")}


def test_the_copy_shows_the_limits_at_which_its_pods_are_deleted():
    node = step("node", restartPolicy="OnFailure", job={"backoffLimit": 2, "activeDeadlineSeconds": 60})
    outcome = KIND.outcome(on_member(trainjob(), runtime(node))[0] | {"status": conditions("Failed")})
    assert (outcome.restart_limit, outcome.deadline_seconds, outcome.hides_crash) == (2, 60, True)


@pytest.mark.parametrize(
    ("job", "spec", "words"),
    [
        (trainjob(runtime="other"), None, "there is no TrainingRuntime 'other'"),
        (trainjob(spec={"runtimeRef": {"name": "torch"}}), None, "there is no ClusterTrainingRuntime"),
        (trainjob(spec={"runtimeRef": {"name": "torch", "kind": "Runtime"}}), None, "spec.runtimeRef.kind"),
        (trainjob(spec=patch(CHANGE, "worker")), None, "spec.runtimePatches[0]: names the role 'worker'"),
        (trainjob(spec=patch({"containers": [{"name": "main"}]})), None, "names the container 'main'"),
        (trainjob(spec=patch({"hostNetwork": True})), None, "hostNetwork: can't be changed by a TrainJob"),
        (trainjob(spec=patch({"nodeSelector": {"gpu": True}})), None, "nodeSelector[gpu]: must be text"),
        (trainjob(gpus=0.5), None, "spec.trainer.resourcesPerNode.limits"),
        (trainjob(nodes=0), None, "asks for no pods"),
        (trainjob(), {"mlPolicy": {}}, "the runtime torch's spec.template: is missing"),
    ],
)
def test_a_mistake_is_named(job, spec, words):
    with pytest.raises(InvalidJob) as caught:
        roles(job, spec)
    assert words in str(caught.value)


def test_the_status_carries_progress_and_never_becomes_empty_again():
    progress = {"trainerStatus": {"progressPercentage": 40, "lastUpdatedTime": at(1)}}
    assert KIND.mirror(trainjob(), None, Outcome(State.PENDING), at(2)) == {}
    assert KIND.mirror(trainjob(), progress, Outcome(State.RUNNING), at(2)) == progress
    stale = KIND.marked_stale({}, at(1), "silent")
    (left,) = KIND.mirror(trainjob() | {"status": stale}, None, Outcome(State.PENDING), at(2))["conditions"]
    assert (left["type"], left["status"]) == ("Suspended", "False")
