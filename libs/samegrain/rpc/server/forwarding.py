"""Forwarding: an endpoint proxies the calls that it does not serve, under the caller's principal."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from samegrain.errors import DATABASE_UNAVAILABLE, Unavailable
from samegrain.rpc.auth.authorizer import PRINCIPAL_HEADER, AuthorizedCall
from samegrain.rpc.client.grpc_transport import is_repeatable
from samegrain.rpc.client.picker import NO_MEMBER, RoundRobinPicker
from samegrain.rpc.service import Service
from samegrain.rpc.transport import Transport, retry

HOPS_HEADER = "samegrain-hops-bin"
MAX_HOPS = 3  # to a member, to its leader, and once more if the leader has just changed
NO_DEADLINE_S = 5e7  # about the longest that gRPC will carry
HEALTH_CHECK = "/grpc.health.v1.Health/Check"
CHECK_TIMEOUT_S = 2.0


def kind_of(method: MethodDescriptor) -> str:
    return "_".join("stream" if streams else "unary" for streams in (method.client_streaming, method.server_streaming))


class Forwarder:
    def __init__(self, transport: Transport, picker: RoundRobinPicker) -> None:
        self._picker = picker
        self._sender = lru_cache(maxsize=1024)(lambda address, kind, path: transport.at(address).method(kind, path))

    def of(self, method: MethodDescriptor, service: Service | None) -> Callable[..., Any]:
        """Sends a call's bytes to `service`'s leader or, with no service here, to any member that has one."""
        service_name, kind = method.containing_service.full_name, kind_of(method)
        path, repeatable = f"/{service_name}/{method.name}", is_repeatable(method)

        def find() -> str | None:
            return service.leader() if service else self._picker.locate(service_name)

        def find_alive() -> str | None:
            """A dead member stays listed until its lease ends. Probe it before a call that cannot be retried."""
            if address := find():
                self._sender(address, "unary_unary", HEALTH_CHECK)(b"", timeout=CHECK_TIMEOUT_S)
            return address

        def send(
            address: str | None, raw: Any, call: AuthorizedCall, here: Callable[[Any, AuthorizedCall], Any]
        ) -> Any:
            if address is None:
                return here(raw, call)
            hops = call.metadata.get(HOPS_HEADER, b"") + b"."
            if len(hops) > MAX_HOPS:
                raise Unavailable("the members do not yet agree on a leader: call again", NO_MEMBER)
            metadata = ((PRINCIPAL_HEADER, call.principal.encode()), (HOPS_HEADER, hops))
            timeout_s = min(call.context.time_remaining(), NO_DEADLINE_S)
            answer = self._sender(address, kind, path)(raw, timeout=timeout_s, metadata=metadata)
            return _relayed(answer, call) if method.server_streaming else answer

        def forward(raw: Any, call: AuthorizedCall, here: Any = None) -> Any:
            retry_for_s = self._picker.retry_for_s
            if repeatable:  # every member has the same database, so waiting for that is left to the client
                return retry(
                    lambda: send(find(), raw, call, here),
                    retry_for_s,
                    lambda error: error.reason != DATABASE_UNAVAILABLE and call.active(),
                )
            return send(retry(find_alive, retry_for_s, lambda _: call.active()), raw, call, here)

        return forward


def _relayed(replies: Any, call: AuthorizedCall) -> Iterator[bytes]:
    """The next member's stream, which ends when the caller's does."""
    if not call.context.add_callback(replies.cancel):
        replies.cancel()
    yield from replies
