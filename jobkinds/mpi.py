"""MPIJob, which the training operator serves as v1 and the MPI operator as v2beta1."""

from jobkinds.gang import Json, PodSet
from jobkinds.kubeflow import LABEL, KubeflowKind
from jobkinds.shapes import dig, text
from jobkinds.sizing import check_name


class _AnyMPIJob(KubeflowKind):
    kind = "MPIJob"
    plural = "mpijobs"
    roles_field = "mpiReplicaSpecs"
    roles = ("Launcher", "Worker")
    leaders = ("Launcher",)
    needs_leader = True
    default_workers = 0


class MPIJob(_AnyMPIJob):
    own_fields = {"cleanPodPolicy": text}

    def check_name(self, job: Json, podsets: list[PodSet]) -> None:
        """The pods get no Services, since the Launcher reaches them through `kubectl exec`."""
        check_name(job, of_service=False)

    def injected_init_containers(self, spec: Json, role: str) -> list[Json]:
        if role != "Launcher":
            return []
        size = {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}
        return [{"name": "kubectl-delivery", "resources": {"requests": size, "limits": dict(size)}}]

    def clean_pod_policy(self, job: Json) -> str:
        return super().clean_pod_policy(job) or dig(str, job, "spec", "cleanPodPolicy")


class MPIJobV2(_AnyMPIJob):
    version = "v2beta1"
    # The Launcher runs under a batch Job.
    default_backoff_limit = 6
    own_fields = {"launcherCreationPolicy": text}

    def pod_labels(self, name: str, role: str) -> dict[str, str]:
        labels = {"job-name": name, "operator-name": "mpi-operator", "job-role": role.lower()}
        return {LABEL + key: value for key, value in labels.items()}

    def default_restart_policy(self, role: str) -> str:
        return "OnFailure" if role == "Launcher" else "Never"

    def traits(self, spec: Json, role: str, count: int) -> Json:
        return {"follows": role == "Launcher" and spec.get("launcherCreationPolicy") == "WaitForWorkersReady"}

    def clean_pod_policy(self, job: Json) -> str:
        """The Launcher runs under a batch Job, which deletes it on giving up, whatever the policy."""
        return "All" if super().clean_pod_policy(job) == "All" else "Running"
