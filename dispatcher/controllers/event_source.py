"""How one part of the controller tells the others of a change."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class EventSource(Generic[T]):
    """Calls each listener with every value that is emitted."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[T], None]] = []

    def listen(self, listener: Callable[[T], None]) -> None:
        self._listeners.append(listener)

    def emit(self, value: T) -> None:
        """A listener that raises doesn't stop the rest. Its error is raised after all have been called."""
        failures = []
        for listener in self._listeners:
            try:
                listener(value)
            except Exception as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def on_change(self, old: T | None, new: T | None) -> None:
        """An informer's handler: emits the object's newest state, or its last one if it was deleted."""
        if (either := old if new is None else new) is not None:
            self.emit(either)
