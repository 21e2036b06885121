"""One cluster's real nodes: booting them, their faults, and turning one off when its Node is deleted."""

import asyncio
import json
import shutil
import signal
import sys
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

from dispatcher.kube.api import Api
from dispatcher.kube.errors import Json
from dispatcher.kube.resource import NODE
from dispatcher.sandbox.description import GPU, GpuFault, Node, SandboxError
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.programs import Program, run_once, until_started
from dispatcher.sandbox.real.device_plugin import DevicePlugin
from dispatcher.sandbox.real.network import ClusterNetwork
from dispatcher.sandbox.real.node_config import MOST_NODES, NodeConfig
from dispatcher.sandbox.real.tools import NodeTools
from dispatcher.sandbox.simulation.objects import ObjectCache

_BOOT = ["unshare", "--mount", sys.executable, "-I", "-S", str(Path(__file__).with_name("node_init.py"))]


class Machine:
    """One node's processes, and the plug-in that gives it GPUs."""

    def __init__(self, config: NodeConfig, program: Program) -> None:
        self.config, self.program = config, program
        self.gpus = DevicePlugin(config.folder / "device-plugins", config.node.gpus)
        self.as_booted: object = None

    async def import_image(self, archive: Path) -> None:
        ctr = self.config.tools.containerd / "ctr"
        address = f"--address={self.config.folder}/containerd.sock"
        command = "--namespace=k8s.io", "images", "import", "--snapshotter=native", str(archive)
        await run_once([str(ctr), address, *command])

    async def turn_off(self) -> None:
        await self.program.kill()
        await self.gpus.stop()
        shutil.rmtree(self.config.folder, ignore_errors=True)


class RealKubelets:
    """A machine for each of a cluster's Nodes, by the Node's UID."""

    def __init__(
        self, api: Api, layout: Layout, cluster: str, network: ClusterNetwork, tools: NodeTools
    ) -> None:
        self._api, self._layout, self._cluster = api, layout, cluster
        self._network, self._tools = network, tools
        self._machines: dict[str, Machine] = {}
        # In rotation, since a number's link outlasts its node for a moment.
        self._numbers = cycle(range(1, MOST_NODES + 1))
        self._nodes = ObjectCache(api, NODE)
        self._deleted = asyncio.Queue[str]()
        self._nodes.listeners.append(self._node_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._nodes.run())
            while True:
                await self._turn_off(await self._deleted.get())

    async def stop(self) -> None:
        await asyncio.gather(*map(self._turn_off, list(self._machines)))

    async def add(self, node: Node) -> None:
        """Returns once pods can run there."""
        if node.virtual or node.resources:
            raise SandboxError(f"{node.name} is virtual or has further resources, which a real node can't")
        if len(self._machines) >= MOST_NODES:
            raise SandboxError(f"a cluster has at most {MOST_NODES} real nodes")
        taken = {machine.config.number for machine in self._machines.values()}
        number = next(each for each in self._numbers if each not in taken)
        folder = self._layout.private(f"{self._cluster}-node-{number}").relative_to(self._layout.folder)
        config = NodeConfig(node, number, folder, self._layout, self._tools)
        spec = json.loads(await run_once([str(self._tools.containerd / "ctr"), "oci", "spec"]))
        # Cordoned, so that no pod arrives before the images.
        manifest = node.registration()
        manifest["spec"]["unschedulable"] = True
        uid = (await self._api.create(NODE, manifest))["metadata"]["uid"]
        plan = config.write(self._network.kubeconfig, spec)
        command = self._network.inside([*_BOOT, str(plan)])
        program = Program(self._layout, f"{self._cluster}-node-{node.name}", command)
        machine = self._machines[uid] = Machine(config, program)
        await self._boot(machine)
        opened = await self._api.patch(NODE, node.name, None, {"spec": {"unschedulable": None}})
        machine.as_booted = _settings(opened)

    async def set(self, nodes: Iterable[Node]) -> None:
        """Makes these the only nodes. One that was changed, or described otherwise, is made anew."""
        wanted = {node.name: node for node in nodes}
        for found in await self._api.list(NODE):
            name, uid = found["metadata"]["name"], found["metadata"]["uid"]
            machine = self._machines.get(uid)
            if machine and (machine.config.node, machine.as_booted) == (wanted.get(name), _settings(found)):
                await self._until_reported(machine)
                del wanted[name]
            else:
                await self._turn_off(uid)
                await self._api.delete(NODE, name)
        await asyncio.gather(*map(self.add, wanted.values()))

    async def import_image(self, archive: Path) -> None:
        await asyncio.gather(*(machine.import_image(archive) for machine in self._machines.values()))

    def set_health(self, uid: str, heartbeat: bool, alive: bool) -> None:
        """A dead node is frozen whole. One without a heartbeat has only its kubelet frozen."""
        program = self._machine(uid).program
        program.signal(signal.SIGCONT if alive else signal.SIGSTOP)
        if not heartbeat:
            program.signal(signal.SIGSTOP, only="kubelet")

    async def set_gpu_fault(self, uid: str, index: int | None, fault: GpuFault | None) -> None:
        machine = self._machine(uid)
        machine.gpus.set_fault(index, fault)
        await self._until_reported(machine)

    def heal(self) -> None:
        for machine in self._machines.values():
            machine.program.signal(signal.SIGCONT)
            machine.gpus.set_fault(None, None)

    async def _boot(self, machine: Machine) -> None:
        async def kubelet_listens() -> bool:
            return (machine.config.folder / "device-plugins/kubelet.sock").exists()

        machine.program.start()
        await until_started(f"the kubelet of {machine.config.node.name}", kubelet_listens, machine.program)
        if machine.config.node.gpus:
            await machine.gpus.start()
        for archive in sorted(self._layout.images.glob("*.tar")):
            await machine.import_image(archive)
        await self._until_reported(machine)

    async def _until_reported(self, machine: Machine) -> None:
        """Until the Node is ready, with as many GPUs as are healthy."""

        async def reported() -> bool:
            node = await self._api.get(NODE, machine.config.node.name)
            status, taints = node["status"], node["spec"].get("taints", ())
            ready = ("Ready", "True") in (
                (each["type"], each["status"]) for each in status.get("conditions", ())
            )
            marked = any(each["key"].endswith(("/not-ready", "/unreachable")) for each in taints)
            return ready and not marked and int(status["allocatable"].get(GPU, 0)) == machine.gpus.healthy

        await until_started(f"the node {machine.config.node.name}", reported, machine.program)

    def _machine(self, uid: str) -> Machine:
        if uid not in self._machines:
            raise SandboxError("that node has no kubelet, since the sandbox didn't make it")
        return self._machines[uid]

    def _node_changed(self, old: Json | None, new: Json | None) -> None:
        if old and not new:
            self._deleted.put_nowait(old["metadata"]["uid"])

    async def _turn_off(self, uid: str) -> None:
        if machine := self._machines.get(uid):
            await machine.turn_off()
            self._machines.pop(uid, None)


def _settings(node: Json) -> object:
    """What people set on a Node, without what Kubernetes sets."""
    labels = {
        key: value for key, value in node["metadata"]["labels"].items() if "beta.kubernetes.io/" not in key
    }
    taints = [
        each for each in node["spec"].get("taints", ()) if not each["key"].startswith("node.kubernetes.io/")
    ]
    return labels, taints, node["spec"].get("unschedulable")
