"""Kubeflow Trainer's TrainJob: a few settings, and a runtime that holds the JobSet to run.

Each attempt gets a runtime of its own on the member, which is the hub's with the job's patches and our stamp
in it. So the member's runtimes don't matter, and neither does the form of patch that its release knows.
"""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256

from jobkinds import ignored
from jobkinds.copying import OUR_DOMAIN, as_copy, drop, marks_of_copy, without_our_marks
from jobkinds.gang import Gang, Json, PodSet
from jobkinds.inputs import NO_INPUTS, InputRef, Inputs, InputType, MissingInput
from jobkinds.jobset import ReplicatedJobsKind
from jobkinds.jobset.spec import gang_of, stamp_jobs
from jobkinds.jobset.status import JobLimits, StatusForm
from jobkinds.kind import MemberObjects, Outcome, Stamp
from jobkinds.podshape import ENVIRONMENT, Fields, container_resources
from jobkinds.shapes import Required, dig, flag, one_of, short_text, text, whole
from jobkinds.sizing import read_job
from jobkinds.trainjob.runtime import NODE, PATCH_FIELDS, PATCHES, Runtime

GROUP, VERSION = "trainer.kubeflow.org", "v1alpha1"
RUNTIME = InputType(GROUP, VERSION, "trainingruntimes", "TrainingRuntime")
CLUSTER_RUNTIME = InputType(GROUP, VERSION, "clustertrainingruntimes", "ClusterTrainingRuntime", False)
_REF = "spec.runtimeRef"
_LIMITS = tuple(f"{OUR_DOMAIN}/job-{name}" for name in JobLimits._fields)
"""Annotations of the copy, which shows nothing else of its runtime."""

_INITIALIZER: Fields = {"env": ENVIRONMENT["env"], "secretRef": {"name": short_text}, "storageUri": text}
_SHAPE: Fields = {
    "runtimeRef": Required(
        {
            "name": Required(short_text),
            "kind": one_of(CLUSTER_RUNTIME.kind, RUNTIME.kind),
            "apiGroup": one_of(GROUP),
        }
    ),
    "trainer": {
        "numNodes": whole(),
        "resourcesPerNode": container_resources,
        "image": text,
        "command": [text],
        "args": [text],
        "env": ENVIRONMENT["env"],
    },
    "initializer": {"dataset": _INITIALIZER, "model": _INITIALIZER},
    "activeDeadlineSeconds": whole(),
    "suspend": flag,
    **PATCHES,
}


