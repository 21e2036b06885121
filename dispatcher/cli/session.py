"""The flags that every command takes, and the clients and output that they choose."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from dispatcher.cli.completion import complete_context, complete_job, complete_member, complete_namespace
from dispatcher.cli.text import parse_duration
from dispatcher.lazy import lazy_imports

if TYPE_CHECKING:
    from dispatcher.client.hub import HubClient
    from dispatcher.client.jobs import LocatedJob
    from jobkinds.gang import Json
    from jobkinds.inputs import InputRef

with lazy_imports(__name__):
    import pydantic_core
    import yaml

    from dispatcher.client import client as clients
    from dispatcher.client import fleet as fleets
    from dispatcher.client import jobs

_SharedOption = partial(Option, rich_help_panel="Hub and output")


class OutputFormat(StrEnum):
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


_Kubeconfig = Annotated[Path | None, _SharedOption(help="The hub's kubeconfig, instead of KUBECONFIG.")]
_Context = Annotated[
    str | None, _SharedOption(help="The kubeconfig's context.", autocompletion=complete_context)
]
_Namespace = Annotated[
    str | None,
    _SharedOption("--namespace", "-n", help="Instead of the context's.", autocompletion=complete_namespace),
]
_Output = Annotated[OutputFormat | None, _SharedOption("--output", "-o", help="More columns, or data.")]


@dataclass
class Session:
    """One command's shared flags. Its clients connect on first use."""

    kubeconfig: _Kubeconfig = None
    context: _Context = None
    namespace: _Namespace = None
    output: _Output = None

    @cached_property
    def client(self) -> clients.Client:
        return clients.Client(self.kubeconfig, self.context, self.namespace)

    @property
    def hub(self) -> HubClient:
        return clients.hub_of(self.client)

    @property
    def fleet(self) -> fleets.FleetClient:
        return fleets.FleetClient(self.hub)

    @property
    def wide(self) -> bool:
        return self.output is OutputFormat.WIDE

    @property
    def wants_data(self) -> bool:
        return self.output in (OutputFormat.JSON, OutputFormat.YAML)

    def locate(self, names: Sequence[str]) -> list[LocatedJob]:
        return jobs.locate_all(self.hub, names, self.client.namespace)

    def find_input(self, ref: InputRef, namespace: str) -> Json | None:
        """Connects only when called, so that a bad job is reported even without a kubeconfig."""
        return self.hub.find_input(ref, namespace or self.client.namespace)

    def emit(self, data: object, *, streamed: bool = False) -> bool:
        """Prints the result as data if that was asked for. A stream is JSON lines, or YAML documents."""
        if self.wants_data:
            plain = pydantic_core.to_jsonable_python(data, by_alias=True, exclude_none=True)
            if self.output is OutputFormat.JSON:
                typer.echo(json.dumps(plain, indent=None if streamed else 2))
            else:
                typer.echo(yaml.safe_dump(plain, sort_keys=False, explicit_start=streamed), nl=False)
        return self.wants_data

    def emit_list(self, batches: Iterable[Sequence[Json]]) -> None:
        """Prints what `emit` would of one long list, a batch at a time."""
        begun = False
        for batch in filter(None, batches):
            if self.output is OutputFormat.JSON:
                items = json.dumps(batch, indent=2).removeprefix("[").removesuffix("\n]")
                typer.echo(("," if begun else "[") + items, nl=False)
            else:
                self.emit(batch)
            begun = True
        if not begun:
            self.emit([])
        elif self.output is OutputFormat.JSON:
            typer.echo("\n]")


def with_session(function: Callable[..., None]) -> Callable[..., None]:
    """Makes a command of a function whose first parameter is a Session. It may redefine a shared flag."""
    signature = inspect.signature(function, eval_str=True)
    if "session" not in signature.parameters:
        return function
    own = list(signature.parameters.values())[1:]
    taken = {each.name for each in own}
    shared = {
        name: each
        for name, each in inspect.signature(Session, eval_str=True).parameters.items()
        if name not in taken
    }
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]

    @wraps(function)
    def command(**arguments: Any) -> None:
        session = Session(**{name: arguments.pop(name) for name in shared})
        function(session, **arguments)

    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


JobName = Annotated[str, Argument(metavar="JOB", help="NAME or KIND/NAME.", autocompletion=complete_job)]
PodRole = Annotated[str | None, Option(help="Such as Worker, instead of the leader.")]
PodIndex = Annotated[int, Option(min=0, help="Which pod of the role.")]
MemberName = Annotated[str, Argument(metavar="CLUSTER", help="A member.", autocompletion=complete_member)]
Timeout = Annotated[
    float | None,
    Option(parser=parse_duration, metavar="DURATION", help="Give up after this long, such as 10m."),
]
