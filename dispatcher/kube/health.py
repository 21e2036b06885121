"""What is failing in our work on one cluster: tasks that crashed, and objects that are skipped."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import StrEnum

from dispatcher.kube.errors import Json

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 300
# How long a task that runs again is still shown as having crashed.
_REMEMBERED_SECONDS = 600


class Scope(StrEnum):
    TASK = "task"
    OBJECT = "object"


@dataclass(frozen=True, slots=True)
class Failure:
    scope: Scope
    subject: str
    """Such as `the watch of pods`, or `PyTorchJob llm/train`."""
    message: str
    at: float
    count: int = 1
    reference: Json | None = None
    """The object at fault, as an Event refers to it. None when the fault is ours."""


class Health:
    """The current and recent failures on one cluster, for `doctor`, metrics and Events."""

    def __init__(self, cluster: str = "") -> None:
        self.cluster = cluster
        self.failures: dict[Hashable, Failure] = {}
        """The failures that have not yet ended."""
        self.on_failure: list[Callable[[Failure], None]] = []
        self.on_change: Callable[[], None] = lambda: None
        """Called when something begins or ceases to fail."""
        self._restarted: dict[str, Failure] = {}

    def failing(self, scope: Scope) -> list[Failure]:
        return [each for each in self.failures.values() if each.scope is scope]

    def restarted(self) -> list[Failure]:
        """The tasks that crashed lately, and run again."""
        return [each for each in self._restarted.values() if time.time() - each.at < _REMEMBERED_SECONDS]

    def fail(self, key: Hashable, scope: Scope, subject: str, error: BaseException) -> None:
        """Records a fault of ours, and logs its traceback."""
        self._record(key, Failure(scope, subject, f"{type(error).__name__}: {error}", time.time()), error)

    def skip(self, key: Hashable, subject: str, message: str, reference: Json | None = None) -> None:
        """Records an object that can't be read."""
        self._record(key, Failure(Scope.OBJECT, subject, message, time.time(), reference=reference), None)

    def recover(self, key: Hashable) -> None:
        if failure := self.failures.pop(key, None):
            if failure.scope is Scope.TASK:
                self._restarted[failure.subject] = failure
            self.on_change()

    def _record(self, key: Hashable, failure: Failure, error: BaseException | None) -> None:
        lasting = self.failures.get(key)
        earlier = lasting or self._restarted.pop(failure.subject, None)
        message, count = failure.message[:_LONGEST_MESSAGE], earlier.count + 1 if earlier else 1
        failure = self.failures[key] = replace(failure, message=message, count=count)
        # An object can fail at every retry, and the log needs it once.
        if failure.scope is Scope.TASK or lasting is None or lasting.message != failure.message:
            level, verb = (logging.ERROR, "Failed") if error else (logging.WARNING, "Skipped")
            where = f" on {self.cluster}" if self.cluster else ""
            log.log(level, "%s%s: %s: %s", verb, where, failure.subject, failure.message, exc_info=error)
        for listener in self.on_failure:
            listener(failure)
        if lasting is None:
            self.on_change()


_current: ContextVar[Health] = ContextVar("health")


def current_health() -> Health:
    """The Health of the cluster that the running task works for. Child tasks inherit it."""
    if (health := _current.get(None)) is None:
        report_to(health := Health())
    return health


def report_to(health: Health) -> None:
    _current.set(health)


def log_loop_error(loop: asyncio.AbstractEventLoop, context: Json) -> None:
    """uvloop reports a reset TLS connection as a crash. Its call or watch fails too, and says so properly."""
    if not (context.get("transport") and "the handler is closed" in str(context.get("exception"))):
        loop.default_exception_handler(context)
