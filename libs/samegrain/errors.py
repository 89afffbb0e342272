"""Every error that a caller can meet. `rpc/status.py` maps the classes to gRPC codes."""

DATABASE_UNAVAILABLE = "DATABASE_UNAVAILABLE"


class SamegrainError(Exception):
    """The message is for people and says what to do next; `reason` is stable, for programs."""

    reason = "UNKNOWN"

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        if reason:
            self.reason = reason


class InvalidInput(SamegrainError):
    """The request is wrong, whatever state the system is in."""

    reason = "INVALID_INPUT"


class NotFound(SamegrainError):
    reason = "NOT_FOUND"


class AlreadyExists(SamegrainError):
    reason = "ALREADY_EXISTS"


class Conflict(SamegrainError):
    """Someone else changed the thing first. Read it again, then retry."""

    reason = "CONFLICT"


class WrongState(SamegrainError):
    """The request is well formed, but something has to change before it can succeed."""

    reason = "WRONG_STATE"


class FullPackageNeeded(WrongState, ImportError):
    """Only samegrain-client is installed, and it lacks what was asked for."""

    reason = "FULL_PACKAGE_NEEDED"


class LimitExceeded(SamegrainError):
    """A stated limit on size or load was passed, or the disk is full."""

    reason = "LIMIT_EXCEEDED"


class OutOfRange(SamegrainError):
    reason = "OUT_OF_RANGE"


class Unauthenticated(SamegrainError):
    reason = "UNAUTHENTICATED"


class PermissionDenied(SamegrainError):
    reason = "PERMISSION_DENIED"


class Unavailable(SamegrainError):
    """Nothing can answer just now. A write that fails this way may still have been applied."""

    reason = "UNAVAILABLE"


class TimedOut(Unavailable):
    reason = "TIMED_OUT"


class Cancelled(SamegrainError):
    reason = "CANCELLED"


class Internal(SamegrainError):
    """A fault in Samegrain itself."""

    reason = "INTERNAL"
