"""The imaginary program of a RayJob, as Ray's dashboard would report it. No I/O."""

from collections.abc import Sequence

from dispatcher.kube.errors import Json
from dispatcher.sandbox.description import ANNOTATION
from dispatcher.sandbox.simulation.objects import phase

RESULT = f"{ANNOTATION}ray-job-status"
"""On the head: how the program ends. Without a submitter, it ends when this is set."""
CLUSTER, NODE_TYPE = "ray.io/cluster", "ray.io/node-type"
ORIGIN = "ray.io/originated-from-cr-name"


def job_status(head: Json, submitters: Sequence[Json] | None) -> str:
    """`submitters` is None in a mode that has no such pod. One exits with 0 however its job ends."""
    told: str | None = head["metadata"].get("annotations", {}).get(RESULT)
    if submitters is None:
        return told or "RUNNING"
    phases = set(map(phase, submitters))
    return (
        (told or "SUCCEEDED") if "Succeeded" in phases else "RUNNING" if phases - {"Pending"} else "PENDING"
    )
