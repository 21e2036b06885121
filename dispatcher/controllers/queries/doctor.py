"""The half of `dispatcher doctor` that needs the members."""

import asyncio
import time
from collections.abc import Iterator

from dispatcher.api.dispatch import Dispatch, Phase
from dispatcher.api.member import Contact
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.queries.access import missing_rights
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.controllers.queries.failures import failure_findings
from dispatcher.controllers.queries.handover_probe import HandOverProbe
from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError
from dispatcher.query.answers import Finding, findings_or_ok
from dispatcher.query.questions import DoctorQuestion
from dispatcher.setup.rights import join_command, member_rights
from jobkinds import KINDS

_SETTLE_SECONDS = 1
_OPERATOR_SECONDS = 20
_REMEDIES = {
    Contact.CONNECTING: "wait a moment; if it lasts, read the controller's log",
    Contact.DUPLICATE: "delete this MemberCluster, or give it another cluster's credentials",
}


class MemberDoctor:
    def __init__(self, sources: QueryContext) -> None:
        self._sources = sources
        self._probing = asyncio.Lock()

    async def findings(self, question: DoctorQuestion) -> list[Finding]:
        members = [member for _, member in sorted(self._sources.fleet.members.items())]
        async with self._probing:
            books, *of_members = await asyncio.gather(
                self._books(), *(self._member(member, question.probe) for member in members)
            )
        hub = self._sources.hub
        of_hub = failure_findings(
            "hub",
            hub.task_health,
            hub.kinds.errors | hub.inputs.errors,
            "upgrade the chart, or the controller's role",
        )
        return [
            *of_hub,
            *books,
            *self._removed_members(),
            *(finding for each in of_members for finding in each),
        ]

    async def _books(self) -> list[Finding]:
        """Whatever is wrong only for a moment is a step under way."""
        before = {*self._duplicates(), *self._leaks()}
        await asyncio.sleep(_SETTLE_SECONDS if before else 0)
        duplicates = [each for each in self._duplicates() if each in before]
        leaks = [each for each in self._leaks() if each in before]
        return [
            *findings_or_ok(
                duplicates, "duplicates", "fleet", "no job runs twice on the members that answer"
            ),
            *findings_or_ok(leaks, "quota", "fleet", "only placed jobs hold quota"),
        ]

    def _removed_members(self) -> Iterator[Finding]:
        placements = (dispatch.status.placement for dispatch in self._sources.hub.unfinished.values())
        for name in sorted(
            {each.cluster for each in placements if each} - self._sources.fleet.members.keys()
        ):
            message = "its MemberCluster is gone, and jobs may still run there"
            remedy = f"restore it, or once they have stopped, run `dispatcher confirm-lost {name}`"
            yield Finding(check="contact", subject=name, result="problem", message=message, remedy=remedy)

    def _duplicates(self) -> Iterator[Finding]:
        running: dict[str, set[tuple[str, int]]] = {}
        for member in self._sources.fleet.members.values():
            for owner, traces in member.cache.jobs.items() if member.cache and member.connected else ():
                live = (pod for pod in traces.pods.values() if pod.alive and pod.node and not pod.placeholder)
                running.setdefault(owner, set()).update((member.name, pod.serial) for pod in live)
        for owner, attempts in running.items():
            if len(attempts) > 1:
                places = " and ".join(sorted(cluster for cluster, _ in attempts))
                message = f"{self._title(owner)} has running pods of several attempts, on {places}"
                remedy = (
                    "the stale attempt is being deleted; if it stays, look at its pods' nodes and finalizers"
                )
                yield Finding(
                    check="duplicates", subject="fleet", result="problem", message=message, remedy=remedy
                )

    def _leaks(self) -> Iterator[Finding]:
        for owner in self._sources.scheduling.cache.holders():
            dispatch = self._dispatch(owner)
            placed = dispatch and dispatch.status.placement and not dispatch.status.phase.finished
            pods = (pod for site in self._sources.fleet.job_on_members(owner).values() for pod in site.pods)
            if not placed and not any(pod.alive for pod in pods):
                message = f"{self._title(owner)} holds quota, although it has neither a place nor pods"
                remedy = "restart the controller, which rebuilds its books from the hub"
                yield Finding(
                    check="quota", subject="fleet", result="problem", message=message, remedy=remedy
                )

    async def _member(self, member: MemberConnection, probe: bool) -> list[Finding]:
        name, probe_state = member.name, member.probe_state
        try:
            rights = (
                [await _rights(member, member.api)]
                if member.api and not member.probe_state.failing_since
                else []
            )
        except ApiError:
            rights = []  # Its contact says why.
        failures = failure_findings(name, member.task_health, member.unwatched, _rejoin(member))
        if not (member.api and member.connected):
            message = f"{probe_state.contact}: {probe_state.message}".removesuffix(": ")
            remedy = _REMEDIES.get(
                probe_state.contact, "mend its network, or its credentials with `dispatcher join`"
            )
            return [
                Finding(check="contact", subject=name, result="problem", message=message, remedy=remedy),
                *rights,
                *failures,
            ]
        return [
            Finding(check="contact", subject=name, result="ok", message=f"Kubernetes {member.version}"),
            *rights,
            *failures,
            *self._operators(member),
            *findings_or_ok(list(self._orphans(member)), "orphans", name, "every copy has its Dispatch"),
            *([await self._hand_over(member, member.api)] if probe else []),
        ]

    def _operators(self, member: MemberConnection) -> list[Finding]:
        served = {kind.rpartition("/")[2] for kind in member.cluster.kinds}
        found = [
            Finding(
                check="operators",
                subject=member.name,
                result="problem",
                message=f"it serves {kind}, but makes no pods for one",
                remedy="see that the operator runs and watches every namespace, and read the copy's Events",
            )
            for kind in sorted(self._ignored_kinds(member))
        ]
        used = {dispatch.spec.job.kind for dispatch in self._sources.hub.unfinished.values()}
        if lacking := sorted(used - served - member.cluster.unreadable.keys()):
            message, remedy = (
                f"it lacks {', '.join(lacking)}, which the hub has jobs of",
                "install the operator",
            )
            found.append(
                Finding(
                    check="operators", subject=member.name, result="warning", message=message, remedy=remedy
                )
            )
        unused = KINDS.names - served
        summary = f"it serves {', '.join(sorted(served))}" if unused else "it serves every kind"
        return findings_or_ok(found, "operators", member.name, summary)

    def _ignored_kinds(self, member: MemberConnection) -> set[str]:
        """A CRD can't show that its operator is missing, but a copy that gets no pods does."""
        ignored = set()
        for dispatch in self._sources.hub.unfinished.values():
            placement = dispatch.status.placement
            if placement and placement.cluster == member.name and dispatch.status.phase is Phase.STARTING:
                site, now = member.job_on_member(dispatch.spec.job.uid), time.time()
                overdue = now - (placement.started_at or now) > _OPERATOR_SECONDS
                if overdue and site.copy and not site.pods_of(placement):
                    ignored.add(dispatch.spec.job.kind)
        return ignored

    def _orphans(self, member: MemberConnection) -> Iterator[Finding]:
        for orphan in self._sources.strays.orphans_on(member):
            yield Finding(
                check="orphans",
                subject=member.name,
                result="problem",
                message=f"{orphan} is ours, but the hub doesn't know its job",
                remedy="let it finish, then delete it on the member",
            )

    async def _hand_over(self, member: MemberConnection, api: Api) -> Finding:
        finding = Finding(
            check="hand-over", subject=member.name, result="ok", message="a rival gets no held room"
        )
        uses = [use for use in member.cluster.usage() if use.node.usable and not use.node.virtual]
        if not uses:
            return finding.replace(result="skipped", message="it has no ordinary node to try it on")
        emptiest = max(uses, key=lambda use: use.node.allocatable["pods"] - use.used["pods"]).node.name
        try:
            probe = HandOverProbe(
                api, self._sources.hub.identity, emptiest, self._sources.settings.pause_image
            )
            failure = await probe.failure()
        except ApiError as error:
            failure = str(error)
        remedy = "see that its scheduler runs; if it ignores nominations, send its jobs with gang-mode Check"
        return finding.replace(result="problem", message=failure, remedy=remedy) if failure else finding

    def _dispatch(self, owner: str) -> Dispatch | None:
        hub = self._sources.hub
        return hub.dispatches.items.get(hub.keys[owner]) if owner in hub.keys else None

    def _title(self, owner: str) -> str:
        dispatch = self._dispatch(owner)
        job = dispatch and dispatch.spec.job
        return f"{job.kind} {dispatch.key[0]}/{job.name}" if dispatch and job else f"the deleted job {owner}"


async def _rights(member: MemberConnection, api: Api) -> Finding:
    spec = member.record.spec
    missing = await missing_rights(api, member_rights(copy_roles=spec.copy_roles, distribute=spec.distribute))
    finding = Finding(
        check="rights", subject=member.name, result="ok", message="the hub has all that it needs"
    )
    if not missing:
        return finding
    listed = ", ".join(missing[:6]) + (f" and {len(missing) - 6} more" if len(missing) > 6 else "")
    return finding.replace(result="problem", message=f"the hub may not {listed}", remedy=_rejoin(member))


def _rejoin(member: MemberConnection) -> str:
    return f"run `{join_command(member.record)}`"
