"""The Spark operator (2.5). It submits an application and reports on its pods, which Spark makes."""

import hashlib
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, Invalid, Json
from dispatcher.kube.resource import POD, SERVICE, Resource
from dispatcher.sandbox.simulation.objects import ObjectCache, key_of, owned_by, phase, stamp
from dispatcher.sandbox.simulation.operator import Operator

_LABEL = "sparkoperator.k8s.io/"
APP_NAME, SUBMISSION = f"{_LABEL}app-name", f"{_LABEL}submission-id"
_DRIVER_STATES = {
    "Pending": "SUBMITTED",
    "Running": "RUNNING",
    "Succeeded": "SUCCEEDING",
    "Failed": "FAILING",
}
_EXECUTOR_STATES = {"Pending": "PENDING", "Running": "RUNNING", "Succeeded": "COMPLETED", "Failed": "FAILED"}

Submit = Callable[[Json, str], Awaitable[None]]
"""Creates an application's driver under a submission's ID, or raises SubmissionError."""


class SubmissionError(Exception):
    """What spark-submit said when it failed."""


class SparkOperator(Operator):
    """Steps a SparkApplication through the operator's states."""

    def __init__(self, api: Api, resource: Resource, pods: ObjectCache, submit: Submit) -> None:
        super().__init__(api, resource, pods)
        self._spark_submit = submit
        self._edited: set[str] = set()
        self.jobs.listeners.append(self._note_edit)

    def job_name(self, pod: Json) -> str | None:
        return application_of(pod)

    def notices(self, old: Json, new: Json) -> bool:
        """So it can miss the end of a driver whose sidecar runs on."""
        return phase(old) != phase(new) or old["metadata"]["uid"] != new["metadata"]["uid"]

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        state, spec = _state(status), job["spec"]
        if job["metadata"]["uid"] in self._edited:
            self._edited.remove(job["metadata"]["uid"])
            _enter(status, "INVALIDATING")
        elif state in ("COMPLETED", "FAILED"):
            _report_executors(pods, status)
            await self.expire(job, status.get("terminationTime"), spec.get("timeToLiveSeconds"))
        elif spec.get("suspend") and state not in ("SUSPENDING", "SUSPENDED"):
            _enter(status, "SUSPENDING")
        elif state == "SUSPENDING":
            await self._withdraw(job, status, "SUSPENDED")
        elif state == "INVALIDATING":
            await self._withdraw(job, status, "PENDING_RERUN")
            _drop(status, "submissionAttempts", "executionAttempts", "lastSubmissionAttemptTime")
        elif state in ("SUBMITTED", "RUNNING"):
            await self._follow(job, pods, status)
        elif state in ("SUCCEEDING", "FAILING", "SUBMISSION_FAILED"):
            await self._conclude(job, status)
        elif state in ("SUSPENDED", "PENDING_RERUN") and (driver_name(job) in pods or spec.get("suspend")):
            return
        elif state == "SUSPENDED":
            _enter(status, "RESUMING")
        else:
            await self._submit(job, status)

    async def _submit(self, job: Json, status: Json) -> None:
        submission, began = str(uuid.uuid4()), stamp()
        try:
            await self._spark_submit(job, submission)
        except SubmissionError as error:
            _enter(status, "SUBMISSION_FAILED", f"failed to run spark-submit: {error}")
        else:
            _enter(status, "SUBMITTED")
            status["executionAttempts"] = status.get("executionAttempts", 0) + 1
        status["submissionAttempts"] = status.get("submissionAttempts", 0) + 1
        status |= {"submissionID": submission, "lastSubmissionAttemptTime": began}
        status["driverInfo"] = {"podName": driver_name(job)}

    async def _follow(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        if "webUIServiceName" not in status["driverInfo"]:
            await self._expose_ui(job, status)
        driver = pods.get(name := status["driverInfo"]["podName"])
        if not driver or driver["metadata"]["labels"][SUBMISSION] != status["submissionID"]:
            # The watch may not have brought the new driver yet.
            driver = await self.api.find(POD, name, job["metadata"]["namespace"])
        if driver:
            _enter(status, *_driver_state(driver))
            status["sparkApplicationId"] = driver["metadata"]["labels"].get("spark-app-selector", "")
        else:
            _enter(status, "FAILING", "driver pod not found")
        if _state(status) in ("SUCCEEDING", "FAILING"):
            status["terminationTime"] = stamp()
        _report_executors(pods, status)

    async def _expose_ui(self, job: Json, status: Json) -> None:
        (namespace, app), name = key_of(job), _ui_service_name(job)
        labels = {APP_NAME: app, SUBMISSION: status["submissionID"]}
        metadata = {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owned_by(job)}
        ports = [{"name": "spark-driver-ui-port", "port": 4040}]
        spec = {"selector": {APP_NAME: app, "spark-role": "driver"}, "ports": ports}
        with suppress(AlreadyExists, Invalid):
            await self.api.create(SERVICE, {"metadata": metadata, "spec": spec})
        status["driverInfo"] |= {"webUIServiceName": name, "webUIPort": 4040}

    async def _conclude(self, job: Json, status: Json) -> None:
        policy, state = job["spec"].get("restartPolicy") or {}, _state(status)
        unsubmitted = state == "SUBMISSION_FAILED"
        prefix = "onSubmissionFailure" if unsubmitted else "onFailure"
        attempts = status.get("submissionAttempts" if unsubmitted else "executionAttempts", 0)
        retries = state != "SUCCEEDING" and attempts <= policy.get(f"{prefix}Retries", 0)
        if not (policy.get("type") == "Always" or (policy.get("type") == "OnFailure" and retries)):
            status["applicationState"]["state"] = "COMPLETED" if state == "SUCCEEDING" else "FAILED"
            status.setdefault("terminationTime", stamp())
            return
        interval = 0 if state == "SUCCEEDING" else policy.get(f"{prefix}RetryInterval", 5)
        if self.passed(job, status["lastSubmissionAttemptTime"], interval * status["submissionAttempts"]):
            await self._withdraw(job, status, "PENDING_RERUN")

    async def _withdraw(self, job: Json, status: Json, state: str) -> None:
        """The state changes while the driver is still stopping. The executors are the driver's to delete."""
        namespace = job["metadata"]["namespace"]
        await self.api.delete(POD, status.get("driverInfo", {}).get("podName") or driver_name(job), namespace)
        await self.api.delete(SERVICE, _ui_service_name(job), namespace)
        _drop(status, "sparkApplicationId", "executorState", "terminationTime")
        status["driverInfo"] = {}
        _enter(status, state)

    def _note_edit(self, old: Json | None, new: Json | None) -> None:
        if old and new and old["metadata"]["uid"] == new["metadata"]["uid"]:
            harmless = dict.fromkeys(("suspend", "timeToLiveSeconds"))
            if old.get("spec", {}) | harmless != new.get("spec", {}) | harmless:
                self._edited.add(new["metadata"]["uid"])


def application_of(pod: Json) -> str | None:
    labels: dict[str, str] = pod["metadata"].get("labels", {})
    return labels.get(APP_NAME) if SUBMISSION in labels else None


def driver_name(job: Json) -> str:
    spec = job["spec"]
    stated = spec.get("driver", {}).get("podName") or spec.get("sparkConf", {}).get(
        "spark.kubernetes.driver.pod.name"
    )
    return str(stated or f"{job['metadata']['name']}-driver")


def pod_labels(job: Json, role: str, submission: str) -> dict[str, str]:
    """Those that the operator passes to spark-submit."""
    own, of_job = job["spec"].get(role, {}), job["metadata"].get("labels", {})
    return {
        APP_NAME: job["metadata"]["name"],
        SUBMISSION: submission,
        f"{_LABEL}launched-by-spark-operator": "true",
        **({} if "template" in own else {f"{_LABEL}mutated-by-spark-operator": "true"}),
        **{key: value for key, value in of_job.items() if not key.startswith("kueue.x-k8s.io/")},
        **own.get("labels", {}),
    }


def executors_of(pods: dict[str, Json], submission: str | None) -> list[Json]:
    wanted = {"spark-role": "executor", SUBMISSION: submission}.items()
    return [pod for pod in pods.values() if pod["metadata"]["labels"].items() >= wanted]


def _driver_state(driver: Json) -> tuple[str, str | None]:
    """Spark's own container decides, even while a sidecar keeps the pod running."""
    states = {each["name"]: each["state"] for each in driver["status"].get("containerStatuses", ())}
    ended = states.get("spark-kubernetes-driver", {}).get("terminated")
    if not ended:
        state = _DRIVER_STATES[phase(driver)]
        return state, "driver container status missing" if state == "FAILING" else None
    if ended["exitCode"] == 0:
        return "SUCCEEDING", None
    return (
        "FAILING",
        f"driver container failed with ExitCode: {ended['exitCode']}, Reason: {ended.get('reason')}",
    )


def _report_executors(pods: dict[str, Json], status: Json) -> None:
    """An executor that vanished before it was seen to end is UNKNOWN until the application stops running."""
    vanished = {"RUNNING": "UNKNOWN", "COMPLETED": "COMPLETED"}.get(_state(status), "FAILED")
    before = status.get("executorState", {})
    states = {name: state if state in ("COMPLETED", "FAILED") else vanished for name, state in before.items()}
    for pod in executors_of(pods, status.get("submissionID")):
        states[pod["metadata"]["name"]] = _EXECUTOR_STATES[phase(pod)]
    if states:
        status["executorState"] = states


def _ui_service_name(job: Json) -> str:
    name = f"{job['metadata']['name']}-ui-svc"
    digest = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
    return name if len(name) <= 63 else f"{name[:47]}-{digest[:8]}-ui-svc"


def _state(status: Json) -> str:
    return str(status.get("applicationState", {}).get("state", ""))


def _enter(status: Json, state: str, error: str | None = None) -> None:
    status["applicationState"] = {"state": state} | ({"errorMessage": error} if error else {})


def _drop(status: Json, *fields: str) -> None:
    for field in fields:
        status.pop(field, None)
