"""The half of `dispatcher doctor` that needs the members."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain

from dispatcher.api.dispatch import Phase
from dispatcher.api.member import Contact
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.queries.access import missing_rights
from dispatcher.controllers.queries.autoscaling import autoscaler_findings
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.controllers.queries.device_check import device_findings
from dispatcher.controllers.queries.handover_probe import HandOverProbe
from dispatcher.controllers.queries.node_health import node_findings
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError, Forbidden
from dispatcher.kube.health import Failure, Health, Scope
from dispatcher.kube.resource import ADMISSION_POLICY, POD, Resource
from dispatcher.lifecycle.dispatch_object import kind_name_of
from dispatcher.query.answers import DoctorCheck, Finding, Result
from dispatcher.query.questions import DoctorQuestion
from dispatcher.setup.builders import rule
from dispatcher.setup.dry_run_policy import probe_pod, shows_enforcement
from dispatcher.setup.rights import join_command, member_rights
from jobkinds import KINDS
from jobkinds.words import and_more

_SETTLE_SECONDS = 1
_OPERATOR_SECONDS = 20
_DUPLICATES, _QUOTA = DoctorCheck("duplicates", "fleet"), DoctorCheck("quota", "fleet")
_MEND = "mend its network, or its credentials with `dispatcher join`"
_REMEDIES = {
    Contact.CONNECTING: "wait a moment; if it lasts, read the controller's log",
    Contact.DUPLICATE: "delete this MemberCluster, or give it another cluster's credentials",
}
_OBJECTS_NAMED = 10
_SEE_THE_LOG = "the controller's log has the traceback"


class MemberDoctor:
    """Checks each member's contact, rights, operators and hand-over, and the fleet's accounting."""

    def __init__(self, context: QueryContext) -> None:
        self._context = context
        self._probing = asyncio.Lock()

    async def findings(self, question: DoctorQuestion) -> list[Finding]:
        members = [member for _, member in sorted(self._context.fleet.members.items())]
        async with self._probing:
            accounting, *of_members = await asyncio.gather(
                self._accounting(), *(self._member(member, question.probe) for member in members)
            )
        hub = self._context.hub
        remedy = "upgrade the chart, or the controller's role"
        of_hub = _failure_findings("hub", hub.task_health, hub.errors, remedy)
        return [
            *of_hub,
            *self._lost_declarations(),
            *accounting,
            *self._removed_members(),
            *chain.from_iterable(of_members),
        ]

    async def _accounting(self) -> list[Finding]:
        """Finds duplicate attempts and leaked quota. It looks twice, to pass over a step under way."""
        before = {*self._duplicates(), *self._leaks()}
        await asyncio.sleep(_SETTLE_SECONDS if before else 0)
        duplicates = [each for each in self._duplicates() if each in before]
        leaks = [each for each in self._leaks() if each in before]
        return [
            *_DUPLICATES.or_ok(duplicates, "no job runs twice on the members that answer"),
            *_QUOTA.or_ok(leaks, "only placed jobs hold quota"),
        ]

    def _lost_declarations(self) -> Iterator[Finding]:
        for kind in self._context.hub.declarations.undeclared():
            message = f"it has jobs of {kind.name} ({kind.api_version}), whose declaration is gone"
            yield DoctorCheck("kinds", "hub").problem(message, "apply the DeclaredKind again")

    def _removed_members(self) -> Iterator[Finding]:
        placements = (dispatch.status.placement for dispatch in self._context.hub.unfinished.values())
        used = {each.cluster for each in placements if each}
        for name in sorted(used - self._context.fleet.members.keys()):
            message = "its MemberCluster is gone, and jobs may still run there"
            remedy = f"restore it, or once they have stopped, run `dispatcher confirm-lost {name}`"
            yield DoctorCheck("contact", name).problem(message, remedy)

    def _duplicates(self) -> Iterator[Finding]:
        running: dict[str, set[tuple[str, int]]] = {}
        for member in self._context.fleet.members.values():
            for owner, objects in member.cache.jobs.items() if member.cache and member.connected else ():
                live = (p for p in objects.pods.values() if p.alive and p.node and not p.placeholder)
                running.setdefault(owner, set()).update((member.name, pod.serial) for pod in live)
        for owner, attempts in running.items():
            if len(attempts) > 1:
                places = " and ".join(sorted(cluster for cluster, _ in attempts))
                yield _DUPLICATES.problem(
                    f"{self._title(owner)} has running pods of several attempts, on {places}",
                    "the stale attempt is being deleted; if it stays, look at its pods' nodes and finalizers",
                )

    def _leaks(self) -> Iterator[Finding]:
        for owner in self._context.scheduler_loop.cache.holders():
            dispatch = self._context.hub.dispatch_of(owner)
            placed = dispatch and dispatch.status.placement and not dispatch.status.phase.finished
            on_members = self._context.fleet.job_on_members(owner).values()
            if not placed and not any(pod.alive for each in on_members for pod in each.pods):
                message = f"{self._title(owner)} holds quota, although it has neither a place nor pods"
                remedy = "restart the controller, which rebuilds its books from the hub"
                yield _QUOTA.problem(message, remedy)

    async def _member(self, member: MemberConnection, probe: bool) -> list[Finding]:
        name, state, contact = member.name, member.probe_state, DoctorCheck("contact", member.name)
        found = []
        with suppress(ApiError):  # The finding about contact says why.
            if member.api and not state.failing_since:
                found.append(await _rights(member, member.api))
                found.append(await _dry_runs(member, member.api, self._context.settings.pause_image))
        found += _failure_findings(name, member.task_health, member.unwatched, _rejoin(member))
        if not (member.api and member.connected):
            remedy = _REMEDIES.get(state.contact, _MEND)
            return [contact.problem(f"{state.contact}: {state.message}".removesuffix(": "), remedy), *found]
        return [
            contact.finding("ok", f"Kubernetes {member.version}"),
            *found,
            *self._operators(member),
            *self._orphans(member),
            *node_findings(member),
            *device_findings(member.cluster),
            *autoscaler_findings(member, self._context.hub.unfinished.values()),
            *([await self._hand_over(member, member.api)] if probe else []),
        ]

    def _operators(self, member: MemberConnection) -> list[Finding]:
        check = DoctorCheck("operators", member.name)
        served = {KINDS.name_of(*kind.rsplit("/", 1)) for kind in member.cluster.kinds}
        remedy = "see that the operator runs and watches every namespace, and read the copy's Events"
        found = [
            check.problem(f"it serves {kind}, but makes no pods for one", remedy)
            for kind in sorted(self._ignored_kinds(member))
        ]
        used = {kind_name_of(dispatch) for dispatch in self._context.hub.unfinished.values()}
        if lacking := sorted(used - served - member.cluster.unreadable.keys()):
            message = f"it lacks {', '.join(lacking)}, which the hub has jobs of"
            found.append(check.finding("warning", message, "install the operator"))
        for problem in member.cache.unfit.values() if member.cache else ():
            found.append(check.problem(problem, "update the operator, or correct the DeclaredKind"))
        kinds = ", ".join(sorted(served)) if KINDS.names - served else "every kind"
        return check.or_ok(found, f"it serves {kinds}")

    def _ignored_kinds(self, member: MemberConnection) -> set[str]:
        """The kinds whose copies get no pods, which is the only sign that an operator is missing."""
        ignored = set()
        for dispatch in self._context.hub.unfinished.values():
            placement = dispatch.status.placement
            if placement and placement.cluster == member.name and dispatch.status.phase is Phase.STARTING:
                on_member, now = member.job_on_member(dispatch.spec.job.uid), time.time()
                overdue = now - (placement.started_at or now) > _OPERATOR_SECONDS
                if overdue and on_member.copy and not on_member.pods_of(placement):
                    ignored.add(kind_name_of(dispatch))
        return ignored

    def _orphans(self, member: MemberConnection) -> list[Finding]:
        check, remedy = DoctorCheck("orphans", member.name), "let it finish, then delete it on the member"
        orphans = self._context.orphans.orphans_on(member)
        messages = (f"{each} is ours, but the hub doesn't know its job" for each in orphans)
        return check.or_ok((check.problem(each, remedy) for each in messages), "every copy has its Dispatch")

    async def _hand_over(self, member: MemberConnection, api: Api) -> Finding:
        check = DoctorCheck("hand-over", member.name)
        uses = [use for use in member.cluster.usage() if use.node.usable and not use.node.virtual]
        if not uses:
            return check.finding("skipped", "it has no ordinary node to try it on")
        emptiest = max(uses, key=lambda use: use.node.allocatable["pods"] - use.used["pods"]).node.name
        probe = HandOverProbe(api, self._context.hub.identity, emptiest, self._context.settings.pause_image)
        try:
            failure = await probe.failure()
        except ApiError as error:
            failure = str(error)
        remedy = "see that its scheduler runs; if it ignores nominations, send its jobs with gang-mode Check"
        return check.problem(failure, remedy) if failure else check.finding("ok", "a rival gets no held room")

    def _title(self, owner: str) -> str:
        dispatch = self._context.hub.dispatch_of(owner)
        job = dispatch and dispatch.spec.job
        return (
            f"{kind_name_of(dispatch)} {dispatch.key[0]}/{job.name}"
            if dispatch and job
            else f"the deleted job {owner}"
        )


async def _rights(member: MemberConnection, api: Api) -> Finding:
    spec = member.record.spec
    missing = await missing_rights(
        api,
        member_rights(
            copy_roles=spec.copy_roles,
            distribute=spec.distribute,
            streams=spec.streams,
            autoscaling=spec.autoscaling is not None,
        ),
    )
    check = DoctorCheck("rights", member.name)
    if not missing:
        return check.finding("ok", "the hub has all that it needs")
    listed = ", ".join(missing[:6]) + and_more(len(missing) - 6)
    return check.problem(f"the hub may not {listed}", _rejoin(member))


async def _dry_runs(member: MemberConnection, api: Api, image: str) -> Finding:
    """Whether we may try a job's pods there, and may do no more than try."""
    check = DoctorCheck("dry-runs", member.name)
    has_policies = ADMISSION_POLICY in await api.discover(ADMISSION_POLICY.api_version)
    remedy = _rejoin(member) if has_policies else f"upgrade it to Kubernetes 1.30, and {_rejoin(member)}"
    if await missing_rights(api, {None: [rule("create", "pods")]}):
        message = "a job's pods aren't tried here, so their refusal shows only once the job holds room"
        return check.finding("warning", message, remedy)
    if member.record.spec.distribute:
        return check.finding("ok", "a job's pods are tried first; placement policies may really create pods")
    try:
        await api.create(POD, probe_pod(image), dry_run=True)
    except ApiError as error:
        if shows_enforcement(error.message):
            return check.finding("ok", "a job's pods are tried first, and the hub can't really create them")
        return check.finding("warning", f"the policy that limits the hub to dry runs can't be tried: {error}")
    message = "no admission policy limits the hub's right to create pods to dry runs"
    return check.finding("problem" if has_policies else "warning", message, remedy)


