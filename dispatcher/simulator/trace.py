"""Reads a trace of jobs from CSV, as programs write it or as spreadsheets save it."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from dispatcher.api.names import DEFAULT_QUEUE
from jobkinds.limits import MAX_PODS

MAX_BYTES = 100 * 2**20
LONGEST_SECONDS = 1e11
REQUIRED = ("submission_time", "duration", "num_gpu")
NUMERIC = (*REQUIRED, "num_pods", "priority", "expected_seconds")
COLUMNS = (*NUMERIC, "job_id", "queue", "namespace")

_HEADER_WITHIN = 50
_COMMENT = re.compile(r"#+(\s|$)")
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d)")
_ALWAYS_GROUPS = re.compile(r"(?<=\d)['\u2019\s](?=\d{3}(?!\d))")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})(\{mark}\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}

Row = tuple[int, dict[str, str]]


class BadTrace(ValueError):
    """The message names the file, the line, the value and the fix."""


@dataclass(frozen=True, slots=True)
class TraceJob:
    name: str
    submitted: float
    duration: float
    gpus: int
    pods: int
    queue: str = DEFAULT_QUEUE
    namespace: str | None = None
    priority: int = 0
    expected_seconds: float | None = None


def load_trace(path: Path, *, gpus_per_pod: int = 8, decimal: str | None = None) -> list[TraceJob]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        return read_trace(data, gpus_per_pod=gpus_per_pod, decimal=decimal)
    except OSError as error:
        raise BadTrace(f"{path}: {error.strerror}") from None
    except (BadTrace, csv.Error) as error:
        raise BadTrace(f"{path}: {error}") from None


def read_trace(data: bytes, *, gpus_per_pod: int = 8, decimal: str | None = None) -> list[TraceJob]:
    """The jobs, in order of submission. `decimal` is the decimal mark, for a file that doesn't show it."""
    if len(data) > MAX_BYTES:
        raise BadTrace(f"it is larger than {MAX_BYTES // 2**20} MiB; replay a part of it")
    text = data.decode(json.detect_encoding(data), errors="replace")
    delimiter, rows = _table(text)
    marks = decimal or _decimal_marks(rows, delimiter)
    jobs = [_job(_Cells(line, cells, marks), gpus_per_pod) for line, cells in rows]
    if not jobs:
        raise BadTrace("it has a header but no jobs")
    return sorted(jobs, key=lambda job: job.submitted)


def with_estimates(jobs: Iterable[TraceJob], factor: float | None) -> list[TraceJob]:
    """Each job expects this multiple of its real duration, or says nothing."""
    return [replace(job, expected_seconds=factor and job.duration * factor) for job in jobs]


def _column(title: str) -> str:
    """`Duration (s)` and `Num GPU` name the columns `duration` and `num_gpu`."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"\((s|secs?|seconds)\)", "", title.lower()).strip())


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        cells = [cell.strip().strip("\u200b\ufeff\x1a") for cell in record]
        if any(cells) and not _COMMENT.match(cells[0]):
            yield reader.line_num, cells


def _table(text: str) -> tuple[str, list[Row]]:
    """The header is the first row with the required columns, under any delimiter."""
    closest: set[str] = set()
    for delimiter in ",;\t|":
        records = _records(text, delimiter)
        for _, (line, titles) in zip(range(_HEADER_WITHIN), records, strict=False):
            header = [_column(title) for title in titles]
            if set(REQUIRED) <= set(header):
                if twice := next((name for name in COLUMNS if header.count(name) > 1), None):
                    raise BadTrace(f"line {line}: there are two columns named {twice}; remove one")
                return delimiter, list(_rows(records, header))
            closest = max(closest, set(header) & set(REQUIRED), key=len)
    missing = ", ".join(name for name in REQUIRED if name not in closest)
    raise BadTrace(f"found no column named {missing}; a trace is a CSV file with {', '.join(REQUIRED)}")


def _rows(records: Iterator[tuple[int, list[str]]], header: list[str]) -> Iterator[Row]:
    for line, cells in records:
        if any(cells[len(header) :]):
            raise BadTrace(f"line {line}: it has more cells than the header; quote those with a delimiter")
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name in COLUMNS}
        label = next(cell for cell in cells if cell)
        is_header = all(_column(cell) == name for name, cell in row.items())
        is_total = re.fullmatch(r"(grand |sub)?totals?:?|sum", label.lower())
        if not is_header and not is_total:
            yield line, row


def _decimal_marks(rows: list[Row], delimiter: str) -> str:
    """The marks under which the file's numbers all read. `1.234` reads under both, and `1.5` under one."""
    cells = {_ALWAYS_GROUPS.sub("", row.get(name, "")) for _, row in rows for name in NUMERIC}
    readable = {mark: sum(1 for cell in cells if _NUMBER[mark].fullmatch(cell)) for mark in ".,"}
    if readable["."] != readable[","]:
        return max(readable, key=readable.__getitem__)
    return "." if delimiter == "," else ".,"


