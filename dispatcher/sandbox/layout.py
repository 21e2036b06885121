"""A sandbox's folder: its ports, keys and kubeconfigs, and the record by which others find it."""

from __future__ import annotations

import base64
import random
import re
import secrets
import shutil
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import yaml
from pydantic import BaseModel, ValidationError

from dispatcher.kube.errors import Json
from dispatcher.kube.kubeconfig import single_context
from dispatcher.sandbox import pki
from dispatcher.sandbox.description import HUB, OPERATED, OPERATORS, Member, SandboxError
from dispatcher.sandbox.user_namespace import remove_as_root

_RECORD = "fleet-dispatcher-sandbox.json"
_SUBFOLDERS = ("etcd", "logs", "private")


class Ports(BaseModel):
    api: int
    relay: int
    kubelet: int


class Layout(BaseModel):
    """The paths and ports of one sandbox, saved as JSON in its folder."""

    folder: Path
    binaries: Path
    members: dict[str, Member]
    run_seconds: float | None
    heartbeat_seconds: float
    real: bool = False
    """Whether its kubelets are real."""
    operators: dict[str, Path] = {}
    """The binary of each real operator, by its key in OPERATORS. The others are simulated."""
    crds: dict[str, Path] = {}
    """The file of each real CRD, by its name. The others have no schema."""
    clusters: dict[str, Ports]
    etcd_port: int
    etcd_peer_port: int
    control_port: int
    controller_port: int
    streams_port: int = 0
    supervisor: tuple[int, float] | None = None
    """Its process ID and start time: the ID alone may have passed to a stranger."""

    @classmethod
    def create(
        cls,
        folder: Path,
        binaries: Path,
        members: Sequence[Member],
        run_seconds: float | None,
        heartbeat_seconds: float,
        real: bool,
        operators: dict[str, Path],
        crds: dict[str, Path],
    ) -> Layout:
        ports = _free_ports()
        names = HUB, *(member.name for member in members)
        layout = cls(
            folder=folder,
            binaries=binaries,
            members={member.name: member for member in members},
            run_seconds=run_seconds,
            heartbeat_seconds=heartbeat_seconds,
            real=real,
            operators=operators,
            crds=crds,
            clusters={name: Ports(api=next(ports), relay=next(ports), kubelet=next(ports)) for name in names},
            etcd_port=next(ports),
            etcd_peer_port=next(ports),
            control_port=next(ports),
            controller_port=next(ports),
            streams_port=next(ports),
        )
        folder.mkdir(parents=True, exist_ok=True)
        layout.save()
        layout._write_credentials()
        return layout

    @classmethod
    def load(cls, folder: Path) -> Layout:
        try:
            layout = cls.model_validate_json((folder / _RECORD).read_bytes())
        except (OSError, ValidationError):
            remedy = "start one with `dispatcher sandbox up`"
            raise SandboxError(f"there is no sandbox in {folder}; {remedy}") from None
        layout.folder = folder
        return layout

    def save(self) -> None:
        (self.folder / _RECORD).write_text(self.model_dump_json(indent=2))

    def process(self) -> psutil.Process | None:
        """The supervisor, if it is running."""
        if self.supervisor:
            with suppress(psutil.Error):
                process = psutil.Process(self.supervisor[0])
                same = abs(process.create_time() - self.supervisor[1]) < 2
                if same and process.status() != psutil.STATUS_ZOMBIE:
                    return process
        return None

    def remove(self) -> None:
        """Removes what the sandbox wrote, and leaves whatever else was put beside it."""
        self.remove_node_data()
        for name in _SUBFOLDERS:
            shutil.rmtree(self.folder / name, ignore_errors=True)
        for file in (*(self.kubeconfig(name) for name in self.clusters), self.folder / _RECORD):
            file.unlink(missing_ok=True)

    def remove_node_data(self) -> None:
        remove_as_root(self.storage)
        shutil.rmtree(self.images, ignore_errors=True)

    def simulates(self, kind: str) -> bool:
        return not any(kind in OPERATORS[name] for name in self.operators)

    def private(self, name: str) -> Path:
        return self.folder / "private" / name

    @property
    def storage(self) -> Path:
        """What real nodes see as SHARED_STORAGE."""
        return self.private("storage")

    @property
    def images(self) -> Path:
        """The archives that every real node imports."""
        return self.private("images")

    def socket(self, name: str) -> str:
        """Relative to the folder, in which every program runs, since a socket's path is at most 107 bytes."""
        return f"private/{name}.sock"

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def kubeconfig(self, cluster: str, direct: bool = False) -> Path:
        if cluster not in self.clusters:
            raise SandboxError(f"the sandbox has no cluster {cluster!r}; it has {', '.join(self.clusters)}")
        return self.private(f"{cluster}.kubeconfig") if direct else self.folder / f"{cluster}.kubeconfig"

    def control_kubeconfig(self) -> Json:
        certificate, key = str(self.private("sandbox.crt")), str(self.private("sandbox.key"))
        user = {"client-certificate": certificate, "client-key": key}
        return self._config("control", self.control_port, user)

    def _write_credentials(self) -> None:
        for name in _SUBFOLDERS:
            (self.folder / name).mkdir(mode=0o700)
        for name in ("sandbox", "front-proxy"):
            pki.write_authority(self.folder / "private", name)
        for name, ports in self.clusters.items():
            pki.write_key(self.private(f"{name}-accounts.key"))
            token = secrets.token_urlsafe(24)
            self.private(f"{name}-tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
            for direct, port in ((False, ports.relay), (True, ports.api)):
                file = self.kubeconfig(name, direct)
                file.touch(mode=0o600)
                file.write_text(yaml.safe_dump(self._config(name, port, {"token": token})))

    def _config(self, name: str, port: int, user: Json) -> Json:
        authority = base64.b64encode(self.private("sandbox-ca.crt").read_bytes()).decode()
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": authority}
        return single_context(name, cluster, user)


def prepare_folder(folder: Path, members: Sequence[Member]) -> None:
    """Refuses a bad description or a folder in use, and clears away a sandbox that has stopped."""
    names = [HUB, *(member.name for member in members)]
    for member in members:
        if names.count(member.name) > 1 or not re.fullmatch(r"[a-z]([a-z0-9-]{0,40}[a-z0-9])?", member.name):
            remedy = f"use a distinct DNS label other than {HUB!r}"
            raise SandboxError(f"{member.name!r} can't name a member: {remedy}")
        if unknown := set(member.kinds) - OPERATED.keys():
            raise SandboxError(f"no operator is simulated for {', '.join(sorted(unknown))}")
    if (folder / _RECORD).exists():
        old = Layout.load(folder)
        if old.process():
            remedy = "`dispatcher sandbox down` removes it"
            raise SandboxError(f"a sandbox is already running in {folder}; {remedy}")
        old.remove()
    for name in (*_SUBFOLDERS, *(f"{name}.kubeconfig" for name in names)):
        if (folder / name).exists():
            raise SandboxError(f"{folder / name} exists and is not a sandbox's; choose an empty folder")


def _free_ports() -> Iterator[int]:
    # Below the range for outgoing connections, so that a port stays free while its server restarts.
    for port in random.SystemRandom().sample(range(15_000, 30_000), 2_000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield port
