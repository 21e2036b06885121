"""Volcano's job controller (release 1.15), with its webhook's defaults. Written apart from its declaration.

It has no queues, PodGroups or plug-ins, and kube-scheduler places its pods one by one under Volcano's name.
"""

import copy
from collections import Counter
from typing import NamedTuple

from dispatcher.kube.api import Api
from dispatcher.kube.errors import Json
from dispatcher.kube.resource import Resource
from dispatcher.sandbox.simulation.objects import (
    ObjectCache,
    deleting,
    exit_code,
    finished,
    key_of,
    owned_by,
    phase,
    stamp,
)
from dispatcher.sandbox.simulation.operator import Operator

_LABEL = "volcano.sh/"
_ACTIONS = {
    "RestartJob": "Restarting",
    "AbortJob": "Aborting",
    "TerminateJob": "Terminating",
    "CompleteJob": "Completing",
}
_ONCE_STOPPED = {"Aborting": "Aborted", "Terminating": "Terminated", "Completing": "Completed"}
_FINAL = ("Completed", "Failed", "Terminated")
_COUNTERS = ("pending", "running", "succeeded", "failed", "terminating")


class _VolcanoTask(NamedTuple):
    name: str
    spec: Json
    pods: list[str]
    min_available: int


class _PodEvent(NamedTuple):
    name: str
    pod: Json


class VolcanoOperator(Operator):
    """Keeps each task's pods, and applies the job's `policies` to what becomes of them."""

    def __init__(self, api: Api, resource: Resource, pods: ObjectCache) -> None:
        super().__init__(api, resource, pods)
        self._events: dict[str, list[_PodEvent]] = {}
        """By job UID."""
        self.jobs.listeners.append(self._forget)

    def job_name(self, pod: Json) -> str | None:
        labels: dict[str, str] = pod["metadata"].get("labels", {})
        return labels.get(f"{_LABEL}job-name")

    def pod_changed(self, old: Json | None, new: Json | None) -> None:
        super().pod_changed(old, new)
        if not (old and (name := self.job_name(old))):
            return
        job = self.jobs.items.get((old["metadata"]["namespace"], name))
        ended = {"Failed": "PodFailed", "Succeeded": "TaskCompleted"}.get(phase(new)) if new else None
        event = "PodEvicted" if new is None else None if finished(old) else ended
        if job and event and _is_of(old, job):
            self._events.setdefault(job["metadata"]["uid"], []).append(_PodEvent(event, new or old))

    def _forget(self, old: Json | None, new: Json | None) -> None:
        if old and not new:
            self._events.pop(old["metadata"]["uid"], None)

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        tasks, events = _tasks_of(job), self._events.pop(job["metadata"]["uid"], [])
        pods = {name: pod for name, pod in pods.items() if _is_of(pod, job)}
        status["minAvailable"] = job["spec"].get("minAvailable") or sum(task.min_available for task in tasks)
        _count(status, pods)
        state = status.get("state", {}).get("phase", "Pending")
        if state not in ("Pending", "Running"):
            state = await self._wind_down(job, pods, status, state)
        elif action := _action(job, tasks, pods, events, status.get("version", 0)):
            # The pods go before the status says why.
            await self._kill(job, pods, status, keep_finished=action != "RestartJob")
            state = _ACTIONS[action]
            status["retryCount"] = status.get("retryCount", 0) + (action == "RestartJob")
        else:
            await self._create_pods(job, tasks, pods, status)
            state = _next_state(job, tasks, status, state)
        if state != status.get("state", {}).get("phase"):
            status["state"] = {"phase": state, "lastTransitionTime": stamp()}
            status.setdefault("conditions", []).append({"status": state, "lastTransitionTime": stamp()})

    async def _wind_down(self, job: Json, pods: dict[str, Json], status: Json, state: str) -> str:
        if state == "Restarting":
            if status["retryCount"] >= _max_retry(job):
                return "Failed"
            replicas = sum(len(task.pods) for task in _tasks_of(job))
            return "Pending" if replicas - status.get("terminating", 0) >= status["minAvailable"] else state
        await self.delete_pods(pod for pod in pods.values() if not finished(pod))
        if state in _FINAL:
            since = status["state"]["lastTransitionTime"]
            await self.expire(job, since, job["spec"].get("ttlSecondsAfterFinished"))
        return _ONCE_STOPPED.get(state, state) if all(map(finished, pods.values())) else state

    async def _kill(self, job: Json, pods: dict[str, Json], status: Json, keep_finished: bool) -> None:
        """A new version makes the events of these pods count for nothing."""
        keep_finished |= status.get("retryCount", 0) >= _max_retry(job) - 1
        await self.delete_pods(pod for pod in pods.values() if not (keep_finished and finished(pod)))
        status["version"] = status.get("version", 0) + 1
        self.work.add(key_of(job))

    async def _create_pods(
        self, job: Json, tasks: list[_VolcanoTask], pods: dict[str, Json], status: Json
    ) -> None:
        ready = {
            task.name: sum(name in pods and _is_ready(pods[name]) for name in task.pods) >= task.min_available
            for task in tasks
        }
        for task in tasks:
            depends = task.spec.get("dependsOn") or {}
            met = [ready.get(name, False) for name in depends.get("name", ())]
            if all(met) or (depends.get("iteration") == "any" and any(met)):
                for index in (index for index, name in enumerate(task.pods) if name not in pods):
                    await self.create_pod(_pod_for(job, task, index, status.get("version", 0)))