@dataclass(frozen=True, slots=True)
class _Cells:
    """One row's cells, read as numbers and times. `marks` has the possible decimal marks."""

    line: int
    cells: dict[str, str]
    marks: str

    def refuse(self, column: str, problem: str) -> BadTrace:
        return BadTrace(f"line {self.line}: {column} is {self.cells.get(column, '')[:40]!r}; {problem}")

    def number(self, column: str, wanted: str) -> float:
        text = _ALWAYS_GROUPS.sub("", self.cells.get(column, "")).replace("\u2212", "-")
        values = {
            float(text.replace("," if mark == "." else ".", "").replace(mark, "."))
            for mark in self.marks
            if _NUMBER[mark].fullmatch(text)
        }
        if len(values) > 1:
            raise self.refuse(column, "say which mark is decimal, with --decimal . or --decimal ,")
        if not values or not abs(value := values.pop()) < LONGEST_SECONDS:
            raise self.refuse(column, f"give {wanted}")
        return value

    def whole(self, column: str, least: float = -math.inf) -> int:
        wanted = "a whole number" + (f" of at least {least}" if least > -math.inf else "")
        value = self.number(column, wanted)
        if value < least or not value.is_integer():
            raise self.refuse(column, f"give {wanted}")
        return int(value)

    def seconds(self, column: str) -> float:
        if clock := _CLOCK.fullmatch(self.cells.get(column, "")):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
        if (value := self.number(column, "a number of seconds, or H:MM:SS")) < 0:
            raise self.refuse(column, "it can't be negative")
        return value

    def time(self, column: str) -> float:
        text = self.cells.get(column, "")
        if not re.match(r"\d{4}-\d\d-", text):
            return self.number(column, "a number of seconds, or a time such as 2025-03-31 14:00:00")
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise self.refuse(column, "write it as in 2025-03-31 14:00:00") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _job(row: _Cells, gpus_per_pod: int) -> TraceJob:
    cells = row.cells
    submitted, duration, gpus = row.time("submission_time"), row.seconds("duration"), row.whole("num_gpu", 1)
    pods = row.whole("num_pods", 1) if cells.get("num_pods") else -(-gpus // gpus_per_pod)
    if pods > min(gpus, MAX_PODS):
        raise row.refuse("num_gpu", f"a job has at least one GPU a pod, and at most {MAX_PODS} pods")
    return TraceJob(
        name=cells.get("job_id") or f"line-{row.line}",
        submitted=submitted,
        duration=duration,
        gpus=gpus,
        pods=pods,
        queue=cells.get("queue") or DEFAULT_QUEUE,
        namespace=cells.get("namespace") or None,
        priority=row.whole("priority") if cells.get("priority") else 0,
        expected_seconds=row.seconds("expected_seconds") if cells.get("expected_seconds") else None,
    )
