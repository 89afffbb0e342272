"""The store on etcd, through the plain blocking stubs that the etcd3aio package ships."""

import threading
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import grpc
from etcd3aio._protobuf import rpc_pb2 as pb  # type: ignore[attr-defined]

from samegrain.errors import Unavailable, WrongState
from samegrain.store.contract import (
    Changes,
    Compacted,
    Delete,
    Entry,
    LeaseExpired,
    Put,
    Snapshot,
    Store,
    Unchanged,
    Watch,
)
from samegrain.store.etcd_members import Dial, Member, Members, explain

PROGRESS_S = 0.5  # how often a watch asks whether it has missed anything
SILENCE_ROUNDS = 3  # how many such questions may go unanswered


class EtcdStore(Store):
    """Every key is kept under `prefix`. `dial` makes the channel to one endpoint, and is where TLS comes in."""

    def __init__(
        self,
        endpoints: Sequence[str],
        *,
        prefix: str = "samegrain/",
        user: str | None = None,
        password: str | None = None,
        dial: Dial = grpc.insecure_channel,
        timeout_s: float = 5.0,
    ) -> None:
        self._prefix = prefix.encode()
        self._members = Members(endpoints, dial, (user, password or "") if user else None, timeout_s)

    def get(self, key: str) -> Entry | None:
        found = self._read(pb.RangeRequest(key=self._key(key))).kvs
        return _entry(found[0], self._prefix) if found else None

    def range(self, prefix: str) -> Snapshot:
        reply = self._read(pb.RangeRequest(**self._span(prefix)))
        entries = (_entry(pair, self._prefix) for pair in reply.kvs)
        return Snapshot({entry.key: entry for entry in entries}, reply.header.revision)

    def _transact(self, conditions: Sequence[Unchanged], writes: Sequence[Put | Delete]) -> int | None:
        request = pb.TxnRequest(
            compare=[
                pb.Compare(key=self._key(key), target="MOD", result="EQUAL", mod_revision=revision)
                for key, revision in conditions
            ],
            success=[self._operation(write) for write in writes],
        )
        # A write whose answer was lost is not sent again: it might undo a later one, or fail its own conditions.
        reply = self._members.call(lambda member, **how: member.kv.Txn(request, **how), repeatable=not writes)
        return int(reply.header.revision) if reply.succeeded else None

    def grant(self, ttl_s: int) -> int:
        request = pb.LeaseGrantRequest(TTL=ttl_s)
        return int(self._members.call(lambda member, **how: member.leases.LeaseGrant(request, **how)).ID)

    def renew(self, lease: int) -> bool:
        request = pb.LeaseKeepAliveRequest(ID=lease)
        replies = self._members.call(lambda member, **how: list(member.leases.LeaseKeepAlive(iter([request]), **how)))
        if not replies:
            raise Unavailable("etcd ended the renewal without an answer", "STORE_UNAVAILABLE")
        return bool(replies[0].TTL > 0)  # a lease that is gone is no error to etcd

    def revoke(self, lease: int) -> None:
        request = pb.LeaseRevokeRequest(ID=lease)
        try:
            self._members.call(lambda member, **how: member.leases.LeaseRevoke(request, **how))
        except LeaseExpired:
            return

    def watch(self, prefix: str, after: int) -> Watch:
        # This read finds a member that answers, and renews its token.
        self._read(pb.RangeRequest(key=self._key(prefix) or b"\0", count_only=True))
        # It starts one revision early, because etcd reports no progress on a watch that starts in the future.
        request = pb.WatchCreateRequest(**self._span(prefix), start_revision=max(after, 1))
        return _EtcdWatch(self._members, request, self._prefix, after)

    def check_members(self) -> None:
        """Refuse unless every endpoint has a quorum, in one cluster with one history. A partial restore has not."""
        request = pb.RangeRequest(key=self._key("any"))
        advice = "Every member must be restored from one snapshot, with one new cluster token, and be running"
        try:
            replies = self._members.call_each(lambda member, **how: member.kv.Range(request, **how).header)
        except Unavailable as error:
            raise Unavailable(f"{error}. {advice}", error.reason) from None
        for (one, earlier), (other, later) in pairwise(replies):
            # These reads are linearizable, so within one history the revision cannot fall from one to the next.
            if earlier.cluster_id != later.cluster_id or earlier.revision > later.revision:
                raise WrongState(f"etcd at {one} and at {other} hold different stores. {advice}", "STORE_SPLIT")

    def close(self) -> None:
        self._members.close()

    def _read(self, request: Any) -> Any:
        return self._members.call(lambda member, **how: member.kv.Range(request, **how))

    def _key(self, key: str) -> bytes:
        return self._prefix + key.encode()

    def _span(self, prefix: str) -> dict[str, bytes]:
        start = self._key(prefix)
        # Ending just past the prefix keeps the range inside a role that was granted with `--prefix`.
        return {"key": start or b"\0", "range_end": start[:-1] + bytes([start[-1] + 1]) if start else b"\0"}

    def _operation(self, write: Put | Delete) -> Any:
        if isinstance(write, Put):
            put = pb.PutRequest(key=self._key(write.key), value=write.value, lease=write.lease)
            return pb.RequestOp(request_put=put)
        span = self._span(write.key) if write.prefix else {"key": self._key(write.key)}
        return pb.RequestOp(request_delete_range=pb.DeleteRangeRequest(**span))


