"""The first pod of each role as its operator would create it, for a member to judge in a dry run.

Whatever we can't know of a pod is left out, since a member must refuse nothing but what it would really get.
So there are none of the init containers that an operator injects, whose form its admin chooses.
"""

import re
from copy import deepcopy
from functools import singledispatch
from typing import NamedTuple

from jobkinds.batch import BatchJob
from jobkinds.declared import DeclaredJobKind
from jobkinds.gang import Gang, Json, PodSet
from jobkinds.jobset import ReplicatedJobsKind
from jobkinds.kind import JobKind
from jobkinds.kubeflow import KubeflowKind
from jobkinds.mpi import MPIJob, MPIJobV2
from jobkinds.pods import containers_of
from jobkinds.rayjob import RayJob
from jobkinds.rayjob.pods import AUTOSCALER, SUBMITTER, WAITS_FOR_HEAD
from jobkinds.shapes import dig
from jobkinds.spark import SparkApplication
from jobkinds.spark.application import DRIVER, Application
from jobkinds.spark.pods import main_container

_MPI_VOLUMES = ("mpi-job-config", "mpi-job-kubectl", "ssh-auth")
_VOLUME_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class FirstPod(NamedTuple):
    role: str
    manifest: Json
    guessed: bool = False
    """It has a made-up value, at which a policy may look."""
    lenient: bool = False
    """Its kind's schema lets unknown fields into a template, and its operator then leaves them out."""


def first_pods(kind: JobKind, copy: Json, gang: Gang) -> list[FirstPod]:
    """`copy` is as the member's API server returned it, and `gang` is that copy's."""
    made = (_as_operator_would(kind, copy, _from_template(copy, each)) for each in gang.podsets if each.count)
    return [pod for pod in made if pod]


def _from_template(copy: Json, podset: PodSet) -> FirstPod:
    job, template = copy["metadata"], deepcopy(podset.template)
    metadata = {
        "name": f"{job['name']}-{podset.role.lower()}-0",
        "namespace": job["namespace"],
        "labels": dig(dict, template, "metadata", "labels"),
        "annotations": dig(dict, template, "metadata", "annotations"),
        "ownerReferences": [_owner(copy["apiVersion"], copy["kind"], job["name"], job["uid"])],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    return FirstPod(podset.role, pod)


def _owner(api_version: str, kind: str, name: str, uid: str) -> Json:
    # Without `blockOwnerDeletion`, for which some clusters ask a further right.
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}


@singledispatch
def _as_operator_would(kind: JobKind, copy: Json, pod: FirstPod) -> FirstPod | None:
    """Completes the pod in place. None if too little is known of it, as for a kind that has no rule here."""
    return None


@_as_operator_would.register
def _of_batch_job(kind: BatchJob, copy: Json, pod: FirstPod) -> FirstPod:
    metadata, name = pod.manifest["metadata"], copy["metadata"]["name"]
    metadata["name"] = f"{name}-xxxxx"
    metadata["labels"] |= dig(dict, copy, "spec", "template", "metadata", "labels")
    if copy["spec"].get("completionMode") == "Indexed":
        metadata["labels"][kind.index_label] = metadata["annotations"][kind.index_label] = "0"
        pod.manifest["spec"]["hostname"] = f"{name}-0"
    return pod


@_as_operator_would.register
def _of_declared_job(kind: DeclaredJobKind, copy: Json, pod: FirstPod) -> FirstPod | None:
    """Its operator may add volumes, images and more, so a refusal is never taken for certain."""
    if not all(each.get("image") for each in containers_of(pod.manifest["spec"])):
        return None
    if kind.index_label:
        pod.manifest["metadata"]["labels"][kind.index_label] = "0"
    _keep_plain_volumes(pod.manifest["spec"])
    return pod._replace(guessed=True, lenient=True)


@_as_operator_would.register
def _of_replicated_job(kind: ReplicatedJobsKind, copy: Json, pod: FirstPod) -> FirstPod:
    metadata, job = pod.manifest["metadata"], copy["metadata"]
    name = metadata["name"]
    metadata |= {"name": f"{name}-0-xxxxx", "ownerReferences": [_owner("batch/v1", "Job", name, job["uid"])]}
    metadata["labels"][kind.index_label] = "0"
    # JobSet adds the volumes of its claims, and Trainer those that a framework needs.
    _keep_plain_volumes(pod.manifest["spec"])
    return pod


