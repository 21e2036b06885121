"""Installs packages from conda-forge and Debian into the user's cache, each set of them once."""

import asyncio
import fcntl
import hashlib
import io
import lzma
import platform
import shutil
import tarfile
import urllib.request
from collections.abc import Callable, Collection, Sequence
from email.parser import HeaderParser
from pathlib import Path

from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from dispatcher.sandbox.description import SandboxError

_DEBIAN, _DEBIAN_RELEASE = "https://deb.debian.org/debian", "bookworm"
_AR_MAGIC, _AR_HEADER = 8, 60


def cache_folder() -> Path:
    return user_cache_path("fleet-dispatcher", ensure_exists=True)


def cached(name: str, what: str, install: Callable[[Path], None]) -> Path:
    """The cache's folder of this name. The first use has `install` fill it."""
    prefix = cache_folder() / name
    with (prefix.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            Console(stderr=True).print(f"Getting {what}, once, into {prefix}", markup=False)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                install(prefix)
            except Exception as error:  # rattler's errors share no base class.
                raise SandboxError(f"can't get {what}: {error}") from error
            (prefix / "complete").touch()
    return prefix


def architecture() -> str:
    """This machine's, as Debian and container images name it."""
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def install_conda(prefix: Path, specs: Sequence[str], runs_from: str | None = None) -> None:
    """With their dependencies. `runs_from` is where an image will hold the folder."""
    import rattler
    from rattler.install import InstallerReporter

    progress = Progress(*Progress.get_default_columns()[:2], DownloadColumn(), console=Console(stderr=True))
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
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=host)
        total = sum(record.size or 0 for record in records)
        progress.update(task, total=total)
        reporter = Reporter()  # type: ignore[abstract]  # The other callbacks do nothing by default.
        await rattler.install(
            records, prefix, show_progress=False, reporter=reporter, alternative_target_prefix=runs_from
        )
        progress.update(task, completed=total)

    with progress:
        asyncio.run(install())


def unpack_debian(folder: Path, names: Collection[str]) -> None:
    """Each package into a folder of its name, without its dependencies. It needs neither apt nor root."""
    index = _get(f"dists/{_DEBIAN_RELEASE}/main/binary-{architecture()}/Packages.xz")
    stanzas = {
        text.split(maxsplit=2)[1]: text for text in lzma.decompress(index).decode().strip().split("\n\n")
    }
    for name in names:
        fields = HeaderParser().parsestr(stanzas[name])
        package = _get(fields["Filename"])
        if hashlib.sha256(package).hexdigest() != fields["SHA256"]:
            raise SandboxError(f"{fields['Filename']} doesn't match its checksum")
        with tarfile.open(fileobj=io.BytesIO(_data_of(package))) as files:
            files.extraction_filter = lambda member, _: member  # Its programs are trusted, and so its paths.
            files.extractall(folder / name)


def _get(path: str) -> bytes:
    with urllib.request.urlopen(f"{_DEBIAN}/{path}", timeout=120) as response:
        return bytes(response.read())


def _data_of(package: bytes) -> bytes:
    """A .deb is an ar archive whose last member is the tar of its files."""
    start = _AR_MAGIC
    while not package.startswith(b"data.tar", start):
        size = int(package[start + 48 : start + 58])
        start += _AR_HEADER + size + size % 2
    return package[start + _AR_HEADER :]
