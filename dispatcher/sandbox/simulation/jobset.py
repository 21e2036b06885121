"""A simulated JobSet controller. The member's own Job controller runs the Jobs that it makes."""

from copy import deepcopy
from typing import Any

from dispatcher.kube.errors import Json
from dispatcher.sandbox.simulation.objects import deleting, holds, owned_by, set_condition
from dispatcher.sandbox.simulation.operator import Operator

LABEL = "jobset.sigs.k8s.io/"
_ROLE, _ATTEMPT = LABEL + "replicatedjob-name", LABEL + "restart-attempt"
_COUNTERS = ("ready", "succeeded", "failed", "active", "suspended")


class JobSetOperator(Operator):
    """Its children are Jobs."""

    def job_name(self, pod: Json) -> str | None:
        return pod["metadata"].get("labels", {}).get(LABEL + "jobset-name")  # type: ignore[no-any-return]

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        spec, attempt = job["spec"], str(status.setdefault("restarts", 0))
        mine = [
            each for each in pods.values() if _labels(each)[LABEL + "jobset-uid"] == job["metadata"]["uid"]
        ]
        current = [each for each in mine if _labels(each)[_ATTEMPT] == attempt]
        status["replicatedJobsStatus"] = [_counts(role["name"], current) for role in spec["replicatedJobs"]]
        if status.get("terminalState"):
            await self.delete_pods((each for each in current if not _result(each)), "Foreground")
            ended = next(each for each in status["conditions"] if each["type"] == status["terminalState"])
            await self.expire(job, ended["lastTransitionTime"], spec.get("ttlSecondsAfterFinished"))
            return
        await self.delete_pods((each for each in mine if each not in current), "Foreground")
        if failed := [each for each in current if _result(each) == "Failed"]:
            _apply_failure_policy(spec.get("failurePolicy"), failed[0], status)
        elif _has_succeeded(spec, status):
            _end(status, "Completed", "AllJobsCompleted", "jobset completed successfully")
        else:
            await self._create_jobs(job, pods, status)
            await self._suspend_or_resume(bool(spec.get("suspend")), current, status)

    async def _create_jobs(self, jobset: Json, existing: dict[str, Json], status: Json) -> None:
        spec = jobset["spec"]
        counts = {each["name"]: each for each in status["replicatedJobsStatus"]}
        sizes = {role["name"]: role.get("replicas", 1) for role in spec["replicatedJobs"]}

        def has_reached(name: str, state: str) -> bool:
            counters = ("succeeded",) if state == "Complete" else ("ready", "succeeded", "failed")
            return bool(sum(counts[name][each] for each in counters) == sizes[name])

        in_order = spec.get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
        for role in spec["replicatedJobs"]:
            if all(has_reached(each["name"], each["status"]) for each in role.get("dependsOn", ())):
                for index in range(sizes[role["name"]]):
                    if (job := _job(jobset, role, index, status["restarts"]))["metadata"][
                        "name"
                    ] not in existing:
                        await self.create_pod(job)
            if in_order and not (spec.get("suspend") or has_reached(role["name"], "Ready")):
                return

    async def _suspend_or_resume(self, suspended: bool, jobs: list[Json], status: Json) -> None:
        for job in jobs:
            if job["spec"].get("suspend", False) != suspended and not (_result(job) or deleting(job)):
                await self.patch_child(job, {"spec": {"suspend": suspended}})
        if suspended:
            set_condition(status, "Suspended", True, "SuspendedJobs", "jobset is suspended")
        elif holds(status, "Suspended"):
            set_condition(status, "Suspended", False, "ResumeJobs", "jobset is resumed")


