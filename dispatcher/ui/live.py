"""The fleet as the caller's own credentials show it. What they may not see is left out, with a note."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from dispatcher.client import ApiError, Client, DispatcherError
from dispatcher.client.fleet import FleetClient
from dispatcher.client.hub import HubClient
from dispatcher.client.jobs import Job
from dispatcher.errors import ControllerUnavailable
from dispatcher.kube.errors import Forbidden
from dispatcher.ui.views import JobTable, member_views, queue_views
from dispatcher.warnings.model import JobWarning
from jobkinds.gang import Json

T = TypeVar("T")

_FRESH_SECONDS, _WARNINGS_SECONDS = 1.5, 30


class LiveFleet:
    """The page's data: a watch of the jobs, and a briefly cached snapshot of members and queues."""

    def __init__(self, client: Client, hub: HubClient, *, one_namespace: bool) -> None:
        """Raises DispatcherError or ApiError if there are no jobs that the caller may list."""
        self.jobs = JobTable()
        self._client, self._hub, self._fleet = client, hub, FleetClient(hub)
        self._everywhere = False
        if not one_namespace:
            with suppress(Forbidden):
                hub.require_jobs(None)
                self._everywhere = True
        if not self._everywhere:
            hub.require_jobs(client.namespace)
        self._watch_problem: str | None = None
        self._snapshot: tuple[float, Json] = 0, {}
        self._warnings: tuple[Job | None, float, tuple[JobWarning, ...]] = None, 0, ()
        """Of the job that was last shown. They cost a question, and seldom change."""
        self._refreshing = threading.Lock()
        threading.Thread(target=self._watch, daemon=True).start()

    def fleet(self) -> Json:
        """The members and queues. Open tabs share a snapshot, since each costs the hub a few writes."""
        with self._refreshing:
            if time.monotonic() >= self._snapshot[0]:
                snapshot = self._read_fleet()
                self._snapshot = time.monotonic() + _FRESH_SECONDS, snapshot
            return self._snapshot[1]

    def job(self, job: Job) -> Json:
        history = [entry.to_json() for entry in self._client.history(job)]
        known, expiry, warnings = self._warnings
        fresh = known == job and time.monotonic() < expiry
        explanation = self._client.why(job, warnings=not fresh)
        if not fresh:
            self._warnings = job, time.monotonic() + _WARNINGS_SECONDS, (warnings := explanation.warnings)
        return explanation.replace(warnings=warnings).to_json() | {"history": history}

    def _watch(self) -> None:
        """A watch outlasts outages by itself. It ends only on a refusal, such as of an expired token."""
        try:
            for status, deleted in self._client.watch(all_namespaces=self._everywhere):
                self.jobs.update(status, deleted)
        except (DispatcherError, ApiError) as error:
            self._watch_problem = f"The jobs are no longer followed: {error}. Start `dispatcher ui` again."

    def _read_fleet(self) -> Json:
        notes = [self._watch_problem] if self._watch_problem else []

        def allowed(read: Callable[[], list[T]], what: str) -> list[T]:
            try:
                return read()
            except Forbidden:
                notes.append(f"You may not list the fleet's {what}.")
                return []

        members, queues = allowed(self._fleet.members, "members"), allowed(self._fleet.queues, "queues")
        nodes = []
        try:
            nodes = self._fleet.nodes() if members else []
            queues = self._fleet.live_queues() if queues else []
        except ControllerUnavailable:
            notes.append("No controller answers, so this is what it last recorded.")
        except DispatcherError as error:
            notes.append(f"The nodes can't be shown: {error}.")
        return {
            "hub": self._hub.api.server,
            "scope": "all namespaces" if self._everywhere else f"namespace {self._client.namespace}",
            "members": member_views(members, nodes, time.time()),
            "queues": queue_views(queues),
            "notes": notes,
        }
