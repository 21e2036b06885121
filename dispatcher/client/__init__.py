"""The Python API. Programs import it from `dispatcher`."""

from dispatcher.api.dispatch import Phase as Phase
from dispatcher.client.client import Client as Client
from dispatcher.client.jobs import Job as Job
from dispatcher.client.jobs import JobStatus as JobStatus
from dispatcher.errors import ControllerUnavailable as ControllerUnavailable
from dispatcher.errors import DispatcherError as DispatcherError
from dispatcher.errors import JobNotFound as JobNotFound
from dispatcher.errors import WaitTimeout as WaitTimeout
from dispatcher.kube.errors import ApiError as ApiError
