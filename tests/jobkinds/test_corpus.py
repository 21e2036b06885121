import json

import pytest

from tests.commands import dispatcher
from tests.jobkinds.builders import DATA, EXAMPLES, corpus, gang, job_in, needs_corpus, refusal


@needs_corpus
@pytest.mark.parametrize(("path", "expected"), corpus().items(), ids=[path.name for path in corpus()])
def test_real_manifests_give_their_gangs(path, expected):
    job = job_in(path)
    podsets = [
        {
            "role": podset.role,
            "count": podset.count,
            "cpu_milli": podset.requests["cpu"],
            "memory_bytes": podset.requests["memory"],
            "extended": {name: amount for name, amount in podset.requests.items() if "/" in name},
        }
        for podset in gang(job).podsets
    ]
    assert {"kind": job["kind"], "podsets": podsets} == expected


@needs_corpus
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("llama3_1_8b-fsdp.yaml", "Worker.replicas: $NUM_NODES was never expanded"),
        ("tpcds-benchmark-with-alluxio.yaml", "must be text, not a number; put the value in quotes"),
        ("spark-job.yaml", "metadata.name: 'spark-pi-{epoch}' is not a valid name"),
    ],
)
def test_real_mistakes_are_named(name, words):
    assert words in str(refusal(job_in(next((DATA / "jobs").rglob(name)))))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_are_queued_and_can_be_reserved(path):
    job = job_in(path)
    assert job["metadata"]["labels"]["fleet-dispatcher.dev/queue"] == "default"
    assert gang(job).unholdable is None


@needs_corpus
def test_real_manifests_of_the_newer_kinds_give_their_gangs():
    folder = DATA / "newer-jobs"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        files = [folder / each for each in (name, *expected.pop("with", ()))]
        (found,) = dispatcher("check", "--offline", "-o", "json", *files).json
        sizes = [{key: role[key] for key in expected["podsets"][0]} for role in found["podsets"]]
        assert {"kind": found["kind"], "name": found["name"], "podsets": sizes} == expected, name
