"""Runs an operator's own binary on a member, in place of the simulated operator.

Stock binaries listen on every interface and write to fixed paths in /tmp. So each runs in the member's
private network, with a /tmp of its own.
"""

import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import ClassVar

from dispatcher.kube.api import Api
from dispatcher.kube.errors import Json
from dispatcher.kube.resource import Resource
from dispatcher.sandbox.description import OPERATORS
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.packages import cache_folder
from dispatcher.sandbox.programs import Program, until_started
from dispatcher.sandbox.real.network import ClusterNetwork

_TMP = Path("/tmp")


def webhook(name: str, url: str, authority: str, resource: Resource, *operations: str) -> Json:
    """The authority's certificate is in base64."""
    rule = {"apiGroups": [resource.group], "apiVersions": [resource.version], "resources": [resource.plural]}
    return {
        "name": name,
        "clientConfig": {"url": url, "caBundle": authority},
        "rules": [rule | {"operations": operations}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }


class RealOperator(ABC):
    """One operator on one member. A subclass writes `start`, from `run`, `until` and `network.expose`."""

    name: ClassVar[str]
    """Its key in OPERATORS."""
    other_resources: ClassVar[tuple[Resource, ...]] = ()
    """Kinds that we don't dispatch, and without whose CRDs it won't start."""

    def __init__(self, api: Api, layout: Layout, cluster: str, network: ClusterNetwork) -> None:
        self.api, self.layout, self.cluster, self.network = api, layout, cluster, network
        self.kinds = [kind for kind in OPERATORS[self.name] if kind in layout.members[cluster].kinds]
        self.tmp = layout.private(f"{cluster}-{self.name}-operator")
        """What its processes see as /tmp."""
        self._programs: list[Program] = []
        self.tmp.mkdir()
        shutil.copy(network.kubeconfig, self.tmp / "kubeconfig")

    @abstractmethod
    async def start(self) -> None:
        """Returns once jobs can be created. The CRDs are there already."""

    def run(self, arguments: Iterable[str], env: Mapping[str, str] | None = None, part: str = "") -> None:
        """Starts the binary as an admin of the member. Its log is CLUSTER-NAME-operator[-PART]."""
        binary = self.layout.operators[self.name]
        script = " && ".join([*map(shlex.join, self._mounts(binary, cache_folder())), 'exec "$@"'])
        command = self.network.inside(["unshare", "--mount", "sh", "-c", script, "-", str(binary)])
        usual = {"KUBECONFIG": "/tmp/kubeconfig", "HOME": "/tmp", "TMPDIR": "/tmp", "NO_PROXY": "*"}
        name = "-".join(filter(None, (self.tmp.name, part)))
        program = Program(self.layout, name, [*command, *arguments], usual | dict(env or {}))
        self._programs.append(program)
        self.network.programs.append(program)
        program.start()

    async def until(self, probe: Callable[[], Awaitable[object]]) -> None:
        """Until the probe raises no ApiError and isn't False. A process that stops has its log quoted."""
        await until_started(f"{self.cluster}'s {self.name} operator", probe, *self._programs)

    def write_certificate(self, folder: str) -> bytes:
        """Puts tls.crt and tls.key, good for 127.0.0.1, in a folder of `tmp`. Returns their authority."""
        (self.tmp / folder).mkdir(parents=True, exist_ok=True)
        for ending in ("crt", "key"):
            shutil.copy(self.layout.private(f"sandbox.{ending}"), self.tmp / folder / f"tls.{ending}")
        return self.layout.private("sandbox-ca.crt").read_bytes()

    async def register(self, kind: str, hooks: list[Json]) -> None:
        """Creates its MutatingWebhookConfiguration or ValidatingWebhookConfiguration."""
        resource = Resource("admissionregistration.k8s.io", "v1", f"{kind.lower()}s", kind, namespaced=False)
        await self.api.create(resource, {"metadata": {"name": f"{self.name}-operator"}, "webhooks": hooks})

    def heal(self) -> None:
        """Starts again a process that has crashed, as its Deployment would."""
        for program in self._programs:
            if not program.processes:
                program.start()

    def _mounts(self, *needed: Path) -> Iterable[list[str]]:
        """What is needed from the machine's /tmp keeps its path."""
        for path in needed:
            if path.is_relative_to(_TMP):
                target = self.tmp / path.relative_to(_TMP)
                (target if path.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
                target.touch()
                yield ["mount", "--no-mtab", "--rbind", str(path), str(target)]
        yield ["mount", "--no-mtab", "--rbind", str(self.tmp), str(_TMP)]
