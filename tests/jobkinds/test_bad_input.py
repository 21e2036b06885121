import json
import random

import pytest

from jobkinds import kind_of
from jobkinds.gang import InvalidJob
from jobkinds.kind import Outcome, State
from tests.jobkinds.builders import (
    EXAMPLES,
    GPU,
    batch,
    container,
    copy_of,
    corpus,
    gang,
    job_in,
    kubeflow,
    pytorch,
    refusal,
    spark,
)

POD = "spec.template.spec"
RESOURCES = f"{POD}.containers[0].resources"
ROLES = "spec.pytorchReplicaSpecs"


def asking(requests, limits=None):
    return batch({"containers": [container("main", requests, limits)]})


def named(name, field="name"):
    return pytorch(metadata={field: name})


@pytest.mark.parametrize(
    ("job", "field", "words"),
    [
        (asking({"memory": "4GB"}), f"{RESOURCES}.requests[memory]", "512Mi or 4Gi"),
        (asking({"cpu": "-1"}), f"{RESOURCES}.requests[cpu]", "negative"),
        (asking({}, {GPU: "${GPUS}"}), f"{RESOURCES}.limits[{GPU}]", "${GPUS} was never expanded"),
        (asking({}, {GPU: 0.5}), f"{RESOURCES}.limits[{GPU}]", "whole number"),
        (asking({"cpu": 2}, {"cpu": 1}), f"{RESOURCES}.requests[cpu]", "above the limit"),
        (batch({"nodeName": "n1"}), f"{POD}.nodeName", "nodeSelector"),
        (batch({"containers": []}), f"{POD}.containers", "add a container"),
        (batch({"nodeSelector": {"gpu": True}}), f"{POD}.nodeSelector[gpu]", "in quotes"),
        (batch(parallelism="2"), "spec.parallelism", "without quotes"),
        (batch(parallelism=0), "spec.parallelism", "no pods"),
        (batch(parallelism=20_001), "spec.parallelism", "at most 20,000"),
        (
            batch(completionMode="Indexed", completions=11, metadata={"name": "a" * 61}),
            "metadata.name",
            "to 60",
        ),
        (
            kubeflow("PyTorchJob", {"Master": 1, "Worker": 10**12}),
            f"{ROLES}.Worker.replicas",
            "at most 20,000",
        ),
        (kubeflow("PyTorchJob", {"Worker": -1}), f"{ROLES}.Worker.replicas", "at least 0"),
        (kubeflow("PyTorchJob", {"Master": 2}), f"{ROLES}.Master.replicas", "make it 1"),
        (kubeflow("PyTorchJob", {"worker": 2}), f"{ROLES}.worker", "Master or Worker"),
        (kubeflow("PyTorchJob", {}), ROLES, "no roles"),
        (pytorch({"containers": [container()]}), f"{ROLES}.Master.template.spec.containers", "to 'pytorch'"),
        (kubeflow("TFJob", {"Chief": 1, "Master": 1}), "spec.tfReplicaSpecs.Master", "keep one"),
        (kubeflow("MPIJob", {"Worker": 1}), "spec.mpiReplicaSpecs.Launcher", "missing"),
        (named("a" * 55), "metadata.name", "from 55 to 54"),
        (named("a" * 50, "generateName"), "metadata.generateName", "from 50 to 49"),
        (named("7b"), "metadata.name", "begin with a letter"),
        (named("run-$USER"), "metadata.name", "$USER was never expanded"),
        (named(""), "metadata.name", "generateName"),
        (spark(driver={"memory": "4Gi"}), "spec.driver.memory", "write 4g"),
        (spark({"spark.executor.memory": "1.5g"}), "spec.sparkConf[spark.executor.memory]", "write 1536m"),
        (spark(driver={"memory": "8589934592"}), "spec.driver.memory", "bare number is MiB"),
        (spark(memoryOverheadFactor="nan"), "spec.memoryOverheadFactor", "share of the heap"),
        (spark({"spark.executor.instances": "20000"}), "spec.sparkConf[spark.executor.instances]", "20,001"),
        (
            spark({"spark.driver.resource.gpu.amount": "1"}),
            "spec.sparkConf[spark.driver.resource.gpu.amount]",
            "vendor",
        ),
        (spark(mode="client"), "spec.mode", "use 'cluster'"),
        (
            spark(nodeSelector={"a": "b"}, driver={"nodeSelector": {"c": "d"}}),
            "spec.nodeSelector",
            "each role",
        ),
        (spark(sparkVersion="2.4.5", driver={"template": {}}), "spec.driver.template", "3.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_field_and_the_remedy(job, field, words):
    error = refusal(job)
    assert error.field == field
    assert words in str(error)


@pytest.mark.parametrize("job", [named("a" * 54), named("a" * 48 + "-", "generateName")])
def test_the_longest_names_pass(job):
    assert gang(job).size == 3


@pytest.mark.parametrize("env", [[{"name": "PIN", "value": 73519}], ["PIN=pa$s73519"], "PIN=pa$s73519"])
def test_a_refusal_quotes_nothing_of_a_variables_value(env):
    assert "73519" not in str(refusal(batch({"containers": [container(env=env)]})))


def test_deep_nesting_in_a_field_that_we_dont_read():
    nested = []
    for _ in range(5000):
        nested = [nested]
    assert refusal(batch(extra=nested)).field == "spec.extra"


JUNK = [
    None,
    True,
    0,
    -1,
    10**30,
    1.5,
    float("inf"),
    "",
    " ",
    "x",
    "$X",
    "²",
    "9" * 5000,
    [],
    [None],
    [[]],
    [{}],
    {},
]
JUNK += [{"name": []}, {"a": {"b": 1}}, ["x"]]
STATUS = {
    "conditions": [{"type": "Failed", "status": "True", "reason": "a", "message": "b"}],
    "replicaStatuses": {"Worker": {"active": 1}},
    "applicationState": {"state": "FAILED", "errorMessage": "b"},
    "startTime": "2026-01-01T00:00:00Z",
    "completedIndexes": "0",
    "failed": 1,
}


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("path", [*EXAMPLES, *corpus()], ids=lambda path: path.name)
def test_whatever_a_field_holds_only_invalid_job_is_raised(path):
    job = job_in(path) | {"status": json.loads(json.dumps(STATUS))}
    kind, chance, refused = kind_of(job), random.Random(path.name), 0
    for holder, key in list(slots(job)):
        original = holder[key]
        for junk in chance.sample(JUNK, 6 if path in EXAMPLES else 1):
            holder[key] = junk
            kind.suspended(job)
            kind.outcome(job)
            kind.mirror(job, None, Outcome(chance.choice(list(State))), "2026-01-02T00:00:00Z")
            try:
                kind.gang(job)
            except InvalidJob:
                refused += 1
            else:
                if kind_of(job):
                    kind.references(job, kind.gang(job))
                    copy_of(job)
        holder[key] = original
    assert refused
