"""How the Kubeflow training operator reads a job's pods into its status."""

from collections import Counter

from dispatcher.kube.errors import Json
from dispatcher.sandbox.simulation.objects import deleting, exit_code, finished, phase, stamp
from dispatcher.sandbox.simulation.replica_roles import ReplicaRole


class TrainingStatus:
    """Edits a job's status."""

    def __init__(self, job: Json, status: Json) -> None:
        self.status = status
        self._kind, self._spec, self._name = job["kind"], job["spec"], job["metadata"]["name"]
        status.setdefault("conditions", [])
        status.setdefault("replicaStatuses", {})

    @property
    def over(self) -> bool:
        return self._holds("Succeeded") or self._holds("Failed")

    def set(self, kind: str, words: str, value: bool = True, reason: str | None = None) -> None:
        old = next((one for one in self.status["conditions"] if one["type"] == kind), None)
        if self.over or (old and old["status"] == str(value)):
            return
        if kind in ("Succeeded", "Failed"):
            self.status["completionTime"] = stamp()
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

    def suspend(self) -> None:
        if self._holds("Running"):
            self.set("Running", "is suspended", False, "Suspended")
        self.set("Suspended", "is suspended")
        self.status["replicaStatuses"] = {role: {} for role in self.status["replicaStatuses"]}

    def resume(self) -> None:
        if self._holds("Suspended") or "startTime" not in self.status:
            self.status["startTime"] = stamp()
        if self._holds("Suspended"):
            self.set("Suspended", "is resumed", False, "Resumed")

    def update(self, roles: list[ReplicaRole], pods: dict[str, Json]) -> list[str]:
        """Sets counts and conditions, and returns the failed pods that are to be replaced."""
        to_replace, with_failures = [], []
        deciding = roles[0].name if roles[0].leads else "Worker"
        for role in roles:
            present = {name: pods[name] for name in role.pods if name in pods}
            counts = Counter(filter(None, map(_counted_as, present.values())))
            self.status["replicaStatuses"][role.name] = dict(counts)
            failed = (name for name, pod in present.items() if phase(pod) == "Failed")
            to_replace += [name for name in failed if _retried(role, present[name])]
            if counts["failed"]:
                with_failures.append((role, present))
            if role.name == deciding and self._succeeded(role, counts["succeeded"], pods):
                self.set("Succeeded", "is successfully completed")
        for role, present in with_failures:
            self._record_failures(role, present)
        if not with_failures and self.status["replicaStatuses"].get(deciding, {}).get("active"):
            self.set("Running", "is running")
        return to_replace

    def _succeeded(self, role: ReplicaRole, count: int, pods: dict[str, Json]) -> bool:
        if not count or count == len(role.pods):
            return bool(count)
        if self._kind == "TFJob" and self._spec.get("successPolicy") != "AllWorkers":
            return phase(pods.get(role.pods[0], {})) == "Succeeded"
        return "elasticPolicy" in self._spec

    def _record_failures(self, role: ReplicaRole, pods: dict[str, Json]) -> None:
        lost = [pod for pod in pods.values() if _counted_as(pod) == "failed"]
        failed = [pod for pod in lost if phase(pod) == "Failed"]
        if role.name == "Worker" and self._spec.get("enableDynamicWorker"):
            return
        if self._kind == "MPIJob":
            # Only the launcher's failure, or a kubelet's eviction, is noticed.
            failed = [pod for pod in failed if role.leads or pod["status"].get("reason") == "Evicted"]
            if not failed:
                return
            survives = role.restart_policy == "ExitCode"
        elif self._kind == "TFJob":
            survives = self._holds("Restarting") or (bool(failed) and role.restart_policy != "Never")
        elif self._kind == "XGBoostJob":
            survives = role.restart_policy == "ExitCode"
        else:
            survives = role.restart_policy != "Never"
        if survives and all(_retried(role, pod) for pod in failed):
            self.set("Restarting", f"is restarting because {len(lost)} {role.name} replica(s) failed")
        else:
            self.set("Failed", f"is failed because {len(lost)} {role.name} replica(s) failed")

    def _holds(self, kind: str) -> bool:
        return any(one["type"] == kind and one["status"] == "True" for one in self.status["conditions"])


def _counted_as(pod: Json) -> str | None:
    if phase(pod) == "Running":
        return "failed" if deleting(pod) else "active"
    return phase(pod).lower() if finished(pod) else None


def _retried(role: ReplicaRole, pod: Json) -> bool:
    if role.restart_policy == "ExitCode":
        return (code := exit_code(pod)) is None or code >= 128
    return role.restart_policy != "Never"
