"""The logs that answer a question about one attempt: of its pods that are left, and of its kept tails."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from dispatcher.api.dispatch import Dispatch, DispatchStatus, Phase
from dispatcher.api.enums import HistoryEvent
from dispatcher.api.kept_log import KeptAttempt, KeptTail, LogSource
from dispatcher.joblogs.pods import (
    has_started,
    pod_at,
    require_container,
    require_index,
    role_called,
    source_of,
)
from dispatcher.joblogs.roster import MOST_PODS, Source
from dispatcher.lifecycle.dispatch_object import kind_of
from dispatcher.lifecycle.observe.pods import JobPod
from dispatcher.query.answers import PageSource
from dispatcher.query.objects import Refused
from dispatcher.query.questions import LogQuestion
from jobkinds.words import counted, pod_of


@dataclass(frozen=True)
class ChosenLogs:
    sources: Sequence[Source] = ()
    pending: Collection[str] = ()
    """The UIDs of those that haven't started."""
    describe: Callable[[str], PageSource | None] = lambda _: None
    """By UID, any log of the attempt, since a reader goes on with one that it began on."""
    stands_in: bool = False
    """The leader has gone, and this is the pod that failed."""
    waiting: str | None = None
    """Why there is nothing to read."""
    notes: Sequence[str] = ()


def first_attempt(question: LogQuestion, status: DispatchStatus) -> int:
    """A job between two attempts shows its last, unless the reader waits for the next."""
    if question.attempt and question.attempt > status.attempt:
        raise Refused(f"there is no attempt {question.attempt}; the job's last is {status.attempt}")
    if question.attempt or status.placement or (question.follow and not status.phase.finished):
        return question.attempt or status.attempt
    ran = (each.attempt for each in status.history if each.event == HistoryEvent.DISPATCHED)
    return max(ran, default=status.attempt)


def select(
    question: LogQuestion,
    attempt: int,
    dispatch: Dispatch,
    pods: Mapping[str, tuple[str, JobPod]],
    kept: KeptAttempt | None,
) -> ChosenLogs:
    """`pods` are by UID, with their members. Raises Refused for a role, index or container that it lacks."""
    return _LogChooser(question, attempt, dispatch, pods, kept).select()


