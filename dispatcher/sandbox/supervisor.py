"""A sandbox's background process, which runs its programs, relays and simulations.

It leads a process group, which ends with it. Unless detached, it ends when its standard input closes.
"""

import asyncio
import logging
import os
import signal
import ssl
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import psutil
from aiohttp import web

from dispatcher.api.crd import schemaless_crd
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.kube.kubeconfig import single_context
from dispatcher.kube.resource import CRD, NAMESPACE, NODE, PRIORITY_CLASS, SERVICE_ACCOUNT, Resource
from dispatcher.sandbox import programs
from dispatcher.sandbox.description import OPERATED, RIVAL, SandboxError
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.programs import API_SERVER, MANAGER, SCHEDULER, Program
from dispatcher.sandbox.relay import Relay
from dispatcher.sandbox.simulation.member import MemberSimulation

READY = "ready"
_START_SECONDS = 150


class Supervisor:
    """Starts and stops everything, and serves each `command_` method to the Sandbox class over HTTPS."""

    def __init__(self, layout: Layout, tasks: asyncio.TaskGroup) -> None:
        self._layout, self._tasks = layout, tasks
        self._etcd, self._controller = programs.etcd(layout), programs.controller(layout)
        self._planes = {name: programs.control_plane(layout, name) for name in layout.clusters}
        self._servers = [self._etcd, *(one for plane in self._planes.values() for one in plane.values())]
        self._relays = {name: Relay(ports.relay, ports.api) for name, ports in layout.clusters.items()}
        self._apis: dict[str, Api] = {}
        self._members: dict[str, MemberSimulation] = {}

    async def stop(self) -> None:
        await asyncio.gather(*(program.kill() for program in (self._controller, *self._servers)))
        for api in self._apis.values():
            await api.close()

    async def start(self) -> None:
        self._etcd.start()
        for plane in self._planes.values():
            plane[API_SERVER].start()
        await asyncio.gather(*map(self._start_cluster, self._planes))
        await self._serve(web.post("/{command}", self._handle), self._layout.control_port)

    async def _start_cluster(self, name: str) -> None:
        api = self._apis[name] = await Api.from_environment(self._layout.kubeconfig(name, direct=True))
        await self._relays[name].restore()
        await self._until_ready(name)
        self._planes[name][SCHEDULER].start()
        if member := self._layout.members.get(name):
            port = self._layout.clusters[name].kubelet
            await asyncio.gather(
                # Now, because admission learns of a new class too late for a pod that follows it at once.
                api.create(PRIORITY_CLASS, {"metadata": {"name": RIVAL}, "value": 1_000_000_000}),
                *(self._install(api, OPERATED[kind]) for kind in member.kinds),
                *(api.create(NODE, node.manifest(port)) for node in member.nodes),
            )
            simulated = self._members[name] = MemberSimulation(api, member, self._layout)
            self._tasks.create_task(simulated.run())
            await self._serve(simulated.logs.route, port)
        # After the CRDs, or its garbage collector would take 30 seconds to learn of them.
        self._planes[name][MANAGER].start()
        await self._until(f"{name}'s controllers", lambda: api.get(SERVICE_ACCOUNT, "default", "default"))

    async def _install(self, api: Api, resource: Resource) -> None:
        await api.create(CRD, schemaless_crd(resource.api_version, resource.kind, resource.plural))
        await self._until(f"the CRD of {resource.kind}", lambda: api.list(resource))

    async def _until_ready(self, name: str) -> None:
        api = self._apis[name]
        await self._until(f"{name}'s API server", lambda: api.request("GET", "/readyz"))
        await self._until(f"{name}'s namespaces", lambda: api.get(NAMESPACE, "kube-node-lease"))

    async def _until(self, what: str, probe: Callable[[], Awaitable[object]], *needs: Program) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                while True:
                    with suppress(ApiError):
                        await probe()
                        return
                    for program in needs or self._servers:
                        program.check()
                    await asyncio.sleep(0.1)
        raise SandboxError(f"{what} didn't start in {_START_SECONDS} s; see {self._layout.folder / 'logs'}")

    async def _serve(self, route: web.RouteDef, port: int) -> None:
        """Serves a route on loopback, only to holders of the sandbox's own certificate."""
        private = self._layout.private
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=private("sandbox-ca.crt"))
        tls.load_cert_chain(private("sandbox.crt"), private("sandbox.key"))
        tls.verify_mode = ssl.CERT_REQUIRED
        app = web.Application()
        app.add_routes([route])
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            await getattr(self, f"command_{request.match_info['command']}")(**await request.json())
        except (ApiError, SandboxError) as error:
            return web.json_response({"message": str(error)}, status=400)
        return web.json_response({})

    async def command_cut(self, cluster: str, refuse: bool) -> None:
        if refuse:
            self._relays[cluster].refuse()
        else:
            await self._relays[cluster].hang()

    async def command_restore(self, cluster: str) -> None:
        await self._relays[cluster].restore()

    async def command_freeze(self, cluster: str, program: str, frozen: bool) -> None:
        self._planes[cluster][program].signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    async def command_restart(self, cluster: str, program: str) -> None:
        await self._planes[cluster][program].kill()
        self._planes[cluster][program].start()
        await self._until_ready(cluster)
        if cluster in self._members:
            self._members[cluster].wake()

    async def command_heal(self) -> None:
        for name, plane in self._planes.items():
            await self._relays[name].restore()
            for program in plane.values():
                program.signal(signal.SIGCONT)
        for member in self._members.values():
            member.heal()

    async def command_set_health(self, cluster: str, uid: str, heartbeat: bool, alive: bool) -> None:
        self._members[cluster].kubelet.set_health(uid, heartbeat, alive)

    async def command_reclaim(self, cluster: str, node: str, notice_seconds: float, taint: str) -> None:
        await self._members[cluster].spot.reclaim(node, notice_seconds, taint)

    async def command_run_controller(self) -> None:
        await self._controller.kill()
        self._controller.start()
        server = {"server": f"http://127.0.0.1:{self._layout.controller_port}"}
        async with await Api.connect(single_context("controller", server, {})) as api:
            await self._until("the controller", lambda: api.request("GET", "/readyz"), self._controller)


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
        print(failures.exceptions[0], flush=True)
    finally:
        await supervisor.stop()


def main(folder: str, lifetime: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    # If this process is killed outright, the pipe closes and the shell ends the group, itself included.
    guard = subprocess.Popen(
        ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"', str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    )
    layout = Layout.load(Path(folder))
    layout.supervisor = (os.getpid(), psutil.Process().create_time())
    layout.save()
    with suppress(asyncio.CancelledError):
        asyncio.run(supervise(layout, lifetime == "detached"))
    guard.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:])
