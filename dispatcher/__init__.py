"""Dispatches AI batch jobs from a hub cluster to its members."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dispatcher.client import (
        ApiError,
        Client,
        ControllerUnavailable,
        DispatcherError,
        Job,
        JobNotFound,
        JobStatus,
        Phase,
        WaitTimeout,
    )

__all__ = [
    "ApiError",
    "Client",
    "ControllerUnavailable",
    "DispatcherError",
    "Job",
    "JobNotFound",
    "JobStatus",
    "Phase",
    "WaitTimeout",
]


def __getattr__(name: str) -> Any:
    # Importing the core must not load the client.
    if name in __all__:
        return getattr(import_module("dispatcher.client"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