@_as_operator_would.register
def _of_ray_job(kind: RayJob, copy: Json, pod: FirstPod) -> FirstPod:
    spec, metadata = pod.manifest["spec"], pod.manifest["metadata"]
    owner = ("batch/v1", "Job") if pod.role == SUBMITTER else (kind.api_version, "RayCluster")
    metadata["ownerReferences"] = [_owner(*owner, copy["metadata"]["name"], copy["metadata"]["uid"])]
    spec["containers"] = [
        each for each in spec["containers"] if each.get("image") or each["name"] != AUTOSCALER
    ]
    spec["initContainers"] = [
        each for each in spec.get("initContainers", ()) if each["name"] != WAITS_FOR_HEAD
    ]
    _keep_plain_volumes(spec)
    return pod


@_as_operator_would.register
def _of_kubeflow_job(kind: KubeflowKind, copy: Json, pod: FirstPod) -> FirstPod:
    spec = pod.manifest["spec"]
    pod.manifest["metadata"]["labels"][kind.index_label] = "0"
    if injected := kind.injected_init_containers(copy["spec"], pod.role):
        del spec["initContainers"][-len(injected) :]
    return pod


@_as_operator_would.register
def _of_mpi_job(kind: MPIJob | MPIJobV2, copy: Json, pod: FirstPod) -> FirstPod:
    spec, job = _of_kubeflow_job(kind, copy, pod).manifest["spec"], copy["metadata"]
    for name in sorted(_undeclared_mounts(spec).intersection(_MPI_VOLUMES)):
        spec.setdefault("volumes", []).append({"name": name, "configMap": {"name": f"{job['name']}-config"}})
    if pod.role == "Launcher":
        del pod.manifest["metadata"]["labels"][kind.index_label]
        launcher = pod.manifest["metadata"]["name"] = f"{job['name']}-launcher"
        if isinstance(kind, MPIJobV2):
            pod.manifest["metadata"]["ownerReferences"] = [_owner("batch/v1", "Job", launcher, job["uid"])]
        elif not spec.get("serviceAccountName"):
            spec["serviceAccountName"] = launcher
    return pod


@_as_operator_would.register
def _of_spark_application(kind: SparkApplication, copy: Json, pod: FirstPod) -> FirstPod | None:
    app, role, job = Application(copy), pod.role, copy["metadata"]
    if any(
        app.configured(f"spark.kubernetes.{role}.{key}") for key in ("podTemplateFile", "pod.featureSteps")
    ):
        return None
    metadata, driver = pod.manifest["metadata"], f"{job['name']}-driver"
    metadata["name"] = driver if role == DRIVER else f"{job['name']}-exec-1"
    if role != DRIVER:
        metadata["ownerReferences"] = [_owner("v1", "Pod", driver, job["uid"])]
        metadata["labels"][kind.index_label] = "1"
    # The operator's webhook refuses a pod that names an application which doesn't exist yet.
    metadata["labels"] |= {kind.job_name_label: "", "spark-app-selector": f"spark-{job['uid']}"}
    _keep_plain_volumes(pod.manifest["spec"])
    main = main_container(pod.manifest, role)
    policy = app.typed("imagePullPolicy") or app.configured("spark.kubernetes.container.image.pullPolicy")
    main["imagePullPolicy"] = policy.value if policy else "IfNotPresent"
    image = (
        app.setting(role, "image", f"spark.kubernetes.{role}.container.image")
        or app.typed("image")
        or app.configured("spark.kubernetes.container.image")
    )
    # The operator's own Spark may have a default.
    main["image"] = image.value if image else "spark"
    return pod._replace(guessed=image is None, lenient=True)


def _keep_plain_volumes(spec: Json) -> None:
    """Spark adds volumes of its own and names others differently, so a clash here may be none there."""
    volumes = {each["name"]: each for each in spec.get("volumes", ()) if _VOLUME_NAME.fullmatch(each["name"])}
    spec["volumes"] = list(volumes.values())
    unknown = _undeclared_mounts(spec)
    for container in containers_of(spec):
        if mounts := dig(list, container, "volumeMounts"):
            container["volumeMounts"] = [each for each in mounts if dig(str, each, "name") not in unknown]


def _undeclared_mounts(spec: Json) -> set[str]:
    mounts = (mount for container in containers_of(spec) for mount in dig(list, container, "volumeMounts"))
    return {dig(str, mount, "name") for mount in mounts} - {each["name"] for each in spec.get("volumes", ())}
