"""The pure part of holding a job to its namespace's Pod Security level on the hub."""

import re
from collections.abc import Callable, Mapping

from dispatcher.api import names
from dispatcher.planning.model.plan import Obstacle
from jobkinds.gang import Json
from jobkinds.shapes import dig
from queues.codes import Code

ENFORCE = "pod-security.kubernetes.io/enforce"
LEVELS = ("baseline", "restricted")
"""The levels that forbid anything, the weaker first."""
_DEFAULT = "default"

# No level looks at these, and the hub could refuse a probe over them. Whatever else is in a pod stays.
_POD_NOISE = {
    *("serviceAccountName", "serviceAccount", "priorityClassName", "priority", "preemptionPolicy"),
    *("runtimeClassName", "overhead", "resources", "resourceClaims", "restartPolicy", "imagePullSecrets"),
    *("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "schedulingGates"),
}
_CONTAINER_NOISE = {"command", "args", "env", "envFrom", "resources", "volumeMounts", "volumeDevices"}
_HARMLESS_VOLUME = {"name", "configMap", "secret", "emptyDir", "persistentVolumeClaim", "projected"}
_SECURITY_ANNOTATION = re.compile(r"[^/]*\.security\.[^/]*kubernetes\.io/")


def level_of(namespace_labels: Mapping[str, str]) -> str | None:
    level = namespace_labels.get(ENFORCE)
    return level if level in LEVELS else None


def probe_of(template: Json) -> Json:
    """The template without what no level looks at, so that like jobs share one dry run."""
    spec = {key: value for key, value in template["spec"].items() if key not in _POD_NOISE}
    # An operator's own init container has no image here. It is the member's admin who shapes it.
    written = [each for each in spec.get("initContainers") or () if each.keys() - {"name", "resources"}]
    spec |= {
        "automountServiceAccountToken": False,
        "containers": [_container(each) for each in spec.get("containers") or ()],
        "initContainers": [_container(each) for each in written],
        "volumes": [each for each in spec.get("volumes") or () if each.keys() - _HARMLESS_VOLUME],
    }
    annotations = dig(dict, template, "metadata", "annotations")
    kept = {key: value for key, value in annotations.items() if _SECURITY_ANNOTATION.match(key)}
    return {"metadata": {"annotations": kept}, "spec": spec}


def unsafe_on_member(
    namespace: str,
    level: str,
    accounts: frozenset[str],
    labels_there: Mapping[str, str] | None,
    withheld: Callable[[str], bool],
) -> Obstacle | None:
    """Why a job that could create pods of its own, which the hub never sees, can't go to a member.

    `labels_there` is None where the namespace has yet to be made, which is done with the hub's level.
    """
    if labels_there is not None and level_of(labels_there) not in LEVELS[LEVELS.index(level) :]:
        return Obstacle(
            Code.WEAKER_POD_SECURITY,
            f"the job could create pods of its own, and {namespace} here doesn't enforce the level {level}",
            f"on this member, run `kubectl label --overwrite namespace {namespace} {ENFORCE}={level}`",
            permanent=True,
            personal=True,
        )
    for account in filter(withheld, sorted(accounts - {_DEFAULT})):
        return Obstacle(
            Code.SERVICE_ACCOUNT_NOT_SHARED,
            f"the ServiceAccount {namespace}/{account} is this member's own, and may be stronger",
            f"use another name, or have the member's admin label it {names.SHARED}=true",
            permanent=True,
            personal=True,
        )
    return None


def _container(container: Json) -> Json:
    kept = {key: value for key, value in container.items() if key not in _CONTAINER_NOISE}
    return kept | {
        "image": "probe",
        "ports": [each for each in kept.get("ports") or () if each.get("hostPort")],
    }
