"""Opt in with DISPATCHER_TORCHRUN=/path/to/torchrun, from an environment that has torch==2.13.0."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.ports import free_port

TORCHRUN = os.environ.get("DISPATCHER_TORCHRUN")
SCRIPT = Path(__file__).parents[2] / "examples" / "checkpointing" / "train.py"
STEPS = 1500

pytestmark = pytest.mark.skipif(not TORCHRUN, reason="DISPATCHER_TORCHRUN is not set")


def torchrun(folder, attempt):
    ranks = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [TORCHRUN, *ranks, SCRIPT, f"--checkpoints={folder}", f"--steps={STEPS}", "--every=100"]
    env = os.environ | {
        "DISPATCHER_ATTEMPT": str(attempt),
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def test_a_run_that_is_stopped_and_resumed_ends_as_an_unbroken_one_does(tmp_path):
    unbroken = torchrun(tmp_path / "unbroken", attempt=1).communicate()[0]

    first = torchrun(tmp_path / "moved", attempt=1)
    assert any(line.startswith("saved step 100,") for line in first.stdout)
    first.terminate()
    stopped_at = int(re.findall(r"saved step (\d+)", first.stdout.read())[-1])
    assert first.wait() != 0
    resumed = torchrun(tmp_path / "moved", attempt=2).communicate()[0]

    assert 100 < stopped_at < STEPS
    assert f"attempt 2 starts at step {stopped_at}\n" in resumed
    (weights,) = re.findall(r"done: weights \w+", unbroken)
    assert weights in resumed
