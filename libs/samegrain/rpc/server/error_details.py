"""The trailers of a failed call: its reason as `google.rpc.ErrorInfo`, and as plain text for simple clients."""

from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status
from grpc import ServicerContext

from samegrain.errors import SamegrainError
from samegrain.rpc import status
from samegrain.rpc.context import REQUEST_ID_HEADER

DOMAIN = "samegrain"
MAX_MESSAGE_BYTES = 1500  # it travels twice, once percent-encoded, and clients cap the trailers at 8 KB


def set_error(context: ServicerContext, error: SamegrainError, request_id: str) -> None:
    """Unlike `abort`, this raises nothing, so it is safe while a generator closes."""
    code, message = status.code_of(error), str(error).encode()[:MAX_MESSAGE_BYTES].decode(errors="ignore")
    details = Status(code=code.value[0], message=message)
    details.details.add().Pack(ErrorInfo(reason=error.reason, domain=DOMAIN, metadata={"request_id": request_id}))
    context.set_code(code)
    context.set_details(message)
    context.set_trailing_metadata(
        (
            (status.REASON_TRAILER, error.reason),
            (REQUEST_ID_HEADER, request_id),
            ("grpc-status-details-bin", details.SerializeToString()),
        )
    )
