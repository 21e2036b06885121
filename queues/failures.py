"""Keeps an error in the work for one job from stopping the work for the others."""

from collections.abc import Iterator
from contextlib import contextmanager


class FailureLog:
    def __init__(self) -> None:
        self._errors: dict[str, Exception] = {}

    @contextmanager
    def of(self, key: str) -> Iterator[None]:
        """Records an error in the block against this job, and goes on after the block."""
        try:
            yield
        except Exception as error:
            self._errors.setdefault(key, error)

    def take(self) -> dict[str, Exception]:
        errors, self._errors = self._errors, {}
        return errors
