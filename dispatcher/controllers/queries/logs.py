"""Answers questions about a job's logs, a page at a time, from one attempt to the next."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from dispatcher.api.dispatch import Dispatch
from dispatcher.api.kept_log import KeptAttempt
from dispatcher.controllers.queries.attempt_log import PAGE_BYTES, AttemptLog
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.controllers.queries.pod_log import PodLog
from dispatcher.joblogs.lines import StampedLine
from dispatcher.joblogs.merge import size_of
from dispatcher.joblogs.roster import MOST_PODS, order_of
from dispatcher.joblogs.selection import first_attempt
from dispatcher.query.answers import LogCursor, LogPage, LogPlace
from dispatcher.query.objects import NEW_JOB_SECONDS, Refused
from dispatcher.query.questions import ExcerptsQuestion, LogQuestion

_QUIET_SECONDS = 20
"""A follower of a quiet log asks again this often."""
_GLANCE_SECONDS, _GATHER_SECONDS, _FILL_SECONDS = 0.25, 0.05, 2
_PARKED_SECONDS = 10
_MOST_STREAMS, _MOST_STREAMS_A_NAMESPACE = 4 * MOST_PODS, 2 * MOST_PODS


class _Page:
    """A page while it is being filled."""

    def __init__(self) -> None:
        self.size, self.first_at = 0, 0.0
        self.lines: list[tuple[int, StampedLine]] = []
        self.logs: dict[PodLog, int] = {}
        self.notes: list[str] = []

    def add(self, lines: Iterable[tuple[PodLog, StampedLine]]) -> None:
        for log, line in lines:
            self.lines.append((self.include(log), line))
            self.size += size_of(line)

    def include(self, log: PodLog) -> int:
        self.first_at = self.first_at or time.monotonic()
        return self.logs.setdefault(log, len(self.logs))

    def answer(self, attempt: int) -> LogPage:
        return LogPage(
            lines=tuple(line.text.decode(errors="replace") for _, line in self.lines),
            times=tuple(line.time for _, line in self.lines),
            origins=tuple(origin for origin, _ in self.lines),
            sources=tuple(each.source for each in self.logs),
            attempt=attempt,
            notes=tuple(self.notes),
        )


class LogReader:
    """It keeps a reader's streams open for a while, in case the next page is asked for."""

    def __init__(self, context: QueryContext) -> None:
        self._context = context
        self._open: dict[AttemptLog, str] = {}
        """With their namespaces."""
        self._parked: dict[tuple[str, LogQuestion], list[tuple[AttemptLog, asyncio.TimerHandle]]] = {}
        """By the question that continues them."""

    async def excerpts(self, namespace: str, question: ExcerptsQuestion) -> list[KeptAttempt]:
        dispatch = self._context.hub.current_dispatch((namespace, question.dispatch))
        attempts = await self._context.logs.store.read(dispatch) if dispatch else ()
        return [each.replace(tails=()) for each in attempts]

    async def page(self, namespace: str, question: LogQuestion) -> LogPage:
        deadline, place = time.monotonic() + _QUIET_SECONDS, question.place or LogPlace()
        question = question.replace(follow=question.follow and not question.previous)
        jobs, key = self._context.hub.jobs, (namespace, question.dispatch)
        if not (place.job or question.cursor or key in jobs):
            await asyncio.sleep(NEW_JOB_SECONDS)
        reading = self._unpark((namespace, question))
        while reading is None:
            if dispatch := self._dispatch(namespace, question, place.job):
                reading = AttemptLog(self._context, question, _resumed(question, dispatch), dispatch)
            elif (gone := bool(place.job) or key not in jobs) or not question.follow or _is_past(deadline):
                return LogPage(place=place, waiting="it isn't dispatched", finished=gone)
            else:
                await asyncio.sleep(_GLANCE_SECONDS)
        self._open[reading], parked = namespace, False
        try:
            page = await self._fill(reading, namespace, question, deadline)
            if not reading.is_read:
                self._park((namespace, _following(question, page)), reading)
                parked = True
            return page
        finally:
            if not parked:
                self._close(reading)

    async def _fill(
        self, reading: AttemptLog, namespace: str, question: LogQuestion, deadline: float
    ) -> LogPage:
        page = _Page()
        # A follower gets its lines at once, and anybody else full pages.
        gather = _GATHER_SECONDS if question.follow else _FILL_SECONDS
        while True:
            reading.changed.clear()
            if _is_past(reading.stale_at):
                await self._refresh(reading, namespace, question)
            page.add(reading.take(PAGE_BYTES - page.size))
            if question.follow and not page.lines:
                page.add(reading.take_overdue())
            for log in reading.retire():
                _retire(log, page, question)
            page.notes += reading.notes
            reading.notes.clear()
            one_is_read = page.logs and not (question.all_pods or reading.logs)
            gathered = page.first_at and _is_past(page.first_at + gather)
            if page.size >= PAGE_BYTES or gathered or one_is_read or reading.is_read or _is_past(deadline):
                break
            if page.notes and question.follow and not page.logs:
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_SECONDS if page.logs else _GLANCE_SECONDS):
                    await reading.changed.wait()
        full = page.size >= PAGE_BYTES
        page.add(reading.take_overdue())
        return _answer(page, reading, question, full=full)

    async def _refresh(self, reading: AttemptLog, namespace: str, question: LogQuestion) -> None:
        began = time.monotonic()
        await reading.refresh(self._dispatch(namespace, question, reading.job))
        reading.open(self._room(namespace, reading) if question.all_pods else 1)
        # A job of thousands of pods is looked at less often, so that its reader takes little of the loop.
        pause = 10 * (time.monotonic() - began)
        reading.stale_at = began + min(max(_GLANCE_SECONDS, pause), _FILL_SECONDS)

    def _dispatch(self, namespace: str, question: LogQuestion, job: str) -> Dispatch | None:
        found = self._context.hub.current_dispatch((namespace, question.dispatch))
        return found if found and job in ("", found.spec.job.uid) else None

    def _room(self, namespace: str, reading: AttemptLog) -> int:
        used = Counter[str]()
        for each, where in self._open.items():
            used[where] += len(each.logs)
        room = min(_MOST_STREAMS - used.total(), _MOST_STREAMS_A_NAMESPACE - used[namespace])
        if reading.follows and room < reading.unopened:
            raise Refused("the controller follows too many pods' logs just now; follow fewer, or try again")
        return max(room, 0 if reading.logs else 1)

    def _park(self, key: tuple[str, LogQuestion], reading: AttemptLog) -> None:
        timer = asyncio.get_running_loop().call_later(_PARKED_SECONDS, self._expire, key)
        self._parked.setdefault(key, []).append((reading, timer))

    def _unpark(self, key: tuple[str, LogQuestion]) -> AttemptLog | None:
        if key not in self._parked:
            return None
        reading, timer = self._parked[key].pop(0)
        timer.cancel()
        if not self._parked[key]:
            del self._parked[key]
        return reading

    def _expire(self, key: tuple[str, LogQuestion]) -> None:
        if reading := self._unpark(key):
            self._close(reading)

    def _close(self, reading: AttemptLog) -> None:
        del self._open[reading]
        reading.close()


