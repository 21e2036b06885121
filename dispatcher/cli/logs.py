"""The command that prints or saves a job's logs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from dispatcher.cli.session import JobName, PodIndex, PodRole, Session
from dispatcher.cli.text import note, say
from dispatcher.errors import DispatcherError
from dispatcher.kube.errors import ApiError
from dispatcher.lazy import lazy_imports

if TYPE_CHECKING:
    from dispatcher.client.jobs import Job
    from dispatcher.client.logs import LogLine

with lazy_imports(__name__):
    from dispatcher.client import logs as log_pages
    from jobkinds import words


def logs(
    session: Session,
    job: JobName,
    follow: Annotated[bool, Option("--follow", "-f", help="Through failovers, until it ends.")] = False,
    all_pods: Annotated[bool, Option("--all", help="Every pod, in order of time, with its name.")] = False,
    role: PodRole = None,
    index: PodIndex = 0,
    container: Annotated[str | None, Option("--container", "-c", help="Instead of the main one.")] = None,
    tail: Annotated[int | None, Option(min=0, help="Begin this many lines from each log's end.")] = None,
    attempt: Annotated[int | None, Option(min=1, help="Instead of the latest.")] = None,
    previous: Annotated[bool, Option("--previous", "-p", help="The run before a restart.")] = False,
    timestamps: Annotated[bool, Option("--timestamps", help="Begin each line with its time.")] = False,
    save: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write a POD.log for each pod, for `diagnose --logs`.")
    ] = None,
) -> None:
    if index and (all_pods or save):
        raise typer.BadParameter(f"--index names one pod, and {'--save' if save else '--all'} takes them all")
    if save and follow:
        raise typer.BadParameter("--save writes what there is now, so it takes no --follow")
    which: dict[str, Any] = {"role": role, "container": container, "tail": tail, "attempt": attempt}
    which |= {"previous": previous, "on_note": note}
    if save:
        paths = session.client.save_logs(job, save, **which)
        if not session.emit(paths):
            say(f"Saved {words.counted(len(paths), 'log')} in {save}")
        return
    show = _log_printer(prefix=all_pods, timestamps=timestamps)
    for line in session.client.logs(job, follow=follow, all_pods=all_pods, index=index, **which):
        if not session.emit(line, streamed=True):
            show(line)


def follow_log(session: Session, job: Job) -> None:
    """Prints a job's log. The job's result matters more, so a failure here is only a warning."""
    show = _log_printer(err=session.wants_data)
    try:
        for line in session.client.logs(job, follow=True, on_note=note):
            show(line)
    except (DispatcherError, ApiError) as error:
        say(f"warning: {error}", err=True)


def _log_printer(
    err: bool = False, prefix: bool = False, timestamps: bool = False
) -> Callable[[LogLine], None]:
    heading: str | None = None

    def show(line: LogLine) -> None:
        nonlocal heading
        before, heading = (
            heading,
            f"--- attempt {line.attempt}{'' if prefix else f': {line.pod}'} on {line.cluster} ---",
        )
        if before not in (None, heading):
            say(heading, err=True)
        start = (f"[{line.pod}] " if prefix else "") + (f"{line.time} " if timestamps and line.time else "")
        say(start + log_pages.last_drawn(line.text), err=err)

    return show
