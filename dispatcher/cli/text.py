"""Words, numbers and tables for a terminal. Control characters in others' text are escaped."""

import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain, zip_longest

import typer

from dispatcher.lazy import lazy_imports

with lazy_imports(__name__):
    from rich import cells as terminal_cells

    from dispatcher.client import summaries
    from jobkinds import quantity
    from jobkinds import resources as known

_LINES_A_WRITE = 500
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(?:\d{1,9}(?:\.\d+)?[dhms])+", re.ASCII)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    **dict.fromkeys(("Running", "Succeeded", "Ready", "ok"), "green"),
    **dict.fromkeys(("Queued", "Suspended", "Recovering", "Connecting", "Suspect", "warning"), "yellow"),
    **dict.fromkeys(("Failed", "Unreachable", "BadCredentials", "Faulty", "problem"), "red"),
}


def printable(text: object) -> str:
    """One line that can't move the cursor, retitle the window or reorder what stands beside it."""
    if (plain := str(text)).isprintable():
        return plain
    plain = _COLOUR_CODE.sub("", plain)
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), plain)


def say(text: object = "", *, err: bool = False) -> None:
    for line in str(text).split("\n"):
        typer.echo(printable(line), err=err)


def note(text: str) -> None:
    say(f"note: {printable(text)}", err=True)


def warn(lines: Iterable[object]) -> None:
    """A warning may quote anybody's text, so each stays one line."""
    for line in lines:
        say(f"warning: {printable(line)}", err=True)


class Table:
    """Aligned columns as kubectl prints them: no borders and no wrapping, so that grep and awk work."""

    def __init__(self, *headings: str, indent: str = "") -> None:
        self._unprinted: list[Sequence[object]] = [headings]
        self._indent = indent
        self._widths: dict[int, int] = {}

    def print(self, rows: Iterable[Sequence[object]]) -> None:
        """May be called again with more rows."""
        cells = [tuple(map(_cell, row)) for row in chain(self._unprinted, rows)]
        self._unprinted = []
        for at, column in enumerate(zip_longest(*cells, fillvalue="")):
            self._widths[at] = max(self._widths.get(at, 0), *map(_width, set(column)))
        for start in range(0, len(cells), _LINES_A_WRITE):
            typer.echo("".join(map(self._line, cells[start : start + _LINES_A_WRITE])), nl=False)

    def _line(self, row: Sequence[str]) -> str:
        padded = (_coloured(cell) + " " * (self._widths[at] - _width(cell)) for at, cell in enumerate(row))
        return f"{self._indent}{'   '.join(padded).rstrip()}\n"


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else printable(value)


def _width(cell: str) -> int:
    return len(cell) if cell.isascii() and cell.isprintable() else terminal_cells.cell_len(cell)


def _coloured(cell: str) -> str:
    """`echo` drops the colour unless it writes to a terminal."""
    colour = _COLOURS.get(cell.partition(",")[0])
    return typer.style(cell, fg=colour) if colour and not os.environ.get("NO_COLOR") else cell


def parse_duration(text: str) -> float:
    """`90`, `45s`, `20m` or `1h30m`."""
    spelled = text if re.search("[dhms]", text) else f"{text}s"
    if not _DURATION.fullmatch(spelled):
        raise typer.BadParameter(f"{text!r} is not a duration such as 45s, 20m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+)(\w)", spelled))


def duration(seconds: float) -> str:
    """The seconds in their two largest units, such as `1h30m`."""
    if 0 < seconds < 9.95 and seconds != int(seconds):
        return f"{seconds:.1f}s"
    left, parts = max(0, round(seconds)), list[str]()
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def age(since: float | None) -> str | None:
    return None if since is None else duration(round(time.time() - since))


def moment(at: float) -> str:
    """A time in the local zone, with the date unless it is today's."""
    when = datetime.fromtimestamp(at)
    return when.strftime("%H:%M:%S" if when.date() == datetime.now().date() else "%Y-%m-%d %H:%M:%S")


def amounts(resources: Mapping[str, int]) -> str:
    words = {known.CPU: "CPU", known.MEMORY: "memory"}
    names = sorted(resources, key=summaries.resource_order)
    return ", ".join(
        f"{quantity.format_quantity(name, resources[name])} {words.get(name, name)}" for name in names
    )
