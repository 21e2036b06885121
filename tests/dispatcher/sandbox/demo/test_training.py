import re
import subprocess
import sys

import pytest

from dispatcher.sandbox import SandboxError
from dispatcher.sandbox.demo.training import steps_of_a_resume

FIRST = ["attempt 1 starts at step 0, with 3 ranks", "attempt 1 stops at step 231, on SIGTERM"]


def second(step):
    return ["a warning", f"attempt 2 starts at step {step}, with 3 ranks"]


def test_a_resume_is_at_the_step_of_the_stop():
    assert steps_of_a_resume(FIRST, second(231)) == (231, 231)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (FIRST, second(0), "began again from step 0"),
        (FIRST, second(200), "stopped at step 231, but resumed at step 200"),
        (FIRST[:1], second(200), "never said at which step it stops"),
        (FIRST, ["ImportError"], "(?s)never said at which step it starts.*ImportError"),
    ],
)
def test_anything_else_fails_the_demo(before, after, words):
    with pytest.raises(SandboxError, match=words):
        steps_of_a_resume(before, after)


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_demo_moves_a_real_training():
    done = subprocess.run(
        [sys.executable, "-m", "dispatcher", "demo", "--real"], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"stopped at step ([1-9]\d+), moved, resumed at step \1, and finished", done.stdout)
    assert "with 3 ranks" in done.stdout
