"""Spark itself, where no container runs: spark-submit, and a driver's upkeep of its executors."""

import copy
import time
from contextlib import suppress

import jobkinds
from dispatcher.api.base import epoch
from dispatcher.kube.api import Api
from dispatcher.kube.errors import AlreadyExists, Forbidden, Invalid, Json
from dispatcher.kube.resource import POD, SERVICE, Resource
from dispatcher.sandbox.simulation.objects import ObjectCache, deleting, finished, owned_by, phase
from dispatcher.sandbox.simulation.operator import Operator
from dispatcher.sandbox.simulation.spark import (
    SUBMISSION,
    SubmissionError,
    application_of,
    driver_name,
    executors_of,
    pod_labels,
)
from jobkinds.gang import InvalidJob, PodSet

_SUBMIT_SECONDS = 3
"""spark-submit takes at least this long, so a new namespace's service account always arrives in time."""
_AS_POD = {"apiVersion": "v1", "kind": "Pod"}


class SparkDrivers(Operator):
    """Acts for each running driver, whichever operator submitted it. It writes no status."""

    def __init__(self, api: Api, resource: Resource, pods: ObjectCache) -> None:
        super().__init__(api, resource, pods)
        self._last_number: dict[str, int] = {}
        """Of each driver's executors, by the driver's UID."""
        self._ended: set[str] = set()
        """The drivers that have deleted their Service."""

    def job_name(self, pod: Json) -> str | None:
        return application_of(pod)

    def pod_changed(self, old: Json | None, new: Json | None) -> None:
        super().pod_changed(old, new)
        if old and not new:
            self._last_number.pop(old["metadata"]["uid"], None)
            self._ended.discard(old["metadata"]["uid"])

    async def submit(self, job: Json, submission: str) -> None:
        try:
            pod = _pod(job, _podset(job, "driver"), driver_name(job), submission)
            driver = await self.api.create(POD, pod)
            await self.api.create(SERVICE, _driver_service(job, driver | _AS_POD))
        except (InvalidJob, Invalid, Forbidden, AlreadyExists) as error:
            age = time.time() - epoch(job["metadata"]["creationTimestamp"])
            if isinstance(error, Forbidden) and "serviceaccount" in str(error) and age < _SUBMIT_SECONDS:
                raise
            raise SubmissionError(str(error)) from None

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        """A lost executor is replaced under a new number. A driver that ends deletes all that it made."""
        driver = pods.get(driver_name(job))
        if driver and finished(driver) and driver["metadata"]["uid"] not in self._ended:
            name = _service_name(job, driver["metadata"]["labels"][SUBMISSION])
            await self.api.delete(SERVICE, name, job["metadata"]["namespace"])
            self._ended.add(driver["metadata"]["uid"])
        if driver and not _runs_for(driver, job):
            driver = None
        own = executors_of(pods, driver["metadata"]["labels"][SUBMISSION]) if driver else []
        kept = {pod["metadata"]["name"] for pod in own if not (finished(pod) or deleting(pod))}
        everyone = (pod for pod in pods.values() if pod["metadata"]["labels"].get("spark-role") == "executor")
        await self.delete_pods(pod for pod in everyone if pod["metadata"]["name"] not in kept)
        if driver:
            # An edit that can't be read restarts the application, and the operator reports it then.
            with suppress(InvalidJob):
                podset = _podset(job, "executor")
                for _ in range(podset.count - len(kept)):
                    await self._add_executor(job, podset, driver)

    async def _add_executor(self, job: Json, podset: PodSet, driver: Json) -> None:
        uid, submission = driver["metadata"]["uid"], driver["metadata"]["labels"][SUBMISSION]
        number = self._last_number.get(uid, 0) + 1
        pod = _pod(job, podset, f"{_prefix(job, submission)}-exec-{number}", submission)
        pod["metadata"]["labels"] |= {
            **{key: driver["metadata"]["labels"][key] for key in ("spark-app-selector", "spark-version")},
            "spark-exec-id": str(number),
            "spark-exec-resourceprofile-id": "0",
        }
        pod["metadata"]["ownerReferences"] += owned_by(driver | _AS_POD)
        await self.create_pod(pod)
        self._last_number[uid] = number


def _runs_for(driver: Json, job: Json) -> bool:
    """A deleted application of the same name may have left its driver."""
    owners = (owner["uid"] for owner in driver["metadata"].get("ownerReferences", ()))
    return job["metadata"]["uid"] in owners and phase(driver) == "Running" and not deleting(driver)


def _podset(job: Json, role: str) -> PodSet:
    kind = jobkinds.kind_of(job)
    assert kind
    return next(podset for podset in kind.gang(job).podsets if podset.role == role)


def _pod(job: Json, podset: PodSet, name: str, submission: str) -> Json:
    pod = copy.deepcopy(podset.template)
    given, version = pod.get("metadata", {}), job["spec"].get("sparkVersion", "")
    of_spark = {"spark-app-selector": f"spark-{submission.replace('-', '')}", "spark-version": version}
    pod["metadata"] = {
        "name": name,
        "namespace": job["metadata"]["namespace"],
        "labels": given.get("labels", {}) | pod_labels(job, podset.role, submission) | of_spark,
        "annotations": given.get("annotations", {}),
        "ownerReferences": owned_by(job, controller=podset.role == "driver"),
    }
    for container in pod["spec"]["containers"]:
        container.setdefault("image", "spark")
    return pod


def _driver_service(job: Json, driver: Json) -> Json:
    labels = driver["metadata"]["labels"]
    ports = {"driver-rpc-port": 7078, "blockmanager": 7079, "spark-ui": 4040}
    return {
        "metadata": {
            "name": _service_name(job, labels[SUBMISSION]),
            "namespace": driver["metadata"]["namespace"],
            "labels": {"spark-app-selector": labels["spark-app-selector"]},
            "ownerReferences": owned_by(driver),
        },
        "spec": {
            "clusterIP": "None",
            "selector": labels,
            "ports": [{"name": name, "port": port} for name, port in ports.items()],
        },
    }


def _service_name(job: Json, submission: str) -> str:
    return f"{_prefix(job, submission)}-driver-svc"


def _prefix(job: Json, submission: str) -> str:
    """Of the names that Spark gives. A long one gives way, since a Service's has at most 63 characters."""
    name = job["metadata"]["name"]
    return f"{name if len(name) <= 35 else 'spark'}-{submission.replace('-', '')[:16]}"
