"""The errors of the commands and the Python API, beside the hub's own ApiError."""


class DispatcherError(Exception):
    """A refusal or a failure. The message says what to do about it."""


class JobNotFound(DispatcherError):
    """There is no such job, or there no longer is."""


class WaitTimeout(DispatcherError, TimeoutError):
    """The time ran out. The job goes on."""


class ControllerUnavailable(DispatcherError):
    """The question needs the controller, and none answered."""
