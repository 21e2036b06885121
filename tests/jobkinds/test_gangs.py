"""The gangs of Kubeflow's kinds and of a batch Job."""

import pytest

from jobkinds import kind_of
from jobkinds.kind import Reference
from tests.jobkinds.builders import MIB, batch, container, gang, kubeflow, pytorch, roles


def sizes(job):
    return [(podset.role, podset.count, podset.min_count, podset.leader) for podset in gang(job).podsets]


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (
            kubeflow("TFJob", {"evaluator": None, "WORKER": 3, "Ps": 2, "chief": 1}),
            [("Chief", 1, 1, True), ("PS", 2, 2, False), ("Worker", 3, 3, False), ("Evaluator", 1, 1, False)],
        ),
        (
            kubeflow("TFJob", {"PS": 1, "Worker": 3}, enableDynamicWorker=True),
            [("PS", 1, 1, False), ("Worker", 3, 0, False)],
        ),
        (kubeflow("PyTorchJob", {"Worker": 4}, elasticPolicy={"minReplicas": 2}), [("Worker", 4, 2, False)]),
        (kubeflow("PyTorchJob", {"Worker": 4}, elasticPolicy={"maxReplicas": 8}), [("Worker", 4, 4, False)]),
        (
            kubeflow("XGBoostJob", {"Worker": 2, "Master": 1}),
            [("Master", 1, 1, True), ("Worker", 2, 2, False)],
        ),
        (
            kubeflow("MPIJob", {"Launcher": None, "Worker": None}),
            [("Launcher", 1, 1, True), ("Worker", 0, 0, False)],
        ),
        (batch(), [("pod", 1, 1, False)]),
        (batch(parallelism=4), [("pod", 4, 4, False)]),
        (batch(parallelism=4, completions=2), [("pod", 2, 2, False)]),
        (batch(completions=9), [("pod", 1, 0, False)]),
        (batch(parallelism=20_000), [("pod", 20_000, 20_000, False)]),
    ],
)
def test_roles_and_counts(job, expected):
    assert sizes(job) == expected


def test_traits():
    assert gang(batch(parallelism=2, completions=3)).sequential
    assert not gang(batch(parallelism=3, completions=3)).sequential
    assert [role.elastic for role in gang(pytorch(elasticPolicy={})).podsets] == [False, True]
    late = kubeflow(
        "MPIJob",
        {"Launcher": 1, "Worker": 2},
        version="v2beta1",
        launcherCreationPolicy="WaitForWorkersReady",
    )
    assert [role.follows for role in gang(late).podsets] == [True, False]


def test_operators_init_containers_raise_small_requests():
    assert dict(roles(pytorch())["Worker"].requests) == {"cpu": 50, "memory": 10 * MIB}
    assert not roles(kubeflow("PyTorchJob", {"Worker": 2}))["Worker"].requests
    launcher = roles(kubeflow("MPIJob", {"Launcher": 1}))["Launcher"]
    assert dict(launcher.requests) == {"cpu": 100, "memory": 512 * MIB, "ephemeral-storage": 5120 * MIB}
    assert not roles(kubeflow("MPIJob", {"Launcher": 1}, version="v2beta1"))["Launcher"].requests


def test_the_injected_init_container_runs_beside_sidecars():
    job = pytorch({"initContainers": [container("proxy", {"cpu": 1}, restartPolicy="Always")]})
    assert [role.requests["cpu"] for role in gang(job).podsets] == [1000, 1050]


@pytest.mark.parametrize(
    ("stated", "of_pod"), [(None, "OnFailure"), ("ExitCode", "Never"), ("Always", "Always")]
)
def test_restart_policy(stated, of_pod):
    assert roles(pytorch(restart=stated))["Worker"].template["spec"]["restartPolicy"] == of_pod


def test_pods_have_the_operators_labels():
    assert roles(pytorch())["Master"].template["metadata"]["labels"] == {
        "training.kubeflow.org/job-name": "job",
        "training.kubeflow.org/operator-name": "pytorchjob-controller",
        "training.kubeflow.org/replica-type": "master",
        "training.kubeflow.org/job-role": "master",
    }
    assert roles(batch())["pod"].template["metadata"]["labels"]["batch.kubernetes.io/job-name"] == "job"


def test_the_operators_port_is_a_host_port_on_the_hosts_network():
    (main,) = roles(pytorch({"hostNetwork": True}))["Master"].template["spec"]["containers"]
    assert [port["hostPort"] for port in main["ports"]] == [23456]


def test_priority_and_deadline():
    pod = {"priorityClassName": "low"}
    assert gang(pytorch(pod)).priority_class == "low"
    policy = {"schedulingPolicy": {"priorityClass": "high"}, "activeDeadlineSeconds": 60}
    sized = gang(pytorch(pod, runPolicy=policy))
    assert (sized.priority_class, sized.deadline_seconds) == ("high", 60)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (pytorch({"schedulerName": "volcano"}), "volcano"),
        (batch({"schedulingGates": [{"name": "example.com/wait"}]}), "example.com/wait"),
        (batch(metadata={"name": "job", "labels": {"kueue.x-k8s.io/queue-name": "a"}}), "Kueue"),
    ],
)
def test_room_that_cant_be_held(job, words):
    assert words in gang(job).unholdable


def test_references():
    env = [
        {"name": "A", "valueFrom": {"secretKeyRef": {"name": "token", "key": "a", "optional": True}}},
        {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "extra", "key": "b", "optional": True}}},
    ]
    sources = [{"configMap": {"name": "kube-root-ca.crt"}}, {"secret": {"name": "token"}}]
    job = batch(
        {
            "serviceAccount": "trainer",
            "priorityClassName": "high",
            "runtimeClassName": "nvidia",
            "imagePullSecrets": [{"name": "registry"}],
            "initContainers": [container("init", env=env, envFrom=[{"configMapRef": {"name": "flags"}}])],
            "volumes": [
                {"name": "a", "projected": {"sources": sources}},
                {"name": "b", "persistentVolumeClaim": {"claimName": "data"}},
                {"name": "c", "csi": {"nodePublishSecretRef": {"name": "bucket"}}},
            ],
        }
    )
    assert kind_of(job).references(job, kind_of(job).gang(job)) == {
        Reference("ServiceAccount", "trainer"),
        Reference("PriorityClass", "high"),
        Reference("RuntimeClass", "nvidia"),
        Reference("Secret", "registry", pull_secret=True),
        Reference("Secret", "token"),
        Reference("Secret", "bucket"),
        Reference("ConfigMap", "extra", optional=True),
        Reference("ConfigMap", "flags"),
        Reference("PersistentVolumeClaim", "data"),
    }
    plain = batch({"serviceAccountName": "default"})
    assert not kind_of(plain).references(plain, kind_of(plain).gang(plain))


def test_suspension_and_pod_index():
    kind = kind_of(pytorch())
    assert kind.suspended(pytorch(runPolicy={"suspend": True}))
    assert not kind.suspended(pytorch(runPolicy="nonsense"))
    assert kind.pod_index({"training.kubeflow.org/replica-index": "12"}) == 12
    assert kind.pod_index({}) is None


def test_other_objects_have_no_kind():
    assert kind_of({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}) is None
    assert kind_of({"apiVersion": [], "kind": {}}) is None
