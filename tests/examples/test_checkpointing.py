"""The example's training script, under the real torchrun."""

import os
import re
import subprocess

import pytest

from dispatcher.sandbox.real.images import find_pytorch
from dispatcher.sandbox.real.tools import find_node_tools
from dispatcher.sandbox.user_namespace import temporary_namespace
from tools.generated import ROOT

SCRIPT = ROOT / "examples" / "checkpointing" / "train.py"
STEPS = 1500

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def torchrun():
    with temporary_namespace() as enter:
        # In a network of its own, since torchrun listens on every address.
        loopback = '"$0" ip link set lo up && exec "$@"'
        alone = [*enter, "unshare", "--net", "sh", "-c", loopback, find_node_tools().busybox]

        def start(folder, attempt):
            launcher = find_pytorch() / "torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1"
            script = SCRIPT, f"--checkpoints={folder}", f"--steps={STEPS}", "--every=100"
            env = os.environ | {"DISPATCHER_ATTEMPT": str(attempt), "GLOO_SOCKET_IFNAME": "lo"}
            return subprocess.Popen([*alone, *launcher, *script], env=env, stdout=subprocess.PIPE, text=True)

        yield start


def test_a_run_that_is_stopped_and_resumed_ends_as_an_unbroken_one_does(torchrun, tmp_path):
    unbroken = torchrun(tmp_path / "unbroken", attempt=1).communicate()[0]

    first = torchrun(tmp_path / "moved", attempt=1)
    assert any(line.startswith("saved step 100,") for line in first.stdout)
    first.terminate()
    stopped_at = int(re.findall(r"saved step (\d+)", first.stdout.read())[-1])
    assert first.wait() != 0
    resumed = torchrun(tmp_path / "moved", attempt=2).communicate()[0]

    assert 100 < stopped_at < STEPS
    assert f"attempt 2 starts at step {stopped_at}, with 2 ranks" in resumed
    (weights,) = re.findall(r"done: weights \w+", unbroken)
    assert weights in resumed