def _rejoin(member: MemberConnection) -> str:
    return f"run `{join_command(member.record)}`"


def _failure_findings(
    subject: str, health: Health, unwatched: Mapping[Resource, ApiError], for_rights: str
) -> list[Finding]:
    """Crashed tasks, unwatched kinds and skipped objects. `for_rights` is a forbidden watch's remedy."""
    found = _tasks(DoctorCheck("tasks", subject), health)
    for resource, error in unwatched.items():
        message = f"{resource.plural} can't be watched, so jobs that depend on them wait: {error}"
        remedy = for_rights if isinstance(error, Forbidden) else "see that `kubectl get` can list them"
        found.append(DoctorCheck("watches", subject).problem(message, remedy))
    return [*found, *_objects(DoctorCheck("objects", subject), health.failing(Scope.OBJECT))]


def _tasks(check: DoctorCheck, health: Health) -> list[Finding]:
    def crashed(task: Failure, result: Result, state: str) -> Finding:
        times = "once" if task.count == 1 else f"{task.count} times"
        message = f"{task.subject} crashed {times}, and {state}: {task.message}"
        return check.finding(result, message, _SEE_THE_LOG)

    down = [crashed(each, "problem", "is down") for each in health.failing(Scope.TASK)]
    restarted = [crashed(each, "warning", "runs again") for each in health.restarted()]
    return check.or_ok(down + restarted, "none has crashed lately")


def _objects(check: DoctorCheck, failures: list[Failure]) -> Iterator[Finding]:
    for each in failures[:_OBJECTS_NAMED]:
        remedy = "correct it or delete it" if each.reference else _SEE_THE_LOG
        yield check.finding("warning", f"skipped {each.subject}: {each.message}", remedy)
    if (rest := len(failures) - _OBJECTS_NAMED) > 0:
        yield check.finding("warning", f"skipped {rest} more", "the controller's log names each")
