"""The Kubeflow training operator (release 1.9), with its habits.

It never asks why a pod was lost, so an eviction can fail a job. A failed job's other pods keep running.
"""

from dispatcher.kube.api import Api
from dispatcher.kube.errors import Json
from dispatcher.kube.resource import Resource
from dispatcher.sandbox.simulation.objects import ObjectCache, deleting, finished, key_of, phase
from dispatcher.sandbox.simulation.operator import Operator
from dispatcher.sandbox.simulation.replica_roles import roles_of
from dispatcher.sandbox.simulation.replica_services import ReplicaServices
from dispatcher.sandbox.simulation.replicas import LABEL, pod_for
from dispatcher.sandbox.simulation.training_status import TrainingStatus

_ITSELF = "kubeflow.org/training-operator"


class TrainingOperator(Operator):
    """Creates, replaces and cleans up the pods of one Kubeflow kind."""

    def __init__(self, api: Api, resource: Resource, pods: ObjectCache, services: ReplicaServices) -> None:
        super().__init__(api, resource, pods)
        self._services = services
        self._terminating: dict[str, dict[str, Json]] = {}
        """By job UID, pods seen running and terminating. Real ones stay so long enough to be noticed."""
        self.jobs.listeners.append(self._forget)
        services.cache.listeners.append(self._service_changed)

    def job_name(self, pod: Json) -> str | None:
        labels: dict[str, str] = pod["metadata"].get("labels", {})
        ours = labels.get(f"{LABEL}operator-name") == f"{self.resource.kind.lower()}-controller"
        return labels.get(f"{LABEL}job-name") if ours else None

    def pod_changed(self, old: Json | None, new: Json | None) -> None:
        super().pod_changed(old, new)
        if new and deleting(new) and phase(new) == "Running" and (name := self.job_name(new)):
            job = self.jobs.items.get((new["metadata"]["namespace"], name))
            if job and new["metadata"].get("deletionGracePeriodSeconds"):
                self._terminating.setdefault(job["metadata"]["uid"], {})[new["metadata"]["name"]] = new

    def _service_changed(self, old: Json | None, new: Json | None) -> None:
        if (service := new or old) and (name := self.job_name(service)):
            self.work.add((service["metadata"]["namespace"], name))

    def _forget(self, old: Json | None, new: Json | None) -> None:
        if old and not new:
            self._terminating.pop(old["metadata"]["uid"], None)

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        policy, uid = job["spec"].get("runPolicy") or {}, job["metadata"]["uid"]
        if terminating := self._terminating.pop(uid, {}):
            self.work.add(key_of(job))
        if policy.get("managedBy", _ITSELF) != _ITSELF:
            return
        pods = {name: pod for name, pod in (pods | terminating).items() if _owner(pod) == uid}
        report = TrainingStatus(job, status)
        report.set("Created", "is created")
        if report.over:
            await self._clean_up(job, pods, policy, status)
        elif policy.get("suspend"):
            await self._delete_replicas(job, pods)
            report.suspend()
        elif exceeded := self._exceeded_limit(job, pods, policy, report):
            await self._delete_replicas(job, pods)
            report.set("Failed", f"has failed because {exceeded}")
        else:
            await self._keep_pods(job, pods, report)

    async def _clean_up(self, job: Json, pods: dict[str, Json], policy: Json, status: Json) -> None:
        clean = policy.get("cleanPodPolicy") or job["spec"].get("cleanPodPolicy") or "None"
        if clean != "None":
            doomed = {name: pod for name, pod in pods.items() if clean == "All" or not finished(pod)}
            await self._delete_replicas(job, doomed)
        await self.expire(job, status.get("completionTime"), policy.get("ttlSecondsAfterFinished"))

    async def _delete_replicas(self, job: Json, pods: dict[str, Json]) -> None:
        """A Service goes with its pod, so one whose pod was lost stays until the job is deleted."""
        await self.delete_pods(pods.values())
        await self._services.delete(job, pods)

    def _exceeded_limit(
        self, job: Json, pods: dict[str, Json], policy: Json, report: TrainingStatus
    ) -> str | None:
        report.resume()
        running = [pod["status"] for pod in pods.values() if phase(pod) == "Running"]
        containers = (one for status in running for one in status.get("containerStatuses", []))
        restarts = sum(one["restartCount"] for one in containers)
        if policy.get("backoffLimit") is not None and restarts >= max(policy["backoffLimit"], 1):
            return "it has reached the specified backoff limit"
        if self.passed(job, report.status["startTime"], policy.get("activeDeadlineSeconds")):
            return "it was active longer than specified deadline"
        return None

    async def _keep_pods(self, job: Json, pods: dict[str, Json], report: TrainingStatus) -> None:
        roles = roles_of(job)
        to_replace = report.update(roles, pods)
        if report.over:
            return
        wanted = {name for role in roles for name in role.pods}
        await self.delete_pods(pod for name, pod in pods.items() if name in to_replace or name not in wanted)
        for role in roles:
            for index, name in enumerate(role.pods):
                if name not in pods:
                    await self.create_pod(pod_for(job, roles, role, index))
        if job["kind"] != "MPIJob":
            await self._services.keep(job, roles)


def _owner(pod: Json) -> str | None:
    return next((owner["uid"] for owner in pod["metadata"].get("ownerReferences", [])), None)
