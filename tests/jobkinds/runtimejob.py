"""A kind of job that only the tests have. Like a TrainJob, it takes its pods' template from a runtime.

`python -m tests.jobkinds.runtimejob ARGUMENTS` is `dispatcher` with this kind registered.
"""

from dispatcher.cli import main
from jobkinds import KINDS
from jobkinds.copying import as_copy, drop, stamp_template
from jobkinds.inputs import InputRef, InputType
from jobkinds.kind import JobKind, Outcome, State
from jobkinds.podshape import pod_template
from jobkinds.references import references_of
from jobkinds.shapes import Required, conform, dig, flag, short_text, whole
from jobkinds.sizing import assemble, job_name, podset, read_job

RUNTIME = InputType("example.com", "v1", "runtimes", "Runtime")
CLUSTER_RUNTIME = InputType("example.com", "v1", "clusterruntimes", "ClusterRuntime", namespaced=False)
_SHAPE = {"runtime": Required(short_text), "clusterWide": flag, "nodes": Required(whole()), "suspend": flag}


class RuntimeJob(JobKind):
    group = "example.com"
    version = "v1"
    kind = "RuntimeJob"
    plural = "runtimejobs"
    short_names = ("rj",)
    suspend_path = ("spec", "suspend")
    index_label = "example.com/index"
    job_name_label = "example.com/job-name"
    input_types = (RUNTIME, CLUSTER_RUNTIME)

    def inputs(self, job):
        spec = read_job(job, _SHAPE)["spec"]
        return {
            "spec.runtime": InputRef(CLUSTER_RUNTIME if spec.get("clusterWide") else RUNTIME, spec["runtime"])
        }

    def gang(self, job, inputs):
        job = read_job(job, _SHAPE)
        template = conform(inputs["spec.runtime"].get("spec"), pod_template, "the runtime's spec")
        labels = {self.job_name_label: job_name(job)}
        return assemble(
            job, [podset("node", "spec.runtime", job["spec"]["nodes"], template, labels)], "spec.nodes"
        )

    def references(self, job, gang):
        return references_of(gang)

    def member_copy(self, job, stamp):
        job = read_job(job, _SHAPE)
        drop(job["spec"], "suspend")
        stamp_template(job["spec"].setdefault("podPatch", {"spec": {}}), stamp, "node")
        return as_copy(self, job, stamp)

    def outcome(self, job):
        return Outcome(State(dig(str, job, "status", "state") or State.PENDING))

    def mirror(self, job, copy_status, verdict, now):
        return {"state": verdict.state.value}


if __name__ == "__main__":
    KINDS.register(RuntimeJob())
    main()