class TrainJob(ReplicatedJobsKind):
    group = GROUP
    version = VERSION
    kind = "TrainJob"
    plural = "trainjobs"
    main_role = NODE
    input_types = (CLUSTER_RUNTIME, RUNTIME)
    namesake_kind = "JobSet"
    companion_types = (RUNTIME,)
    form = StatusForm("jobsStatus", "Complete", "Suspended", "Resumed")

    def inputs(self, job: Json) -> Mapping[str, InputRef]:
        ref = read_job(job, _SHAPE)["spec"]["runtimeRef"]
        return {_REF: InputRef(RUNTIME if ref.get("kind") == RUNTIME.kind else CLUSTER_RUNTIME, ref["name"])}

    def gang(self, job: Json, inputs: Inputs = NO_INPUTS) -> Gang:
        job = read_job(job, _SHAPE)
        runtime, deadline = _runtime(job, inputs), job["spec"].get("activeDeadlineSeconds") or None
        return gang_of(job, runtime.jobset(), f"{runtime.path}.template.spec", deadline)

    def member_copy(self, job: Json, stamp: Stamp) -> Json:
        job = read_job(job, _SHAPE)
        spec = job["spec"]
        # We keep the deadline ourselves, and older releases have no field for it.
        drop(spec, "suspend", "managedBy", "activeDeadlineSeconds", *PATCH_FIELDS)
        spec["runtimeRef"] = {"apiGroup": GROUP, "kind": RUNTIME.kind, "name": _runtime_name(spec, stamp)}
        for holder in (spec.get("trainer", {}), *spec.get("initializer", {}).values()):
            if dig(list, holder, "env"):
                holder["env"] = [each for each in holder["env"] if each["name"] not in stamp.env]
        return as_copy(self, job, stamp)

    def member_objects(self, job: Json, stamp: Stamp, inputs: Inputs) -> MemberObjects:
        copy, runtime = self.member_copy(job, stamp), _runtime(read_job(job, _SHAPE), inputs)
        template = runtime.spec["template"]
        without_our_marks(template["metadata"])
        stamp_jobs(template["spec"], stamp)
        _for_any_release(copy["spec"], runtime)
        limits = zip(_LIMITS, JobLimits.of(template["spec"]), strict=True)
        if known := {name: str(limit) for name, limit in limits if limit is not None}:
            copy["metadata"].setdefault("annotations", {}).update(known)
        labels = marks_of_copy(RUNTIME.kind, dig(dict, inputs[_REF], "metadata", "labels"), {})["labels"]
        metadata = {"name": copy["spec"]["runtimeRef"]["name"], "labels": labels}
        metadata |= {key: value for key, value in copy["metadata"].items() if key == "namespace"}
        own = {"apiVersion": self.api_version, "kind": RUNTIME.kind, "metadata": metadata}
        return MemberObjects(copy, (own | {"spec": runtime.spec},))

    def outcome(self, job: Json) -> Outcome:
        said = (dig(str, job, "metadata", "annotations", name)[:18] for name in _LIMITS)
        limits = JobLimits(*(int(each) if each.isdecimal() else None for each in said))
        return self.form.outcome(dig(dict, job, "status"), limits)

    def mirror(self, job: Json, copy_status: Json | None, verdict: Outcome, now: str) -> Json:
        previous = dig(dict, job, "status")
        if verdict.state.terminal and self.outcome(job).state is verdict.state:
            return previous
        progress = dig(dict, copy_status, "trainerStatus") or dig(dict, previous, "trainerStatus")
        status = self.form.mirror(previous, copy_status, verdict, now)
        return status | ({"trainerStatus": progress} if progress.get("lastUpdatedTime") else {})

    def ignored_fields(self, job: Json, gang: Gang) -> Iterable[ignored.IgnoredField]:
        return ignored.other_manager(job, "spec", "managedBy")

    def image_holders(self, job: Json) -> Iterable[Json]:
        return [dig(dict, job, "spec", "trainer")]

    def security_template(self, job: Json, podset: PodSet) -> tuple[str, Json]:
        return f"{_REF} (its role {podset.role})", podset.template


def _runtime(job: Json, inputs: Inputs) -> Runtime:
    if _REF not in inputs:
        raise MissingInput(_REF, "names a runtime that wasn't given", "give its file beside the job's")
    return Runtime(inputs[_REF], job["spec"])


def _runtime_name(spec: Json, stamp: Stamp) -> str:
    """Trainer reads a TorchTune model from the last two of the three words in its runtime's name."""
    attempt = sha256(json.dumps(dict(stamp.labels), sort_keys=True).encode()).hexdigest()[:12]
    return f"{attempt}.{spec['runtimeRef']['name'][:240]}"


def _for_any_release(spec: Json, runtime: Runtime) -> None:
    """Rewrites, in place, the settings whose form or meaning has changed between releases."""
    trainer = spec.get("trainer", {})
    # Until 2.3 these replace the runtime's, and the number of processes is worked out from them.
    if trainer.pop("resourcesPerNode", None):
        first, *others = [
            each["resources"] for each in runtime.node_containers(runtime.spec["template"])
        ] or [{}]
        trainer |= {"resourcesPerNode": first} if first and all(each == first for each in others) else {}
    # Since 2.2 it is the job's alone, and a number. Its absence means "auto" in every release.
    of_runtime = dig(dict, runtime.spec, "mlPolicy", "torch").pop("numProcPerNode", "auto")
    if (processes := trainer.pop("numProcPerNode", of_runtime)) != "auto":
        spec["trainer"] = trainer | {"numProcPerNode": processes}