def _job(jobset: Json, role: Json, index: int, attempt: int) -> Json:
    meta, job = jobset["metadata"], dict[str, Any](deepcopy(role["template"]))
    marks = {"jobset-name": meta["name"], "jobset-uid": meta["uid"], "replicatedjob-name": role["name"]}
    marks |= {
        "job-index": index,
        "replicatedjob-replicas": role.get("replicas", 1),
        "restart-attempt": attempt,
    }
    spec = job["spec"] = (
        {"completionMode": "Indexed"} | job["spec"] | {"suspend": bool(jobset["spec"].get("suspend"))}
    )
    for holder in (job, spec["template"]):
        for part in ("labels", "annotations"):
            own = holder.setdefault("metadata", {}).setdefault(part, {})
            own |= {LABEL + name: str(value) for name, value in marks.items()}
    spec["template"]["spec"].setdefault("restartPolicy", "OnFailure")
    if (network := jobset["spec"].get("network", {})).get("enableDNSHostnames", True):
        spec["template"]["spec"]["subdomain"] = network.get("subdomain") or meta["name"]
    where = {"name": f"{meta['name']}-{role['name']}-{index}", "namespace": meta["namespace"]}
    return job | {"metadata": job["metadata"] | where | {"ownerReferences": owned_by(jobset)}}


def _counts(role: str, jobs: list[Json]) -> Json:
    counts: Json = {"name": role, **dict.fromkeys(_COUNTERS, 0)}
    for job in (each for each in jobs if _labels(each)[_ROLE] == role):
        spec, status = job["spec"], job.get("status", {})
        if result := _result(job):
            counts["succeeded" if result == "Complete" else "failed"] += 1
            continue
        pods = min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
        counts["ready"] += status.get("succeeded", 0) + status.get("ready", 0) >= pods
        counts["active"] += status.get("active", 0) > 0
        counts["suspended"] += bool(spec.get("suspend"))
    return counts


def _has_succeeded(spec: Json, status: Json) -> bool:
    policy = spec.get("successPolicy", {})
    targets = policy.get("targetReplicatedJobs") or [role["name"] for role in spec["replicatedJobs"]]
    done = sum(each["succeeded"] for each in status["replicatedJobsStatus"] if each["name"] in targets)
    every = sum(role.get("replicas", 1) for role in spec["replicatedJobs"] if role["name"] in targets)
    return bool(done and done >= (1 if policy.get("operator") == "Any" else every))


def _apply_failure_policy(policy: Json | None, failed: Json, status: Json) -> None:
    which = f" (first failed job: {failed['metadata']['name']})"
    if policy is None:
        _end(status, "Failed", "FailedJobs", f"jobset failed due to one or more job failures{which}")
        return
    reason = next(each.get("reason") for each in failed["status"]["conditions"] if each["type"] == "Failed")
    matching = (
        rule["action"]
        for rule in policy.get("rules", ())
        if reason in (rule.get("onJobFailureReasons") or [reason])
        and _labels(failed)[_ROLE] in (rule.get("targetReplicatedJobs") or [_labels(failed)[_ROLE]])
    )
    action, counted = next(matching, "RestartJobSet"), status.get("restartsCountTowardsMax", 0)
    if action == "FailJobSet":
        _end(
            status,
            "Failed",
            "FailJobSetFailurePolicyAction",
            f"applying FailJobSet failure policy action{which}",
        )
    elif action == "RestartJobSetAndIgnoreMaxRestarts":
        status["restarts"] += 1
    elif counted >= policy.get("maxRestarts", 0):
        message = f"jobset failed due to reaching max number of restarts{which}"
        _end(status, "Failed", "ReachedMaxRestarts", message)
    else:
        status |= {"restarts": status["restarts"] + 1, "restartsCountTowardsMax": counted + 1}


def _end(status: Json, state: str, reason: str, message: str) -> None:
    set_condition(status, state, True, reason, message)
    status["terminalState"] = state


def _result(job: Json) -> str | None:
    return next((each for each in ("Complete", "Failed") if holds(job.get("status", {}), each)), None)


def _labels(obj: Json) -> Json:
    return dict(obj["metadata"]["labels"])
