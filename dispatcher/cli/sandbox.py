"""`dispatcher sandbox` and `dispatcher demo`: a local fleet to try things on."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from dispatcher.cli.text import say
from dispatcher.kube.errors import ApiError
from dispatcher.lazy import lazy_imports

if TYPE_CHECKING:
    from dispatcher.sandbox import Sandbox

with lazy_imports(__name__):
    import platformdirs

    from dispatcher import declarations
    from dispatcher import sandbox as sandboxes
    from dispatcher.sandbox.demo import simulated, training
    from jobkinds import words

app = typer.Typer(no_args_is_help=True, add_completion=False)

_ATOMIC = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Folder = Annotated[
    Path | None,
    Option(envvar="DISPATCHER_SANDBOX", help="The sandbox's folder.", show_default="in your state folder"),
]
Output = Annotated[Format, Option("--output", "-o", help="How to print the result.")]
MemberName = Annotated[str, Argument(metavar="MEMBER", help="east or west.")]


@app.command()
def up(
    folder: Folder = None,
    bare: Annotated[
        bool, Option("--bare", help="Only the clusters: no install, join or controller.")
    ] = False,
    run_seconds: Annotated[
        float | None, Option(min=0, help="How long pods run without an annotation.", show_default="for ever")
    ] = None,
    real: Annotated[
        bool, Option("--real", help="Real kubelets and containers. It needs Linux user namespaces.")
    ] = False,
    streams: Annotated[bool, Option("--streams", help="With --real, turn exec and port-forward on.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Start a hub and two members, and leave them running."""
    if streams and (bare or not real):
        raise typer.BadParameter("--streams needs --real, and can't go with --bare")
    with sandbox_or_exit() as sandbox:
        typer.echo("Starting a hub and two members...", err=True)
        fleet = sandbox.start(_folder(folder), run_seconds=run_seconds, detach=True, real=real)
        try:
            controller = None if bare else _install(fleet, streams)
            kubectl = fleet.binary("kubectl")
        except BaseException:
            fleet.stop()
            raise
    files = {name: str(fleet.kubeconfig(name)) for name in ("hub", *fleet.members)}
    paths: dict[str, Any] = {"folder": str(fleet.folder), "kubeconfigs": files, "kubectl": str(kubectl)}
    result = paths | {"controller": controller, "real_operators": fleet.real_operators}
    _print(output, result, _welcome(fleet, kubectl, bare, folder is not None))


@app.command()
def down(folder: Folder = None, output: Output = Format.TEXT) -> None:
    """Stop the sandbox and delete its files."""
    with sandbox_or_exit() as sandbox:
        place = _folder(folder)
        if exists := place.exists():
            sandbox.remove(place)
    text = "The sandbox is gone." if exists else f"There is no sandbox in {place}."
    _print(output, {"removed": exists}, text)


@app.command()
def reclaim(
    member: MemberName,
    node: Annotated[str, Argument(help="A node of that member, such as east-3.")],
    notice: Annotated[float, Option(min=0, max=86_400, help="Seconds from the warning to the eviction.")] = 5,
    folder: Folder = None,
    output: Output = Format.TEXT,
) -> None:
    """Take a node away as a cloud takes a spot node: a warning taint, eviction, and then no node."""
    with sandbox_or_exit() as sandbox:
        sandbox.attach(_folder(folder)).reclaim(member, node, notice)
    result = {"member": member, "node": node, "notice_seconds": notice}
    _print(output, result, f"{node} is warned, and goes in {notice:g} s." if notice else f"{node} is gone.")


@app.command()
def preempt(
    member: MemberName,
    target: Annotated[str, Argument(metavar="POD|NODE", help="A node, or a pod on it.")],
    namespace: Annotated[str | None, Option("--namespace", "-n", help="The pod's namespace.")] = None,
    folder: Folder = None,
    output: Output = Format.TEXT,
) -> None:
    """Send a pod of higher priority to take a whole node."""
    with sandbox_or_exit() as sandbox:
        rival = sandbox.attach(_folder(folder)).preempt(member, target, namespace)
    name, (node,) = rival["metadata"]["name"], rival["spec"]["nodeSelector"].values()
    text = f"The pod default/{name} on {member} takes {node}, until you delete it."
    _print(output, {"member": member, "node": node, "pod": name}, text)


