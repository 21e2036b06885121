"""Runs the real spark-submit for the simulated operator, so that Spark itself builds the pods."""

import asyncio
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.kube.errors import Json
from dispatcher.sandbox.description import API_ADDRESS
from dispatcher.sandbox.real.network import ClusterNetwork
from dispatcher.sandbox.real.spark import installed_spark
from dispatcher.sandbox.real.spark_template import container_name, pod_template
from dispatcher.sandbox.simulation.spark import SubmissionError, driver_name, pod_labels

_ROLES = ("driver", "executor")
_K8S = "spark.kubernetes."
_SETTINGS = {
    "image": f"{_K8S}container.image",
    "imagePullPolicy": f"{_K8S}container.image.pullPolicy",
    "imagePullSecrets": f"{_K8S}container.image.pullSecrets",
    "memoryOverheadFactor": f"{_K8S}memoryOverheadFactor",
}
_ROLE_SETTINGS = {
    "cores": "spark.ROLE.cores",
    "coreRequest": f"{_K8S}ROLE.request.cores",
    "coreLimit": f"{_K8S}ROLE.limit.cores",
    "deleteOnTermination": f"{_K8S}ROLE.deleteOnTermination",
    "image": f"{_K8S}ROLE.container.image",
    "instances": "spark.ROLE.instances",
    "javaOptions": "spark.ROLE.extraJavaOptions",
    "memory": "spark.ROLE.memory",
    "memoryOverhead": "spark.ROLE.memoryOverhead",
    "serviceAccount": f"{_K8S}authenticate.ROLE.serviceAccountName",
}
_ROLE_MAPS = {
    "annotations": "annotation",
    "serviceAnnotations": "service.annotation",
    "serviceLabels": "service.label",
}
_VARIABLES = {"driver": f"{_K8S}driverEnv.", "executor": "spark.executorEnv."}
_DEPENDENCIES = {"archives": "--archives", "files": "--files", "jars": "--jars", "pyFiles": "--py-files"}


class SparkSubmit:
    """It runs in the cluster's network, so that no setting of an application can reach anything else."""

    def __init__(self, network: ClusterNetwork) -> None:
        self._network = network

    async def __call__(self, job: Json, submission: str) -> None:
        if not (spark := installed_spark()):
            raise SubmissionError("Spark is not installed; run `dispatcher sandbox load spark`")
        with TemporaryDirectory(dir=self._network.kubeconfig.parent) as folder:
            try:
                command = [str(spark.home / "bin/spark-submit"), *arguments(job, submission, Path(folder))]
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                raise SubmissionError(f"the real CRD's schema would refuse this spec: {error!r}") from None
            env = spark.submitter_env(self._network.kubeconfig) | {"HOME": folder}
            await _run(self._network.inside(command), env, folder)


async def _run(command: list[str], env: dict[str, str], folder: str) -> None:
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=env,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
    except (OSError, ValueError) as error:  # An argument is too long, or holds a NUL.
        raise SubmissionError(str(error)) from None
    try:
        _, errors = await process.communicate()
    except asyncio.CancelledError:
        process.kill()
        raise
    if process.returncode:
        raise SubmissionError(errors.decode(errors="replace"))


def arguments(job: Json, submission: str, folder: Path) -> list[str]:
    """spark-submit's arguments. The pod templates that they name are written to the folder."""
    spec, conf = job["spec"], dict(_conf(job, submission))
    for role in _ROLES:
        (file := folder / f"{role}.json").write_text(json.dumps(pod_template(job, role)))
        conf[f"{_K8S}{role}.podTemplateFile"] = str(file)
        conf[f"{_K8S}{role}.podTemplateContainerName"] = container_name(role)
    options = {
        "--master": f"k8s://https://{API_ADDRESS}:443",
        "--deploy-mode": "cluster",
        "--name": job["metadata"]["name"],
        "--class": spec.get("mainClass"),
        "--proxy-user": spec.get("proxyUser"),
        **{option: spec.get("deps", {}).get(field) for field, option in _DEPENDENCIES.items()},
    }
    pairs = [*options.items(), *(("--conf", f"{key}={_text(value)}") for key, value in conf.items())]
    words = [word for option, value in pairs if value for word in (option, _text(value))]
    return [*words, *map(_text, (spec["mainApplicationFile"], *spec.get("arguments", ())))]


def _conf(job: Json, submission: str) -> Iterator[tuple[str, object]]:
    """In the operator's order: a later value of a key wins."""
    spec = job["spec"]
    yield f"{_K8S}namespace", job["metadata"]["namespace"]
    yield f"{_K8S}submission.waitAppCompletion", False
    yield "spark.executor.instances", 0 if spec.get("dynamicAllocation", {}).get("enabled") else 1
    yield from ((key, spec[field]) for field, key in _SETTINGS.items() if spec.get(field))
    yield from spec.get("sparkConf", {}).items()
    yield from _under("spark.hadoop.", spec.get("hadoopConf", {}))
    yield f"{_K8S}driver.pod.name", driver_name(job)
    for role in _ROLES:
        yield from _under(f"{_K8S}{role}.label.", pod_labels(job, role, submission))
        yield from _role_conf(role, spec.get(role, {}))
    yield from _under(f"{_K8S}node.selector.", spec.get("nodeSelector", {}))
    if (dynamic := spec.get("dynamicAllocation", {})).get("enabled"):
        for field, value in ({"shuffleTrackingEnabled": True} | dynamic).items():
            key = field.replace("TrackingEnabled", "Tracking.enabled").replace("TrackingT", "Tracking.t")
            yield f"spark.dynamicAllocation.{key}", value


def _role_conf(role: str, own: Json) -> Iterator[tuple[str, object]]:
    yield from (
        (key.replace("ROLE", role), own[field]) for field, key in _ROLE_SETTINGS.items() if field in own
    )
    for field, part in _ROLE_MAPS.items():
        yield from _under(f"{_K8S}{role}.{part}.", own.get(field, {}))
    yield from _under(_VARIABLES[role], own.get("envVars", {}))
    for name, source in own.get("envSecretKeyRefs", {}).items():
        yield f"{_K8S}{role}.secretKeyRef.{name}", f"{source['name']}:{source['key']}"
    for secret in own.get("secrets", ()):
        yield f"{_K8S}{role}.secrets.{secret['name']}", secret["path"]


def _under(prefix: str, values: Json) -> Iterator[tuple[str, object]]:
    return ((prefix + key, value) for key, value in values.items())


def _text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)
