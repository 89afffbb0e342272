"""Errors on the wire: a gRPC code for the class, and the reason in a trailer."""

import grpc

from samegrain import errors

REASON_TRAILER = "samegrain-reason"
UNREACHABLE = "UNREACHABLE"

_CODES: dict[type[errors.SamegrainError], grpc.StatusCode] = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.AlreadyExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.Conflict: grpc.StatusCode.ABORTED,
    errors.WrongState: grpc.StatusCode.FAILED_PRECONDITION,
    errors.LimitExceeded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.OutOfRange: grpc.StatusCode.OUT_OF_RANGE,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.TimedOut: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.Cancelled: grpc.StatusCode.CANCELLED,
    errors.Internal: grpc.StatusCode.INTERNAL,
}
_CLASSES = {code: kind for kind, code in _CODES.items()}


def code_of(error: errors.SamegrainError) -> grpc.StatusCode:
    return next((_CODES[kind] for kind in type(error).__mro__ if kind in _CODES), grpc.StatusCode.INTERNAL)


def error_of(code: grpc.StatusCode, message: str, reason: str | None) -> errors.SamegrainError:
    return _CLASSES.get(code, errors.Internal)(message, reason)


def translate(failure: grpc.RpcError, address: str) -> errors.SamegrainError:
    trailers = {item[0]: item[1] for item in failure.trailing_metadata() or ()}  # type: ignore[index]
    reason, message = trailers.get(REASON_TRAILER), failure.details() or failure.code().name
    # A bare "CANCELLED" is what gRPC tells a call that reaches a server just as it stops.
    if reason is None and (failure.code() is grpc.StatusCode.UNAVAILABLE or message == "CANCELLED"):
        return errors.Unavailable(
            f"cannot reach {address}: check the address, and that the certificates suit it ({message})", UNREACHABLE
        )
    return error_of(failure.code(), message, reason)
