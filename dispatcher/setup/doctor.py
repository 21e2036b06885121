"""Checks the hub, and has the controller check the members."""

from collections.abc import Callable
from contextlib import suppress
from itertools import starmap

from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.client.kinds import kind_summaries, kinds_of
from dispatcher.client.queries import ask
from dispatcher.errors import DispatcherError
from dispatcher.kube.errors import ApiError, Forbidden
from dispatcher.kube.resource import CRD, JOB, NAMESPACE, POD, SERVICE
from dispatcher.query.answers import DoctorCheck, Finding
from dispatcher.query.questions import DoctorQuestion
from dispatcher.setup.admission import unenforced_policies
from dispatcher.setup.objects import own_crds, stand_in_crds
from dispatcher.streams import protocol
from jobkinds import KINDS
from jobkinds.gang import Json
from queues.quota.kubequeue import is_suspended

_INSTALL = "run `dispatcher install`, or upgrade the chart"
_PROXY_SECONDS = 5

_Problems = dict[str, str]
"""Each problem, with its remedy."""


def run_checks(hub: HubClient, probe: bool = True) -> list[Finding]:
    with suppress(Forbidden):
        hub.identity()  # Refuses a cluster that is no hub.
    with kinds_of(hub):
        local_work = _check(hub, "hub-runs-nothing", _local_work, "none of our jobs runs on it")
    return [
        *_check(hub, "crds", _crds, "it serves every kind, and ours are of this version"),
        *_check(
            hub,
            "admission",
            _admission,
            "it refuses our jobs' pods, false names, and questions without the right",
        ),
        *local_work,
        *_declared_kinds(hub),
        *_streams(hub),
        *_from_controller(hub, probe),
    ]


def _check(hub: HubClient, name: str, find: Callable[[HubClient], _Problems], all_well: str) -> list[Finding]:
    check = DoctorCheck(name, "hub")
    try:
        return check.or_ok(starmap(check.problem, find(hub).items()), all_well)
    except Forbidden:
        return [check.finding("skipped", "it takes an admin's rights")]


def _crds(hub: HubClient) -> _Problems:
    problems, ours = {}, own_crds()
    for wanted in (*ours, *stand_in_crds()):
        name = wanted["metadata"]["name"]
        if (found := hub.api.find(CRD, name)) is None:
            problems[f"it lacks the CRD {name}"] = _INSTALL
        elif wanted in ours and _schema(found) != _schema(wanted):
            problems[f"its CRD {name} is of another version than this command"] = _INSTALL
    return problems


def _schema(crd: Json) -> object:
    return crd["spec"]["versions"][0]["schema"]


def _declared_kinds(hub: HubClient) -> list[Finding]:
    check = DoctorCheck("kinds", "hub")
    return [
        check.problem(f"the DeclaredKind {each.declaration}: {each.problem}")
        if each.problem
        else check.finding("ok", f"it serves the declared kind {each.name}")
        for each in kind_summaries(hub)
        if each.declaration
    ]


def _admission(hub: HubClient) -> _Problems:
    unenforced = unenforced_policies(hub.api)
    return {f"it doesn't enforce the admission policy {name}": _INSTALL for name in unenforced}


def _local_work(hub: HubClient) -> _Problems:
    """Our jobs that run on the hub, having predated its admission policies or their namespace's queue."""
    queued = {each["metadata"]["name"] for each in hub.api.list(NAMESPACE, labels=names.QUEUE)}
    problems = {}
    for job in hub.api.list(JOB):
        metadata = job["metadata"]
        labelled = names.QUEUE in metadata.get("labels", {}) or metadata["namespace"] in queued
        ended = any(each["type"] in ("Complete", "Failed") for each in job["status"].get("conditions", ()))
        if (labelled or is_suspended(job)) and not ended and job["spec"].get("managedBy") != names.MANAGED_BY:
            problem = f"the hub itself runs the Job {metadata['namespace']}/{metadata['name']}"
            problems[problem] = "delete it, and create it again with `dispatcher submit`"
    for label in sorted(KINDS.job_name_labels):
        for pod in hub.api.list(POD, labels=label, fields="status.phase!=Succeeded,status.phase!=Failed"):
            problem = f"the hub has pods of {pod['metadata']['namespace']}/{pod['metadata']['labels'][label]}"
            problems[problem] = "remove that job's operator from the hub, and delete the pods"
    return problems


def _streams(hub: HubClient) -> list[Finding]:
    """Nothing while they are off."""
    check = DoctorCheck("streams", "hub")
    with suppress(Forbidden):
        if not hub.api.find(SERVICE, protocol.SERVICE, names.SYSTEM_NAMESPACE):
            return []
    try:
        hub.api.request("GET", protocol.proxy_path("healthz"), timeout=_PROXY_SECONDS)
    except Forbidden:
        return []  # While they are on, everybody may.
    except ApiError as error:
        remedy = (
            "see that a controller leads, and that no firewall or NetworkPolicy closes its port `streams`"
        )
        return [check.problem(f"its API server doesn't reach the controller for exec: {error}", remedy)]
    return [check.finding("ok", "its API server reaches the controller, for exec and port-forward")]


def _from_controller(hub: HubClient, probe: bool) -> list[Finding]:
    check = DoctorCheck("controller", "hub")
    try:
        of_members = ask(hub, list[Finding], "doctor", DoctorQuestion(probe=probe))
    except (DispatcherError, Forbidden) as error:
        return [check.problem(f"the members weren't checked: {error}")]
    return [check.finding("ok", "it answers"), *of_members]
