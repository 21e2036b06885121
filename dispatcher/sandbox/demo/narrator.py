"""What the demos share: a fleet that ends with them, and the telling of each job's history as it grows."""

import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.api import names
from dispatcher.api.dispatch import Phase
from dispatcher.client import Client, Job, JobStatus
from dispatcher.client.hub import HubClient
from dispatcher.kube.resource import POD
from dispatcher.sandbox.description import Member, SandboxError
from dispatcher.sandbox.fleet import Sandbox
from dispatcher.setup.install import install
from dispatcher.setup.join import join
from jobkinds.gang import Json

Say = Callable[[str], None]
_TIMEOUT_SECONDS = 120


@contextmanager
def dispatching(members: Iterable[Member], *, real: bool = False) -> Iterator[tuple[Sandbox, Client]]:
    """A sandbox with its members joined and a controller running."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with TemporaryDirectory(prefix="dispatcher-demo-") as parent:
        folder = Path(parent, "fleet")
        with Sandbox.start(folder, members, real=real) as fleet:
            hub = HubClient(fleet.kubeconfig(), None)
            install(hub)
            for member in fleet.members:
                join(hub, member, fleet.kubeconfig(member))
            fleet.run_controller()
            with Client(fleet.kubeconfig()) as client:
                yield fleet, client


def example(name: str) -> bytes:
    return (files("dispatcher.sandbox.demo") / "examples" / name).read_bytes()


class Narrator:
    """Submits jobs and waits for them, and meanwhile prints what their histories gain."""

    def __init__(self, fleet: Sandbox, client: Client, say: Say) -> None:
        self.fleet, self.client, self.say = fleet, client, say
        self._printed: dict[Job, int] = {}
        self._began = time.time()

    def heading(self, title: str) -> None:
        self.say(f"\n{title}{'' if title.endswith(':') else '.'}")

    def submit(self, manifests: list[Json], queue: str | None = None) -> Job:
        job = self.client.submit(manifests, queue=queue).job
        self._printed[job] = 0
        return job

    def until(self, job: Job, phase: Phase, **fields: object) -> JobStatus:
        wanted = {"phase": phase, **fields}

        def arrived() -> bool:
            status = self.client.status(job)
            self.print_history()
            if status.phase is Phase.FAILED:
                raise SandboxError(f"{job} failed: {status.reason}")
            return all(getattr(status, name) == value for name, value in wanted.items())

        self.wait_for(arrived, f"{job} did not reach {', '.join(map(str, wanted.values()))}")
        return self.client.status(job)

    def wait_for(self, condition: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise SandboxError(f"{failure} in {_TIMEOUT_SECONDS} s")
            time.sleep(0.2)

    def print_history(self) -> None:
        news = []
        for job, printed in self._printed.items():
            history = self.client.history(job)
            news += [(entry.at, str(job), entry.message) for entry in history[printed:]]
            self._printed[job] = len(history)
        for at, name, message in sorted(news, key=lambda line: line[0]):
            self.tell(name, message, at)

    def tell(self, who: str, message: str, at: float | None = None) -> None:
        self.say(f"   {(at or time.time()) - self._began:5.1f} s  {who:<26} {message}")

    def show_pods(self, job: Job, cluster: str) -> None:
        for pod in self.pods(job, cluster):
            self.say(f"            pod {pod['metadata']['name']} is on {pod['spec']['nodeName']}")

    def pods(self, job: Job, cluster: str) -> list[Json]:
        pods = self.fleet.api(cluster).list(POD, job.namespace, labels=names.OWNER)
        return [pod for pod in pods if pod["metadata"]["name"].startswith(f"{job.name}-")]
