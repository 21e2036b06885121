"""The handle on a sandbox: starting and stopping it, its nodes, and its faults."""

from __future__ import annotations

import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import psutil

from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import ApiError, Json, NotFound
from dispatcher.kube.resource import NODE, POD
from dispatcher.sandbox import dra, faults
from dispatcher.sandbox.binaries import find_binaries
from dispatcher.sandbox.description import (
    DEFAULT_MEMBERS,
    HUB,
    SPOT_WARNING,
    Autoscaler,
    GpuFault,
    Member,
    Node,
    SandboxError,
)
from dispatcher.sandbox.layout import Layout, prepare_folder
from dispatcher.sandbox.operator_settings import find_crds, find_operators, operator_setting
from dispatcher.sandbox.programs import API_SERVER, MANAGER, SCHEDULER, end_of
from dispatcher.sandbox.real import images
from dispatcher.sandbox.real.controller_pod import route_streams
from dispatcher.sandbox.real.spark import find_spark
from dispatcher.sandbox.real.tools import find_node_tools
from dispatcher.sandbox.simulation.objects import eviction
from dispatcher.sandbox.user_namespace import check_user_namespaces


class Sandbox:
    """A hub and its members, as local processes. Get one with `start` or `attach`."""

    def __init__(self, layout: Layout, supervisor: subprocess.Popen[str] | None = None) -> None:
        self.folder = layout.folder
        self.members = layout.members
        self.real = layout.real
        self.real_operators = tuple(layout.operators)
        """Of "training" and "spark", those whose own binaries the members run."""
        self._layout, self._supervisor = layout, supervisor
        self._control = BlockingApi.connect(layout.control_kubeconfig())
        self._apis: dict[str, BlockingApi] = {}

    @classmethod
    def start(
        cls,
        folder: str | Path,
        members: Iterable[Member] = DEFAULT_MEMBERS,
        *,
        run_seconds: float | None = None,
        heartbeat_seconds: float = 2,
        detach: bool = False,
        real: bool = False,
    ) -> Sandbox:
        """Returns once every cluster is usable. Unless detached, the sandbox ends with this process.

        With `real`, nodes have real kubelets and run containers. Otherwise `run_seconds` is how long a job's
        pod runs when no annotation says; None is for ever. Real operators are named in the environment.
        """
        folder, members = Path(folder).expanduser().absolute(), tuple(members)
        if real and run_seconds is not None:
            raise SandboxError(
                "a run time is for simulated pods: a real container runs until its command ends"
            )
        if real:
            check_user_namespaces()
        operators, crds = find_operators(), find_crds()
        if operators and not real:
            settings = " and ".join(map(operator_setting, operators))
            check_user_namespaces("real operators", f"Unset {settings}: the simulated ones need none.")
        if "spark" in operators:
            find_spark()  # Here, where the user sees the download.
        try:
            prepare_folder(folder, members)
            layout = Layout.create(
                folder, find_binaries(), members, run_seconds, heartbeat_seconds, real, operators, crds
            )
            if real:
                _prepare_real_nodes(layout)
        except OSError as error:
            raise SandboxError(f"can't write {error.filename or folder}: {error.strerror}") from None
        command = [sys.executable, "-P", "-m", "dispatcher.sandbox.supervisor", str(folder)]
        with layout.log("supervisor").open("w") as log:
            supervisor = subprocess.Popen(
                [*command, "detached" if detach else "owned"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Linux shares the cores among sessions, so `nice` works only within one.
                start_new_session=detach,
                process_group=None if detach else 0,
            )
        assert supervisor.stdout
        try:
            if (answer := supervisor.stdout.readline()) != "ready\n":
                problem = (answer + supervisor.stdout.read()).strip()
                raise SandboxError(problem or f"the sandbox didn't start. {end_of(layout.log('supervisor'))}")
        except BaseException:
            supervisor.communicate()
            raise
        return cls(Layout.load(folder), supervisor)

    @classmethod
    def attach(cls, folder: str | Path) -> Sandbox:
        """A running sandbox. Leaving a `with` block doesn't stop it."""
        layout = Layout.load(Path(folder).expanduser().absolute())
        if not layout.process():
            raise SandboxError(f"the sandbox in {folder} has stopped; start it with `dispatcher sandbox up`")
        return cls(layout)

    @staticmethod
    def remove(folder: str | Path) -> None:
        """Stops the sandbox in a folder, if it runs, and deletes its files."""
        layout = Layout.load(Path(folder).expanduser().absolute())
        _end(layout)
        layout.remove()
        with suppress(OSError):
            layout.folder.rmdir()

    def stop(self) -> None:
        """Ends every process. The logs stay, and the images and shared storage of real nodes go."""
        _end(self._layout)
        if self._supervisor and self._supervisor.returncode is None:
            self._supervisor.communicate()
        shutil.rmtree(self.folder / "etcd", ignore_errors=True)
        self._layout.remove_node_data()

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        for api in (self._control, *self._apis.values()):
            api.close()
        if self._supervisor:
            self.stop()

    def kubeconfig(self, cluster: str = HUB, *, direct: bool = False) -> Path:
        """An admin's kubeconfig. A direct one skips the relay: it is faster, and `cut` doesn't affect it."""
        return self._layout.kubeconfig(cluster, direct)

    def api(self, cluster: str = HUB) -> BlockingApi:
        """A direct client."""
        if cluster not in self._apis:
            self._apis[cluster] = BlockingApi.from_environment(self.kubeconfig(cluster, direct=True))
        return self._apis[cluster]

    def binary(self, name: str) -> Path:
        if found := shutil.which(name, path=self._layout.binaries) or shutil.which(name):
            return Path(found)
        raise SandboxError(f"{name} is neither in {self._layout.binaries} nor on the PATH")

    def log(self, name: str) -> Path:
        """The log of `supervisor`, `dispatcher`, `etcd`, or a program such as `east-kube-scheduler`."""
        return self._layout.log(name)

    def route_streams(self) -> list[str]:
        """Turns `exec` and `port-forward` on for the installed hub. Returns the flags for its controller."""
        if not self.real:
            raise SandboxError("exec and port-forward need real kubelets: start the sandbox with --real")
        return route_streams(self.api(), self._layout.streams_port)

    def run_controller(self, *flags: str) -> str:
        """Starts `dispatcher run`, which ends with the sandbox. Returns its address once it is ready."""
        self._command("run_controller", flags=flags)
        return f"http://127.0.0.1:{self._layout.controller_port}"

    @property
    def storage(self) -> Path:
        """The folder that every real node has at /var/lib/shared."""
        return self._layout.storage

    def load_image(self, image: str | Path) -> list[str]:
        """Gives every real node, now and later, one of our images or an archive's. Returns their names."""
        if not self.real:
            raise SandboxError("images need real kubelets: start the sandbox with --real")
        # A node that boots later imports the archives in order of name, so the last image of a name wins.
        archive = self._layout.images / f"{time.time_ns()}.loading"
        try:
            names = images.stage(image, archive)
            self._command("import_image", archive=str(archive))
            archive.rename(archive.with_suffix(".tar"))
        finally:
            archive.unlink(missing_ok=True)
        return names

    def add_node(self, member: str, node: Node) -> None:
        """With real kubelets, the hub may be given nodes too."""
        if self.real:
            self._command("add_node", cluster=member, node=asdict(node))
        else:
            self._member(member).create(NODE, node.manifest(self._layout.clusters[member].kubelet))

    def set_nodes(self, member: str, nodes: Iterable[Node]) -> None:
        """Makes these the member's only nodes. One that differs from its description is made anew."""
        if self.real:
            self._command("set_nodes", cluster=member, nodes=list(map(asdict, nodes)))
            return
        api = self._member(member)
        wanted = {node.name: node.manifest(self._layout.clusters[member].kubelet) for node in nodes}
        for node in api.list(NODE):
            name = node["metadata"]["name"]
            if name in wanted and _essentials(node) == _essentials(wanted[name]):
                del wanted[name]
            else:
                api.delete(NODE, name)
        for manifest in wanted.values():
            api.create(NODE, manifest)

    def autoscale(self, member: str, autoscaler: Autoscaler) -> None:
        """Gives the member this autoscaler in place of any other, until the next `reset`."""
        self._member(member)
        self._command("autoscale", cluster=member, settings=asdict(autoscaler))

    def reset(self, *members: str) -> None:
        """Ends every fault. The members named, or all, lose their workloads and get their nodes back."""
        self._command("heal")
        apis = {name: self._member(name) for name in members or self.members}

        def clear(name: str) -> None:
            faults.clear_workloads(apis[name], self.members[name].kinds)
            dra.withdraw_gpus(apis[name])

        with ThreadPoolExecutor() as pool:
            list(pool.map(clear, apis))
        for name in apis:
            self.set_nodes(name, self.members[name].nodes)

    def publish_gpus(self, member: str, *nodes: str, model: str = "H100") -> int:
        """Moves the GPUs of these nodes, or of all, into ResourceSlices until a reset. Returns how many."""
        if self.real:
            raise SandboxError("real kubelets have no DRA driver here: start the sandbox without --real")
        if model not in dra.MODELS:
            raise SandboxError(f"the sandbox has no GPU model {model!r}; it has {', '.join(dra.MODELS)}")
        api = self._member(member)
        found = [self._node(member, name) for name in nodes] or api.list(NODE)
        return sum(dra.publish_gpus(api, node, model) for node in found)

    def reclaim(
        self, member: str, node: str, notice_seconds: float = 0, *, taint: str = SPOT_WARNING
    ) -> None:
        """Taints the node, then evicts its pods and deletes it. With a notice, returns after the taint."""
        self._node(member, node)
        self._command("reclaim", cluster=member, node=node, notice_seconds=notice_seconds, taint=taint)

    def preempt(self, member: str, target: str, namespace: str | None = None) -> Json:
        """Returns a new pod of higher priority that takes a whole node: the target, or the target pod's."""
        return faults.preempt(self._member(member), target, namespace)

    def evict(self, member: str, namespace: str, pod: str) -> None:
        self._member(member).create(POD, eviction(namespace, pod), subresource="eviction")

    def finish(self, member: str, namespace: str, pod: str, exit_code: int = 0, *, oom: bool = False) -> None:
        """Ends the current run of a pod's containers, once it has begun. Its restartPolicy then applies."""
        if self.real:
            raise SandboxError("only a simulated pod can be told to finish: a real one ends with its command")
        faults.finish(self._member(member), namespace, pod, exit_code, oom)

    def hang(self, member: str, namespace: str, pod: str) -> None:
        """From now on the pod's containers log nothing, and don't end by themselves."""
        if self.real:
            raise SandboxError("only a simulated pod can be told to hang: a real one runs its command")
        faults.hang(self._member(member), namespace, pod)

    def stop_heartbeat(self, member: str, node: str) -> None:
        """The node's Lease goes stale, while its pods carry on."""
        self._set_health(member, node, heartbeat=False, alive=True)

    def kill_node(self, member: str, node: str, *, marked: bool = False) -> None:
        """No more heartbeats, and its pods stay as they are. `marked` also makes it unreachable at once."""
        self._set_health(member, node, heartbeat=False, alive=False)
        if marked:
            faults.set_reachable(self._member(member), node, False)

    def revive_node(self, member: str, node: str) -> None:
        self._set_health(member, node, heartbeat=True, alive=True)
        faults.set_reachable(self._member(member), node, True)

    def fail_gpu(
        self,
        member: str,
        node: str,
        gpu: int | None = None,
        *,
        silently: bool = False,
        condition: str | None = None,
    ) -> None:
        """Fails one of a node's GPUs, or all. Returns once the Node has stopped counting it.

        One that fails `silently` still counts. A real kubelet then rejects any pod that is given it, and on a
        simulated node every pod with a GPU exits with 1. A simulated node can also get a `condition`.
        """
        self._set_gpu_fault(
            member, node, gpu, GpuFault.ALLOCATE if silently else GpuFault.UNHEALTHY, condition
        )

    def repair_gpu(self, member: str, node: str, gpu: int | None = None) -> None:
        self._set_gpu_fault(member, node, gpu, None)

    def set_stock(self, member: str, zone: str, available: bool) -> None:
        """Without stock, pods bind to the zone's virtual nodes and stay Pending."""
        faults.set_stock(self._member(member), zone, available)

    def cut(self, cluster: str, *, refuse: bool = False) -> None:
        """The address in its kubeconfig hangs, or refuses connections. The cluster keeps running."""
        self._command("cut", cluster=cluster, refuse=refuse)

    def restore(self, cluster: str) -> None:
        self._command("restore", cluster=cluster)

    def freeze(self, cluster: str, program: str = API_SERVER) -> None:
        self._command("freeze", cluster=cluster, program=_program(program), frozen=True)

    def thaw(self, cluster: str, program: str = API_SERVER) -> None:
        self._command("freeze", cluster=cluster, program=_program(program), frozen=False)

    def restart(self, cluster: str, program: str = API_SERVER) -> None:
        """Kills the program and starts it again. Returns once the API server is ready."""
        self._command("restart", cluster=cluster, program=_program(program))

    def _set_health(self, member: str, node: str, *, heartbeat: bool, alive: bool) -> None:
        uid = self._node(member, node)["metadata"]["uid"]
        self._command("set_health", cluster=member, uid=uid, heartbeat=heartbeat, alive=alive)

    def _set_gpu_fault(
        self, member: str, node: str, gpu: int | None, fault: GpuFault | None, condition: str | None = None
    ) -> None:
        found = self._node(member, node)
        if not self.real:
            faults.set_gpu_fault(self.api(member), found, gpu, fault, condition)
        elif condition:
            raise SandboxError("only a simulated node can be given a condition: start without --real")
        else:
            self._command("set_gpu_fault", cluster=member, uid=found["metadata"]["uid"], gpu=gpu, fault=fault)

    def _member(self, name: str) -> BlockingApi:
        if name not in self.members:
            raise SandboxError(f"the sandbox has no member {name!r}; it has {', '.join(self.members)}")
        return self.api(name)

    def _node(self, member: str, name: str) -> Json:
        try:
            return self._member(member).get(NODE, name)
        except NotFound:
            names = ", ".join(node["metadata"]["name"] for node in self.api(member).list(NODE))
            raise SandboxError(f"{member} has no node {name!r}; it has {names or 'none'}") from None

    def _command(self, command: str, **arguments: object) -> None:
        if "cluster" in arguments:
            self.kubeconfig(str(arguments["cluster"]))  # Refuses an unknown name.
        try:
            self._control.request("POST", f"/{command}", body=arguments, timeout=170)
        except ApiError as error:
            raise SandboxError(str(error)) from None


def _prepare_real_nodes(layout: Layout) -> None:
    tools = find_node_tools()
    layout.images.mkdir()
    for name, image in images.ON_EVERY_NODE.items():
        image(tools).write(layout.images / f"0-{name}.tar")
    layout.storage.mkdir()
    layout.storage.chmod(0o777)


def _program(name: str) -> str:
    if name not in (API_SERVER, SCHEDULER, MANAGER):
        raise SandboxError(f"a cluster runs {API_SERVER}, {SCHEDULER} and {MANAGER}, not {name!r}")
    return name


def _essentials(node: Json) -> tuple[object, ...]:
    metadata, status = node["metadata"], node["status"]
    conditions = [(condition["type"], condition["status"]) for condition in status.get("conditions", [])]
    marks = metadata.get("labels"), metadata.get("annotations")
    return *marks, node["spec"], status.get("allocatable"), conditions


def _end(layout: Layout) -> None:
    if not (supervisor := layout.process()):
        return
    with suppress(psutil.NoSuchProcess):
        supervisor.terminate()
        deadline = time.monotonic() + 15
        while layout.process():
            if time.monotonic() > deadline:
                supervisor.kill()
            time.sleep(0.02)
