"""The list of commands. A command's module is imported only to run it, complete it or show its help."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from dispatcher.lazy import lazy_imports

with lazy_imports(__name__):
    from dispatcher.cli import session

_SHARED_FLAGS = ("--kubeconfig", "--context", "--namespace", "--output", "-n", "-o")


class ListedCommand(NamedTuple):
    panel: str
    source: str
    """MODULE.NAME in this package, of a function or of a Typer with subcommands."""
    help: str


_PANELS = {
    "Jobs": {
        "check": (
            "files.check",
            "Show the gang in each job of a file and where it would fit now, or what its policies would do.",
        ),
        "submit": (
            "files.submit",
            "Create a file's jobs and its other objects. If any is bad, nothing is created.",
        ),
        "get": ("listing.get", "List jobs. With -M or -m, list objects of any kind on the members."),
        "why": ("jobs.why", "Say why a job is where it is, and what stands in its way."),
        "logs": ("logs.logs", "Print the log of a job's leader, or of its other pods."),
        "exec": ("streams.execute", "Run a command in a job's leader, or in another of its pods."),
        "port-forward": (
            "streams.port_forward",
            "Forward local ports to a job's leader or another of its pods, through failovers.",
        ),
        "history": ("jobs.history", "Show a job's timeline, with the cause of each move and the time lost."),
        "wait": ("waiting.wait", "Wait for jobs to end. Exits 0 if all Succeeded."),
        "diagnose": ("diagnoses.diagnose", "Say why a job failed, and in which pod that began."),
        "suspend": ("changes.suspend", "Stop jobs and free their room, until they are resumed."),
        "resume": ("changes.resume", "Queue suspended jobs again."),
        "resubmit": ("changes.resubmit", "Run finished jobs again, as new jobs of your own."),
        "delete": ("changes.delete", "Delete jobs, on the hub and wherever they run."),
        "queues": (
            "queues.queues",
            "Show the tree of queues, with each one's use, guarantees, borrowing, waiting jobs and users.",
        ),
        "usage": ("usage.usage", "Show the GPU-hours that were used and lost, and what they cost."),
        "ui": (
            "ui.ui",
            "Serve a read-only live page of the members, queues, jobs and usage that you may see.",
        ),
    },
    "On call": {
        "clusters": ("members.clusters", "List the members, with their last contact and free room."),
        "nodes": (
            "nodes.nodes",
            "List the members' nodes, with their health and their faults of the last 30 days.",
        ),
        "cordon": (
            "members.cordon",
            "Send no new work to a member, or to one of its nodes. What runs there stays.",
        ),
        "uncordon": (
            "members.uncordon",
            "Let a member take work again, and end its drain. For a node, end its cordon and its rest.",
        ),
        "drain": (
            "members.drain",
            "Cordon a member, and move each of its jobs once there is room elsewhere.",
        ),
        "hold": (
            "members.hold",
            "For a while, move no job because a member is silent, as when only its API server is down.",
        ),
        "confirm-lost": (
            "members.confirm_lost",
            "Vouch that nothing runs on a silent member, so that all of its jobs move now.",
        ),
        "move": ("changes.move", "Move jobs to another member. Each runs on until there is room there."),
        "doctor": (
            "admin.doctor",
            "Check the hub, the controller and every member. Exits 1 if anything is wrong.",
        ),
    },
    "Setting up": {
        "install": (
            "admin.install",
            "Make a cluster a hub, and give it the rights for the kinds that it declares. Safe to repeat.",
        ),
        "join": ("admin.join", "Add a member, with a least-privilege ServiceAccount on it. Safe to repeat."),
        "leave": ("admin.leave", "Remove a member and its credentials."),
        "run": ("admin.run", "Run the controller in the foreground."),
        "subsets": (
            "admin.subsets",
            "Run UnitedDeployments on one cluster, with no hub or OpenKruise. With -n, in one namespace.",
        ),
        "kinds": ("kinds.kinds", "List the kinds of job, and what a declared one still lacks."),
        "simulate": (
            "simulate.simulate",
            "Replay a trace of jobs through the real queues and planner, to try a change before making it.",
        ),
    },
    "Trying it out": {
        "demo": (
            "sandbox.demo",
            "Watch three jobs queue, start and fail over on a local fleet. It takes about a minute.",
        ),
        "sandbox": ("sandbox.app", "A local fleet: real control planes, with simulated or real kubelets."),
    },
}
COMMANDS = {
    name: ListedCommand(panel, *each) for panel, listed in _PANELS.items() for name, each in listed.items()
}


def command_first(arguments: list[str]) -> list[str]:
    """Moves the command ahead of the shared flags, which as in kubectl may precede it."""
    at = 0
    while at < len(arguments) and arguments[at].startswith(_SHARED_FLAGS):
        at += 2 if arguments[at] in _SHARED_FLAGS else 1
    if at >= len(arguments) or arguments[at].startswith("-"):
        return arguments[at:]
    return [arguments[at], *arguments[:at], *arguments[at + 1 :]]


class RootCommand(TyperGroup):
    """Help and completion list the commands through `get_command`, which therefore loads none."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _LoadedCommands()  # type: ignore[assignment]

    def list_commands(self, ctx: object) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: object, cmd_name: str) -> TyperCommand | None:
        listed = COMMANDS.get(cmd_name)
        return TyperCommand(cmd_name, help=listed.help, rich_help_panel=listed.panel) if listed else None

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, self.commands[name] if name else None, rest

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if ctx.resilient_parsing and not args:
            return []  # A command's name is being completed, and typer would load pydantic for our flags.
        return super().parse_args(ctx, command_first(args))


class _LoadedCommands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _load(name)

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


@cache
def _load(name: str) -> Any:
    module, _, attribute = COMMANDS[name].source.partition(".")
    app = found = getattr(import_module(f"dispatcher.cli.{module}"), attribute)
    if not isinstance(found, typer.Typer):
        app = typer.Typer(add_completion=False)
        app.command()(session.with_session(found))
    command = typer.main.get_command(app)
    command.name, command.help = name, COMMANDS[name].help
    return command
