"""Kubernetes' own Job."""

import re

from jobkinds.conditions import condition, conditions_of, dated, start_time, true_conditions, without_empty
from jobkinds.copying import as_copy, drop, stamp_template
from jobkinds.gang import Gang, Json
from jobkinds.inputs import NO_INPUTS, Inputs
from jobkinds.kind import JobKind, Outcome, Reference, Stamp, State
from jobkinds.podshape import Fields, pod_template
from jobkinds.references import references_of
from jobkinds.shapes import Required, dig, flag, one_of, whole
from jobkinds.sizing import assemble, check_name, job_name, podset, read_job

ROLE = "pod"

_SHAPE: Fields = {
    "template": Required(pod_template),
    "parallelism": whole(),
    "completions": whole(),
    "completionMode": one_of("NonIndexed", "Indexed"),
    "activeDeadlineSeconds": whole(),
    "manualSelector": flag,
    "suspend": flag,
}
_NAME_LABELS = ("batch.kubernetes.io/job-name", "job-name")
_GENERATED_LABELS = (*_NAME_LABELS, "batch.kubernetes.io/controller-uid", "controller-uid")
# The first of each pair is set when the result is certain, and the second once the last pod has stopped.
_ENDINGS = {State.SUCCEEDED: ("SuccessCriteriaMet", "Complete"), State.FAILED: ("FailureTarget", "Failed")}


class BatchJob(JobKind):
    """A batch/v1 Job: one role, whose pods the Job controller replaces as they finish."""

    group = "batch"
    version = "v1"
    kind = "Job"
    plural = "jobs"
    suspend_path = ("spec", "suspend")
    index_label = "batch.kubernetes.io/job-completion-index"
    built_in = True

    def gang(self, job: Json, inputs: Inputs = NO_INPUTS) -> Gang:
        job = read_job(job, _SHAPE)
        self.drop_generated(job)
        spec = job["spec"]
        parallelism = spec.get("parallelism", 1)
        completions = spec.get("completions", parallelism)
        indexed = spec.get("completionMode") == "Indexed"
        check_name(job, [f"-{completions - 1}"] if indexed else [], of_service=False)
        labels = {} if spec.get("manualSelector") else dict.fromkeys(_NAME_LABELS, job_name(job))
        pods = podset(ROLE, "spec.template", min(parallelism, completions), spec["template"], labels)
        count_path = "spec.completions" if completions < parallelism else "spec.parallelism"
        deadline, sequential = spec.get("activeDeadlineSeconds"), completions > parallelism
        return assemble(job, [pods], count_path, deadline_seconds=deadline, sequential=sequential)

    def references(self, job: Json, gang: Gang) -> frozenset[Reference]:
        return references_of(gang)

    def member_copy(self, job: Json, stamp: Stamp) -> Json:
        job = read_job(job, _SHAPE)
        self.drop_generated(job)
        drop(job["spec"], "suspend", "managedBy", "ttlSecondsAfterFinished")
        stamp_template(job["spec"]["template"], stamp, ROLE)
        return as_copy(self, job, stamp)

    def outcome(self, job: Json) -> Outcome:
        state, said = _state(dig(dict, job, "status"))
        return Outcome(
            state,
            dig(str, said, "message"),
            expired=said.get("reason") == "DeadlineExceeded",
            cleans_up=True,
            hides_crash=dig(str, job, "spec", "template", "spec", "restartPolicy") == "OnFailure",
            pods_left=_pods_left(job),
            blames_pod=_finished(dig(dict, job, "status"), "failed") > 0,
        )

    def mirror(self, job: Json, copy_status: Json | None, verdict: Outcome, now: str) -> Json:
        """The API server refuses a status that goes backwards, so counts and times span all the attempts."""
        previous, ended = dig(dict, job, "status"), verdict.state.terminal
        if self.outcome(job).state.terminal:
            return previous
        start = start_time(previous, copy_status, verdict, now)
        live = None if ended else copy_status
        active = dig(int, live, "active")
        status = {
            "conditions": dated(_conditions(previous, copy_status, verdict), previous, now, "lastProbeTime"),
            "startTime": start,
            "active": active,
            "succeeded": max(dig(int, previous, "succeeded"), _finished(copy_status, "succeeded")),
            "failed": max(dig(int, previous, "failed"), _finished(copy_status, "failed")),
            **_indexes(job, copy_status or previous),
        }
        if verdict.state is State.SUCCEEDED:
            status["completionTime"] = max(dig(str, copy_status, "completionTime") or now, start)
        ready, terminating = min(dig(int, live, "ready"), active), dig(int, live, "terminating")
        if not (previous or any(status.values())):
            return previous  # A job that only waits costs no write.
        return {**without_empty(status), "ready": ready, "terminating": terminating}

    def drop_generated(self, job: Json) -> None:
        if not dig(bool, job, "spec", "manualSelector"):
            drop(dig(dict, job, "spec"), "selector")
            drop(dig(dict, job, "spec", "template", "metadata", "labels"), *_GENERATED_LABELS)
            drop(dig(dict, job, "metadata", "labels"), *_GENERATED_LABELS)


def _state(status: Json) -> tuple[State, Json]:
    """The Job's state, with the condition that says so, if any."""
    for state in _ENDINGS:
        if said := _ending(status, state):
            return state, said
    if suspended := true_conditions(status).get("Suspended"):
        return State.SUSPENDED, suspended
    begun = dig(int, status, "ready") or dig(int, status, "succeeded")
    return State.RUNNING if begun else State.PENDING, {}


def _ending(status: Json | None, state: State) -> Json:
    certain, final = _ENDINGS[state]
    holding = true_conditions(status)
    return holding.get(final) or holding.get(certain) or {}


def _conditions(previous: Json, copy_status: Json | None, verdict: Outcome) -> list[Json]:
    conditions = []
    if verdict.state is State.SUSPENDED:
        conditions.append(condition("Suspended", True, "JobSuspended", verdict.message))
    elif "Suspended" in conditions_of(previous):
        conditions.append(condition("Suspended", False, "JobResumed", ""))
    if verdict.state.terminal:
        said = _ending(copy_status, verdict.state)
        usual = "CompletionsReached" if verdict.state is State.SUCCEEDED else "DispatchFailed"
        reason = dig(str, said, "reason") or ("DeadlineExceeded" if verdict.expired else usual)
        message = verdict.message or dig(str, said, "message")
        conditions += [condition(name, True, reason, message) for name in _ENDINGS[verdict.state]]
    return conditions


def _pods_left(job: Json) -> int | None:
    status = dig(dict, job, "status")
    succeeded = dig(int, status, "succeeded")
    if not (completions := dig(int, job, "spec", "completions")):
        return 0 if succeeded else None  # A work queue gets no new pod once one has succeeded.
    spans = re.findall(r"(\d{1,10})(?:-(\d{1,10}))?", dig(str, status, "failedIndexes"))
    given_up = sum(int(last or first) - int(first) + 1 for first, last in spans)
    return max(0, completions - succeeded - given_up)


def _finished(status: Json | None, result: str) -> int:
    return dig(int, status, result) + len(dig(list, status, "uncountedTerminatedPods", result))


def _indexes(job: Json, status: Json) -> Json:
    """The status's index lists, unless the hub's Job has shrunk below them and would refuse them."""
    indexes = {name: dig(str, status, name) for name in ("completedIndexes", "failedIndexes")}
    highest = max(map(int, re.findall(r"\d{1,19}", ",".join(indexes.values()))), default=0)
    return indexes if highest < dig(int, job, "spec", "completions") else {}
