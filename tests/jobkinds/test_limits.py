import pytest

from jobkinds import limits
from jobkinds.gang import InvalidJob, clipped
from jobkinds.limits import Size, check_size
from tests.hostile import nested
from tests.jobkinds.builders import (
    GPU,
    REQUIRED,
    batch,
    container,
    gang,
    kubeflow,
    node_affinity,
    refusal,
    spark,
    term,
)

POD = "spec.template.spec"
RESOURCES = f"{POD}.containers[0].resources"
EXISTS = {"key": "a", "operator": "Exists"}
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}


def containers(count, **fields):
    return [container(f"c{n}", **fields) for n in range(count)]


def host_ports(count):
    return batch(
        {
            "hostNetwork": True,
            "containers": containers(1, ports=[{"containerPort": n + 1} for n in range(count)]),
        }
    )


def repelling(count, **fields):
    return batch({"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", **fields}] * count}}})


def devices(names):
    return {f"example.com/d{name}": 1 for name in names}


@pytest.mark.parametrize(
    ("make", "most", "field"),
    [
        (lambda n: batch(extra=nested(n - 2)), 100, "spec.extra"),
        (lambda n: batch(extra=nested(n - 2, "a")), 100, "spec.extra"),
        (lambda n: batch(extra=[0] * n), 10_000, "spec.extra"),
        (lambda n: batch(parallelism=n), 20_000, "spec.parallelism"),
        (lambda n: batch({"containers": containers(n)}), 100, f"{POD}.containers"),
        (lambda n: batch({"initContainers": containers(n)}), 100, f"{POD}.initContainers"),
        (lambda n: batch({"volumes": [{"name": "v"}] * n}), 500, f"{POD}.volumes"),
        (lambda n: batch({"tolerations": [{"key": "a"}] * n}), 100, f"{POD}.tolerations"),
        (lambda n: batch({"nodeSelector": {f"k{i}": "v" for i in range(n)}}), 100, f"{POD}.nodeSelector"),
        (
            lambda n: batch({"topologySpreadConstraints": [SPREAD] * n}),
            20,
            POD,
        ),
        (lambda n: batch({"schedulerName": "s" * n}), 512, f"{POD}.schedulerName"),
        (lambda n: batch({"nodeSelector": {"k" * n: "v"}}), 512, f"{POD}.nodeSelector"),
        (
            lambda n: batch({"affinity": node_affinity(*[term("a", "b")] * n)}),
            100,
            f"{POD}.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms",
        ),
        (repelling, 20, POD),
        (lambda n: repelling(10, labelSelector={"matchExpressions": [EXISTS] * n}), 10, POD),
        (lambda n: batch({"affinity": node_affinity(*[{"matchExpressions": [EXISTS] * n}] * 20)}), 20, POD),
        (
            lambda n: spark({f"spark.kubernetes.node.selector.k{i}": "v" for i in range(n)}),
            100,
            "spec.driver",
        ),
        (host_ports, 200, "spec.template"),
        (lambda n: batch({"containers": containers(1, limits=devices(range(n)))}), 32, f"{RESOURCES}.limits"),
        (
            lambda n: batch({"containers": [container(f"c{i}", limits=devices([i])) for i in range(n)]}),
            32,
            "spec.template",
        ),
        (
            lambda n: batch({"containers": containers(1, requests={"memory": f"{n}Ti"})}),
            256,
            f"{RESOURCES}.requests[memory]",
        ),
        (
            lambda n: batch({"containers": containers(2, requests={"memory": f"{n}Ti"})}),
            128,
            "spec.template (its memory in all)",
        ),
        (lambda n: spark(executor={"sidecars": containers(n)}), 100, "spec.executor.sidecars"),
    ],
)
def test_a_job_at_a_limit_is_sized_and_one_past_it_is_refused_by_field(make, most, field):
    assert gang(make(most)).size
    assert refusal(make(most + 1)).field == field


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (batch(extra="x" * 2**20), "spec.extra: takes the object past 1 MiB"),
        (batch(extra=[[0] * 9000] * 5), "spec.extra[4]: takes the object past 40,000 keys and values"),
        (batch(extra=float("nan")), "spec.extra: is not a finite number"),
        (batch(extra=10**5000), "spec.extra: is not a finite number"),
        (batch(extra="\ud800"), "spec.extra: has half of a surrogate pair"),
        (kubeflow("PyTorchJob", {"Worker": 2**31}), "Worker.replicas: asks for 2,147,483,648 pods"),
        (batch({"containers": containers(1, limits={GPU: "1e18"})}), "the most that one pod may have"),
        (
            spark(executor={"gpu": {"name": GPU, "quantity": 2**62}}),
            "spec.executor (its nvidia.com/gpu in all)",
        ),
        (spark(executor={"gpu": {"name": "cpu", "quantity": 2**62}, "memory": "2000t"}), "spec.executor"),
        (kubeflow("PyTorchJob", {"w" * 10**5: 1}), "PyTorchJob has no role"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_is_short_and_can_be_stored(job, words):
    message = str(refusal(job))
    assert words in message
    assert len(message.encode()) < 1000


def test_large_real_jobs_are_within_the_limits():
    hosts = node_affinity(term("kubernetes.io/hostname", *(f"node-{n}" for n in range(5000))))
    env = [{"name": f"SETTING_{n}", "value": "x" * 50} for n in range(1000)]
    pod = {"affinity": hosts, "containers": [container("pytorch", {"memory": "24Ti"}, {GPU: 72}, env=env)]}
    assert gang(kubeflow("PyTorchJob", {"Master": 1, "Worker": 16_383}, pod)).size == 16_384
    assert gang(batch(completionMode="Indexed", completions=2**31 - 1, parallelism=500)).size == 500


def test_a_whole_gangs_requests_fit_in_64_bits():
    assert limits.MAX_AMOUNT * limits.MAX_PODS < 2**63


def test_what_is_shared_or_cyclic_is_measured_as_it_would_be_written():
    doubling, cycle = [], []
    for _ in range(60):
        doubling = [doubling, doubling]
    cycle.append(cycle)
    with pytest.raises(InvalidJob, match="past 1,000 keys and values"):
        check_size(doubling, Size(1000, 2**20, 10))
    with pytest.raises(InvalidJob, match="nested more than 100"):
        check_size(cycle, Size(1000, 2**20, 10))


def test_a_clipped_message_keeps_both_ends():
    message = clipped("field: " + "x" * 5000 + "; remedy", 90)
    assert (message[:7], message[-8:], len(message)) == ("field: ", "; remedy", 90)
