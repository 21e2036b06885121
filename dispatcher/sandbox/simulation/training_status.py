"""How the Kubeflow training operator reads a job's pods into its status."""

from collections import Counter

from dispatcher.kube.errors import Json
from dispatcher.sandbox.simulation.objects import deleting, exit_code, finished, phase, stamp
from dispatcher.sandbox.simulation.replica_roles import ReplicaRole
from dispatcher.sandbox.simulation.replicas import role_labels


class TrainingStatus:
    """Edits a job's status."""

    def __init__(self, job: Json, status: Json) -> None:
        self.status, self._job = status, job
        self._kind, self._spec, self._name = job["kind"], job["spec"], job["metadata"]["name"]
        status.setdefault("conditions", [])
        self._counts: dict[str, Json] = status.get("replicaStatuses", {})

    @property
    def over(self) -> bool:
        return self._holds("Succeeded") or self._holds("Failed")

    @property
    def failures(self) -> int:
        return sum(counts.get("failed", 0) for counts in self._counts.values())

    def set(self, kind: str, words: str, value: bool = True, reason: str | None = None) -> None:
        old = next((one for one in self.status["conditions"] if one["type"] == kind), None)
        if self.over or (old and old["status"] == str(value)):
            return
        if kind in ("Succeeded", "Failed"):
            for condition in self.status["conditions"]:
                if condition["type"] == "Running":
                    condition["status"] = "False"
        replaced = ("Running", "Restarting") if kind in ("Running", "Restarting") else (kind,)
        new = {
            "type": kind,
            "status": str(value),
            "reason": self._kind + (reason or kind),
            "message": f"{self._kind} {self._name} {words}.",
            "lastUpdateTime": stamp(),
            "lastTransitionTime": stamp(),
        }
        kept = [one for one in self.status["conditions"] if one["type"] not in replaced]
        self.status["conditions"] = [*kept, new]

    def end(self, kind: str, words: str, reason: str | None = None) -> None:
        self.set(kind, words, reason=reason)
        self.status.setdefault("completionTime", stamp())

    def settle(self) -> None:
        """Once a job has succeeded, so has every replica that still runs."""
        if self._holds("Succeeded"):
            for counts in self._counts.values():
                if active := counts.pop("active", 0):
                    counts["succeeded"] = counts.get("succeeded", 0) + active

    def suspend(self) -> None:
        if self._holds("Running"):
            self.set("Running", "is suspended", False, "Suspended")
        self.set("Suspended", "is suspended")
        for counts in self._counts.values():
            counts.pop("active", None)

    def resume(self) -> None:
        if self._holds("Suspended") or "startTime" not in self.status:
            self.status["startTime"] = stamp()
        if self._holds("Suspended"):
            self.set("Suspended", "is resumed", False, "Resumed")

    def update(self, roles: list[ReplicaRole], pods: dict[str, Json]) -> list[str]:
        """Sets counts and conditions, and returns the failed pods that are to be replaced."""
        if self._kind == "MPIJob" and finished(pods.get(roles[0].pods[0], {})):
            pods = {roles[0].pods[0]: pods[roles[0].pods[0]]}  # It no longer looks at the workers.
        to_replace = []
        for role in roles:
            present = {name: pods[name] for name in role.pods if name in pods}
            self._count(role, present)
            if self._kind != "MPIJob":
                to_replace += self._retry(role, present)
        deciding = next((role for role in roles if role.leads or role.name == "Worker"), None)
        if deciding and self._succeeded(deciding, pods):
            self.end("Succeeded", "is successfully completed")
        failing = [role for role in roles if self._has_failures(role)]
        for role in failing:
            self._record_failures(role)
        if deciding and not failing and self._counts[deciding.name].get("active"):
            self.set("Running", "is running")
        return to_replace

    def _count(self, role: ReplicaRole, pods: dict[str, Json]) -> None:
        self.status["replicaStatuses"] = self._counts
        self._counts[role.name] = dict(Counter(filter(None, map(self._counted_as, pods.values()))))
        if self._kind in ("PyTorchJob", "PaddleJob"):
            labels = role_labels(self._job, role).items()
            self._counts[role.name]["selector"] = ",".join(f"{name}={value}" for name, value in labels)

    def _counted_as(self, pod: Json) -> str | None:
        if phase(pod) == "Running":
            return "failed" if deleting(pod) and self._kind != "MPIJob" else "active"
        return phase(pod).lower() if finished(pod) else None

    def _retry(self, role: ReplicaRole, pods: dict[str, Json]) -> list[str]:
        failed = [name for name, pod in pods.items() if phase(pod) == "Failed"]
        retried = [name for name in failed if _retried(role, pods[name])]
        if retried:
            self.set("Restarting", f"is restarting because {role.name} replica(s) failed")
        if role.restart_policy == "ExitCode" and retried != failed:
            # Only a TFJob goes on to get a completion time.
            self.set("Failed", f"is failing because {role.name} replica(s) failed")
        return retried

    def _succeeded(self, role: ReplicaRole, pods: dict[str, Json]) -> bool:
        count = self._counts[role.name].get("succeeded", 0)
        if not count or count == len(role.pods):
            return bool(count)
        if self._kind == "TFJob" and self._spec.get("successPolicy") != "AllWorkers":
            return phase(pods.get(role.pods[0], {})) == "Succeeded"
        return self._kind == "PyTorchJob" and "elasticPolicy" in self._spec

    def _has_failures(self, role: ReplicaRole) -> bool:
        tolerated = role.name == "Worker" and self._spec.get("enableDynamicWorker")
        return "failed" in self._counts[role.name] and not tolerated

    def _record_failures(self, role: ReplicaRole) -> None:
        if self._kind == "TFJob":
            survives = self._holds("Restarting")
        elif self._kind in ("PyTorchJob", "PaddleJob"):
            survives = role.restart_policy != "Never"
        else:
            survives = role.restart_policy == "ExitCode"
        cause = f"because {self._counts[role.name]['failed']} {role.name} replica(s) failed"
        if survives:
            self.set("Restarting", f"is restarting {cause}")
        else:
            self.end("Failed", f"is failed {cause}", "MPIJobFailed" if self._kind == "MPIJob" else None)

    def _holds(self, kind: str) -> bool:
        return any(one["type"] == kind and one["status"] == "True" for one in self.status["conditions"])


def _retried(role: ReplicaRole, pod: Json) -> bool:
    if role.restart_policy == "ExitCode":
        return (code := exit_code(pod)) is None or code >= 128
    return role.restart_policy != "Never"
