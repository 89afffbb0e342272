"""Calls to whichever etcd member answers, and etcd's errors in our terms."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import grpc
from etcd3aio._protobuf import rpc_pb2 as pb  # type: ignore[attr-defined]
from etcd3aio._protobuf import rpc_pb2_grpc as stubs  # type: ignore[attr-defined]

from samegrain.errors import InvalidInput, LimitExceeded, SamegrainError, Unavailable, WrongState
from samegrain.store.contract import LeaseExpired

Dial = Callable[[str, Sequence[tuple[str, Any]]], grpc.Channel]
Metadata = tuple[tuple[str, str], ...]

ATTEMPT_S = 1.5  # how long one member gets before a call that is safe to repeat goes to the next
PAUSE_S = 0.1

CHANNEL_OPTIONS = (
    ("grpc.lb_policy_name", "round_robin"),  # one name may stand for several members
    ("grpc.keepalive_time_ms", 6000),  # etcd hangs up on pings less than 5 s apart
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),  # a pod comes back at a new address
    ("grpc.max_receive_message_length", -1),  # a range is bounded by etcd's own quota
    ("grpc.enable_http_proxy", 0),
)

# Without this, a member that is cut off from the others keeps watches open and silent.
_NEEDS_LEADER = ("hasleader", "true")
_STALE_TOKEN = ("invalid auth token", "revision of auth store is old", "revision in header is old")
_NEVER_APPLIED = (
    "failed to connect to all addresses",
    "connections to all backends failing",
    "DNS resolution failed",
    "errors resolving",
    "etcdserver: no leader",
    "etcdserver: too many requests",
    *_STALE_TOKEN,
)


class Member:
    def __init__(self, endpoint: str, dial: Dial) -> None:
        self.endpoint = endpoint
        self.channel = dial(endpoint, CHANNEL_OPTIONS)
        self.kv, self.leases = stubs.KVStub(self.channel), stubs.LeaseStub(self.channel)
        self.watches, self.auth = stubs.WatchStub(self.channel), stubs.AuthStub(self.channel)
        self.metadata: Metadata = (_NEEDS_LEADER,)


class Members:
    """Calls stay with one member until it fails, so a frozen one delays one call and not every third."""

    def __init__(self, endpoints: Sequence[str], dial: Dial, login: tuple[str, str] | None, timeout_s: float) -> None:
        if not endpoints:
            raise InvalidInput("give at least one etcd endpoint", "INVALID_SETTINGS")
        self._members = [Member(endpoint, dial) for endpoint in endpoints]
        self._login, self._timeout_s = login, timeout_s
        self.current = self._members[0]
        self._closed = False

    def call(self, send: Callable[..., Any], *, repeatable: bool = True) -> Any:
        """Give `send(member, timeout=, metadata=)` to members in turn until one answers.

        A call that is not `repeatable` moves on only when it is certain to have had no effect.
        """
        deadline_s, attempt = time.monotonic() + self._timeout_s, 0
        while not self._closed:
            member, sent = self.current, False
            left_s = max(deadline_s - time.monotonic(), PAUSE_S)
            try:
                self._log_in(member, left_s)
                sent = True
                timeout_s = min(left_s, ATTEMPT_S) if repeatable and len(self._members) > 1 else left_s
                return send(member, timeout=timeout_s, metadata=member.metadata)
            except grpc.RpcError as error:
                details = error.details() or ""
                problem = explain(details, error.code(), member.endpoint)
                if not isinstance(problem, Unavailable):
                    raise problem from None
                if _mentions(details, _STALE_TOKEN):
                    member.metadata = (_NEEDS_LEADER,)
                else:
                    self.avoid(member)
                unsure = sent and not repeatable and not _mentions(details, _NEVER_APPLIED)
                if unsure or time.monotonic() >= deadline_s:
                    raise problem from None
            except ValueError:  # how gRPC says that another thread closed the channel
                if not self._closed:
                    raise
            attempt += 1
            if attempt >= len(self._members):
                time.sleep(PAUSE_S)
        raise Unavailable("the store is closed", "STORE_CLOSED")

    def call_each(self, send: Callable[..., Any]) -> list[tuple[str, Any]]:
        """Each endpoint with its answer, asked in turn and ending with the first again. None may fail."""
        answers = []
        for member in (*self._members, self._members[0]):
            try:
                self._log_in(member, self._timeout_s)
                answers.append((member.endpoint, send(member, timeout=self._timeout_s, metadata=member.metadata)))
            except grpc.RpcError as error:
                raise explain(error.details() or "", error.code(), member.endpoint) from None
        return answers

    def avoid(self, member: Member) -> None:
        if self.current is member:
            self.current = self._members[(self._members.index(member) + 1) % len(self._members)]

    def close(self) -> None:
        self._closed = True
        for member in self._members:
            member.channel.close()

    def _log_in(self, member: Member, timeout_s: float) -> None:
        """Each member expires tokens by itself, so each has its own."""
        if self._login and member.metadata == (_NEEDS_LEADER,):
            request = pb.AuthenticateRequest(name=self._login[0], password=self._login[1])
            token = member.auth.Authenticate(request, timeout=timeout_s, metadata=(_NEEDS_LEADER,)).token
            member.metadata = (_NEEDS_LEADER, ("token", token))


def explain(details: str, code: grpc.StatusCode | None, endpoint: str) -> SamegrainError:
    if "requested lease not found" in details:
        return LeaseExpired()
    if "database space exceeded" in details:
        return LimitExceeded("etcd is full: compact and defragment it, then disarm its alarm", "STORE_FULL")
    if _mentions(details, ("request is too large", "larger than max")):
        return LimitExceeded("the value is larger than etcd's --max-request-bytes", "VALUE_TOO_LARGE")
    refused = code in (
        grpc.StatusCode.INVALID_ARGUMENT,
        grpc.StatusCode.PERMISSION_DENIED,
        grpc.StatusCode.FAILED_PRECONDITION,
    )
    if refused and not _mentions(details, (*_STALE_TOKEN, "not leader")):
        # Never PermissionDenied: a caller would take that to be about its own rights.
        return WrongState(f"etcd at {endpoint} refused this service: {details}", "STORE_REFUSED")
    return Unavailable(f"etcd at {endpoint} is not answering: {details}", "STORE_UNAVAILABLE")


def _mentions(details: str, phrases: Sequence[str]) -> bool:
    return any(phrase in details for phrase in phrases)
