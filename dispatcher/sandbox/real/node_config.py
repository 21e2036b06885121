"""The files that one real node boots from: its plan, and the settings of containerd, CNI and the kubelet."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path

from dispatcher.kube.errors import Json
from dispatcher.sandbox.description import DNS_ADDRESS, PAUSE_IMAGE, SHARED_STORAGE, Node
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.packages import cache_folder
from dispatcher.sandbox.real.tools import NodeTools
from jobkinds.quantity import parse_resources
from jobkinds.resources import CPU, MEMORY

MOST_NODES = 250
_OWN = "/run/node"
"""Where a node sees its own folder."""
_DEVICE_PLUGINS = "/var/lib/kubelet/device-plugins"
_RESOLVER = Path("/etc/resolv.conf")
_ROUTES = [{"dst": "10.0.0.0/8"}]
_GATEWAY = "10.240.0.254"

_CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{own}/containerd.sock"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
# A user namespace can't have these without the machine's help.
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni.bin_dir = {cni}
cni.conf_dir = "{own}/cni"

[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{own}/container.json"
"""


@dataclass(frozen=True)
class NodeConfig:
    """`number`, from 1 to MOST_NODES, gives the node its address and its pods theirs."""

    node: Node
    number: int
    folder: Path
    """Relative to the sandbox's, since it holds sockets."""
    layout: Layout
    tools: NodeTools

    def write(self, kubeconfig: Path, container_spec: Json) -> Path:
        """Returns the plan for `node_init`. `container_spec` is containerd's default."""
        room = parse_resources({CPU: self.node.cpu, MEMORY: self.node.memory})
        cni = json.dumps(str(self.tools.cni), ensure_ascii=False)
        files = {
            "plan.json": json.dumps(self._plan(math.ceil(room[CPU] / 1000))),
            "containerd.toml": _CONTAINERD.format(own=_OWN, pause=PAUSE_IMAGE, cni=cni),
            "container.json": json.dumps(_with_cache(container_spec)),
            "cni/pods.conf": json.dumps(_point_to_point({"type": "host-local", "subnet": self._pod_range})),
            "kubelet.json": json.dumps(self._kubelet()),
            "kubeconfig": kubeconfig.read_text(),
            "ca.crt": self.layout.private("sandbox-ca.crt").read_text(),
            "resolv.conf": f"nameserver {DNS_ADDRESS}\n",
            "meminfo": f"MemTotal: {room[MEMORY] // 1024} kB\nSwapTotal: 0 kB\n",
        }
        for name in ("cni", "device-plugins"):
            (self.folder / name).mkdir(parents=True)
        for name, text in files.items():
            (self.folder / name).write_text(text)
        return self.folder / "plan.json"

    @property
    def _address(self) -> str:
        return f"10.240.0.{self.number}"

    @property
    def _pod_range(self) -> str:
        return f"10.244.{self.number}.0/24"

    def _plan(self, cores: int) -> Json:
        tools, cache = self.tools, str(cache_folder())
        binds = {
            _OWN: str(self.folder),
            _DEVICE_PLUGINS: str(self.folder / "device-plugins"),
            SHARED_STORAGE: str(self.layout.storage),
            cache: cache,
            "/proc/meminfo": str(self.folder / "meminfo"),
        }
        # So that a pull fails at once. A link there leads into /run, which the node has empty.
        if _RESOLVER.is_file() and not _RESOLVER.is_symlink():
            binds[str(_RESOLVER)] = str(self.folder / "resolv.conf")
        address = {"address": f"{self._address}/24", "gateway": _GATEWAY}
        kubelet = {
            "config": f"{_OWN}/kubelet.json",
            "kubeconfig": f"{_OWN}/kubeconfig",
            "node-ip": self._address,
        }
        return {
            "name": self.node.name,
            "cores": cores,
            "private": ["/run", "/var/lib", "/var/log", "/sys/devices/system"],
            "binds": binds,
            "writable": [str(self.folder), str(self.layout.storage)],
            "address": self._address,
            "pod_range": self._pod_range,
            "uplink": _point_to_point({"type": "static", "addresses": [address]}),
            "cni": str(tools.cni),
            "busybox": str(tools.busybox),
            "env": {"PATH": f"{tools.containerd}:{tools.conda}:{os.environ['PATH']}", "TMPDIR": "/run/tmp"},
            "containerd": ["containerd", f"--config={_OWN}/containerd.toml", "--log-level=warn"],
            "containerd_socket": f"{_OWN}/containerd.sock",
            "kubelet": ["kubelet", *(f"--{name}={value}" for name, value in kubelet.items())],
        }

    def _kubelet(self) -> Json:
        return {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{_OWN}/containerd.sock",
            "authentication": {"x509": {"clientCAFile": f"{_OWN}/ca.crt"}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDomain": "cluster.local",
            "clusterDNS": [DNS_ADDRESS],
            "resolvConf": "",
            "maxPods": self.node.pods,
            "nodeStatusUpdateFrequency": "1s",
            "nodeLeaseDurationSeconds": math.ceil(4 * self.layout.heartbeat_seconds),
            "crashLoopBackOff": {"maxContainerRestartPeriod": "10s"},
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            # Our images can't be pulled again.
            "imageGCHighThresholdPercent": 100,
            # The rest is for running without cgroups. With in-place resizing, 1.34 then panics.
            "featureGates": {
                "KubeletInUserNamespace": True,
                "KubeletCrashLoopBackOffMax": True,
                "InPlacePodVerticalScaling": False,
            },
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "evictionHard": {"memory.available": "0%"},
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
        }


def _point_to_point(addresses: Json) -> Json:
    return {"cniVersion": "1.0.0", "name": "sandbox", "type": "ptp", "ipam": addresses | {"routes": _ROUTES}}


def _with_cache(spec: Json) -> Json:
    """Every container sees the user's cache, so that an image needn't hold PyTorch or Java."""
    cache = str(cache_folder())
    mount = {"destination": cache, "source": cache, "type": "bind", "options": ["rbind", "ro"]}
    # For a pod, containerd drops these two from its default, but not from ours.
    process = spec["process"] | {"rlimits": [], "noNewPrivileges": False}
    return spec | {"mounts": [*spec["mounts"], mount], "process": process}
