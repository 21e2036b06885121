"""Answers `check`, `why` and `drain --dry-run` by trying them on the scheduler's own state.

They queue a job or assume its pods for a moment. They don't await meanwhile, so no cycle sees that.
"""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace

from dispatcher.api import names
from dispatcher.api.base import timestamp
from dispatcher.api.dispatch import Dispatch, DispatchStatus, Reason
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.controllers.queries.warnings import warnings_of
from dispatcher.lifecycle.dependencies import travels
from dispatcher.lifecycle.dispatch_object import kind_name_of
from dispatcher.lifecycle.observe.snapshot import ResolvedJob
from dispatcher.lifecycle.phases.stages import must_share_room
from dispatcher.lifecycle.placements import reasons_of
from dispatcher.lifecycle.resolve import HubJob
from dispatcher.lifecycle.scheduling.demands import demand_of, pending_workload
from dispatcher.planning.members.planner import explain, plan
from dispatcher.planning.model.demand import COPIED_KINDS, Demand, Need
from dispatcher.planning.model.plan import Obstacle, Plan
from dispatcher.query.answers import Fit, Outlook, Relocation
from dispatcher.query.objects import Refused
from dispatcher.query.questions import CheckQuestion, DrainQuestion, WhyQuestion
from dispatcher.warnings.surroundings import summary
from jobkinds import kind_of
from jobkinds.gang import Gang, Json
from jobkinds.inputs import among
from queues.codes import Code
from queues.reasons import ITS_TURN, failed
from queues.visibility import QueuePosition

log = logging.getLogger(__name__)

_UNSUBMITTED = "unsubmitted"


async def check(context: QueryContext, scope: str, question: CheckQuestion) -> Outlook:
    source = _as_if_submitted(context, scope, question)
    wanted = question.warnings
    warnings = await warnings_of(context, _resolved(context, source), question.beside) if wanted else ()
    outlook = await _trial(context, source, question) if question.fit else Outlook()
    return outlook.replace(warnings=warnings)


async def why(context: QueryContext, scope: str, question: WhyQuestion) -> Outlook:
    if scope not in ("", question.namespace):
        raise Refused("the question is about another namespace than the one that it was authorised for")
    dispatch = context.hub.current_dispatch((question.namespace, question.dispatch))
    if dispatch is None:
        raise Refused("the controller no longer has this job")
    outlook = _wait(context, scope, dispatch) if question.fit else Outlook()
    source = context.hub.jobs.get(dispatch.key) if question.warnings else None
    if job := source and context.resolver.read(source, dispatched=True):
        return outlook.replace(warnings=await warnings_of(context, job, cluster=dispatch.status.cluster))
    return outlook


def _resolved(context: QueryContext, source: HubJob) -> ResolvedJob:
    if (job := context.resolver.read(source, dispatched=True)) is None:
        raise Refused(f"the hub itself would run this Job; give it `spec.managedBy: {names.MANAGED_BY}`")
    return job


async def _trial(context: QueryContext, source: HubJob, question: CheckQuestion) -> Outlook:
    source = _under_a_free_name(context, source, question)
    await context.resolver.review(source)
    job = _resolved(context, source)
    if job.problem:
        return Outlook(queue=job.queue, obstacles=(job.problem,))
    demand = _as_if_applied(job.demand(), question.beside)
    job, status = replace(job, demand=lambda: demand), DispatchStatus()
    outlook = _as_if_queued(context, job, status)
    obstacles = outlook.obstacles or [each.obstacle for each in outlook.members if each.obstacle]
    fits = not outlook.obstacles and any(each.fits for each in outlook.members)
    if not fits and must_share_room(job, status, obstacles):
        return _as_if_queued(context, job, status.replace(shares_room=True))
    return outlook


def _as_if_queued(context: QueryContext, job: ResolvedJob, status: DispatchStatus) -> Outlook:
    source = job.source
    workload = pending_workload(source.uid, job, status)
    scheduler = context.scheduler_loop.cache.scheduler
    scheduler.want(workload)
    try:
        position = scheduler.position_of(source.uid, time.time())
    finally:
        scheduler.unwant(source.uid)
    return _outlook(context, source.namespace, job.queue, workload.demand, position)


def _wait(context: QueryContext, scope: str, dispatch: Dispatch) -> Outlook:
    demand = _demand_of(context, dispatch)
    if isinstance(demand, Reason):
        return Outlook(queue=dispatch.status.queue, obstacles=(demand,))
    position = context.scheduler_loop.cache.scheduler.position_of(demand.key, time.time(), name_all=not scope)
    return _outlook(context, scope, dispatch.status.queue, demand, position)


def drain(context: QueryContext, question: DrainQuestion) -> list[Relocation]:
    """Where each job on the member would go. Each takes room from later ones, as in a real drain."""
    cluster, now = context.member(question.cluster).name, time.time()
    here = [
        (placement, dispatch)
        for dispatch in context.hub.unfinished.values()
        if (placement := dispatch.status.placement) and placement.cluster == cluster
    ]
    here.sort(key=lambda each: (-each[0].priority, each[0].placed_at))
    with ExitStack() as undo:
        return [_relocation(context, dispatch, cluster, now, undo) for _, dispatch in here]


