"""A TrainJob's runtime, with the job's own changes to it in whichever release's form they are written."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from jobkinds.gang import InvalidJob, Json
from jobkinds.jobset import spec as jobset
from jobkinds.limits import MAX_ROLES
from jobkinds.merging import merged
from jobkinds.pods import containers_of
from jobkinds.podshape import METADATA, Fields
from jobkinds.shapes import Check, Required, Shape, at_most, conform, dig, flag, short_text, shown, whole

TRAINER, NODE = "trainer", "node"
PATCH_FIELDS = ("podSpecOverrides", "podTemplateOverrides", "runtimePatches", "labels", "annotations")
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_MOST_PATCHES = 32


def _only(fields: Fields, *others: str) -> Check:
    """The runtime is its admin's, and Trainer lets a job change only these fields of it."""

    def check(value: Any, path: str) -> Json:
        checked: Json = conform(value, fields, path)
        for name in sorted(checked.keys() - fields.keys() - set(others)):
            raise InvalidJob(f"{path}.{name}", "can't be changed by a TrainJob", "set it in the runtime")
        return checked

    return check


_CONTAINERS: Shape = [_only({"name": Required(short_text)}, "env", "volumeMounts", "securityContext")]
_POD_CHANGES: Fields = {"containers": _CONTAINERS, "initContainers": _CONTAINERS}
_POD_FIELDS = (
    *("serviceAccountName", "volumes", "imagePullSecrets", "securityContext", "nodeSelector", "affinity"),
    *("tolerations", "schedulingGates", "terminationGracePeriodSeconds"),
)
_POD_TEMPLATE: Fields = {"metadata": METADATA, "spec": _only(_POD_CHANGES, *_POD_FIELDS)}
_JOB_TEMPLATE = _only({"metadata": METADATA, "spec": _only({"template": _only(_POD_TEMPLATE)})})
_ROLES = at_most(MAX_ROLES, [_only({"name": Required(short_text), "template": _JOB_TEMPLATE})])
_JOBSET = _only({"metadata": METADATA, "spec": _only({"replicatedJobs": _ROLES})})
_TARGETS: Fields = {"targetJobs": Required(at_most(MAX_ROLES, [{"name": Required(short_text)}]))}
PATCHES: Fields = {
    "podSpecOverrides": at_most(_MOST_PATCHES, [_only(_TARGETS | _POD_CHANGES, *_POD_FIELDS)]),
    "podTemplateOverrides": at_most(_MOST_PATCHES, [_only(_TARGETS | _POD_TEMPLATE)]),
    "runtimePatches": at_most(_MOST_PATCHES, [{"trainingRuntimeSpec": _only({"template": _JOBSET})}]),
    **METADATA,
}
_RUNTIME: Fields = {
    "mlPolicy": {"numNodes": whole(), "mpi": {"runLauncherAsNode": flag}, "torch": {}},
    "template": Required({"metadata": METADATA, "spec": Required(jobset.SHAPE)}),
}


