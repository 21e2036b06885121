"""A Kubeflow job's roles, with the training operator's defaults. Written apart from jobkinds, to check it."""

import copy
from dataclasses import dataclass

from dispatcher.kube.errors import Json

# Kind: the field of its roles, the roles with leaders first, and the main container with its default port.
_KINDS = {
    "PyTorchJob": ("pytorchReplicaSpecs", ("Master", "Worker"), "pytorch", 23456),
    "TFJob": ("tfReplicaSpecs", ("Chief", "Master", "PS", "Worker", "Evaluator"), "tensorflow", 2222),
    "XGBoostJob": ("xgbReplicaSpecs", ("Master", "Worker"), "xgboost", 9999),
    "MPIJob": ("mpiReplicaSpecs", ("Launcher", "Worker"), "mpi", None),
    "PaddleJob": ("paddleReplicaSpecs", ("Master", "Worker"), "paddle", 36543),
}


@dataclass(frozen=True)
class ReplicaRole:
    kind: str
    name: str
    pods: tuple[str, ...]
    restart_policy: str
    template: Json

    @property
    def leads(self) -> bool:
        return self.name in ("Master", "Chief", "Launcher")

    def main_container(self, spec: Json) -> Json:
        containers: list[Json] = spec["containers"]
        return next((one for one in containers if one["name"] == _KINDS[self.kind][2]), containers[0])

    @property
    def ports(self) -> list[Json]:
        """The main container's, with the one on which the replicas meet."""
        given, default = self.main_container(self.template["spec"]).get("ports") or [], _KINDS[self.kind][3]
        if default is None or any(port.get("name") == self._port_name for port in given):
            return copy.deepcopy(given)
        return [*copy.deepcopy(given), {"name": self._port_name, "containerPort": default}]

    @property
    def port(self) -> int:
        return next(int(port["containerPort"]) for port in self.ports if port.get("name") == self._port_name)

    @property
    def _port_name(self) -> str:
        return "master" if self.kind == "PaddleJob" else f"{self.kind.lower()}-port"


def roles_of(job: Json) -> list[ReplicaRole]:
    kind, (field, names, *_) = job["kind"], _KINDS[job["kind"]]
    specs = {name.lower(): spec for name, spec in job["spec"][field].items()}
    roles = []
    for name in names:
        if spec := specs.get(name.lower()):
            count = spec.get("replicas", 0 if (kind, name) == ("MPIJob", "Worker") else 1)
            stem = f"{job['metadata']['name']}-{name.lower()}"
            pods = (stem,) if name == "Launcher" else tuple(f"{stem}-{index}" for index in range(count))
            policy = spec.get("restartPolicy") or (
                "OnFailure" if kind in ("PyTorchJob", "PaddleJob") else "Never"
            )
            roles.append(ReplicaRole(kind, name, pods, policy, spec["template"]))
    return roles
