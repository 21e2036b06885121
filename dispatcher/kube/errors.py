"""Everything that a call to an API server can raise."""

from __future__ import annotations

from typing import Any

Json = dict[str, Any]


class ApiError(Exception):
    """A refused or failed call. It never holds a request's body or a credential."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(status, reason, message)
        self.status, self.reason, self.message, self.retry_after = status, reason, message, retry_after

    def __str__(self) -> str:
        return self.message or self.reason

    @staticmethod
    def of(status: int, reason: str, message: str, retry_after: float | None = None) -> ApiError:
        """The most specific error for an HTTP status."""
        kind = AlreadyExists if reason == "AlreadyExists" else _BY_STATUS.get(status, ApiError)
        return kind(status, reason, message, retry_after)

    @staticmethod
    def of_status(status: Json) -> ApiError:
        """The error in a Status object, as a watch delivers it."""
        return ApiError.of(status.get("code", 500), status.get("reason", ""), status.get("message", ""))


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    pass


class AlreadyExists(Conflict):
    pass


class Unauthorized(ApiError):
    pass


class Forbidden(ApiError):
    pass


class Invalid(ApiError):
    pass


class Expired(ApiError):
    """The resource version or continue token is too old: list again."""


class Unreachable(ApiError):
    """No answer: a network or TLS failure, or a timeout. A write may have happened all the same."""


class BadKubeconfig(Unreachable):
    """No call could be made, because the kubeconfig is missing or unusable."""

    def __init__(self, message: str) -> None:
        super().__init__(0, "BadKubeconfig", message)


_BY_STATUS: dict[int, type[ApiError]] = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    422: Invalid,
}