class _LogChooser:
    def __init__(
        self,
        question: LogQuestion,
        attempt: int,
        dispatch: Dispatch,
        pods: Mapping[str, tuple[str, JobPod]],
        kept: KeptAttempt | None,
    ) -> None:
        self._question, self._attempt, self._status = question, attempt, dispatch.status
        self._kind, self._placement = kind_of(dispatch), dispatch.status.placement
        self._live, self._pods = pods, [pod for _, pod in pods.values()]
        self._kept, self._tails = kept, list(kept.tails) if kept else []
        self._is_current = self._placement is not None and self._placement.attempt == attempt

    def select(self) -> ChosenLogs:
        question, placement = self._question, self._placement
        role = role_called(question.role, placement, self._kind) if placement else None
        if role and placement and self._is_current and not question.all_pods:
            require_index(question.index, role, placement)
        named = (question.role or "").lower()
        tails = [each for each in self._tails if named in ("", each.source.role.lower())]
        if question.all_pods:
            pods = [pod for pod in self._pods if named in ("", pod.role.lower())]
            found = self._of(pods, [each for each in tails if each.source.uid not in self._live])
        elif role and (pod := pod_at(question.index, role, self._pods, self._kind)):
            found = self._of([pod], [])
        else:
            found = self._of_pod_that_has_gone(tails, role.role if role else None)
        return replace(found, describe=self._describe)

    def _describe(self, uid: str) -> PageSource | None:
        if uid in self._live:
            cluster, pod = self._live[uid]
            # A container that waits to be restarted shows the run that crashed.
            crash = pod.crash if self._question.previous or not pod.running_containers else None
            return PageSource(
                **dict(source_of(pod, self._question.container, self._kind, crash)), cluster=cluster
            )
        source = next((each.source for each in self._tails if each.source.uid == uid), None)
        return PageSource(**dict(source), cluster=self._kept.cluster) if source and self._kept else None

    def _of_pod_that_has_gone(self, tails: list[KeptTail], role: str | None) -> ChosenLogs:
        question, status = self._question, self._status
        if question.role or question.index:
            of_role = [each for each in tails if role in (None, each.source.role)]
            leads = not question.index
            wanted = [t for t in of_role if t.source.index == question.index or (t.leader and leads)]
            return self._of([], wanted[:1], role)
        leader = [each for each in tails if each.leader]
        told = (each for each in reversed(status.history) if each.attempt == self._attempt)
        failed = next((each.pod for each in told if each.pod), None)
        # What a failed job is asked for is why it failed.
        ended_by_it = status.ended and status.phase is not Phase.SUCCEEDED and not question.attempt
        if leader and not (ended_by_it and failed):
            return self._of([], leader[:1], role)
        pods = [pod for pod in self._pods if pod.name == failed and (status.ended or not self._is_current)]
        tails = sorted(tails, key=lambda each: each.source.pod != failed)
        found = self._of(pods[:1], [] if pods else tails[:1], role)
        return replace(found, stands_in=not (leader and tails[0].leader and not pods))

    def _of(self, pods: list[JobPod], tails: list[KeptTail], role: str | None = None) -> ChosenLogs:
        question, container = self._question, self._question.container
        if container and pods:
            require_container(container, pods)
        some = bool(pods or tails)
        pods = [pod for pod in pods if not container or container in pod.containers]
        tails = [each for each in tails if container in (None, each.source.container)]
        if question.previous:
            pods = [pod for pod in pods if pod.restarts or (pod.crash and pod.crash.restarted)]
            tails = [each for each in tails if each.previous]
        if question.follow and (alive := sum(pod.alive for pod in pods)) > MOST_PODS:
            raise Refused(
                f"the job has {alive:,} pods, and at most {MOST_PODS} can be followed at once; "
                "name a role or one pod, or read them all without following"
            )
        pending = [pod for pod in pods if not has_started(pod, container)]
        sources: list[Source] = [*pods, *(each.source for each in tails)]
        if len(sources) > len(pending):
            return ChosenLogs(sources, {pod.uid for pod in pending}, notes=self._notes(pods, pending, tails))
        if pending:
            why = pending[0].pending_reason
            waiting = f"its pod {pending[0].name} hasn't started{why and ': '}{why}{self._earlier}"
        elif some and question.previous:
            waiting = f"no container of {'its pods' if question.all_pods else 'that pod'} has been restarted"
            waiting += self._earlier
        else:
            waiting = self._why_none(role)
        return ChosenLogs(sources if question.all_pods else (), {pod.uid for pod in pending}, waiting=waiting)

    def _notes(self, pods: list[JobPod], pending: list[JobPod], tails: list[KeptTail]) -> list[str]:
        question, notes = self._question, []
        if tails:
            names = " and ".join(each.source.pod for each in tails)
            has = "has" if len(tails) == 1 else "have"
            note = f"{names} of attempt {self._attempt} {has} gone, so only the kept last lines are shown"
            rest = [each.source.pod for each in self._tails if each not in tails]
            notes.append(note + (f". Those of {' and '.join(rest)} are kept too" if rest else ""))
        if pending and not question.follow:
            notes.append(f"{counted(len(pending), 'pod has', 'pods have')} yet to start")
        if len(pods) > MOST_PODS:
            notes.append(
                f"its {len(pods):,} pods are read {MOST_PODS} at a time, so not all lines are in order"
            )
        return notes

    def _why_none(self, role: str | None) -> str:
        question, status, placement = self._question, self._status, self._placement
        if self._tails:
            kept = " and ".join(_named(each.source) for each in self._tails)
            return f"that pod of attempt {self._attempt} has gone, and only the last lines of {kept} are kept"
        ran = self._attempt < status.attempt or (status.ended and placement and placement.started_at)
        if ran:
            return f"the pods of attempt {self._attempt} have gone, and nothing was kept of them"
        if placement is None:
            return f"it is {status.phase}{self._earlier}"
        which = "pods" if question.all_pods or not role else f"{pod_of(role)} {question.index}"
        return f"it has no {which} on {placement.cluster}{self._earlier}"

    @property
    def _earlier(self) -> str:
        return f"; for the attempt before, ask for attempt {self._attempt - 1}" if self._attempt > 1 else ""


def _named(source: LogSource) -> str:
    return f"{source.pod} ({source.container})" if source.container else source.pod
