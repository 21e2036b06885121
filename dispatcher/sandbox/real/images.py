"""The images that real nodes have, assembled here, since they can reach no registry."""

import hashlib
import io
import json
import subprocess
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from dispatcher.sandbox.description import PAUSE_IMAGE, SandboxError
from dispatcher.sandbox.packages import architecture, cached, install_conda
from dispatcher.sandbox.real.spark import ENTRYPOINT, SPARK_VERSION, find_spark
from dispatcher.sandbox.real.tools import NodeTools, find_node_tools

BUSYBOX_IMAGE, PYTORCH_IMAGE = "sandbox.local/busybox:1", "sandbox.local/pytorch:2"
SPARK_IMAGE = f"sandbox.local/spark:{SPARK_VERSION}"
_PATH = "/usr/local/bin:/usr/bin:/bin"
_PYTORCH = ("python 3.12.*", "pytorch 2.* cpu_generic_*", "numpy")
# Debian's nslookup fails unless the name is in every search domain, and its shell prefers it to any file.
_ALPINE_SHELL = """#!/bin/ash
[ "$1" = -c ] || exec ash "$@"
script=$2; shift 2
exec ash -c 'nslookup() { busybox nslookup "$@" | grep -A 1 ^Name:; }; '"$script" "$@"
"""


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Image:
    """An image of one layer."""

    names: tuple[str, ...]
    files: Mapping[str, Path | Link | str]
    """For each path in the image: a file or folder to copy, a symbolic link, or an executable's text."""
    env: Mapping[str, str] = field(default_factory=lambda: {"PATH": _PATH})
    entrypoint: tuple[str, ...] = ()

    def write(self, archive: Path) -> None:
        """In the format of `docker save`, which containerd and buildah read."""
        layer = self._layer()
        env = [f"{name}={value}" for name, value in self.env.items()]
        config = {
            "architecture": architecture(),
            "os": "linux",
            "config": {"Env": env, "Entrypoint": self.entrypoint, "Cmd": [] if self.entrypoint else ["sh"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": self.names, "Layers": ["layer.tar"]}]
        with tarfile.open(archive, "w") as tar:
            _add(tar, "layer.tar", layer)
            _add(tar, "config.json", json.dumps(config).encode())
            _add(tar, "manifest.json", json.dumps(manifest).encode())

    def _layer(self) -> bytes:
        with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as tar:
            _add(tar, "tmp", type=tarfile.DIRTYPE, mode=0o1777)
            for path, content in self.files.items():
                if isinstance(content, Path):
                    tar.add(content, path, filter=_for_everybody)
                elif isinstance(content, Link):
                    _add(tar, path, type=tarfile.SYMTYPE, linkname=content.target)
                else:
                    _add(tar, path, content.encode())
        return layer.getvalue()


def busybox(tools: NodeTools) -> Image:
    applets = subprocess.run([tools.busybox, "--list"], capture_output=True, text=True, check=True).stdout
    files: dict[str, Path | Link | str] = {f"bin/{name}": Link("busybox") for name in applets.split()}
    files |= {
        "bin/busybox": tools.busybox,
        "usr/bin/env": Link("/bin/busybox"),
        "etc/passwd": "root:x:0:0::/tmp:/bin/sh\n",
        "etc/group": "root:x:0:\n",
    }
    return Image((BUSYBOX_IMAGE,), files)


def alpine(tools: NodeTools) -> Image:
    """Enough of it for the init container in which a PyTorch worker waits for its master's name."""
    return Image(("alpine:3.10",), {**busybox(tools).files, "bin/sh": _ALPINE_SHELL})


def pause(tools: NodeTools) -> Image:
    idle = "trap 'exit 0' TERM INT; while true; do sleep 86400 & wait; done"
    return Image((PAUSE_IMAGE,), {"bin/sh": tools.busybox}, entrypoint=("/bin/sh", "-c", idle))


def with_libc(tools: NodeTools, name: str) -> Image:
    """busybox and the C library, which is all that programs from conda-forge need."""
    base = busybox(tools)
    libraries = {folder.name: folder for folder in tools.libc.glob("lib*")}
    return replace(base, names=(name,), files={**base.files, **libraries})


def find_pytorch() -> Path:
    """The folder of torchrun. The first use downloads it."""

    def install(prefix: Path) -> None:
        install_conda(prefix, _PYTORCH)
        # Pods can't write bytecode there, and each would compile these modules anew.
        imports = "import torch._dynamo, torch.distributed.run"
        subprocess.run([prefix / "bin/python", "-I", "-c", imports], check=True)

    return cached("pytorch-2", "PyTorch from conda-forge", install) / "bin"


def pytorch(tools: NodeTools) -> Image:
    """PyTorch itself stays in the user's cache, which every container sees."""
    return replace(with_libc(tools, PYTORCH_IMAGE), env={"PATH": f"{find_pytorch()}:{_PATH}"})


def spark(tools: NodeTools) -> Image:
    """Hadoop needs its user to have a name, so there is one for 185, the user of Spark's own images."""
    base = with_libc(tools, SPARK_IMAGE)
    users = f"{base.files['etc/passwd']}spark:x:185:185::/tmp:/bin/sh\n"
    files = {**base.files, "etc/passwd": users, "bin/entrypoint": ENTRYPOINT}
    return replace(base, files=files, env=find_spark().env, entrypoint=("/bin/entrypoint",))


ON_EVERY_NODE = {"pause": pause, "busybox": busybox, "alpine": alpine}
ON_DEMAND: dict[str, Callable[[NodeTools], Image]] = {"pytorch": pytorch, "spark": spark}


def stage(image: str | Path, archive: Path) -> list[str]:
    """Writes one of ON_DEMAND, or copies somebody's archive, and returns the names of the images in it."""
    try:
        if image in ON_DEMAND:
            ON_DEMAND[str(image)](find_node_tools()).write(archive)
            return _names_in(archive)
        if not Path(image).is_file():
            raise SandboxError(f"{image} is neither a file nor one of our images: {', '.join(ON_DEMAND)}")
        # containerd takes no compressed archive.
        with tarfile.open(image) as source, tarfile.open(archive, "w") as copy:
            for entry in source:
                copy.addfile(entry, source.extractfile(entry) if entry.isreg() else None)
        return _names_in(archive)
    except OSError as error:
        raise SandboxError(f"can't load {image}: {error.strerror or error}") from None
    except (tarfile.TarError, EOFError, LookupError, TypeError, ValueError):
        raise SandboxError(
            f"{image} is not a whole archive of named images, as `docker save NAME` writes"
        ) from None


def _names_in(archive: Path) -> list[str]:
    with tarfile.open(archive) as tar:
        manifest = json.load(tar.extractfile("manifest.json") or io.BytesIO())
    [first, *others] = (str(name) for image in manifest for name in image["RepoTags"])
    return [first, *others]


def _add(tar: tarfile.TarFile, path: str, content: bytes = b"", **fields: object) -> None:
    entry = tarfile.TarInfo(path)
    for name, value in ({"size": len(content), "mode": 0o755} | fields).items():
        setattr(entry, name, value)
    tar.addfile(entry, io.BytesIO(content))


def _for_everybody(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.mode = 0, 0, 0o755
    return entry
