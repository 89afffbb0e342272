"""The interface that a service implements. The same handlers answer over gRPC and in-process."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from google.protobuf.descriptor import ServiceDescriptor

    from samegrain.errors import SamegrainError
    from samegrain.rpc.auth.rules import Action
    from samegrain.rpc.telemetry.tracing import Tracer
    from samegrain.rpc.transport import Transport
    from samegrain.store import Store

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Host:
    """The process that a service runs in."""

    instance: str
    """Unique to this run of this process."""
    address: str
    """Where other members reach it; empty when embedded."""
    home: Path
    given_store: Store | None
    """None in a worker, which has no access to it."""
    transport: Transport
    """To the other services, under this process's own identity."""
    tracer: Tracer | None = None

    @property
    def store(self) -> Store:
        assert self.given_store, "this role has no store"
        return self.given_store

    @property
    def embedded(self) -> bool:
        return not self.address


class Call:
    """One call in progress. This base class is the embedded call, whose caller may do anything."""

    principal = "local"
    cancelled = False
    interruption: SamegrainError | None = None
    """Why it is no longer `active`, where that is known."""

    def may(self, action: Action, resource: str, owner: str | None = None) -> bool:
        """Whether the rules allow it. A resource's owner needs no rule, but a deny still wins."""
        return True

    def require(self, action: Action, resource: str, owner: str | None = None) -> None:
        """Refuse unless `may`. Changes and refusals are audited, and a stream keeps needing what it required."""

    def note(self, **details: object) -> None:
        """Say more in this call's audit line, which it then has even if it changes nothing. Never record contents."""

    def propagated_headers(self) -> Mapping[str, str]:
        """The headers for an `Origin`, should its work outlast it."""
        return {}

    def active(self) -> bool:
        """False once the caller has gone or lost its access, or the server is closing.

        A stream that waits must ask at least twice a second, and return when told no.
        """
        return not self.cancelled


class Service:
    """A set of handlers with a life cycle: start, drain, stop."""

    descriptor: ClassVar[ServiceDescriptor | None] = None
    """The gRPC service that it implements. Each of its RPCs needs a method marked `rpc` or `rpc_within`."""

    def start(self) -> None:
        """Begin. An error raised here stops the process before it takes any call."""

    def ready(self) -> bool:
        """Whether calls should be sent here."""
        return True

    def leader(self) -> str | None:
        """The address to forward calls to, or None to answer them here. May raise `Unavailable`."""
        return None

    def drain(self) -> None:
        """Finish or hand over work in progress. Calls still arrive."""

    def stop(self) -> None:
        """Release everything. No more calls arrive."""


@dataclass(frozen=True)
class Needs:
    """What a caller needs to enter a handler. With no action, `resource` is a prefix."""

    action: Action | None
    resource: str | Callable[[Any], str]

    def __call__(self, handler: Handler) -> Handler:
        handler.needs = self  # type: ignore[attr-defined]
        return handler


def rpc(action: Action, resource: str | Callable[[Any], str]) -> Needs:
    """Admit callers allowed `action` on `resource`, which may be a function of the (first) request."""
    return Needs(action, resource)


def rpc_within(prefix: str) -> Needs:
    """Admit callers with any allow rule under `prefix`. The handler decides the rest with `call.may` or `require`."""
    return Needs(None, prefix)
