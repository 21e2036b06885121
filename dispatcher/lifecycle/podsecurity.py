"""What keeps a job within its namespace, and within that namespace's Pod Security level on the hub."""

import re
from collections.abc import Callable, Iterator, Mapping

from dispatcher.api import names
from dispatcher.planning.model.plan import Obstacle
from jobkinds.gang import Gang, InvalidJob, Json, PodSet
from jobkinds.kind import JobKind
from jobkinds.kubeflow import KubeflowKind
from jobkinds.shapes import dig
from jobkinds.spark import SparkApplication

ENFORCE = "pod-security.kubernetes.io/enforce"
LEVELS = ("baseline", "restricted")
"""Those that forbid anything, the weaker first."""
_DEFAULT = "default"

# No level looks at these, and the hub could refuse a probe over them. Whatever else is in a pod stays.
_POD_NOISE = {
    *("serviceAccountName", "serviceAccount", "priorityClassName", "priority", "preemptionPolicy"),
    *("runtimeClassName", "overhead", "resources", "resourceClaims", "restartPolicy", "imagePullSecrets"),
    *("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "schedulingGates"),
}
_CONTAINER_NOISE = {"command", "args", "env", "envFrom", "resources", "volumeMounts", "volumeDevices"}
_HARMLESS_VOLUME = {"name", "configMap", "secret", "emptyDir", "persistentVolumeClaim", "projected"}
_SECURITY_ANNOTATION = re.compile(r"[^/]*\.security\.[^/]*kubernetes\.io/")

# The operator runs spark-submit in its own pod, with its own rights, and these settings direct it.
_STEERS_THE_OPERATOR = re.compile(
    r"spark\.(master|submit\.deployMode|kerberos\.keytab|yarn\.keytab)$"
    r"|spark\.kubernetes\.(context|driver\.master|file\.upload\.path|kerberos\.krb5\.path)$"
    r"|spark\.kubernetes\.(driver|executor)\.(podTemplateFile|pod\.featureSteps)$"
    r"|spark\.kubernetes\.authenticate\.(?!(driver|executor)\.serviceAccountName$)"
    r"|.*="
)
_SPARK_VOLUME = re.compile(r"spark\.kubernetes\.(driver|executor)\.volumes\.(hostPath|nfs)\.([^.]+)\.")
_SOURCES = {"hostPath": {"path": "/probe"}, "nfs": {"server": "probe", "path": "/probe"}}


def level_of(namespace_labels: Mapping[str, str]) -> str | None:
    level = namespace_labels.get(ENFORCE)
    return level if level in LEVELS else None


def check_spark_conf(kind: JobKind, job: Json, level: str | None) -> None:
    """Raises InvalidJob for a setting that reaches past the job's own pods."""
    namespace = job["metadata"]["namespace"]
    for key, value in _spark_conf(kind, job).items():
        field = f"spec.sparkConf[{key[:100]}]"
        if key.strip() == "spark.kubernetes.namespace" and value != namespace:
            raise InvalidJob(field, f"would run its pods outside {namespace}", "remove it")
        if level and _STEERS_THE_OPERATOR.match(key.strip()):
            problem = f"uses the Spark operator's own files or rights, which the level {level} rules out"
            raise InvalidJob(field, problem, "remove it, and use the SparkApplication's own fields")


def pods_to_judge(kind: JobKind, job: Json, gang: Gang) -> Iterator[tuple[str, Json]]:
    """Each role's field, with a template that has all that its pods could get."""
    for podset in gang.podsets:
        if isinstance(kind, SparkApplication):
            yield f"spec.{podset.role}", _spark_pod(podset, job, _spark_conf(kind, job))
        elif isinstance(kind, KubeflowKind):
            yield f"spec.{kind.roles_field}.{podset.role}.template", podset.template
        else:
            yield "spec.template", podset.template


def probe_of(template: Json) -> Json:
    """A pod that any level judges as it would the template's. Jobs that differ in little else share one."""
    spec = {key: value for key, value in template["spec"].items() if key not in _POD_NOISE}
    # An operator's own init container has no image here. It is the member's admin who shapes it.
    written = [each for each in spec.get("initContainers") or () if each.keys() - {"name", "resources"}]
    spec |= {
        "automountServiceAccountToken": False,
        "containers": [_container(each) for each in spec.get("containers") or ()],
        "initContainers": [_container(each) for each in written],
        "volumes": [each for each in spec.get("volumes") or () if each.keys() - _HARMLESS_VOLUME],
    }
    annotations = dig(dict, template, "metadata", "annotations")
    kept = {key: value for key, value in annotations.items() if _SECURITY_ANNOTATION.match(key)}
    return {"metadata": {"annotations": kept}, "spec": spec}


def accounts_of(kind: JobKind, job: Json, gang: Gang) -> frozenset[str]:
    """The ServiceAccounts through which it could use a member's API. Empty for most jobs."""
    named = {podset.template["spec"].get("serviceAccountName") for podset in gang.podsets} - {_DEFAULT}
    if isinstance(kind, SparkApplication):
        # A driver always creates pods, and the operator's version decides which of these names wins.
        named.add(_DEFAULT)
        for role in (podset.role for podset in gang.podsets):
            own, pod = dig(dict, job, "spec", role), dig(dict, job, "spec", role, "template", "spec")
            key = f"spark.kubernetes.authenticate.{role}.serviceAccountName"
            named |= {own.get("serviceAccount"), pod.get("serviceAccountName"), pod.get("serviceAccount")}
            named |= {value for name, value in _spark_conf(kind, job).items() if name.strip() == key}
    return frozenset(str(name).strip() for name in named if name)


def unsafe_on_member(
    namespace: str,
    level: str,
    accounts: frozenset[str],
    labels_there: Mapping[str, str] | None,
    withheld: Callable[[str], bool],
) -> Obstacle | None:
    """For a job that could create pods of its own, which the hub never sees.

    `labels_there` is None where the namespace has yet to be made, which is done with the hub's level.
    """
    if labels_there is not None and level_of(labels_there) not in LEVELS[LEVELS.index(level) :]:
        return Obstacle(
            "WeakerPodSecurity",
            f"the job could create pods of its own, and {namespace} here doesn't enforce the level {level}",
            f"on this member, run `kubectl label --overwrite namespace {namespace} {ENFORCE}={level}`",
            permanent=True,
            personal=True,
        )
    for account in filter(withheld, sorted(accounts - {_DEFAULT})):
        return Obstacle(
            "ServiceAccountNotShared",
            f"the ServiceAccount {namespace}/{account} is this member's own, and may be stronger",
            f"use another name, or have the member's admin label it {names.SHARED}=true",
            permanent=True,
            personal=True,
        )
    return None


def _spark_conf(kind: JobKind, job: Json) -> Json:
    return dig(dict, job, "spec", "sparkConf") if isinstance(kind, SparkApplication) else {}


def _spark_pod(podset: PodSet, job: Json, conf: Json) -> Json:
    spec = dict(podset.template["spec"])
    found = (_SPARK_VOLUME.match(key.strip()) for key in conf)
    sources = {each[3]: each[2] for each in found if each and each[1] == podset.role}
    added = [{"name": name, source: _SOURCES[source]} for name, source in sources.items()]
    spec["volumes"] = [*spec.get("volumes", ()), *added]
    if dig(bool, job, "spec", podset.role, "template", "spec", "hostNetwork"):
        spec["hostNetwork"] = True  # The role's own field can't be relied on to turn it off again.
    return podset.template | {"spec": spec}


def _container(container: Json) -> Json:
    kept = {key: value for key, value in container.items() if key not in _CONTAINER_NOISE}
    return kept | {
        "image": "probe",
        "ports": [each for each in kept.get("ports") or () if each.get("hostPort")],
    }