@app.command()
def dra(
    member: MemberName,
    nodes: Annotated[list[str] | None, Argument(help="Some of its nodes.", show_default="all")] = None,
    model: Annotated[str, Option(help="H100 or A100.")] = "H100",
    folder: Folder = None,
    output: Output = Format.TEXT,
) -> None:
    """Move a member's GPUs into ResourceSlices, from which only resource claims get them."""
    with sandbox_or_exit() as sandbox:
        gpus = sandbox.attach(_folder(folder)).publish_gpus(member, *nodes or (), model=model)
    text = f"{member} publishes {words.counted(gpus, f'{model} GPU')}, of the DeviceClass gpu.nvidia.com."
    _print(output, {"member": member, "gpus": gpus}, text)


@app.command()
def cut(
    member: MemberName,
    restore: Annotated[bool, Option("--restore", help="End the cut.")] = False,
    refuse: Annotated[bool, Option("--refuse", help="Refuse connections instead of hanging.")] = False,
    folder: Folder = None,
    output: Output = Format.TEXT,
) -> None:
    """Make a member unreachable while its jobs keep running."""
    with sandbox_or_exit() as sandbox:
        fleet = sandbox.attach(_folder(folder))
        if restore:
            fleet.restore(member)
        else:
            fleet.cut(member, refuse=refuse)
    text = f"{member} answers again." if restore else f"{member} is cut off. Add --restore to end that."
    _print(output, {"member": member, "cut": not restore}, text)


@app.command()
def autoscale(
    member: MemberName,
    max_nodes: Annotated[int, Option(min=0, max=100, help="The most that it adds in each zone.")] = 2,
    karpenter: Annotated[bool, Option("--karpenter", help="Karpenter, and not Cluster Autoscaler.")] = False,
    boot: Annotated[float, Option(min=0, max=86_400, help="Seconds until a new node is there.")] = 5,
    out_of_stock: Annotated[bool, Option("--out-of-stock", help="The cloud delivers no node.")] = False,
    off: Annotated[bool, Option("--off", help="Remove the autoscaler. Its nodes stay.")] = False,
    folder: Folder = None,
    output: Output = Format.TEXT,
) -> None:
    """Give a member a simulated autoscaler, with a group of 8-GPU nodes in each of its two zones."""
    with sandbox_or_exit() as sandbox:
        nodes = () if off else (sandboxes.Node(f"gpu-{zone}", zone=f"{member}-{zone}") for zone in "ab")
        groups = tuple(sandboxes.ScalingGroup(node, max_nodes, not out_of_stock) for node in nodes)
        fleet = sandbox.attach(_folder(folder))
        fleet.autoscale(member, sandboxes.Autoscaler(groups, karpenter, boot_seconds=boot))
    flag = "--autoscaling" if karpenter else f"--provisioning-class {_ATOMIC}"
    join = f"dispatcher join {member} --member-kubeconfig {shlex.quote(str(fleet.kubeconfig(member)))}"
    text = f"{member} can add nodes. Tell the hub so:\n\n  {join} --distribute --copy-roles {flag}"
    result = {"member": member, "groups": [each.name for each in groups]}
    _print(output, result, f"{member} has no autoscaler." if off else text)


@app.command()
def load(
    image: Annotated[
        str, Argument(help="pytorch, spark, or an archive from `docker save` or `podman save`.")
    ],
    folder: Folder = None,
    output: Output = Format.TEXT,
) -> None:
    """Put an image on every real node. They can reach no registry."""
    with sandbox_or_exit() as sandbox:
        names = sandbox.attach(_folder(folder)).load_image(image)
    _print(output, {"images": names}, f"Every node has {', '.join(names)}.")


@app.command("fail-gpu")
def fail_gpu(
    member: MemberName,
    node: Annotated[str, Argument(help="A node of that member, such as east-1.")],
    gpu: Annotated[int | None, Argument(min=0, help="Its number, from 0.", show_default="all")] = None,
    silently: Annotated[
        bool, Option("--silently", help="It looks healthy. Real pods are rejected, and simulated ones crash.")
    ] = False,
    condition: Annotated[
        str | None, Option(help="A simulated node also gets this condition, such as GpuMemWatch.")
    ] = None,
    repair: Annotated[bool, Option("--repair", help="End the fault.")] = False,
    folder: Folder = None,
    output: Output = Format.TEXT,
) -> None:
    """Have a node's device plug-in report a GPU as unhealthy."""
    with sandbox_or_exit() as sandbox:
        fleet = sandbox.attach(_folder(folder))
        if repair:
            fleet.repair_gpu(member, node, gpu)
        else:
            fleet.fail_gpu(member, node, gpu, silently=silently, condition=condition)
    which = f"Every GPU of {node}" if gpu is None else f"GPU {gpu} of {node}"
    text = f"{which} works again." if repair else f"{which} has failed. Add --repair to end that."
    _print(output, {"member": member, "node": node, "gpu": gpu, "failed": not repair}, text)