class Runtime:
    """A runtime's `spec`, which is a copy, with one conformed TrainJob's patches and resources in it."""

    def __init__(self, manifest: Json, job_spec: Json) -> None:
        self.path = f"the runtime {dig(str, manifest, 'metadata', 'name')}'s spec"
        self.spec: Json = conform(manifest.get("spec"), _RUNTIME, self.path)
        self._job, self._trainer = job_spec, job_spec.get("trainer", {})
        for field, patch in _patches(job_spec):
            self._apply(field, patch)
        self.spec = conform(self.spec, _RUNTIME, self.path)
        for container in self.node_containers(self.spec["template"]):
            if given := self._trainer.get("resourcesPerNode"):
                container["resources"] = _with_resources(container.get("resources", {}), given)

    def node_containers(self, template: Json) -> list[Json]:
        """Those that get `resourcesPerNode` and the trainer's variables."""
        as_node = dig(bool, self.spec, "mlPolicy", "mpi", "runLauncherAsNode")
        roles = (r for r in _roles(template) if _step(r) == TRAINER or (as_node and r["name"] == NODE))
        return [each for role in roles for each in _named(role, NODE)]

    def jobset(self) -> Json:
        """The JobSet that Trainer will make, as far as it bears on the pods' room and references."""
        template: Json = deepcopy(self.spec["template"])
        for role in _roles(template):
            pods = self._pod_count(role)
            role["template"]["spec"] |= {"parallelism": pods, "completions": pods}
            if step := _step(role):
                role["replicas"] = 1
                self._configure(role, step)
        for container in self.node_containers(template):
            container["env"] = merged(container.get("env"), self._trainer.get("env", []), "env")
        return conform(template, {"spec": jobset.SHAPE}, f"{self.path}.template")  # type: ignore[no-any-return]

    def _apply(self, field: str, patch: Json) -> None:
        template = self.spec["template"]
        template["metadata"] = merged(template.get("metadata"), patch.get("metadata", {}))
        roles = {role["name"]: role for role in _roles(template)}
        for change in dig(list, patch, "spec", "replicatedJobs"):
            if (role := roles.get(change["name"])) is None:
                problem = f"names the role {shown(change['name'])}, which its runtime lacks"
                raise InvalidJob(field, problem, f"use one of {', '.join(roles)}")
            known = {each["name"] for each in containers_of(_pod(role))}
            for name in sorted({each["name"] for each in containers_of(_pod(change))} - known):
                problem = f"names the container {shown(name)}, which the role {role['name']} lacks"
                raise InvalidJob(field, problem, f"use one of {', '.join(sorted(known))}")
            role["template"] = merged(role["template"], change.get("template", {}))

    def _pod_count(self, role: Json) -> int:
        policy, count = self.spec.get("mlPolicy"), role["template"]["spec"].get("parallelism", 1)
        if policy is not None and _step(role) == TRAINER:
            count = policy.get("numNodes", 1)
        nodes, mpi = self._trainer.get("numNodes"), (policy or {}).get("mpi")
        if nodes is None or not (_step(role) == TRAINER if mpi is None else role["name"] == NODE):
            return int(count)
        return int(max(nodes - 1, 1) if mpi and mpi.get("runLauncherAsNode") else nodes)

    def _configure(self, role: Json, step: str) -> None:
        if step == TRAINER:
            for container in _named(role, NODE):
                container |= {
                    key: self._trainer[key] for key in ("image", "command", "args") if key in self._trainer
                }
            return
        given = dig(dict, self._job, "initializer", step.removesuffix("-initializer"))
        for container in _named(role, step):
            container["env"] = merged(container.get("env"), given.get("env", []), "env")
            if "secretRef" in given:
                container.setdefault("envFrom", []).append({"secretRef": given["secretRef"]})


def _patches(spec: Json) -> Iterator[tuple[str, Json]]:
    """Each change with its field, as a patch of the JobSet."""
    yield "spec.labels", {"metadata": {part: spec[part] for part in METADATA if part in spec}}
    for field in ("podSpecOverrides", "podTemplateOverrides"):
        for index, override in enumerate(spec.get(field, ())):
            change = {key: value for key, value in override.items() if key != "targetJobs"}
            template = {"spec": {"template": {"spec": change} if field == "podSpecOverrides" else change}}
            roles = [{"name": each["name"], "template": template} for each in override["targetJobs"]]
            yield f"spec.{field}[{index}]", {"spec": {"replicatedJobs": roles}}
    for index, patch in enumerate(spec.get("runtimePatches", ())):
        yield f"spec.runtimePatches[{index}]", dig(dict, patch, "trainingRuntimeSpec", "template")


def _with_resources(own: Json, given: Json) -> Json:
    """Merged by key, as from Trainer 2.3. A device's request follows the limit that the job gives."""
    result: Json = merged(own, given)
    for name in given.get("limits", {}).keys() - given.get("requests", {}).keys():
        if "/" in name and name in result.get("requests", {}):
            result["requests"] = result["requests"] | {name: given["limits"][name]}
    return result


def _roles(template: Json) -> list[Json]:
    return dig(list, template, "spec", "replicatedJobs")


def _step(role: Json) -> str:
    step = dig(str, role, "template", "metadata", "labels", _STEP)
    return step if step in (TRAINER, "dataset-initializer", "model-initializer") else ""


def _pod(role: Json) -> Json:
    return dig(dict, role, "template", "spec", "template", "spec")


def _named(role: Json, name: str) -> list[Json]:
    return [each for each in _pod(role)["containers"] if each["name"] == name]
