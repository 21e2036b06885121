"""Gets the control planes' programs: from a folder that the user names, or from conda-forge."""

import asyncio
import fcntl
import os
from pathlib import Path

from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from dispatcher.sandbox.description import SandboxError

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
    prefix = user_cache_path("fleet-dispatcher", ensure_exists=True) / f"kubernetes-{KUBERNETES}"
    with (prefix.parent / "download.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            _download(prefix)
            (prefix / "complete").touch()
    return prefix / "bin"


def _download(prefix: Path) -> None:
    import rattler
    from rattler.install import InstallerReporter

    console = Console(stderr=True)
    progress = Progress(*Progress.get_default_columns()[:2], DownloadColumn(), console=console)
    task = progress.add_task("Downloading", total=None)
    received: list[int] = []

    class Reporter(InstallerReporter):
        def on_download_start(self, cache_entry: int) -> int:
            received.append(0)
            return len(received) - 1

        def on_download_progress(self, download_idx: int, count: int, total: int | None) -> None:
            received[download_idx] = count
            progress.update(task, completed=sum(received))

    async def install() -> None:
        host = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], _PACKAGES, virtual_packages=host)
        total = sum(record.size or 0 for record in records)
        progress.update(task, total=total)
        reporter = Reporter()  # type: ignore[abstract]  # The other callbacks do nothing by default.
        await rattler.install(records, prefix, show_progress=False, reporter=reporter)
        progress.update(task, completed=total)

    console.print(
        f"Getting Kubernetes {KUBERNETES} and etcd from conda-forge, once, into {prefix}", markup=False
    )
    try:
        with progress:
            asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class.
        raise SandboxError(
            f"can't get the control planes from conda-forge: {error}\n"
            f"Check the network, or set {SETTING} to a folder that holds {', '.join(_SERVERS)}."
        ) from error
