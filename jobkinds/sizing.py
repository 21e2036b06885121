"""The steps from a manifest to a gang that every kind shares."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from jobkinds.gang import Gang, InvalidJob, Json, PodSet, clipped
from jobkinds.limits import JOB, MAX_HOST_PORTS, MAX_NAME, MAX_PODS, MAX_RESOURCES, check_size
from jobkinds.pods import containers_of, effective_requests
from jobkinds.podshape import METADATA, Fields, check_amount
from jobkinds.resources import Resources
from jobkinds.shapes import Required, check_count, conform, invalid, shown, text

_LONGEST_NAME = 63
_GENERATED_SUFFIX = "xxxxx"
_WORD = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SERVICE_NAME = re.compile(rf"(?=[a-z]){_WORD}")
_OBJECT_NAME = re.compile(rf"{_WORD}(\.{_WORD})*")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?")
_JOB_METADATA: Fields = {**METADATA, "name": text, "generateName": text, "namespace": text}
KUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def read_job(job: Json, spec_shape: Fields) -> Json:
    """A checked copy of what the job's owner wrote, which the caller is free to change."""
    metadata = job.get("metadata")
    if isinstance(metadata, dict):
        metadata = {name: value for name, value in metadata.items() if name in _JOB_METADATA}
    written = {"metadata": metadata, "spec": job.get("spec")}
    check_size(written, JOB)
    checked: Json = conform(written, {"metadata": Required(_JOB_METADATA), "spec": Required(spec_shape)})
    return checked


def job_name(job: Json) -> str:
    """Its name, or one as long as the API server will generate."""
    name: str = job["metadata"].get("name", "")
    prefix: str = job["metadata"].get("generateName", "")
    if not name and not prefix:
        raise InvalidJob("metadata.name", "is missing", "add a name or a generateName")
    return name or prefix[: _LONGEST_NAME - len(_GENERATED_SUFFIX)] + _GENERATED_SUFFIX


def check_name(job: Json, suffixes: Iterable[str] = (), *, of_service: bool = True) -> None:
    """Checks that the name makes a label and, with each suffix that the operator adds, a host name."""
    name, longest = job_name(job), max(suffixes, key=len, default="")
    field = "name" if job["metadata"].get("name") else "generateName"
    path, written = f"metadata.{field}", job["metadata"][field]
    if (excess := len(name + longest) - _LONGEST_NAME) > 0:
        whose = f"its pods' host and Service names, which add {longest!r}," if longest else "a job's name"
        problem = f"is too long, as {whose} can have at most {_LONGEST_NAME} characters"
        allowed = len(name) - excess - (len(_GENERATED_SUFFIX) if field == "generateName" else 0)
        raise invalid(path, written, problem, f"shorten it from {len(written)} to {allowed} characters")
    if not (_SERVICE_NAME if of_service else _OBJECT_NAME).fullmatch(name):
        first = "a letter" if of_service else "a letter or digit"
        remedy = f"use lower-case letters, digits and '-', begin with {first}, and don't end with '-'"
        raise invalid(path, written, f"{shown(written)} is not a valid name", remedy)


def role_name(value: Any, path: str) -> str:
    """A name that the job's author gives a role. It becomes a label's value."""
    if not _LABEL_VALUE.fullmatch(text(value, path)):
        remedy = f"use at most {_LONGEST_NAME} letters, digits and '-', with no '-' at either end"
        raise invalid(path, value, f"{shown(value)} is not a valid name", remedy)
    return str(value)


def podset(
    role: str, path: str, count: int, template: Json, labels: Mapping[str, str], **traits: Any
) -> PodSet:
    """A role's PodSet, with the operator's labels and the API server's defaults. Rigid by default."""
    metadata, spec = template.setdefault("metadata", {}), template["spec"]
    metadata["labels"] = {**metadata.get("labels", {}), **labels}
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = account
    ports = [port for container in containers_of(spec) for port in container.get("ports", ())]
    if spec.get("hostNetwork"):
        for port in ports:
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
    check_count(sum(1 for port in ports if port.get("hostPort")), MAX_HOST_PORTS, path, "host ports")
    traits.setdefault("min_count", count)
    return PodSet(role, count, _requests(spec, path), template, **traits)


def _requests(spec: Json, path: str) -> Resources:
    """A pod's requests, checked in total, since containers add up and Spark's settings do too."""
    try:
        requests = effective_requests(spec)
    except ValueError as error:
        raise InvalidJob(path, str(error), "check its resources") from None
    check_count(len(requests), MAX_RESOURCES, path, "different resources")
    for name, amount in requests.items():
        if len(name) > MAX_NAME:
            raise InvalidJob(path, f"names a resource in more than {MAX_NAME} characters", "correct it")
        check_amount(name, amount, f"{path} (its {name} in all)")
    return requests


def assemble(
    job: Json,
    podsets: Iterable[PodSet],
    count_path: str,
    *,
    priority_class: str | None = None,
    deadline_seconds: int | None = None,
    ungated: str | None = None,
) -> Gang:
    """The gang, if its size is allowed. `count_path` is the field to blame when it is not.

    `ungated` says why our scheduling gate can't reach its pods.
    """
    roles = tuple(podsets)
    size = sum(role.count for role in roles)
    if size > MAX_PODS:
        problem = f"asks for {size:,} pods, and a gang has at most {MAX_PODS:,}"
        raise InvalidJob(count_path, problem, "lower the count, or split the job")
    if not size:
        raise InvalidJob(count_path, "asks for no pods", "ask for at least one; to hold a job, suspend it")
    classes = (role.template["spec"].get("priorityClassName") for role in roles)
    for_kueue = KUEUE_LABEL in job["metadata"].get("labels", {})
    kueue = f"its label {KUEUE_LABEL} leaves its start to the member's own Kueue" if for_kueue else None
    obstacles = (ungated, kueue, *(_obstacle_to_holding(role) for role in roles if role.count))
    return Gang(
        roles,
        priority_class=priority_class or next(filter(None, classes), None),
        deadline_seconds=deadline_seconds,
        unholdable=next(filter(None, obstacles), None),
        unbounded=ungated if any(role.elastic for role in roles) else None,
    )


def _obstacle_to_holding(role: PodSet) -> str | None:
    spec = role.template["spec"]
    if spec.get("schedulerName", "") not in ("", "default-scheduler"):
        return f"its pods are placed by the scheduler {clipped(spec['schedulerName'], MAX_NAME)}"
    if spec.get("schedulingGates"):
        return f"its pods wait for a scheduling gate of their own, {spec['schedulingGates'][0]['name']}"
    return None
