"""Checks a SparkApplication, and looks up its settings."""

import re
from typing import NamedTuple

from jobkinds import podshape
from jobkinds.gang import InvalidJob, Json
from jobkinds.podshape import Fields
from jobkinds.shapes import Required, flag, invalid, map_of, short_text, shown, text, text_map, whole
from jobkinds.sizing import read_job

DRIVER = "driver"
EXECUTOR = "executor"

_NAMED: Fields = {"name": Required(short_text)}
_ROLE: Fields = {
    **podshape.METADATA,
    **podshape.ENVIRONMENT,
    **dict.fromkeys(("coreRequest", "coreLimit", "memory", "memoryLimit", "memoryOverhead"), text),
    **dict.fromkeys(("image", "serviceAccount", "schedulerName", "priorityClassName"), short_text),
    **{name: [_NAMED] for name in ("configMaps", "secrets", "volumeMounts")},
    "cores": whole(1),
    "instances": whole(),
    "gpu": {"name": Required(short_text), "quantity": Required(whole())},
    "envVars": text_map,
    "envSecretKeyRefs": map_of({**_NAMED, "key": Required(text)}),
    "nodeSelector": podshape.MATCH_LABELS,
    "affinity": podshape.AFFINITY,
    "tolerations": podshape.TOLERATIONS,
    "sidecars": podshape.CONTAINERS,
    "initContainers": podshape.CONTAINERS,
    "ports": [podshape.PORT],
    "hostNetwork": flag,
    "podSecurityContext": {},
    "securityContext": {},
    "terminationGracePeriodSeconds": whole(),
    "template": {"metadata": podshape.METADATA, "spec": podshape.POD_SPEC},
}
_SHAPE: Fields = {
    DRIVER: _ROLE,
    EXECUTOR: _ROLE,
    **dict.fromkeys(("mode", "sparkVersion", "mainApplicationFile", "image", "memoryOverheadFactor"), text),
    **dict.fromkeys(("sparkConfigMap", "hadoopConfigMap", "batchScheduler"), short_text),
    **dict.fromkeys(("sparkConf", "hadoopConf"), text_map),
    "nodeSelector": podshape.MATCH_LABELS,
    "arguments": [text],
    "imagePullSecrets": [text],
    "volumes": podshape.VOLUMES,
    "suspend": flag,
    "batchSchedulerOptions": {"priorityClassName": short_text},
    "dynamicAllocation": {
        "enabled": flag,
        **dict.fromkeys(("initialExecutors", "minExecutors", "maxExecutors"), whole()),
    },
}


class Setting(NamedTuple):
    value: str
    path: str

    def invalid(self, problem: str, remedy: str) -> InvalidJob:
        return invalid(self.path, self.value, f"{shown(self.value)} {problem}", remedy)


class Application:
    """A checked copy of the manifest. A setting may be a typed field or a key of `sparkConf`."""

    def __init__(self, job: Json) -> None:
        self.job = read_job(job, _SHAPE)
        self.spec: Json = self.job["spec"]
        self.conf: dict[str, str] = self.spec.get("sparkConf", {})
        for role in (DRIVER, EXECUTOR):
            self.spec.setdefault(role, {})
        major = re.match(r"v?(\d{1,3})(\.|$)", self.spec.get("sparkVersion", ""))
        self.major_version = int(major[1]) if major else 0
        self._check()

    def typed(self, *path: str) -> Setting | None:
        holder = self.spec
        for name in path[:-1]:
            holder = holder.get(name, {})
        value = str(holder.get(path[-1], "")).strip()
        return Setting(value, ".".join(("spec", *path))) if value else None

    def configured(self, key: str) -> Setting | None:
        value = self.conf.get(key, "").strip()
        return Setting(value, f"spec.sparkConf[{key}]") if value else None

    def setting(self, role: str, field: str, key: str) -> Setting | None:
        """A role's typed field, which overrides the key of `sparkConf` that means the same."""
        return self.typed(role, field) or self.configured(key)

    def enabled(self, key: str) -> bool:
        return self.conf.get(key, "").strip().lower() == "true"

    def under(self, prefix: str) -> dict[str, str]:
        """The part of `sparkConf` whose keys have this prefix, without it."""
        return {key.removeprefix(prefix): value for key, value in self.conf.items() if key.startswith(prefix)}

    def why_no_template(self) -> str | None:
        """Why the pods can't be gated, if so. A gate can reach them only through a role's `template`."""
        if not self.major_version:
            return "spec.sparkVersion names no version, and only Spark 3.0 or later can gate its pods"
        if self.major_version < 3:
            return "Spark before 3.0 has no pod templates, so its pods can't be gated"
        for role in (DRIVER, EXECUTOR):
            if "template" not in self.spec[role] and f"spark.kubernetes.{role}.podTemplateFile" in self.conf:
                return f"the {role}'s pod template is a file, to which no gate can be added"
        return None

    def _check(self) -> None:
        if (mode := self.typed("mode")) and mode.value != "cluster":
            raise mode.invalid("can't be dispatched, as only cluster mode has a driver pod", "use 'cluster'")
        for role in (DRIVER, EXECUTOR):
            if self.spec.get("nodeSelector") and self.spec[role].get("nodeSelector"):
                problem = f"is set together with spec.{role}.nodeSelector, which the operator refuses"
                remedy = "move its labels into each role's nodeSelector"
                raise InvalidJob("spec.nodeSelector", problem, remedy)
            if self.major_version in (1, 2) and "template" in self.spec[role]:
                remedy = "raise spec.sparkVersion, or use the role's own fields"
                raise InvalidJob(f"spec.{role}.template", "needs Spark 3.0 or later", remedy)
