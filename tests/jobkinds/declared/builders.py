"""Declarations of a made-up kind, and jobs of it and of the shipped kinds."""

from dispatcher.api import names
from dispatcher.declarations import kind_declared_by, shipped_kinds
from tests.jobs import template

VOLCANO, PADDLE = shipped_kinds()["volcano"], shipped_kinds()["paddle"]
PHASE = {"phasePath": "status.phase", "running": ["Active"], "succeeded": ["Done"], "failed": ["Error"]}
CONDITIONS = {"conditionsPath": "status.conditions", "succeeded": ["Done"], "failed": ["Error"]}
LISTED = {"form": "List", "path": "spec.groups", "replicasPath": "size"}


def declaration(group="ml.example.com", kind="Run", plural="runs", **spec):
    spec = {"version": "v1", "roles": [LISTED], "status": PHASE} | spec
    return {
        "apiVersion": names.API_VERSION,
        "kind": "DeclaredKind",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "kind": kind, "plural": plural, **spec},
    }


def declared(**spec):
    return kind_declared_by(declaration(**spec))


def job_of(kind, name="job", /, **spec):
    metadata = {"name": name, "labels": {names.QUEUE: "default"}}
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec}


def role(gpus=1, container="main", **fields):
    return {"template": template(container, gpus, restartPolicy="Never"), **fields}


def task(name, replicas=1, *after, gpus=1, **fields):
    depends = {"dependsOn": {"name": list(after)}} if after else {}
    return role(gpus, name=name, replicas=replicas, **depends, **fields)


def volcano(*tasks, name="job", **spec):
    return job_of(VOLCANO, name, tasks=list(tasks), **spec)


def paddle(name="job", gpus=1, **spec):
    roles = {"Master": role(gpus, "paddle"), "Worker": role(gpus, "paddle", replicas=2)}
    return job_of(PADDLE, name, **{"paddleReplicaSpecs": roles} | spec)