def _relocation(
    context: QueryContext, dispatch: Dispatch, cluster: str, now: float, undo: ExitStack
) -> Relocation:
    staying = Relocation(namespace=dispatch.key[0], job=_title(dispatch))
    if dispatch.status.next and dispatch.status.next.cluster != cluster:
        return staying.replace(to=dispatch.status.next.cluster)
    demand = _demand_of(context, dispatch)
    if isinstance(demand, Reason):
        return staying.replace(obstacles=(demand,))
    leaving = Obstacle(Code.LEAVING, "the job is leaving it", cluster=cluster)
    elsewhere = replace(demand, barred={**demand.barred, cluster: leaving})
    answer = plan(elsewhere, context.fleet.clusters.values(), now)
    if not isinstance(answer, Plan):
        others = (each for each in answer.obstacles if each.cluster != cluster)
        return staying.replace(obstacles=reasons_of(others))
    target, assumed = context.fleet.clusters[answer.cluster], f"{demand.key}/dry-run"
    target.assume(assumed, demand, answer)
    undo.callback(target.forget, assumed)
    return staying.replace(to=answer.cluster)


def _as_if_submitted(context: QueryContext, scope: str, question: CheckQuestion) -> HubJob:
    manifest, kind = question.job, kind_of(question.job)
    if kind is None or not scope:
        raise Refused("`check` takes a job of a kind that the controller knows, in one namespace")
    metadata = manifest.setdefault("metadata", {})
    name = metadata.get("name") or f"{metadata.get('generateName', '')}xxxxx"
    created = timestamp(time.time() + 1)
    metadata |= {"name": name, "namespace": scope, "uid": _UNSUBMITTED, "creationTimestamp": created}
    metadata["resourceVersion"] = "0"
    return HubJob(kind, manifest, among(question.inputs, context.hub.inputs.lookup))


def _as_if_applied(demand: Demand, beside: tuple[Json, ...]) -> Demand:
    """The file's own configuration isn't missing, though the hub has yet to get it."""
    coming = {(each["kind"], each["metadata"]["name"]) for each in map(summary, beside) if travels(each)}

    def supplied(need: Need) -> Need:
        kind, name = need.reference.kind, need.reference.name
        comes = kind in COPIED_KINDS and (kind, name) in coming
        return replace(need, reference=replace(need.reference, optional=True)) if comes else need

    return replace(demand, needs=tuple(map(supplied, demand.needs)))


def _under_a_free_name(context: QueryContext, source: HubJob, question: CheckQuestion) -> HubJob:
    """The file of a job that already runs must not find its own copy in its way. It is renamed in place."""
    if not context.hub.current_dispatch(source.key):
        return source
    name = f"{source.name[:-1]}{'y' if source.name.endswith('x') else 'x'}"
    source.manifest["metadata"]["name"] = name
    return _as_if_submitted(context, source.namespace, question)


def _demand_of(context: QueryContext, dispatch: Dispatch) -> Demand | Reason:
    source = context.hub.jobs.get(dispatch.key)
    job = source and context.resolver.read(source, dispatched=True)
    if not (source and job):
        return Reason(code=Code.DELETED, message="the job is being deleted", permanent=True)
    return job.problem or demand_of(dispatch.spec.job.uid, job, dispatch.status)


def _outlook(
    context: QueryContext, scope: str, queue: str, demand: Demand, position: QueuePosition | None
) -> Outlook:
    obstacles = [each for each in (position.obstacles if position else ()) if each.code != ITS_TURN.code]
    # The queues know of room that is being kept for a job ahead, which looks free to the planner.
    kept = {each.cluster: each for each in obstacles}
    try:
        answers = explain(demand, context.fleet.clusters.values(), time.time())
    except Exception as error:
        log.warning("The planning of %s/%s failed", demand.namespace, demand.name, exc_info=error)
        return Outlook(queue=queue, obstacles=reasons_of([failed(error)]))
    answers |= {name: kept[name] for name in answers if name in kept and isinstance(answers[name], Plan)}
    fleet_wide = reasons_of(each for each in obstacles if each.cluster not in answers)
    members = tuple(_fit(name, answer, demand.gang) for name, answer in answers.items())
    outlook = Outlook(queue=queue, obstacles=fleet_wide, members=members)
    if position is None:
        return outlook
    ahead = map(context.hub.dispatch_of, position.ahead)
    return outlook.replace(
        position=position.position,
        ahead=tuple(_title(each, not scope) for each in ahead if each and scope in ("", each.key[0])),
        estimated_start=position.estimated_start,
    )


def _fit(cluster: str, answer: Plan | Obstacle, gang: Gang) -> Fit:
    if isinstance(answer, Obstacle):
        return Fit(cluster=cluster, fits=False, obstacle=reasons_of([answer])[0])
    grows = gang.scalable is not None and gang.scalable.count != gang.scalable.full_count
    notes = (
        gang.independent and "for its first pod; it takes as many more as have room",
        grows and "at its least size; it takes as many more pods as have room",
        answer.preempts and "by preempting other tenants' pods of lower priority",
        answer.autoscaled and "if it adds nodes",
        answer.scale_up is not None and answer.scale_up.guessed and "it is not known to have such nodes",
        answer.fallback and f"its room can't be held: {answer.fallback}",
    )
    note = "; ".join(each for each in notes if each) or None
    return Fit(cluster=cluster, fits=True, mode=answer.mode, nodes=len(answer.nodes), note=note)


def _title(dispatch: Dispatch, with_namespace: bool = False) -> str:
    job = dispatch.spec.job
    return f"{kind_name_of(dispatch).lower()}/{job.name}" + (
        f" in {dispatch.key[0]}" if with_namespace else ""
    )
