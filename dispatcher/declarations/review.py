"""Decides a stored declaration's status: which spec is in force, and what is missing."""

from collections.abc import Iterable
from typing import NamedTuple

from dispatcher.api.base import Condition, with_condition
from dispatcher.api.declared import ACCEPTED, SERVED, DeclaredKindStatus
from jobkinds.declared import DeclaredJobKind
from jobkinds.gang import Gang, InvalidJob, Json, clipped

INSTALL = "run `dispatcher install`, or name it in the chart's declaredKinds"


class KindProblem(NamedTuple):
    reason: str
    message: str


class PlacedJob(NamedTuple):
    """A job that holds room, as the declaration in force reads it."""

    manifest: Json
    gang: Gang | InvalidJob
    running_status: Json | None
    """Its copy's, while that has live pods."""


def next_status(
    old: DeclaredKindStatus,
    spec: Json,
    of_spec: KindProblem | None,
    of_serving: KindProblem | None,
    now: float,
) -> DeclaredKindStatus:
    """A spec with a problem leaves the last one in force. `of_serving` keeps new jobs from that too."""
    in_force = old.in_force if of_spec else spec
    conditions = old.conditions
    for name, problem in ((ACCEPTED, of_spec), (SERVED, of_serving or (None if in_force else of_spec))):
        reason, message = problem or (name, "")
        if name == ACCEPTED and problem and in_force and in_force != spec:
            message += "; the last good spec stays in force"
        conditions = with_condition(
            conditions, Condition.of(name, not problem, reason, clipped(message), now)
        )
    return DeclaredKindStatus(conditions=conditions, in_force=in_force)


def disturbance(
    old: DeclaredJobKind, new: DeclaredJobKind, placed: Iterable[PlacedJob]
) -> KindProblem | None:
    """An edit waits while it would end, suspend or strand a job. Anybody may read this, so none is named."""
    harms = [harm for job in placed if (harm := _harm(old, new, job))]
    if not harms:
        return None
    jobs = "a running job" if len(harms) == 1 else f"{len(harms)} running jobs"
    return KindProblem("WouldDisturbJobs", f"{harms[0]}, for {jobs}; correct it, or wait for their end")


def _harm(old: DeclaredJobKind, new: DeclaredJobKind, job: PlacedJob) -> str | None:
    if new.suspended(job.manifest) != old.suspended(job.manifest):
        return "spec.suspendPath: would change whether the job is suspended"
    for status in (job.manifest.get("status"), job.running_status):
        shown = job.manifest | {"status": status}
        if (state := new.outcome(shown).state).terminal and not old.outcome(shown).state.terminal:
            return f"spec.status.{state.lower()}: would end the job while its pods run"
        if new.outcome(shown).restarts and not old.outcome(shown).restarts:
            return "spec.retries: would restart the job"
    if isinstance(job.gang, Gang):
        try:
            new.gang(job.manifest)
        except InvalidJob:
            return "spec.roles: would refuse the job, and so its next attempt"
    return None


def in_use(jobs: int, unclean: Iterable[str]) -> KindProblem | None:
    """What keeps a deleted declaration."""
    waits = [f"its {jobs} jobs are deleted" if jobs > 1 else "its one job is deleted"] if jobs else []
    waits += [f"{name} is known to have no copy" for name in ([] if jobs else sorted(unclean))]
    message = f"it is being deleted, takes no new job, and goes once {' and '.join(waits)}"
    return KindProblem("Deleting", message) if waits else None
