"""Reads a job's log from the controller page by page, across its attempts."""

import time
from collections.abc import Iterator

from dispatcher.api.base import Model
from dispatcher.client.hub import HubClient
from dispatcher.client.jobs import Job
from dispatcher.client.queries import ask
from dispatcher.errors import ControllerUnavailable, DispatcherError
from dispatcher.kube.errors import Unreachable
from dispatcher.query.answers import LogPage
from dispatcher.query.questions import LogQuestion

_PAGE_SECONDS = 1
"""Each page is written to the hub, so a follower takes no more than one in this time."""
_OUTAGE_SECONDS = 120


class LogLine(Model):
    text: str
    pod: str
    cluster: str
    attempt: int

    def __str__(self) -> str:
        return self.text


def read_log(hub: HubClient, job: Job, question: LogQuestion) -> Iterator[LogLine]:
    answered: float | None = None
    while True:
        asked = time.monotonic()
        try:
            page = ask(hub, LogPage, "logs", question, namespace=job.namespace)
        except (ControllerUnavailable, Unreachable):
            # A follower outlasts a restart of the controller or the hub.
            if not question.follow or answered is None or asked - answered > _OUTAGE_SECONDS:
                raise
            time.sleep(_PAGE_SECONDS)
            continue
        answered = time.monotonic()
        if page.pod and page.cluster and page.attempt:
            for text in page.lines:
                yield LogLine(text=text, pod=page.pod, cluster=page.cluster, attempt=page.attempt)
        question = question.replace(cursor=page.cursor or question.cursor)
        if page.more:
            continue
        if page.finished or not question.follow:
            if page.waiting and not question.cursor:
                raise DispatcherError(f"{job} has no log to read: {page.waiting}")
            return
        time.sleep(max(0, asked + _PAGE_SECONDS - time.monotonic()))