def demo(
    real: Annotated[
        bool, Option("--real", help="Move a real PyTorch training, on real kubelets, instead.")
    ] = False,
) -> None:
    with sandbox_or_exit():
        (training if real else simulated).play(say)


@contextmanager
def sandbox_or_exit() -> Iterator[type[Sandbox]]:
    if sys.platform not in ("linux", "darwin"):
        _fail("the sandbox needs Linux or macOS; on Windows, use WSL")
    if not all(map(find_spec, ("grpc", "platformdirs", "psutil", "pure_protobuf", "rattler"))):
        _fail("the sandbox needs the `sandbox` extra: in the project's folder, run pip install '.[sandbox]'")

    try:
        yield sandboxes.Sandbox
    except (sandboxes.SandboxError, ApiError) as error:
        _fail(str(error))


def _folder(given: Path | None) -> Path:
    return given or platformdirs.user_state_path("fleet-dispatcher") / "sandbox"


def _install(fleet: Sandbox, streams: bool) -> str:
    def run(*arguments: str) -> None:
        command = [sys.executable, "-P", "-m", "dispatcher", *arguments]
        env = os.environ | {"KUBECONFIG": str(fleet.kubeconfig())}
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            _fail(f"`dispatcher {arguments[0]}` failed in the sandbox:\n{done.stderr.strip()}")

    typer.echo("Installing dispatcher, joining the members and starting the controller...", err=True)
    run("install", *(f"--kind={name}" for name in declarations.SHIPPED))
    flags = fleet.route_streams() if streams else []
    rights = "--distribute", "--copy-roles", *(["--streams"] if streams else [])
    for name in fleet.members:
        run("join", name, "--member-kubeconfig", str(fleet.kubeconfig(name)), *rights)
    return fleet.run_controller(*flags)


def _welcome(fleet: Sandbox, kubectl: Path, bare: bool, elsewhere: bool) -> str:
    east = shlex.quote(str(fleet.kubeconfig("east")))
    exports = [
        f"export KUBECONFIG={shlex.quote(str(fleet.kubeconfig()))}",
        f'export PATH="$PATH":{shlex.quote(str(kubectl.parent))}',
        *([f"export DISPATCHER_SANDBOX={shlex.quote(str(fleet.folder))}"] if elsewhere else []),
    ]
    if bare:
        tries = ["dispatcher install", f"dispatcher join east --member-kubeconfig {east}", "dispatcher run"]
    else:
        job = "examples/sandbox/hello.yaml" if fleet.real else "examples/jobs/pytorchjob.yaml"
        tries = ["dispatcher clusters", f"dispatcher submit {job}", "dispatcher get"]
    tries.append(f"kubectl --kubeconfig {east} get pods -A -o wide")
    tries += ["dispatcher sandbox reclaim east east-1", "dispatcher sandbox down"]
    opening = f"The sandbox is up. {_what_is_real(fleet.real, fleet.real_operators)}"
    exported, tried = (indent("\n".join(lines), "  ") for lines in (exports, tries))
    return f"{opening}\n\n{exported}\n\nThen try:\n\n{tried}"


def _what_is_real(kubelets: bool, operators: tuple[str, ...]) -> str:
    real = ["control planes", *(["kubelets", "containers"] if kubelets else [])]
    simulated = ["GPUs" if kubelets else "kubelets"]
    real += [f"{name} operator" for name in operators]
    simulated.append("other operators" if operators else "operators")
    return f"Its {_listed(real)} are real; its {_listed(simulated)} are simulated."


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _print(output: Format, result: dict[str, Any], text: str) -> None:
    typer.echo(json.dumps(result, indent=2) if output is Format.JSON else text)


def _fail(message: str) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(1)
