"""The Spark operator (2.5), and the part of a Spark driver that keeps its executors."""

import copy
import hashlib
import json
import uuid

import jobkinds
from dispatcher.kube.errors import Forbidden, Invalid, Json
from dispatcher.sandbox.description import ANNOTATION
from dispatcher.sandbox.simulation.objects import deleting, finished, owned_by, phase, stamp
from dispatcher.sandbox.simulation.operator import Operator
from jobkinds.gang import InvalidJob, PodSet
from jobkinds.resources import Resources

_LABEL = "sparkoperator.k8s.io/"
_SPEC = f"{ANNOTATION}spec"
_EXECUTOR_STATES = {"Pending": "PENDING", "Running": "RUNNING", "Succeeded": "COMPLETED", "Failed": "FAILED"}
_SUBMIT_SECONDS = 3
"""spark-submit takes about this long, so a new namespace's service account always arrives in time."""


class SparkOperator(Operator):
    """Steps a SparkApplication through the operator's states, and creates its driver and executors."""

    def job_name(self, pod: Json) -> str | None:
        labels: dict[str, str] = pod["metadata"].get("labels", {})
        return labels.get(f"{_LABEL}app-name") if f"{_LABEL}submission-id" in labels else None

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        state, spec = status.get("applicationState", {}).get("state", ""), job["spec"]
        pods = {name: pod for name, pod in pods.items() if _submission(pod) == status.get("submissionID")}
        if state in ("COMPLETED", "FAILED"):
            await self.delete_pods(_executors(pods))
            await self.expire(job, status.get("terminationTime"), spec.get("timeToLiveSeconds"))
        elif spec.get("suspend"):
            await self.delete_pods(pods.values())
            _enter(status, "SUSPENDING" if pods else "SUSPENDED")
        elif state in ("SUSPENDING", "SUSPENDED"):
            _enter(status, "RESUMING")
        elif state in ("SUBMITTED", "RUNNING"):
            await self._follow(job, pods, status)
        elif state in ("SUCCEEDING", "FAILING", "SUBMISSION_FAILED"):
            await self.delete_pods(_executors(pods))
            self._conclude(job, state, status)
        elif pods:
            await self.delete_pods(pods.values())
        else:
            await self._submit(job, status)

    async def _submit(self, job: Json, status: Json) -> None:
        submission, name = str(uuid.uuid4()), f"{job['metadata']['name']}-driver"
        try:
            driver = _pod(job, _podset(job, "driver"), name, submission, job)
            driver["metadata"]["annotations"][_SPEC] = _digest(job)
            if not await self.create_pod(driver):
                return
        except (InvalidJob, Invalid, Forbidden) as error:
            created = job["metadata"]["creationTimestamp"]
            if isinstance(error, Forbidden) and not self.passed(job, created, _SUBMIT_SECONDS):
                raise
            _enter(status, "SUBMISSION_FAILED", f"failed to run spark-submit: {error}")
        else:
            _enter(status, "SUBMITTED")
            status |= {"submissionID": submission, "driverInfo": {"podName": name}, "executorState": {}}
            status["executionAttempts"] = status.get("executionAttempts", 0) + 1
        status["submissionAttempts"] = status.get("submissionAttempts", 0) + 1
        status |= {"lastSubmissionAttemptTime": stamp(), "terminationTime": None}

    async def _follow(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        driver = pods.get(status["driverInfo"]["podName"])
        if driver is None or finished(driver):
            status["terminationTime"] = stamp()
            if driver and phase(driver) == "Succeeded":
                _enter(status, "SUCCEEDING")
            else:
                _enter(status, "FAILING", "driver container failed" if driver else "driver pod not found")
        elif driver["metadata"].get("annotations", {}).get(_SPEC) != _digest(job):
            _enter(status, "INVALIDATING")
        elif phase(driver) == "Running":
            _enter(status, "RUNNING")
            status["sparkApplicationId"] = f"spark-{status['submissionID'].replace('-', '')}"
            if not deleting(driver):
                await self._keep_executors(job, driver, pods, status)

    async def _keep_executors(self, job: Json, driver: Json, pods: dict[str, Json], status: Json) -> None:
        """A lost executor is replaced under a new number, and the application's state doesn't change."""
        states, executors = status.setdefault("executorState", {}), _executors(pods)
        for name, state in states.items():
            if name not in pods and state in ("PENDING", "RUNNING"):
                states[name] = "FAILED"
        states.update({pod["metadata"]["name"]: _EXECUTOR_STATES[phase(pod)] for pod in executors})
        await self.delete_pods([pod for pod in executors if finished(pod)])
        podset, submission = _podset(job, "executor"), status["submissionID"]
        live = sum(not (finished(pod) or deleting(pod)) for pod in executors)
        for _ in range(podset.count - live):
            number = len(states) + 1
            name = f"{job['metadata']['name'][:40].rstrip('-')}-{submission[:8]}-exec-{number}"
            pod = _pod(job, podset, name, submission, driver | {"apiVersion": "v1", "kind": "Pod"})
            pod["metadata"]["labels"]["spark-exec-id"] = str(number)
            await self.create_pod(pod)
            states[name] = "PENDING"

    def _conclude(self, job: Json, state: str, status: Json) -> None:
        policy = job["spec"].get("restartPolicy") or {}
        unsubmitted = state == "SUBMISSION_FAILED"
        prefix = "onSubmissionFailure" if unsubmitted else "onFailure"
        attempts = status.get("submissionAttempts" if unsubmitted else "executionAttempts", 0)
        retries = state != "SUCCEEDING" and attempts <= policy.get(f"{prefix}Retries", 0)
        if policy.get("type") == "Always" or (policy.get("type") == "OnFailure" and retries):
            pause = 0 if state == "SUCCEEDING" else policy.get(f"{prefix}RetryInterval", 5) * attempts
            if self.passed(job, status["lastSubmissionAttemptTime"], pause):
                _enter(status, "PENDING_RERUN")
        else:
            status["applicationState"]["state"] = "COMPLETED" if state == "SUCCEEDING" else "FAILED"
            status["terminationTime"] = status.get("terminationTime") or stamp()


def _enter(status: Json, state: str, error: str | None = None) -> None:
    status["applicationState"] = {"state": state} | ({"errorMessage": error} if error else {})


def _podset(job: Json, role: str) -> PodSet:
    kind = jobkinds.kind_of(job)
    assert kind
    none = PodSet(role, 0, Resources(), {}, 0)
    return next((podset for podset in kind.gang(job).podsets if podset.role.lower() == role), none)


def _pod(job: Json, podset: PodSet, name: str, submission: str, owner: Json) -> Json:
    pod = copy.deepcopy(podset.template)
    given = pod.get("metadata", {})
    pod["metadata"] = {
        "name": name,
        "namespace": job["metadata"]["namespace"],
        "labels": given.get("labels", {}) | {f"{_LABEL}submission-id": submission},
        "annotations": given.get("annotations", {}),
        "ownerReferences": owned_by(owner),
    }
    for container in pod["spec"]["containers"]:
        container.setdefault("image", "spark")
    return pod


def _submission(pod: Json) -> str:
    return str(pod["metadata"]["labels"][f"{_LABEL}submission-id"])


def _executors(pods: dict[str, Json]) -> list[Json]:
    return [pod for pod in pods.values() if pod["metadata"]["labels"].get("spark-role") == "executor"]


def _digest(job: Json) -> str:
    """A digest of the fields whose editing restarts the application."""
    harmless = "suspend", "timeToLiveSeconds"
    spec = {name: value for name, value in job["spec"].items() if name not in harmless}
    return hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:16]
