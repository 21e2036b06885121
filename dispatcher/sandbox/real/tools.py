"""The programs of a real node and of its cluster's network."""

from dataclasses import dataclass
from pathlib import Path

from dispatcher.sandbox.binaries import KUBERNETES
from dispatcher.sandbox.packages import cached, install_conda, unpack_debian

_CONDA = (f"kubernetes-node {KUBERNETES}.*", "runc", "cni-plugins", "coredns")
# conda-forge has none of these.
_DEBIAN = ("containerd", "busybox-static", "libc6")


@dataclass(frozen=True)
class NodeTools:
    prefix: Path

    @property
    def conda(self) -> Path:
        """The folder of kubelet, runc and CoreDNS."""
        return self.prefix / "bin"

    @property
    def cni(self) -> Path:
        return self.prefix / "lib/cni"

    @property
    def containerd(self) -> Path:
        """The folder of containerd, its shim and ctr."""
        return self.prefix / "debian/containerd/usr/bin"

    @property
    def busybox(self) -> Path:
        return self.prefix / "debian/busybox-static/bin/busybox"

    @property
    def libc(self) -> Path:
        """The files of Debian's C library, for images."""
        return self.prefix / "debian/libc6"


def find_node_tools() -> NodeTools:
    """The first use downloads them."""

    def install(prefix: Path) -> None:
        install_conda(prefix, _CONDA)
        unpack_debian(prefix / "debian", _DEBIAN)

    what = "a kubelet and containerd from conda-forge and Debian"
    return NodeTools(cached(f"node-{KUBERNETES}", what, install))
