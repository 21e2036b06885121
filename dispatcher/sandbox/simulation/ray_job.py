"""The simulated KubeRay's controller of RayJobs: a RayCluster, then a submitter, then the result."""

import secrets
from contextlib import suppress
from copy import deepcopy

from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, Json
from dispatcher.kube.resource import JOB, Resource
from dispatcher.sandbox.simulation.objects import (
    ObjectCache,
    holds,
    key_of,
    owned_by,
    owner_named,
    phase,
    stamp,
)
from dispatcher.sandbox.simulation.operator import Operator
from dispatcher.sandbox.simulation.ray_cluster import KEEPS_HEAD_DOWN, sized
from dispatcher.sandbox.simulation.ray_program import CLUSTER, NODE_TYPE, ORIGIN, job_status

_STATE = "jobDeploymentStatus"
_OF_ONE_TRY = (
    "rayClusterName",
    "rayClusterStatus",
    "jobId",
    "jobStatus",
    "message",
    "reason",
    "dashboardURL",
)


class RayJobOperator(Operator):
    """Its child is a RayCluster."""

    def __init__(
        self, api: Api, resource: Resource, clusters: ObjectCache, jobs: ObjectCache, pods: ObjectCache
    ) -> None:
        super().__init__(api, resource, clusters)
        self._submitters, self._all_pods = jobs, pods
        for cache in (jobs, pods):
            cache.listeners.append(self._descendant_changed)

    def job_name(self, pod: Json) -> str | None:
        return owner_named(pod, "RayJob")

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        spec, state = job["spec"], status.get(_STATE, "")
        cluster = pods.get(status.get("rayClusterName", ""))
        if spec.get("suspend") and not spec.get("shutdownAfterJobFinishes"):
            status |= {
                _STATE: "ValidationFailed",
                "reason": "ValidationFailed",
                "message": "It can't be suspended",
            }
        elif state in ("Complete", "Failed"):
            ttl = spec.get("ttlSecondsAfterFinished", 0)
            if spec.get("shutdownAfterJobFinishes") and self.passed(job, status["endTime"], ttl):
                await self.delete_pods(pods.values())
        elif state in ("Suspending", "Retrying"):
            await self._clear(job, pods, status)
        elif state == "" or (state == "Suspended" and not spec.get("suspend")):
            name, suffix = job["metadata"]["name"], secrets.token_hex(3)[:5]
            status |= {_STATE: "Initializing", "startTime": stamp()}
            status |= dict.fromkeys(("rayClusterName", "jobId"), f"{name}-{suffix}")
        elif spec.get("suspend"):
            status[_STATE] = "Suspended" if state == "Suspended" else "Suspending"
        elif self.passed(job, status["startTime"], spec.get("activeDeadlineSeconds")):
            _end(spec, status, "DeadlineExceeded", "The RayJob has passed the activeDeadlineSeconds")
        elif cluster is None:
            await self.create_pod(_cluster(job, status["rayClusterName"]))
        else:
            status["rayClusterStatus"] = cluster.get("status", {})
            await (self._submit(job, status) if state == "Initializing" else self._follow(job, status))

    async def _submit(self, job: Json, status: Json) -> None:
        if status["rayClusterStatus"].get("state") == "ready":
            if _mode(job) == "K8sJobMode":
                with suppress(AlreadyExists):
                    self._submitters.apply_write(await self.api.create(JOB, _submitter_job(job)))
            status["dashboardURL"] = (
                f"{status['rayClusterName']}-head-svc.{key_of(job)[0]}.svc.cluster.local:8265"
            )
            status[_STATE] = "Waiting" if _mode(job) == "InteractiveMode" else "Running"

    async def _follow(self, job: Json, status: Json) -> None:
        namespace, name = key_of(job)
        submitter = self._submitters.items.get((namespace, name), {}).get("status", {})
        heads = self._labelled(namespace, {CLUSTER: status["rayClusterName"], NODE_TYPE: "head"})
        if not heads and _mode(job) == "SidecarMode":
            _end(job["spec"], status, "AppFailed", "Ray head pod not found.")
        elif holds(submitter, "Failed"):
            _end(job["spec"], status, "SubmissionFailed", "Job submission has failed.")
        elif status[_STATE] == "Running" and (
            head := next((p for p in heads if phase(p) == "Running"), None)
        ):
            by_job = _mode(job) == "K8sJobMode"
            result = job_status(head, self._labelled(namespace, {ORIGIN: name}) if by_job else None)
            status["jobStatus"] = result
            if result not in ("PENDING", "RUNNING") and (holds(submitter, "Complete") or not by_job):
                _end(
                    job["spec"], status, "AppFailed" if result == "FAILED" else None, f"Job {result.lower()}."
                )

    async def _clear(self, job: Json, clusters: dict[str, Json], status: Json) -> None:
        await self.delete_pods(clusters.values())
        if submitter := self._submitters.items.get(key_of(job)):
            await self.api.delete(JOB, *reversed(key_of(job)), uid=submitter["metadata"]["uid"])
        if not (clusters or submitter):
            status[_STATE] = "Suspended" if status[_STATE] == "Suspending" else ""
            for name in _OF_ONE_TRY:
                status.pop(name, None)

    def _labelled(self, namespace: str, labels: Json) -> list[Json]:
        pods = (pod for key, pod in self._all_pods.items.items() if key[0] == namespace)
        return [pod for pod in pods if labels.items() <= pod["metadata"].get("labels", {}).items()]

    def _descendant_changed(self, old: Json | None, new: Json | None) -> None:
        meta = (new or old or {})["metadata"]
        labels = meta.get("labels", {})
        if name := labels.get(ORIGIN) or labels.get(CLUSTER, "").rpartition("-")[0]:
            self.work.add((meta["namespace"], name))