def _tasks_of(job: Json) -> list[_VolcanoTask]:
    tasks = []
    for index, spec in enumerate(job["spec"].get("tasks", ())):
        name, replicas = spec.get("name") or f"default{index}", spec.get("replicas", 0)
        pods = [f"{job['metadata']['name']}-{name}-{each}" for each in range(replicas)]
        tasks.append(_VolcanoTask(name, spec, pods, spec.get("minAvailable", replicas)))
    return tasks


def _max_retry(job: Json) -> int:
    return int(job["spec"].get("maxRetry") or 3)


def _is_of(pod: Json, job: Json) -> bool:
    return any(each["uid"] == job["metadata"]["uid"] for each in pod["metadata"].get("ownerReferences", ()))


def _is_ready(pod: Json) -> bool:
    containers = pod.get("status", {}).get("containerStatuses", ())
    return phase(pod) == "Succeeded" or (
        phase(pod) == "Running" and all(each["ready"] for each in containers)
    )


def _pod_for(job: Json, task: _VolcanoTask, index: int, version: int) -> Json:
    template, own = copy.deepcopy(task.spec["template"]), job["spec"]
    spec, given = template["spec"], template.get("metadata") or {}
    spec["schedulerName"] = spec.get("schedulerName") or own.get("schedulerName") or "volcano"
    spec["priorityClassName"] = spec.get("priorityClassName") or own.get("priorityClassName")
    namespace, name = key_of(job)
    marks = {"job-name": name, "task-spec": task.name, "task-index": str(index)}
    marks = {
        _LABEL + key: value for key, value in (marks | {"queue-name": own.get("queue", "default")}).items()
    }
    metadata = {
        "name": task.pods[index],
        "namespace": namespace,
        "labels": (given.get("labels") or {}) | marks | {f"{_LABEL}job-namespace": namespace},
        "annotations": (given.get("annotations") or {}) | marks | {f"{_LABEL}job-version": str(version)},
        "ownerReferences": owned_by(job),
    }
    return {"metadata": metadata, "spec": spec}


def _count(status: Json, pods: dict[str, Json]) -> None:
    counts = Counter("terminating" if deleting(pod) else phase(pod).lower() for pod in pods.values())
    by_task: dict[str, Counter[str]] = {}
    for pod in (pod for pod in pods.values() if not deleting(pod)):
        by_task.setdefault(pod["metadata"]["labels"][f"{_LABEL}task-spec"], Counter())[phase(pod)] += 1
    for name in _COUNTERS:
        status.pop(name, None)
    status |= {name: counts[name] for name in _COUNTERS if counts[name]}
    status["taskStatusCount"] = {name: {"phase": dict(phases)} for name, phases in by_task.items()}


def _action(
    job: Json, tasks: list[_VolcanoTask], pods: dict[str, Json], events: list[_PodEvent], version: int
) -> str | None:
    """That of the first policy to match an event, a task's before the job's."""
    for event, pod in events:
        marks = pod["metadata"]["annotations"]
        task = next((each for each in tasks if each.name == marks[f"{_LABEL}task-spec"]), None)
        if task is None or int(marks[f"{_LABEL}job-version"]) < version:
            continue
        if event == "TaskCompleted" and any(phase(pods.get(name, {})) != "Succeeded" for name in task.pods):
            continue
        code = exit_code(pod) if event == "PodFailed" else None
        for policy in (*task.spec.get("policies", ()), *job["spec"].get("policies", ())):
            named = {policy.get("event"), *policy.get("events", ())}
            if named & {event, "*"} or (code and policy.get("exitCode") == code):
                return str(policy["action"]) if policy.get("action") in _ACTIONS else None
    return None


def _next_state(job: Json, tasks: list[_VolcanoTask], status: Json, state: str) -> str:
    pending, running, succeeded, failed = (status.get(name, 0) for name in _COUNTERS[:4])
    needed, replicas = status["minAvailable"], sum(len(task.pods) for task in tasks)
    if state == "Pending":
        return "Running" if running + succeeded + failed >= needed else state
    enough = job["spec"].get("minSuccess")
    if enough and succeeded >= enough:
        return "Completed"
    if succeeded + failed < replicas:
        return "Pending" if pending > replicas - needed else state
    done = {name: each["phase"].get("Succeeded", 0) for name, each in status["taskStatusCount"].items()}
    by_task = needed >= sum(task.min_available for task in tasks)
    short = by_task and any(done.get(task.name, task.min_available) < task.min_available for task in tasks)
    return "Failed" if short or enough or succeeded < needed else "Completed"
