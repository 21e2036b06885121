"""The demo on real kubelets: a distributed PyTorch training loses a spot node, moves, and resumes."""

import re
from collections.abc import Callable, Iterator

from dispatcher.api import names
from dispatcher.api.dispatch import Phase
from dispatcher.client import Job
from dispatcher.kube.calls import LineBuffer
from dispatcher.kube.resource import CLAIM, CONFIGMAP, POD, VOLUME
from dispatcher.manifests import read_manifests
from dispatcher.sandbox.demo.narrator import Narrator, Say, dispatching, example
from dispatcher.sandbox.description import SHARED_STORAGE, Member, Node, SandboxError
from dispatcher.sandbox.real.images import PYTORCH_IMAGE
from jobkinds.gang import Json

# Two of the job's three pods fill a node, so its ranks must talk across nodes.
_MEMBERS = tuple(
    Member(name, tuple(Node(f"{name}-{n}", gpus=0, cpu=4, spot=True) for n in (1, 2)))
    for name in ("east", "west")
)
_ARGUMENTS = ["--steps=800", "--every=100", "--pause=0.02"]
_NOTICE_SECONDS = 30
_OWN_LINE = re.compile(r"attempt \d+ |saved step |done: ")


def play(say: Say) -> None:
    """Runs the demo on a sandbox that ends with it. Raises SandboxError if a step doesn't happen."""
    say("Starting a hub and two members with real kubelets. The operator and the cloud are simulated.")
    with dispatching(_MEMBERS, real=True) as (fleet, client):
        fleet.load_image("pytorch")
        stopped, resumed = _Training(fleet, client, say).run()
    say(f"\nThe training stopped at step {stopped}, moved, resumed at step {resumed}, and finished.")
    say("The sandbox is gone. The script to copy is examples/checkpointing/train.py.")


def steps_of_a_resume(before: list[str], after: list[str]) -> tuple[int, int]:
    """Where it stopped and resumed, from the leader's two logs. Raises SandboxError if it lost any work."""
    stopped, resumed = _step("stops", before), _step("starts", after)
    if resumed == 0:
        raise SandboxError(f"the training began again from step 0, though it had reached step {stopped}")
    if resumed != stopped:
        raise SandboxError(f"the training stopped at step {stopped}, but resumed at step {resumed}")
    return stopped, resumed


def _step(verb: str, log: list[str]) -> int:
    if found := re.search(rf"^attempt \d+ {verb} at step (\d+)", "\n".join(log), re.MULTILINE):
        return int(found[1])
    raise SandboxError(
        "\n".join([f"the leader never said at which step it {verb}. Its log ends:", *log[-20:]])
    )


class _Training(Narrator):
    """The demo's steps."""

    def run(self) -> tuple[int, int]:
        self.heading("Both members have a claim on the same storage. A PyTorchJob of three pods is submitted")
        for member in self.fleet.members:
            self._share_storage(member)
        script = {"train.py": example("train.py.txt").decode()}
        self.fleet.api().create(
            CONFIGMAP, {"metadata": {"name": "resumable", "namespace": "default"}, "data": script}
        )
        job = self.submit([_manifest()])
        first = self.until(job, Phase.RUNNING).cluster or ""
        self.show_pods(job, first)

        before = []
        for line in self._follow_leader(job, first):
            before.append(line)
            if line.startswith("saved step 200,"):
                node = self.pods(job, first)[-1]["spec"]["nodeName"]
                self.heading(f"The cloud gives {_NOTICE_SECONDS} s of notice for the spot node {node}")
                self.fleet.reclaim(first, node, _NOTICE_SECONDS)
        _step("stops", before)

        [second] = self.fleet.members.keys() - {first}
        self.until(job, Phase.RUNNING, cluster=second, attempt=2)
        self.show_pods(job, second)
        steps = steps_of_a_resume(before, list(self._follow_leader(job, second)))
        self.until(job, Phase.SUCCEEDED, attempt=2)
        return steps

    def _share_storage(self, member: str) -> None:
        access, size = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}, {"storage": "1Gi"}
        volume = access | {"capacity": size, "hostPath": {"path": SHARED_STORAGE}}
        claim = access | {"resources": {"requests": size}, "volumeName": "checkpoints"}
        metadata = {"name": "checkpoints", "namespace": "default", "labels": {names.SHARED: "true"}}
        api = self.fleet.api(member)

        def volume_is(phase: str) -> Callable[[], bool]:
            return lambda: api.get(VOLUME, "checkpoints")["status"]["phase"] == phase

        api.create(VOLUME, {"metadata": {"name": "checkpoints"}, "spec": volume})
        # A claim that comes before its volume is known waits for the binder's next round, of 15 s.
        self.wait_for(volume_is("Available"), f"{member}'s volume was not available")
        api.create(CLAIM, {"metadata": metadata, "spec": claim})
        self.wait_for(volume_is("Bound"), f"{member}'s claim was not bound")

    def _follow_leader(self, job: Job, cluster: str) -> Iterator[str]:
        """Every line of its log until it exits. Those of the script itself are printed."""
        leader, lines = f"{job.name}-master-0", LineBuffer()
        for chunk in self.fleet.api(cluster).stream(
            POD.path(job.namespace, leader, "log"), {"follow": "true"}
        ):
            for line in (bytes(each).decode(errors="replace") for each in lines.feed(chunk)):
                if _OWN_LINE.match(line):
                    self.print_history()
                    self.tell(f"{cluster}: rank 0", line)
                yield line


def _manifest() -> Json:
    [job] = read_manifests(example("resumable.yaml"), "resumable")
    for role in job["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["spec"]["containers"][0] |= {"image": PYTORCH_IMAGE, "args": _ARGUMENTS}
    return job
