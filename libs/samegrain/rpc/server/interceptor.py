"""What happens around every RPC: limits, identity, access, forwarding, metrics, traces, audit and errors."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Counter, Histogram

from samegrain import errors
from samegrain.logs import log
from samegrain.rpc import status
from samegrain.rpc.auth.authorizer import AuthorizedCall, Authorizer
from samegrain.rpc.context import current
from samegrain.rpc.server.call_streams import CallStream, CallStreams, answer_each, unary_of
from samegrain.rpc.server.error_details import set_error
from samegrain.rpc.server.forwarding import Forwarder, kind_of
from samegrain.rpc.server.limits import BatchLock, ConcurrencyLimit, may_queue
from samegrain.rpc.server.settings import ServerSettings
from samegrain.rpc.service import Needs, Service

if TYPE_CHECKING:
    from samegrain.rpc.telemetry.tracing import Tracer

BATCH_BYTES = 16 << 10

_SECONDS = Histogram(
    "samegrain_rpc_seconds",
    "Time to answer a call, or the life of a stream; its count is the number of calls",
    ["method", "code"],
    buckets=(0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30),
)
_REFUSALS = Counter("samegrain_rpc_refusals", "Calls refused for want of identity or permission")
_seconds = cache(_SECONDS.labels)


class Interceptor:
    def __init__(
        self, authorizer: Authorizer, forwarder: Forwarder, tracer: "Tracer | None", settings: ServerSettings
    ) -> None:
        self._authorizer, self._forwarder, self._tracer = authorizer, forwarder, tracer
        self._calls, self._streams = (
            ConcurrencyLimit("calls", settings.max_calls),
            ConcurrencyLimit("streams", settings.max_streams),
        )
        self._queued = ConcurrencyLimit("queued calls", settings.max_queued_calls)
        self._id_streams = ConcurrencyLimit("ID streams", settings.max_id_streams)
        self._call_streams = CallStreams(settings.id_stream_idle_s)
        self._upload_wait_s = settings.upload_wait_s
        self._batch_lock = BatchLock()

    def close(self) -> None:
        self._call_streams.close()

    def handler(self, method: MethodDescriptor, service: Service | None) -> Any:
        """For `method`, answered by `service` or else forwarded. Messages cross it as bytes."""
        if carried := unary_of(method):
            return self._call_stream_handler(method, carried, service)
        name, answer = _name(method), self._dispatcher(method, service)
        authorizer, tracer = self._authorizer, self._tracer
        uploads, streams = method.client_streaming, method.server_streaming
        limit = self._streams if uploads or streams else self._queued if may_queue(method) else self._calls

        def begin(call: AuthorizedCall, request: Any) -> Any:
            current.set(call)
            if tracer:
                call.span = tracer.begin(name, call.metadata)
            call.authenticate()
            limit.enter(call)
            if uploads:
                # A worker's stream, which goes both ways, may well be silent.
                request = _reauthorized(
                    request if streams else _with_idle_timeout(request, call, self._upload_wait_s), call
                )
            return answer(request, call)

        def end(call: AuthorizedCall, began_s: float, error: errors.SamegrainError | None) -> None:
            limit.leave(call)
            _observe(call, name, began_s, error)
            current.set(None)
            if error is not None:
                set_error(call.context, error, call.request_id)

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            call, began_s, error = AuthorizedCall(authorizer, context), time.perf_counter(), None
            try:
                return begin(call, request)
            except BaseException as failure:  # a Rust extension's panic is no `Exception`, and gRPC would never answer
                error = _reportable(failure, call)
                return b""
            finally:
                end(call, began_s, error)

        def stream(request: Any, context: grpc.ServicerContext) -> Iterator[bytes]:
            call, began_s, error = AuthorizedCall(authorizer, context), time.perf_counter(), None
            try:
                yield from _reauthorized(begin(call, request), call)
            except GeneratorExit:
                raise
            except BaseException as failure:
                error = _reportable(failure, call)
            finally:
                end(call, began_s, error)

        return getattr(grpc, f"{kind_of(method)}_rpc_method_handler")(stream if streams else unary)

    def _call_stream_handler(self, method: MethodDescriptor, unary: MethodDescriptor, service: Service | None) -> Any:
        """Each request is admitted, answered and observed as one call of `unary`. A forwarder relays the stream."""
        name, unary_name, answer = _name(method), _name(unary), self._dispatcher(unary, service)
        tracer, limit, forward = self._tracer, self._id_streams, self._forwarder.of(method, None)

        def answer_one(call: AuthorizedCall, request: bytes) -> Any:
            began_s, error = time.perf_counter(), None
            call.required.clear()  # or it would grow with every sequence that is named
            if tracer:
                call.span = tracer.begin(unary_name, call.metadata)
            try:
                if not call.active():
                    raise call.interruption or errors.Cancelled("the caller went away")
                return answer(request, call)
            except BaseException as failure:
                raise (error := _reportable(failure, call)) from None
            finally:
                _observe(call, unary_name, began_s, error)
                call.span = None

        def serve(requests: Iterator[bytes], context: grpc.ServicerContext, send: Callable[[Any], None]) -> None:
            call, began_s, refusal = AuthorizedCall(self._authorizer, context), time.perf_counter(), None
            stream = CallStream(call, send)
            current.set(call)
            try:
                call.authenticate()
                limit.enter(call)
                messages = stream.received(requests)
                with self._call_streams.watching(stream):
                    stream.send_all(
                        answer_each(method, messages, partial(answer_one, call)) if service else forward(messages, call)
                    )
            except BaseException as failure:
                stream.end(refusal := _reportable(failure, call))
            finally:
                limit.leave(call)
                _observe(call, name, began_s, refusal or stream.refusal)
                current.set(None)

        # gRPC then passes `send`, through which another thread can end the stream. Its health service does the same.
        serve.experimental_non_blocking = True  # type: ignore[attr-defined]
        return grpc.stream_stream_rpc_method_handler(serve)

    def _dispatcher(self, method: MethodDescriptor, service: Service | None) -> Callable[[Any, AuthorizedCall], Any]:
        forward = self._forwarder.of(method, service)
        if service is None:
            return forward
        handler = getattr(service, method.name)
        needs: Needs = handler.needs  # an RPC that declares nothing stops the server from starting
        parse, leader = GetMessageClass(method.input_type).FromString, service.leader
        uploads, streams = method.client_streaming, method.server_streaming

        def here(raw: Any, call: AuthorizedCall) -> Any:
            if uploads:
                request: Any = map(parse, raw)
                if (first := next(request, None)) is None:
                    raise errors.InvalidInput("the stream ended before its first message", "EMPTY_STREAM")
                request = itertools.chain([first], request)
            else:
                request = first = parse(raw)
            call.admit(needs, first)
            if not (uploads or streams or may_queue(method)) and len(raw) > BATCH_BYTES:
                with self._batch_lock.take():
                    return handler(request, call).SerializeToString()
            answer = handler(request, call)
            return (reply.SerializeToString() for reply in answer) if streams else answer.SerializeToString()

        return lambda raw, call: here(raw, call) if leader() is None else forward(raw, call, here)


def _name(method: MethodDescriptor) -> str:
    return f"{method.containing_service.name}/{method.name}"


def _with_idle_timeout(messages: Iterator[bytes], call: AuthorizedCall, wait_s: float) -> Iterator[bytes]:
    """An upload that stalls is cut off, or it would keep its place in the queue for ever."""
    while True:
        alarm = threading.Timer(wait_s, call.context.cancel)
        alarm.daemon = True
        alarm.start()
        try:
            message = next(messages, None)
        finally:
            alarm.cancel()
        if message is None:
            return
        yield message


def _reauthorized(messages: Iterator[bytes], call: AuthorizedCall) -> Iterator[bytes]:
    for message in messages:
        call.confirm()
        yield message
    if call.interruption:
        raise call.interruption


def _reportable(failure: BaseException, call: AuthorizedCall) -> errors.SamegrainError:
    if isinstance(failure, errors.SamegrainError):
        return failure
    if isinstance(failure, DecodeError):
        return errors.InvalidInput("the request is not a valid message of this RPC's type", "MALFORMED_MESSAGE")
    if not call.context.is_active():
        return errors.Cancelled("the caller went away")
    log.exception("call failed")
    return errors.Internal(f"Samegrain failed; its log has the cause, under request id {call.request_id}")


def _observe(call: AuthorizedCall, method: str, began_s: float, error: errors.SamegrainError | None) -> None:
    code = "OK" if error is None else status.code_of(error).name
    _seconds(method, code).observe(time.perf_counter() - began_s)
    _record(call, method, error)
    if call.span:
        call.span.end(code, call.request_id)


def _record(call: AuthorizedCall, method: str, error: errors.SamegrainError | None) -> None:
    outcome = "OK" if error is None else error.reason
    if isinstance(error, errors.PermissionDenied | errors.Unauthenticated):
        _REFUSALS.inc()
        log.audit(method=method, outcome=outcome, refused=str(error))
    elif (changes := call.changes()) or call.details:
        log.audit(method=method, outcome=outcome, changes=changes, **call.details)
    else:
        log.debug("call", method=method, outcome=outcome)
