"""The Python API. Programs import it from `dispatcher`."""

from dispatcher.api.dispatch import Phase
from dispatcher.client.client import Client
from dispatcher.client.errors import ControllerUnavailable, DispatcherError, JobNotFound, WaitTimeout
from dispatcher.client.jobs import Job, JobStatus
from dispatcher.kube.errors import ApiError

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