def _is_past(moment: float) -> bool:
    return time.monotonic() >= moment


def _resumed(question: LogQuestion, dispatch: Dispatch) -> LogPlace:
    if question.place and question.place.attempt:
        return question.place
    place = LogPlace(job=dispatch.spec.job.uid, attempt=first_attempt(question, dispatch.status))
    return place.replace(began=order_of(0), cursors=(question.cursor,)) if question.cursor else place


def _retire(log: PodLog, page: _Page, question: LogQuestion) -> None:
    if log.error and not (question.all_pods or question.follow):
        raise Refused(f"the log of {log.source.pod} can't be read: {log.error}")
    if log.error:
        page.notes.append(f"the log of {log.source.pod} couldn't be read to its end: {log.error}")
    else:
        page.include(log)


def _answer(page: _Page, reading: AttemptLog, question: LogQuestion, *, full: bool) -> LogPage:
    place, finished = reading.place, reading.is_read
    if moves_on := finished and question.follow and reading.has_successor and not question.attempt:
        # Only the first attempt's logs begin near their ends.
        place, finished = LogPlace(job=place.job, attempt=reading.attempt + 1, began=order_of(0)), False
    answer = page.answer(reading.attempt).replace(
        place=place,
        more=not finished and bool(full or moves_on or not question.follow),
        finished=finished,
        waiting=None if reading.has_begun else reading.waiting,
    )
    if question.place or not page.logs:
        return answer
    [log] = page.logs
    cursor = LogCursor(pod_uid=log.source.uid, time=log.delivered.time, repeats=log.delivered.repeats)
    return answer.replace(pod=log.source.pod, cluster=log.source.cluster, cursor=cursor)


def _following(question: LogQuestion, page: LogPage) -> LogQuestion:
    """What the asker of that page asks next."""
    if question.place:
        return question.replace(place=page.place)
    return question.replace(cursor=page.cursor or question.cursor)
