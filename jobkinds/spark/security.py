"""The ways in which Spark's settings reach past its pods' templates, which Pod Security must know of."""

import re
from collections.abc import Iterator

from jobkinds.gang import InvalidJob, Json, PodSet
from jobkinds.shapes import dig
from jobkinds.spark.application import DRIVER, EXECUTOR

# The operator runs spark-submit in its own pod, with its own rights, and these settings direct it.
_STEERS_THE_OPERATOR = re.compile(
    r"spark\.(master|submit\.deployMode|kerberos\.keytab|yarn\.keytab)$"
    r"|spark\.kubernetes\.(context|driver\.master|file\.upload\.path|kerberos\.krb5\.path)$"
    r"|spark\.kubernetes\.(driver|executor)\.(podTemplateFile|pod\.featureSteps)$"
    r"|spark\.kubernetes\.authenticate\.(?!(driver|executor)\.serviceAccountName$)"
    r"|.*="
)
_VOLUME = re.compile(r"spark\.kubernetes\.(driver|executor)\.volumes\.(hostPath|nfs)\.([^.]+)\.")
_SOURCES = {"hostPath": {"path": "/probe"}, "nfs": {"server": "probe", "path": "/probe"}}


def check_conf(job: Json, level: str | None) -> None:
    namespace = job["metadata"]["namespace"]
    for key, value in _conf(job).items():
        field = f"spec.sparkConf[{key[:100]}]"
        if key.strip() == "spark.kubernetes.namespace" and value != namespace:
            raise InvalidJob(field, f"would run its pods outside {namespace}", "remove it")
        if level and _STEERS_THE_OPERATOR.match(key.strip()):
            problem = f"uses the Spark operator's own files or rights, which the level {level} rules out"
            raise InvalidJob(field, problem, "remove it, and use the SparkApplication's own fields")


def widest_pod(job: Json, podset: PodSet) -> Json:
    """The role's template, with the host's volumes and network that any setting could add."""
    spec = dict(podset.template["spec"])
    found = (_VOLUME.match(key.strip()) for key in _conf(job))
    sources = {each[3]: each[2] for each in found if each and each[1] == podset.role}
    added = [{"name": name, source: _SOURCES[source]} for name, source in sources.items()]
    spec["volumes"] = [*spec.get("volumes", ()), *added]
    if dig(bool, job, "spec", podset.role, "template", "spec", "hostNetwork"):
        spec["hostNetwork"] = True  # The role's own field can't be relied on to turn it off again.
    return podset.template | {"spec": spec}


def accounts_named(job: Json) -> set[str]:
    """Every ServiceAccount that a setting names, since the versions on a member decide which one wins."""
    return {str(name).strip() for role in (DRIVER, EXECUTOR) for name in _account_settings(job, role) if name}


def _account_settings(job: Json, role: str) -> Iterator[object]:
    own, pod = dig(dict, job, "spec", role), dig(dict, job, "spec", role, "template", "spec")
    key = f"spark.kubernetes.authenticate.{role}.serviceAccountName"
    yield from (own.get("serviceAccount"), pod.get("serviceAccountName"), pod.get("serviceAccount"))
    yield from (value for name, value in _conf(job).items() if name.strip() == key)


def _conf(job: Json) -> Json:
    return dig(dict, job, "spec", "sparkConf")
