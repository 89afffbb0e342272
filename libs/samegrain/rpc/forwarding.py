"""One address is enough: an endpoint passes on the calls that it does not serve, in the caller's name."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from samegrain.errors import Unavailable
from samegrain.rpc.guard import PRINCIPAL_HEADER, GuardedCall
from samegrain.rpc.remote import passing_for
from samegrain.rpc.rota import NO_MEMBER, Rota
from samegrain.rpc.service import Service
from samegrain.rpc.transport import Transport, patiently

HOPS_HEADER = "samegrain-hops-bin"
MAX_HOPS = 3  # to a member, to its leader, and once more if the leader has just changed
NO_DEADLINE_S = 1e8


def kind_of(method: MethodDescriptor) -> str:
    return "_".join("stream" if streams else "unary" for streams in (method.client_streaming, method.server_streaming))


class Forwarder:
    def __init__(self, transport: Transport, rota: Rota) -> None:
        self._transport, self._rota = transport, rota

    def of(self, method: MethodDescriptor, service: Service | None) -> Callable[..., Any]:
        """Sends a call's bytes to `service`'s leader or, with no service here, to any member that has one."""
        service_name, kind = method.containing_service.full_name, kind_of(method)
        path = f"/{service_name}/{method.name}"
        passing = passing_for(kind, path)
        sender = lru_cache(maxsize=16)(lambda address: self._transport.at(address).method(kind, path))

        def attempt(raw: Any, call: GuardedCall, here: Callable[[Any, GuardedCall], Any]) -> Any:
            address = service.leader() if service else self._rota.locate(service_name)
            if address is None:
                return here(raw, call)
            hops = call.metadata.get(HOPS_HEADER, b"") + b"."
            if len(hops) > MAX_HOPS:
                raise Unavailable("the members do not yet agree on a leader: call again", NO_MEMBER)
            metadata = ((PRINCIPAL_HEADER, call.principal.encode()), (HOPS_HEADER, hops))
            left_s = call.context.time_remaining()
            answer = sender(address)(raw, timeout=left_s if left_s < NO_DEADLINE_S else None, metadata=metadata)
            return _relayed(answer, call) if method.server_streaming else answer

        def forward(raw: Any, call: GuardedCall, here: Any = None) -> Any:
            return patiently(
                lambda: attempt(raw, call, here), self._rota.patience_s, lambda error: passing(error) and call.active()
            )

        return forward


def _relayed(replies: Any, call: GuardedCall) -> Iterator[bytes]:
    """The next member's stream, which ends when the caller's does."""
    if not call.context.add_callback(replies.cancel):
        replies.cancel()
    yield from replies
