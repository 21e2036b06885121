"""The Spark operator's SparkApplication."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from jobkinds import ignored
from jobkinds.conditions import without_empty
from jobkinds.copying import as_copy, drop
from jobkinds.gang import Gang, Json, PodSet
from jobkinds.inputs import NO_INPUTS, Inputs
from jobkinds.kind import JobKind, LivePod, Outcome, Reference, Stamp, State
from jobkinds.references import references_of, volume_references
from jobkinds.shapes import dig
from jobkinds.sizing import assemble, check_name, podset
from jobkinds.spark.application import DRIVER, EXECUTOR, Application
from jobkinds.spark.arithmetic import executors
from jobkinds.spark.pods import on_demand_classes, operator_labels, pod_of
from jobkinds.spark.security import accounts_named, check_conf, widest_pod
from jobkinds.spark.stamping import stamp_role

_STATES = {
    "RUNNING": State.RUNNING,
    "SUCCEEDING": State.RUNNING,
    "FAILING": State.RUNNING,
    "SUSPENDING": State.SUSPENDED,
    "SUSPENDED": State.SUSPENDED,
    "COMPLETED": State.SUCCEEDED,
    "FAILED": State.FAILED,
}
_SPELLINGS = {
    State.RUNNING: "RUNNING",
    State.SUSPENDED: "SUSPENDED",
    State.SUCCEEDED: "COMPLETED",
    State.FAILED: "FAILED",
}
_EXCEPTION = re.compile(r'^(?:Exception in thread "main"|Caused by:) (.+)', re.MULTILINE)
_LONGEST_OUTPUT = 100_000
_NAMED_IN_CONF = {
    "spark.kubernetes.hadoop.configMapName": "ConfigMap",
    "spark.kubernetes.kerberos.krb5.configMapName": "ConfigMap",
    "spark.kubernetes.kerberos.tokenSecret.name": "Secret",
}


class SparkApplication(JobKind):
    """A driver, which the operator creates, and executors, which the driver creates once it runs."""

    group = "sparkoperator.k8s.io"
    version = "v1beta2"
    kind = "SparkApplication"
    plural = "sparkapplications"
    short_names = ("sparkapp",)
    suspend_path = ("spec", "suspend")
    ttl_path = ("spec", "timeToLiveSeconds")
    index_label = "spark-exec-id"
    job_name_label = "sparkoperator.k8s.io/app-name"
    pod_creator = DRIVER

    def gang(self, job: Json, inputs: Inputs = NO_INPUTS) -> Gang:
        app = Application(job)
        check_name(app.job)
        count, count_path, dynamic = executors(app)
        driver = _podset(app, DRIVER, 1, leader=True)
        executor = _podset(app, EXECUTOR, count, min_count=0, follows=True, elastic=dynamic)
        priority = app.spec.get("batchSchedulerOptions", {}).get("priorityClassName")
        ungated = app.why_no_template()
        return assemble(app.job, [driver, executor], count_path, priority_class=priority, ungated=ungated)

    def references(self, job: Json, gang: Gang) -> frozenset[Reference]:
        app = Application(job)
        in_conf = [Reference(kind, app.conf.get(key, "")) for key, kind in _NAMED_IN_CONF.items()]
        # A volume that no role mounts reaches no pod, so a member can do without its source.
        declared = [use for volume in app.spec.get("volumes", ()) for use in volume_references(volume)]
        declared += [Reference("ServiceAccount", name) for name in accounts_named(job)]
        return references_of(gang, [*in_conf, *(replace(use, optional=True) for use in declared)])

    def member_copy(self, job: Json, stamp: Stamp) -> Json:
        app = Application(job)
        drop(app.spec, "suspend", "timeToLiveSeconds")
        for role in (DRIVER, EXECUTOR):
            stamp_role(app, role, stamp)
        return as_copy(self, app.job, stamp)

    def outcome(self, job: Json) -> Outcome:
        said = dig(dict, job, "status", "applicationState")
        # To run an application again, the operator first deletes its driver.
        reruns = dig(str, job, "spec", "restartPolicy", "type") in ("OnFailure", "Always")
        state = _STATES.get(dig(str, said, "state"), State.PENDING)
        message = dig(str, said, "errorMessage")
        no_driver = "spark-submit" in message or not dig(str, job, "status", "driverInfo", "podName")
        hides_crash = reruns or (state is State.FAILED and no_driver)
        blames_pod = state is State.FAILED and not no_driver
        return Outcome(state, _cause(message), cleans_up=True, hides_crash=hides_crash, blames_pod=blames_pod)

    def mirror(self, job: Json, copy_status: Json | None, verdict: Outcome, now: str) -> Json:
        previous, ended = dig(dict, job, "status"), verdict.state.terminal
        if ended and self.outcome(job).state is verdict.state:
            return previous
        # The operator writes no conditions, so any on the hub's job are somebody else's.
        status = without_empty({"conditions": previous.get("conditions"), **(copy_status or previous)})
        if not copy_status:
            drop(status, "driverInfo", "executorState")
        elif ended:
            status = self.without_gone_pods(status, ())
        end = status.pop("terminationTime", now)
        state = {"state": _SPELLINGS.get(verdict.state) or _waiting_state(previous, copy_status)}
        if verdict.state is State.FAILED:
            said = dig(str, copy_status, "applicationState", "errorMessage")
            state |= without_empty({"errorMessage": verdict.message or said})
        if ended:
            status["terminationTime"] = end
        return {"driverInfo": {}, **status, "applicationState": state}

    def without_gone_pods(self, status: Json, pods: Sequence[LivePod]) -> Json:
        """UNKNOWN is the operator's own word for an executor that went without a result."""
        live = {pod.name for pod in pods}
        executors = {
            name: "UNKNOWN" if state in ("PENDING", "RUNNING") and name not in live else state
            for name, state in dig(dict, status, "executorState").items()
        }
        return status | without_empty({"executorState": executors})

    def marked_stale(self, status: Json, since: str, message: str) -> Json:
        """The operator's schema has no conditions."""
        return status | {
            "applicationState": dig(dict, status, "applicationState") | {"errorMessage": message}
        }

    def ignored_fields(self, job: Json, gang: Gang) -> Iterable[ignored.IgnoredField]:
        return ignored.group_priority(job, gang, "spec", "batchSchedulerOptions", "priorityClassName")

    def image_holders(self, job: Json) -> list[Json]:
        return [dig(dict, job, "spec", *role) for role in ((), (DRIVER,), (EXECUTOR,))]

    def check_security(self, job: Json, level: str | None) -> None:
        check_conf(job, level)

    def security_template(self, job: Json, podset: PodSet) -> tuple[str, Json]:
        return f"spec.{podset.role}", widest_pod(job, podset)

    def service_accounts(self, job: Json, gang: Gang) -> frozenset[str]:
        """Never empty, since a driver always creates pods."""
        return super().service_accounts(job, gang) | accounts_named(job) | {"default"}


def _podset(app: Application, role: str, count: int, **traits: Any) -> PodSet:
    template, labels, classes = pod_of(app, role), operator_labels(app, role), on_demand_classes(app, role)
    return podset(role, f"spec.{role}", count, template, labels, claim_classes=classes, **traits)


def _cause(message: str) -> str:
    """A failed spark-submit's whole output is quoted, and Java's warnings come before its exception."""
    first, _, output = message.partition("\n")
    thrown = _EXCEPTION.findall(output[:_LONGEST_OUTPUT]) if "spark-submit" in first else []
    return f"spark-submit failed: {thrown[-1]}" if thrown else message


def _waiting_state(previous: Json, copy_status: Json | None) -> str:
    """The state of an application that waits. Clients give up on FAILING or UNKNOWN, so it is neither."""
    if dig(str, copy_status, "applicationState", "state") in ("SUBMITTED", "RUNNING"):
        return "SUBMITTED"
    has_run = dig(str, previous, "applicationState", "state") in ("SUBMITTED", "RUNNING", "PENDING_RERUN")
    return "PENDING_RERUN" if has_run else ""