class _EtcdWatch(Watch):
    """One stream, on which it keeps asking for progress: silence alone cannot tell no news from a frozen member."""

    def __init__(self, members: Members, request: Any, prefix: bytes, after: int) -> None:
        self._members, self._prefix, self._after = members, prefix, after
        self._member: Member = members.current
        self._asked_at: list[float] = []  # of the questions not yet answered
        self._listening = False
        self._closed = threading.Event()
        self._replies = self._member.watches.Watch(self._requests(request), metadata=self._member.metadata)

    def _requests(self, create: Any) -> Iterator[Any]:
        """gRPC runs this in a thread of its own."""
        yield pb.WatchRequest(create_request=create)
        while not self._closed.wait(PROGRESS_S):
            if not self._listening:
                continue  # a busy reader is not a silent member
            if len(self._asked_at) >= SILENCE_ROUNDS:
                self._replies.cancel()
                return
            self._asked_at.append(time.monotonic())
            yield pb.WatchRequest(progress_request=pb.WatchProgressRequest())

    def next(self) -> Changes | None:
        self._listening = True
        try:
            for reply in self._replies:
                if reply.compact_revision:
                    raise Compacted
                if reply.canceled:
                    raise explain(reply.cancel_reason, None, self._member.endpoint)
                if not reply.created and (changes := self._changes(reply)):
                    return changes
            details, code = "it ended the watch", None
        except grpc.RpcError as error:
            code = error.code()
            details = "the watch went silent" if code == grpc.StatusCode.CANCELLED else error.details() or ""
        finally:
            self._listening = False
        if self._closed.is_set():
            return None
        self._members.avoid(self._member)
        raise explain(details, code, self._member.endpoint)

    def _changes(self, reply: Any) -> Changes | None:
        if not reply.events:
            # Its revision is not used: some releases of etcd send it ahead of the events that it covers.
            asked_at, self._asked_at = self._asked_at, []
            return Changes([], [], self._after, asked_at[0] if asked_at else None)
        latest = {event.kv.key: event for event in reply.events if event.kv.mod_revision > self._after}
        if not latest:
            return None
        self._after = reply.events[-1].kv.mod_revision
        updated = [_entry(event.kv, self._prefix) for event in latest.values() if event.type == event.PUT]
        deleted = [_entry(event.kv, self._prefix).key for event in latest.values() if event.type == event.DELETE]
        return Changes(updated, deleted, self._after, None)

    def close(self) -> None:
        self._closed.set()
        self._replies.cancel()


def _entry(pair: Any, prefix: bytes) -> Entry:
    key = pair.key.removeprefix(prefix).decode()
    return Entry(key, pair.value, pair.mod_revision, pair.create_revision, pair.lease)
