"""`dispatcher demo`. Each line about a job is read from the hub, and a missed step is an error."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from tempfile import TemporaryDirectory

from dispatcher.api import names
from dispatcher.api.dispatch import Phase
from dispatcher.client import Client, Job, JobStatus
from dispatcher.client.hub import HubClient
from dispatcher.kube.errors import NotFound
from dispatcher.kube.resource import POD
from dispatcher.kube.scheme import FLEET_QUEUE
from dispatcher.manifests import read_manifests
from dispatcher.sandbox.description import GPU, PAUSE_IMAGE, Member, Node, SandboxError
from dispatcher.sandbox.fleet import Sandbox
from dispatcher.setup.install import install
from dispatcher.setup.join import join
from jobkinds.gang import Json
from queues.codes import Code

_MEMBERS = (
    Member("east", tuple(Node(f"east-{number}") for number in (1, 2, 3, 4))),
    Member("west", tuple(Node(f"west-{number}", spot=True) for number in (1, 2))),
)
_QUEUE, _QUEUE_GPUS = "research", 12
_TENANT_GPUS = 5
_TIMEOUT_SECONDS = 60


def play(say: Callable[[str], None]) -> None:
    """Runs the demo on a sandbox that ends with it. Raises SandboxError if a step doesn't happen."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    say(
        "Starting a hub and two members. Their control planes are real; kubelets and operators are simulated."
    )
    with TemporaryDirectory(prefix="dispatcher-demo-") as folder, Sandbox.start(folder, _MEMBERS) as fleet:
        hub = HubClient(fleet.kubeconfig(), None)
        install(hub)
        for member in fleet.members:
            join(hub, member, fleet.kubeconfig(member))
        fleet.run_controller()
        with Client(fleet.kubeconfig()) as client:
            _Demo(fleet, client, say).run()
    say(
        "\nAll three jobs succeeded, and the sandbox is gone. For a fleet to play with: dispatcher sandbox up"
    )


class _Demo:
    """The demo's steps, which print each job's history as it grows."""

    def __init__(self, fleet: Sandbox, client: Client, say: Callable[[str], None]) -> None:
        self._fleet, self._client, self._say = fleet, client, say
        self._printed: dict[Job, int] = {}
        self._began = time.time()

    def run(self) -> None:
        self._set_up()
        training = self._pass_over_scattered_gpus()
        waiting, spark = self._wait_for_quota()
        self._lose_a_spot_node(training)

        self._heading("The jobs finish, and the freed quota admits the one that waited")
        for job in (training, spark, waiting):
            cluster = self._until(job, Phase.RUNNING).cluster or ""
            for pod in self._pods(job, cluster):
                with suppress(NotFound):  # A driver takes its executors with it.
                    self._fleet.finish(cluster, job.namespace, pod["metadata"]["name"])
            self._until(job, Phase.SUCCEEDED)

    def _set_up(self) -> None:
        self._heading(
            f"The queue {_QUEUE} may use {_QUEUE_GPUS} GPUs. Another team has a pod on each node of east"
        )
        queue = {"metadata": {"name": _QUEUE}, "spec": {"limit": {GPU: _QUEUE_GPUS}}}
        self._fleet.api().create(FLEET_QUEUE, queue)
        container = {"name": "serve", "image": PAUSE_IMAGE, "resources": {"limits": {GPU: _TENANT_GPUS}}}
        for node in self._fleet.members["east"].nodes:
            metadata = {"name": f"other-team-{node.name}", "namespace": "default"}
            spec = {"nodeName": node.name, "containers": [container]}
            self._fleet.api("east").create(POD, {"metadata": metadata, "spec": spec})

    def _pass_over_scattered_gpus(self) -> Job:
        self._heading("A PyTorchJob needs three pods of four GPUs. dispatcher check says:")
        example = _example("pytorchjob")

        def east_is_scattered() -> bool:
            [outlook] = self._client.check(example)
            return any(fit.cluster == "east" and not fit.fits for fit in outlook.members)

        self._await(east_is_scattered, "east's scattered GPUs were not noticed")
        for fit in self._client.check(example)[0].members:
            verdict = fit.obstacle.message if fit.obstacle else f"fits, on {fit.nodes} nodes"
            self._say(f"   {fit.cluster}: {verdict}")
        job = self._submit(example)
        self._until(job, Phase.RUNNING, cluster="west")
        self._show_pods(job, "west")
        return job

    def _wait_for_quota(self) -> tuple[Job, Job]:
        self._heading("A TFJob needs two more GPUs than the queue has left. A SparkApplication needs none")
        waiting, spark = self._submit(_example("tfjob")), self._submit(_example("sparkapplication"))
        self._until(waiting, Phase.QUEUED, reason_code=Code.QUOTA_EXHAUSTED)
        self._until(spark, Phase.RUNNING)
        return waiting, spark

    def _lose_a_spot_node(self, job: Job) -> None:
        node = self._pods(job, "west")[-1]["spec"]["nodeName"]
        self._heading(f"The other team leaves east. Then the cloud reclaims the spot node {node}")
        for pod in self._fleet.api("east").list(POD, "default", labels=f"!{names.OWNER}"):
            self._fleet.api("east").delete(POD, pod["metadata"]["name"], "default", grace=0)
        self._fleet.reclaim("west", node, notice_seconds=10)
        self._until(job, Phase.RUNNING, cluster="east", attempt=2)
        self._show_pods(job, "east")
        if self._pods(job, "west"):
            raise SandboxError(f"{job} still has pods on west")

    def _submit(self, manifests: list[Json]) -> Job:
        job = self._client.submit(manifests, queue=_QUEUE).job
        self._printed[job] = 0
        return job

    def _until(self, job: Job, phase: Phase, **fields: object) -> JobStatus:
        wanted = {"phase": phase, **fields}

        def arrived() -> bool:
            status = self._client.status(job)
            self._print_history()
            return all(getattr(status, name) == value for name, value in wanted.items())

        self._await(arrived, f"{job} did not reach {', '.join(map(str, wanted.values()))}")
        return self._client.status(job)

    def _await(self, condition: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise SandboxError(f"{failure} in {_TIMEOUT_SECONDS} s")
            time.sleep(0.2)

    def _print_history(self) -> None:
        news = []
        for job, printed in self._printed.items():
            history = self._client.history(job)
            news += [(entry.at, str(job), entry.message) for entry in history[printed:]]
            self._printed[job] = len(history)
        for at, name, message in sorted(news, key=lambda line: line[0]):
            self._say(f"   {at - self._began:5.1f} s  {name:<26} {message}")

    def _show_pods(self, job: Job, cluster: str) -> None:
        for pod in self._pods(job, cluster):
            self._say(f"            pod {pod['metadata']['name']} is on {pod['spec']['nodeName']}")

    def _pods(self, job: Job, cluster: str) -> list[Json]:
        pods = self._fleet.api(cluster).list(POD, job.namespace, labels=names.OWNER)
        return [pod for pod in pods if pod["metadata"]["name"].startswith(f"{job.name}-")]

    def _heading(self, title: str) -> None:
        self._say(f"\n{title}{'' if title.endswith(':') else '.'}")


def _example(name: str) -> list[Json]:
    return read_manifests((files("dispatcher.sandbox") / "examples" / f"{name}.yaml").read_bytes(), name)
