"""The commands that set a fleet up and run its controller."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from dispatcher.cli.session import MemberName, Session
from dispatcher.cli.text import Table, say
from dispatcher.declarations import SHIPPED, is_declaration, shipped_manifest
from dispatcher.errors import DispatcherError
from dispatcher.lazy import lazy_imports

if TYPE_CHECKING:
    from jobkinds.gang import Json

with lazy_imports(__name__):
    import pydantic
    import yaml

    from dispatcher import yamlsize
    from dispatcher.api import settings as settings_api
    from dispatcher.client import sizing
    from dispatcher.controllers import manager
    from dispatcher.controllers.uniteddeployment import main as uniteddeployment
    from dispatcher.setup import doctor as checks
    from dispatcher.setup import install as installing
    from dispatcher.setup import join as joining
    from jobkinds import limits, words

_LOOPBACK = "127.0.0.1"

MemberContext = Annotated[str | None, Option(help="The context in the member's kubeconfig.")]


def install(
    session: Session,
    kind: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help=f"Also declare a kind of job: {', '.join(SHIPPED)}, or a DeclaredKind's file.",
        ),
    ] = None,
    submit_for_others: Annotated[
        list[str] | None,
        Option(
            metavar="ACCOUNT",
            help="A user, or group:NAME, that may put anybody's name on a job. May be repeated. "
            "It replaces the hub's list, and '' empties that.",
        ),
    ] = None,
) -> None:
    declarations = [each for source in kind or () for each in _declarations(source)]
    done = installing.install(session.hub, declarations, submit_for_others or None)
    if not session.emit(done):
        for name in done.kept_crds:
            say(f"kept the hub's own {name}")
        for name in done.declared_kinds:
            say(f"the controller and submitters may use {name}; each member needs a `dispatcher join` for it")
        for account in done.submit_for_others:
            say(f"{account} may submit under anybody's name")
        say(f"{done.server} is the hub {done.hub_id}, with {words.counted(len(done.crds), 'CRD')} of ours")


def _declarations(source: str) -> list[Json]:
    if source in SHIPPED:
        return [shipped_manifest(source)]
    if not (found := list(filter(is_declaration, sizing.manifests_in(source)))):
        raise DispatcherError(f"{source} has no DeclaredKind")
    return found


def join(
    session: Session,
    name: Annotated[str, Argument(metavar="NAME", help="What the fleet will call the member.")],
    member_kubeconfig: Annotated[
        Path, Option(metavar="FILE", help="An admin's credentials for the member. They aren't stored.")
    ],
    member_context: MemberContext = None,
    label: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="May be repeated.")] = None,
    distribute: Annotated[
        bool, Option("--distribute", help="Add the wide rights that placement policies need.")
    ] = False,
    copy_roles: Annotated[
        bool, Option("--copy-roles", help="Let a Spark driver's Role travel with its job.")
    ] = False,
    autoscaling: Annotated[bool, Option("--autoscaling", help="It adds nodes for pending pods.")] = False,
    provisioning_class: Annotated[
        str | None,
        Option(metavar="CLASS", help="Its autoscaler takes ProvisioningRequests of this class."),
    ] = None,
    provisioning_parameter: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="For each such request. May be repeated.")
    ] = None,
    streams: Annotated[
        bool, Option("--streams", help="Let exec and port-forward reach its pods, if the hub has them on.")
    ] = False,
) -> None:
    labels = parse_labels(label or [])
    parameters = parse_labels(provisioning_parameter or [], "--provisioning-parameter")
    options = joining.JoinOptions(
        member_context, labels, distribute, copy_roles, autoscaling, provisioning_class, parameters, streams
    )
    member = joining.join(session.hub, name, member_kubeconfig, options)
    if not session.emit(member):
        say(f"{member.name} joined")


def leave(
    session: Session,
    cluster: MemberName,
    member_kubeconfig: Annotated[
        Path | None, Option(metavar="FILE", help="Also remove from the member what `join` made.")
    ] = None,
    member_context: MemberContext = None,
    force: Annotated[bool, Option("--force", help="Treat the jobs still placed there as lost.")] = False,
) -> None:
    lost = joining.leave(session.hub, cluster, member_kubeconfig, member_context, force)
    if not session.emit({"name": cluster, "lostJobs": lost}):
        for job in lost:
            remedy = f"if {cluster} still runs, delete its copy there"
            say(f"{job} in {job.namespace} is treated as lost; {remedy}")
        say(f"{cluster} left")


def doctor(
    session: Session,
    probe: Annotated[
        bool, Option(help="Try the hand-over on each member, with three pods that request nothing.")
    ] = True,
) -> None:
    findings = checks.run_checks(session.hub, probe)
    if not session.emit(findings):
        Table("WHERE", "CHECK", "RESULT", "DETAIL").print(
            (each.subject, each.check, each.result, "; ".join(filter(None, (each.message, each.remedy))))
            for each in findings
        )
    if any(each.result == "problem" for each in findings):
        raise typer.Exit(1)


def run(
    session: Session,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="For /healthz, /readyz and /metrics. * is every address.")
    ] = f"{_LOOPBACK}:8080",
    leader_elect: Annotated[bool, Option("--leader-elect", help="Take turns with a standby.")] = False,
    config: Annotated[Path | None, Option(metavar="FILE", help="Settings, in YAML.")] = None,
    listen_streams: Annotated[
        str | None, Option(metavar="HOST:PORT", help="For exec and port-forward, as the chart sets it.")
    ] = None,
    pod: Annotated[
        str | None, Option(metavar="NAME", help="Its own pod, to which the hub then sends those.")
    ] = None,
) -> None:
    address, settings = parse_address(listen), read_settings(config) if config else settings_api.Settings()
    streams = None
    if listen_streams and pod:
        streams = manager.StreamListener(parse_address(listen_streams, "--listen-streams"), pod)
    elif listen_streams or pod:
        raise typer.BadParameter("--listen-streams and --pod go together")
    hub = session.kubeconfig, session.context
    raise typer.Exit(manager.run(*hub, address, leader_elect, settings, streams))


def subsets(session: Session) -> None:
    uniteddeployment.run(session.kubeconfig, session.context, session.namespace)


def parse_labels(pairs: list[str], flag: str = "--label") -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise typer.BadParameter(f"{pair!r} is not KEY=VALUE", param_hint=flag)
    return dict(pair.split("=", 1) for pair in pairs)


def parse_address(text: str, flag: str = "--listen") -> tuple[str, int]:
    """Parses HOST:PORT. Without a host, it is loopback."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
        raise typer.BadParameter(f"{text!r} is not HOST:PORT", param_hint=flag)
    return host.strip("[]") or _LOOPBACK, int(port)


def read_settings(path: Path) -> settings_api.Settings:
    try:
        with path.open("rb") as file:
            written = yamlsize.load_yaml(file.read(limits.MAX_FILE_BYTES + 1))
        return settings_api.Settings.model_validate(written or {})
    except OSError as error:
        problem = f"{error.strerror}"
    except (yaml.YAMLError, yamlsize.BadDocument) as error:
        problem = " ".join(str(error).split())
    except pydantic.ValidationError as error:
        faults = ((".".join(map(str, each["loc"])), each["msg"]) for each in error.errors())
        problem = "; ".join(f"{field or 'the file'}: {message}" for field, message in faults)
    raise DispatcherError(f"{path}: {problem}")