def _mode(job: Json) -> str:
    return str(job["spec"].get("submissionMode") or "K8sJobMode")


def _end(spec: Json, status: Json, failure: str | None, message: str) -> None:
    status |= {"message": message, "failed": status.get("failed", 0) + bool(failure)}
    status |= {"succeeded": int(not failure and status["jobStatus"] == "SUCCEEDED")}
    if failure and failure != "DeadlineExceeded" and status["failed"] <= spec.get("backoffLimit", 0):
        status[_STATE] = "Retrying"
    else:
        status |= {_STATE: "Failed" if failure else "Complete", "endTime": stamp()}
    status |= {"reason": failure} if failure else {}


def _submitter_container(job: Json) -> Json:
    image = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0].get("image")
    return sized("ray-job-submitter", image, "500m", "200Mi", {"cpu": "1", "memory": "1Gi"})


def _child_metadata(job: Json, name: str) -> Json:
    meta = job["metadata"]
    return {
        "name": name,
        "namespace": meta["namespace"],
        "labels": {ORIGIN: meta["name"]},
        "ownerReferences": owned_by(job),
    }


def _cluster(job: Json, name: str) -> Json:
    spec, metadata = deepcopy(job["spec"]["rayClusterSpec"]), _child_metadata(job, name)
    metadata["labels"] = job["metadata"].get("labels", {}) | metadata["labels"]
    if _mode(job) == "SidecarMode":
        head = spec["headGroupSpec"]["template"]["spec"]
        head |= {"containers": [*head["containers"], _submitter_container(job)], "restartPolicy": "Never"}
        metadata["annotations"] = {KEEPS_HEAD_DOWN: "true"}
    return {"metadata": metadata, "spec": spec}


def _submitter_job(job: Json) -> Json:
    usual = {"spec": {"containers": [_submitter_container(job)], "restartPolicy": "Never"}}
    template, name = deepcopy(job["spec"].get("submitterPodTemplate", usual)), job["metadata"]["name"]
    template.setdefault("metadata", {}).setdefault("labels", {})[ORIGIN] = name
    limit = job["spec"].get("submitterConfig", {}).get("backoffLimit", 2)
    return {"metadata": _child_metadata(job, name), "spec": {"backoffLimit": limit, "template": template}}
