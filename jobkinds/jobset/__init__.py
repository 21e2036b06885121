"""JobSet: roles that are each a number of batch Jobs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from jobkinds import ignored
from jobkinds.conditions import without_empty
from jobkinds.copying import as_copy
from jobkinds.gang import Gang, Json, PodSet
from jobkinds.inputs import NO_INPUTS, Inputs
from jobkinds.jobset.spec import LABEL, PODS_A_JOB, SHAPE, gang_of, ignored_in, stamp_jobs
from jobkinds.jobset.status import JobLimits, StatusForm
from jobkinds.kind import JobKind, LivePod, Outcome, Reference, Stamp, State
from jobkinds.references import references_of
from jobkinds.shapes import dig, optional_int
from jobkinds.sizing import read_job


class ReplicatedJobsKind(JobKind):
    """A kind whose pods JobSet's controller makes."""

    suspend_path = ("spec", "suspend")
    index_label = "batch.kubernetes.io/job-completion-index"
    job_name_label = LABEL + "jobset-name"
    restart_label = LABEL + "restart-attempt"
    once_distributed = True
    form: StatusForm

    def references(self, job: Json, gang: Gang) -> frozenset[Reference]:
        return references_of(gang)

    def without_gone_pods(self, status: Json, pods: Sequence[LivePod]) -> Json:
        return self.form.without_gone_pods(status, pods)

    def pod_index(self, labels: Mapping[str, str]) -> int | None:
        """A role's pods are numbered through all of its Jobs."""
        within = super().pod_index(labels)
        job, size = (labels.get(name, "")[:9] for name in (LABEL + "job-index", PODS_A_JOB))
        known = within is not None and job.isdecimal() and size.isdecimal()
        return int(job) * int(size) + (within or 0) if known else None


class JobSet(ReplicatedJobsKind):
    group = "jobset.x-k8s.io"
    version = "v1alpha2"
    kind = "JobSet"
    plural = "jobsets"
    ttl_path = ("spec", "ttlSecondsAfterFinished")
    form = StatusForm("replicatedJobsStatus", "Completed", "SuspendedJobs", "ResumeJobs")

    def gang(self, job: Json, inputs: Inputs = NO_INPUTS) -> Gang:
        job = read_job(job, SHAPE)
        return gang_of(job, job, "spec")

    def member_copy(self, job: Json, stamp: Stamp) -> Json:
        job = read_job(job, SHAPE)
        stamp_jobs(job["spec"], stamp)
        return as_copy(self, job, stamp)

    def outcome(self, job: Json) -> Outcome:
        status = dig(dict, job, "status")
        outcome = self.form.outcome(status, JobLimits.of(dig(dict, job, "spec")))
        counted = dig(int, status, "restartsCountTowardsMax")
        return replace(outcome, restarts=counted) if optional_int(status, "restarts") else outcome

    def mirror(self, job: Json, copy_status: Json | None, verdict: Outcome, now: str) -> Json:
        previous = dig(dict, job, "status")
        if verdict.state.terminal and self.outcome(job).state is verdict.state:
            return previous
        restarts = dict.fromkeys(("restarts", "restartsCountTowardsMax"), verdict.restarts)
        terminal = {State.SUCCEEDED: "Completed", State.FAILED: "Failed"}.get(verdict.state)
        status = self.form.mirror(previous, copy_status, verdict, now)
        return status | without_empty(restarts | {"terminalState": terminal})

    def ignored_fields(self, job: Json, gang: Gang) -> Iterable[ignored.IgnoredField]:
        return [*ignored.other_manager(job, "spec", "managedBy"), *ignored_in(job["spec"], "spec")]

    def security_template(self, job: Json, podset: PodSet) -> tuple[str, Json]:
        index = [role["name"] for role in job["spec"]["replicatedJobs"]].index(podset.role)
        return f"spec.replicatedJobs[{index}].template.spec.template", podset.template
