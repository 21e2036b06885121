"""Gets the control planes' programs: from a folder that the user names, or from conda-forge."""

import os
from pathlib import Path

from dispatcher.sandbox.description import SandboxError
from dispatcher.sandbox.packages import cached, install_conda

SETTING = "DISPATCHER_SANDBOX_BINARIES"
KUBERNETES = "1.34"
_SERVERS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
_PACKAGES = (f"kubernetes-server {KUBERNETES}.*", f"kubernetes-client {KUBERNETES}.*", "etcd >=3.4,<4")


def find_binaries() -> Path:
    """The folder that holds the programs. The first use downloads them."""
    if named := os.environ.get(SETTING):
        folder = Path(named).expanduser().absolute()
        if missing := [name for name in _SERVERS if not os.access(folder / name, os.X_OK)]:
            raise SandboxError(f"{SETTING} names {folder}, which lacks {', '.join(missing)}")
        return folder
    what = f"Kubernetes {KUBERNETES} and etcd from conda-forge"
    try:
        return cached(f"kubernetes-{KUBERNETES}", what, lambda to: install_conda(to, _PACKAGES)) / "bin"
    except SandboxError as error:
        remedy = f"Check the network, or set {SETTING} to a folder that holds {', '.join(_SERVERS)}."
        raise SandboxError(f"{error}\n{remedy}") from error
