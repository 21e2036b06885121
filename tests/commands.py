"""Runs `dispatcher` in this process, which saves each test the interpreter's start."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from dispatcher.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]


def dispatcher(*arguments, code=0):
    """Asserts the exit code, unless that is None."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as end:
        main([str(argument) for argument in arguments])
    result = Result(end.value.code or 0, out.getvalue(), err.getvalue())
    assert code in (None, result.code), f"{arguments}: exit {result.code}\n{result.out}{result.err}"
    return result
