"""Input past each limit, given to a real process whose memory and CPU time are capped."""

import json
import resource
import subprocess
import sys

import pytest

from tests import jobs
from tests.dispatcher.policies.builders import deployment, propagation, united
from tests.hostile import deep, encoded
from tests.jobkinds.builders import ROOT

pytestmark = pytest.mark.slow

MEMORY_BYTES, CPU_SECONDS = 2**30, 15
HEAD = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: big}\n"


def aliases(link):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {link.format(f'*a{n}')}\n" for n in range(50))


def with_spec(job, **fields):
    return encoded(job | {"spec": job["spec"] | fields}).decode()


def with_memory(quantity):
    return json.dumps(jobs.batch()).replace("1Gi", quantity)


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, timeout=120)


def refusal(*arguments):
    result = capped("-m", "dispatcher", *arguments)
    said = result.stdout + result.stderr
    assert result.returncode == 1, said[-2000:]
    assert "Traceback" not in said
    assert len(said) < 5000
    return said


FILES = {
    "an object has more than 200,000 keys and values": lambda: f"{HEAD}spec: [{'1,' * 5 * 10**6}]",
    "it has more than 1,000,000 keys and values": lambda: '{"spec": [' + "[]," * 3 * 10**6 + "0]}",
    "it holds more than 10,000 objects": lambda: f"{HEAD}---\n" * 20_000,
    "its aliases expand": lambda: HEAD + aliases("{{<<: [{0}, {0}, {0}]}}"),
    "line 4: it is nested more than 100": lambda: f"{HEAD}spec: {'[' * 10**6}",
    "spec.extra: is nested more than 100": lambda: with_spec(jobs.pytorch(), extra=deep(250)),
    "spec.parallelism: must be a whole number": lambda: with_spec(jobs.batch(), parallelism=7).replace(
        ": 7", ": " + "9" * 10**5
    ),
    "spec.extra: takes the object past 1 MiB": lambda: with_spec(jobs.batch(), extra="x" * 2**21),
    "tiers]: '[[[": lambda: json.dumps(jobs.pytorch(tiers="[" * 3000)),
    "a gang has at most 20,000": lambda: json.dumps(jobs.pytorch(workers=2**31)),
    "'1e999' is too large": lambda: with_memory("1e999"),
    "clusterNames: has 5,000 items": lambda: json.dumps(propagation(deployment(), on=["a"] * 5000)),
    "may have at most 1,000,000": lambda: json.dumps(united([{"name": "a"}], replicas=2**31 - 1)),
}


@pytest.mark.parametrize("words", FILES)
def test_check_refuses_it(words, tmp_path):
    (path := tmp_path / "job.yaml").write_text(FILES[words]())
    assert words in refusal("check", "--offline", path)


def test_a_file_without_end_is_refused():
    assert "larger than 10 MiB" in refusal("check", "--offline", "/dev/zero")


@pytest.mark.parametrize(
    "command",
    [("submit",), ("run", "--config"), ("simulate", ROOT / "examples/simulate/trace.csv", "--fleet")],
    ids=lambda command: command[0],
)
def test_other_commands_refuse_it_before_they_look_for_a_hub(command, tmp_path):
    (path := tmp_path / "bomb.yaml").write_text(aliases("{{<<: [{0}, {0}]}}"))
    assert "its aliases expand" in refusal("--kubeconfig", tmp_path / "absent", *command, path)


def test_the_python_api_refuses_values_that_no_file_could_hold():
    program = """
import itertools
from dispatcher.client import DispatcherError
from dispatcher.client.sizing import manifests_in

job, doubling, cycle = {"apiVersion": "batch/v1", "kind": "Job"}, [], []
for _ in range(60):
    doubling = [doubling, doubling]
cycle.append(cycle)
odd = [job | {"spec": each} for each in (doubling, cycle, 10**9999, object())]
for source in [*odd, itertools.repeat(job)]:
    try:
        manifests_in(source)
    except DispatcherError as error:
        print(error)
"""
    result = capped("-c", program)
    words = ("1,000,000 keys and values", "nested more than 100", "finite", "serialize", "10,000 objects")
    lines = result.stdout.splitlines()
    assert [each for each, line in zip(words, lines, strict=False) if each in line] == list(words), (
        result.stderr
    )
