"""A sandbox's background process, which runs its programs, relays and simulations.

It leads a process group, which ends with it. Unless detached, it ends when its standard input closes.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from aiohttp import web
from pydantic import TypeAdapter

from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError, Json
from dispatcher.kube.kubeconfig import single_context
from dispatcher.sandbox import programs
from dispatcher.sandbox.cluster import SandboxCluster, serve
from dispatcher.sandbox.description import Autoscaler, GpuFault, Node, SandboxError
from dispatcher.sandbox.layout import Layout

READY = "ready"


class Supervisor:
    """Starts and stops everything, and serves each `command_` method to the Sandbox class over HTTPS."""

    def __init__(self, layout: Layout, tasks: asyncio.TaskGroup) -> None:
        self._layout = layout
        self._etcd, self._controller = programs.etcd(layout), programs.controller(layout)
        self._clusters = {name: SandboxCluster(layout, name, self._etcd, tasks) for name in layout.clusters}

    async def stop(self) -> None:
        clusters = (cluster.stop() for cluster in self._clusters.values())
        await asyncio.gather(self._controller.kill(), *clusters, self._etcd.kill())

    async def start(self) -> None:
        self._etcd.start()
        async with asyncio.TaskGroup() as starting:
            for cluster in self._clusters.values():
                starting.create_task(cluster.start())
        await serve(self._layout, web.post("/{command}", self._handle), self._layout.control_port)

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            await getattr(self, f"command_{request.match_info['command']}")(**await request.json())
        except (ApiError, SandboxError) as error:
            return web.json_response({"message": str(error)}, status=400)
        return web.json_response({})

    async def command_cut(self, cluster: str, refuse: bool) -> None:
        if refuse:
            self._clusters[cluster].relay.refuse()
        else:
            await self._clusters[cluster].relay.hang()

    async def command_restore(self, cluster: str) -> None:
        await self._clusters[cluster].relay.restore()

    async def command_freeze(self, cluster: str, program: str, frozen: bool) -> None:
        self._clusters[cluster].plane[program].signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    async def command_restart(self, cluster: str, program: str) -> None:
        await self._clusters[cluster].restart(program)

    async def command_heal(self) -> None:
        for cluster in self._clusters.values():
            await cluster.heal()

    async def command_set_health(self, cluster: str, uid: str, heartbeat: bool, alive: bool) -> None:
        self._clusters[cluster].kubelets.set_health(uid, heartbeat, alive)

    async def command_reclaim(self, cluster: str, node: str, notice_seconds: float, taint: str) -> None:
        await self._clusters[cluster].simulation.spot.reclaim(node, notice_seconds, taint)

    async def command_autoscale(self, cluster: str, settings: Json) -> None:
        await self._clusters[cluster].autoscale(TypeAdapter(Autoscaler).validate_python(settings))

    async def command_add_node(self, cluster: str, node: Json) -> None:
        await self._clusters[cluster].real_kubelets.add(TypeAdapter(Node).validate_python(node))

    async def command_set_nodes(self, cluster: str, nodes: list[Json]) -> None:
        await self._clusters[cluster].real_kubelets.set(TypeAdapter(list[Node]).validate_python(nodes))

    async def command_set_gpu_fault(self, cluster: str, uid: str, gpu: int | None, fault: str | None) -> None:
        await self._clusters[cluster].real_kubelets.set_gpu_fault(
            uid, gpu, GpuFault(fault) if fault else None
        )

    async def command_import_image(self, archive: str) -> None:
        for cluster in self._clusters.values():
            await cluster.real_kubelets.import_image(Path(archive))

    async def command_run_controller(self, flags: list[str]) -> None:
        await self._controller.kill()
        self._controller = programs.controller(self._layout, flags)
        self._controller.start()
        server = {"server": f"http://127.0.0.1:{self._layout.controller_port}"}
        async with await Api.connect(single_context("controller", server, {})) as api:
            await programs.until_started(
                "the controller", lambda: api.request("GET", "/readyz"), self._controller
            )


async def supervise(layout: Layout, detached: bool) -> None:
    loop, main = asyncio.get_running_loop(), asyncio.current_task()
    assert main

    def end() -> None:
        loop.remove_reader(sys.stdin)
        if not main.cancelling():
            main.cancel()

    loop.add_signal_handler(signal.SIGTERM, end)
    loop.add_reader(sys.stdin, end)
    tasks = asyncio.TaskGroup()
    supervisor = Supervisor(layout, tasks)
    try:
        async with tasks:
            await supervisor.start()
            if detached:
                loop.remove_reader(sys.stdin)
            print(READY, flush=True)
            await asyncio.Event().wait()
    except* (SandboxError, ApiError, OSError) as failures:
        print(_first(failures), flush=True)
    finally:
        await supervisor.stop()


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def main(folder: str, lifetime: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    # If this process is killed outright, the pipe closes and the shell ends the group, itself included.
    guard = subprocess.Popen(
        ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"', str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    )
    layout = Layout.load(Path(folder))
    os.chdir(folder)
    layout.supervisor = (os.getpid(), psutil.Process().create_time())
    layout.save()
    with suppress(asyncio.CancelledError):
        asyncio.run(supervise(layout, lifetime == "detached"))
    guard.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:])
