"""The command lines of the real programs, and the processes that run them."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping

from dispatcher.sandbox.description import HUB, SandboxError
from dispatcher.sandbox.layout import Layout

API_SERVER, SCHEDULER, MANAGER = "kube-apiserver", "kube-scheduler", "kube-controller-manager"

# No node lifecycle controller: the sandbox marks a node unreachable when told to, not 50 seconds later.
_CONTROLLERS = """
    clusterrole-aggregation cronjob daemonset deployment disruption garbage-collector
    horizontal-pod-autoscaler job namespace persistentvolume-binder persistentvolume-protection
    persistentvolumeclaim-protection pod-garbage-collector replicaset resourcequota
    root-ca-certificate-publisher serviceaccount serviceaccount-token statefulset taint-eviction
    ttl-after-finished
"""


class Program:
    """A child process with a log file, which can be killed and started again."""

    def __init__(
        self, layout: Layout, name: str, command: list[str], env: Mapping[str, str] | None = None
    ) -> None:
        self.name, self._command, self._log = name, command, layout.log(name)
        # etcd takes any ETCD_ variable as a flag, and refuses to start if that clashes with ours.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("ETCD_")}
        self._env = inherited | dict(env or {})
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env
            )

    def signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    async def kill(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            await asyncio.to_thread(process.wait)

    def check(self) -> None:
        if self._process and self._process.poll() is not None:
            ending = "\n".join(self._log.read_text(errors="replace").splitlines()[-5:])
            status = self._process.returncode
            raise SandboxError(f"{self.name} stopped with status {status}. {self._log} ends:\n{ending}")


def etcd(layout: Layout) -> Program:
    clients, peers = f"https://127.0.0.1:{layout.etcd_port}", f"https://127.0.0.1:{layout.etcd_peer_port}"
    tls = {
        "cert-file": layout.private("sandbox.crt"),
        "key-file": layout.private("sandbox.key"),
        "trusted-ca-file": layout.private("sandbox-ca.crt"),
        "client-cert-auth": "true",
    }
    flags = {
        "data-dir": layout.folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
        "unsafe-no-fsync": "true",
        "quota-backend-bytes": 8 * 2**30,
        **tls,
        **{f"peer-{name}": value for name, value in tls.items()},
    }
    return Program(layout, "etcd", _command(layout, "etcd", flags))


def control_plane(layout: Layout, cluster: str) -> dict[str, Program]:
    client = {
        "kubeconfig": layout.kubeconfig(cluster, direct=True),
        "secure-port": 0,
        "leader-elect": "false",
        "kube-api-qps": 2000,
        "kube-api-burst": 4000,
        "feature-gates": "WatchListClient=false",
    }
    manager = {
        "controllers": ",".join(f"{name}-controller" for name in _CONTROLLERS.split()),
        "service-account-private-key-file": layout.private(f"{cluster}-accounts.key"),
        "root-ca-file": layout.private("sandbox-ca.crt"),
        "flex-volume-plugin-dir": layout.private("volume-plugins"),
        "horizontal-pod-autoscaler-sync-period": "1s",
    }
    flags = {API_SERVER: _api_server_flags(layout, cluster), SCHEDULER: client, MANAGER: client | manager}
    return {name: Program(layout, f"{cluster}-{name}", _command(layout, name, flags[name])) for name in flags}


def controller(layout: Layout) -> Program:
    address = f"127.0.0.1:{layout.controller_port}"
    command = [sys.executable, "-P", "-m", "dispatcher", "run", "--listen", address]
    return Program(layout, "dispatcher", command, {"KUBECONFIG": str(layout.kubeconfig(HUB))})


def _api_server_flags(layout: Layout, cluster: str) -> dict[str, object]:
    authority, certificate, key = (layout.private(f"sandbox{end}") for end in ("-ca.crt", ".crt", ".key"))
    return {
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": layout.clusters[cluster].api,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.96.0.0/16",
        "etcd-servers": f"https://127.0.0.1:{layout.etcd_port}",
        "etcd-prefix": f"/{cluster}",
        "etcd-cafile": authority,
        "etcd-certfile": certificate,
        "etcd-keyfile": key,
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "client-ca-file": authority,
        "token-auth-file": layout.private(f"{cluster}-tokens.csv"),
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": layout.private(f"{cluster}-accounts.key"),
        "service-account-signing-key-file": layout.private(f"{cluster}-accounts.key"),
        "requestheader-client-ca-file": layout.private("front-proxy-ca.crt"),
        "requestheader-allowed-names": "front-proxy",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "proxy-client-cert-file": layout.private("front-proxy.crt"),
        "proxy-client-key-file": layout.private("front-proxy.key"),
        "kubelet-preferred-address-types": "InternalIP",
        "kubelet-certificate-authority": authority,
        "kubelet-client-certificate": certificate,
        "kubelet-client-key": key,
        "disable-admission-plugins": "TaintNodesByCondition",
        "allow-privileged": "true",
        "feature-gates": "WatchList=false",  # etcd 3.4 can't report a watch's progress.
    }


def _command(layout: Layout, program: str, flags: Mapping[str, object]) -> list[str]:
    return [str(layout.binaries / program), *(f"--{name}={value}" for name, value in flags.items())]
