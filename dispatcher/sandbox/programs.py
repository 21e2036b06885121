"""The command lines of the real programs, and the processes that run them."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from dispatcher.kube.errors import ApiError
from dispatcher.sandbox.description import HUB, SERVICE_RANGE, SandboxError
from dispatcher.sandbox.layout import Layout

API_SERVER, SCHEDULER, MANAGER = "kube-apiserver", "kube-scheduler", "kube-controller-manager"

_START_SECONDS = 150
_CONTROLLERS = """
    clusterrole-aggregation cronjob daemonset deployment disruption garbage-collector
    horizontal-pod-autoscaler job namespace persistentvolume-binder persistentvolume-protection
    persistentvolumeclaim-protection pod-garbage-collector replicaset resourceclaim resourcequota
    root-ca-certificate-publisher serviceaccount serviceaccount-token statefulset taint-eviction
    ttl-after-finished
"""
# A simulated node is marked unreachable when the sandbox is told to, and not 50 seconds later.
_FOR_REAL_NODES = "endpoints endpointslice node-lifecycle"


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

    def start(self, stdin: int = subprocess.DEVNULL) -> None:
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdin=stdin, stdout=log, stderr=log, env=self._env
            )

    @property
    def processes(self) -> list[psutil.Process]:
        """Its own, and then its descendants."""
        if self._process is None or self._process.poll() is not None:
            return []
        own = psutil.Process(self._process.pid)
        return [own, *own.children(recursive=True)]

    def signal(self, number: signal.Signals, only: str | None = None) -> None:
        """To all its processes, or to those of one name."""
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                if only in (None, process.name()):
                    process.send_signal(number)

    async def kill(self) -> None:
        family = self.processes
        self.signal(signal.SIGKILL)
        process, self._process = self._process, None
        if process:
            await asyncio.to_thread(process.wait)
        while any(map(_runs, family)):
            await asyncio.sleep(0.02)

    def check(self) -> None:
        if self._process and self._process.poll() is not None:
            status = self._process.returncode
            raise SandboxError(f"{self.name} stopped with status {status}. {end_of(self._log)}")


def end_of(log: Path) -> str:
    """For an error to quote, since a demo's logs are deleted with its sandbox."""
    return "\n".join([f"{log} ends:", *log.read_text(errors="replace").splitlines()[-5:]])


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def run_once(command: list[str]) -> str:
    """Runs a short command, and returns its output."""
    done = await asyncio.to_thread(
        subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise SandboxError(f"`{shlex.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout


async def until_started(what: str, probe: Callable[[], Awaitable[object]], *needs: Program) -> None:
    """Calls `probe` until it neither raises nor returns False. Fails at once if a program has stopped."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_START_SECONDS):
            while True:
                with suppress(ApiError):
                    if await probe() is not False:
                        return
                for program in needs:
                    program.check()
                await asyncio.sleep(0.1)
    raise SandboxError(f"{what} didn't start in {_START_SECONDS} s; see {Path('logs').absolute()}")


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
    controllers = _CONTROLLERS + (_FOR_REAL_NODES if layout.real else "")
    manager = {
        "controllers": ",".join(f"{name}-controller" for name in controllers.split()),
        "service-account-private-key-file": layout.private(f"{cluster}-accounts.key"),
        "root-ca-file": layout.private("sandbox-ca.crt"),
        "flex-volume-plugin-dir": layout.private("volume-plugins"),
        "horizontal-pod-autoscaler-sync-period": "1s",
        "pvclaimbinder-sync-period": "2s",
    }
    scheduler = {name: client[name] for name in ("secure-port", "feature-gates")}
    scheduler["config"] = _scheduler_config(layout, cluster)
    flags = {API_SERVER: _api_server_flags(layout, cluster), SCHEDULER: scheduler, MANAGER: client | manager}
    return {name: Program(layout, f"{cluster}-{name}", _command(layout, name, flags[name])) for name in flags}


def _scheduler_config(layout: Layout, cluster: str) -> Path:
    """A second profile stands in for Volcano's scheduler."""
    kubeconfig = str(layout.kubeconfig(cluster, direct=True))
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig, "qps": 2000, "burst": 4000},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": name} for name in ("default-scheduler", "volcano")],
    }
    (file := layout.private(f"{cluster}-scheduler.yaml")).write_text(yaml.safe_dump(config))
    return file


def controller(layout: Layout, flags: Sequence[str] = ()) -> Program:
    address = f"127.0.0.1:{layout.controller_port}"
    command = [sys.executable, "-P", "-m", "dispatcher", "run", "--listen", address, *flags]
    return Program(layout, "dispatcher", command, {"KUBECONFIG": str(layout.kubeconfig(HUB))})


def _api_server_flags(layout: Layout, cluster: str) -> dict[str, object]:
    authority, certificate, key = (layout.private(f"sandbox{end}") for end in ("-ca.crt", ".crt", ".key"))
    return {
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": layout.clusters[cluster].api,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": SERVICE_RANGE,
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
        **(_egress_flags(layout, cluster) if layout.real else {"kubelet-certificate-authority": authority}),
        "kubelet-client-certificate": certificate,
        "kubelet-client-key": key,
        "disable-admission-plugins": "TaintNodesByCondition",
        "allow-privileged": "true",
        "feature-gates": "WatchList=false",  # etcd 3.4 can't report a watch's progress.
    }


def _egress_flags(layout: Layout, cluster: str) -> dict[str, object]:
    """The API server reaches real nodes and pods through a proxy, as it does with Konnectivity."""
    transport = {"uds": {"udsName": layout.socket(f"{cluster}-egress")}}
    route = {"name": "cluster", "connection": {"proxyProtocol": "HTTPConnect", "transport": transport}}
    config = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
    file = layout.private(f"{cluster}-egress.yaml")
    file.write_text(yaml.safe_dump(config | {"egressSelections": [route]}))
    return {"egress-selector-config-file": file}


def _command(layout: Layout, program: str, flags: Mapping[str, object]) -> list[str]:
    return [str(layout.binaries / program), *(f"--{name}={value}" for name, value in flags.items())]
