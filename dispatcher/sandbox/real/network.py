"""One cluster's private network, which has no route to anywhere. All that enters or leaves it is relayed."""

import asyncio
import fcntl
import socket
import struct
import sys
from pathlib import Path

import yaml

from dispatcher.sandbox.description import API_ADDRESS, DNS_ADDRESS, HUB, SandboxError
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.programs import Program, end_of
from dispatcher.sandbox.real.tools import NodeTools
from dispatcher.sandbox.relay import Endpoint, Relay, Streams
from dispatcher.sandbox.user_namespace import entering, map_users

_SET_FLAGS, _SET_ADDRESS, _SET_NETMASK, _UP = 0x8914, 0x8916, 0x891C, 1
_COREFILE = """
cluster.local in-addr.arpa {{
    bind {address}
    errors
    kubernetes {{
        kubeconfig "{kubeconfig}" {cluster}
        pods insecure
        ttl 1
    }}
}}
. {{
    bind {address}
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"""


class ClusterNetwork:
    """A user and a network namespace, with the cluster's API server and DNS at their usual addresses.

    A program that runs inside can listen on any address, and still nothing on the machine can reach it.
    """

    def __init__(self, layout: Layout, cluster: str) -> None:
        self.kubeconfig = layout.private(f"{cluster}-inside.kubeconfig")
        """An admin's, for programs in the network."""
        self.programs: list[Program] = []
        self.pid = 0
        """Of the process that holds the namespaces."""
        self._layout, self._cluster = layout, cluster
        self._channel, self._their_end = socket.socketpair()
        self._relays: list[Relay] = []

    async def start(self) -> None:
        script = str(Path(__file__).with_name("socket_server.py"))
        command = ["unshare", "--user", "--net", sys.executable, "-I", "-S", script]
        self.programs.append(holder := Program(self._layout, f"{self._cluster}-network", command))
        with self._their_end:
            holder.start(stdin=self._their_end.fileno())
        self._new_socket().close()  # Once it answers, the namespaces exist.
        self.pid = holder.processes[0].pid
        map_users(self.pid)
        self._set_up_loopback()
        await self._open_routes()
        config = yaml.safe_load(self._layout.kubeconfig(self._cluster).read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://{API_ADDRESS}"
        self.kubeconfig.write_text(yaml.safe_dump(config))

    def inside(self, command: list[str]) -> list[str]:
        """The command line that runs this one in the network, as its root."""
        return [*entering(self.pid, "--net"), *command]

    def endpoint(self, port: int, host: str = "127.0.0.1") -> Endpoint:
        return Endpoint(port, host, self._new_socket)

    async def relay(self, front: Endpoint, back: Endpoint) -> None:
        await self._open(Relay.between(front, back))

    async def expose(self, port: int) -> int:
        """Returns a port of the machine's loopback that leads to this one inside, as for a webhook."""
        listener = Endpoint(0).bind()
        await self._open(Relay(lambda: listener, lambda _: self.endpoint(port).connect()))
        return int(listener.getsockname()[1])

    def start_dns(self, tools: NodeTools) -> None:
        corefile = self._layout.private(f"{self._cluster}.corefile")
        names = {"address": DNS_ADDRESS, "kubeconfig": self.kubeconfig, "cluster": self._cluster}
        corefile.write_text(_COREFILE.format(**names))
        command = self.inside([str(tools.conda / "coredns"), "-conf", str(corefile)])
        self.programs.append(dns := Program(self._layout, f"{self._cluster}-coredns", command))
        dns.start()

    def _set_up_loopback(self) -> None:
        """By a socket of the network's own, since a machine may lack `ip`."""
        with self._new_socket() as inside:
            fcntl.ioctl(inside, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            for alias, address in ((b"lo:api", API_ADDRESS), (b"lo:dns", DNS_ADDRESS)):
                for request, value in ((_SET_ADDRESS, address), (_SET_NETMASK, "255.255.255.255")):
                    setting = struct.pack("16sH2x4s16x", alias, socket.AF_INET, socket.inet_aton(value))
                    fcntl.ioctl(inside, request, setting)

    async def _open_routes(self) -> None:
        clusters = self._layout.clusters
        await self.relay(self.endpoint(443, API_ADDRESS), Endpoint(clusters[self._cluster].api))
        if self._cluster == HUB:
            # A controller in a pod finds each member on its usual port, behind the relay that `cut` cuts.
            # And the API server finds a controller that is outside.
            members = (clusters[name].relay for name in self._layout.members)
            for port in (*members, self._layout.streams_port):
                await self.relay(self.endpoint(port, API_ADDRESS), Endpoint(port))
        await self._open(Relay(self._bind_egress, self._dial_egress))

    async def _open(self, relay: Relay) -> None:
        self._relays.append(relay)
        await relay.restore()

    def _bind_egress(self) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._layout.socket(f"{self._cluster}-egress"))
        return listener

    async def _dial_egress(self, api_server: Streams) -> Streams:
        """Answers the HTTP CONNECT with which the API server asks for a node or a pod."""
        request = await api_server[0].readuntil(b"\r\n\r\n")
        host, _, port = request.split()[1].decode().rpartition(":")
        streams = await asyncio.wait_for(self.endpoint(int(port), host).connect(), 10)
        api_server[1].write(b"HTTP/1.1 200 OK\r\n\r\n")
        return streams

    def _new_socket(self) -> socket.socket:
        self._channel.send(b".")
        if not (made := socket.recv_fds(self._channel, 1, 1)[1]):
            log = self._layout.log(f"{self._cluster}-network")
            raise SandboxError(f"{self._cluster}'s network is gone. {end_of(log)}")
        return socket.socket(fileno=made[0])
