"""The fields of a job that won't do what their author expects."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jobkinds.copying import OUR_DOMAIN
from jobkinds.gang import Gang, Json
from jobkinds.shapes import dig, shown

_USUAL_MANAGERS = (
    *("", f"{OUR_DOMAIN}/hub"),
    *("kubernetes.io/job-controller", "kubeflow.org/training-operator", "kubeflow.org/mpi-operator"),
    *(
        "jobset.sigs.k8s.io/jobset-controller",
        "trainer.kubeflow.org/trainjob-controller",
        "ray.io/kuberay-operator",
    ),
)


class IgnoredField(NamedTuple):
    field: str
    problem: str
    remedy: str


def other_manager(job: Json, *path: str) -> Iterator[IgnoredField]:
    """A `managedBy` that hands the job to a third controller, which never sees the member's copy."""
    if (manager := dig(str, job, *path)) not in _USUAL_MANAGERS:
        problem = f"is dropped, so the member's own controller runs the job, and {shown(manager)} doesn't"
        yield IgnoredField(".".join(path), problem, "remove it")


def group_priority(job: Json, gang: Gang, *path: str) -> Iterator[IgnoredField]:
    """A PriorityClass that the operator gives to a PodGroup, and not to the pods."""
    name = dig(str, job, *path)
    classes = {podset.template["spec"].get("priorityClassName") for podset in gang.podsets if podset.count}
    if name and not all(classes) and not _has_gang_scheduler(gang):
        problem = "only orders the job in its queue: the pods don't get this priority on the member"
        yield IgnoredField(".".join(path), problem, f"also give each role priorityClassName: {shown(name)}")


def in_run_policy(job: Json, gang: Gang, obsolete: Iterable[str]) -> Iterator[IgnoredField]:
    """Of a Kubeflow job. `obsolete` are the fields that its copy loses from directly under `spec`."""
    for name in obsolete:
        if dig(dict, job, "spec").get(name) is not None:
            problem = "is ignored, since the operator no longer has this field there"
            yield IgnoredField(f"spec.{name}", problem, f"move it to spec.runPolicy.{name}")
    yield from other_manager(job, "spec", "runPolicy", "managedBy")
    policy = "spec", "runPolicy", "schedulingPolicy"
    yield from group_priority(job, gang, *policy, "priorityClass")
    if dig(str, job, *policy, "queue") and not _has_gang_scheduler(gang):
        problem = "chooses no queue of the fleet's, and only a member's gang scheduler would read it"
        remedy = f"use the label {OUR_DOMAIN}/queue, and name the gang scheduler in schedulerName if any"
        yield IgnoredField(f"{'.'.join(policy)}.queue", problem, remedy)
    if 0 < dig(int, job, *policy, "minAvailable") < gang.size:
        problem = f"is ignored in placing the job, which waits for room for all {gang.size} pods"
        yield IgnoredField(f"{'.'.join(policy)}.minAvailable", problem, "remove it, or lower the replicas")


def _has_gang_scheduler(gang: Gang) -> bool:
    names = {podset.template["spec"].get("schedulerName", "") for podset in gang.podsets}
    return bool(names - {"", "default-scheduler"})
