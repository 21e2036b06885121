"""The Kubeflow training operator (release 1.9.4), with its habits.

It never asks why a pod was lost, so an eviction can fail a job. A failed job's other pods keep running.
"""

import time

from dispatcher.api.base import epoch
from dispatcher.kube.api import Api
from dispatcher.kube.errors import Json
from dispatcher.kube.resource import Resource
from dispatcher.sandbox.simulation.objects import ObjectCache, deleting, finished, key_of, phase
from dispatcher.sandbox.simulation.operator import Operator
from dispatcher.sandbox.simulation.replica_roles import ReplicaRole, roles_of
from dispatcher.sandbox.simulation.replica_services import ReplicaServices
from dispatcher.sandbox.simulation.replicas import LABEL, pod_for
from dispatcher.sandbox.simulation.training_status import TrainingStatus

_ITSELF = "kubeflow.org/training-operator"


class TrainingOperator(Operator):
    """Creates, replaces and cleans up the pods and Services of one Kubeflow kind."""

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
        if job["kind"] == "TFJob" and any(_owner(one) != uid for one in self._services.of(job).values()):
            # A deleted namesake's Services are in the way. The other kinds take them for their own.
            if not policy.get("suspend"):
                await self._create_pods(job, roles_of(job), pods)
            return
        report = TrainingStatus(job, status)
        report.set("Created", "is created")
        if report.over:
            await self._clean_up(job, pods, policy)
            report.settle()
            await self.expire(job, status.get("completionTime"), policy.get("ttlSecondsAfterFinished"))
        elif policy.get("suspend"):
            await self._delete_replicas(job, pods)
            report.suspend()
        else:
            report.resume()
            roles = roles_of(job)
            if exceeded := _exceeded_limit(roles, pods, policy, report):
                await self._clean_up(job, pods, policy)
                report.end("Failed", f"has failed because {exceeded}")
            else:
                await self._keep_replicas(job, roles, pods, report)

    async def _clean_up(self, job: Json, pods: dict[str, Json], policy: Json) -> None:
        clean = policy.get("cleanPodPolicy") or job["spec"].get("cleanPodPolicy") or "None"
        if clean != "None":
            doomed = {name: pod for name, pod in pods.items() if clean == "All" or not finished(pod)}
            await self._delete_replicas(job, doomed)

    async def _delete_replicas(self, job: Json, pods: dict[str, Json]) -> None:
        """A Service goes with its pod, so one whose pod was lost stays until the job is deleted."""
        await self.delete_pods(pods.values())
        await self._services.delete(job, pods)

    async def _keep_replicas(
        self, job: Json, roles: list[ReplicaRole], pods: dict[str, Json], report: TrainingStatus
    ) -> None:
        wanted = {name for role in roles for name in role.pods} - set(report.update(roles, pods))
        await self.delete_pods(pod for name, pod in pods.items() if name not in wanted)
        if not report.over:
            await self._create_pods(job, roles, pods)
        if job["kind"] != "MPIJob":
            await self._services.keep(job, roles)

    async def _create_pods(self, job: Json, roles: list[ReplicaRole], pods: dict[str, Json]) -> None:
        for role in roles:
            for index, name in enumerate(role.pods):
                if name not in pods:
                    await self.create_pod(pod_for(job, roles, role, index))


def _exceeded_limit(
    roles: list[ReplicaRole], pods: dict[str, Json], policy: Json, report: TrainingStatus
) -> str | None:
    if (limit := policy.get("backoffLimit")) is not None:
        restarting = (name for role in roles if role.restart_policy != "Never" for name in role.pods)
        running = [pods[name]["status"] for name in restarting if phase(pods.get(name, {})) == "Running"]
        fields = "initContainerStatuses", "containerStatuses"
        restarts = sum(one["restartCount"] for pod in running for key in fields for one in pod.get(key, ()))
        # Pods that are replaced don't add up: only a limit of 0 notices one.
        new_failure = sum(phase(pod) == "Failed" for pod in pods.values()) > report.failures
        if restarts >= max(limit, 1) or (limit == 0 and new_failure):
            return "it has reached the specified backoff limit"
    # It sets no timer, so a job in which nothing changes outlives its deadline.
    deadline = policy.get("activeDeadlineSeconds")
    if deadline is not None and time.time() >= epoch(report.status["startTime"]) + deadline:
        return "it was active longer than specified deadline"
    return None


def _owner(obj: Json) -> str | None:
    return next((owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])), None)
