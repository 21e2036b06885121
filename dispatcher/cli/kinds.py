"""`kinds`: the kinds of job that a hub takes, and the declarations that are shipped."""

from typing import Annotated

import typer
from typer import Option

from dispatcher.cli.session import Session
from dispatcher.cli.text import Table
from dispatcher.client.kinds import kind_summaries
from dispatcher.declarations import SHIPPED, shipped_manifest, shipped_text


def kinds(
    session: Session,
    shipped: Annotated[
        str | None, Option(metavar="NAME", help=f"Print the declaration of {' or '.join(SHIPPED)} instead.")
    ] = None,
) -> None:
    """List the kinds of job, and what a declared one still lacks."""
    if shipped is None:
        summaries = kind_summaries(session.hub)
        if not session.emit(summaries):
            Table("NAME", "API VERSION", "SOURCE", "SERVED", "PROBLEM").print(
                (each.name, each.api_version, each.declaration or "built in", str(each.served), each.problem)
                for each in summaries
            )
    elif shipped not in SHIPPED:
        raise typer.BadParameter(f"use {' or '.join(SHIPPED)}", param_hint="--shipped")
    elif not session.emit(shipped_manifest(shipped)):
        typer.echo(shipped_text(shipped), nl=False)
